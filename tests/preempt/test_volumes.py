"""Nodes have 4 CPUs. "guarded" is protected and the newest, so it is the scheduler's victim."""

import pytest

from extender.kube.incoming import read_incoming
from extender.model.fit.filters import failures
from extender.preempt.decision import Outcome
from extender.preempt.room import is_stale
from tests import build
from tests.build import ZONE, attachment, claim, csi_node, late_claims, node, pod, volume
from tests.scene import Scene

VOLUMES = [each for name in ("own", "one", "two") for each in volume(name)]
EBS = {"awsElasticBlockStore": {"volumeID": "vol-1"}}


def guarded(cpu=2, **fields):
    return pod("guarded", "a", cpu, namespace="kube-system", age=1, **fields)


def other(name, cpu=2, **fields):
    return pod(name, "a", cpu, **{"age": 900} | fields)


def disk(kind, **fields):
    return [{"name": "disk", kind: fields}]


def driver(**spec):
    return {"kind": "CSIDriver", "metadata": {"name": build.DRIVER}, "spec": spec}


SYSTEM = [*volume("system", "kube-system"), guarded(volumes=claim("system"))]
ON_GUARDED = [*volume("system", "kube-system"), guarded(1, volumes=claim("system"))]
# What there is, the preemptor, and its victims.
CASES = {
    "a neighbour's volume is not in the way": ([*SYSTEM, other("batch")], {}, ["batch"]),
    "nor under a limit with room": ([*SYSTEM, other("batch"), csi_node("a", 2)], {}, ["batch"]),
    "an attach limit": (
        [*ON_GUARDED, other("x", 1, volumes=claim("one")), other("y", 0), csi_node("a", 2)],
        {},
        ["x"],
    ),
    "another driver's limit": ([*SYSTEM, other("batch"), csi_node("a", 1, "other")], {}, ["batch"]),
    "only a protected pod frees a volume": ([*SYSTEM, other("batch"), csi_node("a", 1)], {}, []),
    "a volume that the node has already": (
        [other("x", 1, volumes=claim("own")), other("y", 3, age=1), csi_node("a", 1)],
        {},
        ["y"],
    ),
    "an attachment with no pod counts": (
        [other("x", 0, volumes=claim("one")), attachment("two", "a"), csi_node("a", 2)],
        {},
        ["x"],
    ),
    "an in-tree disk counts under its driver": (
        [
            *volume("old", **EBS),
            other("x", 0, volumes=disk("awsElasticBlockStore", volumeID="vol-2")),
            csi_node("a", 1, "ebs.csi.aws.com"),
        ],
        {"volumes": claim("old")},
        ["x"],
    ),
    "a pod that adds no volume passes over the limit": (
        [
            other("keeper", 0, priority=2000, volumes=claim("own")),
            other("x", 0, volumes=claim("one")),
            other("y", 4),
            *(attachment(name, "a") for name in ("own", "one")),
            csi_node("a", 1),
        ],
        {},
        ["y"],
    ),
    "an unbound claim counts under its class": (
        [*late_claims("new"), other("x", 0, volumes=claim("one")), csi_node("a", 1)],
        {"volumes": claim("new")},
        ["x"],
    ),
    "a nominated pod's volume counts": (
        [
            other("x", 0, volumes=claim("one")),
            pod("first", priority=1000, nominated="a", volumes=claim("two")),
            csi_node("a", 2),
        ],
        {},
        ["x"],
    ),
    "the user of a ReadWriteOncePod claim, and not on the node that has room": (
        [*volume("solo", mode="ReadWriteOncePod"), other("user", 1, volumes=claim("solo")), other("y", 1)],
        {"volumes": claim("solo")},
        ["user"],
    ),
    "the holder of a disk": (
        [other("holder", volumes=disk("gcePersistentDisk", pdName="d")), other("y", age=1)],
        {"volumes": disk("gcePersistentDisk", pdName="d", readOnly=True)},
        ["holder"],
    ),
    "not if both only read it": (
        [other("holder", volumes=disk("gcePersistentDisk", pdName="d", readOnly=True)), other("y", age=1)],
        {"volumes": disk("gcePersistentDisk", pdName="d", readOnly=True)},
        ["y"],
    ),
    "an RBD image with one monitor in common": (
        [other("holder", volumes=disk("rbd", image="i", monitors=["m1", "m2"])), other("y", age=1)],
        {"volumes": disk("rbd", image="i", monitors=["m2", "m3"])},
        ["holder"],
    ),
    "a neighbour's device is never in the way": (
        [guarded(resourceClaims=[{"name": "gpu"}]), other("batch")],
        {"volumes": [], "resourceClaims": [{"name": "gpu"}]},
        ["batch"],
    ),
}


@pytest.mark.parametrize(("objects", "fields", "victims"), CASES.values(), ids=CASES)
def test_victims(objects, fields, victims):
    decision = Scene(*VOLUMES, *objects).decide(**{"volumes": claim("own")} | fields)
    assert ([victim.name for victim in decision.victims], decision.mismatch) == (victims, None)


