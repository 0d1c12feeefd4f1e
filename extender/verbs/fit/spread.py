"""PodTopologySpread's hard constraints, as a number of pods that must leave each node's domain."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from extender.cache.cluster import Cluster
from extender.cache.storage import ints
from extender.kube.incoming import Incoming, Spread
from extender.kube.pod import Pod
from extender.verbs.affinity import has_keys, pods_in_domain
from scoring.arrays import Bools, Ints


class Excess(NamedTuple):
    """One constraint, for some nodes."""

    counted: Ints  # rows of the pods that it counts
    excess: Ints  # by node: how many of those must leave its domain
    eligible: Bools  # by node: whether the constraint takes the node into account at all


def excesses(
    cluster: Cluster, incoming: Incoming, nodes: Ints, nominated: list[tuple[int, Pod]]
) -> Iterator[Excess]:
    pod = incoming.pod
    for spread in incoming.spread:
        eligible = _eligible_nodes(cluster, incoming, spread)
        # Until 1.38, an empty selector counts no bound pod.
        rows = cluster.pods.labels.select_in(pod.namespace, spread.selector) if spread.selector else ints()
        rows = rows[
            np.isinf(cluster.pods.facts["due"][rows]) & np.isin(cluster.pods.nodes_of(rows), eligible)
        ]

        domain = cluster.nodes.domains(spread.topology_key)
        _, one_node_each = np.unique(domain[eligible], return_index=True)
        counts = np.sort(pods_in_domain(cluster, spread.topology_key, rows, eligible[one_node_each]))
        here = pods_in_domain(cluster, spread.topology_key, rows, nodes)

        # Skew is measured from the emptiest other domain: evictions here do not change that one.
        if len(counts) < spread.min_domains:
            excess = here - spread.max_skew
        elif len(counts) == 1:  # no skew is possible, whatever is added below
            excess = np.full(len(nodes), -len(nominated) - 1)
        else:
            excess = here - np.where(here == counts[0], counts[1], counts[0]) - spread.max_skew
        excess += spread.counts(pod, pod.namespace)
        for i, other in nominated:
            excess[i] += spread.counts(other, pod.namespace)
        yield Excess(rows, excess, np.isin(nodes, eligible))


def _eligible_nodes(cluster: Cluster, incoming: Incoming, spread: Spread) -> Ints:
    rows = cluster.nodes.all_rows()
    eligible = has_keys(cluster, {each.topology_key for each in incoming.spread}, rows)
    placement, nodes = incoming.placement, cluster.nodes.records.values()
    if spread.honors_node_affinity and (placement.node_selector or placement.terms is not None):
        eligible &= np.fromiter(map(placement.selects, nodes), np.bool_)
    if spread.honors_taints:
        eligible &= np.fromiter((placement.tolerates(node.taints) for node in nodes), np.bool_)
    return rows[eligible]
