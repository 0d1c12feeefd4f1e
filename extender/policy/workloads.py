"""The state of every workload at one moment: what is down already, and what would stop with each pod."""

from collections import Counter
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np

from extender.cache.cluster import Cluster
from extender.cache.storage import ints
from extender.policy.protection_index import ProtectionIndex
from scoring.arrays import NONE, Bools, Floats, Ints

# A pod whose grace period ends within this many seconds costs nothing to name. That is four times the default
# grace period, and a preemptor should not wait much longer for a free victim.
LEAVING_WITHIN = 120
# Seconds past its grace period, after which a pod is never named. A healthy kubelet needs a moment.
OVERDUE_AFTER = 5


class Services(NamedTuple):
    """The service of each of some pods. Only pods that serve are counted."""

    replicas: Ints  # bound or pending
    ready: Ints
    outage_at: Ints  # how many of the ready ones it takes for an outage; 0 if none is ready


class Step(NamedTuple):
    """What one victim adds to those before it."""

    stopped: Ints  # the rows of the pods that stop with it. Its own is one, unless it had stopped already
    # How many of its workload's ready pods are lost, without it and with it.
    lost_before: int
    lost: int


class Workloads:
    """Arrays go by pod row. Each is made on first use, so the cache must not change meanwhile."""

    def __init__(self, cluster: Cluster, protections: ProtectionIndex, now: float) -> None:
        protections.catch_up()
        self.cluster, self.now = cluster, now
        self.inputs, self._index = protections.cost_inputs, protections.workloads
        self._facts, self._size = cluster.pods.facts, len(cluster.pods.serials)
        self._exists = cluster.pods.serials > 0
        rows = cluster.pods.rows
        self._victims = ints(
            rows[uid] for uid in cluster.expected.victims() if uid in rows
        )  # of recent replies

    @cached_property
    def evicted(self) -> Bools:
        """Mark the pods that are being preempted or evicted, other than stuck ones."""
        evicted: Bools = self._facts["disrupted"] & self._exists
        evicted[evicted] = self._facts["due"][evicted] >= self.now - OVERDUE_AFTER
        evicted[self._victims] = True
        return evicted

    @cached_property
    def staying(self) -> Bools:
        """Mark the pods that are neither terminating nor about to be."""
        staying: Bools = self._exists & (self._facts["due"] == np.inf) & ~self.evicted
        return staying

    @cached_property
    def _stalled(self) -> Ints:
        """The rows of the pods whose gang serves, and lacks a ready member. None of them can answer."""
        index = self._index
        rows = np.flatnonzero((index.gang[: self._size] != NONE) & self._facts["serves"])
        _, gang, members = np.unique(index.gang[rows], return_inverse=True, return_counts=True)
        ready = np.bincount(gang, self.staying[rows] & self._facts["ready"][rows])
        stalled: Ints = rows[ready[gang] < np.maximum(members[gang], index.least_size[rows])]
        return stalled

    @cached_property
    def serving(self) -> Bools:
        """Mark the ready pods of services."""
        serving: Bools = self.staying & self._facts["ready"] & self._facts["serves"]
        serving[self._stalled] = False
        return serving

    @cached_property
    def _replicas(self) -> Ints:
        """By the number of a workload."""
        index, pending = self._index, self.cluster.pending.replicas
        replicas = index.replicas.copy()
        for name in pending.keys() & index.names.ids.keys():
            replicas[index.names.ids[name]] += pending[name]
        # A StatefulSet makes its pods again one at a time, so some may not exist. An ordinal far above their
        # number says nothing, since ordinals need not start at 0.
        rows = np.flatnonzero(index.needs_majority[: self._size] & self._exists)
        rows = rows[index.least_size[rows] <= 2 * replicas[index.workload[rows]]]
        np.maximum.at(replicas, index.workload[rows], index.least_size[rows])
        return replicas

    @cached_property
    def _ready(self) -> Ints:
        """By the number of a workload."""
        return self._index.ready_without(np.union1d(self._victims, self._stalled))

    def services(self, rows: Ints) -> Services:
        workload, serves = self._index.workload[rows], self._facts["serves"][rows]
        replicas, ready = self._replicas[workload] * serves, self._ready[workload] * serves
        to_spare = ready - (replicas // 2 + 1)
        has_majority = self._index.needs_majority[rows] & (to_spare >= 0)
        return Services(replicas, ready, np.where(has_majority, to_spare + 1, ready))

    @cached_property
    def gang(self) -> Ints | None:
        """The number of each pod's gang, or NONE. It is None if there are no gangs.

        A gang with a member that is being evicted is broken already. It may live on without that member, so
        its other pods count as single pods.
        """
        gang = self._index.gang[: self._size]
        if gang.max(initial=NONE) == NONE:
            return None
        is_whole = np.ones(self._index.names.limit + 1, np.bool_)
        is_whole[gang[self.evicted]] = False
        return np.where(is_whole[gang] & self.staying, gang, NONE)

    @cached_property
    def leader(self) -> Ints | None:
        """The row of the pod that each depends on, or NONE. It is None if no pod depends on another."""
        if (leader := self._index.leaders()) is None:
            return None
        leader = leader[: self._size]
        is_other = leader != np.arange(self._size)
        return np.where(self.staying & self.staying[leader] & is_other, leader, NONE)

    def workload_of(self, rows: Ints) -> Ints:
        """Return a number for each pod's workload. One that only works for a leader is in the leader's."""
        if self.leader is not None:
            is_led = (self.leader[rows] != NONE) & ~self._facts["serves"][rows]
            is_led &= self._index.gang[rows] == NONE
            rows = np.where(is_led, self.leader[rows], rows)
        return self._index.workload[rows]

    def work_seconds(self, rows: Ints) -> Floats:
        is_lost = self._index.works[rows] & (self._facts["due"][rows] == np.inf)
        return np.where(is_lost, self.inputs.since_checkpoint(rows, self.now), 0)

    def gang_sizes(self, rows: Ints) -> Ints:
        if self.gang is None:
            return np.ones(len(rows), np.int64)
        gang = self._index.gang[: self._size]
        sizes = np.bincount(gang[self._facts["due"] == np.inf] + 1, minlength=self._index.names.limit + 1)
        return np.where(gang[rows] == NONE, 1, sizes[gang[rows] + 1].clip(min=1))

    @cached_property
    def dependents(self) -> Ints:
        """How many pods depend on each."""
        if self.leader is None:
            return np.zeros(self._size, np.int64)
        return np.bincount(self.leader[self.leader != NONE], minlength=self._size)

    def stops_others(self, rows: Ints) -> Bools:
        """Mark the pods that are in a gang, or have dependents."""
        leads = np.zeros(len(rows), np.bool_) if self.leader is None else self.dependents[rows] > 0
        return leads if self.gang is None else leads | (self.gang[rows] != NONE)

    def is_stopping(self, rows: Ints) -> Bools:
        """Mark those of these staying pods whose leader, or a member of whose gang, is being evicted."""
        is_stopping = np.zeros(len(rows), np.bool_)
        if self.gang is not None:
            is_stopping |= self.gang[rows] != self._index.gang[rows]
        if (leader := self._index.leaders()) is not None:
            is_stopping |= self.evicted[leader[rows]] & (leader[rows] != NONE)
        return is_stopping

    def stopped_with(self, rows: Ints) -> Ints:
        """Return the rows of the other pods that stop if these do: their gangs, and all their dependents."""
        if not self.stops_others(rows).any():
            return ints()
        stops = np.zeros(self._size + 1, np.bool_)  # NONE picks the last item
        stops[rows] = True
        if self.gang is not None:
            is_hit = np.zeros(self._index.names.limit + 1, np.bool_)
            is_hit[self.gang[rows]], is_hit[NONE] = True, False
            stops[:-1] |= is_hit[self.gang]
        if self.leader is not None:
            stops[:-1] |= stops[self.leader]
        stops[rows] = False
        return np.flatnonzero(stops)

    def in_turn(self, victims: Iterable[int], *, alone: bool = False) -> Iterator[Step]:
        """Yield a step for each of these rows. alone: no pod stops with another."""
        stopped: set[int] = set()
        lost: Counter[int] = Counter()  # ready pods, by workload
        for row in victims:
            others = () if alone else self.stopped_with(ints([row])).tolist()
            more = ints(each for each in (row, *others) if each not in stopped)
            [workload] = self.workload_of(ints([row])).tolist()
            lost_before = lost[workload]
            stopped.update(more.tolist())
            lost.update(self.workload_of(more[self.serving[more]]).tolist())
            yield Step(more, lost_before, lost[workload])
