"""One scheduling cycle with no extender: the filters, a sample of the feasible nodes, and the scorers."""

from collections import Counter

import numpy as np

from extender.cache.cluster import Cluster
from extender.cache.nodes import MAX_REMEMBERED
from extender.kube.incoming import Incoming
from extender.model.fit.filters import admitting, feasible
from extender.model.scorers import scores
from extender.model.scoring_config import STOCK, ZONE, ScoringConfig
from extender.model.total_score import total_of
from scoring.arrays import Floats, Ints

# The scheduler never stops filtering with fewer feasible nodes than these.
MIN_FEASIBLE_NODES = 100
MIN_FEASIBLE_PERCENTAGE = 5
_ZONE = ("topology.kubernetes.io/region", ZONE)


def by_zone_in_turn(cluster: Cluster) -> Ints:
    """Return the node rows in the order in which the scheduler tries them."""
    seen, zones, ranks = Counter[int](), dict[object, int](), []
    for node in cluster.nodes.records.values():
        zone = zones.setdefault(tuple(map(dict(node.labels).get, _ZONE)), len(zones))
        seen[zone] += 1
        ranks.append((seen[zone], zone))
    return cluster.nodes.all_rows()[sorted(range(len(ranks)), key=ranks.__getitem__)]


class Cycle:
    """Tries pods on these node rows, in this order. The cluster's nodes must not change."""

    def __init__(self, cluster: Cluster, order: Ints, config: ScoringConfig = STOCK) -> None:
        self._cluster, self._order, self._config, self._start = cluster, order, config, 0
        self._position = np.zeros(cluster.nodes.names.limit, np.int64)  # by node row
        self._position[order] = np.arange(len(order))
        percentage = max(50 - len(order) // 125, MIN_FEASIBLE_PERCENTAGE)
        self._wanted = max(len(order) * percentage // 100, MIN_FEASIBLE_NODES)
        self._admitted: dict[str, Ints] = {}

    def admitting(self, incoming: Incoming) -> Ints:
        """Return the nodes that pass the static filters. Without volumes, the placement alone decides."""
        if incoming.pod.has_volumes:
            return admitting(self._cluster, incoming, self._order)
        if (key := repr(incoming.placement)) not in self._admitted:
            if len(self._admitted) >= MAX_REMEMBERED:
                self._admitted.clear()
            self._admitted[key] = admitting(self._cluster, incoming, self._order)
        return self._admitted[key]

    def feasible(self, incoming: Incoming) -> Ints:
        return feasible(self._cluster, incoming, self.admitting(incoming), admitted=True)

    def sample(self, incoming: Incoming) -> Ints:
        """Each search starts at the first feasible node that the last one left."""
        nodes = self.feasible(incoming)
        if len(nodes) <= self._wanted:
            return nodes
        positions = self._position[nodes]
        taken = np.arange(self._wanted + 1) + np.searchsorted(positions, self._start)
        self._start = positions[taken[-1] % len(nodes)]
        return nodes.take(taken[:-1], mode="wrap")

    def totals(self, incoming: Incoming, nodes: Ints) -> Floats:
        return total_of(scores(self._cluster, incoming, nodes, self._config), len(nodes))
