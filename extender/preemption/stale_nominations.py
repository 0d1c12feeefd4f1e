"""Clearing nominations that lead nowhere.

A nomination reserves room on its node, keeps node autoscalers from acting on the pod, and can keep the pod
from preempting again. The scheduler clears none after an empty reply, or for a victim that is stuck.
"""

import logging

from extender.kube.incoming import Incoming
from extender.kube.placement import read_placement
from extender.kube.pod import Pod
from extender.runtime.handle import Handle
from extender.runtime.pod_writer import PodWriter
from extender.verbs.preempt.decision import Decision
from extender.verbs.preempt.room import is_stale, waiting_on_stuck_pods

log = logging.getLogger(__name__)

RETRY_AFTER = 10  # seconds before a failed write is tried again, so that missing RBAC does not flood the log


class StaleNominations:
    """Finds and clears the nominations of pods that were refused, or that wait for a stuck victim."""

    def __init__(self, handle: Handle, writer: PodWriter) -> None:
        self._cluster, self._preemptions = handle.cluster, handle.preemptions
        self._writer, self._clock = writer, handle.clock
        # The scheduler names that have called us. The pods of others are not ours to change.
        self._schedulers: set[str] = set()
        # By UID.
        self._calls: dict[str, tuple[Incoming, bool]] = {}  # the last call, and whether it was refused
        self._failed: dict[str, float] = {}  # when
        self._suspects: set[str] = set()

    def note(self, incoming: Incoming, decision: Decision) -> None:
        self._schedulers.add(incoming.pod.scheduler)
        self._calls[incoming.pod.uid] = incoming, not decision.victims

    def stale(self) -> list[Pod]:
        """Return the pods that were stale at the last look too. One look may be halfway through a change."""
        pending, now = self._cluster.pending, self._clock.monotonic()
        self._calls = {uid: call for uid, call in self._calls.items() if uid in pending.records}
        self._failed = {uid: when for uid, when in self._failed.items() if now - when < RETRY_AFTER}
        stuck = waiting_on_stuck_pods(self._cluster, self._clock.wall())
        uids = {pod.uid for pod in stuck if pod.scheduler in self._schedulers}
        uids |= {uid for uid, (_, refused) in self._calls.items() if refused and uid in pending.nominated}
        suspects = {uid for uid in uids - self._failed.keys() if self._is_stale(pending.nominated[uid])}
        pods = (pending.nominated[uid] for uid in sorted(suspects & self._suspects))
        self._suspects = suspects
        # One on each node: the others there may be stale only because of it.
        return list({pod.nominated_node: pod for pod in pods}.values())

    async def clear(self, pod: Pod) -> None:
        if self._cluster.pod(pod.uid) != pod or not self._is_stale(pod):
            return
        self._suspects.discard(pod.uid)
        if await self._writer.set_nomination(pod, ""):
            log.info("cleared the nomination of %r to %r", pod.full_name, pod.nominated_node)
            await self._writer.wake(pod)  # before 1.33, clearing brings no retry
        else:
            self._failed[pod.uid] = self._clock.monotonic()

    def _is_stale(self, pod: Pod) -> bool:
        if pod.uid in self._calls:
            incoming, _ = self._calls[pod.uid]
        else:  # nominated before we started, so its tolerations and spread constraints are not known
            incoming = Incoming(pod, True, read_placement({"tolerations": [{"operator": "Exists"}]}), ())
        return is_stale(self._cluster, self._preemptions, incoming, pod.nominated_node, self._clock.wall())
