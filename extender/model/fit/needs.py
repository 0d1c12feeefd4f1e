"""What keeps a preemptor off each node, as the tables that the victim search reads (`scoring.victims`)."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from extender.cache.cluster import Cluster
from extender.kube.incoming import Incoming
from extender.model.fit.filters import FILTERS, attempt_on
from scoring.arrays import Bools, Ints, IntTable
from scoring.fit import totals_by_node


class Needs(NamedTuple):
    """For N nodes and P pods on them: D things that a node can be short of, and that evictions give."""

    nodes: Ints  # (N,) rows
    pods: Ints  # (P,) rows, node by node
    node: Ints  # (P,) the position of each pod's node
    need: IntTable  # (N, D)
    gives: IntTable  # (P, D)
    resources: list[str]  # the names of the first columns
    conflicts: list[str]  # of the next ones, which count pods
    unenforced: list[int]  # the columns that the scheduler's own victims may not meet
    usable: Bools  # (N,) false where the preemptor fails for a reason that no eviction cures

    def left_short(self, victims: Bools) -> IntTable:
        """Return (N, D) what is still needed once these pods are gone."""
        return self.need - totals_by_node(self.gives[victims], self.node[victims], len(self.need))

    def short_of(self, node: int) -> dict[str, int]:
        named = zip(self.resources + self.conflicts, self.need[node].tolist(), strict=False)
        return {name: amount for name, amount in named if amount > 0}

    def columns(self, name: str) -> list[int]:
        return [i for i, each in enumerate(self.resources + self.conflicts) if each == name]

    def count_by_node(self, pods: Bools) -> Ints:
        return np.bincount(self.node[pods], minlength=len(self.need))

    def first(self, count: int) -> "Needs":
        """Return the part for the first nodes."""
        end = np.searchsorted(self.node, count)
        pods, node, gives = self.pods[:end], self.node[:end], self.gives[:end]
        nodes, need, usable = self.nodes[:count], self.need[:count], self.usable[:count]
        return self._replace(nodes=nodes, pods=pods, node=node, gives=gives, need=need, usable=usable)

    def insisting_on(self, victims: Bools) -> "Needs":
        """Add a need that a node meets only if all of its pods among these are evicted."""
        if not victims.any():
            return self
        return self._replace(
            need=np.column_stack([self.need, self.count_by_node(victims)]),
            gives=np.column_stack([self.gives, victims]),
        )


def needs_of(
    cluster: Cluster,
    incoming: Incoming,
    names: Sequence[str],
    ceilings: Ints | None = None,
    *,
    in_tree_only: bool = False,
) -> Needs:
    """The nodes must be in the cache. They are taken to pass the static filters, as offered nodes do.

    ceilings: (N,) running pods of a higher priority are left out of the table, as if they had to stay.
    in_tree_only: the policy's filter plugins are not asked, as when the scheduler makes its offer.
    """
    nodes, requests = cluster.nodes.rows(names), dict(incoming.pod.requests)
    attempt = attempt_on(cluster, incoming, nodes, preempting=True)
    filters = (each for each in FILTERS if each.in_tree or not in_tree_only)
    found = [(need, each.enforced) for each in filters if not each.static for need in each.needs(attempt)]
    pods, bounds = cluster.pods.on_nodes(nodes)
    node, facts = np.repeat(np.arange(len(nodes)), np.diff(bounds)), cluster.pods.facts
    if ceilings is not None:
        is_odd = np.isfinite(facts["due"]) | facts["is_uncertain"]
        kept = np.flatnonzero((facts["priority"][pods] <= ceilings[node]) | is_odd[pods])
        pods, node = pods[kept], node[kept]
    usable = np.ones(len(nodes), np.bool_)
    columns = []
    for need, enforced in sorted(found, key=lambda each: each[0].name not in requests):
        if need.gives is None:
            usable &= need.short <= 0
        else:
            columns.append((need.name, need.short, need.gives(pods), enforced))
    return Needs(
        nodes=nodes,
        pods=pods,
        node=node,
        need=np.stack([short for _, short, _, _ in columns], axis=1, dtype=np.int64),
        gives=np.stack([gives for _, _, gives, _ in columns], axis=1, dtype=np.int64),
        resources=[name for name, *_ in columns if name in requests],
        conflicts=[name for name, *_ in columns if name not in requests],
        unenforced=[i for i, (*_, enforced) in enumerate(columns) if not enforced],
        usable=usable,
    )
