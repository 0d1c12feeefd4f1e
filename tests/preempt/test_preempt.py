"""Nodes have 4 CPUs. The preemptor has priority 1000 and needs 2, unless a case says otherwise."""

import pytest

from extender.preempt.decision import Decision, Outcome
from tests.build import GPU, ZONE, claim, node, pdb, pod, record, spread, term
from tests.scene import Scene

DB, WEB = {"app": "db"}, {"app": "web"}
SMALL = [f"s{i}" for i in range(4)]
BIG_AND_SMALL = [
    pod("big", "a", 2, age=900),
    *(pod(name, "a", 0.5, age=9) for name in SMALL),
]


# Running pods, the preemptor, and its victims.
CASES = {
    "one pod rather than four": (BIG_AND_SMALL, {}, ["big"]),
    "any number of lower pods rather than one higher": (
        [pod("big", "a", 2, 1), *BIG_AND_SMALL[1:]],
        {},
        SMALL,
    ),
    "highest priority first": ([pod("x", "a", 1, -5), pod("y", "a", 3, 7)], {"cpu": 4}, ["y", "x"]),
    "never an equal": ([pod("peer", "a", 2, 1000), pod("low", "a", 2, 999)], {}, ["low"]),
    "the smaller pod, over all nodes": (
        [pod("large", "a", 4, age=1), pod("small", "b", 3, age=90)],
        {},
        ["small"],
    ),
    "a GPU is part of size": (
        [pod("gpu", "a", 2, requests={GPU: "1"}), pod("plain", "a", 2, age=900)],
        {},
        ["plain"],
    ),
    "then the younger": ([pod("old", "a", 2, age=900), pod("young", "a", 2, age=9)], {}, ["young"]),
    "a higher pod rather than a PDB violation": (
        [pod("db", "a", 2, labels=DB), pod("high", "a", 2, 10), pdb("db", "db", 0)],
        {},
        ["high"],
    ),
    "a PDB is best effort": ([pod("db", "a", 4, labels=DB), pdb("db", "db", 0)], {}, ["db"]),
    "a PDB is spent by victims only": (
        [
            pod("db1", "a", 2, labels=DB, age=9),
            pod("db2", "a", 1, 5, labels=DB),
            pod("x", "a", 1, 9),
            pdb("db", "db", 1),
        ],
        {},
        ["db1"],
    ),
    "a DaemonSet pod goes last in its priority": (
        [pod("big", "a", 2, daemon=True), *BIG_AND_SMALL[1:]],
        {},
        SMALL,
    ),
    "but before a higher priority": ([pod("ds", "a", 2, daemon=True), pod("high", "a", 2, 1)], {}, ["ds"]),
    "a leaving pod is free": (
        [pod("leaving", "a", 2, 10, due=100, labels=DB), pod("low", "a", 2), pdb("db", "db", 0)],
        {},
        ["leaving"],
    ),
    "a slow leaver is not": ([pod("slow", "a", 2, 10, due=600), pod("low", "a", 2)], {}, ["low"]),
    "a stuck pod is never named": ([pod("stuck", "a", 2, due=-60), pod("high", "a", 2, 10)], {}, ["high"]),
    "nor if it is the only way": ([pod("stuck", "a", 4, due=-60)], {}, []),
    "GPUs must fit": (
        [pod("gpu", "a", 0, 10, requests={GPU: "4"}), pod("low", "a", 1)],
        {"requests": {GPU: "1"}},
        ["gpu"],
    ),
    "a pod slot must be free": (
        [node("a", resources={"pods": "2"}), pod("x", "a", 0, 1), pod("y", "a")],
        {},
        ["y"],
    ),
    "the holder of a host port goes": (
        [pod("holder", "a", 2, 10, ports=[{"hostPort": 80}]), pod("low", "a", 2)],
        {"ports": [{"hostPort": 80}]},
        ["holder"],
    ),
    "a pod that the preemptor repels goes": (
        [pod("db", "a", 2, 10, labels=DB), pod("low", "a", 2)],
        {"apart": [term("db")]},
        ["db"],
    ),
    "a pod that repels the preemptor goes": (
        [pod("db", "a", 2, 10, apart=[term("web")]), pod("low", "a", 2)],
        {"labels": WEB},
        ["db"],
    ),
    "spread must hold": (
        [pod("web", "a", 2, 10, labels=WEB), pod("low", "a", 2), pod("full", "b", 4, 1000)],
        {"labels": WEB, "topologySpreadConstraints": [spread("web")]},
        ["web"],
    ),
    "spread counts only its own revision": (
        [pod("web", "a", 2, 10, labels=WEB | {"rev": "1"}), pod("low", "a", 2), pod("full", "b", 4, 1000)],
        {"labels": WEB | {"rev": "2"}, "topologySpreadConstraints": [spread("web", matchLabelKeys=["rev"])]},
        ["low"],
    ),
    "a nominated pod keeps its room": (
        [pod("x", "a", 2), pod("y", "a", 2), pod("first", cpu=2, priority=1000, nominated="a")],
        {},
        ["x", "y"],
    ),
}


