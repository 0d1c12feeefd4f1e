"""Random clusters under random policies, against a reference that tries every set."""

import random
from collections import Counter

import pytest

from extender.cache.storage import ints
from extender.kube.incoming import read_incoming
from extender.model import default_preemption
from extender.policy.cost_inputs import DELETION_COST
from extender.policy.namespace_policy import EVICT
from extender.policy.plugins.victims_view import VictimsView
from extender.policy.protection_index import ProtectionIndex
from extender.policy.workloads import Workloads
from extender.preempt.decide import preempt
from tests import build, generate
from tests.build import NOW, name_of
from tests.reference.protection import Protection, annotations_of
from tests.scene import decide


def random_cluster(rng, **options):
    objects = generate.full_cluster(rng, traits=generate.traits, **options)
    if rng.random() < 0.3:
        objects[0]["metadata"]["annotations"] = {EVICT: "true"}
    return objects


@pytest.mark.parametrize("seed", range(10))
def test_the_victims_are_the_least_harmful_that_the_policy_permits(seed):
    rng, seen = random.Random(seed), Counter()
    for _ in range(80):
        objects, pod, policy = random_cluster(rng), generate.preemptor(rng), generate.policy(rng)
        reference = Protection(objects, pod, NOW, policy)
        # The reference does not rank a workload's own pods by an untrusted deletion cost.
        for each in reference.bound:
            if not reference.trusted(each) and reference.gang(each):
                annotations_of(each).pop(DELETION_COST, None)
        offer = {node: list(map(name_of, victims)) for node, victims in reference.offer().items()}
        decision = decide(objects, pod, offer, **policy)
        names = [victim.name for victim in decision.victims]
        if decision.node:
            reference.check(decision, offer)
            overrides, _ = reference.breaches([each for each in reference.bound if name_of(each) in names])
            assert bool(decision.overridden) == bool(overrides)
        else:
            assert reference.least_harm(offer) is None
        seen["override" if decision.overridden else decision.outcome] += 1
    assert min(seen["evict"], seen["held-back"], seen["override"]) > 0


@pytest.mark.parametrize("seed", range(5))
def test_whatever_is_offered_no_protected_pod_is_named(seed):
    rng, evictions = random.Random(seed), 0
    for _ in range(100):
        objects, pod, policy = random_cluster(rng), generate.preemptor(rng), generate.policy(rng)
        reference = Protection(objects, pod, NOW, policy)
        offer = {
            node: [name_of(p) for p in reference.lower(node) if rng.random() < 0.7]
            for node in reference.nodes
        }
        names = {victim.name for victim in decide(objects, pod, offer, **policy).victims}
        assert reference.permitted([each for each in reference.bound if name_of(each) in names])
        evictions += bool(names)
    assert evictions > 10


@pytest.mark.parametrize("seed", range(10))
def test_a_run_of_preemptors_never_overspends_a_hard_budget(seed):
    """The statuses stand still. Replies are acted on at once, late or never, and preemptors ask again."""
    rng, held = random.Random(seed), 0
    policy = {
        "trustedNamespaces": ["red"],
        "protectedNamespaces": [],
        "overridePriority": 5000,
        "protect": [],
    }
    for _ in range(15):
        objects = [*random_cluster(rng, node_count=5, terminating=False), build.pdb("all", {}, 3, "red")]
        by_name = {name_of(each): each for each in objects}
        reference = Protection(objects, None, NOW, policy)
        cluster, now = build.cluster(*objects), NOW
        cluster.expected.monotonic = lambda: now  # noqa: B023
        protections, evicted, late = ProtectionIndex(cluster, build.loaded(**policy).policy), set(), []
        preemptors = [read_incoming(generate.preemptor(rng, f"new-{i}", terms=0)) for i in range(8)]
        for incoming in rng.choices(preemptors, k=16):
            with cluster.expected.without_preemptions():
                candidates = default_preemption.candidates(cluster, incoming)
            offer = {node: [victim.uid for victim in each.victims] for node, each in candidates.items()}
            decision = preempt(cluster, protections, incoming, offer, now)
            held += "disruption-budget" in decision.protected.values()
            if decision.victims:
                cluster.expect(decision.as_expected(incoming.pod))
            late += decision.victims if rng.random() < 0.7 else ()
            step = rng.choice([0, 0, 0, 6])
            while late and rng.random() < 0.3:  # some are more than a minute late
                victim = late.pop()
                evicted.add(victim.name)
                if rng.random() < 0.5:
                    cluster.remove("Pod", victim.uid)
                elif cluster.pod(victim.uid):
                    cluster.put(victim._replace(due=now + rng.choice([30, 3000])))
            now += step
            assert reference.overspent(reference.hard, [by_name[name] for name in evicted]) == 0
    assert held > 10


@pytest.mark.parametrize("seed", range(5))
def test_an_index_that_follows_changes_equals_a_fresh_one(seed):
    rng = random.Random(seed)
    cluster, policy = (
        build.cluster(),
        build.loaded(**generate.policy(rng) | {"trustedNamespaces": "*e*"}).policy,
    )
    protections, new = ProtectionIndex(cluster, policy), build.record(build.pod("new"))
    for _ in range(400):
        name, roll = f"p{rng.randrange(60)}", rng.random()
        if roll < 0.6:
            fields = {"age": rng.randrange(9999), "due": rng.choice([None, None, 30]), **generate.traits(rng)}
            cluster.put(build.record(generate.pod(rng, name, "n", terms=0, **fields)))
        elif roll < 0.8:
            cluster.remove("Pod", name)
        elif roll < 0.95:
            home = build.namespace(
                rng.choice(list(generate.NAMESPACES)), rng.choice([{}, {EVICT: ""}]), team=rng.choice("ab")
            )
            cluster.put(build.record(home))
        else:
            cluster.remove("Namespace", rng.choice(list(generate.NAMESPACES)))
        protections.catch_up(rng.randrange(3))
        if rng.random() < 0.2:
            rows, fresh = ints(cluster.pods.records), ProtectionIndex(cluster, policy)
            assert protections.protection(rows, NOW).tolist() == fresh.protection(rows, NOW).tolist()
            kept, anew = (
                VictimsView(Workloads(cluster, each, NOW), new, rows) for each in (protections, fresh)
            )
            for column in ("gang_size", "deletion_cost", "trusted", "replicas", "outage_at", "work_seconds"):
                assert getattr(kept, column).tolist() == getattr(anew, column).tolist()
