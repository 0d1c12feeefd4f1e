"""How much a pod likes each node, for when offload narrows the scheduler's choice."""

from collections.abc import Sequence

import numpy as np

from extender.cache.cluster import Cluster
from extender.kube.constraints import Spread
from extender.kube.incoming import Incoming
from extender.policy.plugins.choice import Scorer
from extender.verbs.affinity import pods_in_domain
from extender.verbs.prioritize import prioritize
from scoring.arrays import Bools, Floats, Ints
from scoring.scaling import MAX_SCORE
from scoring.topology import first_in_each_domain

ZONE = "topology.kubernetes.io/zone"
LEAST_SAMPLE = 100  # the scheduler never stops filtering with fewer feasible nodes
# The scheduler's default weights.
TAINTS, NODE_AFFINITY, SPREAD, OUR_SCORERS = 3, 2, 2, 2


def total_scores(cluster: Cluster, incoming: Incoming, nodes: Ints, scorers: Sequence[Scorer]) -> Floats:
    """Add up our scorers, and the scheduler's own for PreferNoSchedule taints and preferred node affinity."""
    total: Floats = prioritize(cluster, incoming.pod, nodes, scorers) / (MAX_SCORE / OUR_SCORERS)
    if cluster.nodes.softly_tainted:
        total -= TAINTS * _scaled(cluster.placements.matcher().soft_taints(incoming.placement)[nodes])
    if incoming.placement.preferred:
        total += NODE_AFFINITY * _scaled(cluster.placements.matcher().preferred(incoming.placement)[nodes])
    return total


def shortlist(cluster: Cluster, incoming: Incoming, nodes: Ints, scorers: Sequence[Scorer]) -> Bools:
    """Mark the nodes to pass on. The fewer they are, the less the scheduler scores."""
    kept = np.full(len(nodes), len(nodes) <= LEAST_SAMPLE)
    if len(nodes) <= LEAST_SAMPLE:
        return kept
    best_first = np.argsort(-total_scores(cluster, incoming, nodes, scorers), kind="stable")
    kept[best_first[:LEAST_SAMPLE]] = True
    # Spreading is left to the scheduler, which knows where its assumed pods are. It needs a node of each
    # domain, and spreads a pod that has no constraints of its own by zone.
    orders = [(ZONE, best_first)]
    for spread in incoming.soft_spread:
        emptiest_first = np.argsort(_crowding(cluster, spread, nodes)[best_first], kind="stable")
        orders.append((spread.topology_key, best_first[emptiest_first]))
    for key, order in orders:
        kept[first_in_each_domain(cluster.nodes.placed(key, nodes), order, LEAST_SAMPLE)] = True
    return kept


def favourite(cluster: Cluster, incoming: Incoming, nodes: Ints, scorers: Sequence[Scorer], seed: int) -> int:
    """Return the position of the best of these nodes. `seed` breaks ties, so that replicas differ."""
    crowding = sum((_crowding(cluster, each, nodes) for each in incoming.soft_spread), np.zeros_like(nodes))
    total = total_scores(cluster, incoming, nodes, scorers) - SPREAD * _scaled(crowding - crowding.min())
    best = np.flatnonzero(total == total.max())
    return int(best[seed % len(best)])


def _crowding(cluster: Cluster, spread: Spread, nodes: Ints) -> Ints:
    rows = cluster.pods.labels.select_in(spread.namespace, spread.selector)
    return pods_in_domain(cluster, spread.topology_key, rows, nodes)


def _scaled(values: Ints) -> Floats:
    return values / max(float(values.max()), 1)
