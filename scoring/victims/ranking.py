"""One node's pods in search order, with the suffix tables that bound the search."""

from typing import NamedTuple

import numpy as np

from scoring.arrays import Floats, FloatTable, Ints, IntTable
from scoring.jit import helper
from scoring.victims.problem import FORBIDDEN, OVERRIDE, VIOLATION, Problem, is_sure_to_breach

# Columns of Ranking.harm and Ranking.least.
COST, SIZE, RUNTIME = 0, 1, 2


class Ranking(NamedTuple):
    """The n pods of a node that can help and are not leaving: by level, then most helpful first.

    A table with n + 1 rows describes the pods from each position on.
    """

    need: Ints  # (D,) what is still needed once the leaving pods are gone
    pod: Ints  # (n,) index into the problem
    level: Floats  # (n,)
    harm: FloatTable  # (n, 3)
    gives: IntTable  # (n, D) capped at the need
    level_end: Ints  # (n,) the first position of the next level
    next_try: Ints  # (n,) where to go on once this pod is spared, past the pods that are no better
    supply: IntTable  # (n + 1, D) total given
    # These two have D columns for OVERRIDE, then D for VIOLATION.
    safe_supply: IntTable  # (n + 1, 2D) total given by pods that may not be such a breach
    most_breaching: IntTable  # (n + 1, 2D) the most given by one pod that is sure to be
    most: IntTable  # (n + 1, D) the most given by one pod, up to the end of the level
    least: FloatTable  # (n + 1, 3) the least harm of one pod, up to the end of the level


@helper
def _helpfulness(problem: Problem, pod: int, need: Ints) -> float:
    total = 0.0
    for d in range(len(need)):
        if need[d] > 0:
            total += min(problem.gives[pod, d], need[d]) / need[d]
    return total


@helper
def _in_search_order(problem: Problem, node: int, need: Ints) -> Ints:
    first, stop = problem.bounds[node], problem.bounds[node + 1]
    helps = np.empty(stop - first, np.float64)
    order = np.empty(stop - first, np.int64)
    level, cost, size, runtime = problem.level, problem.cost, problem.size, problem.runtime
    n = 0
    for pod in range(first, stop):
        helps[pod - first] = _helpfulness(problem, pod, need)
        if cost[pod] == 0 or helps[pod - first] == 0 or is_sure_to_breach(problem, pod, FORBIDDEN):
            continue
        # Insertion sort: a node holds a few hundred pods at most.
        key = (-level[pod], -helps[pod - first], cost[pod], size[pod], runtime[pod])
        at = n
        while at > 0:
            other = order[at - 1]
            if (-level[other], -helps[other - first], cost[other], size[other], runtime[other]) <= key:
                break
            order[at] = other
            at -= 1
        order[at] = pod
        n += 1
    return order[:n]


@helper
def _can_replace(problem: Problem, pod: int, other: int, need: Ints) -> bool:
    """Whether `pod` is as good a victim as `other` in any set. Both are of one level."""
    for d in range(len(need)):
        if min(problem.gives[other, d], need[d]) > problem.gives[pod, d]:
            return False
    cost, size, runtime = problem.cost, problem.size, problem.runtime
    if (cost[pod], size[pod], runtime[pod]) > (cost[other], size[other], runtime[other]):
        return False
    if problem.protected[pod] and not problem.protected[other]:
        return False
    start, stop, budgets = problem.budgets
    if stop[pod] - start[pod] > stop[other] - start[other]:
        return False
    for i in range(stop[pod] - start[pod]):  # noqa: SIM110 (numba has no generator expressions)
        if budgets[start[pod] + i] != budgets[start[other] + i]:
            return False
    return True


@helper
def rank(problem: Problem, node: int) -> Ranking:
    width = problem.need.shape[1]
    need = problem.need[node].copy()
    for pod in range(problem.bounds[node], problem.bounds[node + 1]):
        if problem.cost[pod] == 0:
            for d in range(width):
                need[d] -= problem.gives[pod, d]

    order = _in_search_order(problem, node, need)
    n = len(order)
    level = np.empty(n, np.float64)
    level_end, next_try = np.empty(n, np.int64), np.empty(n, np.int64)
    harm, least = np.zeros((n, 3), np.float64), np.zeros((n + 1, 3), np.float64)
    gives, most = np.zeros((n, width), np.int64), np.zeros((n + 1, width), np.int64)
    supply = np.zeros((n + 1, width), np.int64)
    safe_supply = np.zeros((n + 1, 2 * width), np.int64)
    most_breaching = np.zeros((n + 1, 2 * width), np.int64)

    for i in range(n - 1, -1, -1):
        pod = order[i]
        level[i] = problem.level[pod]
        ends_level = i == n - 1 or level[i + 1] != level[i]
        level_end[i] = i + 1 if ends_level else level_end[i + 1]
        harm[i, COST] = problem.cost[pod]
        harm[i, SIZE] = problem.size[pod]
        harm[i, RUNTIME] = problem.runtime[pod]
        for column in range(3):
            least[i, column] = harm[i, column] if ends_level else min(harm[i, column], least[i + 1, column])
        for d in range(width):
            gives[i, d] = max(0, min(problem.gives[pod, d], need[d]))
            most[i, d] = gives[i, d] if ends_level else max(gives[i, d], most[i + 1, d])
            supply[i, d] = supply[i + 1, d] + gives[i, d]
        for breach in (OVERRIDE, VIOLATION):
            sure = is_sure_to_breach(problem, pod, breach)
            for d in range(width):
                column = breach * width + d
                safe_supply[i, column] = safe_supply[i + 1, column] + (0 if sure else gives[i, d])
                most_breaching[i, column] = max(most_breaching[i + 1, column], gives[i, d] if sure else 0)
        next_try[i] = i + 1
        while next_try[i] < level_end[i] and _can_replace(problem, pod, order[next_try[i]], need):
            next_try[i] = next_try[next_try[i]]
    return Ranking(
        need, order, level, harm, gives, level_end, next_try, supply, safe_supply, most_breaching, most, least
    )
