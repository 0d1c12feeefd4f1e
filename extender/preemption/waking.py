"""Looking again at waiting preemptors: waking those that could now be placed, and reserving nodes."""

import logging
import math
from collections import Counter
from collections.abc import Hashable

import numpy as np

from extender.kube.incoming import Incoming
from extender.kube.pod import Pod
from extender.preemption.releases import Releases
from extender.preemption.waiting import FIRST_CHECK, FIRST_WAKE_GAP, Waiter, Waiting
from extender.runtime.handle import Handle
from extender.runtime.pod_writer import PodWriter
from extender.verbs.preempt.decision import Outcome
from extender.verbs.preempt.outlook import Outlook, outlook
from extender.verbs.preempt.room import only_awaits_siblings
from scoring.arrays import Ints

log = logging.getLogger(__name__)

WAKES_PER_TURN = 10
# Seconds.
TIME_PER_TURN = 0.05  # a tenth of the time between turns. Pods that it does not reach come first in the next
# Between checks of every node. They only catch what neither the scheduler nor `Releases` has noticed.
LAST_CHECK = 30
LAST_CHECK_IF_NOMINATED = 5  # it keeps others from its room meanwhile
# The scheduler's longest backoff. A nominated pod gives up its room for a moment when it is woken, and it
# must then be ahead of the lower-priority pods in the queue.
BACKOFF = 10
WORTH_MOVING = 60  # a reservation gives up the room that it has gathered only for this much less waiting

# Controllers give each replica its own value of these.
_OWN_LABELS = {
    "statefulset.kubernetes.io/pod-name",
    "apps.kubernetes.io/pod-index",
    "batch.kubernetes.io/job-completion-index",
}


