"""The chart with its default values, beside the default scheduler, with workloads that name no scheduler."""

import base64
import json
import secrets
import socket
import ssl
import subprocess
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

from loadtests.rig.control_plane import STOCK_CONFIG
from loadtests.rig.kube_api import failure
from loadtests.rig.kubelets import Kubelets
from loadtests.rig.processes import wait_for
from loadtests.rig.reprieve import COMMAND
from tests.build import name_of, namespace, node, pod
from tests.e2e import workloads
from tests.e2e.installed import replica
from tests.e2e.support import our_events
from tests.e2e.workloads import app_of, deployment

LINUX = {"kubernetes.io/os": "linux"}
OURS, DEFAULT = "kube-reprieve", "default-scheduler"


@pytest.fixture
def api(plane):
    plane.api.create(namespace("games"))
    yield plane.api
    workloads.clear(plane.api)


@pytest.fixture
def kubelets(api, plane, start):
    """Also starts the default scheduler and the controllers."""
    start(plane.scheduler(STOCK_CONFIG))
    start(plane.controllers("deployment", "replicaset", "job", "garbagecollector"))
    return start(Kubelets(api).running())


def scheduler_of(api, **fields):
    [created] = api.create(pod(f"probe-{secrets.token_hex(4)}", **fields))
    api.delete(created)
    return created["spec"]["schedulerName"]


def wait_until_routing(api):
    wait_for(lambda: scheduler_of(api) == OURS, "the webhook")


def with_priority(api, workload, priority):
    api.create(pod("makes-the-class", "nowhere", priority=priority))
    api.delete(pod("makes-the-class"))
    workload["spec"]["template"]["spec"]["priorityClassName"] = f"p{priority}-default"
    return workload


def bound(api):
    pods = (each for each in api.all("Pod") if "deletionTimestamp" not in each["metadata"])
    return Counter(app_of(each) for each in pods if each["spec"].get("nodeName") and app_of(each))


def test_only_new_unplaced_pods_of_the_default_scheduler_are_routed(api, release, start, tmp_path):
    release.install()
    release.kubectl("label", "namespace", release.name, "pod-security.kubernetes.io/enforce-")
    api.create(namespace("chosen", routed="yes"))
    assert scheduler_of(api) == DEFAULT  # no sidecar answers yet

    start(replica(release, tmp_path, is_endpoint=True))
    wait_until_routing(api)
    assert scheduler_of(api, schedulerName=DEFAULT) == OURS
    assert scheduler_of(api, schedulerName="volcano") == "volcano"
    for fields in ({"namespace": "kube-system"}, {"namespace": release.name}, {"on": "n1"}):
        assert scheduler_of(api, **fields) == DEFAULT, fields

    # An upgrade keeps the certificates. A second replica adds its own.
    release.install("--set=routing.namespaceSelector.matchLabels.routed=yes")
    wait_for(lambda: scheduler_of(api) == DEFAULT, "the narrower selector")
    assert scheduler_of(api, namespace="chosen") == OURS
    second = start(replica(release, tmp_path, "second"))
    wait_for(lambda: not second.status.metric("reprieve_routing_down"), "the second webhook")
    [webhook] = release.get("mutatingwebhookconfiguration", release.name)["webhooks"]
    trusted = ssl.create_default_context(
        cadata=base64.b64decode(webhook["clientConfig"]["caBundle"]).decode()
    )
    with socket.create_connection(second.webhook) as plain:
        trusted.wrap_socket(plain, server_hostname=f"{release.name}.{release.name}.svc").close()
    assert scheduler_of(api, namespace="chosen") == OURS

    with pytest.raises(RuntimeError, match="to change schedulerName, uninstall first"):
        release.install("--set=schedulerName=other")


def test_a_scale_up_evicts_no_protected_pod_and_each_victim_once(
    api, release, policy, kubelets, plane, start, tmp_path
):
    release.install(policy())
    running_pod = start(replica(release, tmp_path, is_endpoint=True))
    wait_until_routing(api)
    api.create(*(node(f"n{i}") for i in range(3)))  # with no label of their OS, they take no pod of the chart
    # Stock would take the games, which have the lowest priority.
    api.create(deployment("game", 6, 1, "games"))
    wait_for(lambda: bound(api) == {"game": 6}, "the games")
    api.create(with_priority(api, deployment("batch", 6, 1, terminationGracePeriodSeconds=2), 10))
    wait_for(lambda: bound(api) == {"game": 6, "batch": 6}, "a full cluster")

    api.create(with_priority(api, deployment("web", 2, 2), 1000))
    wait_for(lambda: bound(api) == {"game": 6, "batch": 2, "web": 2}, "the scale-up")
    wait_for(
        lambda: sum(map(bool, map(failure, api.all("Pod", "metadata.namespace=default")))) == 4, "the rest"
    )
    assert Counter(map(app_of, kubelets.evicted.values())) == {"batch": 4}

    # kube-system's pods are never routed, and the default scheduler knows no protection.
    api.create(pod("rival", cpu=1, priority=1000, namespace="kube-system", terminationGracePeriodSeconds=0))
    [victim] = wait_for(
        lambda: [each for each in kubelets.evicted.values() if app_of(each) == "game"], "a game"
    )
    [event] = wait_for(lambda: our_events(api, victim), "an Event")
    assert (event["reason"], DEFAULT in event["message"]) == ("ProtectedPodPreempted", True)
    assert running_pod.status.metric("reprieve_protected_preempted_total", scheduler=DEFAULT) == 1
    options = (
        f"--kubeconfig={plane.kubeconfig('admin')}",
        f"--url={running_pod.extender.url}",
        "--output=json",
    )
    findings = json.loads(subprocess.run([*COMMAND, "doctor", *options], stdout=subprocess.PIPE).stdout)
    assert any(f"{DEFAULT} preempted a protected pod" in each["message"] for each in findings["findings"])

    running_pod.processes["reprieve"].kill()
    running_pod.processes["reprieve"].wait()
    api.create(node("spare", labels={"spare": "yes"}, taints=[{"key": "spare", "effect": "NoSchedule"}]))
    api.create(deployment("late", 2, 1, tolerations=[{"operator": "Exists"}], nodeSelector={"spare": "yes"}))
    wait_for(lambda: bound(api)["late"] == 2, "new pods to be placed without the sidecar")


