"""Prometheus metrics. Every label has a fixed set of values, or is a name from the policy."""

from collections.abc import Iterator
from typing import Literal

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
from extender.model.scorers import Unmodelled
from extender.policy.model import BuiltIn
from extender.policy.reload import PolicyFile
from extender.preempt.decision import Mismatch, Outcome
from extender.preempt.record.losses import Totals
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
    """Every metric that /metrics serves. The names are public, and keep their first spelling."""

    def __init__(self, cluster: Cluster, watcher: Watcher | None, policy: PolicyFile) -> None:
        self._policy = policy
        self._rules: set[str] = set()  # those of the policy that have series
        registry = self._registry = CollectorRegistry()
        registry.register(_Cache(cluster, watcher))
        registry.register(_Policy(policy))
        registry.register(policy.guard)
        registry.register(_Log())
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

        self.errors = counter("request_errors", "Requests that were refused, or failed.", "verb")
        self.writes = counter("api_writes", "Writes to the API server.", "write", "result")
        self.waited = counter("in_flight_wait_seconds", "Time spent waiting for bindings to show.")
        self.assumed = Gauge("reprieve_in_flight", "Pods passed and not seen bound.", registry=registry)
        self.placements = counter("placements", "Pods that offload chose a node for.")
        self.left_to_scheduler = counter("left_to_scheduler", "Pods that offload could not score.", "reason")
        self.held_back_pods = Gauge("reprieve_held_back_pods", "Preemptors held back now.", registry=registry)
        self.skew = Gauge(
            "reprieve_clock_skew_seconds", "Our clock less the API server's.", registry=registry
        )
        self.ready = Gauge("reprieve_ready", "1 while it is ready.", registry=registry)
        self.tls_is_current = Gauge(
            "reprieve_tls_last_reload_successful", "0 while the TLS files are bad.", registry=registry
        )
        self.decisions = counter("preemptions", "Preempt replies.", "outcome")
        self.victims = counter("victims", "Pods named as victims.")
        self.mismatches = counter("doubts", "Preempt replies that a cache mismatch limited.", "doubt")
        self.unoffered = counter("unoffered_nodes", "Replies with victims on a node that was not offered.")
        self.unoffered_misses = counter("unoffered_misses", "Preemptors that were then not bound there.")
        self.inexact = counter("search_limit_reached", "Victim searches that ran out of steps.")
        self.spared = counter("spared", "Pods that stock would have evicted, and we did not.", "rule")
        self.held_back = counter("held_back", "Refusals that a rule had a part in.", "rule")
        self.overrides = counter("overrides", "Victims named despite a protection.", "rule")
        self.differences = counter("shadow_differences", "Pods that enforcing would have spared.", "rule")
        # For each decision with victims: ours, and those that stock would have taken for the same call.
        self._outages = counter(
            "outages", "Services that lose their last ready pod or their majority.", "side"
        )
        self._violations = counter("pdb_violations", "Disruptions beyond what PDBs allow.", "side")
        self._work_lost = counter("work_lost_core_seconds", "Work that stops with the victims.", "side")
        self._evicted = counter("chosen_pods", "Victims that were not leaving already.", "side")
        # A series that is born at 1 shows no increase, so an alert would miss its first step.
        for counted, values in (
            (self.decisions, [*Outcome, "shadow"]),
            (self.mismatches, [*Mismatch]),
            (self.left_to_scheduler, [*Unmodelled]),
            *(
                (each, ["ours", "stock"])
                for each in (self._outages, self._violations, self._work_lost, self._evicted)
            ),
            *((each, [*BuiltIn, *Outcome]) for each in (self.spared, self.differences)),
            *((each, [*BuiltIn]) for each in (self.held_back, self.overrides)),
        ):
            for value in values:
                counted.labels(value)
        for write in ("event", "wake", "nominate", "clear-nomination", "note-node"):
            for result in ("ok", "failed"):
                self.writes.labels(write, result)

    def scrape(self) -> bytes:
        self.follow_rules()
        return generate_latest(self._registry)

    def count_losses(self, side: Literal["ours", "stock"], totals: Totals) -> None:
        self._outages.labels(side).inc(totals["outages"])
        self._violations.labels(side).inc(totals["pdbViolations"])
        self._work_lost.labels(side).inc(3600 * totals["coreHoursLost"])
        self._evicted.labels(side).inc(totals["pods"])

    def follow_rules(self) -> None:
        """Give each rule of the policy in force its series, and drop those of rules that are gone."""
        rules = {rule.name for rule in self._policy.loaded.policy.preemption.protect} - set(Outcome)
        for counted in (self.spared, self.differences, self.held_back, self.overrides):
            for rule in rules - self._rules:
                counted.labels(rule)
            for rule in self._rules - rules:
                counted.remove(rule)
        self._rules = rules
