"""The filter that stands in for InterPodAffinity and for scoring: it answers with the pod's node."""

import asyncio
import math
from collections.abc import Callable
from functools import partial
from itertools import compress

import numpy as np

from extender.kube.incoming import Incoming
from extender.kube.pod import SCHEDULER_ERROR, Pod
from extender.model.affinity_filter import Verdict, filter_nodes
from extender.model.fit.needs import needs_of
from extender.model.scorers import unmodelled
from extender.offload.assumed import AssumedPod, AssumedPods
from extender.offload.conflicts import MAX_WAIT, Conflict, conflicts_of, reliance_of
from extender.offload.hooks import PreemptionHooks
from extender.offload.lost_nominations import LostNominations
from extender.offload.nominator import Nominator
from extender.offload.placements import Placements
from extender.offload.query import FilterQuery
from extender.offload.restart import RestartRecovery
from extender.preempt.offer import Offer, look_up
from extender.preempt.room import is_stale
from extender.server.handle import Handle
from extender.sources.clock import Deadline, wait_for_cache
from scoring.arrays import Ints

MAX_ASSUMED = 50_000  # far more than a scheduler has waiting to bind
# Seconds. The event that brought a retry may not be in our watch yet, and a rejected pod would then wait for
# another. So before rejecting, pause for about a watch's lag, but for a tenth of the time at most.
PAUSE, PAUSE_EVERY = 0.01, 0.1
WAIT_TO_PREEMPT = 1.5  # for assumed pods; the other half of the deadline is for reading the victims
ONE_ATTEMPT = 5  # from a rejection to the preempt call that follows it, which may have every node to offer

RESTARTED = "kube-reprieve has just started, and cannot tell yet where a conflicting pod is going"


