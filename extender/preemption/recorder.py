"""Where each decision goes: a log line, the metrics, and the record of recent ones."""

import heapq
import logging
from collections import deque
from collections.abc import Callable
from itertools import count

import orjson

from extender.cache.cluster import Cluster
from extender.kube.incoming import Incoming
from extender.policy.model import Mode
from extender.preemption.record import LOG_PREFIX, evicted, report
from extender.runtime.metrics import Metrics
from extender.runtime.policy_file import PolicyFile
from extender.server.wire import PreemptRequest
from extender.verbs import stock
from extender.verbs.preempt.decision import Decision
from extender.verbs.preempt.pending import PendingPreemptions

log = logging.getLogger(__name__)

# Apart, so that a preemptor that is refused again and again cannot push the evictions out.
MAX_EVICTIONS = 5000
MAX_REFUSALS = 1000


class Recorder:
    def __init__(
        self,
        cluster: Cluster,
        policy: PolicyFile,
        preemptions: PendingPreemptions,
        metrics: Metrics,
        clock: Callable[[], float],
    ) -> None:
        self._cluster, self._policy, self._preemptions = cluster, policy, preemptions
        self._metrics, self._clock = metrics, clock
        self._evictions: deque[tuple[int, bytes]] = deque(maxlen=MAX_EVICTIONS)
        self._refusals: deque[tuple[int, bytes]] = deque(maxlen=MAX_REFUSALS)
        self._order = count()

    def record(self, incoming: Incoming, request: PreemptRequest, decision: Decision, mode: Mode) -> Decision:
        """Call it before the preemptions has the decision. Return stock's choice."""
        now, offer = self._clock(), request.offer if incoming.may_preempt else {}
        theirs = stock.pick(self._cluster, offer, request.violations, decision.node)
        promises = self._preemptions.open(self._cluster, now).values()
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
        line = orjson.dumps(entry)
        log.info("%s%s", LOG_PREFIX, line.decode(), extra={"decision": entry})
        (self._evictions if evicted(entry) else self._refusals).append((next(self._order), line))
        self._metrics.count(entry)
        return theirs

    def undecided(self, cause: str) -> None:
        self._metrics.errors.labels("preempt").inc()
        log.warning("passed an offer through without a decision: %r", cause)

    def as_json(self) -> bytes:
        """Oldest first."""
        lines = (line for _, line in heapq.merge(self._evictions, self._refusals))
        return b'{"decisions":[%b]}' % b",".join(lines)
