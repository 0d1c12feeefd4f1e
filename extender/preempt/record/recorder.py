"""Where each decision goes: a log line, the metrics, and the record of recent ones."""

import heapq
import logging
from collections import deque
from collections.abc import Iterator
from itertools import count

import orjson
from prometheus_client import CollectorRegistry

from extender.cache.cluster import Cluster
from extender.kube.incoming import Incoming
from extender.model import default_preemption
from extender.model.default_preemption import Candidate
from extender.policy.model import Mode
from extender.policy.reload import PolicyFile
from extender.preempt.decision import Decision
from extender.preempt.record.metrics import DecisionMetrics
from extender.preempt.record.report import LOG_PREFIX, evicted, report
from extender.preempt.request import PreemptRequest
from extender.sources.clock import Clock

log = logging.getLogger(__name__)

# Apart, so that a preemptor that is refused again and again cannot push the evictions out.
MAX_EVICTIONS = 5000
MAX_REFUSALS = 1000


class Recorder:
    """Logs and counts each decision, and keeps the recent ones for /decisions."""

    def __init__(
        self, cluster: Cluster, policy: PolicyFile, clock: Clock, registry: CollectorRegistry
    ) -> None:
        self._cluster = cluster
        self._policy = policy
        self._clock = clock
        self._metrics = DecisionMetrics(policy, registry)
        # Each has its place in `_order`, and its JSON.
        self._evictions: deque[tuple[int, bytes]] = deque(maxlen=MAX_EVICTIONS)
        self._refusals: deque[tuple[int, bytes]] = deque(maxlen=MAX_REFUSALS)
        self._order = count()

    def record(
        self, incoming: Incoming, request: PreemptRequest, decision: Decision, mode: Mode
    ) -> Candidate:
        """Return stock's choice. Call this before the cluster is told to expect the evictions."""
        offer = request.offer if incoming.may_preempt else {}
        stock = default_preemption.pick(self._cluster, offer, request.violations, decision.node)
        entry = report(
            self._cluster,
            self._policy.protections,
            incoming.pod,
            decision,
            stock,
            mode=mode,
            policy=self._policy.loaded.digest,
            offered_nodes=len(request.offer),
            now=self._clock.wall(),
        )
        line = orjson.dumps(entry)
        log.info("%s%s", LOG_PREFIX, line.decode(), extra={"decision": entry})
        kept = self._evictions if evicted(entry) else self._refusals
        kept.append((next(self._order), line))
        self._metrics.count(entry)
        return stock

    def lines(self) -> Iterator[bytes]:
        """Yield the JSON of each decision, oldest first."""
        return (line for _, line in heapq.merge(self._evictions, self._refusals))
