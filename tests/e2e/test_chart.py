"""The chart, installed on the real API server, and its pod run from what was installed."""

import json
import shutil
import socket
import subprocess
from contextlib import suppress

import pytest
import requests
import yaml

from loadtests.rig.binaries import version
from loadtests.rig.control_plane import SCHEDULER, STOCK_CONFIG
from loadtests.rig.kube_api import failure
from loadtests.rig.processes import loopback_session, wait_for
from loadtests.rig.reprieve import COMMAND, scheduler_config
from tests import build
from tests.build import HOST, namespace, node, pod
from tests.e2e.helm import CHART
from tests.e2e.installed import leader, mount, replica, template_of
from tests.e2e.kubelet import kubelet
from tests.e2e.support import our_events, pod_names

# Stock would take the game, which has the lower priority.
FULL_NODE = [
    namespace("games"),
    node("n1"),
    pod("game", "n1", 2, namespace="games"),
    pod("batch", "n1", 2, 10),
]


def preemptor(name="p", scheduler="kube-reprieve", **fields):
    return pod(name, cpu=2, priority=1000, schedulerName=scheduler, **fields)


@pytest.mark.parametrize("profile", ["guard", "score", "offload"])
def test_it_installs_without_a_warning_and_protects_a_pod(plane, release, policy, start, tmp_path, profile):
    said = release.install(policy(), f"--set=profile={profile}")
    assert "warn" not in said.lower()
    assert "PodSecurity" not in said
    assert "go to it in place of the default scheduler" in said

    plane.api.create(*FULL_NODE, node("small-1", 1), node("small-2", 1))
    running_pod = start(replica(release, tmp_path))
    config = yaml.safe_load((tmp_path / "scheduler" / "scheduler.yaml").read_text())
    del config["leaderElection"]
    printed = scheduler_config(
        "http://127.0.0.1:8888", f"--profile={profile}", "--scheduler-name=kube-reprieve"
    )
    if profile == "offload":  # only the chart knows the scheduler's version
        printed["extenders"][0]["filterVerb"] += f"&version=1.{version()[1]}"
    assert config == {key: value for key, value in printed.items() if key != "leaderElection"}

    [first] = plane.api.create(preemptor())
    assert plane.api.wait_until_bound(first) == "n1"
    assert pod_names(plane.api) == {"game", "p"}
    [second] = plane.api.create(preemptor("q"))
    wait_for(lambda: our_events(plane.api, second), "an Event")
    plane.api.wait_until_bound(*plane.api.create(pod("small", cpu=1, schedulerName="kube-reprieve")))
    assert pod_names(plane.api) == {"game", "p", "q", "small"}

    scored = running_pod.status.metric("reprieve_request_seconds_count", verb="prioritize")
    assert bool(scored) == (profile == "score")
    assert bool(running_pod.status.metric("reprieve_placements_total")) == (profile == "offload")
    assert leader(release)
    assert running_pod.failing_probes() == []
    assert "forbidden" not in (running_pod.log("kube-scheduler") + running_pod.log("reprieve")).lower()


def test_a_chart_that_breaks_the_restricted_level_would_draw_a_warning(release, tmp_path):
    chart = shutil.copytree(CHART, tmp_path / "chart")
    helpers = chart / "templates" / "_helpers.tpl"
    helpers.write_text(helpers.read_text().replace("allowPrivilegeEscalation: false", ""))
    said = release.install(chart=chart)
    assert "warn" in said.lower()
    assert "would violate PodSecurity" in said


