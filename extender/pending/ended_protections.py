"""Noticing the nodes on which a protection has ended. The scheduler has no event for that."""

from typing import NamedTuple

import numpy as np

from extender.cache.cluster import Cluster
from extender.cache.storage import ints, with_row
from extender.kube.selectors import Selector
from extender.policy.protection_index import ProtectionIndex
from extender.preempt.budgets import hard_allowances
from scoring.arrays import NONE, Ints


class _HardBudget(NamedTuple):
    allowed: int
    selector: Selector


class EndedProtections:
    """Compares every pod's protection and every hard PDB with the last look."""

    def __init__(self, cluster: Cluster) -> None:
        self.count = 0  # of the looks that found one
        self._cluster = cluster
        self._index: ProtectionIndex | None = None
        self._protection = ints()  # by pod row
        self._budgets: dict[str, _HardBudget] = {}  # by key
        self._last = ints()  # by node row: `count` when one last ended there

    def look(self, index: ProtectionIndex, now: float) -> None:
        pods = np.append(self._pods_with_a_change(index, now), self._pods_of_looser_budgets(index))
        nodes = self._cluster.pods.nodes_of(pods)
        if index is not self._index:  # as after a new policy
            self._index = index
            nodes = self._cluster.nodes.all_rows()
        if len(nodes):
            self.count += 1
            self._last = with_row(self._last, int(nodes.max()))
            self._last[nodes] = self.count

    def pause(self) -> None:
        """For when nobody waits. The next look then takes a protection to have ended on every node."""
        self._index = None

    def nodes_since(self, count: int) -> Ints:
        """Return the rows of the nodes where one has ended since `count` had this value."""
        return np.intersect1d(np.flatnonzero(self._last > count), self._cluster.nodes.all_rows())

    def _pods_with_a_change(self, index: ProtectionIndex, now: float) -> Ints:
        before = self._protection
        self._protection = index.protection(np.arange(len(self._cluster.pods.serials)), now)
        return np.flatnonzero((before != NONE) & (before != self._protection[: len(before)]))

    def _pods_of_looser_budgets(self, index: ProtectionIndex) -> Ints:
        cluster = self._cluster
        before = self._budgets
        self._budgets = {
            key: _HardBudget(allowed, cluster.budgets.records[key].selector)
            for key, allowed in hard_allowances(cluster, index).items()
        }
        pods = ints()
        for key, old in before.items():
            new = self._budgets.get(key)
            if new is None or new.allowed > old.allowed or new.selector != old.selector:
                namespace = key.partition("/")[0]
                pods = np.append(pods, cluster.pods.labels.select_in(namespace, old.selector))
        return pods
