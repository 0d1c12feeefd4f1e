"""Which nodes are searched, and how freely. Nodes have 4 CPUs, and the preemptor needs 2."""

import pytest

from extender.preempt.decision import Mismatch, Outcome, Unknown
from extender.preempt.request import Scope
from tests.build import GPU, ZONE, claim, late_claims, node, pdb, pod, record, term, timestamp, volume
from tests.scene import Scene

SMALL = [f"s{i}" for i in range(4)]
BIG_AND_SMALL = [pod("big", "a", 2, age=900), *(pod(name, "a", 0.5, age=9) for name in SMALL)]
ALL_NODES = Scope(all_nodes=True)
LICENCE = {"example.com/licence": "1"}
FAILED = {"conditions": [{"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}]}


def outcome(scene, offer=None, **fields):
    decision = scene.decide(offer, **fields)
    return [victim.name for victim in decision.victims], decision.mismatch


# What else there is besides node a, what is offered on b, and the mismatch there.
ODD = {
    "UID from another node": ([], ["big"], Mismatch.UNKNOWN_POD),
    "UID of an unbound pod": ([pod("assumed")], ["assumed"], Mismatch.UNKNOWN_POD),
    "too few victims": ([pod("x", "b", 1), pod("y", "b", 3, 10)], ["x"], Mismatch.TOO_FEW_VICTIMS),
    "no victims on a full node": ([pod("x", "b", 4)], [], Mismatch.TOO_FEW_VICTIMS),
    "a spare victim": ([pod("x", "b", 2, 5), pod("y", "b", 2, 10)], ["x", "y"], Mismatch.SPARE_VICTIM),
    "a victim out of turn": ([pod("x", "b", 2, 5), pod("y", "b", 2, 10)], ["y"], Mismatch.SPARE_VICTIM),
}


@pytest.mark.parametrize(("objects", "on_b", "mismatch"), ODD.values(), ids=ODD)
def test_a_mismatch_limits_its_own_node_and_no_other(objects, on_b, mismatch):
    assert outcome(Scene(*BIG_AND_SMALL, *objects), {"a": SMALL, "b": on_b}) == (["big"], None)
    victims = sorted(on_b, reverse=True) if mismatch is Mismatch.SPARE_VICTIM else []
    assert outcome(Scene(*BIG_AND_SMALL, *objects), {"b": on_b}) == (victims, mismatch)


def test_an_unknown_node_is_passed_over():
    decision = Scene(*BIG_AND_SMALL).decide({"z": ["big"], "a": SMALL})
    assert (len(decision.victims), decision.mismatch, decision.unknown) == (1, None, Unknown("z", None))


def test_a_victim_that_was_never_seen_limits_every_node():
    assert outcome(Scene(*BIG_AND_SMALL), {"a": SMALL, "b": ["stranger"]}) == (SMALL, Mismatch.UNKNOWN_POD)


def test_so_does_a_mismatch_on_most_nodes():
    odd = [pod(f"{on}{i}", on, 2, 10) for on in "bc" for i in range(2)]
    offer = {"a": SMALL, "b": ["b0", "b1"], "c": ["c0", "c1"]}
    assert outcome(Scene(node("c"), *BIG_AND_SMALL, *odd), offer) == (SMALL, Mismatch.SPARE_VICTIM)


@pytest.mark.parametrize(
    "younger", [{"age": 900}, {"age": 9, "labels": {"app": "db"}}, {"age": 9, "schedulingGroup": {}}]
)
def test_a_pod_whose_turn_is_unknown_causes_no_mismatch(younger):
    scene = Scene(pod("x", "a", 2, age=900), pod("y", "a", 2, **younger), pdb("db", "db", 5))
    assert outcome(scene, {"a": ["x"]})[1] is None


def test_a_node_with_an_unreadable_pod_is_taken_as_offered():
    scene = Scene(*BIG_AND_SMALL)
    scene.cluster.put(record(pod("odd", "a"))._replace(unreadable=True))
    assert scene.victims({"a": SMALL}) == SMALL


def test_a_node_offered_with_no_victims_does_not_cancel_the_preemption():
    assert outcome(Scene(*BIG_AND_SMALL), {"b": [], "a": SMALL}) == (["big"], None)


# With 1 CPU of the 5 held by a pod that is being bound, "one" is too small a victim.
TIGHT = [node("a", 5), pod("one", "a", 1, age=900), pod("three", "a", 3, age=900)]


def waiting(**fields):
    return pod("waiting", cpu=1, volumes=claim(), metadata={"creationTimestamp": timestamp(-60)}, **fields)


@pytest.mark.parametrize(
    ("objects", "victim"),
    [
        ([*late_claims("data", on="a"), waiting()], "three"),
        ([*late_claims("data", on="a"), waiting(status=FAILED)], "three"),
        ([*late_claims("data", on="b"), waiting()], "one"),
        ([*late_claims("data"), waiting()], "one"),
        ([*volume("data"), waiting()], "one"),
        ([*late_claims("data", on="a"), waiting(schedulingGates=[{"name": "g"}])], "one"),
    ],
)
def test_a_pod_that_waits_for_a_volume_counts_on_the_node_that_its_claim_names(objects, victim):
    assert outcome(Scene(*TIGHT, *objects), {"a": ["three"]}) == ([victim], None)


@pytest.mark.parametrize(
    ("objects", "fields", "expected"),
    [
        ([*TIGHT, waiting()], {}, (["three"], Mismatch.PENDING_CLAIM)),
        ([*TIGHT, waiting()], {"after": 600}, (["one"], None)),
        ([*TIGHT, waiting()], {"name": "waiting"}, (["one"], None)),
        ([*TIGHT, pod("waiting", cpu=2, volumes=claim())], {}, (["one"], None)),
    ],
)
def test_without_the_right_to_claims_it_counts_wherever_it_fits(objects, fields, expected):
    scene = Scene(*objects)
    scene.cluster.unavailable.add("PersistentVolumeClaim")
    assert outcome(scene, {"a": ["three"]}, **fields) == expected


@pytest.mark.parametrize("advertised", [{}, LICENCE])
def test_a_resource_that_the_scheduler_does_not_count_causes_no_mismatch(advertised):
    holder = pod("holder", "a", 0, 2000, requests=LICENCE)
    scene = Scene(node("a", resources=advertised), holder, *BIG_AND_SMALL)
    assert outcome(scene, {"a": SMALL}, requests=LICENCE) == (["big"], None)
    scene.cluster.remove("Pod", "big")
    assert scene.decide({"b": ["x"]}, requests=LICENCE).outcome == Outcome.AWAITING_VICTIMS


def test_a_holder_that_the_cache_has_yet_to_see_go_does_not_waive_the_whole_need():
    gpus = [pod(name, "a", 1, priority, requests={GPU: "2"}) for name, priority in (("gone", 2000), ("x", 5))]
    assert Scene(*gpus, pod("y", "a", 2)).victims({"a": ["x"]}, cpu=1, requests={GPU: "4"}) == ["x"]


@pytest.mark.parametrize(
    ("keep", "requests", "kept"),
    [({"all"}, {}, True), (set(LICENCE), LICENCE, True), (set(LICENCE), {}, False)],
)
def test_an_earlier_extenders_set_is_kept_for_the_pods_that_it_is_called_for(keep, requests, kept):
    found = outcome(Scene(*BIG_AND_SMALL), {"a": SMALL}, scope=Scope(keep=frozenset(keep)), requests=requests)
    assert found == ((SMALL, Mismatch.EARLIER_EXTENDER) if kept else (["big"], None))


def test_a_protected_pod_in_such_a_set_is_blamed():
    scene = Scene(pod("dns", "a", 2, namespace="kube-system", age=1), pod("batch", "a", 2, age=9))
    decision = scene.decide(scope=Scope(keep=frozenset(["all"])))
    assert (decision.outcome, decision.hold.rules) == (Outcome.HELD_BACK, ("protected-namespace",))


DB = {"labels": {"app": "db"}, "apart": [term("db", ZONE)]}
WEST = node("c", zone="west")
HIGH, LOW = pod("high", "a", 4, 10), pod("low", "b", 4)
# What else there is, the preemptor, and whether it gets the better victim on b, which is not offered.
BEYOND = {
    "a plain pod": ([], {}, True),
    "a volume that can be had there": (volume("data"), {"volumes": claim()}, True),
    "one that cannot": (volume("data", zones=["east"]), {"volumes": claim()}, False),
    "an unknown claim": ([], {"volumes": claim()}, False),
    "a device": ([], {"resourceClaims": [{"name": "gpu"}]}, False),
    "an uncounted resource": ([node("b", resources=LICENCE)], {"requests": LICENCE}, False),
    "a taint": ([node("b", taints=[{"key": "k", "effect": "NoSchedule"}])], {}, False),
    "a cordon": ([node("b", unschedulable=True)], {}, False),
    "a node selector": ([], {"nodeSelector": {ZONE: "east"}}, False),
    "anti-affinity": ([pod("db", "b", 0, 2000, labels={"app": "db"})], {"apart": [term("db")]}, False),
    "room by the cache, which the scheduler did not find": ([node("b", 8)], {}, False),
    "such room elsewhere": ([WEST], {}, True),
    "where a pod that it cannot see may count for the zone": ([WEST], DB, False),
    "a pod that waits for a volume in the zone": (
        [node("c", 1, zone="west"), *late_claims("data", on="c"), waiting(**DB)],
        DB,
        False,
    ),
    "one that does not conflict": (
        [node("c", 1, zone="west"), *late_claims("data", on="c"), waiting()],
        DB,
        True,
    ),
    "one that may hold a port there": (
        [*late_claims("data", on="b"), waiting()],
        {"ports": [{"hostPort": 80}]},
        False,
    ),
}


@pytest.mark.parametrize(("objects", "fields", "is_used"), BEYOND.values(), ids=BEYOND)
def test_a_node_that_was_not_offered(objects, fields, is_used):
    victims = Scene(HIGH, LOW, *objects).victims({"a": ["high"]}, **{"scope": ALL_NODES} | fields)
    assert victims == (["low"] if is_used else ["high"])


def test_no_other_node_is_searched_while_the_watch_is_behind():
    assert Scene(node("c"), HIGH, LOW).victims({"a": ["high"], "c": ["stranger"]}, scope=ALL_NODES) == [
        "high"
    ]


@pytest.mark.parametrize(
    ("fields", "victim"),
    [({}, "three"), ({"status": FAILED}, "one"), ({"schedulerName": "other"}, "one"), ({"cpu": 2}, "one")],
)
def test_a_pod_that_may_be_being_bound_there_is_allowed_for(fields, victim):
    scene = Scene(*TIGHT, pod("high", "b", 4, 10), pod("queued", **{"cpu": 1} | fields))
    assert scene.victims({"b": ["high"]}, scope=ALL_NODES) == [victim]


def test_a_pod_that_waits_for_a_volume_there_is_counted_once():
    small = [pod(f"s{i}", "b", 1) for i in range(3)]
    scene = Scene(HIGH, *small, *late_claims("data", on="b"), waiting())
    assert len(scene.victims({"a": ["high"]}, scope=ALL_NODES)) == 2


def member(name, on, cpu, **fields):
    return pod(name, on, cpu, **{"age": 9, "schedulingGroup": {"podGroupName": "job"}} | fields)


GROUPS = {
    "a member that was not offered stays": ([member("m", "a", 2), pod("x", "a", 2, 5)], ["x"], ["x"]),
    "offered members go together": ([member("m", "a", 2), member("n", "a", 2)], ["m", "n"], ["m", "n"]),
    "or stay together, if another pod has to go anyway": (
        [
            *(member(name, "a", 0.5) for name in "mn"),
            pod("dns", "a", 1, namespace="kube-system", age=1),
            pod("x", "a", 2, 5),
        ],
        ["m", "n", "dns"],
        ["x"],
    ),
    "unless one is protected": (
        [member("m", "a", 1), member("n", "a", 1, namespace="kube-system"), pod("x", "a", 2, 5)],
        ["m", "n"],
        ["x"],
    ),
    "or is on another node": (
        [member("m", "a", 2), member("n", "b", 4), pod("x", "a", 2, 5)],
        ["m", "n"],
        ["x"],
    ),
    "then nobody, if no other pod will do": ([member("m", "a", 4), member("n", "b", 4)], ["m", "n"], []),
}


@pytest.mark.parametrize(("objects", "offered", "victims"), GROUPS.values(), ids=GROUPS)
def test_a_scheduling_group_is_never_broken(objects, offered, victims):
    assert outcome(Scene(*objects), {"a": offered}, scope=ALL_NODES) == (victims, None)
