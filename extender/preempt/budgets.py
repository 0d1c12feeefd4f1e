"""What each PDB still allows, and which evictions would spend it."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from extender.cache.cluster import Cluster
from extender.cache.disruptions import uncounted_disruptions
from extender.policy.protection_index import ProtectionIndex
from scoring.arrays import Bools, Ints, Ragged
from scoring.victims.costs import UNLIMITED


class Allowances(NamedTuple):
    """By the number of a PDB, with the evictions that its status does not show yet."""

    allowed: Ints  # disruptions
    hard: Bools
    lets_unready_go: Bools

    def spent_by(self, cluster: Cluster, rows: Ints) -> Ragged:
        """Return the PDBs that evicting each pod would spend, by the rules of the Eviction API."""
        facts, (start, stop, budgets) = cluster.pods.facts, cluster.budgets.of_pods(rows)
        covered = np.flatnonzero(start < stop)
        is_ignored = facts["starting"][rows[covered]] | np.isfinite(facts["due"][rows[covered]])
        unready = covered[~facts["ready"][rows[covered]] & ~is_ignored]
        may_go = np.ones(len(unready), np.bool_)
        for nth in range((stop - start)[unready].max(initial=0)):
            may_go &= self.lets_unready_go[budgets[np.minimum(start[unready] + nth, stop[unready] - 1)]]
        free = np.append(covered[is_ignored], unready[may_go])
        stop[free] = start[free]
        return Ragged(start, stop, budgets)

    def violations(self, cluster: Cluster, rows: Ints) -> Iterator[int]:
        """Yield, for each of these pods in turn, how many of its PDBs it finds spent."""
        start, stop, budgets = self.spent_by(cluster, rows)
        spent: Counter[int] = Counter()
        for first, last in zip(start, stop, strict=True):
            own = budgets[first:last].tolist()
            spent.update(own)
            yield sum(int(spent[budget] > self.allowed[budget]) for budget in own)


def allowances_of(cluster: Cluster, protections: ProtectionIndex) -> Allowances:
    budgets = cluster.budgets
    uncounted = uncounted_disruptions(cluster)
    allowed = (budgets.allowed - uncounted).clip(min=0)
    hard = np.zeros(len(uncounted), np.bool_)
    for budget in protections.hard_budgets():
        hard[budgets.numbers[budget.key]] = True
        if budget.outdated:
            allowed[budgets.numbers[budget.key]] = 0
    allowed[budgets.overlapping()] = 0
    allowed[protections.ignored_budgets.numbers(budgets)] = UNLIMITED
    is_met = (budgets.healthy - uncounted >= budgets.desired) & (budgets.desired > 0)
    return Allowances(allowed, hard, budgets.always_allows_unready | is_met)


def hard_allowances(cluster: Cluster, protections: ProtectionIndex) -> dict[str, int]:
    """Return, by key, how many more disruptions each hard PDB allows."""
    if not (hard := protections.hard_budgets()):
        return {}
    allowed = allowances_of(cluster, protections).allowed
    return {budget.key: int(allowed[cluster.budgets.numbers[budget.key]]) for budget in hard}
