"""Checking that a preemptor is bound on a node that the scheduler did not offer, and so never tried."""

import logging
from collections.abc import Hashable

from extender.kube.incoming import Incoming
from extender.kube.pod import Pod
from extender.pending.replicas import workload_of
from extender.preempt.decision import Decision
from extender.preempt.room import fits_without
from extender.server.handle import Handle

log = logging.getLogger(__name__)

# Seconds for which a workload keeps to offered nodes after a miss. Each new try can cost one set of victims.
DISTRUST_FOR = 3600


class UnofferedNodes:
    """Remembers those replies, and the workloads that must fail a filter which is not modelled."""

    def __init__(self, handle: Handle) -> None:
        self._handle, self._now = handle, handle.clock.monotonic
        self._replies: dict[str, Decision] = {}  # by the preemptor's UID
        self._missed: dict[Hashable, float] = {}  # when, by workload

    def note(self, pod: Pod, decision: Decision) -> None:
        """Take in a reply that names victims on such a node."""
        pending = self._handle.cluster.pending.records
        self._replies = {uid: each for uid, each in self._replies.items() if uid in pending}
        self._replies[pod.uid] = decision._replace(protected={})
        self._handle.metrics.unoffered.inc()

    def may_be_used(self, incoming: Incoming) -> bool:
        """Call this at each of a pod's calls. A call although its room is there is a miss."""
        pod, now = incoming.pod, self._now()
        self._missed = {key: when for key, when in self._missed.items() if now - when < DISTRUST_FOR}
        if (reply := self._replies.get(pod.uid)) and self._has_missed(incoming, reply):
            self._missed[workload_of(pod)] = now
            del self._replies[pod.uid]
            self._handle.metrics.unoffered_misses.inc()
            log.warning(
                "%r was not bound on %r, which the scheduler had not offered, although its victims are gone. "
                "Its workload gets only offered nodes for an hour",
                pod.full_name,
                reply.node,
            )
        return not self._missed or workload_of(pod) not in self._missed

    def _has_missed(self, incoming: Incoming, reply: Decision) -> bool:
        cluster, _, preemptions, *_ = self._handle
        return (
            incoming.pod.uid not in preemptions.current()  # until then, the scheduler may only be behind
            and incoming.pod.uid in cluster.pending.records
            and not any(cluster.pod(victim.uid) for victim in reply.victims)
            and fits_without(cluster, incoming, reply.node, (), preemptions.nominated())
        )
