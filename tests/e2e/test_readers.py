"""Who may read the records of a server that has default settings, by the real API server's reviews."""

import subprocess

import pytest
import yaml

from loadtests.rig.processes import loopback_session
from loadtests.rig.reprieve import COMMAND, scheduler_config
from tests import build
from tests.build import namespace, node, pod
from tests.e2e.helm import run
from tests.e2e.support import wait_until_cached

READER = {"kind": "ServiceAccount", "metadata": {"name": "default", "namespace": "kube-system"}}
TENANT = {"kind": "ServiceAccount", "metadata": {"name": "tenant", "namespace": "default"}}


@pytest.mark.parametrize("user", ["kube-reprieve", "system:kube-scheduler"])
def test_only_a_caller_whom_the_cluster_authorises_reads_them(plane, start, policy_file, tmp_path, user):
    api = plane.api
    admin = plane.kubeconfig("admin")
    api.create(*(each for each in (READER, TENANT) if not api.get(each)))
    api.create(namespace("games"), node("n1"), pod("game", "n1", 2, namespace="games"), pod("batch", "n1", 2))
    policy_file.write_text(build.policy(protect=[{"name": "games", "namespaces": ["games"]}]))
    extender = start(plane.extender(f"--policy={policy_file}", user=user, anonymous=False))
    start(plane.scheduler(scheduler_config(extender.url)))
    api.wait_until_bound(*api.create(pod("p", cpu=2, priority=1000)))
    api.wait_until_tried(*api.create(pod("q", cpu=2, priority=1000)))
    wait_until_cached(api, extender)

    def status(token):
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        routes = ("decisions", "held-back", "placements?pod=default/p")
        [code] = {
            loopback_session().get(f"{extender.url}/{each}", headers=headers).status_code for each in routes
        }
        return code

    def token_for_us(account):
        where = account["metadata"]
        options = f"--namespace={where['namespace']}", "--audience=kube-reprieve", f"--cache-dir={tmp_path}"
        return run("kubectl", "create", "token", where["name"], *options, kubeconfig=admin).stdout.strip()

    assert (status(None), status("made-up")) == (401, 401)
    assert (status(api.token(TENANT)), status(token_for_us(TENANT))) == (403, 403)
    assert status(api.token(READER)) == 403  # as any pod of that account has
    assert status(token_for_us(READER)) == 200
    assert status(yaml.safe_load(admin.read_text())["users"][0]["user"]["token"]) == 200

    def reprieve(*arguments, kubeconfig=admin):
        command = [*COMMAND, *arguments, f"--url={extender.url}", f"--kubeconfig={kubeconfig}"]
        return subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True).stdout

    assert "default/p" in reprieve("explain", "--evicted=default/batch")
    assert "default/q is held back by games" in reprieve("doctor")
    refused = reprieve("explain", "--evicted=default/batch", kubeconfig=plane.kubeconfig("kube-reprieve"))
    assert "cannot get a token" in refused
    assert "serviceaccounts/token" in refused
