"""What `next_step` is given, and what it returns."""

from collections import Counter
from collections.abc import Container, Hashable, Iterable
from contextlib import nullcontext
from dataclasses import dataclass, field
from enum import Enum, auto
from functools import cached_property
from typing import NamedTuple

import numpy as np

from extender.cache.cluster import Cluster
from extender.cache.expected import ExpectedPlan
from extender.kube.incoming import Incoming
from extender.kube.pod import Pod
from extender.offload.sampling import Sampler
from extender.pending.ended_protections import EndedProtections
from extender.pending.replicas import replica_key
from extender.pending.waiter import Waiter
from extender.policy.protection_index import ProtectionIndex
from extender.policy.workloads import Workloads
from extender.preempt.availability import Availability, availability
from extender.preempt.decision import Decision
from extender.preempt.gang.answer import refusal
from extender.preempt.gang.members import gang_of_preemptor, named_by
from extender.preempt.room import nodes_with_stuck_pods

SCHEDULER_BACKOFF = 10  # seconds: its longest, by default. A pod that was woken has been tried by then


class Trigger(Enum):
    """Why a pod is looked at."""

    TURN = auto()  # each pod gets a quick look at each turn of the periodic task
    PROTECTION_ENDED = auto()
    CHECK_DUE = auto()
    SUSPECT_NOMINATION = auto()


class Action(Enum):
    """What is done for a pod."""

    WAIT = auto()  # until the record's `next_check`
    WAKE = auto()  # make the scheduler try it again
    ANNOTATE = auto()  # the same in one write, which is enough if our filter rejected it
    NOMINATE = auto()
    CLEAR = auto()  # its nomination
    FORGET = auto()


class Step(NamedTuple):
    """An action, and the pod's record once that is done."""

    action: Action
    waiter: Waiter
    node: str = ""  # for NOMINATE
    then_annotate: bool = False  # for NOMINATE and CLEAR, which may bring no retry by themselves


@dataclass
class Context:
    """The cache, the policy and the time, for steps that are worked out together, with no await between."""

    cluster: Cluster
    protections: ProtectionIndex
    now: float  # monotonic
    wall: float
    schedulers: Container[str]  # the names that have called preempt. A standby has none
    last_call: float  # of any pod; monotonic
    ended: EndedProtections
    sampler: Sampler
    waiters: Iterable[Waiter]
    wakes: int = 0  # among these steps
    _availability: dict[Hashable, Availability] = field(default_factory=dict)
    _refusals: dict[Hashable, Decision | None] = field(default_factory=dict)

    @property
    def is_shadow(self) -> bool:
        return self.protections.policy.preemption.mode == "shadow"

    def waits_on_stuck_pod(self, pod: Pod) -> bool:
        """The pods of other schedulers are left out, since they are not ours to change."""
        return pod.scheduler in self.schedulers and pod.nominated_node in self._nodes_with_stuck_pods

    def availability(self, waiter: Waiter, incoming: Incoming, since: int | None = None) -> Availability:
        """On every node, or on those where a protection has ended since this count. Replicas share one."""
        only = (*waiter.offered.nodes, incoming.pod.nominated_node) if waiter.offered.only_these else None
        # A filter plugin can tell replicas apart, by their names or annotations.
        rejections = tuple(each.tobytes() for each in self.cluster.rejections(incoming.pod).values())
        key = _alike(incoming.pod), rejections, since, only
        if key not in self._availability:
            nodes = self.cluster.nodes.all_rows() if since is None else self.ended.nodes_since(since)
            if only is not None:
                nodes = np.intersect1d(nodes, self.cluster.nodes.rows(only))
            named = named_by(self.cluster, self.protections, incoming.pod)
            # The room that is held for its gang is its own.
            with self.cluster.expected.showing(ExpectedPlan(named.group)) if named else nullcontext():
                found = availability(self.cluster, self.protections, incoming, nodes, self.wall)
            self._availability[key] = found
        return self._availability[key]

    def refusal_of_gang(self, waiter: Waiter, incoming: Incoming) -> Decision | None:
        """Return what a call would get, if the pod's gang is not ready to start. Members share one."""
        named = named_by(self.cluster, self.protections, incoming.pod)
        if named is None:
            return None
        key = named.group, waiter.uncounted
        if key not in self._refusals:
            gang = gang_of_preemptor(self.cluster, self.protections, incoming)
            workloads = Workloads(self.cluster, self.protections, self.wall)
            failed_at = waiter.failed_at(incoming.pod, self.wall)
            found = gang and refusal(workloads, self.protections, gang.ignoring(waiter.uncounted), failed_at)
            self._refusals[key] = found or None
        return self._refusals[key]

    def is_planned_for(self, pod: Pod) -> bool:
        return pod.uid in self._nominees

    def woken_replicas(self, pod: Pod) -> int:
        """Return how many pods like this one were woken, and have yet to call."""
        return self._woken[_alike(pod)]

    def note(self, step: Step) -> None:
        """Allow for a step that has been taken."""
        if step.action is Action.WAKE:
            self.wakes += 1
            self._woken[_alike(step.waiter.pod)] += 1
        elif step.action in (Action.NOMINATE, Action.CLEAR):
            self._availability.clear()

    @cached_property
    def _nodes_with_stuck_pods(self) -> set[str]:
        return nodes_with_stuck_pods(self.cluster, self.wall)

    @cached_property
    def _nominees(self) -> Container[str]:
        return self.cluster.expected.nominees()

    @cached_property
    def _woken(self) -> Counter[Hashable]:
        recent = (each for each in self.waiters if each.wakes.last > self.now - SCHEDULER_BACKOFF)
        silent = (each for each in recent if each.call is None or each.call.time < each.wakes.last)
        return Counter(_alike(each.pod) for each in silent)


def _alike(pod: Pod) -> Hashable:
    """Return a key that is equal for pods that the same nodes are available to."""
    return replica_key(pod), pod.claims, pod.disks, pod.uid if pod.nominated_node else ""
