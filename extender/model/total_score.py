"""The scores that decide a pod's node: the scheduler's own, and those of the policy's scorers."""

from collections.abc import Mapping, Sequence

import numpy as np

from extender.cache.cluster import Cluster
from extender.kube.incoming import Incoming
from extender.model.scorers import SCORERS, scores
from extender.model.scoring_config import POD_AFFINITY, STOCK, WEIGHTS, ScoringConfig
from extender.policy.plugins.choice import Scorer
from extender.policy.plugins.views import CandidatesView
from extender.policy.prioritize import weighted_sum
from scoring.arrays import Floats, Ints
from scoring.stock import MAX_NODE_SCORE

DEFAULT_WEIGHT = WEIGHTS[POD_AFFINITY]  # of the extender, whose default scorer stands in for that plugin

Scores = Mapping[str, Ints | Floats]  # by plugin or scorer: its weighted score for each node


def all_scores(
    cluster: Cluster,
    incoming: Incoming,
    nodes: Ints,
    scorers: Sequence[Scorer],
    config: ScoringConfig = STOCK,
    weight: int = DEFAULT_WEIGHT,
) -> Scores:
    """Together the policy's scorers give their best node 100 times `weight`, as prioritize would.

    The scorer `affinity` is InterPodAffinity, so with the default policy the scores are stock's.
    """
    parts: dict[str, Ints | Floats] = {}
    for scorer in scorers:
        if scorer.name != "affinity":
            view = CandidatesView(cluster, incoming.pod, nodes)
            parts[scorer.name] = MAX_NODE_SCORE * weighted_sum(view, [scorer])
        elif (values := SCORERS[POD_AFFINITY](cluster, incoming, nodes, config)) is not None:
            parts[POD_AFFINITY] = values * scorer.weight
    if best := total_of(parts, len(nodes)).max():
        for name, part in parts.items():
            own = config.weights[name] if name == POD_AFFINITY and config.sets_affinity_weight else weight
            parts[name] = part * (MAX_NODE_SCORE * own / best)
    return {**scores(cluster, incoming, nodes, config, but=POD_AFFINITY), **parts}


def total_of(parts: Scores, node_count: int) -> Floats:
    total = np.zeros(node_count)
    for part in parts.values():
        total += part
    return total


def best_of(total: Floats, seed: int) -> int:
    """Return the position of the highest total. `seed` breaks ties."""
    best = (total == total[total.argmax()]).nonzero()[0]
    return int(best[seed % len(best)])
