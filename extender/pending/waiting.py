"""The preemptors that are not bound yet, and why each one waits."""

import math
import re
from dataclasses import dataclass
from functools import lru_cache

from typing_extensions import TypedDict

from extender.kube.pod import Failure, Pod
from extender.kube.schema import timestamp
from extender.pending.brake import Brake
from extender.pending.releases import Releases
from extender.preempt.decision import Decision, Hold, Outcome
from extender.preempt.offer import LEAST_SAMPLE, Offer
from extender.server.handle import Handle

SAMPLES_PER_NODE = 3  # each offer starts at a random node, so this leaves a given one unseen 5% of the time
# Seconds.
FIRST_CHECK = 1  # after a call: the scheduler's shortest backoff
FIRST_WAKE_GAP = 1  # it doubles at each wake of one pod, for as long as they are in vain
UNSEEN_FOR = 60  # a caller that the cache still lacks by then is not a real pod

# What DefaultPreemption says when an extender's reply was empty, or the call failed. It never does otherwise.
_FAILED = re.compile(r'/preempt(\?\S*)?": |failed preempt(\?\S*)? with extender')
_REFUSED = re.compile(f"no candidate node for preemption|{_FAILED.pattern}")


@dataclass(slots=True)
class Waiter:
    """An unbound preemptor. Times are monotonic."""

    failure: Failure | None  # its condition at the last look
    next_check: float
    called: float = -math.inf
    outcome: Outcome | None = None  # of its last call; None if that was not answered by this process
    room_made: bool = False  # it only waits for its siblings
    offered: tuple[str, ...] = ()  # the nodes of the last call that was held back
    only_offered: bool = False  # the others seem to fail a filter that is not modelled
    any_node: bool = (
        False  # all its filters are modelled, so it can have victims on a node that was not offered
    )
    samples: float = 0  # how many more offers may be drawn at once, for one that has such a node
    uncounted: frozenset[str] = frozenset()  # its resources that the scheduler does not count
    hold: Hold = Hold()  # noqa: RUF009 (it cannot change)
    held_since: float = math.inf
    reserved: bool = False  # its nomination is there to keep a node until the protections end
    # For waking it.
    check_gap: float = FIRST_CHECK
    is_routine: bool = False  # the next check is expected to find nothing
    releases_seen: int = 0
    placeable_since: float = math.inf
    woken: float = -math.inf
    wake_gap: float = FIRST_WAKE_GAP

    @property
    def was_refused(self) -> bool:
        return self.outcome not in (None, Outcome.EVICT)

    def check_at(self, when: float, *, is_routine: bool = False) -> None:
        self.next_check, self.is_routine = when, is_routine

    def note_wake(self, now: float) -> None:
        self.woken, self.samples = now, self.samples - 1
        self.wake_gap *= 1 if self.samples > 0 else 2

    def note_hold(self, hold: Hold, now: float) -> None:
        self.hold, self.held_since = hold, min(self.held_since, now if hold.rules else math.inf)


class HeldBack(TypedDict):
    """An entry of /held-back."""

    pod: str
    priority: int
    heldBy: list[str]
    heldUntil: str | None
    heldByBudgets: list[str]
    nominatedNode: str