@pytest.mark.parametrize(("objects", "fields", "victims"), CASES.values(), ids=CASES)
def test_victims(objects, fields, victims):
    assert Scene(*objects).victims(**fields) == victims


def test_violations_count_victims():
    objects = [*(pod(f"db{i}", "a", 1, labels=DB) for i in range(4)), pdb("one", "db", 1), pdb("all", {}, 2)]
    assert Scene(*objects).decide(cpu=4).violations == 3


def test_never_gets_no_victims():
    assert Scene(*BIG_AND_SMALL).decide(preemptionPolicy="Never") == Decision(Outcome.NEVER)


def test_only_offered_nodes_are_used():
    assert Scene(pod("high", "a", 4, 10), pod("low", "b", 4)).victims({"a": ["high"]}) == ["high"]


def test_an_offered_pod_of_higher_priority_is_not_named():
    assert Scene(pod("high", "a", 4, 2000)).victims({"a": ["high"]}) == []


def test_a_pod_that_the_preemptor_requires_is_not_evicted():
    scene = Scene(pod("db", "a", 4, labels=DB))
    assert scene.victims({"a": ["db"]}, near=[term("db")]) == []


def test_no_eviction_cures_a_conflict_on_another_node():
    scene = Scene(node("c", zone="east"), pod("db", "c", labels=DB), pod("low", "a", 4))
    assert scene.victims({"a": ["low"]}, apart=[term("db", ZONE)]) == []


def test_with_in_tree_affinity_off_the_conflicting_pod_is_added():
    scene = Scene(pod("db", "a", 2, 10, labels=DB), pod("low", "a", 2))
    for name, offered in (("one", ["low"]), ("two", [])):
        assert scene.victims(
            {"a": offered}, name, after=10 * len(offered), cpu=2 * len(offered), apart=[term("db")]
        ) == ["db"]


def test_offered_victims_with_volumes_stay_victims_if_the_preemptors_claim_is_unknown():
    objects = [pod("disk", "a", 0, 10, volumes=claim()), *BIG_AND_SMALL]
    decision = Scene(*objects).decide({"a": ["disk", *SMALL]}, volumes=claim())
    assert ([victim.name for victim in decision.victims], decision.mismatch) == (["disk", "big"], None)


def test_an_unreadable_pod_is_never_a_victim():
    scene = Scene()
    scene.cluster.put(record(pod("odd", "a", 4))._replace(unreadable=True))
    assert scene.victims({"a": ["odd"]}) == []


@pytest.mark.parametrize(
    ("nominee", "fields"),
    [
        ({"ports": [{"hostPort": 80}]}, {"ports": [{"hostPort": 80}]}),
        ({"labels": DB}, {"apart": [term("db")]}),
        ({"apart": [term("web")]}, {"labels": WEB}),
        ({"labels": WEB}, {"labels": WEB, "topologySpreadConstraints": [spread("web")]}),
    ],
)
def test_no_eviction_cures_a_conflict_with_a_nominated_pod(nominee, fields):
    for priority, victims in ((1000, []), (999, ["x"])):
        scene = Scene(pod("x", "a", 4), pod("first", priority=priority, nominated="a", **nominee))
        assert scene.victims({"a": ["x"]}, **fields) == victims


@pytest.mark.parametrize(("on_b", "min_domains", "evicted"), [(0, 1, 2), (1, 1, 1), (3, 1, 0), (3, 3, 2)])
def test_spread_is_measured_from_the_emptiest_other_domain(on_b, min_domains, evicted):
    webs = [pod(f"web{i}", on, 0, 10, labels=WEB) for i, on in enumerate("aa" + "b" * on_b)]
    scene = Scene(*webs, pod("low", "a", 4), pod("full", "b", 4, 1000))
    victims = scene.victims(labels=WEB, topologySpreadConstraints=[spread("web", minDomains=min_domains)])
    assert (len(victims), victims[-1]) == (evicted + 1, "low")


def test_a_nominated_pod_can_raise_the_emptiest_domain():
    others = [pod("web", "b", 4, 1000, labels=WEB), pod("first", priority=1000, nominated="a", labels=WEB)]
    scene = Scene(pod("x", "a", 4), *others)
    assert scene.victims(labels=WEB, topologySpreadConstraints=[spread("web")]) == ["x"]


