"""Putting the server's parts together, and saying when it is ready."""

import asyncio
import logging
from contextlib import suppress
from pathlib import Path

from extender.cache.cluster import Cluster
from extender.kube.schema import printable
from extender.offload.filter import Offload
from extender.offload.hooks import PreemptionHooks
from extender.pending.events import Events
from extender.pending.stale_nominations import StaleNominations
from extender.pending.waiting import Waiting
from extender.pending.waking import Waker
from extender.pending.writer import PodWriter
from extender.policy.last_binding import LastBinding
from extender.policy.owner_tally import unknown_owners
from extender.policy.plugins.hangs import Hangs
from extender.policy.plugins.views import tell
from extender.policy.reload import PolicyFile
from extender.preempt.enforce import Enforcer
from extender.preempt.pending import PendingPreemptions
from extender.preempt.record.evictions import Evictions
from extender.preempt.record.recorder import Recorder
from extender.preempt.shadow import Shadow
from extender.server.handle import Handle
from extender.server.metrics import Metrics
from extender.server.tasks import Tasks
from extender.sources.clock import Clock, Deadline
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
    ) -> None:
        self.started = False  # the kernels are compiled, and a snapshot is loaded
        self._waits_for_scoring = True
        self.judging = False  # the first pods have yet to be judged, which a request would have to wait for
        self.policy, self.tasks, self._watcher = PolicyFile(cluster, policy, hangs), Tasks(), watcher
        self.metrics = Metrics(cluster, watcher, self.policy)
        self.metrics.ready.set_function(lambda: not self.not_ready())
        self.metrics.skew.set_function(clock.skew)
        api, preemptions = watcher.api if watcher else None, PendingPreemptions(cluster, clock.monotonic)
        deciding = asyncio.Lock()
        writer = PodWriter(api, self.metrics, clock, preemptions, deciding) if api else None
        owners = watcher.owners if watcher else None
        self.handle = Handle(
            cluster, self.policy, preemptions, self.metrics, clock, self.tasks, deciding, api, writer, owners
        )
        self.recorder, self.offload, self.waiting = (
            Recorder(self.handle),
            Offload(self.handle),
            Waiting(self.handle),
        )
        events = Events(writer, clock) if writer else None
        self.enforcer = Enforcer(self.handle, self.recorder, self.waiting, events)
        self.evictions = Evictions(self.handle, lambda: self.started)
        self.shadow = Shadow(self.handle, self.recorder, self.evictions)
        self.last_binding = LastBinding(self.handle)

        self.policy.listeners.append(self.look_for_owners)
        self.look_for_owners()
        cluster.binding_listeners.append(lambda pod: tell(cluster, self.policy.loaded.policy.plugins(), pod))
        self.tasks.periodically(self.policy.poll, when=lambda: self.started)
        self.tasks.periodically(self.policy.judge_ahead, when=lambda: self.started)
        self.tasks.periodically(self.offload.tidy, when=lambda: not self.not_ready())
        self.tasks.periodically(self.waiting.tidy, when=lambda: not self.not_ready())
        self.tasks.periodically(self.evictions.write_settled, when=lambda: self.started)
        if hangs:
            self.tasks.periodically(hangs.beat)
        if not (api and writer and events):
            return
        api.on_date, cluster.now = clock.observe, clock.wall
        self.tasks.periodically(
            Waker(self.handle, writer, self.waiting).turn, when=lambda: not self.not_ready()
        )
        for work in (events.send_some, StaleNominations(self.handle, writer, self.waiting).clear_some):
            self.tasks.periodically(work, when=lambda: not (self.not_ready() or self.policy.is_shadow))

    def look_for_owners(self) -> None:
        """Watch the kinds of owner that the policy names. A snapshot has them already, or never will."""
        policy = self.policy.loaded.policy.preemption
        if self._watcher:
            self._watcher.owners.follow(policy.owner_kinds())
            return
        for warning in unknown_owners(self.handle.cluster, policy, is_snapshot=True):
            log.warning("%s", printable(warning))

    def preemption_hooks(self, profile: str | None) -> PreemptionHooks:
        """profile: as the preempt verb's query gives it. A call to offload's filter shows it too."""
        return self.offload if profile == "offload" or self.offload.in_use else PreemptionHooks()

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
                    await self._watcher.knows_scoring.wait()
            self._waits_for_scoring = False
