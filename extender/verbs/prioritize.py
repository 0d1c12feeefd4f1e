"""The prioritize verb: the weighted mean of the scorers, from 0 to 10."""

from collections.abc import Iterator, Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np

from extender.cluster.mirror import Cluster
from extender.kube.pod import Pod
from extender.policy.model import DEFAULT, Scorer
from extender.verbs import affinity
from scoring.arrays import NONE, Floats, Ints
from scoring.plugins import SCORERS
from scoring.topology import Placed

MAX_SCORE = 10


class _Candidates(NamedTuple):
    cluster: Cluster
    pod: Pod
    nodes: Ints

    def preferences(self) -> Iterator[Placed]:
        cluster, pod = self.cluster, self.pod
        own = affinity.matched_by(cluster, pod.affinity.preferred)
        for key, rows, weights in chain(own, affinity.matching(cluster, cluster.pods.terms.scoring, pod)):
            yield cluster.nodes.placed(key, cluster.pods.nodes_of(rows), weights)


def prioritize(cluster: Cluster, pod: Pod, nodes: Ints, scorers: Sequence[Scorer] = DEFAULT.scoring) -> Ints:
    """A score for each node row; 0 for NONE, a node that the mirror does not have."""
    if not len(nodes) or nodes[nodes.argmin()] == NONE:
        scores, known = np.zeros(len(nodes), np.int64), nodes != NONE
        if known.any():
            scores[known] = prioritize(cluster, pod, nodes[known], scorers)
        return scores
    weights = sum(scorer.weight for scorer in scorers)
    first, *others = (
        score(cluster, pod, nodes, each) * (MAX_SCORE * each.weight / weights) for each in scorers
    )
    # Rounding down leaves 10 to the best nodes alone. The 1e-9 keeps an exact 7 from becoming 6.999.
    return sum(others, first + 1e-9).astype(np.int64)


def score(cluster: Cluster, pod: Pod, nodes: Ints, scorer: Scorer) -> Floats:
    """One scorer's opinion of these nodes, from 0 to 1."""
    return SCORERS[scorer.name](_Candidates(cluster, pod, nodes))
