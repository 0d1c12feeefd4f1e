"""A lower bound on the harm of a partly chosen set of victims."""

from scoring.arrays import Floats, Ints
from scoring.jit import helper
from scoring.victims.problem import END
from scoring.victims.ranking import COST, RUNTIME, SIZE, Ranking


@helper
def _pods_to_give(amount: int, most: int) -> int:
    return 0 if amount <= 0 else (amount + most - 1) // most


@helper
def _add_cost(harm: Floats, length: int, level: float, cost: float) -> int:
    if length > 1 and harm[length - 2] == level:
        harm[length - 1] += cost
        return length
    harm[length], harm[length + 1] = level, cost
    return length + 2


@helper
def least_harm_from(
    ranking: Ranking, unit_size: Floats, chosen: Ints, violations: int, at: int, short: Ints, harm: Floats
) -> bool:
    """Write into `harm` the least that `chosen` can come to when only pods from `at` on may join it.

    Return False if no such set is enough. If `chosen` is enough already, this is its exact harm.
    chosen: ascending positions. short: (D,) the need that they leave; it is overwritten.
    """
    length, size, runtime = 1, 0.0, 0.0
    for i in chosen:
        length = _add_cost(harm, length, ranking.level[i], ranking.harm[i, COST])
        size += ranking.harm[i, SIZE]
        runtime += ranking.harm[i, RUNTIME]

    violators, size_by_need = 0, size
    for d in range(len(short)):
        if short[d] > ranking.supply[at, d]:
            return False
        unsafe = short[d] - ranking.safe_supply[at, d]
        violators = max(violators, _pods_to_give(unsafe, ranking.most_violating[at, d]))
        size_by_need += max(0, short[d]) * unit_size[d]

    # A set with more pods at some level than it must have is worse already, whatever comes below.
    # So the bound for each level may assume the fewest pods at every level above it.
    while at < len(ranking.pod):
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

    harm[0] = violations + violators
    harm[length], harm[length + 1], harm[length + 2] = END, max(size, size_by_need), runtime
    return True
