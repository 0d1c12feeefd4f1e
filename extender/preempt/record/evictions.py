"""Whom the scheduler really preempts in shadow mode. A decision foretells that; the watch shows it."""

import logging
from collections import deque
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import orjson

from extender.kube.pod import Pod
from extender.kube.schema import timestamp
from extender.kube.workload import workload_of
from extender.preempt.offer import Offer
from extender.preempt.pending import PendingPreemptions
from extender.preempt.record.losses import Losses
from extender.preempt.record.report import Eviction, Preemptor
from extender.server.handle import Handle
from extender.server.logs import EVICTION_PREFIX
from scoring.arrays import NONE

log = logging.getLogger(__name__)

MAX_EVICTIONS = 25_000  # five for each decision that is kept
MAX_OFFERED = 200_000  # victims in the offers that are kept: some seconds of a burst on a large cluster
# Seconds. The scheduler marks a victim, deletes it and nominates the preemptor, in calls of their own.
SETTLE = 1
GIVE_UP = 120  # if it has not deleted a marked pod by then, it failed to


class _Offered(NamedTuple):
    """An offer for which a decision was recorded."""

    preemptor: Pod
    offer: Offer
    size: int


class _Marked(NamedTuple):
    """A pod that the scheduler has marked, and is about to delete."""

    entry: Eviction
    seen: float  # monotonic
    preemptors: list[Pod]  # those whose offer held it, oldest first


class Evictions:
    """Logs each preempted pod, and keeps the recent ones for /decisions."""

    def __init__(self, handle: Handle, has_kernels: Callable[[], bool]) -> None:
        self._handle, self._has_kernels = handle, has_kernels
        self._offers: deque[_Offered] = deque()
        self._offered = 0
        self._marked: dict[str, _Marked] = {}  # by UID
        self.lines: deque[bytes] = deque(maxlen=MAX_EVICTIONS)  # JSON, oldest first
        handle.cluster.preemption_listeners.append(self._note)

    def offered(self, preemptor: Pod, offer: Offer) -> None:
        size = len(offer) + sum(map(len, offer.values())) + 10  # the preemptor takes as much as ten victims
        self._offers.append(_Offered(preemptor, offer, size))
        self._offered += size
        while self._offered > MAX_OFFERED and len(self._offers) > 1:
            self._offered -= self._offers.popleft().size

    async def write_settled(self) -> None:
        now = self._handle.clock.monotonic()
        for uid, (entry, seen, preemptors) in list(self._marked.items()):
            if now >= seen + SETTLE and self._handle.cluster.is_going(uid):
                entry["preemptor"] = self._likeliest(preemptors, entry["node"])
                self.lines.append(line := orjson.dumps(entry))
                log.info("%s%s", EVICTION_PREFIX, line.decode(), extra={"eviction": entry})
            elif now < seen + GIVE_UP:
                continue
            del self._marked[uid]

    def _note(self, victim: Pod, scheduler: str) -> None:
        """The cache still has the pod as it ran, which is the last chance to see what it loses."""
        cluster, policy, clock = self._handle.cluster, self._handle.policy, self._handle.clock
        if not policy.is_shadow:
            return
        preemptors = [
            each.preemptor for each in self._offers if victim.uid in each.offer.get(victim.node, ())
        ]
        rule, loss, now = NONE, None, clock.wall()
        if self._has_kernels():
            rule = policy.protections.protection(np.array([cluster.pods.rows[victim.uid]]), now)[0]
            preemptor = preemptors[-1] if preemptors else Pod("", "", "")
            # With no pending preemptions, or a forecast that named this pod would count it as down already.
            losses = Losses(cluster, policy.protections, PendingPreemptions(cluster), now)
            loss = losses.of(preemptor, [victim])[victim.uid]
        entry = Eviction(
            version=1,
            time=timestamp(now, "milliseconds"),
            pod=victim.full_name,
            uid=victim.uid,
            workload=workload_of(victim),
            priority=victim.priority,
            node=victim.node,
            scheduler=scheduler,
            decided=bool(preemptors),
            preemptor=None,
            rule=None if rule == NONE else str(policy.protections.names[rule]),
            loss=loss,
        )
        self._marked[victim.uid] = _Marked(entry, clock.monotonic(), preemptors)

    def _likeliest(self, preemptors: list[Pod], node: str) -> Preemptor | None:
        """In a burst many were offered the same victim. It went for one that has the node now."""
        distinct = {each.uid: each for each in preemptors}
        current = filter(None, map(self._handle.cluster.pod, reversed(distinct)))
        there = (each for each in current if node in (each.node, each.nominated_node))
        pod = next(there, preemptors[0] if len(distinct) == 1 else None)
        return pod and Preemptor(pod=pod.full_name, uid=pod.uid)
