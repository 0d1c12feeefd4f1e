"""Where each decision goes: a log line, the metrics, and the record of recent ones."""

import heapq
import logging
from collections import deque
from collections.abc import Iterator
from itertools import count

import orjson
from prometheus_client import Counter

from extender.kube.incoming import Incoming
from extender.policy.model import Mode
from extender.preempt import stock
from extender.preempt.decision import Decision
from extender.preempt.record.losses import Losses
from extender.preempt.record.report import Report, Victim, evicted, report
from extender.preempt.request import PreemptRequest
from extender.server.handle import Handle
from extender.server.logs import LOG_PREFIX

log = logging.getLogger(__name__)

# Apart, so that a preemptor that is refused again and again cannot push the evictions out.
MAX_EVICTIONS = 5000
MAX_REFUSALS = 1000


class Recorder:
    """Logs and counts each decision, and keeps the recent ones for /decisions."""

    def __init__(self, handle: Handle) -> None:
        self._handle, self._metrics = handle, handle.metrics
        self._evictions: deque[tuple[int, bytes]] = deque(maxlen=MAX_EVICTIONS)
        self._refusals: deque[tuple[int, bytes]] = deque(maxlen=MAX_REFUSALS)
        self._order = count()

    def record(self, incoming: Incoming, request: PreemptRequest, decision: Decision, mode: Mode) -> Decision:
        """Return stock's choice. Call this before the decision becomes a pending preemption."""
        handle, offer = self._handle, request.offer if incoming.may_preempt else {}
        theirs = stock.pick(handle.cluster, offer, request.violations, decision.node)
        now = handle.clock.wall()
        entry = report(
            incoming.pod,
            decision,
            theirs,
            mode=mode,
            policy=handle.policy.loaded.digest,
            offered_nodes=len(request.offer),
            already_named=handle.preemptions.named(),
            losses=Losses(handle.cluster, handle.policy.protections, handle.preemptions, now),
            now=now,
        )
        line = orjson.dumps(entry)
        log.info("%s%s", LOG_PREFIX, line.decode(), extra={"decision": entry})
        (self._evictions if evicted(entry) else self._refusals).append((next(self._order), line))
        self._count(entry)
        return theirs

    def undecided(self, cause: str) -> None:
        self._metrics.errors.labels("preempt").inc()
        log.warning("passed an offer through without a decision: %r", cause)

    def lines(self) -> Iterator[bytes]:
        """Yield the JSON of each decision, oldest first."""
        return (line for _, line in heapq.merge(self._evictions, self._refusals))

    def _count(self, entry: Report) -> None:
        metrics, shadow = self._metrics, entry["mode"] == "shadow"
        metrics.follow_rules()
        metrics.decisions.labels("shadow" if shadow else entry["outcome"]).inc()
        metrics.inexact.inc(not entry["exact"])
        if entry["doubt"]:
            metrics.mismatches.labels(entry["doubt"]).inc()
        _count_rules(metrics.differences if shadow else metrics.spared, entry["stock"]["victims"])
        if entry["victims"]:  # a refused pod calls again and again, and stock would have evicted only once
            metrics.count_losses("ours", entry["totals"])
            metrics.count_losses("stock", entry["stock"]["totals"])
        if not shadow:
            metrics.victims.inc(len(entry["victims"]))
            _count_rules(metrics.overrides, entry["victims"])
            for rule in entry["heldBy"]:
                metrics.held_back.labels(rule).inc()


def _count_rules(counter: Counter, victims: list[Victim]) -> None:
    for victim in victims:
        if victim["rule"]:
            counter.labels(victim["rule"]).inc()
