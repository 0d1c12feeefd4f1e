"""Checking on waiting preemptors, and waking those that could now be placed."""

import math
from collections import Counter
from collections.abc import Hashable, Iterable, Iterator

import numpy as np

from extender.kube.incoming import Incoming
from extender.kube.pod import Pod
from extender.pending.replicas import workload_of
from extender.pending.reserving import Reservations
from extender.pending.waiting import FIRST_CHECK, FIRST_WAKE_GAP, Waiter, Waiting
from extender.pending.writer import PodWriter
from extender.preempt.decision import Hold, Outcome
from extender.preempt.outlook import Outlook, outlook
from extender.preempt.room import STUCK_AFTER, has_room_but_for_spread, only_awaits_siblings
from extender.server.handle import Handle

WAKES_PER_TURN = 10
# Seconds.
TIME_PER_PASS = 0.04  # so the two passes take a sixth of the time between turns, at most
# Between checks of every node. They only catch what neither the scheduler nor `Releases` has noticed.
LAST_CHECK = 30
LAST_CHECK_IF_NOMINATED = 5  # it keeps others from its room meanwhile
# The scheduler's longest backoff. A nominated pod gives up its room for a moment when it is woken, and it
# must then be ahead of the lower-priority pods in the queue.
BACKOFF = 10
LEADER_FIRST = 3  # for a pod that has not called us: we may be a standby, and the leader knows more

_Entry = tuple[Waiter, Incoming]


