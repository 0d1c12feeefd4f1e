"""Enforcing: waiting for the watch, confirming the victims, and carrying out a decision's effects."""

import asyncio
import logging
from collections.abc import Callable

from extender.cache.cluster import Cluster
from extender.kube.incoming import Incoming, read_incoming
from extender.offload.filter import Offload
from extender.preemption.confirm import Facts, basis, overlay, read_again
from extender.preemption.events import Events
from extender.preemption.recorder import Recorder
from extender.preemption.stale_nominations import StaleNominations
from extender.runtime.pod_writer import PodWriter
from extender.runtime.policy_file import PolicyFile
from extender.server.wire import PreemptRequest
from extender.sources.api import Api, ApiError
from extender.verbs.preempt.decide import preempt
from extender.verbs.preempt.decision import Decision, Mismatch, Outcome
from extender.verbs.preempt.offer import Offer
from extender.verbs.preempt.pending import PendingPreemptions

log = logging.getLogger(__name__)

# Seconds. With the wait for readiness, this stays inside the scheduler's default timeout of 5.
DEADLINE = 3.0
# The scheduler places nothing while it waits for us, so a short pause lets the watch catch up with it.
PAUSES = (0.02, 0.1)
MAX_READS = 4
# Seconds that a busy API server may have us wait, once. The scheduler places nothing meanwhile.
MAX_BUSY = 1


class Enforcer:
    def __init__(
        self,
        cluster: Cluster,
        policy: PolicyFile,
        preemptions: PendingPreemptions,
        recorder: Recorder,
        offload: Offload,
        clock: Callable[[], float],
        api: Api | None,
        writes: PodWriter | None,
    ) -> None:
        """api, writes: None for a snapshot, which cannot change."""
        self._cluster, self._policy, self._preemptions = cluster, policy, preemptions
        self._recorder, self._offload, self._clock, self._api = recorder, offload, clock, api
        self._events = writes and Events(writes, clock)
        self._nominations = writes and StaleNominations(cluster, preemptions, writes, clock)
        # Each decision must see the one before it in the preemptions, although reads come in between.
        self._turn = asyncio.Lock()

    async def decide(self, request: PreemptRequest) -> Decision:
        incoming = read_incoming(request.pod)
        try:
            async with asyncio.timeout(DEADLINE), self._turn:
                offer = await self._offload.safe_part(incoming, request.offer)
                decision = await self._confirmed(incoming, offer)
                # The nodes that were set aside may have victims for it, and unprotected ones.
                if len(offer) < len(request.offer) and (decision.overridden or not decision.victims):
                    decision = Decision(Outcome.IN_FLIGHT)
                    self._offload.retry_soon(incoming)
                self._enforce(incoming, request, decision)
        except (TimeoutError, ExceptionGroup) as error:  # the group holds the reads that failed
            log.warning("cannot read the victims again, so none are named: %r", error)
            decision = Decision(Outcome.UNCONFIRMED)
            self._enforce(incoming, request, decision)
        return decision

    async def send_events(self) -> None:
        if self._events:
            await self._events.send_some()

    async def clear_stale_nominations(self) -> None:
        if self._nominations:
            for pod in self._nominations.stale():
                async with self._turn:  # or a decision could nominate it to the same node under our hands
                    await self._nominations.clear(pod)

    def _decide(self, incoming: Incoming, offer: Offer, news: Facts) -> Decision:
        with overlay(self._cluster, news):
            return preempt(
                self._cluster, self._policy.protections, self._preemptions, incoming, offer, self._clock()
            )

    async def _confirmed(self, incoming: Incoming, offer: Offer) -> Decision:
        news: Facts = {}  # what the reads showed
        decision = self._decide(incoming, offer, news)
        if self._api is None:
            return decision
        for pause in PAUSES:
            refused_for_lack = decision.unknown and not decision.victims
            if (
                decision.doubt not in (None, Mismatch.PENDING_CLAIM)
                or refused_for_lack
                or decision.outcome is Outcome.FITS
            ):
                await asyncio.sleep(pause)
                decision = self._decide(incoming, offer, news)
        for attempt in range(MAX_READS):
            if not decision.victims:
                return decision
            protections, victims = self._policy.protections, decision.victims
            assumed = basis(self._cluster, victims) | news
            try:
                facts = await read_again(self._api, self._cluster, protections.policy.preemption, victims)
            except ExceptionGroup as failures:
                asked = [
                    each.retry_after if isinstance(each, ApiError) else 0 for each in failures.exceptions
                ]
                if attempt or not all(0 < seconds <= MAX_BUSY for seconds in asked):
                    raise
                await asyncio.sleep(max(asked))
                decision = self._decide(incoming, offer, news)  # and all is read anew, so that none is old
                continue
            same_policy = protections is self._policy.protections
            if same_policy and all(assumed.get(key) == record for key, record in facts.items()):
                return decision
            news |= facts
            decision = self._decide(incoming, offer, news)
            # Were a second read needed for these, a pod could escape by changing all the time.
            if same_policy and all(("Pod", victim.uid) in facts for victim in decision.victims):
                return decision
        return Decision(Outcome.UNCONFIRMED)

    def _enforce(self, incoming: Incoming, request: PreemptRequest, decision: Decision) -> None:
        self._recorder.record(incoming, request, decision, "enforce")
        if decision.victims:
            self._preemptions.record(self._cluster, incoming.pod, decision, self._clock())
            self._offload.given_victims(incoming.pod)
        for victim in decision.victims:
            if rule := decision.overridden.get(victim.uid):
                log.warning(
                    "%r overrides %r to evict %r", incoming.pod.full_name, str(rule), victim.full_name
                )
        if self._nominations:
            self._nominations.note(incoming, decision)
        if self._events and decision.held_by:
            self._events.held_back(incoming.pod, decision.held_by)