def test_room_that_came_free_means_no_eviction_anywhere():
    scene = Scene(pod("gone", "a", 4), pod("other", "b", 4))
    scene.cluster.remove("Pod", "gone")
    assert scene.decide({"a": ["gone"], "b": ["other"]}).outcome == Outcome.FITS


def test_a_preemptor_waits_for_its_victims_for_five_seconds():
    scene = Scene(*BIG_AND_SMALL)
    assert scene.victims() == ["big"]
    assert scene.decide(after=4.9).outcome == Outcome.AWAITING_VICTIMS
    assert scene.victims(after=5) == ["big"]


def test_once_its_victims_are_going_a_preemptor_takes_no_others():
    scene = Scene(pod("db", "a", 4, labels=DB), pdb("db", "db", 1), pod("high", "b", 4, 10))
    assert scene.victims() == ["db"]
    scene.cluster.put(record(pod("db", "a", 4, labels=DB, due=600)))
    scene.cluster.put(record(pdb("db", "db", 0)))
    assert scene.decide(after=1).outcome == Outcome.AWAITING_VICTIMS


@pytest.mark.parametrize("stale_offer", [{"a": SMALL}, {"b": ["x"]}, {"a": SMALL, "b": ["stranger"]}])
def test_a_scheduler_that_trails_the_cache_does_not_evict_twice(stale_offer):
    scene = Scene(*BIG_AND_SMALL, pod("x", "b", 4, 10))
    assert scene.victims() == ["big"]
    scene.cluster.remove("Pod", "big")
    assert scene.victims(stale_offer) == []


def test_nor_for_a_second_preemptor_that_fits_in_the_same_room():
    scene = Scene(pod("big", "a", 3), *(pod(name, "a", 0.25, age=9) for name in SMALL))
    assert scene.victims(cpu=1) == ["big"]
    scene.cluster.remove("Pod", "big")
    assert scene.decide({"a": SMALL}, "second", cpu=0.5).outcome == Outcome.FITS


@pytest.mark.parametrize("loss", ["taken", "node deleted"])
def test_a_preemptor_that_lost_its_room_may_try_again_at_once(loss):
    scene = Scene(pod("x", "a", 4), pod("y", "b", 4, 10))
    assert scene.victims() == ["x"]
    scene.cluster.remove("Pod", "x")
    if loss == "taken":
        scene.cluster.put(record(pod("thief", "a", 4, 2000)))
    else:
        scene.cluster.remove("Node", "a")
    assert scene.victims() == ["y"]


def test_two_preemptors_do_not_count_on_the_same_room():
    scene = Scene(pod("x", "a", 4), pod("y", "b", 4, 10))
    assert [scene.victims(name=name, cpu=4) for name in ("one", "two", "three")] == [["x"], ["y"], []]


def test_two_preemptors_share_a_victim_that_frees_enough_for_both():
    scene = Scene(pod("x", "a", 4), pod("y", "b", 4))
    assert scene.victims({"b": ["y"]}, "one") == scene.victims(name="two") == ["y"]


def test_our_own_reply_causes_no_mismatch_on_other_nodes():
    scene = Scene(*BIG_AND_SMALL, pod("x", "b", 4))
    assert scene.victims({"b": ["x"]}, "one", cpu=4) == ["x"]
    assert scene.victims({"a": SMALL, "b": ["x"]}, "two") == ["big"]


@pytest.mark.parametrize("fate", ["bound", "gone"])
def test_room_is_released_when_the_preemptor_is_bound_or_gone(fate):
    scene = Scene(pod("x", "a", 4))
    assert scene.victims({"a": ["x"]}, "one", cpu=4) == ["x"]
    if fate == "bound":
        scene.cluster.put(record(pod("one", "b", 4, 1000)))
    else:
        scene.cluster.remove("Pod", "one")
    assert scene.decide({"a": ["x"]}, "one").outcome == Outcome.NOT_PENDING
    assert scene.victims({"a": ["x"]}, "two", cpu=4) == ["x"]


def test_old_replies_are_forgotten():
    scene = Scene(pod("x", "a", 4))
    for i in range(20):
        assert scene.victims(name=f"p{i}", after=5 * i) == ["x"]
    assert list(scene.cluster.expected.preemptions()) == ["p19"]


def test_a_preemptor_with_an_ignored_resource_does_not_evict_twice():
    scene, licence = Scene(pod("x", "a", 4), pod("y", "b", 4)), {"example.com/licence": "1"}
    assert scene.victims({"a": ["x"]}, requests=licence) == ["x"]
    scene.cluster.remove("Pod", "x")
    assert scene.decide({"b": ["y"]}, requests=licence).outcome == Outcome.AWAITING_VICTIMS
