"""The filter that stands in for InterPodAffinity and for scoring: it answers with the pod's node."""

import asyncio
import math
from collections.abc import Callable
from itertools import compress
from typing import NamedTuple

import numpy as np
from prometheus_client import CollectorRegistry, Counter, Gauge

from extender.cache.cluster import Cluster
from extender.kube.incoming import Incoming
from extender.kube.pod import SCHEDULER_ERROR, Pod
from extender.model.affinity_filter import Verdict, filter_nodes
from extender.model.default_preemption import Offer
from extender.model.fit.filters import feasible
from extender.model.fit.needs import needs_of
from extender.model.fit.plugins import rejected
from extender.model.scorers import Unmodelled, unmodelled
from extender.offload.assumed import AssumedPod, AssumedPods
from extender.offload.conflicts import MAX_WAIT, Conflict
from extender.offload.placements import Placements
from extender.offload.query import FilterQuery
from extender.offload.restart import RestartRecovery
from extender.offload.sampling import Sampler
from extender.offload.waits import BindingWaits
from extender.policy.reload import PolicyFile
from extender.preempt.offer import look_up
from extender.preempt.room import is_stale
from extender.sources.clock import Clock, Deadline
from scoring.arrays import Bools, Ints

MAX_ASSUMED = 50_000  # far more than a scheduler has waiting to bind
# Seconds. The event that brought a retry may not be in our watch yet, and a rejected pod would then wait for
# another. So before rejecting, pause for about a watch's lag, but for a tenth of the time at most.
PAUSE = 0.01
PAUSE_EVERY = 0.1
WAIT_TO_PREEMPT = 1.5  # for assumed pods; the other half of the deadline is for reading the victims

RESTARTED = "kube-reprieve has just started, and cannot tell yet where a conflicting pod is going"


class Answer(NamedTuple):
    """The filter's answer for N nodes."""

    nodes: Ints  # (N,) rows
    verdicts: Ints  # (N,)
    # Why a pod that passes nowhere should get `Error`. The scheduler retries that in seconds, where a
    # rejected pod would wait for an event that may never come.
    error: str = ""

    @property
    def is_rejection(self) -> bool:
        return bool(self.verdicts.all())

    @property
    def is_unsure(self) -> bool:
        """True if some node fails only because of a pod that may or may not be bound there."""
        return bool((self.verdicts == Verdict.ASSUMED_POD.value).any())


