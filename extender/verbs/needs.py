"""What keeps a preemptor off each node, as needs that evictions can meet (see `scoring.victims`)."""

from collections.abc import Iterable, Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np

from extender.cluster.mirror import Cluster
from extender.cluster.storage import ints
from extender.kube.incoming import Incoming
from extender.kube.pod import Pod
from extender.verbs import affinity, nominated, spread
from scoring.arrays import Bools, Ints, IntTable
from scoring.fit import totals_by_node


class Needs(NamedTuple):
    """N nodes, all P pods on them, and D needs."""

    pods: Ints  # (P,) rows, node by node
    node: Ints  # (P,) the position of each pod's node
    need: IntTable  # (N, D)
    gives: IntTable  # (P, D)
    resources: list[str]  # the names of the first columns. Anti-affinity comes next
    usable: Bools  # (N,) false where the preemptor fails for a reason that no eviction cures

    @property
    def anti_affinity_column(self) -> int:
        return len(self.resources)

    def left_short(self, victims: Bools) -> IntTable:
        """(N, D) what is still needed without these pods."""
        return self.need - totals_by_node(self.gives[victims], self.node[victims], len(self.need))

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


def needs_of(cluster: Cluster, incoming: Incoming, names: Sequence[str], others: Iterable[Pod]) -> Needs:
    """names: nodes that the mirror has. others: the cluster's nominated pods."""
    pod, nodes = incoming.pod, cluster.nodes.rows(names)
    ahead = nominated.ahead_of(pod, others, names)
    pods, bounds = cluster.pods.on_nodes(nodes)
    node = np.repeat(np.arange(len(nodes)), np.diff(bounds))
    usable = affinity.required_affinity_holds(cluster, pod, nodes, preempting=True)

    resources = [name for name, _ in pod.requests]
    requests = cluster.pods.requests.amounts(pods, resources)
    missing = totals_by_node(requests, node, len(nodes)) - cluster.nodes.allocatable.amounts(nodes, resources)
    missing += ints(amount for _, amount in pod.requests)
    for i, other in ahead:
        missing[i] += ints(dict(other.requests).get(name, 0) for name in resources)

    # Each further need is a count by node, with the rows of the pods that it counts.
    counts = [_anti_affinity(cluster, pod, nodes, ahead)]
    if pod.ports:
        counts.append(_ports(cluster, pod, nodes, ahead))
    for counted, excess, eligible in spread.excesses(cluster, incoming, nodes, ahead):
        counts.append((excess, counted))
        usable &= eligible

    need = np.column_stack([missing, *(count for count, _ in counts)])
    given = (np.bincount(rows, minlength=len(cluster.pods.facts))[pods] for _, rows in counts)
    return Needs(pods, node, need, np.column_stack([requests, *given]), resources, usable)


def _anti_affinity(
    cluster: Cluster, pod: Pod, nodes: Ints, ahead: list[tuple[int, Pod]]
) -> tuple[Ints, Ints]:
    """A conflict with a nominated pod, or with one on another node, is a need that no victim can meet."""
    conflicts, counted = np.zeros(len(nodes), np.int64), [ints()]
    own = affinity.matched_by(cluster, pod.affinity.required_anti)
    for key, rows, _ in chain(own, affinity.matching(cluster, cluster.pods.terms.blocking, pod)):
        conflicts += affinity.pods_in_domain(cluster, key, rows, nodes)
        counted.append(rows[affinity.has_keys(cluster, [key], cluster.pods.nodes_of(rows))])
    for i, other in ahead:
        conflicts[i] += affinity.repels(cluster, pod, other, nodes[i])
        conflicts[i] += affinity.repels(cluster, other, pod, nodes[i])
    return conflicts, np.concatenate(counted)


def _ports(cluster: Cluster, pod: Pod, nodes: Ints, ahead: list[tuple[int, Pod]]) -> tuple[Ints, Ints]:
    rows = cluster.pods.holding(pod.ports)
    conflicts = np.bincount(cluster.pods.nodes_of(rows), minlength=cluster.nodes.names.limit)[nodes]
    for i, other in ahead:
        conflicts[i] += any(ours.conflicts(theirs) for ours in pod.ports for theirs in other.ports)
    return conflicts, rows
