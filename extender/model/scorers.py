"""The table of the scheduler's score plugins. Offload, explain and the simulator share it."""

from collections import Counter
from collections.abc import Callable, Sequence
from enum import StrEnum

import numpy as np

from extender.cache import affinity
from extender.cache.cluster import Cluster
from extender.cache.storage import ints
from extender.kube.incoming import Incoming
from extender.kube.kinds import FOR_SCORING
from extender.kube.resources import PODS
from extender.model import scoring_config as plugins
from extender.model.scoring_config import ScoringConfig
from extender.model.soft_spread import spread_scores
from scoring import stock
from scoring.arrays import Ints, IntTable

# Minor versions of Kubernetes.
OLDEST, NEWEST = 30, 35  # from 1.36, BalancedAllocation scores the change in balance
SCORES_SIDECARS = 32  # NodeResourcesFit counts those of running pods, from this one on
SKIPS_BEST_EFFORT = 33  # BalancedAllocation does, from this one on
SCORES_DEVICES = 35
_CORE = ("cpu", "memory", "ephemeral-storage")

# It is given node rows. It returns 0 to 100 for each, or None where the scheduler skips the plugin.
Plugin = Callable[[Cluster, Incoming, Ints, ScoringConfig], Ints | None]


class Unmodelled(StrEnum):
    """Why the scheduler's score for a pod cannot be worked out."""

    CONFIG = "config"
    VERSION = "version"
    DEVICES = "resource-claims"
    SELECTORS = "selectors"  # Services or controllers are not listed yet, or may not be


def unmodelled(cluster: Cluster, incoming: Incoming, config: ScoringConfig) -> Unmodelled | None:
    if config.unmodelled:
        return Unmodelled.CONFIG
    if not OLDEST <= config.minor_version <= NEWEST:
        return Unmodelled.VERSION
    if incoming.pod.has_devices and config.minor_version >= SCORES_DEVICES:
        return Unmodelled.DEVICES
    has_own = incoming.spread or incoming.soft_spread
    is_spread_by_default = config.weights[plugins.SPREAD] and config.default_spread and not has_own
    if is_spread_by_default and not FOR_SCORING.isdisjoint(cluster.unavailable):
        return Unmodelled.SELECTORS
    return None


def scores(
    cluster: Cluster, incoming: Incoming, nodes: Ints, config: ScoringConfig, but: str = ""
) -> dict[str, Ints]:
    """Return each plugin's weighted scores. Scores are relative, so `nodes` must be all that are feasible."""
    found = {}
    for name, plugin in SCORERS.items():
        weight = 0 if name == but else config.weights[name]
        if weight and (values := plugin(cluster, incoming, nodes, config)) is not None:
            found[name] = values if weight == 1 else values * weight
    return found


def _taints(cluster: Cluster, incoming: Incoming, nodes: Ints, _: ScoringConfig) -> Ints:
    if not cluster.nodes.softly_tainted:
        return np.full(len(nodes), stock.MAX_NODE_SCORE)
    untolerated = cluster.placements.matcher().soft_taints(incoming.placement)
    return stock.MAX_NODE_SCORE - stock.share_of_highest(untolerated, nodes)


def _node_affinity(cluster: Cluster, incoming: Incoming, nodes: Ints, _: ScoringConfig) -> Ints | None:
    if not incoming.placement.preferred:
        return None
    return stock.share_of_highest(cluster.placements.matcher().preferred(incoming.placement), nodes)


def _fit(cluster: Cluster, incoming: Incoming, nodes: Ints, config: ScoringConfig) -> Ints:
    names, weights = zip(*config.fit_resources, strict=True)
    used, allocatable = _usage(cluster, incoming, nodes, names)
    defaults = dict(incoming.pod.default_requests)
    for row, name in enumerate(names):
        if name in ("cpu", "memory"):
            used[row] += cluster.pods.added_in_scores("default_requests", name)[nodes] + defaults.get(name, 0)
            if config.minor_version < SCORES_SIDECARS:
                used[row] += cluster.pods.added_in_scores("sidecar_correction", name)[nodes]
    return stock.fit(used, allocatable, ints(weights), config.strategy, np.array(config.shape))


def _balance(cluster: Cluster, incoming: Incoming, nodes: Ints, config: ScoringConfig) -> Ints | None:
    is_best_effort = dict(incoming.pod.requests).keys().isdisjoint(config.balanced_resources)
    if is_best_effort and config.minor_version >= SKIPS_BEST_EFFORT:
        return None
    return stock.balance(*_usage(cluster, incoming, nodes, config.balanced_resources))


def _usage(
    cluster: Cluster, incoming: Incoming, nodes: Ints, names: Sequence[str]
) -> tuple[IntTable, IntTable]:
    """Return (resources, N) what is requested with the pod, and what is allocatable.

    Both are 0 for what the scheduler leaves out: pod slots, and other resources that the pod does not want.
    """
    requests = dict(incoming.pod.requests)
    used, allocatable = np.zeros((2, len(names), len(nodes)), np.int64)
    for row, name in enumerate(names):
        if name in _CORE or (name in requests and name != PODS):
            used[row] = cluster.pods.requested(name)[nodes] + requests.get(name, 0)
            allocatable[row] = cluster.nodes.allocatable_of(name)[nodes]
    return used, allocatable


def _pod_affinity(cluster: Cluster, incoming: Incoming, nodes: Ints, config: ScoringConfig) -> Ints | None:
    if config.ignores_others_preferences and not incoming.pod.affinity.preferred:
        return None
    sums = affinity.attraction(cluster, incoming.pod, nodes, config.hard_affinity_weight)
    return stock.lowest_to_highest(sums)


def _images(cluster: Cluster, incoming: Incoming, nodes: Ints, _: ScoringConfig) -> Ints:
    images, present = cluster.nodes.images(), np.zeros(len(nodes), np.int64)
    most = stock.LARGE_IMAGE * len(incoming.images)  # a kubelet can report any size, and the sum must fit
    for name, containers in Counter(incoming.images).items():
        size, count = images.size_and_count(name)
        if size > 0:
            scaled = int(size * (count / len(cluster.nodes.records)))
            present += min(containers * scaled, most) * images.on(name, nodes)
    return stock.image_locality(present, len(incoming.images) or 1)


SCORERS: dict[str, Plugin] = {
    plugins.TAINTS: _taints,
    plugins.NODE_AFFINITY: _node_affinity,
    plugins.FIT: _fit,
    plugins.SPREAD: spread_scores,
    plugins.POD_AFFINITY: _pod_affinity,
    plugins.BALANCE: _balance,
    plugins.IMAGES: _images,
}
