"""Enforce mode: deciding, confirming the victims with the API server, and recording the reply."""

import asyncio
import logging
from functools import partial

from extender.kube.incoming import Incoming, read_incoming
from extender.offload.hooks import PreemptionHooks
from extender.pending.events import Events
from extender.pending.waiting import Waiting
from extender.preempt.confirm import Facts, basis, overlay, owners_to_read, read_again
from extender.preempt.decide import preempt
from extender.preempt.decision import Decision, Mismatch, Outcome
from extender.preempt.record.recorder import Recorder
from extender.preempt.request import PreemptRequest
from extender.preempt.unoffered import UnofferedNodes
from extender.server.handle import Handle
from extender.sources.api import ApiError
from extender.sources.clock import Deadline

log = logging.getLogger(__name__)

MAX_READS = 4  # rounds of reading the victims, if each round changes the choice
# Seconds. The scheduler places nothing while it waits for us, so both are short.
PAUSES = (0.02, 0.1)  # for the watch to catch up on a cache mismatch: its usual lag, then a busy one
MAX_BUSY = 1  # that we wait, once, after a 429: the Retry-After that the API server sends by default


class Enforcer:
    """Answers preempt calls in enforce mode, one at a time."""

    def __init__(self, handle: Handle, recorder: Recorder, waiting: Waiting, events: Events | None) -> None:
        self._handle, self._recorder, self._waiting, self._events = handle, recorder, waiting, events
        self._unoffered = UnofferedNodes(handle)

    async def decide(self, request: PreemptRequest, offload: PreemptionHooks, deadline: Deadline) -> Decision:
        incoming = read_incoming(request.pod)
        try:
            async with deadline.enforced(), self._handle.deciding:
                if await offload.may_preempt(incoming, request.offer, deadline):
                    all_nodes = request.scope.all_nodes and self._unoffered.may_be_used(incoming)
                    scoped = request._replace(scope=request.scope._replace(all_nodes=all_nodes))
                    decision = await self._confirmed(incoming, scoped, deadline)
                else:
                    decision = Decision(Outcome.ASSUMED_POD)
                    offload.retry_soon(incoming)
        except (TimeoutError, ExceptionGroup) as error:  # the group holds the reads that failed
            log.warning("cannot read the victims again, so none are named: %r", error)
            decision = Decision(Outcome.UNCONFIRMED)
        deadline.check_caller()
        self._record(incoming, request, decision)  # with no await before it, so still ahead of the next call
        if decision.victims:
            offload.given_victims(incoming.pod, decision.node)
        return decision

    def _decide(
        self, incoming: Incoming, request: PreemptRequest, deadline: Deadline, news: Facts
    ) -> Decision:
        deadline.on_decide()
        cluster, policy, preemptions, _, clock, *_ = self._handle
        with overlay(cluster, news):
            decision = preempt(
                cluster,
                policy.protections,
                preemptions,
                incoming,
                request.offer,
                clock.wall(),
                request.scope,
                request.violations,
            )
        evicts = any(victim.due is None for victim in decision.victims)
        return (
            Decision(Outcome.BACKING_OFF)
            if evicts and self._waiting.brake.seconds_left(incoming.pod)
            else decision
        )

    async def _confirmed(self, incoming: Incoming, request: PreemptRequest, deadline: Deadline) -> Decision:
        """Decide, and decide again for as long as the watch or a fresh read of the victims brings news."""
        cluster, policy = self._handle.cluster, self._handle.policy
        api, owners = self._handle.api, self._handle.owners
        news: Facts = {}  # what the reads showed
        clock, decide = self._handle.clock, partial(self._decide, incoming, request, deadline)
        decision = decide(news)
        if api is None or owners is None:
            return decision
        for pause in PAUSES:
            if (
                decision.mismatch not in (None, Mismatch.PENDING_CLAIM, Mismatch.EARLIER_EXTENDER)
                or (decision.unknown and not decision.victims)
                or decision.outcome is Outcome.FITS
            ):
                await asyncio.sleep(pause)
                decision = decide(news)
        before: Facts = {}  # the cache's records when each of those reads began
        for attempt in range(MAX_READS):
            if owners.expected():  # a watch broke or began after this call arrived
                await owners.wait_while_expected()
                decision = decide(news)
            if not decision.victims:
                return decision
            protections, victims = policy.protections, decision.victims
            cached, started = basis(cluster, incoming.pod, victims), clock.wall()
            try:
                facts = await read_again(api, owners, cluster, protections.policy.preemption, victims)
            except ExceptionGroup as failed:
                asked = [each.retry_after if isinstance(each, ApiError) else 0 for each in failed.exceptions]
                if attempt or not all(0 < seconds <= MAX_BUSY for seconds in asked):
                    raise
                await asyncio.sleep(max(asked))
                decision = decide(news)  # and all is read anew, so that none is old
                continue
            same_policy = protections is policy.protections
            believed, before = cached | news, before | {key: cached.get(key) for key in facts}
            if (
                same_policy
                and clock.wall() >= started  # if not, the reads have set the clock back
                and basis(cluster, incoming.pod, victims) == cached
                and all(believed.get(key) == record for key, record in facts.items())
            ):
                return decision
            # Where the watch has brought another version meanwhile, either one may be the newer.
            as_read = news | facts
            news = {key: each for key, each in as_read.items() if cluster.get(*key) in (before[key], each)}
            decision = decide(news)
            agrees = len(news) == len(as_read) or _uids(decide(as_read)) == _uids(decision)
            # Were a second read needed for these, a pod could escape by changing all the time.
            theirs = owners_to_read(owners, cluster, protections.policy.preemption, decision.victims)
            needed = {("Pod", uid) for uid in _uids(decision)} | {(each.kind, each.uid) for each in theirs}
            if same_policy and agrees and needed <= facts.keys():
                return decision
        return Decision(Outcome.UNCONFIRMED)

    def _record(self, incoming: Incoming, request: PreemptRequest, decision: Decision) -> None:
        pod = incoming.pod
        self._recorder.record(incoming, request, decision, "enforce")
        if decision.victims:
            self._handle.preemptions.record(pod, decision)
            if decision.node not in request.offer:
                self._unoffered.note(pod, decision)
        for victim in decision.victims:
            if rule := decision.overridden.get(victim.uid):
                log.warning("%r overrides %r to evict %r", pod.full_name, str(rule), victim.full_name)
        self._waiting.note(pod, request.offer, decision)
        if self._events and decision.hold.rules:
            self._events.held_back(pod, decision.hold)
        elif self._events and decision.outcome is Outcome.BACKING_OFF:
            self._events.backing_off(
                pod, self._waiting.brake.rounds(pod), self._waiting.brake.seconds_left(pod)
            )


def _uids(decision: Decision) -> set[str]:
    return {victim.uid for victim in decision.victims}
