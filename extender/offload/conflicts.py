"""How placements in flight could change the filter's answer for a pod."""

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

# Seconds for which a flight is worth waiting for.
PATIENCE = 2.0
PATIENCE_FOR_SCORES = 0.05


class Effect(Enum):
    BARS = auto()  # a node that passes could then break a required term
    ADMITS = auto()  # one that fails required affinity could then pass
    RESCORES = auto()


class Conflict(NamedTuple):
    flight: AssumedPod
    effect: Effect
    nodes: Bools

    def is_worth_waiting_for(self, now: float) -> bool:
        return _is_young(self.flight, self.effect, now)


def conflicts_of(
    cluster: Cluster, flights: AssumedPods, pod: Pod, nodes: Ints, verdicts: Ints, now: float
) -> list[Conflict]:
    """nodes: rows. verdicts: the filter's for them, by what the cache shows."""
    found = []
    for other, members in flights.near(pod):
        for effect, keys, apart in _effects(cluster, pod, other):
            at_stake = verdicts == (Verdict.AFFINITY if effect is Effect.ADMITS else Verdict.PASSES)
            for flight in members:
                if (effect is Effect.BARS or _is_young(flight, effect, now)) and not flight.is_over(cluster):
                    touched = at_stake & _reach(cluster, flight, keys, nodes, apart=apart)
                    if touched.any():
                        found.append(Conflict(flight, effect, touched))
    return found


def touched_by(some: Iterable[Conflict], node_count: int) -> Bools:
    touched = np.zeros(node_count, np.bool_)
    for crossing in some:
        touched |= crossing.nodes
    return touched


def _is_young(flight: AssumedPod, effect: Effect, now: float) -> bool:
    patience = PATIENCE_FOR_SCORES if effect is Effect.RESCORES else PATIENCE
    return not flight.inherited and abs(now - flight.started) < patience


def _effects(cluster: Cluster, pod: Pod, other: Pod) -> Iterator[tuple[Effect, set[str], bool]]:
    """Each with its topology keys, and whether it falls on the nodes outside the other pod's domains."""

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


def _reach(cluster: Cluster, flight: AssumedPod, keys: set[str], nodes: Ints, *, apart: bool) -> Bools:
    """The nodes that may share a domain with the pod in flight; or, if apart, that may not share one."""
    reach = np.zeros(len(nodes), np.bool_)
    for key in keys:
        sharing = domain_totals(cluster.nodes.placed(key, flight.nodes), nodes)
        reach |= sharing < len(flight.nodes) if apart else sharing > 0
    return reach
