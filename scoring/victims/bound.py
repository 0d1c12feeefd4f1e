"""A lower bound on the harm of a partly chosen set of victims."""

from scoring.arrays import Floats, Ints
from scoring.jit import helper
from scoring.victims.problem import END, FIRST_LEVEL, FORBIDDEN, OVERRIDE, TOLERANCE, VIOLATION, Problem
from scoring.victims.ranking import COST, RUNTIME, SIZE, Ranking

_NO_COST = 2**62


@helper
def _pods_to_give(amount: int, most: int) -> int:
    return 0 if amount <= 0 else (amount + most - 1) // most


@helper
def _add_cost(harm: Floats, length: int, level: float, cost: float) -> int:
    if length > FIRST_LEVEL and harm[length - 2] == level:
        harm[length - 1] += cost
        return length
    harm[length], harm[length + 1] = level, cost
    return length + 2


@helper
def is_sure_to_lose(problem: Problem, node: int, best: Floats) -> bool:
    """True if every set on this node does more harm than `best`, by its first level and size.

    It is a weaker bound than the next one, but needs no ranking, and rules out most nodes of a large cluster.
    """
    if best[OVERRIDE] > 0 or best[VIOLATION] > 0:
        return False
    level, cost = best[FIRST_LEVEL], best[FIRST_LEVEL + 1]
    least_cost, least_size = 0, 0.0
    for d in range(problem.need.shape[1]):
        short, most, cheapest = problem.need[node, d], 0, _NO_COST
        if short <= 0:
            continue
        lower = 0
        for pod in range(problem.bounds[node], problem.bounds[node + 1]):
            if problem.cost[pod] == 0:
                short -= problem.gives[pod, d]
            elif problem.level[pod] < level:
                lower += problem.gives[pod, d]
            elif problem.level[pod] == level:
                most, cheapest = max(most, problem.gives[pod, d]), min(cheapest, problem.cost[pod])
        if short > lower and most == 0:
            return True
        least_cost = max(least_cost, _pods_to_give(short - lower, most) * cheapest)
        least_size += max(0, short) * problem.unit_size[d]
    if least_cost == cost and level != END and best[FIRST_LEVEL + 2] == END:
        return bool(least_size > best[FIRST_LEVEL + 3] * (1 + 2 * TOLERANCE))
    return bool(least_cost > cost)


@helper
def least_harm_from(
    ranking: Ranking, unit_size: Floats, chosen: Ints, breaches: Ints, at: int, short: Ints, harm: Floats
) -> bool:
    """Write into `harm` the least that `chosen` can come to when only pods from `at` on may join it.

    Return False if no such set is enough. If `chosen` is enough already, this is its exact harm.
    chosen: ascending positions. breaches: theirs. short: (D,) the need that they leave; it is overwritten.
    """
    if breaches[FORBIDDEN] > 0:
        return False
    length, size, runtime = FIRST_LEVEL, 0.0, 0.0
    for i in chosen:
        length = _add_cost(harm, length, ranking.level[i], ranking.harm[i, COST])
        size += ranking.harm[i, SIZE]
        runtime += ranking.harm[i, RUNTIME]

    size_by_need = size
    for d in range(len(short)):
        if short[d] > ranking.supply[at, d]:
            return False
        size_by_need += max(0, short[d]) * unit_size[d]
    for breach in (OVERRIDE, VIOLATION):
        more = 0
        for d in range(len(short)):
            column = breach * len(short) + d
            unsafe = short[d] - ranking.safe_supply[at, column]
            more = max(more, _pods_to_give(unsafe, ranking.most_breaching[at, column]))
        harm[breach] = breaches[breach] + more

    # A set with more pods at some level than it must have is worse already, whatever comes below.
    # So the bound for each level may assume the fewest pods at every level above it.
    while at < ranking.n[0]:
        end = ranking.level_end[at]
        count = 0
        for d in range(len(short)):
            count = max(count, _pods_to_give(short[d] - ranking.supply[end, d], ranking.most[at, d]))
        if count > 0:
            length = _add_cost(harm, length, ranking.level[at], count * ranking.least[at, COST])
            size += count * ranking.least[at, SIZE]
            runtime += count * ranking.least[at, RUNTIME]
            for d in range(len(short)):
                short[d] -= min(count * ranking.most[at, d], ranking.supply[at, d] - ranking.supply[end, d])
        at = end

    harm[length], harm[length + 1], harm[length + 2] = END, max(size, size_by_need), runtime
    return True
