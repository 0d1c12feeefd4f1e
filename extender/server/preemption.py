"""Around the preempt verb: waiting for the watch, reading the victims again, and keeping the ledger."""

import asyncio
import logging
from collections.abc import Callable

import orjson

from extender.cluster.mirror import Cluster
from extender.kube.incoming import Incoming
from extender.kube.records import Record
from extender.sources.api import Api
from extender.verbs.ledger import Ledger
from extender.verbs.offer import Doubt, Offer
from extender.verbs.preempt import Decision, Outcome, preempt

log = logging.getLogger(__name__)

# Seconds. With the wait for readiness, this stays inside the scheduler's default timeout of 5.
DEADLINE = 3.0
# The scheduler places nothing while it waits for us, so a short pause lets the watch catch up with it.
PAUSES = (0.02, 0.1)
MAX_READS = 4


class Preemptions:
    def __init__(self, cluster: Cluster, api: Api | None, clock: Callable[[], float]) -> None:
        """api: None for a snapshot, which cannot change."""
        self._cluster, self._api, self._clock = cluster, api, clock
        self._ledger = Ledger()
        # Each decision must see the one before it in the ledger, although reads come in between.
        self._turn = asyncio.Lock()

    async def decide(self, incoming: Incoming, offer: Offer) -> Decision:
        try:
            async with asyncio.timeout(DEADLINE), self._turn:
                decision = await self._confirmed(incoming, offer)
                if decision.victims:
                    self._ledger.record(incoming.pod, decision.node, decision.victims, self._clock())
        except (TimeoutError, ExceptionGroup) as error:  # the group holds the reads that failed
            log.warning("cannot read the victims again, so none are named: %r", error)
            decision = Decision(Outcome.UNCONFIRMED)
        _log(incoming, offer, decision)
        return decision

    async def _confirmed(self, incoming: Incoming, offer: Offer) -> Decision:
        news: dict[str, Record | None] = {}  # what the reads showed and the watch has not

        def decide() -> Decision:
            still_here = {uid: pod for uid, pod in news.items() if self._cluster.pod(uid)}
            with self._cluster.supposing("Pod", still_here):
                return preempt(self._cluster, self._ledger, incoming, offer, self._clock())

        decision = decide()
        if self._api is None:
            return decision
        for pause in PAUSES:
            if decision.doubt not in (None, Doubt.PENDING_CLAIM) or decision.outcome is Outcome.FITS:
                await asyncio.sleep(pause)
                decision = decide()
        for _ in range(MAX_READS):
            current = await self._api.read_again(decision.victims)
            if all(current[victim.uid] == victim for victim in decision.victims):
                return decision
            news |= current
            decision = decide()
        return Decision(Outcome.UNCONFIRMED)


def _log(incoming: Incoming, offer: Offer, decision: Decision) -> None:
    entry = {
        "pod": incoming.pod.full_name,
        "uid": incoming.pod.uid,
        "offeredNodes": len(offer),
        "outcome": decision.outcome,
        "node": decision.node,
        "victims": [victim.full_name for victim in decision.victims],
        "exact": decision.exact,
        "doubt": decision.doubt,
        "unknown": decision.unknown and decision.unknown._asdict(),
    }
    log.info("preempt %s", orjson.dumps(entry).decode())
