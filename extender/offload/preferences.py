"""How much a pod likes each node, for when offload narrows the scheduler's choice."""

from collections.abc import Sequence

import numpy as np

from extender.cache.cluster import Cluster
from extender.kube.incoming import Incoming
from extender.policy.plugins.choice import Scorer
from extender.verbs.affinity import pods_in_domain
from extender.verbs.prioritize import prioritize
from scoring.arrays import Floats, Ints
from scoring.scaling import MAX_SCORE
from scoring.topology import best_and_each_domain

ZONE = "topology.kubernetes.io/zone"
LEAST_SAMPLE = 100  # the scheduler never stops filtering with fewer feasible nodes
# The scheduler's default weights.
TAINTS, NODE_AFFINITY, SPREAD, OUR_SCORERS = 3, 2, 2, 2


def has_node_preferences(cluster: Cluster, incoming: Incoming) -> bool:
    """True if the scheduler's own scorers could prefer a node that a short answer leaves out."""
    return bool(incoming.placement.preferred or incoming.soft_spread or cluster.nodes.softly_tainted)


def shortlist(cluster: Cluster, incoming: Incoming, nodes: Ints, scorers: Sequence[Scorer]) -> Ints | slice:
    """Return the positions of the nodes to pass on. The fewer they are, the less the scheduler scores."""
    if len(nodes) <= LEAST_SAMPLE or has_node_preferences(cluster, incoming):
        return slice(None)
    # Every zone stays, for the spreading that the scheduler gives pods with no constraints of their own.
    zones = cluster.nodes.placed(ZONE, nodes)
    return best_and_each_domain(
        prioritize(cluster, incoming.pod, nodes, scorers), MAX_SCORE, LEAST_SAMPLE, zones
    )


def favourite(cluster: Cluster, incoming: Incoming, nodes: Ints, scorers: Sequence[Scorer], seed: int) -> int:
    """Return the position of the best of these nodes. `seed` breaks ties, so that replicas differ."""
    pod, placement = incoming.pod, incoming.placement
    total = OUR_SCORERS * prioritize(cluster, pod, nodes, scorers) / MAX_SCORE
    if has_node_preferences(cluster, incoming):
        records = [cluster.nodes.records[cluster.nodes.names.key(row)] for row in nodes.tolist()]
        total -= TAINTS * _scaled(
            [sum(not placement.tolerates((t,)) for t in node.soft_taints) for node in records]
        )
        total += NODE_AFFINITY * _scaled([placement.liking(node) for node in records])
        crowding = np.zeros(len(nodes), np.int64)
        for spread in incoming.soft_spread:
            rows = cluster.pods.labels.select_in(pod.namespace, spread.selector)
            crowding += pods_in_domain(cluster, spread.topology_key, rows, nodes)
        total -= SPREAD * _scaled(crowding - crowding.min())
    best = np.flatnonzero(total == total.max())
    return int(best[seed % len(best)])


def _scaled(values: Sequence[int] | Ints) -> Floats:
    array = np.array(values, np.float64)
    return array / max(float(array.max()), 1)
