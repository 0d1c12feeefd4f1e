"""Keeping a node for a preemptor that protections have held back for `reserveAfter`."""

import logging
import math

import numpy as np

from extender.kube.pod import Pod
from extender.pending.waiting import Waiter, Waiting
from extender.pending.writer import PodWriter
from extender.preempt.outlook import Outlook
from extender.server.handle import Handle

log = logging.getLogger(__name__)

# Seconds.
WORTH_MOVING = 60  # a reservation gives up the room that it has gathered only for this much less waiting
RETRY_AFTER = 5  # before the pod is checked again, so that missing RBAC does not flood the log


class Reservations:
    """Chooses and writes those nominations."""

    def __init__(self, handle: Handle, writer: PodWriter, waiting: Waiting) -> None:
        self._nodes, self._clock = handle.cluster.nodes, handle.clock
        self._writer, self._waiting = writer, waiting
        self._changes: list[tuple[Waiter, Pod, str]] = []

    def review(self, waiter: Waiter, pod: Pod, found: Outlook) -> None:
        """Decide on the reservation of a pod that cannot be placed now."""
        if self._waiting.is_due_a_node(waiter):
            node = self._clear_first(waiter, pod, found)
        elif waiter.reserved and not (found.clear <= self._clock.wall()).any():
            node = ""
        else:
            return
        if node == pod.nominated_node:
            waiter.reserved = bool(node)
        elif pod.scheduler in self._waiting.schedulers:  # so a standby leaves it to the leader
            self._changes.append((waiter, pod, node))
            waiter.check_at(self._clock.monotonic())

    async def write_one(self) -> None:
        """Only one in a turn, so that the cache shows it before another pod picks a node."""
        changes, self._changes = self._changes, []
        for waiter, pod, node in changes[:1]:
            if await self._writer.set_nomination(pod, node):
                waiter.reserved = bool(node)
                log.info("the node reserved for %r is now %r", pod.full_name, node or None)
            waiter.check_at(self._clock.monotonic() + RETRY_AFTER)

    def _clear_first(self, waiter: Waiter, pod: Pod, found: Outlook) -> str:
        own = found.nodes == self._nodes.rows([pod.nominated_node])[0]
        # Only an offered node is known to pass the filters that are not modelled.
        offered = np.isin(found.nodes, self._nodes.rows(waiter.offered)) | waiter.any_node
        clear = np.where(own | (offered & ~found.ruled_out), found.clear - WORTH_MOVING * own, math.inf)
        return self._nodes.names.key(found.nodes[clear.argmin()]) if (clear < math.inf).any() else ""