class Waiting:
    """Each pod that has called us or was refused before we started, until it is bound or gone."""

    def __init__(self, handle: Handle) -> None:
        self.by_uid: dict[str, Waiter] = {}
        self.schedulers: set[str] = set()  # the names that have called us
        self.last_call = -math.inf  # of any pod
        self.brake = Brake(handle.cluster, handle.clock.monotonic)
        self.releases = Releases(handle)
        self._handle, self._cluster, self._now = handle, handle.cluster, handle.clock.monotonic
        handle.metrics.held_back_pods.set_function(lambda: len(self._held_back()))

    def note(self, pod: Pod, offer: Offer, decision: Decision) -> None:
        """Take in a reply."""
        self.schedulers.add(pod.scheduler)
        self.brake.note(pod, decision.victims)
        waiter, now = self.by_uid.get(pod.uid) or self._add(pod), self._now()
        self.last_call, waiter.only_offered = now, False
        waiter.uncounted |= decision.uncounted
        if decision.hold.rules:
            nodes = self._cluster.nodes.records  # its strings are shared, where the request's are not
            waiter.offered = tuple(nodes[name].name for name in offer if name in nodes)
            waiter.any_node, was_woken = decision.all_nodes, waiter.woken > -math.inf
            is_modelled = self._cluster.volumes.can_place(pod) and not decision.uncounted
            waiter.only_offered = len(offer) < LEAST_SAMPLE and (was_woken or not is_modelled)
            if len(offer) >= LEAST_SAMPLE and not (decision.all_nodes or was_woken):
                waiter.samples = SAMPLES_PER_NODE * len(nodes) / len(offer)
        if decision.victims:
            waiter.reserved, waiter.placeable_since, waiter.wake_gap = False, math.inf, FIRST_WAKE_GAP
        waiter.called, waiter.outcome, waiter.releases_seen = now, decision.outcome, self.releases.count
        waiter.room_made = decision.outcome is Outcome.AWAITING_SIBLINGS and bool(decision.node)
        waiter.note_hold(decision.hold, now)
        waiter.check_gap = FIRST_CHECK
        waiter.check_at(
            now + FIRST_CHECK, is_routine=decision.outcome in (Outcome.HELD_BACK, Outcome.NO_VICTIMS)
        )

    async def tidy(self) -> None:
        """Forget the pods that are settled, and add those whose condition shows a refusal."""
        pending, now = self._cluster.pending.records, self._now()
        for uid, waiter in list(self.by_uid.items()):
            pod = pending.get(uid)
            if pod is None and (self._cluster.is_settled(uid) or now - waiter.called > UNSEEN_FOR):
                self.forget(uid)
            elif pod and waiter.outcome is None and not _shows_a_refusal(pod.failure):
                self.forget(uid)  # the scheduler has moved on without us
            elif pod and pod.failure != waiter.failure:
                waiter.failure = pod.failure
                if pod.failure and _FAILED.search(pod.failure.message):  # so we missed an offer
                    waiter.only_offered = False
                    waiter.check_at(now + FIRST_CHECK)
        for pod in () if self._handle.policy.is_shadow else pending.values():
            if pod.uid not in self.by_uid and _shows_a_refusal(pod.failure):
                self._add(pod)

    def forget(self, uid: str) -> None:
        del self.by_uid[uid]
        self.brake.forget(uid)

    def is_due_a_node(self, waiter: Waiter) -> bool:
        """True if the pod is held back, and has been for `reserveAfter`."""
        after = self._handle.policy.loaded.policy.preemption.reserve_after
        return bool(waiter.hold.rules) and self._now() - waiter.held_since >= after

    def held_back(self) -> list[HeldBack]:
        """Return the pods that a protection holds back now, the highest priority first."""
        return [
            HeldBack(
                pod=pod.full_name,
                priority=pod.priority,
                heldBy=list(hold.rules),
                heldUntil=timestamp(hold.until) if hold.until else None,
                heldByBudgets=list(hold.budgets),
                nominatedNode=pod.nominated_node,
            )
            for pod, hold in sorted(
                self._held_back(), key=lambda each: (-each[0].priority, each[0].full_name)
            )
        ]

    def _held_back(self) -> list[tuple[Pod, Hold]]:
        pending = self._cluster.pending.records
        return [
            (pending[uid], each.hold)
            for uid, each in self.by_uid.items()
            if each.hold.rules and uid in pending and uid not in self._cluster.assumed
        ]

    def _add(self, pod: Pod) -> Waiter:
        waiter = self.by_uid[pod.uid] = Waiter(pod.failure, self._now())
        if (
            _shows_a_refusal(pod.failure) and pod.created is not None
        ):  # a restart must not start its wait anew
            waiter.held_since = self._now() - (self._handle.clock.wall() - pod.created)
        return waiter


@lru_cache(maxsize=1024)
def _shows_a_refusal(failure: Failure | None) -> bool:
    return failure is not None and _REFUSED.search(failure.message) is not None