class Waker:
    """The periodic task for waiting preemptors."""

    def __init__(self, handle: Handle, writer: PodWriter, waiting: Waiting) -> None:
        self._handle, self._cluster, self._now = handle, handle.cluster, handle.clock.monotonic
        self._writer, self._waiting, self._releases = writer, waiting, Releases(handle)

    async def turn(self) -> None:
        if self._handle.policy.is_shadow:
            await self._let_go()
        elif self._waiting.by_uid:
            self._releases.look()
            wakes, nominations = self._check_some()
            # One in a turn, so that the cache shows it before another pod picks a node.
            for waiter, pod, node in nominations[:1]:
                await self._reserve(waiter, pod, node)
            for pod in wakes:
                await self._writer.retry(pod)

    async def _let_go(self) -> None:
        """After a switch to shadow mode, no protection holds, so each refused pod is woken once."""
        for uid, waiter in list(self._waiting.by_uid.items())[:WAKES_PER_TURN]:
            self._waiting.forget(uid)
            if waiter.hold.rules and (pod := self._cluster.pending.records.get(uid)):
                await self._writer.retry(pod)

    def _check_some(self) -> tuple[list[Pod], list[tuple[Waiter, Pod, str]]]:
        """Return the pods to wake, and the nominations to change. Replicas share one outlook."""
        started, releases = self._now(), self._releases.count
        outlooks: dict[Hashable, Outlook] = {}
        wakes: list[Pod] = []
        nominations: list[tuple[Waiter, Pod, str]] = []
        woken = self._recently_woken()
        for waiter, incoming in self._due():
            pod, replicas = incoming.pod, _replicas_of(incoming.pod)
            if self._now() - started > TIME_PER_TURN or len(wakes) >= WAKES_PER_TURN:
                break
            seen, waiter.releases_seen = waiter.releases_seen, releases
            if started < waiter.next_check:
                if (replicas, seen) not in outlooks:
                    outlooks[replicas, seen] = self._outlook(incoming, self._releases.nodes_since(seen))
                if not (outlooks[replicas, seen].clear <= self._handle.clock.wall()).any():
                    continue
            if replicas not in outlooks:
                outlooks[replicas] = self._outlook(incoming, self._cluster.nodes.all_rows())
            found = outlooks[replicas]
            self._note_check(waiter, pod, found)

            if rooms := self._rooms(waiter, incoming, found):
                waiter.placeable_since = min(waiter.placeable_since, started)
                waiter.next_check = self._may_wake_at(waiter, pod)
                if waiter.next_check <= started and woken[replicas] < rooms:
                    waiter.woken, waiter.wake_gap = started, waiter.wake_gap * 2
                    woken[replicas] += 1
                    wakes.append(pod)
                continue
            waiter.placeable_since, waiter.wake_gap = math.inf, FIRST_WAKE_GAP
            if (node := self._reservation(waiter, pod, found)) is not None:
                if node == pod.nominated_node:
                    waiter.reserved = bool(node)
                else:
                    nominations.append((waiter, pod, node))
                    waiter.next_check = started
        return wakes, nominations

    def _due(self) -> list[tuple[Waiter, Incoming]]:
        """Return the pods that have a release or their next check to attend to, in the order to do so."""
        now, count, preempting = self._now(), self._releases.count, self._handle.preemptions.current()
        due = [
            (waiter, incoming)
            for uid, waiter in self._waiting.by_uid.items()
            if (waiter.releases_seen < count or waiter.next_check <= now)
            and uid not in preempting
            and (pod := self._cluster.pending.records.get(uid))
            and pod.due is None
            and (incoming := Incoming.of(pod))
            and incoming.may_preempt
        ]

        def order(each: tuple[Waiter, Incoming]) -> tuple[int, float]:
            seen = each[0].releases_seen
            return seen, -each[1].pod.priority if seen < count else each[0].next_check

        return sorted(due, key=order)

    def _recently_woken(self) -> Counter[Hashable]:
        """Count the replicas that were woken and have yet to call. Each is about to take one node's room."""
        now, pending = self._now(), self._cluster.pending.records
        return Counter(
            _replicas_of(pending[uid])
            for uid, waiter in self._waiting.by_uid.items()
            if waiter.called < waiter.woken > now - BACKOFF and uid in pending
        )

    def _outlook(self, incoming: Incoming, nodes: Ints) -> Outlook:
        cluster, policy, preemptions, *_ = self._handle
        return outlook(cluster, policy.protections, preemptions, incoming, nodes, self._handle.clock.wall())

    def _note_check(self, waiter: Waiter, pod: Pod, found: Outlook) -> None:
        now, waiter.hold = self._now(), found.hold
        if found.hold.rules:
            waiter.held_since = min(waiter.held_since, now)
        waiter.check_gap = min(
            2 * waiter.check_gap, LAST_CHECK_IF_NOMINATED if pod.nominated_node else LAST_CHECK
        )
        gap = waiter.check_gap
        if waiter.outcome is Outcome.AWAITING_SIBLINGS and not waiter.hold.rules:
            gap = FIRST_CHECK if pod.nominated_node else 0  # a sibling's binding brings it no retry
        reserve_at = waiter.held_since + self._handle.policy.loaded.policy.preemption.reserve_after
        soon = (reserve_at - now, self._waiting.brake.seconds_left(pod))
        waiter.next_check = now + min([gap, *(seconds for seconds in soon if seconds > 0)])

    def _rooms(self, waiter: Waiter, incoming: Incoming, found: Outlook) -> int:
        """Return on how many nodes the pod would be placed, or given victims, if it were tried now."""
        pod, preemptions, now = incoming.pod, self._handle.preemptions, self._handle.clock.wall()
        if found.fits.any():
            return int(found.fits.sum())
        clear = found.clear <= now
        is_on_its_way = self._cluster.awaits_victims(pod) and not (waiter.reserved or waiter.outcome is None)
        if not clear.any() or is_on_its_way or self._waiting.brake.seconds_left(pod):
            return 0
        rooms = int((clear & ~found.ruled_out).sum())
        if not rooms or only_awaits_siblings(self._cluster, preemptions, incoming, now):
            return 0 if preemptions.sibling_waits.may_go_on(pod, preemptions.nominated()) else rooms or 1
        return rooms

    def _may_wake_at(self, waiter: Waiter, pod: Pod) -> float:
        at = waiter.woken + waiter.wake_gap / 2
        if not pod.nominated_node:
            return at
        # One whose victims have gone is nearly always being bound, and may have been tried without a call.
        was_held = waiter.reserved or waiter.outcome is None
        return max(at, (waiter.called if was_held else waiter.placeable_since) + BACKOFF)

    def _reservation(self, waiter: Waiter, pod: Pod, found: Outlook) -> str | None:
        """Return the node to keep for the pod, or "" for none. None: its nomination is not our business."""
        if not self._waiting.is_due_a_node(waiter):
            if (found.clear <= self._handle.clock.wall()).any() or not waiter.reserved:
                return None
            return ""
        own = found.nodes == self._cluster.nodes.rows([pod.nominated_node])[0]
        # Only an offered node is known to pass the filters that are not modelled.
        offered = np.isin(found.nodes, np.flatnonzero(() if waiter.offered is None else waiter.offered))
        clear = np.where(own | (offered & ~found.ruled_out), found.clear - WORTH_MOVING * own, math.inf)
        if not (clear < math.inf).any():
            return ""
        return self._cluster.nodes.names.key(found.nodes[clear.argmin()])

    async def _reserve(self, waiter: Waiter, pod: Pod, node: str) -> None:
        if await self._writer.set_nomination(pod, node):
            waiter.reserved = bool(node)
            log.info("the node reserved for %r is now %r", pod.full_name, node or None)
        waiter.next_check = self._now() + LAST_CHECK_IF_NOMINATED


def _replicas_of(pod: Pod) -> Hashable:
    """Return a key that is equal for pods with the same outlook."""
    labels = tuple(label for label in pod.labels if label[0] not in _OWN_LABELS)
    alone = pod.uid if pod.nominated_node else ""
    return (
        pod.namespace,
        pod.priority,
        pod.requests,
        pod.ports,
        pod.affinity,
        labels,
        repr(pod.constraints),
        alone,
    )
