"""Gangs, room that is coming and the delay, with the real scheduler and controllers. Nodes have 4 CPUs."""

import time

import pytest
from typer.testing import CliRunner

from extender.cli import app
from loadtests.rig.processes import wait_for
from tests import build
from tests.build import node
from tests.e2e.support import nomination, our_events
from tests.e2e.workloads import HOUR, Scene, app_of, clear, deployment, job, job_of_a_job_set, running, staged
from tests.gangs import COUNT, NAME

KEPT = {"keep": "yes"}
DELAY = 6  # seconds
PATIENT = 100  # the priority of a pod that has the delay
POLICY = {
    "protect": [{"name": "kept", "podSelector": {"matchLabels": KEPT}}],
    "delay": f"{DELAY}s",
    "delayBelowPriority": 500,
}


@pytest.fixture(scope="module")
def sidecar(control_plane, tmp_path_factory):
    with staged(control_plane, tmp_path_factory.mktemp("policy"), **POLICY) as sidecar:
        yield sidecar


@pytest.fixture
def scene(plane, sidecar):
    scene = Scene(plane.api, sidecar.extender)
    yield scene
    clear(plane.api)
    scene.wait_until_mirrored("Pod", "Node")


def gang(name, pods, stated=True, labels=None):
    made = job(name, pods, 4, labels or {NAME: name})
    made["spec"]["completionMode"] = "Indexed"
    made["spec"]["template"]["metadata"]["annotations"] = {COUNT: str(pods)} if stated else {}
    made["spec"]["template"]["spec"]["priority"] = 1000
    return made


def fill(scene, **workloads):
    """Give each pod a node. By name: the hours that a Job has run, or a gang's size and hours."""
    nodes = []
    for name, stated in workloads.items():
        size, hours = stated if isinstance(stated, tuple) else (1, stated)
        names = [f"{name}-{i}" for i in range(size)]
        made = (
            job_of_a_job_set(name, size, 4) if size > 1 else job(name, 1, 4, KEPT if name == "kept" else None)
        )
        scene.run(made, names, running(hours * HOUR))
        nodes += names
    scene.add_nodes(*map(node, nodes))


def event_of(scene, pod, reason):
    return wait_for(
        lambda: [each for each in our_events(scene.api, pod) if each["reason"] == reason], reason
    )[0]


def lift_protection(scene):
    for each in (pod for pod in scene.api.all("Pod") if app_of(pod) == "kept"):
        scene.api.patch(each, {"metadata": {"labels": {"keep": None}}})


def restart(scene, sidecar):
    sidecar.stop()
    sidecar.start()
    scene.extender = sidecar.extender


@pytest.mark.parametrize("restarts", [False, True])
def test_a_gang_that_cannot_start_evicts_nothing_until_the_protection_ends(scene, sidecar, restarts):
    fill(scene, a=6, b=6, c=6, kept=6)
    last = scene.add_gang(gang("new", 4))[-1]
    wait_for(
        lambda: any(each["outcome"] == "gang-cannot-start" for each in scene.extender.decisions()),
        "a refusal",
    )
    events = wait_for(
        lambda: [e for e in scene.api.all("Event") if e["reason"] == "GangCannotStart"], "an Event"
    )
    assert "needs 4 pods, and 3 could be placed" in events[-1]["message"]
    assert events[-1]["message"].endswith("protected by kept")
    if restarts:
        restart(scene, sidecar)
    assert (scene.terminating(), nomination(scene.api, last)) == ([], None)
    lift_protection(scene)
    assert scene.finish(seconds=20) == ["a", "b", "c", "kept"]


def test_a_gang_starts_when_the_node_that_it_lacked_arrives(scene):
    fill(scene, a=6, b=6)
    members = scene.add_gang(gang("new", 3))
    wait_for(lambda: any(our_events(scene.api, each) for each in members), "a refusal")
    assert scene.terminating() == []
    scene.api.create(node("late"))
    assert scene.finish(seconds=20) == ["a", "b"]


@pytest.mark.parametrize("stated", [True, False])
def test_one_gang_gives_way_to_another_and_not_four(scene, stated):
    """Stock takes the youngest pods, which are one of each gang."""
    fill(scene, **dict.fromkeys("abcd", (4, 1)))
    for pod in (each for each in scene.api.all("Pod") if each["spec"]["nodeName"].endswith("-3")):
        scene.api.patch(pod, {"status": running(0.9 * HOUR)}, "/status")
    scene.add_gang(gang("new", 4, stated))
    victims = scene.finish()
    assert victims == victims[:1] * 4


def test_a_gang_of_four_node_hours_goes_and_not_jobs_of_twelve(scene):
    fill(scene, old=(4, 1), a=3, b=3, c=3, d=3)
    scene.add_gang(gang("new", 4))
    assert scene.finish() == ["old"] * 4


