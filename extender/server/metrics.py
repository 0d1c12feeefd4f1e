"""Prometheus metrics. Every label has a fixed set of values."""

from collections.abc import Iterator, Mapping

from prometheus_client import CollectorRegistry, Counter, Histogram, ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from extender.cluster.mirror import Cluster
from extender.kube.records import KINDS, Kind
from extender.verbs.preempt import Decision

_BUCKETS = [0.0001 * 2**power for power in range(17)]  # 0.1 ms to 6.5 s


class _Mirror(Collector):
    def __init__(self, cluster: Cluster, unreadable: Mapping[Kind, int]) -> None:
        self._cluster, self._unreadable = cluster, unreadable

    def collect(self) -> Iterator[Metric]:
        objects = GaugeMetricFamily("reprieve_mirror_objects", "Objects in the mirror.", labels=["kind"])
        unreadable = CounterMetricFamily(
            "reprieve_unreadable_objects",
            "Objects from the API server that could not be read.",
            labels=["kind"],
        )
        for kind in KINDS:
            objects.add_metric([kind], self._cluster.count(kind))
            unreadable.add_metric([kind], self._unreadable.get(kind, 0))
        yield from (objects, unreadable)


class Metrics:
    def __init__(self, cluster: Cluster, unreadable: Mapping[Kind, int]) -> None:
        registry = self.registry = CollectorRegistry()
        registry.register(_Mirror(cluster, unreadable))
        ProcessCollector(registry=registry)
        self.seconds = Histogram(
            "reprieve_request_seconds",
            "Time to answer a verb.",
            ["verb"],
            buckets=_BUCKETS,
            registry=registry,
        )
        self.errors = Counter("reprieve_request_errors", "Requests refused.", ["verb"], registry=registry)
        self._decisions = Counter("reprieve_preemptions", "Preempt replies.", ["outcome"], registry=registry)
        self._victims = Counter("reprieve_victims", "Pods named as victims.", registry=registry)
        self._doubts = Counter(
            "reprieve_doubts", "Preempt replies limited to the offered sets.", ["doubt"], registry=registry
        )
        self._inexact = Counter(
            "reprieve_search_limit_reached", "Victim searches that ran out of steps.", registry=registry
        )

    def count(self, decision: Decision) -> None:
        self._decisions.labels(decision.outcome).inc()
        self._victims.inc(len(decision.victims))
        self._inexact.inc(not decision.exact)
        if decision.doubt:
            self._doubts.labels(decision.doubt).inc()
