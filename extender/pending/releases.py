"""Noticing the nodes on which a protection has ended. The scheduler has no event for that."""

import numpy as np

from extender.cache.storage import ints, with_row
from extender.kube.selectors import Selector
from extender.policy.protection_index import ProtectionIndex
from extender.preempt.budgets import hard_allowances
from extender.server.handle import Handle
from scoring.arrays import NONE, Ints


class Releases:
    """Compares every pod's protection and every hard PDB with the last look."""

    def __init__(self, handle: Handle) -> None:
        self.count = 0  # of the looks that found a release
        self._handle = handle
        self._index: ProtectionIndex | None = None
        self._protection = ints()  # by pod row
        self._allowances: dict[str, tuple[int, Selector]] = {}  # by PDB key
        self._last = ints()  # by node row: `count` at its last release

    def look(self) -> None:
        cluster, index = self._handle.cluster, self._handle.policy.protections
        before = self._protection
        self._protection = index.protection(np.arange(len(cluster.pods.serials)), self._handle.clock.wall())
        ended = np.flatnonzero((before != NONE) & (before != self._protection[: len(before)]))
        nodes = cluster.pods.nodes_of(ended)
        allowances, earlier = hard_allowances(cluster, index, self._handle.preemptions), self._allowances
        self._allowances = {
            key: (left, cluster.budgets.records[key].selector) for key, left in allowances.items()
        }
        for key, (left, selector) in earlier.items():
            now = self._allowances.get(key)
            if now is None or now[0] > left or now[1] != selector:
                pods = cluster.pods.labels.select_in(key.partition("/")[0], selector)
                nodes = np.append(nodes, cluster.pods.nodes_of(pods))
        if index is not self._index:  # as after a new policy
            self._index, nodes = index, cluster.nodes.all_rows()
        if len(nodes):
            self.count += 1
            self._last = with_row(self._last, int(nodes.max()))
            self._last[nodes] = self.count

    def look_away(self) -> None:
        """Stop following. The next look then takes every node to have had a release."""
        self._index = None

    def nodes_since(self, count: int) -> Ints:
        """Return the rows of the nodes that have had a release since `count` had this value."""
        return np.intersect1d(np.flatnonzero(self._last > count), self._handle.cluster.nodes.all_rows())
