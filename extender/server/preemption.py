"""Around the preempt verb: waiting for the watch, confirming the victims, and carrying out the effects."""

import asyncio
import logging
from collections.abc import Awaitable, Callable

from extender.cluster.mirror import Cluster
from extender.kube.incoming import Incoming, read_incoming
from extender.policy.model import Mode
from extender.server.chores import Chore
from extender.server.events import Events
from extender.server.history import History
from extender.server.metrics import Metrics
from extender.server.nominations import Nominations
from extender.server.policy_file import PolicyFile
from extender.server.rereading import Facts, basis, read_again, supposing
from extender.server.wire import PreemptRequest
from extender.sources.api import Api
from extender.verbs import stock
from extender.verbs.decision import Decision, Doubt, Outcome
from extender.verbs.ledger import Ledger
from extender.verbs.offer import Offer
from extender.verbs.preempt import preempt
from extender.verbs.report import report

log = logging.getLogger(__name__)

# Seconds. With the wait for readiness, this stays inside the scheduler's default timeout of 5.
DEADLINE = 3.0
WRITE_TIMEOUT = 1.0  # a decision may be waiting for it
# The scheduler places nothing while it waits for us, so a short pause lets the watch catch up with it.
PAUSES = (0.02, 0.1)
MAX_READS = 4
PODS_PER_TURN = 200  # judged ahead of requests: about a millisecond's work


class Preemptions:
    def __init__(
        self,
        cluster: Cluster,
        policy: PolicyFile,
        api: Api | None,
        history: History,
        metrics: Metrics,
        clock: Callable[[], float],
    ) -> None:
        """api: None for a snapshot, which cannot change."""
        self._cluster, self._policy, self._api, self._clock = cluster, policy, api, clock
        self._history, self._metrics, self._ledger = history, metrics, Ledger()
        self._events = api and Events(api, self._write, clock)
        self._nominations = api and Nominations(cluster, self._ledger, api, self._write, clock)
        # Each decision must see the one before it in the ledger, although reads come in between.
        self._turn = asyncio.Lock()

    def chores(self) -> list[Chore]:
        return [
            self._judge_ahead,
            self._clear_stale_nominations,
            *([self._events.send_some] if self._events else []),
        ]

    async def decide(self, request: PreemptRequest) -> Decision:
        incoming = read_incoming(request.pod)
        try:
            async with asyncio.timeout(DEADLINE), self._turn:
                decision = await self._confirmed(incoming, request.offer)
                self._enforce(incoming, request, decision)
        except (TimeoutError, ExceptionGroup) as error:  # the group holds the reads that failed
            log.warning("cannot read the victims again, so none are named: %r", error)
            decision = Decision(Outcome.UNCONFIRMED)
            self._enforce(incoming, request, decision)
        return decision

    def shadow(self, request: PreemptRequest) -> Decision:
        """Record what we would have answered. It calls the API server for nothing, and waits for nothing."""
        incoming = read_incoming(request.pod)
        decision = self._decide(incoming, request.offer, {})
        theirs = self._report(incoming, request, decision, "shadow")
        if theirs.victims:  # it is the scheduler's choice that the next decision has to allow for
            theirs = theirs._replace(charges=self._policy.standings.hard_budgets_of(theirs.victims))
            self._ledger.record(self._cluster, incoming.pod, theirs, self._clock())
        return decision

    def _decide(self, incoming: Incoming, offer: Offer, news: Facts) -> Decision:
        with supposing(self._cluster, news):
            return preempt(
                self._cluster, self._policy.standings, self._ledger, incoming, offer, self._clock()
            )

    async def _confirmed(self, incoming: Incoming, offer: Offer) -> Decision:
        news: Facts = {}  # what the reads showed
        decision = self._decide(incoming, offer, news)
        if self._api is None:
            return decision
        for pause in PAUSES:
            if decision.doubt not in (None, Doubt.PENDING_CLAIM) or decision.outcome is Outcome.FITS:
                await asyncio.sleep(pause)
                decision = self._decide(incoming, offer, news)
        for _ in range(MAX_READS):
            if not decision.victims:
                return decision
            standings, victims = self._policy.standings, decision.victims
            assumed = basis(self._cluster, victims) | news
            facts = await read_again(self._api, self._cluster, standings.policy.preemption, victims)
            same_policy = standings is self._policy.standings
            if same_policy and all(assumed.get(key) == record for key, record in facts.items()):
                return decision
            news |= facts
            decision = self._decide(incoming, offer, news)
            # Were a second read needed for these, a pod could escape by changing all the time.
            if same_policy and all(("Pod", victim.uid) in facts for victim in decision.victims):
                return decision
        return Decision(Outcome.UNCONFIRMED)

    def _enforce(self, incoming: Incoming, request: PreemptRequest, decision: Decision) -> None:
        self._report(incoming, request, decision, "enforce")
        if decision.victims:
            self._ledger.record(self._cluster, incoming.pod, decision, self._clock())
        for victim in decision.victims:
            if rule := decision.overridden.get(victim.uid):
                log.warning(
                    "%r overrides %r to evict %r", incoming.pod.full_name, str(rule), victim.full_name
                )
        if self._nominations:
            self._nominations.note(incoming, decision)
        if self._events and decision.held_by:
            self._events.held_back(incoming.pod, decision.held_by)

    def _report(
        self, incoming: Incoming, request: PreemptRequest, decision: Decision, mode: Mode
    ) -> Decision:
        """Return stock's choice."""
        now, offer = self._clock(), {} if decision.outcome is Outcome.NEVER else request.offer
        theirs = stock.pick(stock.as_offered(self._cluster, offer, request.violations), decision.node)
        promises = self._ledger.open(self._cluster, now).values()
        entry = report(
            incoming.pod,
            decision,
            theirs,
            mode=mode,
            policy=self._policy.loaded.digest,
            offered_nodes=len(request.offer),
            promised={victim.uid for promise in promises for victim in promise.victims},
            now=now,
        )
        self._history.add(entry)
        self._metrics.count(entry)
        return theirs

    async def _judge_ahead(self) -> None:
        while not self._policy.standings.catch_up(PODS_PER_TURN):  # noqa: ASYNC110 (it works, and does not wait)
            await asyncio.sleep(0)

    async def _clear_stale_nominations(self) -> None:
        if self._nominations and not self._policy.is_shadow:
            for pod in self._nominations.stale():
                async with self._turn:  # or a decision could nominate it to the same node under our hands
                    await self._nominations.clear(pod)

    async def _write(self, name: str, call: Awaitable[None]) -> bool:
        try:
            await asyncio.wait_for(call, WRITE_TIMEOUT)
        except Exception as error:  # no reply depends on a write
            log.warning("cannot write to the API server (%s): %r", name, error)
            self._metrics.writes.labels(name, "failed").inc()
            return False
        self._metrics.writes.labels(name, "ok").inc()
        return True
