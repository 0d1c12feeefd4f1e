"""Where a victim's replacement could go, against the filters that a pending pod goes through."""

import copy
import random

import pytest

from extender.cache import placements
from extender.cache.elsewhere import places_elsewhere, tied_to_node
from extender.cache.storage import ints
from extender.kube.incoming import read_incoming
from extender.model.fit.filters import feasible
from scoring.room import PLENTY
from tests import build, generate
from tests.build import GPU, HOST, REQUIRED, ZONE, claim, expression, name_of, node, pod, volume

NAMES = [f"n{i}" for i in range(11)]  # more than a byte's bits
VOCABULARY = {ZONE: ["east", "west", ""], "rack": list("123"), HOST: NAMES[:3]}


def fits_elsewhere(cluster, rows):
    return places_elsewhere(cluster, rows) > 0


def random_node(rng, name):
    taints = [{"key": key, "effect": "NoSchedule"} for key in ("spot", "gpu") if rng.random() < 0.25]
    resources = {GPU: "2" if name == "n0" else rng.choice("002"), "pods": rng.choice(["3", "110"])}
    return generate.node(rng, name, resources=resources, taints=taints, unschedulable=rng.random() < 0.1)


def random_pod(rng, name):
    def term():
        greater = {"key": "rack", "operator": "Gt", "values": ["2"]}
        by_name = {"key": "metadata.name", "operator": rng.choice(["In", "NotIn"]), "values": ["n1"]}
        expressions = [generate.requirement(rng, VOCABULARY) for _ in range(rng.randint(0, 2))]
        return {
            "matchExpressions": expressions + [greater] * (rng.random() < 0.1),
            "matchFields": [by_name] * (rng.random() < 0.2),
        }

    spec = {
        "nodeSelector": rng.choice([None, None, None, {ZONE: "east"}]),
        "tolerations": rng.choice([None, [{"key": "spot", "operator": "Exists"}], [{"operator": "Exists"}]]),
        "volumes": rng.choice([None, None, claim("zonal"), claim("labelled"), claim("anywhere")]),
    }
    raw = generate.sized_pod(rng, name, rng.choice(NAMES), terms=0, ports=(), namespace="default", **spec)
    if rng.random() < 0.3:
        terms = [term() for _ in range(rng.randint(1, 2))]
        raw["spec"]["affinity"]["nodeAffinity"] = {REQUIRED: {"nodeSelectorTerms": terms}}
    return raw


def by_the_filters(cluster, raw):
    pending = copy.deepcopy(raw)
    own, others = pending["spec"].pop("nodeName"), cluster.nodes.records
    rows = cluster.nodes.rows([name for name in others if name != own])
    return len(feasible(cluster, read_incoming(pending), rows)) > 0


@pytest.mark.parametrize("seed", range(6))
def test_a_pod_fits_elsewhere_just_if_a_pending_copy_would_while_the_cluster_changes(seed):
    rng, answers = random.Random(seed), []
    volumes = volume("zonal", zones=["west"]), volume("labelled", labels={ZONE: "east"}), volume("anywhere")
    cluster = build.cluster(*(each for pair in volumes for each in pair))
    pods = {f"p{i}": random_pod(rng, f"p{i}") for i in range(35)}
    for each in (*pods.values(), *(random_node(rng, name) for name in NAMES)):
        cluster.put(build.record(each))
    for _ in range(30):
        if (roll := rng.random()) < 0.1:
            cluster.remove("Node", rng.choice(NAMES[1:]))
        elif roll < 0.4:
            cluster.put(build.record(random_node(rng, rng.choice(NAMES))))
        cluster.put(build.record(pod("early", f"unseen-{roll}")))
        for name in rng.sample(list(pods), 3):
            pods[name] = random_pod(rng, name)
            cluster.put(build.record(pods[name]))
        asked = rng.sample(list(pods.values()), 12)
        found = fits_elsewhere(cluster, ints(cluster.pods.rows[name_of(each)] for each in asked)).tolist()
        assert found == [by_the_filters(cluster, each) for each in asked]
        answers += found
    assert 0.1 < sum(answers) / len(answers) < 0.9


