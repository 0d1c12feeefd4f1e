"""Clearing nominations that lead nowhere.

A nomination reserves room on its node, keeps node autoscalers from acting on the pod, and can keep the pod
from preempting again. The scheduler clears none after an empty reply, or for a victim that is stuck.
"""

import logging

from extender.kube.incoming import Incoming
from extender.kube.pod import Pod
from extender.pending.waiting import Waiting
from extender.pending.writer import NO_NODE, PodWriter
from extender.preempt.room import is_stale, waiting_on_stuck_pods
from extender.server.handle import Handle

log = logging.getLogger(__name__)

RETRY_AFTER = 10  # seconds before a failed write is tried again, so that missing RBAC does not flood the log


class StaleNominations:
    """Finds and clears the nominations of pods that were refused, or that wait for a stuck victim."""

    def __init__(self, handle: Handle, writer: PodWriter, waiting: Waiting) -> None:
        self._cluster, self._preemptions = handle.cluster, handle.preemptions
        self._writer, self._clock, self._waiting = writer, handle.clock, waiting
        # By UID.
        self._failed: dict[str, float] = {}  # when
        self._suspects: set[str] = set()

    async def clear_some(self) -> None:
        for pod in self._stale():
            if self._cluster.pod(pod.uid) != pod or not self._is_stale(pod):
                continue
            self._suspects.discard(pod.uid)
            if await self._writer.set_nomination(pod, ""):
                log.info("cleared the nomination of %r to %r", pod.full_name, pod.nominated_node)
                await self._writer.annotate(pod)  # before 1.33, clearing brings no retry
            else:
                self._failed[pod.uid] = self._clock.monotonic()

    def _stale(self) -> list[Pod]:
        """Return the pods that were stale at the last look too. One look may be halfway through a change."""
        nominated, now = self._cluster.pending.nominated, self._clock.monotonic()
        self._failed = {uid: when for uid, when in self._failed.items() if now - when < RETRY_AFTER}
        stuck = {pod.uid for pod in waiting_on_stuck_pods(self._cluster, self._clock.wall())}
        uids = {uid for uid, pod in nominated.items() if self._is_suspect(pod, uid in stuck)}
        suspects = {uid for uid in uids - self._failed.keys() if self._is_stale(nominated[uid])}
        pods = (nominated[uid] for uid in sorted(suspects & self._suspects))
        self._suspects = suspects
        # One on each node: the others there may be stale only because of it.
        return list({pod.nominated_node: pod for pod in pods}.values())

    def _is_suspect(self, pod: Pod, has_stuck_pod: bool) -> bool:
        if pod.nominated_node == NO_NODE:  # a wake was cut short
            return True
        if waiter := self._waiting.by_uid.get(pod.uid):
            if waiter.room_made or waiter.reserved or self._waiting.is_due_a_node(waiter):
                return False  # `Waker` looks after these
            if waiter.was_refused:
                return True
        return has_stuck_pod and pod.scheduler in self._waiting.schedulers  # others' are not ours to change

    def _is_stale(self, pod: Pod) -> bool:
        incoming, now = Incoming.of(pod), self._clock.wall()
        if incoming and (waiter := self._waiting.by_uid.get(pod.uid)):
            incoming = incoming.ignoring(waiter.uncounted)
        return bool(
            incoming and is_stale(self._cluster, self._preemptions, incoming, pod.nominated_node, now)
        )
