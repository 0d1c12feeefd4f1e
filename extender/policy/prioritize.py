"""The prioritize verb: the weighted sum of the scorers, from 0 to 10."""

from collections.abc import Sequence

import numpy as np

from extender.cache.cluster import Cluster
from extender.kube.pod import Pod
from extender.policy.model import DEFAULT
from extender.policy.plugins.choice import Scorer
from extender.policy.plugins.views import CandidatesView
from scoring.arrays import NONE, Floats, Ints
from scoring.plugins import Candidates
from scoring.scaling import add_scaled, whole_scores


def prioritize(cluster: Cluster, pod: Pod, nodes: Ints, scorers: Sequence[Scorer] = DEFAULT.scoring) -> Ints:
    """Return a score for each node row; 0 for NONE, a node that the cache does not have."""
    if not len(nodes) or nodes[nodes.argmin()] == NONE:
        scores, known = np.zeros(len(nodes), np.int64), nodes != NONE
        if known.any():
            scores[known] = prioritize(cluster, pod, nodes[known], scorers)
        return scores
    return whole_scores(weighted_sum(CandidatesView(cluster, pod, nodes), scorers))


def weighted_sum(candidates: Candidates, scorers: Sequence[Scorer]) -> Floats:
    """Each scorer adds from 0, for its worst node, to its weight, for its best."""
    total = np.zeros(len(candidates))
    for scorer in scorers:
        if (values := scorer.run(candidates)) is not None:
            add_scaled(values, scorer.weight, total)
    return total
