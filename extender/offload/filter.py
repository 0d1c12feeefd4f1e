"""The filter that stands in for InterPodAffinity's: the filter verb, with assumed pods allowed for."""

import asyncio
import math
from collections.abc import Callable
from itertools import compress, count

import numpy as np

from extender.kube.incoming import Incoming
from extender.kube.pod import SCHEDULER_ERROR, Pod
from extender.offload.assumed import AssumedPods
from extender.offload.claims import next_read, read_claims
from extender.offload.conflicts import MAX_WAIT, Conflict, barring, conflicts_of, touched_by
from extender.offload.hooks import PreemptionHooks
from extender.offload.nominator import Nominator
from extender.offload.preferences import LEAST_SAMPLE, favourite, shortlist, total_scores
from extender.offload.restart import RestartRecovery
from extender.runtime.clock import Deadline, wait_for_cache
from extender.runtime.handle import Handle
from extender.verbs.filter import Verdict, filter_nodes
from extender.verbs.fit.needs import needs_of
from extender.verbs.preempt.offer import Offer, look_up
from extender.verbs.preempt.room import is_stale
from scoring.arrays import NONE, Ints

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
        self.in_use = False  # the scheduler has called this filter, which is the only sign of its profile
        self._handle, self._cluster, self._now = handle, handle.cluster, handle.clock.monotonic
        self._assumed = AssumedPods(handle.cluster)
        self._nominator = handle.writer and Nominator(handle, handle.writer, self._assumed)
        self._restart = handle.api and RestartRecovery(handle, handle.api, self._assumed)
        self._unsure: dict[str, float] = {}  # by UID: when a pod was rejected although it may well fit
        self._paused, self._turns = -math.inf, count()
        handle.metrics.assumed.set_function(lambda: len(self._assumed.by_uid))

    async def filter(
        self, incoming: Incoming, rows: Callable[[], Ints], deadline: Deadline
    ) -> tuple[Ints, str]:
        """Return a verdict for each node whose row `rows` looks up, and the reply's `Error`."""
        pod, self.in_use, deadline = incoming.pod, True, deadline.within(MAX_WAIT)
        if self._restart:
            self._restart.begin()
        previous = self._assumed.forget(pod.uid)
        self._unsure.pop(pod.uid, None)
        nodes, verdicts, conflicts = await self._judge(incoming, rows, deadline)
        if self._nominator and verdicts.all() and self._now() - self._paused > PAUSE_EVERY:
            await asyncio.sleep(PAUSE)
            self._paused = self._now()
            nodes, verdicts, conflicts = await self._judge(incoming, rows, deadline)

        passing = np.flatnonzero(verdicts == 0)
        if not len(passing):
            return verdicts, self._rejected(incoming, nodes, verdicts, conflicts)
        if len(self._assumed.by_uid) >= MAX_ASSUMED:
            return np.full(len(nodes), Verdict.ASSUMED_POD.value), "too many pods are waiting to be bound"
        scorers = self._handle.policy.loaded.policy.scoring
        errored = pod.failure and pod.failure.reason == SCHEDULER_ERROR
        # Its binding has failed again, which no watch shows. On many nodes, it would bar others for good.
        if hogging := bool(errored and previous and previous.blocked):
            kept = passing[[favourite(self._cluster, incoming, nodes[passing], scorers, next(self._turns))]]
        else:
            kept = passing[shortlist(self._cluster, incoming, nodes[passing], scorers)]
        verdicts[passing], verdicts[kept] = Verdict.LEFT_OUT.value, Verdict.PASSES.value
        self._assumed.assume(pod, nodes[kept], self._now()).blocked = hogging
        if self._nominator:
            self._nominator.forget(pod.uid)
        return verdicts, ""

    def reject_unjudged(self, incoming: Incoming) -> None:
        """Note that the pod is being rejected only because the server is not ready."""
        self.in_use, self._unsure[incoming.pod.uid] = True, self._now()
        self.retry_soon(incoming)

    async def tidy(self) -> None:
        """The periodic task: forget what is over, and look again at rejected pods."""
        if self._restart:
            await self._restart.settle(self.in_use)
        self._assumed.expire(self._now())
        self._unsure = {uid: when for uid, when in self._unsure.items() if self._now() - when < ONE_ATTEMPT}
        if self._nominator:
            await self._nominator.check_rejected()

    def must_not_preempt(self, pod: Pod) -> bool:
        return self._now() - self._unsure.get(pod.uid, -math.inf) < ONE_ATTEMPT

    async def without_conflicts(self, incoming: Incoming, offer: Offer, deadline: Deadline) -> Offer:
        pod, names, deadline = incoming.pod, list(offer), deadline.within(WAIT_TO_PREEMPT)
        self._assumed.forget(pod.uid)
        if self.must_not_preempt(pod) or self._is_nearly_in(incoming, offer):
            return {}
        while True:
            nodes = self._cluster.nodes.rows(names)
            verdicts = np.where(nodes == NONE, Verdict.UNKNOWN_NODE, Verdict.PASSES)
            conflicts = barring(conflicts_of(self._cluster, self._assumed, pod, nodes, verdicts, self._now()))
            if not await self._wait(conflicts, deadline):
                return {name: offer[name] for name in compress(names, ~touched_by(conflicts, len(names)))}

    def nodes_in_conflict(self, incoming: Incoming) -> frozenset[str]:
        nodes = self._cluster.nodes.all_rows()
        conflicts = conflicts_of(
            self._cluster, self._assumed, incoming.pod, nodes, np.zeros_like(nodes), self._now()
        )
        return frozenset(compress(self._cluster.nodes.records, touched_by(barring(conflicts), len(nodes))))

    def without_broken_affinity(self, incoming: Incoming, offer: Offer) -> Offer:
        known = look_up(self._cluster, offer)
        needs = needs_of(self._cluster, incoming, known.names, self._cluster.pending.nominated.values())
        met = (needs.left_short(known.victims[needs.pods])[:, needs.unenforced] <= 0).all(axis=1)
        return {name: offer[name] for name in compress(known.names, needs.usable & met)}

    def retry_soon(self, incoming: Incoming) -> None:
        if self._nominator:
            self._nominator.retry_soon(incoming)

    def given_victims(self, pod: Pod) -> None:
        if self._nominator:
            self._nominator.forget(pod.uid)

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
        """Return the nodes' rows, their verdicts, and the conflicts that bar some of them."""
        cluster, pod = self._cluster, incoming.pod
        while True:
            nodes = rows()  # again after a wait, in which rows can be reused
            nominated = self._nominator.nominated() if self._nominator else None
            verdicts = filter_nodes(cluster, pod, nodes, nominated)
            conflicts = conflicts_of(cluster, self._assumed, pod, nodes, verdicts, self._now())
            if not conflicts:
                return nodes, verdicts, []
            can_answer = self._can_do_without(incoming, nodes, verdicts, conflicts)
            if can_answer or not await self._wait(conflicts, deadline):
                conflicts = barring(conflicts)
                verdicts[touched_by(conflicts, len(nodes))] = Verdict.ASSUMED_POD
                return nodes, verdicts, conflicts

    def _can_do_without(
        self, incoming: Incoming, nodes: Ints, verdicts: Ints, conflicts: list[Conflict]
    ) -> bool:
        """True if the nodes that no conflict touches are a full sample, and include one that scores best."""
        passing, scorers = verdicts == 0, self._handle.policy.loaded.policy.scoring
        clear = ~touched_by(conflicts, len(nodes))[passing]
        # Soft spread may need the very domain that a conflict touches.
        if np.count_nonzero(clear) < LEAST_SAMPLE or incoming.soft_spread:
            return False
        scores = total_scores(self._cluster, incoming, nodes[passing], scorers)
        return bool(clear[scores == scores.max()].any())

    async def _wait(self, conflicts: list[Conflict], deadline: Deadline) -> bool:
        """Wait for news of these assumed pods, from the cache or a claim. Return false if none is due."""
        api, cluster, started = self._handle.api, self._cluster, self._now()
        if not (api and conflicts) or deadline.has_passed():
            return False
        reading = min((each.assumed for each in barring(conflicts)), key=next_read, default=None)
        read_at = next_read(reading) if reading else math.inf
        if reading and started >= read_at:
            await read_claims(api, cluster, reading, deadline)
        elif started < (until := max(each.wait_until for each in conflicts)):
            deadline = deadline.no_later_than(min(until, read_at))
            await wait_for_cache(
                cluster, lambda: any(c.assumed.is_over(cluster) for c in conflicts), deadline
            )
        else:
            return False
        self._handle.metrics.waited.inc(self._now() - started)
        return True

    def _rejected(self, incoming: Incoming, nodes: Ints, verdicts: Ints, conflicts: list[Conflict]) -> str:
        """Note that no node passes, and return the reply's `Error`."""
        for each in conflicts:
            each.assumed.blocked = True
            self._unsure[incoming.pod.uid] = self._now()
        if not self._nominator:
            return ""
        if error := self._nominator.rejected(incoming, nodes):
            return error
        # An error is retried in seconds, where a rejected pod would wait for an event that may never come.
        if not self._nominator.has_preempted(incoming):
            if any(each.assumed.recovered and len(each.assumed.nodes) > 1 for each in conflicts):
                return RESTARTED
            if (verdicts == Verdict.UNKNOWN_NODE).any():
                return "a node is unknown to kube-reprieve"
        return ""