def test_of_two_gangs_at_once_one_starts_and_no_pod_goes_for_the_other(scene):
    fill(scene, **dict.fromkeys("abcdef", 1))
    scene.api.create(gang("x", 4), gang("y", 4))
    wait_for(lambda: len(scene.terminating()) >= 4, "the evictions")
    members = scene.wait_for_new_pods("x", 4) + scene.wait_for_new_pods("y", 4)
    wait_for(lambda: sum(bool(nomination(scene.api, each)) for each in members) >= 4, "the nominations")
    wait_for(lambda: any(our_events(scene.api, each) for each in members), "a refusal")
    assert len({app_of(each) for each in members if nomination(scene.api, each)}) == 1
    assert len(scene.terminating()) == 4


def test_the_minimum_is_read_from_a_pod_group(plane, scene, request):
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    definition = {
        "group": "scheduling.x-k8s.io",
        "scope": "Namespaced",
        "names": {"kind": "PodGroup", "plural": "podgroups"},
        "versions": [{"name": "v1alpha1", "served": True, "storage": True, "schema": schema}],
    }
    metadata = {
        "name": "podgroups.scheduling.x-k8s.io",
        "annotations": {"api-approved.kubernetes.io": "unapproved"},
    }
    [made] = scene.api.create({"kind": "CustomResourceDefinition", "metadata": metadata, "spec": definition})
    request.addfinalizer(lambda: scene.api.delete(made))
    group = {"apiVersion": "scheduling.x-k8s.io/v1alpha1", "kind": "PodGroup", "spec": {"minMember": 3}}
    group["metadata"] = {"name": "new", "namespace": "default"}
    wait_for(lambda: "Established" in str(scene.api.get(made)["status"]), "the CRD")
    scene.api.create(group)
    doctor = ["doctor", f"--kubeconfig={plane.kubeconfig('admin')}", "--user=system:kube-scheduler"]
    assert "may not list podgroups across the cluster" in " ".join(
        CliRunner().invoke(app, doctor).output.split()
    )
    fill(scene, a=1, b=1)
    members = scene.add_gang(gang("new", 3, stated=False, labels={"scheduling.x-k8s.io/pod-group": "new"}))
    wait_for(lambda: any(our_events(scene.api, each) for each in members), "a refusal")
    assert scene.terminating() == []
    scene.api.patch(group, {"spec": {"minMember": 2}})
    wait_for(lambda: len(scene.terminating()) == 2, "the evictions", 20)


@pytest.mark.parametrize("overstays", [False, True])
def test_a_new_pod_waits_for_the_old_one_that_is_leaving(scene, overstays):
    """The old pod is alone on its node, which the scheduler therefore does not offer."""
    [old] = scene.api.create(build.pod("old", "old", 4, 1000, status=running(HOUR)))
    scene.run(deployment("db", 1, cpu=4), ["db"], running(HOUR))
    scene.add_nodes(node("old"), node("db"))
    scene.api.delete(old, grace=2 if overstays else 60)
    wait_for(lambda: "deletionTimestamp" in scene.api.get(old)["metadata"], "the deletion")
    [new] = scene.add_preemptors(cpu=4)
    wait_for(lambda: nomination(scene.api, new) == "old", "the nomination")
    assert scene.terminating() == []
    if not overstays:
        scene.api.delete(old)
    assert scene.finish() == ["db"] * overstays


def test_a_node_that_arrives_within_the_delay_saves_the_victim(scene):
    fill(scene, a=1)
    [new] = scene.add_preemptors(cpu=4, priority=PATIENT)
    event_of(scene, new, "PreemptionDelayed")
    status = scene.api.get(new)["status"]
    assert ([each["reason"] for each in status["conditions"]], status.get("nominatedNodeName")) == (
        ["Unschedulable"],
        None,
    )
    scene.api.create(node("late"))
    assert scene.finish() == []


@pytest.mark.parametrize("restarts", [False, True])
def test_without_one_the_pod_evicts_when_the_delay_ends(scene, sidecar, restarts):
    fill(scene, a=1)
    started = time.time()
    [new] = scene.add_preemptors(cpu=4, priority=PATIENT)
    event_of(scene, new, "PreemptionDelayed")
    if restarts:
        restart(scene, sidecar)
    wait_for(scene.terminating, "the eviction", 20)
    assert time.time() >= int(started) + DELAY
    assert scene.finish() == ["a"]
    outcomes = [
        each["outcome"] for each in scene.extender.decisions() if each["uid"] == new["metadata"]["uid"]
    ]
    assert "delayed" not in outcomes[not restarts :]  # it was woken once, and a restart began no new delay


def test_a_placeholder_goes_at_once(scene):
    scene.api.create(
        build.pod("spare", "spare", 4, -10, labels={"app": "spare"}, terminationGracePeriodSeconds=30)
    )
    scene.run(job("a", 1, 4), ["a"], running(1))
    scene.add_nodes(node("spare"), node("a"))
    [new] = scene.add_preemptors(cpu=4, priority=PATIENT)
    assert (scene.finish(), our_events(scene.api, new)) == (["spare"], [])
