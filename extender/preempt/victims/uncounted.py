"""Extended resources that the scheduler does not count: it was told to ignore them, or DRA provides them."""

from collections.abc import Sequence

import numpy as np

from extender.cache.cluster import Cluster
from extender.kube.pod import Pod
from extender.kube.resources import is_extended
from extender.model.fit.needs import Needs
from scoring.arrays import Bools


def waive_unadvertised(cluster: Cluster, pod: Pod, names: Sequence[str], needs: Needs) -> Needs:
    """Drop the need for such a resource on nodes that have too little of it even when empty, yet passed."""
    need, requests, nodes = needs.need.copy(), dict(pod.requests), cluster.nodes.rows(names)
    for column, name in enumerate(needs.resources):
        if is_extended(name):
            need[: len(nodes), column][cluster.nodes.allocatable_of(name)[nodes] < requests[name]] = 0
    return needs._replace(need=need)


def waive_uncounted(cluster: Cluster, pod: Pod, names: Sequence[str], needs: Needs, offered: Bools) -> Needs:
    """Also cap the need at what the offered set gives, where the bound pods would still leave too little.

    A cap is right even if the resource is counted, and the cache has missed that one of its holders went.
    `names` are the first nodes of `needs`.
    """
    if not any(map(is_extended, needs.resources)):
        return needs
    needs, nodes = waive_unadvertised(cluster, pod, names, needs), cluster.nodes.rows(names)
    need, given = needs.need[: len(nodes)], (needs.need - needs.left_short(offered))[: len(nodes)]
    for column, name in enumerate(needs.resources):
        if is_extended(name):
            free = cluster.nodes.allocatable_of(name)[nodes] - cluster.pods.requested(name)[nodes]
            ignored = free + given[:, column] < dict(pod.requests)[name]
            need[ignored, column] = np.minimum(need[:, column], given[:, column])[ignored]
    return needs
