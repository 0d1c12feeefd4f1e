"""Conflicts: how an assumed pod could change the filter's answer for another pod."""

import math
from collections.abc import Iterable, Iterator
from enum import Enum, auto
from typing import NamedTuple

import numpy as np

from extender.cache.cluster import Cluster
from extender.kube.affinity import Term
from extender.kube.pod import Pod
from extender.offload.assumed import AssumedPod, AssumedPods
from extender.verbs import affinity
from extender.verbs.filter import Verdict
from scoring.arrays import Bools, Ints
from scoring.topology import domain_totals

# Seconds after a pod is assumed for which its binding is waited for. Most take milliseconds.
MAX_WAIT = 2.0  # covers a slow admission webhook, and leaves the request a second of its deadline
MAX_WAIT_FOR_SCORES = 0.05  # a stale score breaks no rule, so only a binding of usual speed is worth it


class Effect(Enum):
    """What an assumed pod would do to some nodes, depending on where it lands."""

    BARS = auto()  # a node that passes could then break a required term
    ADMITS = auto()  # one that fails required affinity could then pass
    RESCORES = auto()


class Conflict(NamedTuple):
    """One assumed pod's effect on the nodes that were asked about."""

    assumed: AssumedPod
    effect: Effect
    nodes: Bools
    wait_until: float  # monotonic; after this, its binding is no longer waited for


def conflicts_of(
    cluster: Cluster, assumed: AssumedPods, pod: Pod, nodes: Ints, verdicts: Ints, now: float
) -> list[Conflict]:
    """Find the conflicts on these node rows, given the filter's verdicts by what the cache shows."""
    found = []
    for members in assumed.related_to(pod):
        for effect, keys, apart in _effects(cluster, pod, members[0].pod):
            at_stake = verdicts == (Verdict.AFFINITY if effect is Effect.ADMITS else Verdict.PASSES)
            wait = MAX_WAIT_FOR_SCORES if effect is Effect.RESCORES else MAX_WAIT
            for each in members:
                until = -math.inf if each.recovered else each.since + wait
                if (effect is Effect.BARS or now < until) and not each.is_over(cluster):
                    touched = at_stake & _reach(cluster, each, keys, nodes, apart=apart)
                    if touched.any():
                        found.append(Conflict(each, effect, touched, until))
    return found


def barring(conflicts: Iterable[Conflict]) -> list[Conflict]:
    return [each for each in conflicts if each.effect is Effect.BARS]


def touched_by(conflicts: Iterable[Conflict], node_count: int) -> Bools:
    touched = np.zeros(node_count, np.bool_)
    for conflict in conflicts:
        touched |= conflict.nodes
    return touched


def _effects(cluster: Cluster, pod: Pod, other: Pod) -> Iterator[tuple[Effect, set[str], bool]]:
    """Yield each effect with its topology keys, and whether it falls outside the other pod's domains."""

    def keys(terms: Iterable[Term], target: Pod) -> set[str]:
        return {term.topology_key for term in terms if affinity.term_matches(cluster, term, target)}

    ours, theirs = pod.affinity, other.affinity
    if repelling := keys(ours.required_anti, other) | keys(theirs.required_anti, pod):
        yield Effect.BARS, repelling, False
    if ours.required and all(affinity.term_matches(cluster, term, other) for term in ours.required):
        # The first of a set of pods that require each other may go anywhere, and the second may not.
        first = affinity.would_be_first(cluster, pod)
        yield Effect.BARS if first else Effect.ADMITS, keys(ours.required, other), first
    if scoring := keys(ours.preferred, other) | keys(theirs.required + theirs.preferred, pod):
        yield Effect.RESCORES, scoring, False


def _reach(cluster: Cluster, assumed: AssumedPod, keys: set[str], nodes: Ints, *, apart: bool) -> Bools:
    """Mark the nodes that may share a domain with the assumed pod; or, if apart, that may not share one."""
    reach = np.zeros(len(nodes), np.bool_)
    for key in keys:
        sharing = domain_totals(cluster.nodes.placed(key, assumed.nodes), nodes)
        reach |= sharing < len(assumed.nodes) if apart else sharing > 0
    return reach
