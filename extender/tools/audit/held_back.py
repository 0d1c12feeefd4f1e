"""The workloads whose next pod stock would make room for, and the policy would not."""

import math
from collections.abc import Iterable, Iterator
from functools import cache

import numpy as np
from typing_extensions import TypedDict

from extender.cache.cluster import Cluster
from extender.kube.incoming import Incoming
from extender.kube.placement import ANYWHERE
from extender.kube.pod import Pod
from extender.kube.schema import timestamp
from extender.policy.model import BuiltIn
from extender.policy.protection_index import ProtectionIndex
from extender.policy.workloads import LEAVING_WITHIN
from extender.preempt.availability import Availability, availability
from extender.preempt.budgets import allowances_of
from extender.preempt.decision import Hold
from extender.tools.audit.workloads import Workload
from extender.tools.specs import Specs
from scoring.arrays import NONE, Bools, Floats, Ints

FIRST_NODES = 16  # that are looked at. Each further look takes four times as many
_NEW = "audit"  # the UID of a pod that does not exist


class HeldBack(TypedDict):
    """A workload whose pod has no place under the policy."""

    workload: str
    priority: int
    pending: bool  # the pod exists. Otherwise it is one more replica
    nodes: list[str]  # for a DaemonSet
    heldBy: list[str]
    heldUntil: str | None  # for a DaemonSet, on the first of those nodes


class Room:
    """Looks for a place for pods, in a cluster that does not change meanwhile."""

    def __init__(self, cluster: Cluster, protections: ProtectionIndex, specs: Specs, now: float) -> None:
        self._cluster, self._protections, self._specs, self._now = cluster, protections, specs, now
        self._nodes = cluster.nodes.all_rows()
        self._rows = np.flatnonzero(cluster.pods.serials)
        self._node_of, self._priority = (
            cluster.pods.nodes_of(self._rows),
            cluster.pods.facts["priority"][self._rows],
        )
        self._ends, self._freed = cache(self._ends_for), cache(self._freed_for)

    def held_back(self, workloads: Iterable[Workload]) -> Iterator[HeldBack]:
        protected = self._protections.protection(self._rows, self._now) != NONE
        protected |= self._under_budgets(math.inf)
        lowest = self._priority[protected].min(initial=2**31)
        for workload in (each for each in workloads if each.may_preempt and each.newest.priority > lowest):
            pod = workload.newest
            if pod.daemon:
                yield from self._daemon_set(workload)
                continue
            incoming = self._specs.another(pod, _NEW) if pod.node else self._specs.incoming(pod)
            if incoming and (hold := self._hold(incoming)).rules:
                yield _entry(workload, not pod.node, [], hold)

    def _daemon_set(self, workload: Workload) -> Iterator[HeldBack]:
        """A running pod's room can be taken while it is replaced. It then needs that much again."""
        waiting = filter(None, map(self._specs.incoming, workload.pending))
        groups = [[each.placement.only_node() for each in waiting], [pod.node for pod in workload.running]]
        if not (incoming := self._specs.another(workload.newest, _NEW)):
            return
        for names, pending in zip(groups, (True, False), strict=True):
            nodes = self._cluster.nodes.rows(list(dict.fromkeys(names)))
            # The pod that it replaces no longer holds their ports.
            pod = incoming.pod if pending else incoming.pod._replace(ports=())
            pinned = incoming._replace(pod=pod, placement=ANYWHERE)
            seen = self._availability(pinned, nodes[nodes != NONE])
            held = seen.nodes[seen.free_at > self._now]
            if (hold := self._availability(pinned, held).hold).rules:
                yield _entry(
                    workload, pending, sorted(map(self._cluster.nodes.names.key, held.tolist())), hold
                )

    def _hold(self, incoming: Incoming) -> Hold:
        """Look at the nodes in the order of their bounds, until none of the rest can be free sooner."""
        nodes, bounds = self._bounds(incoming.pod)
        hold, soonest, first, count = Hold(), math.inf, 0, FIRST_NODES
        while first < len(nodes) and not (hold.rules and soonest <= bounds[first]):
            seen = self._availability(incoming, nodes[first : first + count])
            if (free_at := seen.free_at.min(initial=math.inf)) <= self._now:
                return Hold()
            if free_at < soonest or not hold.rules:
                hold, soonest = seen.hold, free_at
            first, count = first + count, 4 * count
        return hold

    def _bounds(self, pod: Pod) -> tuple[Ints, Floats]:
        """Return the nodes that stock could use, by resources alone, and how soon the policy might."""
        overrides = self._protections.overridable_by(pod)
        possible, open_now = np.ones(len(self._nodes), np.bool_), np.ones(len(self._nodes), np.bool_)
        for resource, amount in pod.requests:
            at_most, at_once = self._freed(pod.priority, overrides, resource)
            possible &= at_most >= amount
            open_now &= at_once >= amount
        bounds = np.where(open_now, -math.inf, self._ends(pod.priority, overrides)[1])[possible]
        order = np.argsort(bounds, kind="stable")
        return self._nodes[possible][order], bounds[order]

    def _ends_for(self, priority: int, overrides: frozenset[str]) -> tuple[Floats, Floats]:
        """Return from when each pod may be evicted, and the first such time still to come on each node."""
        ends = self._protections.ends(self._rows, overrides, self._now)
        if BuiltIn.BUDGET not in overrides:
            ends[self._under_budgets(0)] = math.inf
        ends[self._cluster.pods.facts["due"][self._rows] <= self._now + LEAVING_WITHIN] = 0
        ends[self._priority >= priority] = math.inf
        first, later = np.full(self._cluster.nodes.names.limit, math.inf), ends > self._now
        np.minimum.at(first, self._node_of[later], ends[later])
        return ends, first[self._nodes]

    def _freed_for(self, priority: int, overrides: frozenset[str], resource: str) -> tuple[Floats, Floats]:
        """Return each node's room without its pods of lower priority, and without those that may go now."""
        cluster = self._cluster
        free = (
            cluster.nodes.allocatable_of(resource)[self._nodes]
            - cluster.pods.requested(resource)[self._nodes]
        )
        amounts = cluster.pods.requests.amounts(self._rows, [resource])[:, 0]
        at_most, at_once = (
            free + np.bincount(self._node_of, amounts * going, cluster.nodes.names.limit)[self._nodes]
            for going in (self._priority < priority, self._ends(priority, overrides)[0] <= self._now)
        )
        return at_most, at_once

    def _under_budgets(self, most: float) -> Bools:
        """Mark the pods of the hard PDBs that allow at most this many disruptions."""
        allowances = allowances_of(self._cluster, self._protections)
        tight = allowances.hard & (allowances.allowed <= most)
        start, stop, numbers = allowances.spent_by(self._cluster, self._rows)
        marked = np.zeros(len(self._rows), np.bool_)
        while len(left := np.flatnonzero(start < stop)):
            marked[left] |= tight[numbers[start[left]]]
            start[left] += 1
        return marked

    def _availability(self, incoming: Incoming, nodes: Ints) -> Availability:
        return availability(self._cluster, self._protections, incoming, nodes, self._now)


def _entry(workload: Workload, pending: bool, nodes: list[str], hold: Hold) -> HeldBack:
    return HeldBack(
        workload=workload.name,
        priority=workload.newest.priority,
        pending=pending,
        nodes=nodes,
        heldBy=list(hold.rules),
        heldUntil=timestamp(hold.until) if hold.until else None,
    )
