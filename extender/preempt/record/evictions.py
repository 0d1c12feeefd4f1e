"""Whom the scheduler really preempts in shadow mode. A decision foretells that; the watch shows it."""

import logging
from collections import deque
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import orjson

from extender.cache.cluster import Cluster
from extender.kube.pod import Pod
from extender.kube.schema import timestamp
from extender.kube.workload import workload_of
from extender.model.default_preemption import Offer
from extender.policy.reload import PolicyFile
from extender.preempt.record.losses import Losses
from extender.preempt.record.report import EVICTION_PREFIX, Eviction, Preemptor
from extender.sources.clock import Clock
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

    def __init__(
        self, cluster: Cluster, policy: PolicyFile, clock: Clock, has_kernels: Callable[[], bool]
    ) -> None:
        self._cluster = cluster
        self._policy = policy
        self._clock = clock
        self._has_kernels = has_kernels
        self._offers: deque[_Offered] = deque()
        self._offered = 0
        self._marked: dict[str, _Marked] = {}  # by UID
        self.lines: deque[bytes] = deque(maxlen=MAX_EVICTIONS)  # JSON, oldest first
        cluster.preemption_listeners.append(self._note)

    def offered(self, preemptor: Pod, offer: Offer) -> None:
        size = len(offer) + sum(map(len, offer.values())) + 10  # the preemptor takes as much as ten victims
        self._offers.append(_Offered(preemptor, offer, size))
        self._offered += size
        while self._offered > MAX_OFFERED and len(self._offers) > 1:
            self._offered -= self._offers.popleft().size

    async def write_settled(self) -> None:
        now = self._clock.monotonic()
        for uid, (entry, seen, preemptors) in list(self._marked.items()):
            if now >= seen + SETTLE and self._cluster.is_going(uid):
                entry["preemptor"] = self._likeliest(preemptors, entry["node"])
                self.lines.append(line := orjson.dumps(entry))
                log.info("%s%s", EVICTION_PREFIX, line.decode(), extra={"eviction": entry})
            elif now < seen + GIVE_UP:
                continue
            del self._marked[uid]

    def _note(self, victim: Pod, scheduler: str) -> None:
        """The cache still has the pod as it ran, which is the last chance to see what it loses."""
        if not self._policy.is_shadow:
            return
        preemptors = [
            each.preemptor for each in self._offers if victim.uid in each.offer.get(victim.node, ())
        ]
        protections = self._policy.protections
        now = self._clock.wall()
        rule = NONE
        loss = None
        if self._has_kernels():
            rule = protections.protection(np.array([self._cluster.pods.rows[victim.uid]]), now)[0]
            preemptor = preemptors[-1] if preemptors else Pod("", "", "")
            # A forecast that named this pod would count it as down already.
            with self._cluster.expected.without_preemptions():
                loss = Losses(self._cluster, protections, now).of(preemptor, [victim])[victim.uid]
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
            rule=None if rule == NONE else str(protections.names[rule]),
            loss=loss,
        )
        self._marked[victim.uid] = _Marked(entry, self._clock.monotonic(), preemptors)

    def _likeliest(self, preemptors: list[Pod], node: str) -> Preemptor | None:
        """In a burst many were offered the same victim. It went for one that has the node now."""
        distinct = {each.uid: each for each in preemptors}
        current = filter(None, map(self._cluster.pod, reversed(distinct)))
        there = (each for each in current if node in (each.node, each.nominated_node))
        pod = next(there, preemptors[0] if len(distinct) == 1 else None)
        return pod and Preemptor(pod=pod.full_name, uid=pod.uid)
