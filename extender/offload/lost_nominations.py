"""Giving preemptors their nominations back after the extender was down.

The scheduler clears a pod's nomination when a call to the filter fails. So the node is also kept in an
annotation, which outlives this process.
"""

import math
import re

import numpy as np

from extender.kube.incoming import Incoming
from extender.kube.pod import SCHEDULER_ERROR, Pod
from extender.model.fit.filters import feasible
from extender.pending.writer import GIVEN_NODE, NO_NODE, PodWriter
from extender.preempt.pending import HOLD
from extender.preempt.room import is_stale
from extender.server.handle import Handle
from scoring.arrays import Bools, Ints

ROUNDS = 3  # tries to write each nomination
_FAILED_CALL = re.compile("offload/filter|kube-reprieve is not ready")  # in the pod's condition


class LostNominations:
    """Notes each preemptor's node, and restores it before any other pod can be given that room."""

    def __init__(self, handle: Handle, writer: PodWriter) -> None:
        self._handle, self._cluster, self._writer = handle, handle.cluster, writer
        self._noted: dict[str, str] = {}  # the node, by UID
        self._lost: set[str] = set()  # UIDs
        self._restored: list[str] = []  # nodes, whose nominations the scheduler may not have seen yet
        self._restored_at = -math.inf
        handle.cluster.pending_listeners.append(self._look)
        for pod in handle.cluster.pending.records.values():
            self._look(pod)

    def note(self, pod: Pod, node: str) -> None:
        if node not in (self._noted.get(pod.uid), dict(pod.annotations).get(GIVEN_NODE), "", NO_NODE):
            self._noted[pod.uid] = node
            self._handle.tasks.spawn(self._writer.note_node(pod, node))

    def restore(self) -> None:
        if not self._lost:
            return
        pending, preemptions, clock = (
            self._cluster.pending.records,
            self._handle.preemptions,
            self._handle.clock,
        )
        pods = sorted(filter(None, map(pending.get, self._lost)), key=lambda pod: (-pod.priority, pod.uid))
        self._lost, restored = set(), []
        for pod in pods:
            node, incoming = dict(pod.annotations)[GIVEN_NODE], Incoming.of(pod)
            # Its owner can write the annotation too, so it gets no room that it could not have had anyway.
            if incoming and not is_stale(self._cluster, preemptions, incoming, node, clock.wall()):
                restored.append(pod._replace(nominated_node=node))
                preemptions.keep_nominated(restored[-1])
        if restored:
            earlier = self._restored if clock.monotonic() - self._restored_at < HOLD else []
            self._restored, self._restored_at = (
                earlier + [each.nominated_node for each in restored],
                clock.monotonic(),
            )
            self._handle.tasks.spawn(self._nominate(restored))

    def taken(self, incoming: Incoming, nodes: Ints) -> Bools | None:
        """Mark the node rows where the pod fits only in a restored preemptor's room. None: there are none."""
        if self._handle.clock.monotonic() - self._restored_at >= HOLD:
            return None
        restored = self._cluster.nodes.rows(self._restored)
        held = np.isin(nodes, restored[restored >= 0])
        fitting = feasible(self._cluster, incoming, nodes[held], self._handle.preemptions.nominated())
        return held & ~np.isin(nodes, fitting)

    def tidy(self) -> None:
        pending = self._cluster.pending.records
        self._lost &= pending.keys()
        self._noted = {uid: node for uid, node in self._noted.items() if uid in pending}

    def _look(self, pod: Pod) -> None:
        failure = pod.failure
        has_failed = failure and failure.reason == SCHEDULER_ERROR and _FAILED_CALL.search(failure.message)
        if has_failed and not pod.nominated_node and GIVEN_NODE in dict(pod.annotations):
            self._lost.add(pod.uid)
        else:
            self._lost.discard(pod.uid)

    async def _nominate(self, pods: list[Pod]) -> None:
        """Writes take turns with decisions, so in a storm they are slow. The room is held until the last."""
        for _ in range(ROUNDS):
            failed: list[Pod] = []
            for i, pod in enumerate(pods):
                self._handle.preemptions.keep_nominated(*filter(self._is_waiting, failed + pods[i:]))
                self._restored_at, node = self._handle.clock.monotonic(), pod.nominated_node
                if self._is_waiting(pod) and not await self._writer.set_nomination(
                    pod._replace(nominated_node=""), node
                ):
                    failed.append(pod)
            pods = failed

    def _is_waiting(self, pod: Pod) -> bool:
        current = self._cluster.pod(pod.uid)
        return bool(current and not (current.node or current.nominated_node))
