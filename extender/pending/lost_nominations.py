"""Giving preemptors their nominations back after the extender was down.

The scheduler clears a pod's nomination when a call to offload's filter fails. So the node is also kept in an
annotation, which outlives this process.
"""

from dataclasses import replace

from extender.cache.cluster import Cluster
from extender.kube.pod import Pod
from extender.offload.filter import Offload
from extender.pending.conditions import lost_node
from extender.pending.machine import Machine
from extender.pending.waiter import State, Waiter
from extender.pending.writer import GIVEN_NODE, NO_NODE, PodWriter
from extender.sources.clock import Clock
from extender.sources.tasks import Tasks


class LostNominations:
    """Notes each preemptor's node, and restores it before any other pod can be given that room."""

    def __init__(
        self,
        cluster: Cluster,
        clock: Clock,
        tasks: Tasks,
        offload: Offload,
        machine: Machine,
        writer: PodWriter,
    ) -> None:
        self._cluster = cluster
        self._clock = clock
        self._tasks = tasks
        self._offload = offload
        self._machine = machine
        self._writer = writer
        self._lost = {uid for uid, pod in cluster.pending.records.items() if lost_node(pod)}
        cluster.pending_listeners.append(self._look)

    def note(self, pod: Pod, node: str) -> None:
        waiter = self._machine.waiters.get(pod.uid)
        if node in (waiter and waiter.noted_node, dict(pod.annotations).get(GIVEN_NODE), NO_NODE):
            return
        if waiter:
            self._machine.waiters[pod.uid] = replace(waiter, noted_node=node)
        self._tasks.spawn(self._writer.note_node(pod, node))

    def restore(self) -> None:
        """Call this before each answer of the profile. A standby gets no calls, so it restores nothing."""
        if not self._lost:
            return
        waiters = self._machine.waiters
        pods = sorted(filter(None, map(self._cluster.pending.records.get, self._lost)), key=_importance)
        self._lost.clear()
        for pod in pods:
            waiter = waiters.get(pod.uid) or Waiter.of(pod, self._clock.monotonic(), self._clock.wall())
            waiters[pod.uid] = replace(waiter, state=State.NOMINATION_LOST, sampling=None)
        self._tasks.spawn(self._machine.write(self._machine.check_now(pod.uid for pod in pods)))

    def tidy(self) -> None:
        self._lost &= self._cluster.pending.records.keys()

    def _look(self, pod: Pod) -> None:
        if lost_node(pod):
            self._lost.add(pod.uid)
        else:
            self._lost.discard(pod.uid)
        # From 1.35 a pod that waits to be bound is nominated too.
        is_preemptor = pod.nominated_node and pod.uid not in self._offload.assumed.by_uid
        if is_preemptor and pod.scheduler in self._offload.schedulers:
            self.note(pod, pod.nominated_node)


def _importance(pod: Pod) -> tuple[int, str]:
    return -pod.priority, pod.uid
