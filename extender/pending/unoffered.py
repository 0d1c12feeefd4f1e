"""Checking that a preemptor is bound on a node that the scheduler did not offer, and so never tried."""

import logging
from collections.abc import Hashable
from typing import NamedTuple

from extender.cache.cluster import Cluster
from extender.kube.incoming import Incoming
from extender.kube.pod import Pod
from extender.pending.replicas import replica_key
from extender.preempt.room import fits_without

log = logging.getLogger(__name__)

# Seconds for which a workload keeps to offered nodes after a miss. Each new try can cost one set of victims.
KEPT_TO_OFFER_FOR = 3600


class UnofferedReply(NamedTuple):
    """A reply with victims on such a node."""

    node: str
    victims: tuple[str, ...]  # UIDs

    def has_missed(self, cluster: Cluster, incoming: Incoming) -> bool:
        """For a pod that calls again: true if its room is there, so a filter that is not modelled fails."""
        uid = incoming.pod.uid
        return (
            not cluster.expected.preemption_of(uid)  # until that ends, the scheduler may only be behind
            and uid in cluster.pending.records
            and not any(map(cluster.pod, self.victims))
            and fits_without(cluster, incoming, self.node)
        )


class MissedWorkloads:
    """The workloads that keep to offered nodes."""

    def __init__(self) -> None:
        self._until: dict[Hashable, float] = {}  # monotonic

    def add(self, pod: Pod, node: str, now: float) -> None:
        self._until[replica_key(pod)] = now + KEPT_TO_OFFER_FOR
        log.warning(
            "%r was not bound on %r, which the scheduler had not offered, although its victims are gone. "
            "Its workload gets only offered nodes for an hour",
            pod.full_name,
            node,
        )

    def has(self, pod: Pod, now: float) -> bool:
        self._until = {key: until for key, until in self._until.items() if now < until}
        return bool(self._until) and replica_key(pod) in self._until
