"""Evictions that a PDB's status may not show yet. The scheduler's deletions do not touch that status."""

from collections.abc import Container, Iterable, Mapping
from typing import NamedTuple

import numpy as np

from extender.cache.cluster import Cluster
from extender.kube.budget import Budget
from extender.kube.pod import Pod
from scoring.arrays import Ints

# Seconds for a PDB's status to show an eviction. The Eviction API gives the disruption controller the same.
# A victim that is not terminating counts for as long, since the scheduler's delete may only be slow.
STATUS_TIMEOUT = 120


class PendingDisruption(NamedTuple):
    """Our eviction of one pod that PDBs count as healthy."""

    preemptor: str  # UID
    made: float  # monotonic
    budgets: tuple[Budget, ...]  # the cache's records at that time


def budgets_of(
    cluster: Cluster, victims: Iterable[Pod], ignored: Container[str]
) -> dict[str, tuple[Budget, ...]]:
    """Return the PDBs that count each victim as healthy, by UID. ignored: keys."""
    found = {}
    for pod in (pod for pod in victims if pod.ready and pod.due is None):
        covering = cluster.budgets.covering(cluster.pods.rows[pod.uid])
        if budgets := tuple(each for each in covering if each.key not in ignored):
            found[pod.uid] = budgets
    return found


def uncounted(cluster: Cluster, disruptions: Mapping[str, PendingDisruption], named: Iterable[str]) -> Ints:
    """Return, by PDB number, how many evictions its status has yet to count. named: more victims' UIDs.

    The pods themselves show most of them, so those count after a restart too, and whoever made them.
    """
    pods, budgets = cluster.pods, cluster.budgets
    unchanged = np.zeros(len(budgets.allowed), np.int64)
    if not budgets.records:
        return unchanged
    is_healthy = (pods.serials > 0) & pods.facts["ready"] & (pods.facts["due"] == np.inf)
    is_doomed = pods.facts["disrupted"].copy()
    is_doomed[[pods.rows[uid] for uid in (*disruptions, *named) if uid in pods.rows]] = True
    # A status from before an eviction counts too many healthy pods, unless another has become ready since.
    overcount = budgets.healthy - budgets.count(is_healthy)
    for uid, disruption in disruptions.items():
        is_still_healthy = uid in pods.rows and is_healthy[pods.rows[uid]]
        for budget in () if is_still_healthy else disruption.budgets:
            if budgets.records.get(budget.key) is budget:
                unchanged[budgets.numbers[budget.key]] += 1
    behind: Ints = np.maximum(overcount, unchanged)
    return budgets.count(is_healthy & is_doomed) + behind
