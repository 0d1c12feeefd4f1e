"""What plugins can read."""

import numpy as np
import pytest

from extender.cache.storage import ints
from extender.policy.plugins.victims_view import VictimsView
from extender.policy.plugins.views import CandidatesView
from extender.policy.protection_index import ProtectionIndex
from extender.policy.workloads import Workloads
from scoring.plugins import Candidates, Victims
from tests import build
from tests.build import GPU, NOW, node, pod

GANG = {"scheduling.x-k8s.io/pod-group": "job"}
DEAR = {"controller.kubernetes.io/pod-deletion-cost": "7"}
SLOW = {"terminationGracePeriodSeconds": 90, "volumes": [{"name": "cache", "emptyDir": {}}]}
NEW = pod("new", cpu=0.25, priority=5, namespace="web", labels={"app": "web"}, annotations={"note": "x"})


def priced(raw, price):
    raw["metadata"]["annotations"] = {"price": price}
    return raw


@pytest.fixture
def cluster():
    return build.cluster(
        priced(node("a", 4, "east", resources={GPU: "8"}), "2.5"),
        node("b", 6),
        pod("one", "a", 1, 3, namespace="train", requests={GPU: "2"}, labels=GANG, annotations=DEAR, age=50),
        pod("two", "b", 1, namespace="train", requests={GPU: "2"}, labels=GANG, owner="Job"),
        pod("other", "a", 0.5, labels=GANG, annotations=DEAR, age=10, owner="StatefulSet", **SLOW),
        pod("agent", "b", 2, daemon=True),
        pod("pending", None, 3, status={"conditions": [{"type": "PodScheduled", "status": "False"}]}),
    )


@pytest.fixture
def candidates(cluster):
    return CandidatesView(cluster, build.record(NEW), cluster.nodes.rows(["b", "a"]))


@pytest.fixture
def victims(cluster):
    protections = ProtectionIndex(cluster, build.loaded(trustedNamespaces=["train"]).policy)
    rows = ints(cluster.pods.rows[name] for name in ("one", "two", "other"))
    return VictimsView(Workloads(cluster, protections, NOW), build.record(NEW), rows)


OF_CANDIDATES = {
    "names": (lambda view: view.names, ["b", "a"]),
    "allocatable": (lambda view: view.allocatable("cpu"), [6000, 4000]),
    "requested": (lambda view: view.requested("pods"), [2, 2]),
    "free": (lambda view: view.free("cpu"), [3000, 2500]),
    "label": (lambda view: view.label(build.ZONE), ["", "east"]),
    "annotation": (lambda view: view.annotation("price", "0"), ["0", "2.5"]),
    "count_pods": (lambda view: view.count_pods(GANG), [1, 2]),
    "affinity": (lambda view: view.affinity(), [0, 0]),
    "mix": (lambda view: view.mix(GPU, "cpu", GPU)[0], [[2, 1000, 2], [0, 500, 0], [0, 3000, 0]]),
    "mix_by_node": (lambda view: view.mix_by_node("cpu")[1], [[2, 1, 1]]),
    "gpus": (lambda view: view.gpus(), [[0] * 8, [1] * 6 + [0] * 2]),
}
OF_VICTIMS = {
    "namespaces": (lambda view: view.namespaces, ["train", "train", "default"]),
    "priority": (lambda view: view.priority, [3, 0, 0]),
    "runtime": (lambda view: view.runtime, [50, 0, 10]),
    "since_checkpoint": (lambda view: view.since_checkpoint, [50, 0, 10]),
    "runs_to_completion": (lambda view: view.runs_to_completion, [False, True, False]),
    "will_be_replaced": (lambda view: view.will_be_replaced, [False, True, True]),
    "tied_to_node": (lambda view: view.tied_to_node, [False, False, False]),
    "fits_elsewhere": (lambda view: view.fits_elsewhere, [False, True, True]),
    "node_share": (lambda view: view.node_share(), [0.25, 0.25, 0.1]),
    "trusted": (lambda view: view.trusted, [True, True, False]),
    "deletion_cost": (lambda view: view.deletion_cost, [7, 0, 0]),
    "gang_size": (lambda view: view.gang_size, [2, 2, 1]),
    "work_seconds": (lambda view: view.work_seconds, [50, 0, 0]),
    "ready": (lambda view: view.ready, [True, True, True]),
    "has_local_data": (lambda view: view.has_local_data, [False, False, True]),
    "grace_seconds": (lambda view: view.grace_seconds, [0, 0, 90]),
    "dependents": (lambda view: view.dependents, [0, 0, 0]),
    "workload": (lambda view: view.workload, [0, 0, 1]),
    "deletion_cost_in_workload": (lambda view: view.deletion_cost_in_workload, [7, 0, 7]),
    "replicas": (lambda view: view.replicas, [0, 0, 1]),
    "ready_replicas": (lambda view: view.ready_replicas, [0, 0, 1]),
    "outage_at": (lambda view: view.outage_at, [0, 0, 1]),
    "request": (lambda view: view.request("cpu"), [1000, 1000, 500]),
    "size": (lambda view: view.size(), [0.35, 0.35, 0.05]),
    "label": (lambda view: view.label(*GANG), ["job"] * 3),
    "annotation": (lambda view: view.annotation(*DEAR, "none"), ["7", "none", "7"]),
    "node_label": (lambda view: view.node_label(build.ZONE), ["east", "", "east"]),
    "node_annotation": (lambda view: view.node_annotation("price"), ["2.5", "", "2.5"]),
}


