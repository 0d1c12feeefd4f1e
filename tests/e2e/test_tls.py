"""The real scheduler, over mutual TLS."""

import json
import shutil
import subprocess

import pytest
import requests

from loadtests.rig.control_plane import SCHEDULER
from loadtests.rig.kube_api import failure
from loadtests.rig.processes import free_port, loopback_session, running, wait_for
from loadtests.rig.reprieve import COMMAND, scheduler_config
from loadtests.rig.servers import Server
from tests import build
from tests.build import node, pod
from tests.certificates import Certificates
from tests.e2e.siege import GAME, POLICY
from tests.e2e.support import pod_names

URGENT = pod("urgent", cpu=2, priority=1000)


@pytest.fixture
def ours(tmp_path):
    return Certificates(tmp_path / "ours")


@pytest.fixture
def theirs(tmp_path):
    return Certificates(tmp_path / "theirs")


@pytest.fixture
def extender(plane, start, ours, policy_file):
    """Its status port, with the URL of its verbs."""
    plane.api.create(node("n1"), pod("game", "n1", 2, labels=GAME), pod("batch", "n1", 2, 10))
    policy_file.write_text(build.policy(**POLICY))
    verbs, status = (f"127.0.0.1:{free_port()}" for _ in range(2))
    command = [*COMMAND, "serve", f"--kubeconfig={plane.kubeconfig(SCHEDULER)}", f"--policy={policy_file}"]
    command += [f"--listen={verbs}", f"--status-listen={status}", *ours.flags()]
    server = Server(f"http://{status}")
    server.verbs, server.log = f"https://{verbs}", plane.folder / "extender.log"
    start(running(command, server.log, server.is_ready))
    return server


def config(extender, trusted, identity):
    cert, key = (identity or trusted).client
    flags = f"--tls-ca={trusted.ca}", f"--tls-cert={cert}", f"--tls-key={key}"
    config = scheduler_config(extender.verbs, *flags)
    if not identity:
        config["extenders"][0]["tlsConfig"] = {"caFile": str(trusted.ca)}
    return config


def test_the_scheduler_calls_with_its_certificate_and_others_are_refused(plane, extender, ours, theirs):
    with plane.scheduler(config(extender, ours, ours)):
        plane.api.create(URGENT)
        plane.api.wait_until_bound(URGENT)
    assert pod_names(plane.api) == {"game", "urgent"}

    def decisions(client):
        return loopback_session().get(f"{extender.verbs}/decisions", verify=str(ours.ca), cert=client).text

    assert "default/batch" in decisions(ours.client)
    for client in (None, theirs.client):
        with pytest.raises(requests.ConnectionError):
            decisions(client)


@pytest.mark.parametrize("has_one", [False, True], ids=["no certificate", "another CA's"])
def test_a_scheduler_that_is_refused_evicts_nobody(plane, extender, ours, theirs, has_one):
    with plane.scheduler(config(extender, ours, theirs if has_one else None)):
        plane.api.create(URGENT)
        assert f'Post "{extender.verbs}/preempt?nodes=all"' in failure(plane.api.wait_until_tried(URGENT))
    assert pod_names(plane.api) == {"game", "batch", "urgent"}
    assert extender.metric("reprieve_request_seconds_count") == 0
    assert "a TLS handshake failed" in extender.log.read_text()


def test_all_three_files_are_replaced_without_a_restart(plane, extender, ours, theirs):
    for new, old in zip(theirs.server, ours.server, strict=True):
        shutil.copy(new, old)
    wait_for(lambda: "reloaded the certificates" in extender.log.read_text(), "the reload")
    with plane.scheduler(config(extender, theirs, theirs)):
        plane.api.create(URGENT)
        plane.api.wait_until_bound(URGENT)
    assert pod_names(plane.api) == {"game", "urgent"}


@pytest.mark.parametrize("flags", ["--allow-remote", "--tls-cert=none --tls-key=none --tls-client-ca=none"])
def test_either_permits_an_address_that_is_not_loopback(flags, tmp_path):
    """A missing file stops it later on, before it listens."""
    command = [*COMMAND, "serve", "--snapshot=none", "--listen=:0", "--log-format=json", *flags.split()]
    result = subprocess.run(command, capture_output=True, cwd=tmp_path, timeout=120)
    assert (result.returncode, json.loads(result.stderr)["message"]) == (1, "none: No such file or directory")
