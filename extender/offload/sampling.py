"""Getting a pod to a node that the scheduler's sample missed, by nominating it there.

The scheduler tries a nominated node first. This module only works out the node; `pending` writes it.
"""

from collections.abc import Callable, Mapping
from types import MappingProxyType
from typing import NamedTuple

import numpy as np

from extender.cache.cluster import Cluster
from extender.cache.storage import ints
from extender.kube.incoming import Incoming
from extender.kube.pod import Pod
from extender.model.cycle import MIN_FEASIBLE_NODES
from extender.model.fit.filters import feasible
from extender.offload.placements import Placements
from extender.preempt.room import is_stale
from extender.sources.clock import Clock
from scoring.arrays import Ints

MAX_MISSES = 3  # nominations that fail for a reason which we cannot see, before the pod is left to preempt
SAMPLES_PER_NODE = 3  # other pods move the sample too, so this leaves a given node unseen 5% of the time
# Seconds, on a pod after those misses, or on a node that failed. It is the scheduler's own retry period.
GIVE_UP_FOR = 300

# The filter's `Error`, which becomes the pod's condition.
NOMINATING = "no sampled node fits; kube-reprieve is nominating one that does"
WITHDRAWN = "the node that kube-reprieve nominated does not fit"
RESAMPLING = "no sampled node fits, but another may; trying the next sample"


class Sampling(NamedTuple):
    """What has been tried for a pod that our filter rejected. Times are monotonic."""

    node: str = ""  # where we have nominated it
    nominated_at: float = 0
    failed_nodes: Mapping[str, float] = MappingProxyType({})  # when each failed
    misses: int = 0
    given_up_until: float = 0

    def after_miss(self, now: float, most: int = MAX_MISSES) -> "Sampling":
        if self.misses + 1 < most:
            return self._replace(misses=self.misses + 1)
        return self._replace(misses=0, given_up_until=now + GIVE_UP_FOR)


class Rejection(NamedTuple):
    """What becomes of a pod for which no node of the sample passes."""

    sampling: Sampling
    error: str = ""


class Sampler:
    """Looks beyond the scheduler's sample. It changes nothing."""

    def __init__(
        self, cluster: Cluster, clock: Clock, placements: Placements, is_barred: Callable[[Pod], bool]
    ) -> None:
        """is_barred: whether a pod whose node is unknown keeps this one off every node."""
        self._cluster = cluster
        self._clock = clock
        self._placements = placements
        self._is_barred = is_barred

    def after_rejection(self, sampling: Sampling, incoming: Incoming, sample: Ints) -> Rejection:
        pod = incoming.pod
        nodes = self._cluster.nodes
        if len(sample) == 1 and sample[0] == nodes.rows([pod.nominated_node])[0]:
            return Rejection(sampling)  # the scheduler was trying the nominated node alone, and searches next
        if self.has_preempted(sampling, incoming):
            return Rejection(sampling)
        was_tried = bool(sampling.node) and sampling.node == pod.nominated_node
        sampling = self.withdrawn(sampling, incoming, was_tried=was_tried)
        # With a smaller sample, the scheduler has looked at every node.
        others = self.other_nodes(sampling, incoming, sample) if len(sample) >= MIN_FEASIBLE_NODES else ints()
        if not len(others):
            return Rejection(sampling, WITHDRAWN if was_tried else "")
        # Its claims may rule the node out, and a nomination would reserve room there.
        if not self._cluster.knows_filters_of(pod):
            most = SAMPLES_PER_NODE * len(nodes.records) // len(sample)
            return Rejection(sampling.after_miss(self._clock.monotonic(), most), RESAMPLING)
        return Rejection(self.nominated_among(sampling, incoming, others), NOMINATING)

    def has_preempted(self, sampling: Sampling, incoming: Incoming) -> bool:
        """True if a preemption nominated the pod. Never answer `Error` then: it clears the nomination."""
        pod = incoming.pod
        cluster = self._cluster
        if cluster.expected.preemption_of(pod.uid):
            return True
        if not pod.nominated_node or sampling.node:
            return False
        now = self._clock.wall()
        return cluster.awaits_victims(pod) or not is_stale(cluster, incoming, pod.nominated_node, now)

    def other_nodes(self, sampling: Sampling, incoming: Incoming, sample: Ints) -> Ints:
        """Return the rows of the nodes that fit, other than the sample and those that failed lately."""
        if self._clock.monotonic() < sampling.given_up_until:
            return ints()
        nodes = self._cluster.nodes.all_rows()
        ruled_out = np.append(self._cluster.nodes.rows(list(self._failed_lately(sampling))), sample)
        return self._fitting(incoming, nodes[~np.isin(nodes, ruled_out)])

    def fits_on(self, incoming: Incoming, name: str) -> bool:
        nodes = self._cluster.nodes
        return name in nodes.records and len(self._fitting(incoming, nodes.rows([name]))) > 0

    def nominated_among(self, sampling: Sampling, incoming: Incoming, nodes: Ints) -> Sampling:
        """Pick the pod's favourite of these node rows."""
        best = nodes[self._placements.favourite(incoming, nodes)]
        name = self._cluster.nodes.names.key(best)
        return sampling._replace(node=name, nominated_at=self._clock.monotonic())

    def withdrawn(self, sampling: Sampling, incoming: Incoming, *, was_tried: bool) -> Sampling:
        """Take our nomination back. It is a miss only if the node still seems to fit."""
        node = sampling.node
        now = self._clock.monotonic()
        sampling = sampling._replace(node="")
        if not self.fits_on(incoming, node):
            return sampling
        if was_tried:
            sampling = sampling._replace(failed_nodes=self._failed_lately(sampling) | {node: now})
        return sampling.after_miss(now)

    def _failed_lately(self, sampling: Sampling) -> dict[str, float]:
        oldest = self._clock.monotonic() - GIVE_UP_FOR
        return {name: when for name, when in sampling.failed_nodes.items() if when > oldest}

    def _fitting(self, incoming: Incoming, nodes: Ints) -> Ints:
        return ints() if self._is_barred(incoming.pod) else feasible(self._cluster, incoming, nodes)