@contextmanager
def readiness_probes(api, release):
    """Make each of the chart's pods ready once it runs."""
    stop = threading.Event()

    def probe():
        while not stop.wait(0.1):
            for each in api.all("Pod", f"metadata.namespace={release.name},status.phase=Running"):
                if all(condition["type"] != "Ready" for condition in each["status"]["conditions"]):
                    api.report_status(each, {"conditions": [{"type": "Ready", "status": "True"}]})

    with ThreadPoolExecutor(1) as pool:
        probing = pool.submit(probe)
        try:
            yield
        finally:
            stop.set()
    probing.result()


def uninstall(api, release):
    """Run helm, and in a kubelet's place the pod of its hook. Return what that printed."""
    with ThreadPoolExecutor(1) as pool:
        helm = pool.submit(release.helm, "uninstall", release.name, "--timeout=90s")

        def hook_pods():
            pods = api.all("Pod", f"metadata.namespace={release.name},status.phase=Running")
            return [each for each in pods if "hand-back" in name_of(each)]

        [hook] = wait_for(hook_pods, "the hook's pod to be placed")
        token = release.kubeconfig(hook["spec"]["serviceAccountName"])
        command = [*COMMAND, *hook["spec"]["containers"][0]["args"], f"--kubeconfig={token}"]
        done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
        api.report_status(hook, {"phase": "Failed" if done.returncode else "Succeeded"})
        assert bool(helm.exception()) == bool(done.returncode), helm.exception()
    return done.stdout


def test_install_upgrade_and_uninstall_on_a_full_cluster_evict_and_strand_nothing(
    api, release, policy, kubelets, start, tmp_path
):
    def own_pods():
        return api.all("Pod", f"metadata.namespace={release.name}")

    start(readiness_probes(api, release))
    api.create(node("n1", labels=LINUX), deployment("game", 4, 1, "games"))
    wait_for(lambda: bound(api) == {"game": 4}, "a full cluster")
    release.install(policy(), "--set=scheduler.resources.requests.cpu=300m")
    wait_for(lambda: sum(map(bool, map(failure, own_pods()))) == 2, "its pods to wait for room")

    api.create(node("n2", 1, labels=LINUX))  # just enough for both
    rolled_out = "rollout", "status", f"deployment/{release.name}", "--timeout=90s"
    release.kubectl(*rolled_out)
    old = set(map(name_of, own_pods()))
    release.install("--reuse-values", "--set=logFormat=text")

    def old_pods_have_gone():
        api.delete_each(each for each in own_pods() if "deletionTimestamp" in each["metadata"])
        return old.isdisjoint(map(name_of, own_pods()))

    wait_for(old_pods_have_gone, "the rolling upgrade")
    release.kubectl(*rolled_out)

    start(replica(release, tmp_path, is_endpoint=True))
    wait_until_routing(api)
    job = workloads.job("job", 1, 1)
    job["spec"]["backoffLimit"] = 0
    named = deployment("named", 1, 1, schedulerName=OURS)
    api.create(deployment("web", 2, 1), job, named, pod("bare", cpu=1, labels={"app": "bare"}))

    owner = workloads.reference_to(api.get(pod("bare")))
    owned = {"kind": "ServiceAccount", "metadata": {"name": release.name, "namespace": "default"}}
    owned["metadata"]["ownerReferences"] = [owner]
    api.create(owned)

    def waiting():
        pods = api.all("Pod", "metadata.namespace=default")
        return Counter((app_of(each), each["spec"]["schedulerName"]) for each in pods if failure(each))

    expected = {("web", OURS): 2, ("job", OURS): 1, ("bare", OURS): 1, ("named", OURS): 1}
    wait_for(lambda: waiting() == expected, "the pods to wait")
    assert "would wait for kube-reprieve for ever: default/named-" in uninstall(api, release)
    assert release.get("deployment", release.name)  # its scheduler is still there for that pod

    release.helm("rollback", release.name, "2")
    wait_until_routing(api)

    api.patch(named, {"spec": {"replicas": 0}})
    assert "No pod waits" in uninstall(api, release)
    api.create(node("n3"))
    wait_for(lambda: bound(api) == {"game": 4, "web": 2, "job": 1, "bare": 1}, "the default scheduler")
    assert api.get(owned)
    assert not api.get(job)["status"].get("failed")
    assert kubelets.evicted == {}
