"""Timing the calls to plugins, and leaving a plugin that fails out of the answer."""

import logging
import math
import time
from collections.abc import Callable, Iterator
from functools import partial

from prometheus_client import Counter, Histogram, Metric
from prometheus_client.registry import Collector

from extender.kube.schema import printable
from extender.policy.model import Policy
from extender.policy.plugins.choice import Guard, PluginError
from scoring.arrays import Floats
from scoring.plugins.api import Kind

log = logging.getLogger(__name__)

LOG_EVERY = 60  # seconds, for each plugin: a broken one fails for every pod, and would flood the log
_BUCKETS = [0.00001 * 4**power for power in range(10)]  # 10 µs to 2.6 s


class PluginGuard(Collector):
    """Wraps every call to a plugin of the policy in force, and holds the plugins' metrics."""

    def __init__(self) -> None:
        labels = ["kind", "plugin"]
        self._seconds = Histogram(
            "reprieve_plugin_seconds", "Time in one plugin call.", labels, buckets=_BUCKETS, registry=None
        )
        self._errors = Counter(
            "reprieve_plugin_errors", "Answers that a failing plugin was left out of.", labels, registry=None
        )
        # By kind and name, for the plugins in force.
        self._timers: dict[tuple[Kind, str], Histogram] = {}
        self._logged: dict[tuple[Kind, str], float] = {}

    def collect(self) -> Iterator[Metric]:
        yield from self._seconds.collect()
        yield from self._errors.collect()

    def watching(self, policy: Policy, inner: Guard) -> Policy:
        """Return the policy with its plugins wrapped. Others lose their series, to bound the labels."""
        keys = [(plugin.kind, plugin.name) for plugin in policy.plugins()]
        for key in self._timers.keys() - keys:
            self._seconds.remove(*key)
            self._errors.remove(*key)
        self._timers, self._logged = {key: self._seconds.labels(*key) for key in keys}, {}
        for key in keys:
            self._errors.labels(*key)
        return policy.guarded(partial(self._call, inner))

    def _call(self, inner: Guard, kind: Kind, name: str, call: Callable[[], Floats]) -> Floats | None:
        started, timer = time.perf_counter(), self._timers.get((kind, name))
        try:
            return inner(kind, name, call)
        except PluginError as error:
            if timer:  # or the policy has changed under a request that was waiting
                self._errors.labels(kind, name).inc()
            if started - self._logged.get((kind, name), -math.inf) >= LOG_EVERY:
                self._logged[kind, name] = started
                log.error("left out of the answer: %s", printable(str(error)), exc_info=error.__cause__)
            return None
        finally:
            if timer:
                timer.observe(time.perf_counter() - started)
