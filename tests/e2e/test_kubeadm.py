"""The patch, applied by real kubeadm in a temporary folder, and the static pod run from the result."""

import os
import subprocess

import yaml

from loadtests.rig import reprieve
from loadtests.rig.binaries import tool, version
from loadtests.rig.control_plane import SCHEDULER
from loadtests.rig.processes import wait_for
from tests import build
from tests.build import namespace, node, pod
from tests.e2e import containers
from tests.e2e.support import our_events, pod_names

KUBECONFIG = "/etc/kubernetes/scheduler.conf"


def manifest(folder, *, patched):
    folder.mkdir()
    api = {"apiVersion": f"kubeadm.k8s.io/{'v1beta4' if version() >= (1, 31) else 'v1beta3'}"}
    # All stated, or kubeadm would look for a version, an address and a container runtime.
    init = {
        "kind": "InitConfiguration",
        # It refuses loopback. This address is reserved for examples, and this phase connects to nothing.
        "localAPIEndpoint": {"advertiseAddress": "192.0.2.1"},
        "nodeRegistration": {"name": "control-plane", "criSocket": f"unix://{folder}/none.sock"},
        **({"patches": {"directory": str(build.DEPLOY / "kubeadm")}} if patched else {}),
    }
    cluster = {"kind": "ClusterConfiguration", "kubernetesVersion": "v{}.{}.{}".format(*version())}
    (folder / "config.yaml").write_text(yaml.safe_dump_all([api | init, api | cluster]))
    phase = ["init", "phase", "control-plane", "scheduler", "--dry-run", f"--config={folder}/config.yaml"]
    subprocess.run(
        [tool("kubeadm"), *phase], check=True, env=os.environ | {"KUBEADM_INIT_DRYRUN_DIR": str(folder)}
    )
    [path] = folder.rglob("kube-scheduler.yaml")
    return yaml.safe_load(path.read_text())


def test_the_patch_only_adds(tmp_path):
    stock, ours = (manifest(tmp_path / str(patched), patched=patched) for patched in (False, True))
    assert ours["metadata"]["labels"].pop("kube-reprieve/sidecar") == "true"
    assert ours["metadata"].pop("annotations") == {"kube-reprieve/lease": "kube-system/kube-scheduler"}
    # kubeadm takes the first container for the scheduler.
    assert ours["spec"]["containers"].pop()["name"] == "reprieve"
    [scheduler] = ours["spec"]["containers"]
    del scheduler["args"]
    for holder, key in ((scheduler, "volumeMounts"), (ours["spec"], "volumes")):
        holder[key] = [each for each in holder[key] if not each["name"].startswith("reprieve")]
    assert ours == stock


def test_the_patched_pod_protects_with_the_schedulers_own_rights(plane, start, tmp_path):
    patched = manifest(tmp_path / "kubeadm", patched=True)
    folder, scratch = tmp_path / "reprieve", tmp_path / "scratch"
    folder.mkdir()
    scratch.mkdir()
    (folder / "policy.yaml").write_text(build.policy(protect=[{"name": "games", "namespaces": ["games"]}]))
    printed = subprocess.check_output([*reprieve.COMMAND, "scheduler-config", f"--kubeconfig={KUBECONFIG}"])
    (folder / "scheduler.yaml").write_bytes(printed)
    host = {"/etc/kubernetes/reprieve": folder, KUBECONFIG: plane.kubeconfig(SCHEDULER)}
    volumes = {
        each["name"]: host[each["hostPath"]["path"]] if "hostPath" in each else scratch
        for each in patched["spec"]["volumes"]
    }

    api = plane.api
    api.create(
        namespace("games"), node("n1"), pod("game", "n1", 2, namespace="games"), pod("batch", "n1", 2, 10)
    )
    static_pod = start(containers.Pod(tmp_path / "pod", patched["spec"], volumes).started())
    api.wait_until_bound(*api.create(pod("p", cpu=2, priority=1000)))
    [refused] = api.create(pod("q", cpu=2, priority=1000))
    wait_for(lambda: our_events(api, refused), "an Event")
    assert pod_names(api) == {"game", "p", "q"}
    assert static_pod.failing_probes() == []
    assert f"acquired lease {patched['metadata']['annotations']['kube-reprieve/lease']}" in static_pod.log(
        "kube-scheduler"
    )


def test_the_scheduler_already_has_every_right_that_the_extender_needs(plane):
    names = SCHEDULER, "system:volume-scheduler"  # the cluster binds both to the scheduler's user
    held = [
        rule
        for each in plane.api.all("ClusterRole")
        if build.name_of(each) in names
        for rule in each["rules"]
    ]

    def rights(rules):
        return {
            (group, resource, verb)
            for each in rules
            if "resourceNames" not in each
            for group in each["apiGroups"]
            for resource in each["resources"]
            for verb in each["verbs"]
        }

    lacking = rights(yaml.safe_load((build.DEPLOY / "rbac.yaml").read_text())["rules"]) - rights(held)
    # The first is of no use before 1.32, and docs/install.md has the step for the others.
    assert {resource for _, resource, _ in lacking} <= {"volumeattachments", "podgroups", "workloads"}
