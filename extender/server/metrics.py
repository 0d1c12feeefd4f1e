"""Prometheus metrics. Every label has a fixed set of values, or is the name of a rule in the policy."""

from collections.abc import Iterator, Mapping

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, InfoMetricFamily, Metric
from prometheus_client.registry import Collector

from extender.cluster.mirror import Cluster
from extender.kube.records import KINDS, Kind
from extender.server.policy_file import PolicyFile
from extender.verbs.report import Report, Victim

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


class _Policy(Collector):
    def __init__(self, policy: PolicyFile) -> None:
        self._policy = policy

    def collect(self) -> Iterator[Metric]:
        loaded = self._policy.loaded
        labels = {"hash": loaded.digest, "mode": loaded.policy.preemption.mode}
        yield InfoMetricFamily("reprieve_policy", "The policy in force.", labels)
        yield GaugeMetricFamily(
            "reprieve_policy_last_reload_successful", "0 while the file is bad.", self._policy.is_current
        )
        yield CounterMetricFamily("reprieve_policy_reload_errors", "Bad edits.", self._policy.failures)


class Metrics:
    def __init__(self, cluster: Cluster, unreadable: Mapping[Kind, int], policy: PolicyFile) -> None:
        registry = self.registry = CollectorRegistry()
        registry.register(_Mirror(cluster, unreadable))
        registry.register(_Policy(policy))
        registry.register(policy.guard)
        ProcessCollector(registry=registry)
        self.seconds = Histogram(
            "reprieve_request_seconds",
            "Time to answer a verb.",
            ["verb"],
            buckets=_BUCKETS,
            registry=registry,
        )

        def counter(name: str, meaning: str, *labels: str) -> Counter:
            return Counter(f"reprieve_{name}", meaning, labels, registry=registry)

        self.errors = counter("request_errors", "Requests refused.", "verb")
        self.writes = counter("api_writes", "Writes to the API server.", "write", "result")
        self.waited = counter("in_flight_wait_seconds", "Time spent waiting for bindings to show.")
        self.in_flight = Gauge("reprieve_in_flight", "Pods passed and not seen bound.", registry=registry)
        self._decisions = counter("preemptions", "Preempt replies.", "outcome")
        self._victims = counter("victims", "Pods named as victims.")
        self._doubts = counter("doubts", "Preempt replies limited to the offered sets.", "doubt")
        self._inexact = counter("search_limit_reached", "Victim searches that ran out of steps.")
        self._spared = counter("spared", "Pods that stock would have evicted, and we did not.", "rule")
        self._held_back = counter("held_back", "Refusals that a rule had a part in.", "rule")
        self._overrides = counter("overrides", "Victims named despite a protection.", "rule")
        self._differences = counter("shadow_differences", "Pods that enforcing would have spared.", "rule")

    def count(self, entry: Report) -> None:
        shadow = entry["mode"] == "shadow"
        self._decisions.labels("shadow" if shadow else entry["outcome"]).inc()
        self._inexact.inc(not entry["exact"])
        if entry["doubt"]:
            self._doubts.labels(entry["doubt"]).inc()
        _count_rules(self._differences if shadow else self._spared, entry["stock"]["victims"])
        if not shadow:
            self._victims.inc(len(entry["victims"]))
            _count_rules(self._overrides, entry["victims"])
            for rule in entry["heldBy"]:
                self._held_back.labels(rule).inc()


def _count_rules(counter: Counter, victims: list[Victim]) -> None:
    for victim in victims:
        if victim["rule"]:
            counter.labels(victim["rule"]).inc()
