"""Conflicts: assumed pods whose bindings could change the filter's answer for another pod."""

import math
from collections.abc import Iterable
from functools import partial
from typing import NamedTuple

import numpy as np

from extender.cache import affinity
from extender.cache.cluster import Cluster
from extender.kube.affinity import Term
from extender.kube.pod import Pod
from extender.offload.assumed import AssumedPod, AssumedPods
from scoring.arrays import NONE, Bools, Ints

# Seconds after a pod is assumed for which its binding is waited for. Most take milliseconds.
MAX_WAIT = 2.0  # covers a slow admission webhook, and leaves the request a second of its deadline
MAX_WAIT_FOR_SCORES = 0.05  # a stale score breaks no rule, so only a binding of usual speed is worth it


class Conflict(NamedTuple):
    """An assumed pod that has a term in common with the incoming one."""

    assumed: AssumedPod
    bars: bool  # until its node is known, any node could break a required term
    wait_until: float  # monotonic; after this, its binding is no longer waited for


def conflicts_of(cluster: Cluster, assumed: AssumedPods, pod: Pod) -> list[Conflict]:
    """Find the pods whose node is unknown, and that have a term in common with this one."""

    def any_matches(terms: Iterable[Term], target: Pod) -> bool:
        return any(affinity.term_matches(cluster, term, target) for term in terms)

    found = []
    for each in assumed.newest_unknown(pod):
        other, since = each.pod, -math.inf if each.recovered else each.since
        ours, theirs = pod.affinity, other.affinity
        if any_matches(ours.required_anti, other) or any_matches(theirs.required_anti, pod):
            found.append(Conflict(each, True, since + MAX_WAIT))
        elif ours.required and all(affinity.term_matches(cluster, term, other) for term in ours.required):
            # The first of a set of pods that require each other may go anywhere, and the second may not.
            found.append(Conflict(each, affinity.would_be_first(cluster, pod), since + MAX_WAIT))
        elif any_matches(ours.preferred, other) or any_matches(theirs.required + theirs.preferred, pod):
            found.append(Conflict(each, False, since + MAX_WAIT_FOR_SCORES))
    return found


class Reliance(NamedTuple):
    """How a pod's required affinity depends on pods whose binding may yet fail."""

    nodes: Bools  # where only those meet it
    awaited: AssumedPod | None  # the oldest of them that is still worth waiting for


def reliance_of(cluster: Cluster, assumed: AssumedPods, pod: Pod, nodes: Ints, now: float) -> Reliance:
    """A pod that has been assumed for long is waiting for its gang or its volume, and counts as bound."""
    pods, rows = cluster.pods, affinity.matching_all(cluster, pod.affinity.required)
    is_sure, young = ~pods.facts["assumed"][rows], []
    for i in np.flatnonzero(~is_sure).tolist():
        each = assumed.by_uid[pods.records[int(rows[i])].uid]
        if now < each.since + MAX_WAIT:
            young.append(each)
        else:
            is_sure[i] = not each.is_doubtful
    relying = np.zeros(len(nodes), np.bool_)
    if not is_sure.all():
        holds = partial(affinity.required_affinity_holds, cluster, pod, nodes[known := nodes != NONE])
        relying[known] = holds(rows=rows) & ~holds(rows=rows[is_sure])
    return Reliance(relying, min(young, key=lambda each: each.since, default=None) if relying.any() else None)