class Offload:
    """Answers /offload/filter, and keeps a preemption from racing with the pods that it has passed."""

    def __init__(
        self,
        cluster: Cluster,
        policy: PolicyFile,
        clock: Clock,
        registry: CollectorRegistry,
        waited: Counter,
        *,
        is_live: bool,
    ) -> None:
        """is_live: false for a snapshot. No pod is ever bound in that, so none is assumed."""
        self.schedulers: set[str] = set()  # the names of those whose calls show that they have this profile
        self.assumed = AssumedPods(cluster, clock.monotonic)
        self.placements = Placements(cluster, policy, clock)
        self._waits = BindingWaits(cluster, clock, self.assumed, waited)
        self.sampler = Sampler(cluster, clock, self.placements, self._waits.is_barred)
        self._restart = RestartRecovery(cluster, clock, self.assumed)
        self._cluster = cluster
        self._clock = clock
        self._is_live = is_live
        self._paused = -math.inf

        in_flight = Gauge("reprieve_in_flight", "Pods passed and not seen bound.", registry=registry)
        in_flight.set_function(lambda: len(self.assumed.by_uid))
        self._placed = Counter(
            "reprieve_placements", "Pods that offload chose a node for.", registry=registry
        )
        self._left_to_scheduler = Counter(
            "reprieve_left_to_scheduler", "Pods that offload could not score.", ["reason"], registry=registry
        )
        for reason in Unmodelled:
            self._left_to_scheduler.labels(reason)

    def note_call(self, pod: Pod) -> None:
        """Call this first for each filter or preempt call of this profile, once the server is ready."""
        self.schedulers.add(pod.scheduler)
        if self._is_live:
            self._restart.begin()

    async def tidy(self) -> None:
        """The periodic task, which forgets the assumed pods that are over."""
        if self._is_live:
            self._restart.settle()
            self.assumed.expire()

    async def filter(
        self, incoming: Incoming, rows: Callable[[], Ints], query: FilterQuery, deadline: Deadline
    ) -> Answer:
        """Judge the nodes whose rows `rows` looks up. If any passes, the pod is assumed from now on."""
        pod = incoming.pod
        self.placements.query = query
        previous = self.assumed.forget(pod.uid)
        deadline = deadline.within(MAX_WAIT)
        answer, barring = await self._judge(incoming, rows, deadline)
        if self._is_live and answer.is_rejection and self._clock.monotonic() - self._paused > PAUSE_EVERY:
            await asyncio.sleep(PAUSE)
            self._paused = self._clock.monotonic()
            answer, barring = await self._judge(incoming, rows, deadline)
        if answer.is_rejection:
            for each in barring:
                each.assumed.blocked = True
            return answer._replace(error=_error_for(answer, barring))
        if len(self.assumed.by_uid) >= MAX_ASSUMED:
            verdicts = np.full(len(answer.nodes), Verdict.ASSUMED_POD.value)
            return Answer(answer.nodes, verdicts, "too many pods are waiting to be bound")

        deadline.check_caller()
        keeps_failing = _keeps_failing(pod, previous)
        passing = (answer.verdicts == 0).nonzero()[0]
        node = ""
        if len(passing) == 1 or keeps_failing or self._can_score(incoming, query):
            failed = self.assumed.failed_nodes(pod)
            best = passing[self.placements.choose(incoming, answer.nodes[passing], failed)]
            answer.verdicts[passing] = Verdict.LEFT_OUT.value
            answer.verdicts[best] = Verdict.PASSES.value
            node = self._cluster.nodes.names.key(answer.nodes[best])
            self._placed.inc()
        if self._is_live:
            assumed = self.assumed.assume(pod, node)
            assumed.blocked = keeps_failing
            assumed.owes_failure = bool(previous and not previous.recovered)
        return answer

    async def may_preempt(self, incoming: Incoming, offer: Offer, deadline: Deadline) -> bool:
        """False if the pod may need no victims, or if a pod whose node is unknown may conflict with it."""
        if self._victims_have_just_gone(incoming, offer):
            return False
        return not await self._waits.for_conflicts(incoming.pod, deadline.within(WAIT_TO_PREEMPT))

    def without_broken_affinity(self, incoming: Incoming, offer: Offer) -> Offer:
        """For shadow mode: drop the candidates where the preemptor's affinity or a filter plugin fails."""
        known = look_up(self._cluster, offer)
        with self._cluster.expected.without_preemptions():  # a forecast must not change a reply
            needs = needs_of(self._cluster, incoming, known.names)
        met = (needs.left_short(known.victims[needs.pods])[:, needs.unenforced] <= 0).all(axis=1)
        return {name: offer[name] for name in compress(known.names, needs.usable & met)}

    async def _judge(
        self, incoming: Incoming, rows: Callable[[], Ints], deadline: Deadline
    ) -> tuple[Answer, list[Conflict]]:
        """Also return the conflicts that bar the pod from every node."""
        pod = incoming.pod
        barring = await self._waits.for_conflicts(pod, deadline)
        unsure = [await self._waits.for_required_pods(pod, rows, deadline)] if pod.affinity.required else []
        nodes = rows()
        verdicts = filter_nodes(self._cluster, pod, nodes, is_live=self._is_live)
        verdicts[rejected(self._cluster, pod, nodes)] = Verdict.FILTER_PLUGIN.value
        if barring:
            unsure.append(np.ones(len(nodes), np.bool_))
        restored = [each.pod for each in self._cluster.expected.nominations().values() if each.was_lost]
        if restored:
            unsure.append(self._in_the_room_of(restored, incoming, nodes))
        for marked in unsure:
            verdicts[marked & (verdicts == 0)] = Verdict.ASSUMED_POD.value
        return Answer(nodes, verdicts), barring

    def _in_the_room_of(self, restored: list[Pod], incoming: Incoming, nodes: Ints) -> Bools:
        """Mark the nodes where the pod fits only until the scheduler sees that these are nominated again."""
        hosts = self._cluster.nodes.rows([each.nominated_node for each in restored])
        is_held = np.isin(nodes, hosts[hosts >= 0])
        return is_held & ~np.isin(nodes, feasible(self._cluster, incoming, nodes[is_held]))

    def _can_score(self, incoming: Incoming, query: FilterQuery) -> bool:
        config = query.config_of(incoming.pod.scheduler, self._cluster.minor_version)
        if reason := unmodelled(self._cluster, incoming, config):
            self._left_to_scheduler.labels(reason).inc()
        return not reason

    def _victims_have_just_gone(self, incoming: Incoming, offer: Offer) -> bool:
        """True if the scheduler has seen the pod's victims go, and the cache has yet to."""
        node = incoming.pod.nominated_node
        return (
            node not in offer
            and self._cluster.awaits_victims(incoming.pod)
            and not is_stale(self._cluster, incoming, node, self._clock.wall())
        )


def _error_for(rejection: Answer, barring: list[Conflict]) -> str:
    if any(each.assumed.recovered for each in barring):
        return RESTARTED
    if (rejection.verdicts == Verdict.UNKNOWN_NODE.value).any():
        return "a node is unknown to kube-reprieve"
    return ""


def _keeps_failing(pod: Pod, previous: AssumedPod | None) -> bool:
    """True if its binding failed again, which no watch shows. With no node, it would bar others for good."""
    return bool(previous and previous.blocked and pod.failure and pod.failure.reason == SCHEDULER_ERROR)
