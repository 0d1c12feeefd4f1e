"""Evictions that a PDB's status does not count yet. The scheduler's deletions do not touch that status."""

from collections.abc import Container, Iterable

import numpy as np

from extender.cache.cluster import Cluster
from extender.kube.budget import Budget
from extender.kube.pod import Pod
from scoring.arrays import Ints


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


def uncounted_disruptions(cluster: Cluster) -> Ints:
    """Return, by PDB number, how many evictions its status has yet to count.

    The pods themselves show most of them, so those count after a restart too, and whoever made them.
    """
    pods = cluster.pods
    budgets = cluster.budgets
    disruptions = cluster.expected.disruptions()
    unchanged = np.zeros(len(budgets.allowed), np.int64)
    if not budgets.records:
        return unchanged
    is_healthy = (pods.serials > 0) & pods.facts["ready"] & (pods.facts["due"] == np.inf)
    is_doomed = pods.facts["disrupted"].copy()
    victims = disruptions.keys() | cluster.expected.victims() | cluster.expected.planned_victims()
    is_doomed[[pods.rows[uid] for uid in victims if uid in pods.rows]] = True
    # A status from before an eviction counts too many healthy pods, unless another has become ready since.
    overcount = budgets.healthy - budgets.count(is_healthy)
    for uid, disruption in disruptions.items():
        if uid in pods.rows and is_healthy[pods.rows[uid]]:
            continue
        for budget in disruption.budgets:
            if budgets.records.get(budget.key) is budget:
                unchanged[budgets.numbers[budget.key]] += 1
    behind: Ints = np.maximum(overcount, unchanged)
    return budgets.count(is_healthy & is_doomed) + behind


def already_counted_for(cluster: Cluster, preemptor: str) -> list[str]:
    """Return the UIDs of a preemptor's earlier victims that it can name again without spending a PDB."""
    own = {uid: each for uid, each in cluster.expected.disruptions().items() if each.preemptor == preemptor}
    if not own:
        return []
    spent = uncounted_disruptions(cluster)
    budgets = cluster.budgets

    def allows_it(key: str) -> bool:
        budget = budgets.records.get(key)
        return not budget or bool(not budget.outdated and spent[budgets.numbers[key]] <= budget.allowed)

    return [uid for uid, each in own.items() if all(allows_it(budget.key) for budget in each.budgets)]