class Offload(PreemptionHooks):
    """Answers /offload/filter, and keeps a preemption from racing with the pods that it has passed."""

    def __init__(self, handle: Handle) -> None:
        self.in_use = False
        self._schedulers: set[str] = set()  # the names of those whose calls show that they have this profile
        self.placements = Placements(handle)
        self._handle, self._cluster, self._now = handle, handle.cluster, handle.clock.monotonic
        self._assumed, writer = AssumedPods(handle.cluster, self._now), handle.writer
        # With a snapshot, no pod is ever bound, so none is assumed and none of these is needed.
        self._nominator = writer and Nominator(handle, writer, self.placements, self._is_barred)
        self._restart = writer and RestartRecovery(handle, self._assumed)
        self._lost = writer and LostNominations(handle, writer)
        self._unsure: dict[str, float] = {}  # by UID: when a pod was rejected although it may well fit
        self._paused = -math.inf
        handle.cluster.pending_listeners.append(self._note_nomination)
        handle.metrics.assumed.set_function(lambda: len(self._assumed.by_uid))

    async def filter(
        self, incoming: Incoming, rows: Callable[[], Ints], query: FilterQuery, deadline: Deadline
    ) -> tuple[Ints, str]:
        """Return a verdict for each node whose row `rows` looks up, and the reply's `Error`."""
        pod, self.placements.query = incoming.pod, query
        self._note_caller(pod)
        self._recover()
        previous = self._assumed.forget(pod.uid)
        self._unsure.pop(pod.uid, None)
        nodes, verdicts, barring = await self._judge(incoming, rows, deadline := deadline.within(MAX_WAIT))
        if self._nominator and verdicts.all() and self._now() - self._paused > PAUSE_EVERY:
            await asyncio.sleep(PAUSE)
            self._paused = self._now()
            nodes, verdicts, barring = await self._judge(incoming, rows, deadline)

        passing = (verdicts == 0).nonzero()[0]
        if not len(passing):
            return verdicts, self._rejected(incoming, nodes, verdicts, barring)
        if len(self._assumed.by_uid) >= MAX_ASSUMED:
            return np.full(len(nodes), Verdict.ASSUMED_POD.value), "too many pods are waiting to be bound"
        deadline.check_caller()
        node, keeps_failing = "", _keeps_failing(pod, previous)
        if len(passing) == 1 or keeps_failing or self._can_score(incoming, query):
            best = passing[self.placements.choose(incoming, nodes[passing], self._assumed.failed_nodes(pod))]
            verdicts[passing], verdicts[best] = Verdict.LEFT_OUT.value, Verdict.PASSES.value
            node = self._cluster.nodes.names.key(nodes[best])
            self._handle.metrics.placements.inc()
        if self._nominator:
            assumed = self._assumed.assume(pod, node)
            assumed.blocked, assumed.owes_failure = keeps_failing, bool(previous and not previous.recovered)
            self._nominator.forget(pod.uid)
        return verdicts, ""

    def _note_caller(self, pod: Pod) -> None:
        """Before each answer: the pod's scheduler has this profile."""
        self.in_use = True
        self._schedulers.add(pod.scheduler)

    def _recover(self) -> None:
        """Call it before each answer, once the server is ready."""
        if self._restart and self._lost:
            self._restart.begin()
            self._lost.restore()

    def reject_unjudged(self, incoming: Incoming) -> None:
        """Note that the pod is being rejected only because the server is not ready."""
        self._note_caller(incoming.pod)
        self._unsure[incoming.pod.uid] = self._now()
        self.retry_soon(incoming)

    async def tidy(self) -> None:
        """The periodic task: forget what is over, and look again at rejected pods."""
        self._unsure = {uid: when for uid, when in self._unsure.items() if self._now() - when < ONE_ATTEMPT}
        if self._restart and self._lost and self._nominator:
            self._restart.settle()
            self._lost.tidy()
            self._assumed.expire()
            await self._nominator.check_rejected()

    def must_not_preempt(self, pod: Pod) -> bool:
        return self._now() - self._unsure.get(pod.uid, -math.inf) < ONE_ATTEMPT

    async def may_preempt(self, incoming: Incoming, offer: Offer, deadline: Deadline) -> bool:
        self._note_caller(incoming.pod)
        self._recover()
        self._assumed.forget(incoming.pod.uid)
        if self.must_not_preempt(incoming.pod) or self._is_nearly_in(incoming, offer):
            return False
        return not await self._wait_for_bindings(incoming.pod, deadline.within(WAIT_TO_PREEMPT))

    def without_broken_affinity(self, incoming: Incoming, offer: Offer) -> Offer:
        self._note_caller(incoming.pod)
        self._recover()
        self._assumed.forget(incoming.pod.uid)
        known = look_up(self._cluster, offer)
        needs = needs_of(self._cluster, incoming, known.names, self._cluster.pending.nominated.values())
        met = (needs.left_short(known.victims[needs.pods])[:, needs.unenforced] <= 0).all(axis=1)
        return {name: offer[name] for name in compress(known.names, needs.usable & met)}

    def retry_soon(self, incoming: Incoming) -> None:
        if self._nominator:
            self._nominator.retry_soon(incoming)

    def given_victims(self, pod: Pod, node: str = "") -> None:
        if self._nominator and self._lost:
            self._nominator.forget(pod.uid)
            # At once: the watch shows the nomination only after the evictions begin.
            self._lost.note(pod, node)

    def _note_nomination(self, pod: Pod) -> None:
        # From 1.35 a pod that waits to be bound is nominated too.
        is_preemptor = pod.nominated_node and pod.uid not in self._assumed.by_uid
        if self._lost and is_preemptor and pod.scheduler in self._schedulers:
            self._lost.note(pod, pod.nominated_node)

    def _can_score(self, incoming: Incoming, query: FilterQuery) -> bool:
        config = query.config_of(incoming.pod.scheduler, self._cluster.minor_version)
        if reason := unmodelled(self._cluster, incoming, config):
            self._handle.metrics.left_to_scheduler.labels(reason).inc()
        return not reason

    def _is_nearly_in(self, incoming: Incoming, offer: Offer) -> bool:
        """True if the scheduler has seen the pod's victims go, and the cache has yet to."""
        node, now = incoming.pod.nominated_node, self._handle.clock.wall()
        return (
            node not in offer
            and self._cluster.awaits_victims(incoming.pod)
            and not is_stale(self._cluster, self._handle.preemptions, incoming, node, now)
        )

    async def _judge(
        self, incoming: Incoming, rows: Callable[[], Ints], deadline: Deadline
    ) -> tuple[Ints, Ints, list[Conflict]]:
        """Return the nodes' rows, their verdicts, and the conflicts that bar them all."""
        cluster, pod, unsure = self._cluster, incoming.pod, []
        barring = await self._wait_for_bindings(pod, deadline)
        nodes = rows()
        while pod.affinity.required:
            relying, awaited = reliance_of(cluster, self._assumed, pod, nodes, self._now())
            if not awaited or deadline.has_passed():
                unsure.append(relying)
                break
            await self._wait(
                partial(self._is_over, awaited), deadline.no_later_than(awaited.since + MAX_WAIT)
            )
            nodes = rows()  # again after a wait, in which rows can be reused
        verdicts = filter_nodes(cluster, pod, nodes, self._nominator.nominated() if self._nominator else None)
        if barring:
            unsure.append(np.ones(len(nodes), np.bool_))
        if self._lost and (taken := self._lost.taken(incoming, nodes)) is not None:
            unsure.append(taken)
        for marked in unsure:
            verdicts[marked & (verdicts == 0)] = Verdict.ASSUMED_POD.value
        return nodes, verdicts, barring

    async def _wait_for_bindings(self, pod: Pod, deadline: Deadline) -> list[Conflict]:
        """Wait while a conflict is worth it. Return those that then still bar the pod from every node."""
        while True:
            conflicts = conflicts_of(self._cluster, self._assumed, pod)
            awaited = max(conflicts, key=lambda each: each.wait_until, default=None)
            if awaited is None or self._now() >= awaited.wait_until or deadline.has_passed():
                return [each for each in conflicts if each.bars]
            await self._wait(
                partial(self._is_known, awaited.assumed), deadline.no_later_than(awaited.wait_until)
            )

    async def _wait(self, condition: Callable[[], bool], deadline: Deadline) -> None:
        started = self._now()
        await wait_for_cache(self._cluster, condition, deadline)
        self._handle.metrics.waited.inc(self._now() - started)

    def _is_over(self, assumed: AssumedPod) -> bool:
        return assumed.pod.uid not in self._cluster.assumed

    def _is_known(self, assumed: AssumedPod) -> bool:
        return not self._assumed.is_unknown(assumed)

    def _is_barred(self, pod: Pod) -> bool:
        """A pod that was assumed a moment ago will be bound before the scheduler retries this one."""
        conflicts = conflicts_of(self._cluster, self._assumed, pod)
        return any(each.bars and self._now() >= each.wait_until for each in conflicts)

    def _rejected(self, incoming: Incoming, nodes: Ints, verdicts: Ints, barring: list[Conflict]) -> str:
        """Note that no node passes, and return the reply's `Error`."""
        for each in barring:
            each.assumed.blocked = True
        if (verdicts == Verdict.ASSUMED_POD).any():
            self._unsure[incoming.pod.uid] = self._now()
        if not self._nominator:
            return ""
        if error := self._nominator.rejected(incoming, nodes):
            return error
        # An error is retried in seconds, where a rejected pod would wait for an event that may never come.
        if not self._nominator.has_preempted(incoming):
            if any(each.assumed.recovered for each in barring):
                return RESTARTED
            if (verdicts == Verdict.UNKNOWN_NODE).any():
                return "a node is unknown to kube-reprieve"
        return ""


def _keeps_failing(pod: Pod, previous: AssumedPod | None) -> bool:
    """True if its binding failed again, which no watch shows. With no node, it would bar others for good."""
    return bool(previous and previous.blocked and pod.failure and pod.failure.reason == SCHEDULER_ERROR)
