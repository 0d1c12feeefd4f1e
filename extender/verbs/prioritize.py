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


def prioritize(
    cluster: Cluster, pod: Pod, names: Sequence[str], scorers: Sequence[Scorer] = DEFAULT.scoring
) -> Ints:
    """A score for each name; 0 for a node that the mirror does not have."""
    rows = cluster.nodes.rows(names)
    known = rows != NONE
    scores = np.zeros(len(rows), np.int64)
    if known.any():
        total = sum(score(cluster, pod, rows[known], scorer) * scorer.weight for scorer in scorers)
        # Rounding down leaves 10 to the best nodes alone. The 1e-9 keeps an exact 7 from becoming 6.999.
        scores[known] = MAX_SCORE * total / sum(scorer.weight for scorer in scorers) + 1e-9
    return scores


def score(cluster: Cluster, pod: Pod, nodes: Ints, scorer: Scorer) -> Floats:
    """One scorer's opinion of these nodes, from 0 to 1."""
    return SCORERS[scorer.name](_Candidates(cluster, pod, nodes))
