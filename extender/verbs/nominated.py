"""Nominated pods: preemptors that hold room on a node while their victims leave."""

from collections.abc import Iterable

import numpy as np

from extender.cache.cluster import Cluster
from extender.kube.pod import Pod
from scoring.arrays import NONE, Ints


def ahead_of(cluster: Cluster, pod: Pod, nominated: Iterable[Pod], nodes: Ints) -> list[tuple[int, Pod]]:
    """Return the nominated pods that this pod must leave room for, each with its node's position in `nodes`.

    As in the scheduler, they count on their own node only, and not in the rest of its domains.
    """
    ahead = [other for other in nominated if other.priority >= pod.priority and other.uid != pod.uid]
    if not ahead:
        return []
    position = np.full(cluster.nodes.names.limit + 1, NONE)  # the last item is for an unknown node
    position[nodes] = np.arange(len(nodes))
    positions = position[cluster.nodes.rows([other.nominated_node for other in ahead])].tolist()
    return [(i, other) for i, other in zip(positions, ahead, strict=True) if i != NONE]