def local(name):
    persistent, bound = volume(name)
    persistent["spec"]["nodeAffinity"] = {"required": {"nodeSelectorTerms": [expression(HOST, "In", "a")]}}
    return persistent, bound


def tied_and_fits(cluster):
    rows = ints([cluster.pods.rows["it"]])
    return tied_to_node(cluster, rows).item(), fits_elsewhere(cluster, rows).item()


@pytest.mark.parametrize(
    ("fields", "tied", "fits"),
    [
        ({}, False, True),
        ({"daemon": True}, True, False),
        ({"nodeSelector": {HOST: "a"}}, True, False),
        ({"volumes": claim("data")}, True, False),
        ({"volumes": [{"name": "scratch", "ephemeral": {}}]}, False, True),
        ({"cpu": 5}, False, False),
        ({"requests": {"example.com/not-counted": "1"}}, False, True),
        ({"tolerations": "not a list"}, False, False),
        ({"tolerations": [{"key": f"key-{i}", "operator": "Exists"} for i in range(1000)]}, False, False),
    ],
)
def test_tied_to_its_node(fields, tied, fits):
    cluster = build.cluster(
        node("a"), node("b"), *local("data"), *local("it-scratch"), pod("it", "a", **fields)
    )
    assert tied_and_fits(cluster) == (tied, fits)


def test_a_volume_counts_once_the_watch_has_brought_it():
    cluster = build.cluster(node("a"), node("b"), pod("it", "a", volumes=claim("data")))
    assert tied_and_fits(cluster) == (False, True)
    for each in local("data"):
        cluster.put(build.record(each))
    assert tied_and_fits(cluster) == (True, False)


def test_room_that_is_kept_for_a_nominated_pod_is_not_free():
    cluster = build.cluster(node("a"), node("b"), pod("it", "a", 2), pod("next", None, 3, nominated="b"))
    assert tied_and_fits(cluster) == (False, False)


def test_long_placements_wait_for_later_calls_and_keep_no_other_waiting(monkeypatch):
    monkeypatch.setattr(placements, "MAX_STEPS", 1000)
    pods = [pod(f"long-{i}", "a") for i in range(3)]
    for i, each in enumerate(pods):
        absent = [{"key": f"key-{i}-{j}", "operator": "DoesNotExist"} for j in range(100)]
        each["spec"]["affinity"]["nodeAffinity"] = {
            REQUIRED: {"nodeSelectorTerms": [{"matchExpressions": absent}]}
        }
    cluster = build.cluster(node("a"), node("b"), *pods, pod("plain", "a"))
    answers = [fits_elsewhere(cluster, ints(range(4))).tolist() for _ in range(3)]
    assert [(sum(each[:3]), each[3]) for each in answers] == [(1, True), (2, True), (3, True)]


@pytest.mark.parametrize("seed", range(4))
def test_places_are_counted_on_every_other_node_up_to_plenty(seed):
    rng, seen = random.Random(seed), set()
    for _ in range(10):
        free = {
            f"n{i}": (rng.choice([0, 0, 1, 2, 5]), rng.choice([0, 1, 3]))
            for i in range(rng.choice([3, 12, 60]))
        }
        sizes = [(rng.choice(list(free)), rng.choice([1, 2, 5]), rng.choice([1, 3])) for _ in range(20)]
        pods = [pod(f"p{i}", on, cpu, requests={GPU: str(gpus)}) for i, (on, cpu, gpus) in enumerate(sizes)]
        nodes = [
            node(
                name,
                cpu + sum(s[1] for s in sizes if s[0] == name),
                resources={GPU: str(gpus + sum(s[2] for s in sizes if s[0] == name))},
            )
            for name, (cpu, gpus) in free.items()
        ]
        expected = [
            min(PLENTY, sum(min(a // cpu, b // gpus) for name, (a, b) in free.items() if name != on))
            for on, cpu, gpus in sizes
        ]
        assert places_elsewhere(build.cluster(*nodes, *pods), ints(range(20))).tolist() == expected
        seen.update(expected)
    assert seen > {0, 1, 2, PLENTY}
