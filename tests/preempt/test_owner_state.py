"""`ownerState` rules: which pods they protect, and that the index follows the owners."""

import random
from collections import Counter

import pytest

from extender.cache.cluster import Cluster
from extender.cache.storage import ints
from extender.kube.incoming import read_incoming
from extender.kube.owner import GroupKind, read_owner
from extender.policy.protection_index import ProtectionIndex
from extender.preempt.decide import preempt
from extender.sources.snapshot import Found, records_of
from tests import build, generate
from tests.agones import BUDGET, IN_MATCH, STATE, game_server, pod_of, reference_to
from tests.build import NOW, name_of, node, pod
from tests.reference.protection import Protection
from tests.scene import FEWEST_PODS, Scene

KIND = GroupKind("agones.dev", "gameserver")


def watched(raw, policy):
    """The record that a watch keeps under this policy."""
    [kind] = policy.preemption.owner_kinds()
    return read_owner(KIND, raw, kind.fields)


def from_snapshot(*objects):
    return Cluster(records_of(Found(each["kind"], each, "") for each in objects))


def protected(cluster, policy):
    index, rows = ProtectionIndex(cluster, policy), ints(cluster.pods.records)
    return {cluster.pods.records[row].name for row in rows[index.protection(rows, NOW) >= 0].tolist()}


@pytest.fixture(params=["watch", "snapshot"])
def protects(request):
    def protects(running, *owners, rule=(), **state):
        policy = build.loaded(protect=[{"ownerState": STATE | state, **dict(rule)}]).policy
        if request.param == "snapshot":
            return bool(protected(from_snapshot(running, *owners), policy))
        return bool(
            protected(Cluster([build.record(running), *(watched(o, policy) for o in owners)]), policy)
        )

    return protects


@pytest.mark.parametrize(
    ("held", "values", "expected"),
    [
        ("Allocated", "Allocated, Reserved", True),
        ("Reserved", "Allocated, Reserved", True),
        ("Ready", "Allocated, Reserved", False),
        ("allocated", "Allocated", False),
        ("In use", ["In use"], True),
        (True, [True], True),
        (True, "True", True),
        ("true", "True", False),
        (True, [1], False),
        (False, [True], False),
        (False, [False], True),
        (0, [False], False),
        (3, [3], True),
        (3.0, [3], True),
        (1.1, "1.10", True),
        ("1.1", "1.10", False),
        (2**60 + 1, [2**60 + 1], True),
        (3, "4, nan, inf", False),
        (None, "Allocated", False),
        (None, [""], True),
        ("x" * 5000, "Allocated", False),
        (["Ready"], "Allocated", True),
        ({"is": "Ready"}, "Allocated", True),
    ],
    ids=lambda value: str(value)[:20],
)
def test_values(protects, held, values, expected):
    owner = game_server("g", held)
    assert protects(pod_of(owner, "a"), owner, values=values) == expected


@pytest.mark.parametrize(
    ("field", "expected"),
    [
        (".status.state", True),
        ("{.status.state}", True),
        ("metadata.labels['example.com/use']", True),
        ('metadata.labels["example.com/use"]', True),
        (r"metadata.labels.example\.com/use", True),
        ("metadata.labels.example.com/use", False),
        ("spec.not.there", False),
        ("metadata.finalizers.name", True),  # what is inside a list cannot be read
    ],
)
def test_fields(protects, field, expected):
    owner = game_server("g", "Allocated", labels={"example.com/use": "Allocated"}, finalizers=["f"])
    assert protects(pod_of(owner, "a"), owner, field=field) == expected


IDLE, BUSY = game_server("g", "Ready"), game_server("busy", "Allocated")
OWNERS = {
    "no owner": ([], [BUSY], False),
    "a missing owner": ([IDLE], [BUSY], True),
    "an owner that was made again": ([IDLE], [game_server("g", "Ready", uid="new")], True),
    "a reference in another version": ([BUSY | {"apiVersion": "agones.dev/v1beta1"}], [BUSY], True),
    "an idle one in another version": ([IDLE | {"apiVersion": "agones.dev/v1beta1"}], [IDLE], False),
    "the same kind in another group": ([IDLE | {"apiVersion": "example.com/v1"}], [], False),
    "another kind of the group": ([IDLE | {"kind": "Fleet"}], [], False),
    "an idle owner and a busy one": ([IDLE, BUSY], [IDLE, BUSY], True),
    "a cluster-scoped owner": ([IDLE], [game_server("g", "Ready", namespace=None)], False),
    "an owner in another namespace": ([IDLE], [game_server("g", "Ready", namespace="other")], True),
    "objects with no UIDs": ([game_server("g", "", uid=None)], [game_server("g", "Ready", uid=None)], False),
}


@pytest.mark.parametrize(("references", "owners", "expected"), OWNERS.values(), ids=OWNERS)
def test_owners(protects, references, owners, expected):
    metadata = {"ownerReferences": list(map(reference_to, references))}
    assert protects(pod("p", "a", namespace="games", metadata=metadata), *owners) == expected


def test_the_rest_of_the_rule_must_match_even_if_the_owner_is_missing(protects):
    assert protects(pod_of(BUSY, "a"), rule={"namespaces": "games"})
    assert not protects(pod_of(BUSY, "a"), rule={"namespaces": "other"})


