"""One replay of a trace, under one policy and one seed."""

import math
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from enum import StrEnum
from functools import partial
from typing import Literal, NamedTuple

import numpy as np

from extender.cache.cluster import Cluster
from extender.kube.pod import Pod
from extender.policy.model import Policy
from extender.policy.plugins.choice import PluginError
from extender.tools.simulate.measures import Point, State, StateReader, Totals
from extender.tools.simulate.scheduler import Scheduler
from extender.tools.simulate.trace import SPACING, Trace, is_tied_to_node, total
from extender.tools.simulate.waiting import Waiting

POINTS = 50  # how many times a replay is measured, for its plots

Preemption = Literal["off", "stock", "extender"]


class Status(StrEnum):
    """What has become of a pod."""

    UNPLACED = "unplaced"
    RUNNING = "running"
    FINISHED = "finished"
    EVICTED = "evicted"


@dataclass(slots=True)
class PodOutcome:
    """Where and when one pod ran, and how it ended: a row of --outcomes."""

    pod: Pod
    arrived: float | None  # None for a pod that was there from the start
    status: Status = Status.UNPLACED
    node: str = ""
    started: float | None = None
    ended: float | None = None
    preemptor: str = ""


class Replayed(NamedTuple):
    """The result of one replay."""

    state: State  # at the end; or, if pods are deleted, when most of the scarcest resource was in use
    totals: Totals
    points: list[Point]
    outcomes: list[PodOutcome]


class Replay:
    """Creates, places, evicts and deletes a trace's pods, in the order of time."""

    def __init__(
        self, trace: Trace, policy: Policy, preemption: Preemption, random: np.random.Generator
    ) -> None:
        self._trace, self._preemption = trace, preemption
        cluster = self._cluster = Cluster(trace.nodes)
        self._scheduler = Scheduler(cluster, policy, random)
        self._waiting = Waiting([arrival.incoming for arrival in trace.arrivals if trace.timed])
        self._freed: list[str] = []  # the nodes that pods have left since the last retry
        self._pod_counts = np.zeros(len(trace.nodes), np.int64)
        self._state_reader = StateReader(trace, self._scheduler.free, self._pod_counts)
        self._outcomes: dict[str, PodOutcome] = {}  # by UID
        self._arrived = self._placed = self._victims = 0
        self._work_lost: Counter[str] = Counter()  # requests times whole seconds
        self._now = trace.start
        self._scarcest, self._in_use = trace.scarcest(), 0
        for record in trace.fixed:
            if isinstance(record, Pod):
                self._outcomes[record.uid] = PodOutcome(record, None)
                self._bind(record)
            else:
                cluster.put(record)

    def run(self, progress: Callable[[float], None]) -> Replayed:
        """Replay the whole trace, calling `progress` with the share that is done. Raises PluginError."""
        events, timed = self._events(), self._trace.timed
        step = math.ceil(len(events) / POINTS)
        points, peak, fullest = [self._point(events[0][0])], -1, None
        for done, (self._now, number, deleting) in enumerate(events, 1):
            if deleting:
                if self._in_use > peak:
                    peak, fullest = self._in_use, self._state_reader.state()
                self._delete(number)
            else:
                self._arrive(number, timed)
            while timed and self._freed:
                self._waiting.retry(partial(self._room, self._freed.pop()), self._place)
            if done % step == 0 or done == len(events):
                points.append(self._point(self._now))
                progress(done / len(events))
        state = fullest if fullest and peak >= self._in_use else points[-1].state
        return Replayed(state, points[-1].totals, points, list(self._outcomes.values()))

    def _events(self) -> list[tuple[float, int, bool]]:
        """Return each (time, pod's number, is a deletion), in order. At one time, earlier pods come first."""
        events = []
        for number, (_, created, deleted) in enumerate(self._trace.arrivals):
            arrives = self._trace.start + SPACING * number if created is None else created
            events.append((arrives, number, False))
            if deleted is not None:
                events.append((deleted, number, True))
        return sorted(events)

    def _arrive(self, number: int, may_wait: bool) -> None:
        incoming = self._trace.arrivals[number].incoming
        self._outcomes[incoming.pod.uid] = PodOutcome(incoming.pod, self._now)
        self._arrived += 1
        if not self._place(number):
            self._cluster.put(incoming.pod)  # scorers count a pending pod's requests in the cluster's mix
            if may_wait:
                self._waiting.add(number)

    def _place(self, number: int) -> bool:
        incoming = self._trace.arrivals[number].incoming
        try:
            node = self._scheduler.choose(incoming)
            if node is None and self._preemption != "off":
                decision = self._scheduler.make_room(incoming, self._now, self._preemption == "stock")
                for victim in decision.victims:
                    self._evict(victim, incoming.pod)
                node = decision.node
        except PluginError as error:
            error.add_note(f"for pod {incoming.pod.full_name}")
            raise
        if node:
            self._placed += 1
            self._bind(incoming.pod._replace(node=node, started=self._now))
        return bool(node)

    def _delete(self, number: int) -> None:
        incoming = self._trace.arrivals[number].incoming
        outcome = self._outcomes[incoming.pod.uid]
        if outcome.status is Status.UNPLACED:
            self._waiting.remove(number)
            self._cluster.remove("Pod", incoming.pod.uid)
            outcome.ended = self._now
        elif outcome.status is Status.RUNNING:
            self._unbind(outcome, Status.FINISHED)

    def _evict(self, victim: Pod, preemptor: Pod) -> None:
        cluster, outcome = self._cluster, self._outcomes[victim.uid]
        # Nothing replaces a victim here, so its PDBs never get the disruption back.
        for budget in cluster.budgets.covering(cluster.pods.rows[victim.uid]):
            cluster.put(budget._replace(allowed=max(budget.allowed - 1, 0)))
        seconds = 0 if victim.started is None else max(round(self._now - victim.started), 0)
        self._work_lost.update({name: amount * seconds for name, amount in victim.requests})
        self._victims, outcome.preemptor = self._victims + 1, preemptor.full_name
        self._unbind(outcome, Status.EVICTED)

    def _bind(self, pod: Pod) -> None:
        outcome = self._outcomes[pod.uid]
        outcome.status, outcome.node, outcome.started = Status.RUNNING, pod.node, pod.started
        self._cluster.put(pod)
        self._count(outcome, 1)

    def _unbind(self, outcome: PodOutcome, status: Status) -> None:
        outcome.status, outcome.ended = status, self._now
        self._cluster.remove("Pod", outcome.pod.uid)
        self._count(outcome, -1)
        self._freed.append(outcome.node)

    def _room(self, node: str, priority: int) -> Counter[str]:
        """Return the node's resources that a pod of this priority could get, by preemption if that is on."""
        nodes, pods = self._cluster.nodes, self._cluster.pods
        neighbours = (pods.records[row] for row in pods.on_nodes(nodes.rows([node]))[0].tolist())
        staying = (pod for pod in neighbours if self._preemption == "off" or pod.priority >= priority)
        return total([nodes.records[node].allocatable]) - total(pod.requests for pod in staying)

    def _count(self, outcome: PodOutcome, sign: int) -> None:
        self._in_use += sign * dict(outcome.pod.requests).get(self._scarcest, 0)
        if not is_tied_to_node(outcome.pod):
            self._pod_counts[self._cluster.nodes.names.ids[outcome.node]] += sign

    def _point(self, time: float) -> Point:
        hours = {name: amount / 3600 for name, amount in self._work_lost.items()}
        return Point(
            time, self._state_reader.state(), Totals(self._arrived, self._placed, self._victims, hours)
        )
