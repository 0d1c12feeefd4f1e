"""Putting the server's parts together, and saying when it is ready."""

import asyncio
import logging
from contextlib import suppress
from pathlib import Path

from extender.cache.cluster import Cluster
from extender.events.ignored_annotations import IgnoredAnnotations
from extender.events.other_schedulers import OtherSchedulers
from extender.kube.kinds import FOR_SCORING
from extender.kube.schema import printable
from extender.offload.filter import Offload
from extender.pending.metrics import PendingMetrics
from extender.pending.waiters import Waiters
from extender.pending.writer import PodWriter
from extender.policy.keys import keys_read
from extender.policy.last_binding import LastBinding
from extender.policy.owner_tally import unknown_owners
from extender.policy.plugins.hangs import Hangs
from extender.policy.plugins.views import tell
from extender.policy.reload import PolicyFile
from extender.preempt.enforce import Enforcer
from extender.preempt.record.evictions import Evictions
from extender.preempt.record.recorder import Recorder
from extender.preempt.shadow import Shadow
from extender.server.filters import LiveFilters
from extender.server.metrics import Metrics
from extender.sources.clock import Clock, Deadline
from extender.sources.tasks import Tasks
from extender.sources.watch import Watcher

log = logging.getLogger(__name__)

# Seconds that a verb waits for a broken watch to come back, since a refused pod may not be retried for
# minutes. It covers three quick reconnections, and leaves half of the request's deadline.
READY_WAIT = 1.5


class NotReadyError(Exception):
    """A verb cannot be answered, because the cache or the kernels cannot be used yet."""


class Service:
    """All that the routes call on. `watcher` is None for a snapshot. Raises InputError for a bad policy."""

    def __init__(
        self,
        cluster: Cluster,
        watcher: Watcher | None,
        policy: Path | None,
        clock: Clock,
        hangs: Hangs | None = None,
        scheduler_name: str = "",
    ) -> None:
        self.started = False  # the kernels are compiled, and a snapshot is loaded
        self.judging = False  # the first pods have yet to be judged, which a request would have to wait for
        self.is_live = watcher is not None
        self.api = watcher.api if watcher else None
        self.cluster = cluster
        self.clock = clock
        self.policy = PolicyFile(cluster, policy, hangs)
        self.filters = LiveFilters(cluster, self.policy)
        self.tasks = Tasks()
        self.metrics = Metrics(cluster, watcher, self.policy)
        # Held during a preempt decision or a write of a nomination. Each must see the one before it.
        self.deciding = asyncio.Lock()
        self._watcher = watcher
        self._scheduler_name = scheduler_name
        self._waits_for_scoring = True

        registry = self.metrics.registry
        self.recorder = Recorder(cluster, self.policy, clock, registry)
        self.evictions = Evictions(cluster, self.policy, clock, lambda: self.started)
        self.enforcer = Enforcer(cluster, watcher, self.policy, clock, self.recorder)
        self.shadow = Shadow(cluster, self.policy, clock, self.recorder, self.evictions)
        self.last_binding = LastBinding(cluster, self.policy, clock, self.metrics.waited)
        self.offload = Offload(
            cluster, self.policy, clock, registry, self.metrics.waited, is_live=self.is_live
        )
        pending = PendingMetrics(registry)
        writer = PodWriter(watcher.api, cluster, clock, pending.writes, self.deciding) if watcher else None
        self.waiters = Waiters(cluster, self.policy, clock, self.tasks, self.offload, pending, writer)
        events = self.waiters.events
        self._other_schedulers = OtherSchedulers(
            cluster, self.policy, clock, registry, events, self._own_schedulers, self._has_judged
        )

        self.metrics.ready.set_function(self._is_ready)
        self.metrics.skew.set_function(clock.skew)
        cluster.expected.monotonic = clock.monotonic
        if watcher:
            watcher.api.on_date = clock.observe
            cluster.now = clock.wall
        cluster.binding_listeners.append(lambda pod: tell(cluster, self.policy.loaded.policy.plugins(), pod))
        self.policy.listeners.append(self.look_for_owners)
        self.policy.listeners.append(self._keep_what_the_policy_reads)
        self.look_for_owners()
        self._keep_what_the_policy_reads()

        self.tasks.periodically(self.policy.poll, when=lambda: self.started)
        self.tasks.periodically(self.policy.judge_ahead, when=lambda: self.started)
        self.tasks.periodically(self.evictions.write_settled, when=lambda: self.started)
        self.tasks.periodically(self.offload.tidy, when=self._is_ready)
        self.tasks.periodically(self.waiters.turn, when=self._is_ready)
        if events:
            ignored = IgnoredAnnotations(cluster, self.policy, clock, events)
            self.tasks.periodically(ignored.tell_some, when=self._is_enforcing)
            self.tasks.periodically(events.send_some, when=self._is_enforcing)
        if hangs:
            self.tasks.periodically(hangs.beat)

    def look_for_owners(self) -> None:
        """Watch the kinds of owner that the policy names. A snapshot has them already, or never will."""
        policy = self.policy.loaded.policy.preemption
        if self._watcher:
            self._watcher.owners.follow(policy.owner_kinds())
            return
        for warning in unknown_owners(self.cluster, policy, is_snapshot=True):
            log.warning("%s", printable(warning))

    def not_ready(self) -> str:
        """Return why verbs cannot be answered, or nothing if they can."""
        if not self.started:
            return "compiling kernels"
        if self._watcher and (behind := self._watcher.behind()):
            return f"not in sync with the API server ({', '.join(behind)})"
        if self.judging:
            return "applying the policy to the pods"
        return "" if self.policy.is_warm else "compiling plugins"

    async def until_ready(self, deadline: Deadline) -> None:
        watcher = self._watcher
        if self.started and watcher and (not watcher.in_sync.is_set() or watcher.owners.expected()):
            with suppress(TimeoutError):
                async with deadline.within(READY_WAIT).enforced():
                    await watcher.in_sync.wait()
                    # Without their owners idle pods are protected, so pods of higher priority would go.
                    await watcher.owners.wait_while_expected()
        if reason := self.not_ready():
            raise NotReadyError(f"kube-reprieve is not ready: {reason}")

    async def until_scoring_is_known(self, deadline: Deadline) -> None:
        """The first call that wants one node starts those watches, and gives them a moment."""
        if self._watcher and self._waits_for_scoring:
            self._watcher.want_scoring()
            with suppress(TimeoutError):
                async with deadline.within(READY_WAIT).enforced():
                    await self._watcher.until_answered(FOR_SCORING)
            self._waits_for_scoring = False

    def _keep_what_the_policy_reads(self) -> None:
        if self._watcher:
            self._watcher.pods.keep(keys_read(self.policy.loaded.policy.preemption))

    def _is_ready(self) -> bool:
        return not self.not_ready()

    def _is_enforcing(self) -> bool:
        return self._is_ready() and not self.policy.is_shadow

    def _has_judged(self) -> bool:
        return self.started and not self.judging

    def _own_schedulers(self) -> set[str]:
        return {self._scheduler_name, *self.waiters.schedulers, *self.offload.schedulers} - {""}
