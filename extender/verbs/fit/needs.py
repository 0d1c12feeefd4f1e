"""What keeps a preemptor off each node, as needs that evictions can meet (see `scoring.victims`)."""

from collections.abc import Iterable, Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np

from extender.cache.cluster import Cluster
from extender.cache.storage import ints
from extender.kube.incoming import Incoming
from extender.kube.pod import Pod
from extender.kube.resources import PortSet
from extender.verbs import affinity, nominated
from extender.verbs.fit import spread
from scoring.arrays import Bools, Ints, IntTable
from scoring.fit import totals_by_node

ANTI_AFFINITY, HOST_PORTS, SPREAD = "anti-affinity", "host-ports", "topology-spread"


class Needs(NamedTuple):
    """N nodes, all P pods on them, and D needs."""

    pods: Ints  # (P,) rows, node by node
    node: Ints  # (P,) the position of each pod's node
    need: IntTable  # (N, D)
    gives: IntTable  # (P, D)
    resources: list[str]  # the names of the first columns
    conflicts: list[str]  # of the next ones, which count pods. Anti-affinity is first
    usable: Bools  # (N,) false where the preemptor fails for a reason that no eviction cures

    @property
    def anti_affinity_column(self) -> int:
        return len(self.resources)

    def left_short(self, victims: Bools) -> IntTable:
        """(N, D) what is still needed without these pods."""
        return self.need - totals_by_node(self.gives[victims], self.node[victims], len(self.need))

    def short_of(self, node: int) -> dict[str, int]:
        named = zip(self.resources + self.conflicts, self.need[node].tolist(), strict=False)
        return {name: amount for name, amount in named if amount > 0}

    def count_by_node(self, pods: Bools) -> Ints:
        return np.bincount(self.node[pods], minlength=len(self.need))

    def insisting_on(self, victims: Bools) -> "Needs":
        """With one more need, which only all of these pods of a node can meet."""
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
    others: Iterable[Pod],
    *,
    preempting: bool = True,
) -> Needs:
    """names: nodes that the cache has. others: the cluster's nominated pods."""
    pod, nodes = incoming.pod, cluster.nodes.rows(names)
    ahead = nominated.ahead_of(cluster, pod, others, nodes)
    pods, bounds = cluster.pods.on_nodes(nodes)
    node = np.repeat(np.arange(len(nodes)), np.diff(bounds))
    usable = affinity.required_affinity_holds(cluster, pod, nodes, preempting=preempting)

    resources = [name for name, _ in pod.requests]
    requests = cluster.pods.requests.amounts(pods, resources)
    missing = totals_by_node(requests, node, len(nodes)) - cluster.nodes.allocatable.amounts(nodes, resources)
    missing += ints(amount for _, amount in pod.requests)
    for i, other in ahead:
        missing[i] += ints(dict(other.requests).get(name, 0) for name in resources)

    # Each further need is a name and two counts: needed by node, and given by pod.
    counts = [(ANTI_AFFINITY, *_anti_affinity(cluster, pod, nodes, pods, ahead))]
    if pod.ports:
        wanted = PortSet(pod.ports)
        holds_port = np.isin(pods, cluster.pods.holding(wanted))
        conflicts = np.bincount(node[holds_port], minlength=len(nodes))
        for i, other in ahead:
            conflicts[i] += wanted.conflicts(other.ports)
        counts.append((HOST_PORTS, conflicts, holds_port.astype(np.int64)))
    for counted, excess, eligible in spread.excesses(cluster, incoming, nodes, ahead):
        counts.append((SPREAD, excess, np.isin(pods, counted).astype(np.int64)))
        usable &= eligible

    need = np.column_stack([missing, *(needed for _, needed, _ in counts)])
    gives = np.column_stack([requests, *(given for _, _, given in counts)])
    return Needs(pods, node, need, gives, resources, [name for name, _, _ in counts], usable)


def _anti_affinity(
    cluster: Cluster, pod: Pod, nodes: Ints, pods: Ints, ahead: list[tuple[int, Pod]]
) -> tuple[Ints, Ints]:
    """A conflict with a nominated pod, or with one on another node, is a need that no victim can meet."""
    conflicts, by_row = np.zeros(len(nodes), np.int64), np.zeros(len(cluster.pods.facts), np.int64)
    own = affinity.matched_by(cluster, pod.affinity.required_anti)
    for key, rows, _ in chain(own, affinity.matching(cluster, cluster.pods.terms.blocking, pod)):
        conflicts += affinity.pods_in_domain(cluster, key, rows, nodes)
        np.add.at(by_row, rows[affinity.has_keys(cluster, [key], cluster.pods.nodes_of(rows))], 1)
    for i, other in ahead:
        conflicts[i] += affinity.repels(cluster, pod, other, nodes[i])
        conflicts[i] += affinity.repels(cluster, other, pod, nodes[i])
    return conflicts, by_row[pods]
