"""Prometheus metrics. Every label has a fixed set of values, or is a name from the policy."""

from collections.abc import Iterator

from prometheus_client import (
    CollectorRegistry,
    Counter,
    Gauge,
    Histogram,
    ProcessCollector,
    disable_created_metrics,
    generate_latest,
)
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, InfoMetricFamily, Metric
from prometheus_client.registry import Collector

from extender.cache.cluster import Cluster
from extender.kube.kinds import KINDS, AnyKind
from extender.policy.reload import PolicyFile
from extender.server.logs import dropped_lines
from extender.sources.reflector import Reflector
from extender.sources.watch import Watcher

_MILLISECONDS = (0.05, 0.1, 0.15, 0.2, 0.3, 0.5, 0.75, 1, 2, 3, 5, 10, 25, 50, 100, 250, 500)
_BUCKETS = [round(each / 1000, 6) for each in _MILLISECONDS] + [1, 2.5, 5]

# They would double the series of each counter.
disable_created_metrics()  # type: ignore[no-untyped-call]


class _Cache(Collector):
    """Reads the sizes of the cache and the health of the watches at each scrape."""

    def __init__(self, cluster: Cluster, watcher: Watcher | None) -> None:
        self._cluster, self._watcher = cluster, watcher

    def collect(self) -> Iterator[Metric]:
        objects = GaugeMetricFamily("reprieve_mirror_objects", "Objects in the cache.", labels=["kind"])
        unreadable = CounterMetricFamily(
            "reprieve_unreadable_objects", "Objects that could not be read.", labels=["kind"]
        )
        age = GaugeMetricFamily(
            "reprieve_mirror_age_seconds", "Time since the API server was last heard.", labels=["kind"]
        )
        failures = CounterMetricFamily(
            "reprieve_watch_errors", "Lists and watches that failed.", labels=["kind"]
        )
        watcher = self._watcher
        owners = watcher.owners.reflectors if watcher else {}
        reflectors: dict[AnyKind, Reflector | None] = {
            kind: watcher.reflectors[kind] if watcher else None
            for kind in (watcher.followed() if watcher else KINDS)
        }
        for kind, reflector in (*reflectors.items(), *owners.items()):
            objects.add_metric([str(kind)], self._cluster.count(kind))
            unreadable.add_metric([str(kind)], reflector.unreadable if reflector else 0)
            age.add_metric([str(kind)], reflector.age() if reflector else 0)
            failures.add_metric([str(kind)], reflector.failures if reflector else 0)
        yield from (objects, unreadable, age, failures)
        yield GaugeMetricFamily(
            "reprieve_unwatched_owner_kinds",
            "Kinds of owner that the policy names, and whose watch is down.",
            sum(not each.is_watching for each in owners.values()),
        )


class _Policy(Collector):
    """Reads the state of the policy file at each scrape."""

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


class _Log(Collector):
    def collect(self) -> Iterator[Metric]:
        yield CounterMetricFamily("reprieve_dropped_log_lines", "Lines never written.", dropped_lines())


class Metrics:
    """The registry that /metrics serves, and the server's own metrics. Each part adds its own to it."""

    def __init__(self, cluster: Cluster, watcher: Watcher | None, policy: PolicyFile) -> None:
        registry = CollectorRegistry()
        registry.register(_Cache(cluster, watcher))
        registry.register(_Policy(policy))
        registry.register(policy.guard)
        registry.register(_Log())
        ProcessCollector(registry=registry)
        self.registry = registry
        self.seconds = Histogram(
            "reprieve_request_seconds",
            "Time to answer a verb.",
            ["verb"],
            buckets=_BUCKETS,
            registry=registry,
        )
        self.errors = Counter(
            "reprieve_request_errors", "Requests that were refused, or failed.", ["verb"], registry=registry
        )
        self.waited = Counter(
            "reprieve_in_flight_wait_seconds", "Time spent waiting for bindings to show.", registry=registry
        )
        self.skew = Gauge(
            "reprieve_clock_skew_seconds", "Our clock less the API server's.", registry=registry
        )
        self.ready = Gauge("reprieve_ready", "1 while it is ready.", registry=registry)
        self.routed = Counter("reprieve_routed_pods", "Pods given our scheduler.", registry=registry)
        self.not_routing = Gauge(
            "reprieve_routing_down", "1 while its webhook cannot route pods.", registry=registry
        )
        self.tls_is_current = Gauge(
            "reprieve_tls_last_reload_successful", "0 while the TLS files are bad.", registry=registry
        )

    def scrape(self) -> bytes:
        return generate_latest(self.registry)
