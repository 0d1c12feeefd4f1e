"""The filter that stands in for InterPodAffinity's: the exact one, with placements in flight allowed for."""

import asyncio
import math
from collections.abc import Callable
from itertools import compress

import numpy as np

from extender.cache.cluster import Cluster
from extender.kube.incoming import Incoming
from extender.kube.pod import SCHEDULER_ERROR, Pod
from extender.offload.assumed import AssumedPods
from extender.offload.claims import ClaimReader
from extender.offload.conflicts import PATIENCE, Conflict, Effect, conflicts_of, touched_by
from extender.offload.nominator import Nominator
from extender.offload.preferences import LEAST_SAMPLE, favourite, has_node_preferences, shortlist
from extender.offload.restart import RestartRecovery
from extender.runtime.metrics import Metrics
from extender.runtime.pod_writer import PodWriter
from extender.runtime.policy_file import PolicyFile
from extender.sources.api import Api
from extender.verbs.filter import Verdict, filter_nodes
from extender.verbs.fit.needs import needs_of
from extender.verbs.preempt.offer import Offer, look_up
from extender.verbs.preempt.pending import PendingPreemptions
from extender.verbs.preempt.room import awaits_victims, is_stale
from extender.verbs.prioritize import prioritize
from scoring.arrays import NONE, Ints

MAX_ASSUMED = 50_000  # far more than a scheduler has waiting to bind
# Seconds.
POLL = 0.001
# The event that brought a retry may not be in our watch yet, and a rejected pod then waits for another.
PAUSE, PAUSE_EVERY = 0.01, 0.1
WAIT_TO_PREEMPT = 1.5
ONE_ATTEMPT = 5  # from a rejection to the preempt call that follows it

RESTARTED = "kube-reprieve has just started, and cannot tell yet where a conflicting pod is going"


