"""Nominated pods count across their domains. There are three nodes of 4 CPUs in each of three zones."""

import random

import pytest

from extender.kube.incoming import read_incoming
from extender.model.fit.filters import ruled_out_by
from tests import build, generate
from tests.build import NOW, ZONE, name_of, node, pod, spread, term
from tests.reference.preemption import Preemption
from tests.scene import Scene

WEB = {"labels": {"app": "web"}}
SPREAD = WEB | {"topologySpreadConstraints": [spread("web")]}
APART, NEAR = (WEB | {side: [term("web", ZONE)]} for side in ("apart", "near"))


class Zones(Scene):
    """Each node is filled by one pod. The earlier its node's name, the less harm its eviction does."""

    def __init__(self, *objects, names="x1 x2 x3 y1 y2 y3 z1 z2 z3", **policy):
        nodes = [node(name, zone=name[0]) for name in names.split()]
        fillers = [pod(name, name, 4, i) for i, name in enumerate(names.split())]
        super().__init__(*nodes, *fillers, *objects, **policy)
        for name in "ab":
            self.cluster.remove("Node", name)

    def nodes(self, *pods):
        return [self.decide(name=f"p{i}", **fields).node for i, fields in enumerate(pods)]


def nominee(name, on, **fields):
    return pod(name, **{"cpu": 2, "priority": 1000, "nominated": on} | fields)


@pytest.mark.parametrize(
    ("pods", "nodes"),
    [
        ([SPREAD] * 7, ["x1", "y1", "z1", "x2", "y2", "z2", ""]),  # each zone keeps one node as a candidate
        ([APART] * 4, ["x1", "y1", "z1", ""]),
        ([APART, WEB], ["x1", "y1"]),
        ([WEB, APART], ["x1", "y1"]),
        ([SPREAD, WEB | {"cpu": 4}], ["x1", "y1"]),
        ([WEB, SPREAD], ["x1", "y1"]),
        ([SPREAD, {"cpu": 4}, SPREAD | {"namespace": "other", "cpu": 4}], ["x1", "x2", "x3"]),
        ([APART, APART | {"priority": 2000, "cpu": 4}], ["x1", "x1"]),
        ([NEAR | {"cpu": 4}] * 4, ["x1", "x2", "x3", ""]),
        ([NEAR | {"cpu": 4}, *[WEB | {"cpu": 4}] * 3], ["x1", "x2", "x3", ""]),
    ],
)
def test_each_preemptor_goes_where_all_can_be_bound(pods, nodes):
    assert Zones().nodes(*pods) == nodes


def test_the_last_pod_that_a_nominated_pod_requires_is_no_victim():
    scene = Zones(nominee("client", "x3", near=[term("db", ZONE)]), pod("x1", "x1", 4, labels={"app": "db"}))
    assert scene.victims(cpu=4) == ["x2"]
    scene.put(pod("x3", "x3", 4, 1000, labels={"app": "db"}))
    assert scene.victims(name="other", cpu=4) == ["x1"]


def test_two_siblings_do_not_share_a_node_where_they_would_block_each_other():
    scene = Zones(*(nominee(zone, f"{zone}1", **SPREAD) for zone in "xyz"))
    assert scene.decide({"x1": ["x1"], "x2": ["x2"], "x3": ["x3"]}, **SPREAD).node == "x2"


def with_room_on_x1(*others):
    scene = Zones(pod("first", "x2", 0, 1000, **WEB), nominee("new", "x1", **SPREAD), *others)
    scene.cluster.remove("Pod", "x1")
    return scene


SIBLINGS = [nominee(zone, f"{zone}1", **SPREAD) for zone in "yz"]


@pytest.mark.parametrize(
    ("others", "waits"),
    [
        (SIBLINGS, True),
        ([pod("untried", priority=1000, **SPREAD)], True),
        (SIBLINGS[:1], False),  # nothing will fill the third zone
        ([pod("lower", priority=10, **SPREAD)], False),
        ([], False),
    ],
)
def test_a_preemptor_whose_room_is_made_waits_only_if_siblings_can_let_it_in(others, waits):
    decision = with_room_on_x1(*others).decide(nominated="x1", **SPREAD)
    assert (decision.outcome, decision.node == "x1") == ("awaiting-siblings" if waits else "evict", waits)


def outcomes(scene, *times):
    return [scene.decide(after=after, nominated="x1", **SPREAD).outcome for after in times]


def test_it_stops_waiting_when_the_siblings_stand_still():
    scene = with_room_on_x1(*SIBLINGS)
    assert outcomes(scene, 0, 14) == ["awaiting-siblings"] * 2
    scene.put(pod("y", "y1", 0, 1000, **WEB))
    assert outcomes(scene, 20, 34, 35) == ["awaiting-siblings"] * 2 + ["evict"]


def test_it_waits_for_their_slow_victims_for_five_minutes():
    scene = with_room_on_x1(*SIBLINGS, pod("y1", "y1", 4, due=3600))
    assert outcomes(scene, 0, 299, 300) == ["awaiting-siblings"] * 2 + ["evict"]


def test_a_nomination_that_leads_nowhere_does_not_block_for_long():
    scene = Zones(nominee("idle", "x1", **APART), names="x1 x2")
    assert [scene.victims(after=after, **APART) for after in (0, 14, 15)] == [[], [], ["x2"]]


def test_waiting_comes_before_an_override():
    critical = {"priority": 2_000_000_000, "namespace": "kube-system", **APART}
    guarded = pod("y1", "y1", 4, namespace="kube-system")
    scene = Zones(nominee("first", "x1", **critical), guarded, names="x1 x2 y1")
    assert scene.decide(**critical).outcome == "awaiting-siblings"


@pytest.mark.parametrize("seed", range(5))
def test_a_node_that_is_not_ruled_out_still_passes_once_the_nominated_pods_are_bound(seed):
    rng, ruled_out = random.Random(seed), 0
    for _ in range(150):
        objects, new = generate.full_cluster(rng), generate.preemptor(rng)
        names = [name_of(each) for each in objects if each["kind"] == "Node"]
        new["metadata"]["labels"]["app"] = "web"
        if rng.random() < 0.5:
            new["spec"]["topologySpreadConstraints"] = [spread("web", max_skew=rng.choice([1, 2]))]
        else:
            new["spec"]["affinity"]["podAntiAffinity"][build.REQUIRED].append(term("web", ZONE))
        for i in range(3):
            objects.append(new | {"metadata": new["metadata"] | {"name": f"twin{i}", "uid": f"twin{i}"}})
            objects[-1]["status"] = {"nominatedNodeName": rng.choice(names)}
        reference, cluster = Preemption(objects, new, NOW), build.cluster(*objects)
        marked = ruled_out_by(cluster.nominated(), cluster, read_incoming(new), cluster.nodes.rows(names))
        later = reference.bound + [each for name in names for each in reference.nominated(new, name)]

        for name, is_marked in zip(names, marked, strict=True):
            now_and_later = [
                reference.rejection_among(new, name, pods) is None
                and all(reference.spreads(each, name, pods, []) for each in reference.constraints())
                for pods in (reference.bound, later)
            ]
            if now_and_later == [True, False]:
                assert is_marked
                ruled_out += 1
    assert ruled_out > 10