def test_its_pods_are_admitted_and_placed_apart(plane, release, start, tmp_path):
    release.install()
    linux = {"kubernetes.io/os": "linux"}
    plane.api.create(node("large", 64, "a", linux), node("small", 1, "b", linux), node("other-os", 64, "c"))
    start(plane.scheduler(STOCK_CONFIG))
    start(plane.controllers("deployment", "replicaset", "resourcequota"))
    wait_for(lambda: len(plane.api.all("Pod")) == 2, "two pods")
    pods = release.get("pods", "--selector=kube-reprieve/sidecar=true")["items"]
    assert set(map(plane.api.wait_until_bound, pods)) == {"large", "small"}
    assert {each["spec"]["priority"] for each in pods} == {1_000_000_000}
    assert {each["spec"]["preemptionPolicy"] for each in pods} == {"Never"}

    def is_refused():
        try:
            plane.api.delete_each(plane.api.create(pod("tenant", priorityClassName=release.name)))
        except RuntimeError as error:
            return "only for kube-reprieve's own pods" in str(error)

    plane.api.know_priority_class(release.name)
    wait_for(is_refused, "the class to be kept from tenants")


def test_its_account_can_do_little_beyond_scheduling(release):
    release.install()

    def may(*action):
        account = f"--as=system:serviceaccount:{release.name}:{release.name}"
        with suppress(RuntimeError):
            return release.kubectl("auth", "can-i", *action, account).strip() == "yes"
        return False

    assert may("update", f"leases/{release.name}")
    assert may("patch", f"mutatingwebhookconfigurations/{release.name}")
    for action in ("update leases/other", "get secrets", "get configmaps", "create pods", "patch nodes"):
        assert not may(*action.split()), action
    for action in ("patch mutatingwebhookconfigurations/other", "create mutatingwebhookconfigurations"):
        assert not may(*action.split()), action


def test_the_flow_schemas_give_it_the_api_priority_of_kube_scheduler(plane, release):
    levels = release.get("prioritylevelconfigurations")["items"]
    names = {each["metadata"]["uid"]: build.name_of(each) for each in levels}
    paths = ("api/v1/nodes", f"apis/coordination.k8s.io/v1/namespaces/{release.name}/leases/{release.name}")

    def levels_of(kubeconfig):
        headers = {
            "Authorization": f"Bearer {json.loads(kubeconfig.read_text())['users'][0]['user']['token']}"
        }
        with loopback_session() as http:
            ca = plane.folder / "ca.pem"
            replies = [http.get(f"{plane.url}/{path}", headers=headers, verify=ca) for path in paths]
        return [names[each.headers["X-Kubernetes-PF-PriorityLevel-UID"]] for each in replies]

    release.install("--set=flowSchema.enabled=false")
    ours, stock = release.kubeconfig(release.name), levels_of(plane.kubeconfig(SCHEDULER))
    assert levels_of(ours) == ["workload-low", "workload-low"] != stock
    release.install("--reset-values")
    wait_for(lambda: levels_of(ours) == stock, "the FlowSchemas to count")


def test_shadow_becomes_enforce_with_no_restart(plane, release, policy, start, tmp_path):
    release.install(policy(mode="shadow"))
    template = template_of(release)
    plane.api.create(*FULL_NODE)
    running_pod = start(replica(release, tmp_path))
    plane.api.wait_until_bound(*plane.api.create(preemptor()))
    assert pod_names(plane.api) == {"batch", "p"}

    release.install(policy(mode="enforce"))
    assert template_of(release) == template
    mount(release, tmp_path)
    wait_for(lambda: running_pod.status.metric("reprieve_policy_info", mode="enforce"), "the new policy")
    plane.api.create(pod("game", "n1", 2, namespace="games"))  # first, so that there is never room
    plane.api.delete(preemptor())
    plane.api.wait_until_bound(*plane.api.create(preemptor("q")))
    assert pod_names(plane.api) == {"game", "q"}

    release.install(policy(mode="enforce"), "--set=profile=score")
    assert template_of(release) != template


