"""Evictions that a hard PDB's status may not show yet. The scheduler's deletions do not touch that status."""

from collections import defaultdict
from collections.abc import Mapping
from typing import NamedTuple

from extender.cache.cluster import Cluster
from extender.kube.budget import Budget

# Seconds for a PDB's status to show an eviction. The Eviction API gives the disruption controller the same.
# A victim that is not terminating counts for as long, since the scheduler's delete may only be slow.
STATUS_TIMEOUT = 120


class PendingDisruption(NamedTuple):
    """The eviction of one pod that hard PDBs cover."""

    preemptor: str  # UID
    made: float  # monotonic
    budgets: tuple[Budget, ...]  # the cache's records at that time


def uncounted(cluster: Cluster, disruptions: Mapping[str, PendingDisruption], now: float) -> dict[str, int]:
    """Return, by PDB key, how many of these victims its status has yet to count. `now` is monotonic."""
    by_budget: defaultdict[str, list[tuple[bool, bool]]] = defaultdict(list)
    for uid, disruption in disruptions.items():
        for budget in disruption.budgets:
            if current := cluster.budgets.records.get(budget.key):
                unchanged = current is budget and now - disruption.made < STATUS_TIMEOUT
                by_budget[budget.key].append((cluster.is_going(uid), unchanged))
    counts = {}
    for key, victims in by_budget.items():
        going = [unchanged for is_going, unchanged in victims if is_going]
        # A status that has changed can still be older than an eviction. It then counts too many pods.
        behind = max(sum(going), min(len(going), _overcount(cluster, key)))
        counts[key] = len(victims) - len(going) + behind
    return counts


def is_over(cluster: Cluster, uid: str, disruption: PendingDisruption, now: float) -> bool:
    if now - disruption.made < STATUS_TIMEOUT:
        return False
    if not cluster.is_going(uid):  # the scheduler never acted
        return True
    return cluster.pod(uid) is None and all(_overcount(cluster, each.key) <= 0 for each in disruption.budgets)


def _overcount(cluster: Cluster, key: str) -> int:
    budget = cluster.budgets.records.get(key)
    return 0 if budget is None else budget.healthy - cluster.budgets.healthy(budget)