class Offload:
    def __init__(
        self,
        cluster: Cluster,
        policy: PolicyFile,
        preemptions: PendingPreemptions,
        metrics: Metrics,
        clock: Callable[[], float],
        api: Api | None,
        writes: PodWriter | None,
    ) -> None:
        """api, writes: None for a snapshot, on which there is nothing to wait for and nobody to nominate."""
        self.in_use = False
        self._cluster, self._policy, self._metrics, self._clock = cluster, policy, metrics, clock
        self._preemptions = preemptions
        self._flights = AssumedPods(cluster)
        self._hints = writes and Nominator(cluster, policy, preemptions, self._flights, writes, clock)
        self._locator = api and ClaimReader(cluster, api, clock)
        self._inheritance = self._locator and RestartRecovery(cluster, self._flights, self._locator, clock)
        self._held: dict[str, float] = {}  # by UID: when a pod was rejected although it may well fit
        self._paused = 0.0
        metrics.in_flight.set_function(lambda: len(self._flights.by_uid))

    async def filter(self, incoming: Incoming, rows: Callable[[], Ints]) -> tuple[Ints, str]:
        """Return the verdicts, and the reply's `Error`. rows: looks the nodes up, as after a wait."""
        pod, self.in_use = incoming.pod, True
        if self._inheritance:
            self._inheritance.begin()
        previous = self._flights.end(pod.uid)
        self._held.pop(pod.uid, None)
        until = self._clock() + PATIENCE
        nodes, verdicts, barring = await self._judge(incoming, rows, until)
        if self._hints and verdicts.all() and abs(self._clock() - self._paused) > PAUSE_EVERY:
            await asyncio.sleep(PAUSE)
            self._paused = self._clock()
            nodes, verdicts, barring = await self._judge(incoming, rows, until)

        passing = np.flatnonzero(verdicts == 0)
        if not len(passing):
            return verdicts, self._rejected(incoming, nodes, verdicts, barring)
        if len(self._flights.by_uid) >= MAX_ASSUMED:
            return np.full(len(nodes), Verdict.IN_FLIGHT.value), "too many pods are waiting to be bound"
        scorers, errored = (
            self._policy.loaded.policy.scoring,
            pod.failure and pod.failure.reason == SCHEDULER_ERROR,
        )
        # Its binding has failed again, which no watch shows. On many nodes, it would bar others for good.
        if hogging := bool(errored and previous and previous.blocked):
            kept = passing[[favourite(self._cluster, incoming, nodes[passing], scorers, hash(self._clock()))]]
        else:
            kept = passing[shortlist(self._cluster, incoming, nodes[passing], scorers)]
        verdicts[passing], verdicts[kept] = Verdict.LEFT_OUT.value, Verdict.PASSES.value
        self._flights.start(pod, nodes[kept], self._clock()).blocked = hogging
        if self._hints:
            self._hints.passed(pod.uid)
        return verdicts, ""

    async def safe_part(self, incoming: Incoming, offer: Offer) -> Offer:
        """The nodes of an offer on which no flight could make evictions pointless."""
        pod = incoming.pod
        if not self.in_use:
            return offer
        self._flights.end(pod.uid)
        if self.holds(pod) or self._is_nearly_in(incoming, offer):
            return {}
        names, until = list(offer), self._clock() + WAIT_TO_PREEMPT
        while True:
            nodes = self._cluster.nodes.rows(names)
            verdicts = np.where(nodes == NONE, Verdict.UNKNOWN_NODE, Verdict.PASSES)
            barring = _barring(
                conflicts_of(self._cluster, self._flights, pod, nodes, verdicts, self._clock())
            )
            if not await self._wait(barring, until):
                barred = touched_by(barring, len(names))
                return (
                    {name: offer[name] for i, name in enumerate(names) if not barred[i]} if barring else offer
                )

    def sound_part(self, incoming: Incoming, offer: Offer) -> Offer:
        """For shadow mode: the offered sets that settle affinity too, which the scheduler does not check."""
        known = look_up(self._cluster, offer)
        needs = needs_of(self._cluster, incoming, known.names, self._cluster.pending.nominated.values())
        settled = needs.left_short(known.victims[needs.pods])[:, needs.anti_affinity_column] <= 0
        return {name: offer[name] for name in compress(known.names, needs.usable & settled)}

    def holds(self, pod: Pod) -> bool:
        """Whether this attempt failed only for our own doubt, so that the pod must not preempt."""
        return self._is_recent(self._held.get(pod.uid, math.inf))

    def hold(self, incoming: Incoming) -> None:
        """The filter is rejecting this pod without having judged it."""
        self.in_use, self._held[incoming.pod.uid] = True, self._clock()
        self.retry_soon(incoming)

    def retry_soon(self, incoming: Incoming) -> None:
        if self._hints:
            self._hints.unanswered(incoming)

    def given_victims(self, pod: Pod) -> None:
        """A nomination that follows is the scheduler's, even if it is to the node of a hint."""
        if self._hints:
            self._hints.passed(pod.uid)

    async def tidy(self) -> None:
        if self._inheritance:
            await self._inheritance.settle(self.in_use)
        self._flights.tidy(self._clock())
        self._held = {uid: when for uid, when in self._held.items() if self._is_recent(when)}
        if self._hints:
            await self._hints.look_again()

    def _is_recent(self, when: float) -> bool:
        return abs(self._clock() - when) < ONE_ATTEMPT

    def _is_nearly_in(self, incoming: Incoming, offer: Offer) -> bool:
        """Whether the scheduler has seen its victims go, and the cache has yet to."""
        pod = incoming.pod
        return (
            pod.nominated_node not in offer
            and awaits_victims(self._cluster, pod)
            and not is_stale(self._cluster, self._preemptions, incoming, pod.nominated_node, self._clock())
        )

    async def _judge(
        self, incoming: Incoming, rows: Callable[[], Ints], until: float
    ) -> tuple[Ints, Ints, list[Conflict]]:
        """Return the rows, their verdicts, and the flights that bar some."""
        pod = incoming.pod
        while True:
            nodes = rows()
            verdicts = filter_nodes(
                self._cluster, pod, nodes, self._hints.nominated() if self._hints else None
            )
            crossed = conflicts_of(self._cluster, self._flights, pod, nodes, verdicts, self._clock())
            if not crossed:
                return nodes, verdicts, []
            if self._can_do_without(incoming, nodes, verdicts, crossed) or not await self._wait(
                crossed, until
            ):
                barring = _barring(crossed)
                verdicts[touched_by(barring, len(nodes))] = Verdict.IN_FLIGHT
                return nodes, verdicts, barring

    def _can_do_without(
        self, incoming: Incoming, nodes: Ints, verdicts: Ints, crossed: list[Conflict]
    ) -> bool:
        """Whether the nodes that no flight touches are a full sample, and as good for the pod as the rest."""
        passing = verdicts == 0
        clear = ~touched_by(crossed, len(nodes))[passing]
        if np.count_nonzero(clear) < LEAST_SAMPLE or has_node_preferences(self._cluster, incoming):
            return False
        scores = prioritize(self._cluster, incoming.pod, nodes[passing], self._policy.loaded.policy.scoring)
        return bool(clear[scores == scores.max()].any())

    async def _wait(self, crossed: list[Conflict], until: float) -> bool:
        """Wait for news of these flights, while any is young. Return whether there was a wait."""
        started, waited = self._clock(), False
        while self._locator and (now := self._clock()) < until:
            if await self._locator.locate_one(each.flight for each in _barring(crossed)):
                waited = True
                break
            if not any(each.is_worth_waiting_for(now) for each in crossed):
                break
            await asyncio.sleep(POLL)
            waited = True
            if any(each.flight.is_over(self._cluster) for each in crossed):
                break
        self._metrics.waited.inc(max(0, self._clock() - started))
        return waited

    def _rejected(self, incoming: Incoming, nodes: Ints, verdicts: Ints, barring: list[Conflict]) -> str:
        pod = incoming.pod
        for each in barring:
            each.flight.blocked = True
            self._held[pod.uid] = self._clock()
        if not self._hints:
            return ""
        if error := self._hints.rejected(incoming, nodes):
            return error
        # An error is retried in seconds, where a rejected pod would wait for an event that may never come.
        if not self._hints.holds_room(incoming):
            if any(each.flight.inherited and len(each.flight.nodes) > 1 for each in barring):
                return RESTARTED
            if (verdicts == Verdict.UNKNOWN_NODE).any():
                return "a node is unknown to kube-reprieve"
        return ""


def _barring(crossed: list[Conflict]) -> list[Conflict]:
    return [each for each in crossed if each.effect is Effect.BARS]
