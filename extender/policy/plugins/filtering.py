"""Asking the policy's filters which nodes a pod may not use."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from extender.cache.cluster import Cluster
from extender.kube.pod import Pod
from extender.policy.plugins.choice import NodeFilter
from extender.policy.plugins.views import CandidatesView
from scoring.arrays import Bools


def rejections(cluster: Cluster, filters: Sequence[NodeFilter], pod: Pod) -> dict[str, Bools]:
    """Mark, by node row, what each filter rejects. One that its guard leaves out rejects nothing.

    A filter always sees every node. So one that compares nodes, or fails on one of them, gives placement
    and preemption the same answer, whichever nodes the scheduler sent.
    """
    found: dict[str, Bools] = {}
    if filters and cluster.nodes.records:
        nodes = cluster.nodes.all_rows()
        for each in filters:
            if (passes := each.run(CandidatesView(cluster, pod, nodes))) is not None:
                found[each.name] = np.zeros(cluster.nodes.names.limit, np.bool_)
                found[each.name][nodes] = passes == 0
    return found


def obey(cluster: Cluster, filters: Sequence[NodeFilter]) -> None:
    """Make every reader of this cluster obey these filters, in place of any others."""
    cluster.rejections = partial(rejections, cluster, filters)
