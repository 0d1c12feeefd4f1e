"""A whole scale-up, played one pod at a time with our victims and with stock's. Victims come back."""

import heapq
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import count
from typing import NamedTuple

import numpy as np
from typing_extensions import TypedDict

from extender.cache.cluster import Cluster
from extender.cache.storage import ints
from extender.kube.incoming import Incoming
from extender.kube.pod import Pod
from extender.kube.schema import timestamp
from extender.kube.workload import workload_of
from extender.policy.model import Policy
from extender.policy.protection_index import ProtectionIndex
from extender.policy.workloads import Workloads
from extender.preempt.decision import Decision, Outcome
from extender.preempt.gang.plan import Plan
from extender.preempt.record.losses import Loss, Losses, Totals, totals_of
from extender.tools.engine import Engine
from extender.tools.specs import Specs
from scoring.arrays import NONE


class Victims(TypedDict):
    """What one workload loses."""

    workload: str
    pods: int
    knockOn: int  # of them, evicted for the replacement of another victim
    protected: int  # of them, that the policy protects
    notRunning: int  # of them, that nothing replaces, or whose replacement finds no place


class Side(TypedDict):
    """How the scale-up ends under one scheduler."""

    placed: int
    leftOver: int
    cause: str | None  # the outcome of the last replica's attempt
    heldBy: list[str]
    heldUntil: str | None
    evicted: Totals
    pdbViolations: int
    victims: list[Victims]  # most pods first


class _Waiting(NamedTuple):
    """A pod in the queue, which goes by priority and then by arrival."""

    rank: tuple[int, int]
    incoming: Incoming
    twins: object  # pods for which this is equal find a place, or not, alike
    victim: Pod | None = None  # the pod that it replaces
    budgets: Sequence[str] = ()  # the keys of the PDBs that its return restores


def play(
    cluster: Cluster,
    specs: Specs,
    policy: Policy,
    replicas: Sequence[Incoming],
    now: float,
    *,
    as_stock: bool,
) -> Side:
    """The cluster is left as it was."""
    engine = Engine(cluster, ProtectionIndex(cluster, policy), stock_scoring=True, with_filters=not as_stock)
    with engine.trial():
        run = _Run(engine, specs, now, as_stock)
        if len(replicas) > 1 and not as_stock and (gang := engine.gang(replicas)):
            run.follow(engine.plan(gang, now))
        for each in replicas:
            run.enqueue(each, twins=(each.pod.claims, each.pod.controller))
        run.drain()
        return run.side()


