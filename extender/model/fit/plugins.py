"""The policy's filter plugins, as far as the cluster's owner has turned them on."""

from collections.abc import Iterator

import numpy as np

from extender.cache.cluster import Cluster
from extender.kube.pod import Pod
from extender.model.fit.need import Attempt, Need
from scoring.arrays import NONE, Bools, Ints


def filter_plugins(attempt: Attempt) -> Iterator[Need]:
    """No eviction cures a rejection, since nothing says what a plugin would answer afterwards."""
    for name, by_row in attempt.cluster.rejections(attempt.incoming.pod).items():
        yield Need("filter", f"node(s) were rejected by the filter {name}", by_row[attempt.nodes])


def rejected(cluster: Cluster, pod: Pod, nodes: Ints) -> Bools:
    """Mark those of these node rows that some plugin rejects. NONE, an unknown node, is not marked."""
    marked = np.zeros(len(nodes), np.bool_)
    for by_row in cluster.rejections(pod).values():
        marked |= by_row[nodes] & (nodes != NONE)
    return marked