@pytest.mark.parametrize(("active", "expected"), [(2, {"j"}), (None, set())])
def test_a_built_in_kind(active, expected):
    job = game_server("j", "") | {"apiVersion": "batch/v1", "kind": "Job", "status": {"active": active}}
    state = {"apiVersion": "batch/v1", "kind": "job", "field": "status.active", "values": [1, 2]}
    policy = build.loaded(protect=[{"ownerState": state}]).policy
    assert protected(from_snapshot(job, pod_of(job, "a")), policy) == expected


def test_a_field_that_was_not_kept_is_not_taken_to_be_absent():
    old, new = (build.loaded(protect=[{"ownerState": STATE | {"field": f}}]).policy for f in ("a", "b"))
    cluster = Cluster([build.record(pod_of(IDLE, "a")), watched(IDLE, old)])
    assert (protected(cluster, old), protected(cluster, new)) == (set(), {"g"})


@pytest.mark.parametrize(
    ("state", "preemptor", "victims"),
    [
        ("Ready", {}, ["g"]),
        ("Scheduled", {}, ["g"]),
        ("Allocated", {}, ["database"]),
        ("Reserved", {}, ["database"]),
        ("Allocated", {"priority": 1000}, []),
        (
            "Allocated",
            {"priority": 1_000_000, "namespace": "agones-system", "nodeSelector": {build.HOST: "a"}},
            ["g"],
        ),
    ],
)
def test_the_agones_example(state, preemptor, victims):
    server = game_server("g", state)
    scene = Scene(pod_of(server, "a"), pod("database", "b", 4, 2000), BUDGET, **IN_MATCH)
    scene.cluster.put(watched(server, scene.protections.policy))
    assert scene.victims(**{"priority": 10_000} | preemptor) == victims


def test_a_change_of_an_owner_has_only_its_own_pods_judged_again(monkeypatch):
    servers, policy = [game_server(f"g{i}", "Ready") for i in range(50)], build.loaded(**IN_MATCH).policy
    cluster = Cluster(
        [*(watched(s, policy) for s in servers), *(build.record(pod_of(s, "a")) for s in servers)]
    )
    index, judged = ProtectionIndex(cluster, policy), []
    index.catch_up()
    monkeypatch.setattr(ProtectionIndex, "_classify", lambda _, __, pod: judged.append(pod.name))
    cluster.put(watched(game_server("g7", "Allocated"), policy))
    cluster.put(watched(game_server("g8", "Ready", labels={"not": "kept"}), policy))
    index.catch_up()
    assert judged == ["g7"]


@pytest.mark.parametrize("seed", range(5))
def test_an_index_that_follows_the_owners_equals_a_fresh_one(seed):
    rng, cluster, policy = random.Random(seed), build.cluster(node("a")), build.loaded(**IN_MATCH).policy
    index, seen = ProtectionIndex(cluster, policy), set()
    for _ in range(600):
        owner, name = (
            game_server(f"g{rng.randrange(6)}", rng.choice(["Ready", "Allocated"])),
            rng.choice("pqrstu"),
        )
        metadata = {"ownerReferences": [reference_to(owner)] * rng.randrange(3)}
        roll = rng.random()
        if roll < 0.3:
            cluster.put(build.record(pod(name, "a", namespace="games", metadata=metadata)))
        elif roll < 0.4:
            cluster.remove("Pod", name)
        elif roll < 0.8:
            cluster.put(watched(owner, policy))
        elif roll < 0.9:
            cluster.remove(KIND, owner["metadata"]["uid"])
        elif roll < 0.98:
            cluster.owners.set_stale(KIND, rng.random() < 0.3)
        else:
            cluster.owners.forget(KIND)
        index.catch_up(rng.randrange(3))
        if rng.random() < 0.3:
            rows = ints(cluster.pods.records)
            found = index.protection(rows, NOW).tolist()
            assert found == ProtectionIndex(cluster, policy).protection(rows, NOW).tolist()
            seen.update(found)
    assert len(seen) == 2


@pytest.mark.parametrize("seed", range(5))
def test_the_victims_are_the_least_harmful_with_owners_and_ignored_pdbs(seed):
    rng, seen = random.Random(seed), Counter()
    for _ in range(60):
        objects, preemptor = generate.full_cluster(rng, traits=generate.traits), generate.preemptor(rng)
        for raw in [each for each in objects if each["kind"] == "Pod" and rng.random() < 0.5]:
            owner = game_server(
                f"of-{name_of(raw)}", rng.choice("ABC"), namespace=raw["metadata"]["namespace"]
            )
            owner["status"] |= rng.choice([{}, {"busy": True}, {"busy": False}])
            raw["metadata"].setdefault("ownerReferences", []).append(reference_to(owner))
            objects += [owner] * (rng.random() < 0.9)
        policy = generate.policy(rng) | {"ignoreBudgets": rng.sample(["b0", "red/b1", "blue/*", "r*/b?"], 2)}
        policy["protect"].append({"ownerState": STATE | {"field": "status.busy", "values": [True]}})
        for rule in policy["protect"][:-1]:
            rule |= rng.choice([{}, {"ownerState": STATE | {"values": rng.sample("ABC", 2)}}])

        reference, cluster = Protection(objects, preemptor, NOW, policy), from_snapshot(*objects)
        offer = {name: list(map(name_of, victims)) for name, victims in reference.offer().items()}
        index = ProtectionIndex(cluster, build.loaded(cost=FEWEST_PODS, **policy).policy)
        decision = preempt(cluster, index, read_incoming(preemptor), offer, NOW)
        if decision.node:
            reference.check(decision, offer)
        else:
            assert reference.least_harm(offer) is None
        seen[decision.outcome] += 1
    assert min(seen["evict"], seen["held-back"]) > 0