@pytest.mark.parametrize(
    ("view", "read", "expected"),
    [
        pytest.param(view, *case, id=f"{view}.{name}")
        for view, cases in (("candidates", OF_CANDIDATES), ("victims", OF_VICTIMS))
        for name, case in cases.items()
    ],
)
def test_an_array_is_right_and_is_a_read_only_copy(request, view, read, expected):
    view = request.getfixturevalue(view)
    array = read(view)
    assert (array.flags.writeable, array.flags.c_contiguous) == (False, True)
    array.setflags(write=True)
    array[...] = 99
    assert read(view).tolist() == expected


def test_every_member_of_the_api_is_tested_and_documented():
    manual = (build.DEPLOY.parent / "docs" / "plugins.md").read_text()
    for api, cases in (
        (Candidates, {"pod", "pick_gpus", *OF_CANDIDATES}),
        (Victims, {"preemptor", "per_ready_pod_lost", "if_no_room_left", *OF_VICTIMS}),
    ):
        assert {name for name in vars(api) if not name.startswith("_")} == cases
        assert [name for name in cases if f"`{name}" not in manual] == []


def test_the_pod(candidates, victims):
    for it in (candidates.pod, victims.preemptor):
        assert (it.name, it.namespace, it.priority) == ("new", "web", 5)
        assert (it.labels, it.annotations) == ({"app": "web"}, {"note": "x"})
        assert (it.request("cpu"), it.request(GPU)) == (250, 0)


def test_a_device_is_picked_for_each_node(candidates):
    candidates.pick_gpus([0, 3])
    assert candidates.picked.tolist() == [0, 3]
    with pytest.raises(ValueError, match="needs 2 whole numbers"):
        candidates.pick_gpus([0])


def test_narrower_questions(candidates, victims):
    assert candidates.count_pods(GANG, "default").tolist() == [0, 1]
    assert candidates.count_pods({}).tolist() == [2, 2]
    assert candidates.mix("cpu")[1].tolist() == [2, 1, 1]
    assert victims.size(GPU, "example.com/none").tolist() == [0.25, 0.25, 0]
    assert victims.node_share("cpu").tolist() == [0.2, 0.2, 0.1]
    assert not np.any(candidates.free("example.com/none"))


def test_a_name_that_no_resource_can_have_is_an_error(candidates, victims):
    for read in (
        candidates.free,
        candidates.mix,
        candidates.pod.request,
        victims.request,
        victims.size,
        victims.node_share,
    ):
        with pytest.raises(ValueError, match="'gpu' is no resource's name"):
            read("gpu")


def test_what_was_read_once_follows_the_cluster(cluster, candidates):
    def read():
        view = CandidatesView(cluster, build.record(NEW), cluster.nodes.all_rows())
        return list(zip(view.names, view.annotation("price"), view.free("cpu"), strict=True))

    assert read() == [("a", "2.5", 2500), ("b", "", 3000)]
    for i in range(100):
        candidates.label(f"key-{i}")  # more columns than are kept
    read()
    cluster.remove("Pod", "one")
    cluster.remove("Node", "b")
    for raw in (priced(node("a", 5), "1"), pod("early", "c", 1), priced(node("c", 9), "4")):
        cluster.put(build.record(raw))
    assert read() == [("a", "1", 4500), ("c", "4", 8000)]
