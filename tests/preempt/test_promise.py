"""Random clusters of workloads, against a plain model of stock and against trying every set."""

import random
from collections import Counter
from functools import partial

import pytest

from extender.preempt.request import NO_CEILING, Scope
from extender.preempt.victims import screening, search
from tests import generate
from tests.build import NOW, name_of, pod
from tests.reference.workloads import ByDefault, Workloads
from tests.scene import decide

FREE_OUTAGES = {"outageSeconds": 0, "degradedSeconds": 0}


def cases(seed, model, count):
    rng = random.Random(seed)
    for _ in range(count):
        new = pod("new", cpu=rng.choice([1, 1.5, 2, 3, 4]), priority=1000)
        objects = generate.workload_cluster(rng)
        reference = model(objects, new, NOW)
        if reference.stock_offer() and not any(reference.fits(node, []) for node in reference.nodes):
            yield objects, reference


def decided(objects, reference, cost, **options):
    found = reference.stock_offer()
    offer = {node: list(map(name_of, victims)) for node, (victims, _) in found.items()}
    violations = {node: count for node, (_, count) in found.items()}
    decision = decide(objects, reference.pod, offer, cost=cost, violations=violations, **options)
    names = {victim.name for victim in decision.victims}
    assert names, "stock would place it"
    return decision, [each for each in reference.bound if name_of(each) in names]


@pytest.mark.parametrize("steps", [0, search.SEARCH_STEPS])
@pytest.mark.parametrize("args", [{}, FREE_OUTAGES], ids=["default", "outages cost nothing"])
@pytest.mark.parametrize("seed", range(3))
def test_no_reply_ranks_below_stocks_choice(seed, args, steps, monkeypatch):
    monkeypatch.setattr(search, "SEARCH_STEPS", steps)
    seen = Counter()
    for objects, reference in cases(seed, Workloads, 100):
        stock = min(map(reference.rank, reference.stock_picks()))
        scope = Scope(all_nodes=bool(seed))
        _, victims = decided(objects, reference, {"name": "default", "args": args}, scope=scope)
        assert reference.rank(victims) <= stock
        seen["better"] += reference.rank(victims) < stock
        seen["another cost is worse"] += (
            reference.rank(decided(objects, reference, {"name": "work-lost"})[1]) > stock
        )
    assert min(seen.values()) > 1, seen


@pytest.mark.parametrize("seed", range(4))
def test_the_victims_cost_the_least_of_all_sets(seed):
    parts = Counter()
    for objects, reference in cases(seed, ByDefault, 60):
        decision, victims = decided(objects, reference, {"name": "default"})
        reference.check(decision, reference.nodes)
        ours = Counter()
        for each in decision.cost_parts.values():
            ours.update(each)
        assert ours.total() == pytest.approx(reference.set_cost(reference.running(victims)))
        parts.update(+ours)
    assert parts.keys() >= {"disruption", "work lost", "waiting", "replicas down", "outage"}


@pytest.mark.parametrize("cost", ["default", "fewest-pods"])
@pytest.mark.parametrize("seed", range(3))
def test_screening_the_nodes_changes_no_choice(seed, cost, monkeypatch):
    monkeypatch.setattr(screening, "FIRST_NODES", 1)
    rng, seen = random.Random(seed), Counter()
    for _ in range(60):
        objects, new = generate.workload_cluster(rng, 8), pod("new", cpu=rng.choice([2, 3, 4]), priority=1000)
        reference = Workloads(objects, new, NOW)
        offer = {
            node: list(map(name_of, victims))
            for node, (victims, _) in list(reference.stock_offer().items())[:1]
        }
        choose = partial(decide, objects, new, offer, Scope(all_nodes=True), {"name": cost})
        with monkeypatch.context() as patch:
            patch.setattr(screening, "_likely_priority", lambda *_: NO_CEILING)
            everywhere = choose()
        narrowed = choose()
        assert totals(narrowed) == pytest.approx(totals(everywhere))
        seen[narrowed.node in offer] += 1
    assert min(seen[True], seen[False]) > 3


def totals(decision):
    """The PDB violations, and the cost at each priority."""
    costs = Counter(violations=decision.violations)
    for victim in decision.victims:
        costs[str(victim.priority)] += sum(decision.cost_parts.get(victim.uid, {}).values())
    return dict(+costs)