class Waker:
    """The periodic task for waiting preemptors."""

    def __init__(self, handle: Handle, writer: PodWriter, waiting: Waiting) -> None:
        self._handle, self._cluster, self._now = handle, handle.cluster, handle.clock.monotonic
        self._writer, self._waiting, self._releases = writer, waiting, waiting.releases
        self._reservations = Reservations(handle, writer, waiting)
        # For one turn.
        self._outlooks: dict[Hashable, Outlook] = {}
        self._woken: Counter[Hashable] = Counter()  # the replicas that were woken, and have yet to call
        self._to_wake: list[tuple[Waiter, Pod]] = []

    async def turn(self) -> None:
        if self._handle.policy.is_shadow or not self._waiting.by_uid:
            self._releases.look_away()
            await self._let_go()
            return
        self._releases.look()
        self._check_some()
        await self._reservations.write_one()
        for waiter, pod in self._to_wake:
            if not await self._writer.retry(pod):  # the API server may soon be back
                waiter.wake_gap = min(waiter.wake_gap, BACKOFF)

    async def _let_go(self) -> None:
        """After a switch to shadow mode nothing is refused, so each pod that was is woken once."""
        for uid, waiter in list(self._waiting.by_uid.items())[:WAKES_PER_TURN]:
            self._waiting.forget(uid)
            is_kept = waiter.hold.rules or (waiter.was_refused and not waiter.room_made)
            if is_kept and (pod := self._cluster.pending.records.get(uid)):
                await self._writer.retry(pod)

    def _check_some(self) -> None:
        """Check the nodes that have had a release, for every pod. Then make the checks that are due."""
        now, count, entries = self._now(), self._releases.count, list(self._entries())
        self._outlooks, self._to_wake = {}, []
        self._woken = Counter(
            _replicas_of(incoming.pod)
            for waiter, incoming in entries
            if waiter.woken > max(waiter.called, now - BACKOFF)
        )
        behind = [each for each in entries if each[0].releases_seen < count]
        for waiter, incoming in self._in_time(
            sorted(behind, key=lambda e: (e[0].releases_seen, -e[1].pod.priority))
        ):
            found, waiter.releases_seen = self._outlook(waiter, incoming, waiter.releases_seen), count
            if (found.clear <= self._handle.clock.wall()).any():
                self._check(waiter, incoming)
        due = [each for each in entries if each[0].next_check <= now and each[0].woken < now]
        for waiter, incoming in self._in_time(sorted(due, key=lambda e: (e[0].is_routine, e[0].next_check))):
            self._check(waiter, incoming)

    def _entries(self) -> Iterator[_Entry]:
        preempting = self._handle.preemptions.current().keys() | self._cluster.assumed.keys()
        for uid, waiter in self._waiting.by_uid.items():
            pod = self._cluster.pending.records.get(uid)
            incoming = Incoming.of(pod) if pod and pod.due is None and uid not in preempting else None
            if incoming and incoming.may_preempt:
                yield waiter, incoming.ignoring(waiter.uncounted)

    def _in_time(self, entries: Iterable[_Entry]) -> Iterator[_Entry]:
        """Those that are not reached come first in the next turn."""
        until = self._now() + TIME_PER_PASS
        for entry in entries:
            if self._now() > until or len(self._to_wake) >= WAKES_PER_TURN:
                return
            yield entry

    def _outlook(self, waiter: Waiter, incoming: Incoming, since: int | None = None) -> Outlook:
        """On every node, or on those that have had a release since this count. Replicas share one."""
        cluster, policy, preemptions, _, clock, *_ = self._handle
        only = (*waiter.offered, incoming.pod.nominated_node) if waiter.only_offered else None
        if (key := (_replicas_of(incoming.pod), since, only)) not in self._outlooks:
            nodes = cluster.nodes.all_rows() if since is None else self._releases.nodes_since(since)
            nodes = nodes if only is None else np.intersect1d(nodes, cluster.nodes.rows(only))
            self._outlooks[key] = outlook(
                cluster, policy.protections, preemptions, incoming, nodes, clock.wall()
            )
        return self._outlooks[key]

    def _check(self, waiter: Waiter, incoming: Incoming) -> None:
        """Bring the pod's state up to date, and wake it or review its reservation."""
        cluster, _, preemptions, _, clock, *_ = self._handle
        pod, now = incoming.pod, self._now()
        waiter.check_gap = min(
            2 * waiter.check_gap, LAST_CHECK_IF_NOMINATED if pod.nominated_node else LAST_CHECK
        )
        waiter.check_at(now + waiter.check_gap, is_routine=True)
        if cluster.awaits_victims(pod, due_after=clock.wall() - STUCK_AFTER):  # their going brings a retry
            if has_room_but_for_spread(cluster, preemptions, incoming, clock.wall()):
                waiter.hold = Hold()
                return
            if not waiter.reserved:
                return

        found = self._outlook(waiter, incoming)
        waiter.note_hold(found.hold, now)
        waiter.room_made = only_awaits_siblings(cluster, preemptions, incoming, clock.wall())
        if rooms := self._rooms(waiter, pod, found):
            waiter.placeable_since = min(waiter.placeable_since, now)
            waiter.check_at(self._may_wake_at(waiter, pod))
            if waiter.next_check <= now and self._woken[replicas := _replicas_of(pod)] < rooms:
                waiter.note_wake(now)
                self._woken[replicas] += 1
                self._to_wake.append((waiter, pod))
            return

        waiter.placeable_since, waiter.wake_gap = math.inf, FIRST_WAKE_GAP
        reserve_in = waiter.held_since + self._handle.policy.loaded.policy.preemption.reserve_after - now
        for seconds in (reserve_in, self._waiting.brake.seconds_left(pod)):
            if 0 < seconds < waiter.next_check - now:
                waiter.check_at(now + seconds)
        if waiter.outcome is Outcome.AWAITING_SIBLINGS and not found.hold.rules and len(found.nodes):
            # A sibling's binding brings no retry for a pod that lacked only room.
            waiter.check_at(now + (FIRST_CHECK if pod.nominated_node else 0))
        self._reservations.review(waiter, pod, found)

    def _rooms(self, waiter: Waiter, pod: Pod, found: Outlook) -> int:
        """Return on how many nodes the pod would be placed, or given victims, if it were tried now.

        As a call would, this starts the pod's wait for its siblings.
        """
        preemptions, clear = self._handle.preemptions, found.clear <= self._handle.clock.wall()
        if found.fits.any():
            return int(found.fits.sum())
        if not clear.any() or self._waiting.brake.seconds_left(pod):
            return 0
        if not waiter.room_made and (open_ := clear & ~found.ruled_out).any():
            return int(open_.sum())
        return 0 if preemptions.sibling_waits.may_go_on(pod, preemptions.nominated()) else int(clear.sum())

    def _may_wake_at(self, waiter: Waiter, pod: Pod) -> float:
        at = waiter.placeable_since
        if pod.nominated_node and waiter.reserved and waiter.outcome:
            at = waiter.called + BACKOFF
        elif pod.nominated_node:
            # One whose victims have gone is nearly always about to be bound. It may have been tried without
            # a call, or be in the queue behind the pods that are calling.
            at = max(at, self._waiting.last_call) + BACKOFF
        return max(at + (0 if waiter.outcome else LEADER_FIRST), waiter.woken + waiter.wake_gap)


def _replicas_of(pod: Pod) -> Hashable:
    """Return a key that is equal for pods with the same outlook."""
    return workload_of(pod), pod.claims, pod.disks, pod.uid if pod.nominated_node else ""
