"""Which workload each bound pod is part of, and what its part there is. Arrays go by pod row."""

from collections.abc import Iterable

import numpy as np

from extender.cache.cluster import Cluster
from extender.cache.storage import Interner, K, ints, with_row
from extender.kube.groups import (
    LEADER_WORKER_SET,
    LEADER_WORKER_SIZE,
    OWNED_BY,
    Group,
    gang_of,
    leader_of,
    led_by,
    named_group,
    values_of,
    whole_number,
)
from extender.kube.pod import GAME_SERVER, Pod
from extender.kube.workload import workload_of
from scoring.arrays import NONE, Ints

_IN_A_MATCH = ("Allocated", "Reserved")  # a GameServer's states


class WorkloadIndex:
    """It belongs to a policy, which can name more gang keys."""

    def __init__(self, cluster: Cluster, gang_keys: Iterable[str]) -> None:
        self.names: Interner[Group | str] = Interner()  # of gangs and of workloads
        # Numbers among those names. The workload is its LeaderWorkerSet, else its gang, else its controller.
        self.workload = ints()
        self.gang = ints()  # or NONE
        self.group = ints()  # its gang, or else the pods that it only has to start with; or NONE
        self.needs_majority = np.zeros(0, np.bool_)
        # How many pods there must be, by the pod's own word: in its StatefulSet, or in its gang. Else 0.
        self.least_size = ints()
        self.works = np.zeros(0, np.bool_)  # what it has done so far is lost with it
        # By the number of a workload: its bound pods that serve, and those of them that are ready.
        self.replicas, self.ready = ints(), ints()
        self._is_replica, self._is_ready = np.zeros(0, np.bool_), np.zeros(0, np.bool_)
        self._cluster, self._gang_keys = cluster, tuple(gang_keys)
        self._leaders: Interner[Group] = Interner()  # the groups that depend on a pod
        self._leader = ints()  # its number among those, or NONE
        self._leading: dict[int, Group] = {}  # by the row of each pod that leads by its labels

    def reserve(self, row: int) -> None:
        self.workload = with_row(self.workload, row, NONE)
        self.gang = with_row(self.gang, row, NONE)
        self.group = with_row(self.group, row, NONE)
        self.needs_majority = with_row(self.needs_majority, row)
        self.least_size = with_row(self.least_size, row)
        self.works = with_row(self.works, row)
        self._is_replica, self._is_ready = with_row(self._is_replica, row), with_row(self._is_ready, row)
        self._leader = with_row(self._leader, row, NONE)

    def set(self, row: int, pod: Pod | None) -> None:
        """Give None for an empty row."""
        workload = gang = starts_with = leader = None
        self._leading.pop(row, None)
        self._count(row, -1)
        if pod:
            values = values_of(pod)
            gang, leader = gang_of(pod, values, self._gang_keys), leader_of(pod, values)
            starts_with = gang or named_group(pod, values)
            workload = gang or workload_of(pod)
            if gang and (name := values.get(LEADER_WORKER_SET)):
                workload = Group(pod.namespace, LEADER_WORKER_SET, name)
            if group := led_by(pod, values):
                self._leading[row] = group
            self.needs_majority[row] = pod.is_stateful and not gang
            if gang:
                self.least_size[row] = whole_number(values.get(LEADER_WORKER_SIZE, ""))
            else:  # a StatefulSet names each pod for its ordinal
                self.least_size[row] = pod.is_stateful and whole_number(pod.name.rpartition("-")[2]) + 1
            self.works[row] = self._is_in_a_match(pod) if pod.is_game_server else not pod.serves
        _renumber(self.names, self.workload, row, workload)
        _renumber(self.names, self.gang, row, gang)
        _renumber(self.names, self.group, row, starts_with)
        _renumber(self._leaders, self._leader, row, leader)
        self.replicas, self.ready = (with_row(each, self.names.limit) for each in (self.replicas, self.ready))
        # A ReplicaSet replaces a terminating pod at once. A StatefulSet waits until it is gone.
        self._is_replica[row] = bool(pod and pod.serves and (pod.due is None or pod.is_stateful))
        self._is_ready[row] = bool(pod and pod.serves and pod.ready and pod.due is None and not pod.disrupted)
        self._count(row, 1)

    def members(self, group: Group) -> Ints:
        """Return the rows of a group's bound pods."""
        number = self.names.ids.get(group)
        return ints() if number is None else np.flatnonzero(self.group == number)

    def ready_without(self, rows: Ints) -> Ints:
        """Return `ready` as it will be once these pods are evicted."""
        if not len(rows := rows[self._is_ready[rows]]):
            return self.ready
        return self.ready - np.bincount(self.workload[rows], minlength=len(self.ready))

    def leaders(self) -> Ints | None:
        """Return the row of the pod that each depends on, or NONE. Return None if no pod depends on any."""
        if not self._leaders.ids:
            return None
        by_labels = {group: row for row, group in self._leading.items()}
        rows = np.full(self._leaders.limit + 1, NONE)  # NONE picks the last item
        for group, number in self._leaders.ids.items():
            rows[number] = self._owner_of(group) if group.key == OWNED_BY else by_labels.get(group, NONE)
        return rows[self._leader]

    def _owner_of(self, group: Group) -> int:
        """As for the garbage collector, an owner in another namespace is none."""
        pods = self._cluster.pods
        row = pods.rows.get(group.value, NONE)
        return row if row != NONE and pods.records[row].namespace == group.namespace else NONE

    def _count(self, row: int, sign: int) -> None:
        if self._is_replica[row]:
            self.replicas[self.workload[row]] += sign
            self.ready[self.workload[row]] += sign * self._is_ready[row]

    def _is_in_a_match(self, pod: Pod) -> bool:
        """The pod does not say. Its GameServer is known only if an `ownerState` rule names that state."""
        states = self._cluster.owners.values(pod, GAME_SERVER, ("status", "state"))
        return any(state and state.text in _IN_A_MATCH for state in states)


def _renumber(names: Interner[K], numbers: Ints, row: int, name: K | None) -> None:
    old = int(numbers[row])
    if name is not None or old != NONE:
        numbers[row] = NONE if name is None else names.acquire(name)
    if old != NONE:
        names.release(old)
