"""The prioritize verb: the weighted mean of the scorers, from 0 to 10."""

from collections.abc import Iterator, Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np

from extender.cluster.mirror import Cluster
from extender.kube.pod import Pod
from extender.verbs import affinity
from scoring.arrays import NONE, Ints
from scoring.plugins import SCORERS
from scoring.plugins.api import Scorer
from scoring.topology import Placed

MAX_SCORE = 10
DEFAULT_SCORERS = ((SCORERS["affinity"], 1),)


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
    cluster: Cluster, pod: Pod, names: Sequence[str], scorers: Sequence[tuple[Scorer, int]] = DEFAULT_SCORERS
) -> Ints:
    """A score for each name; 0 for a node that the mirror does not have. scorers: each with its weight."""
    rows = cluster.nodes.rows(names)
    known = rows != NONE
    scores = np.zeros(len(rows), np.int64)
    if known.any():
        candidates = _Candidates(cluster, pod, rows[known])
        total = sum(scorer(candidates) * weight for scorer, weight in scorers)
        # Rounding down leaves 10 to the best nodes alone. The 1e-9 keeps an exact 7 from becoming 6.999.
        scores[known] = MAX_SCORE * total / sum(weight for _, weight in scorers) + 1e-9
    return scores
