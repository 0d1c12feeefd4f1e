"""The verbs, on random clusters, against a reference that scans every pod and tries every set."""

import random
from collections import Counter

import pytest

from extender.policy.prioritize import prioritize
from extender.preempt.decision import Outcome
from extender.preempt.request import Scope
from tests import build, generate
from tests.build import NOW, name_of
from tests.reference.affinity import AFFINITY, ANTI_AFFINITY, EXISTING, World
from tests.reference.preemption import Preemption, names_of
from tests.scene import decide, filtered


def questions(seed):
    rng = random.Random(seed)
    for _ in range(20):
        objects = generate.affinity_cluster(rng)
        cluster, world = build.cluster(*objects), World(objects)
        for _ in range(10):
            yield cluster, world, generate.pod(rng, "new"), rng.sample(list(world.nodes), rng.randint(1, 6))


@pytest.mark.parametrize("seed", range(10))
def test_filter(seed):
    seen = Counter()
    for cluster, world, pod, names in questions(seed):
        reasons = {name: world.rejection(pod, name) for name in names}
        assert filtered(cluster, pod, names) == (
            [name for name in names if reasons[name] is None],
            {name: reason for name, reason in reasons.items() if reason in (ANTI_AFFINITY, EXISTING)},
            {name: reason for name, reason in reasons.items() if reason == AFFINITY},
        )
        seen.update(reasons.values())
    assert len(seen) == 4


@pytest.mark.parametrize("seed", range(10))
def test_prioritize(seed):
    seen = set()
    for cluster, world, pod, names in questions(seed):
        expected = world.scores(pod, names)
        assert prioritize(cluster, build.record(pod), cluster.nodes.rows(names)).tolist() == expected
        seen.update(expected)
    assert len(seen) > 5


@pytest.mark.parametrize("seed", range(10))
def test_preempt(seed):
    rng, evictions = random.Random(seed), 0
    for _ in range(60):
        objects, pod = generate.full_cluster(rng), generate.preemptor(rng)
        reference = Preemption(objects, pod, NOW)
        offer = {node: list(map(name_of, victims)) for node, victims in reference.offer().items()}
        decision = decide(objects, pod, offer)
        assert decision.mismatch is None
        if decision.node:
            reference.check(decision, offer)
            priorities = [victim.priority for victim in decision.victims]
            assert priorities == sorted(priorities, reverse=True)
            evictions += 1
        else:
            assert (decision.outcome, reference.least_harm(offer)) == (Outcome.NO_VICTIMS, None)
    assert evictions > 20


@pytest.mark.parametrize("seed", range(10))
def test_preempt_on_all_nodes_from_an_offer_of_one(seed):
    rng, elsewhere = random.Random(seed), 0
    for _ in range(60):
        objects, pod = generate.full_cluster(rng, node_count=5), generate.preemptor(rng)
        objects = [each for each in objects if name_of(each) != "q"]  # it may be being bound anywhere
        reference = Preemption(objects, pod, NOW)
        full = reference.offer()
        for node in list(full)[:1]:
            decision = decide(objects, pod, {node: list(map(name_of, full[node]))}, Scope(all_nodes=True))
            # The scheduler would not call for a pod that fits, so room is a sign that the cache is behind.
            assert decision.all_nodes or any(reference.fits(each, []) for each in reference.nodes)
            could_help = (each for each in reference.nodes if reference.fits(each, reference.may_go(each)))
            searched = [each for each in could_help if not reference.fits(each, [])]
            searched = searched if decision.all_nodes else [node]
            if decision.node:
                reference.check(decision, searched)
                elsewhere += decision.node != node
            else:
                assert reference.least_harm(searched) is None
    assert elsewhere > 5


@pytest.mark.parametrize("seed", range(10))
def test_preempt_keeps_its_rules_whatever_is_offered(seed):
    rng, evictions = random.Random(seed), 0
    for _ in range(100):
        objects, pod = generate.full_cluster(rng), generate.preemptor(rng)
        reference = Preemption(objects, pod, NOW)
        # The scheduler's own static filters are not run again.
        nodes = [node for node in reference.nodes if reference.selected(node) and not reference.tainted(node)]
        pool = [*map(name_of, reference.bound), "stranger"]
        offer = {
            node: [uid for uid in pool if rng.random() < (0.6 if uid.startswith(f"p{node[1]}") else 0.01)]
            for node in nodes
        }
        decision = decide(objects, pod, offer)
        if decision.victims:
            names = {victim.name for victim in decision.victims}
            victims = [other for other in reference.lower(decision.node) if name_of(other) in names]
            assert len(victims) == len(names)
            if decision.uncounted:  # the offer shows that the scheduler does not count GPUs
                del pod["spec"]["containers"][0]["resources"]["requests"][build.GPU]
            awaited = [
                each
                for each in reference.may_go(decision.node)
                if name_of(each) in names_of(decision.awaited)
            ]
            assert reference.fits(decision.node, victims + awaited)
            assert decision.mismatch is None or names | set(map(name_of, awaited)) == set(
                offer[decision.node]
            )
            evictions += 1
    assert evictions > 10
