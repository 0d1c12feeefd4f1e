import secrets
import tempfile
from contextlib import ExitStack
from pathlib import Path

import pytest
import yaml

from loadtests.rig.control_plane import ControlPlane
from loadtests.rig.reprieve import scheduler_config
from tests import build
from tests.e2e.helm import Release


@pytest.fixture(scope="session")
def control_plane():
    with tempfile.TemporaryDirectory() as folder, ControlPlane(Path(folder)).started() as plane:
        role = yaml.safe_load((build.DEPLOY / "rbac.yaml").read_text())
        binding = {
            "kind": "ClusterRoleBinding",
            "metadata": role["metadata"],
            "roleRef": {"kind": "ClusterRole", "name": build.name_of(role)},
            "subjects": [{"kind": "User", "name": "kube-reprieve"}],
        }
        plane.api.create(role, binding)
        yield plane


@pytest.fixture
def plane(control_plane):
    yield control_plane
    control_plane.api.clear(
        "ValidatingWebhookConfiguration",
        "ReplicaSet",
        "Pod",
        "PodDisruptionBudget",
        "PersistentVolumeClaim",
        "PersistentVolume",
        "StorageClass",
        "CSINode",
        "VolumeAttachment",
        "Node",
    )
    for path in (control_plane.folder / f"{name}.log" for name in ("extender", "scheduler")):
        if path.exists():  # pytest shows this if the test failed
            print(f"--- {path.name}\n{path.read_text()[-3000:]}")


@pytest.fixture
def start(plane):
    """Enter a context for the rest of the test."""
    with ExitStack() as stack:
        yield stack.enter_context


@pytest.fixture
def wire_up(plane, start, policy_file):
    """Create the objects, and start an extender that has only the published role, and its scheduler."""

    def wire_up(objects, *options, edit=lambda config: config, names_only=True, flags=(), **policy):
        plane.api.create(*objects)
        policy_file.write_text(build.policy(**policy))
        extender = start(plane.extender("--policy", str(policy_file), user="kube-reprieve"))
        config = edit(scheduler_config(extender.url, *options))
        config["extenders"][-1]["nodeCacheCapable"] = names_only
        start(plane.scheduler(config, *flags))
        return extender

    return wire_up


@pytest.fixture
def release(plane, tmp_path):
    release = Release(plane, f"reprieve-{secrets.token_hex(3)}", tmp_path)
    yield release
    release.helm("uninstall", "--no-hooks", "--ignore-not-found", release.name)
    plane.api.clear("ReplicaSet")  # there is no garbage collector


@pytest.fixture
def policy(policy_file):
    """Gives helm's option for a policy that protects the games."""

    def policy(**preemption):
        policy_file.write_text(
            build.policy(protect=[{"name": "games", "namespaces": ["games"]}], **preemption)
        )
        return f"--set-file=policy={policy_file}"

    return policy