def test_pods_that_free_a_volume_between_them_stay_victims():
    sharers = [other(name, 0, volumes=claim("one")) for name in "xy"]
    scene = Scene(*VOLUMES, *sharers, other("z", 1), csi_node("a", 1))
    assert scene.victims({"a": ["x", "y"]}, volumes=claim("own")) == ["x", "y"]


@pytest.mark.parametrize("kind", ["PersistentVolumeClaim", "PersistentVolume", "CSINode"])
def test_without_the_right_to_a_kind_an_offered_victim_with_a_volume_stays_one(kind):
    scene = Scene(*VOLUMES, *SYSTEM, other("batch"))
    scene.cluster.unavailable.add(kind)
    decision = scene.decide(volumes=claim("own"))
    assert (decision.outcome, decision.hold.rules) == (Outcome.HELD_BACK, ("protected-namespace",))


BETA_ZONE = "failure-domain.beta.kubernetes.io/zone"
TOPOLOGIES = [{"matchLabelExpressions": [{"key": ZONE, "values": ["west"]}]}]


@pytest.mark.parametrize(
    ("objects", "passing"),
    [
        (volume("data"), ["east", "west", "none"]),
        (volume("data", zones=["west"]), ["west"]),
        (volume("data", labels={ZONE: "west__north"}), ["west", "none"]),
        (volume("data", labels={BETA_ZONE: "east"}), ["east", "none"]),
        (late_claims("data", allowedTopologies=TOPOLOGIES), ["west"]),
        (late_claims("data", on="east"), ["east"]),
        (late_claims("data", volumeBindingMode="Immediate"), []),
        ([*volume("data"), *volume("x"), attachment("x", "west"), csi_node("west", 1)], ["east", "none"]),
    ],
)
def test_where_a_volume_can_be_had(objects, passing):
    cluster = build.cluster(node("east", zone="east"), node("west", zone="west"), node("none"), *objects)
    found = failures(cluster, read_incoming(pod("p", volumes=claim())), ["east", "west", "none"])
    assert [name for name, messages in found.items() if not messages] == passing


@pytest.mark.parametrize(
    ("objects", "fields", "modelled"),
    [
        (volume("data"), {}, True),
        (late_claims("data"), {}, True),
        ([], {}, False),
        (volume("data")[1:], {}, False),
        (late_claims("data", provisioner="kubernetes.io/no-provisioner"), {}, False),
        (
            [
                *late_claims("data"),
                {"kind": "CSIDriver", "metadata": {"name": build.DRIVER}, "spec": {"storageCapacity": True}},
            ],
            {},
            False,
        ),
        (volume("data"), {"resourceClaims": [{"name": "gpu"}]}, False),
        ([*volume("data"), driver(preventPodSchedulingIfMissing=False)], {}, True),
        ([*volume("data"), driver(preventPodSchedulingIfMissing=True)], {}, False),
        (volume("data"), {"containers": [{"restartPolicyRules": [{"action": "Restart"}]}]}, True),
        (
            volume("data"),
            {"containers": [{"restartPolicyRules": [{"action": "RestartAllContainers"}]}]},
            False,
        ),
        (volume("data"), {"hostUsers": False}, True),
        (volume("data"), {"hostUsers": False, "hostNetwork": True}, False),
    ],
)
def test_which_pods_are_modelled(objects, fields, modelled):
    record = build.record(pod("p", volumes=claim(), **fields))
    assert build.cluster(*objects).knows_filters_of(record) == modelled


def test_a_pod_that_waits_for_its_volume_may_hold_an_attach_slot():
    waiting = *late_claims("late", on="a"), pod("waiting", priority=2000, volumes=claim("late"))
    scene = Scene(*VOLUMES, *SYSTEM, other("batch"), *waiting, csi_node("a", 2))
    assert scene.victims({"a": ["guarded"]}, volumes=claim("own")) == []


def test_an_override_is_not_avoided_with_a_victim_that_frees_no_attach_slot():
    sharers = [pod(name, "a", 1, namespace="kube-system", volumes=claim("one"), age=1) for name in "xy"]
    claims = *volume("one", "kube-system"), *volume("own", "kube-system")
    scene = Scene(*claims, *sharers, other("batch"), csi_node("a", 1))
    critical = {"namespace": "kube-system", "priority": 2_000_001_000}
    assert scene.victims({"a": ["x", "y"]}, volumes=claim("own"), **critical) == ["x", "y"]


@pytest.mark.parametrize(("due", "stale"), [(20, False), (None, True), (-20, True)])
def test_a_nomination_stands_while_the_holders_of_its_attach_slot_leave(due, stale):
    sharers = [other(name, 1, volumes=claim("one"), due=due) for name in "xy"]
    scene = Scene(*VOLUMES, *sharers, attachment("one", "a"), csi_node("a", 1))
    incoming = read_incoming(pod("p", cpu=1, priority=1000, nominated="a", volumes=claim("own")))
    assert is_stale(scene.cluster, incoming, "a", build.NOW) == stale
