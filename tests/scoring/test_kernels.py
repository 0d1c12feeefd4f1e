"""Each kernel against its plain Python twin."""

import random

import numpy as np
import pytest

from extender.cache.storage import Groups, ints
from scoring import fit, selectors, topology
from tests.reference import kernels as twin
from tests.scoring.arrays import ragged

pytestmark = pytest.mark.parametrize("seed", range(10))
ROUNDS = range(30)


def some(rng, limit, most):
    return [rng.randrange(limit) for _ in range(rng.randint(0, most))]


def test_match(seed):
    rng = random.Random(seed)
    for _ in ROUNDS:
        label_sets = [some(rng, 12, 6) for _ in range(8)]
        clauses = [(rng.random() < 0.5, sorted(set(some(rng, 12, 6)))) for _ in range(rng.randint(0, 3))]
        flat = ints(n for negated, tokens in clauses for n in (negated, len(tokens), *tokens))
        rows = some(rng, 8, 10)
        got = selectors.match(flat, ragged(label_sets), ints(rows))
        assert got.tolist() == twin.match(clauses, [label_sets[row] for row in rows])


def test_members(seed):
    rng, groups, group_of_row = random.Random(seed), Groups(), {}
    for _ in range(300):
        row = rng.randrange(40)
        if row in group_of_row:
            groups.remove(group_of_row.pop(row), row)
        else:
            group_of_row[row] = rng.randrange(5)
            groups.add(group_of_row[row], row)
        asked = some(rng, 6, 4) + some(rng, 100, 1)
        rows, bounds = groups.members(ints(asked))
        got = [sorted(rows[bounds[i] : bounds[i + 1]]) for i in range(len(asked))]
        assert got == twin.members(group_of_row, asked)


def test_domain_totals(seed):
    rng = random.Random(seed)
    for _ in ROUNDS:
        domain = [rng.randint(-1, 3) for _ in range(8)]
        pods, nodes = some(rng, 8, 12), some(rng, 8, 8)
        weights = [rng.randint(-100, 100) for _ in pods]
        got = topology.domain_totals(topology.Placed(ints(domain), 4, ints(pods), ints(weights)), ints(nodes))
        assert got.tolist() == twin.domain_totals(domain, pods, weights, nodes)


def test_amounts_and_sizes(seed):
    rng = random.Random(seed)
    for _ in ROUNDS:
        lists = [{name: rng.randrange(2**50) for name in some(rng, 6, 4)} for _ in range(8)]
        table = ragged([[n for pair in each.items() for n in pair] for each in lists])
        rows, wanted = some(rng, 8, 10), rng.sample(range(6), rng.randint(1, 4))
        asked, unit_size = [lists[row] for row in rows], [rng.random() for _ in range(6)]
        column = ints(wanted.index(name) if name in wanted else -1 for name in range(6))
        assert fit.amounts(table, ints(rows), column, len(wanted)).tolist() == twin.amounts(asked, wanted)
        assert fit.sizes(table, ints(rows), np.array(unit_size)) == pytest.approx(
            twin.sizes(asked, unit_size)
        )


def test_totals_by_node(seed):
    rng = random.Random(seed)
    for _ in ROUNDS:
        node, width = some(rng, 4, 12), rng.randint(1, 3)
        table = ints(rng.randrange(2**50) for _ in range(len(node) * width)).reshape(-1, width)
        got = fit.totals_by_node(table, ints(node), 4)
        assert got.tolist() == twin.totals_by_node(table.tolist(), node, 4, width)