@pytest.mark.parametrize("heading", ["", "# The chart's default.\n"])  # an admin may start from a copy of it
def test_an_upgrade_that_forgets_the_policy_is_refused(release, policy, policy_file, heading):
    release.install()
    release.install("--set=logFormat=text")
    option = policy()
    policy_file.write_text(heading + policy_file.read_text())
    release.install(option)
    with pytest.raises(RuntimeError, match="add --reuse-values"):
        release.install("--set=candidatePercentage=10")
    release.install("--reuse-values", "--set=candidatePercentage=10")
    assert "games" in release.get("configmap", f"{release.name}-policy")["data"]["policy.yaml"]


def test_doctor_finds_it_and_has_no_complaint(plane, release, policy, start, tmp_path):
    release.install(policy())
    running_pod, forwarder = start(replica(release, tmp_path)), start(kubelet())
    forwarder.ports = {("leader", port): local for port, local in running_pod.ports.items()}
    leading = template_of(release) | {"kind": "Pod", "status": {"phase": "Running"}}
    leading["metadata"] |= {"name": "leader", "namespace": release.name}
    # The Lease has the host's name.
    leading["spec"] |= {"nodeName": "n1", "hostname": socket.gethostname().lower().partition(".")[0]}
    del leading["spec"]["priorityClassName"]
    plane.api.create(namespace("games"), forwarder.node("n1"), pod("game", "n1", namespace="games"), leading)
    wait_for(lambda: not running_pod.status.metric("reprieve_routing_down"), "the webhook")

    command = [*COMMAND, "doctor", f"--kubeconfig={plane.kubeconfig('admin')}", "--output=json"]
    findings = json.loads(subprocess.run(command, stdout=subprocess.PIPE).stdout)["findings"]
    assert {each["result"] for each in findings} == {"ok"}, findings


COST = """
from scoring.plugins import Victims, cost

@cost
def by_size(victims: Victims):
    return victims.request("cpu") ** {}
"""


def test_a_plugin_from_the_values_is_used_and_replaced_with_no_restart(
    plane, release, policy, start, tmp_path
):
    def install(power):
        (tmp_path / "mine.py").write_text(COST.format(power))
        release.install(policy(cost={"name": "mine.py"}), rf"--set-file=plugins.mine\.py={tmp_path}/mine.py")
        return template_of(release)

    def evicted_on(name):
        plane.api.create(node(name, 5), pod(f"large-{name}", name, 3), pod(f"small-{name}", name, 2))
        before = pod_names(plane.api)
        plane.api.wait_until_bound(*plane.api.create(preemptor(f"p-{name}", nodeSelector={HOST: name})))
        return before - pod_names(plane.api)

    template = install(-1)
    running_pod = start(replica(release, tmp_path))
    assert evicted_on("n1") == {"large-n1"}
    assert install(1) == template
    mount(release, tmp_path)
    wait_for(lambda: running_pod.log("reprieve").count("using policy") == 2, "the new plugin")
    assert evicted_on("n2") == {"small-n2"}


def test_under_offload_a_dead_sidecar_gives_the_lease_away(plane, release, policy, start, tmp_path):
    release.install(policy(), "--set=profile=offload")
    plane.api.create(*FULL_NODE)
    first = start(replica(release, tmp_path, "first"))
    holder = wait_for(lambda: leader(release), "a leader")
    second = start(replica(release, tmp_path, "second"))

    first.processes["reprieve"].kill()
    first.processes["reprieve"].wait()
    [waiting] = plane.api.create(pod("plain", schedulerName="kube-reprieve"))
    assert "connection refused" in failure(plane.api.wait_until_tried(waiting))
    with pytest.raises(requests.ConnectionError):
        first.probe("kube-scheduler", "livenessProbe")
    first.processes["kube-scheduler"].terminate()  # as the kubelet then does

    wait_for(lambda: leader(release) not in (None, "", holder), "another leader")
    plane.api.wait_until_bound(waiting)
    plane.api.wait_until_bound(*plane.api.create(preemptor()))
    assert pod_names(plane.api) == {"game", "plain", "p"}
    assert second.status.metric("reprieve_victims_total") == 1