class _Run:
    """One side's queue, and what it has evicted."""

    def __init__(self, engine: Engine, specs: Specs, now: float, as_stock: bool) -> None:
        self._engine = engine
        self._specs = specs
        self._now = now
        self._as_stock = as_stock
        self._queue: list[_Waiting] = []
        self._arrivals = count()
        self._replacements: dict[str, Incoming] = {}  # by UID
        self._evicted: list[Loss] = []
        self._counts: Counter[tuple[str, str]] = Counter()  # by workload and field of `Victims`
        self._placed = 0
        self._refusal: Decision | None = None
        self._planned: list[Decision] = []  # for the replicas, if they are a gang

    def follow(self, plan: Plan) -> None:
        """Each replica that finds no room takes the victims of the plan's next node."""
        if not plan.can_start:
            self._planned = [Decision(Outcome.GANG_CANNOT_START, hold=plan.hold)]
        for node in dict.fromkeys(victim.node for victim in plan.victims):
            victims = tuple(victim for victim in plan.victims if victim.node == node)
            self._planned.append(Decision(Outcome.EVICT, node, victims))

    def enqueue(
        self, incoming: Incoming, twins: object, victim: Pod | None = None, budgets: Sequence[str] = ()
    ) -> None:
        rank = -incoming.pod.priority, next(self._arrivals)
        heapq.heappush(self._queue, _Waiting(rank, incoming, twins, victim, budgets))

    def drain(self) -> None:
        """Try every pod, and again while any is placed: a replacement gives its PDB a disruption back."""
        moved = True
        while moved:
            moved, failed, stuck = False, set(), []
            while self._queue:
                waiting = heapq.heappop(self._queue)
                if waiting.twins not in failed and self._place(waiting):
                    moved = True
                else:
                    failed.add(waiting.twins)
                    stuck.append(waiting)
            self._queue = sorted(stuck)

    def _place(self, waiting: _Waiting) -> bool:
        incoming, pod = waiting.incoming, waiting.incoming.pod
        if placed := self._engine.choose(incoming):
            node = placed.node
        else:
            decision = self._make_room(waiting)
            if not decision.node:
                self._refusal = self._refusal if waiting.victim else decision
                return False
            self._evict((*decision.victims, *decision.awaited), waiting)
            node = decision.node
        bound = pod._replace(node=node, started=self._now, ready=True, nominated_node="", failure=None)
        self._engine.put(bound._replace(constraints=None))
        self._placed += not waiting.victim
        if waiting.victim:
            self._counts[workload_of(waiting.victim), "notRunning"] -= 1
            self._engine.recover(waiting.budgets)
        return True

    def _make_room(self, waiting: _Waiting) -> Decision:
        if self._planned and not waiting.victim:
            return self._planned.pop(0) if self._planned[0].node else self._planned[0]
        return self._engine.make_room(waiting.incoming, self._now, self._as_stock)

    def _evict(self, victims: Sequence[Pod], preemptor: _Waiting) -> None:
        cluster = self._engine.cluster
        protections = self._engine.protections
        losses = Losses(cluster, protections, self._now).of(preemptor.incoming.pod, victims)
        for victim in (each for each in victims if each.uid in losses):  # the rest were leaving anyway
            row, name, loss = cluster.pods.rows[victim.uid], workload_of(victim), losses[victim.uid]
            budgets = self._engine.disrupt(victim)
            self._evicted.append(loss)
            self._counts.update({(name, "pods"): 1, (name, "notRunning"): 1})
            self._counts[name, "knockOn"] += bool(preemptor.victim)
            self._counts[name, "protected"] += int(
                protections.protection(np.array([row]), self._now)[0] != NONE
            )
            again = self._replacements.get(victim.uid) or self._specs.incoming(victim)
            if again and loss["willBeReplaced"]:
                uid = f"replacement-{next(self._arrivals)}"
                again = self._replacements[uid] = again._replace(pod=again.pod._replace(uid=uid))
                twins = name, victim.controller, victim.claims, victim.daemon and victim.node
                self.enqueue(again, twins, victim, budgets)
        # The pods that stop with the victims start again, so their work is not lost a second time.
        rows = ints(cluster.pods.rows[each.uid] for each in victims)
        for row in Workloads(cluster, protections, self._now).stopped_with(rows).tolist():
            self._engine.put(cluster.pods.records[row]._replace(started=self._now, start_up=0))
        for victim in victims:
            self._engine.remove(victim)

    def side(self) -> Side:
        left = sum(not each.victim for each in self._queue)
        refusal = self._refusal if left else None
        until = refusal and refusal.hold.until
        totals = totals_of(self._evicted)
        return Side(
            placed=self._placed,
            leftOver=left,
            cause=refusal.outcome if refusal else None,
            heldBy=list(refusal.hold.rules) if refusal else [],
            heldUntil=timestamp(until) if until else None,
            evicted=totals,
            pdbViolations=totals["pdbViolations"],
            victims=sorted(self._victims(), key=lambda each: (-each["pods"], each["workload"])),
        )

    def _victims(self) -> Iterator[Victims]:
        for name in {name for name, _ in self._counts}:
            yield Victims(
                workload=name,
                pods=self._counts[name, "pods"],
                knockOn=self._counts[name, "knockOn"],
                protected=self._counts[name, "protected"],
                notRunning=self._counts[name, "notRunning"],
            )
