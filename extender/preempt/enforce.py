"""Enforce mode: deciding, and deciding again until the API server confirms the victims."""

import asyncio
import logging
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from extender.cache.cluster import Cluster
from extender.kube.incoming import Incoming
from extender.kube.pod import Pod
from extender.model.fit.filters import feasible
from extender.policy.reload import PolicyFile
from extender.preempt.confirm import Records, cached_records, overlay, owners_to_read, read_again
from extender.preempt.decide import preempt
from extender.preempt.decision import Decision, Mismatch, Outcome
from extender.preempt.gang.members import named_by
from extender.preempt.record.recorder import Recorder
from extender.preempt.request import PreemptRequest
from extender.sources.api import ApiError
from extender.sources.clock import Clock, Deadline, wait_for_cache
from extender.sources.watch import Watcher

log = logging.getLogger(__name__)

MAX_READS = 4  # rounds of reading the victims, if each round changes the choice
# Seconds. The scheduler places nothing while it waits for us, so both are short.
PAUSES = (0.02, 0.1)  # for the watch to catch up on a cache mismatch: its usual lag, then a busy one
FIRST_LIST = 1  # of a kind of PodGroup, which is watched only from when a pod names it
MAX_BUSY = 1  # that we wait, once, after a 429: the Retry-After that the API server sends by default

Decide = Callable[[Records], Decision]  # as if the cache had these records


class Enforcer:
    """Decides in enforce mode. `watcher` is None for a snapshot, of which nothing can be read again."""

    def __init__(
        self, cluster: Cluster, watcher: Watcher | None, policy: PolicyFile, clock: Clock, recorder: Recorder
    ) -> None:
        self._cluster = cluster
        self._watcher = watcher
        self._policy = policy
        self._clock = clock
        self._recorder = recorder

    async def decide(self, incoming: Incoming, request: PreemptRequest, deadline: Deadline) -> Decision:
        """Raises an ExceptionGroup of the reads that failed."""
        decide = partial(self._decide, incoming, request, deadline)
        if self._watcher is None:
            return decide({})
        await self._until_gang_is_known(self._watcher, incoming, deadline)
        decision = decide({})
        for pause in PAUSES:
            if _watch_may_be_behind(decision):
                await asyncio.sleep(pause)
                decision = decide({})
        return await self._confirmed(self._watcher, incoming.pod, decision, decide)

    def commit(self, incoming: Incoming, request: PreemptRequest, decision: Decision) -> None:
        """Record the decision that goes into the reply, and make the next one allow for it."""
        self._recorder.record(incoming, request, decision, "enforce")
        for change in decision.changes(incoming.pod):
            self._cluster.expect(change)
        for victim in decision.victims:
            if rule := decision.overridden.get(victim.uid):
                log.warning(
                    "%r overrides %r to evict %r", incoming.pod.full_name, str(rule), victim.full_name
                )

    async def _until_gang_is_known(self, watcher: Watcher, incoming: Incoming, deadline: Deadline) -> None:
        """Before a plan is made, wait for the gang's PodGroup and for the scheduler's last bindings."""
        cluster = self._cluster
        if kinds := watcher.want_pod_groups_of(incoming.pod):
            with suppress(TimeoutError):
                async with deadline.within(FIRST_LIST).enforced():
                    await watcher.until_answered(kinds)
        named = named_by(cluster, self._policy.protections, incoming.pod)
        if named and named.group not in cluster.expected.plans():
            # The scheduler would not call if there were room, so a plan must not count on any.
            def is_full() -> bool:
                return not len(feasible(cluster, incoming, cluster.nodes.all_rows()))

            await wait_for_cache(cluster, is_full, deadline.within(sum(PAUSES)))

    def _decide(
        self, incoming: Incoming, request: PreemptRequest, deadline: Deadline, fresh: Records
    ) -> Decision:
        deadline.on_decide()
        with overlay(self._cluster, fresh):
            return preempt(
                self._cluster,
                self._policy.protections,
                incoming,
                request.offer,
                self._clock.wall(),
                request.scope,
                request.violations,
            )

    async def _confirmed(self, watcher: Watcher, pod: Pod, decision: Decision, decide: Decide) -> Decision:
        """Read the victims again, and decide again for as long as a read or the watch shows a change."""
        cluster = self._cluster
        fresh: Records = {}  # what the reads showed
        before: Records = {}  # the cache's records when each of those reads began
        for attempt in range(MAX_READS):
            if watcher.owners.expected():  # a watch broke or began after this call arrived
                await watcher.owners.wait_while_expected()
                decision = decide(fresh)
            if not decision.victims:
                return decision

            protections = self._policy.protections
            policy = protections.policy.preemption
            cached = cached_records(cluster, pod, decision.victims)
            started = self._clock.wall()
            try:
                read = await read_again(watcher.api, watcher.owners, cluster, policy, decision.victims)
            except ExceptionGroup as failed:
                asked = [each.retry_after if isinstance(each, ApiError) else 0 for each in failed.exceptions]
                if attempt or not all(0 < seconds <= MAX_BUSY for seconds in asked):
                    raise
                await asyncio.sleep(max(asked))
                decision = decide(fresh)  # and all is read anew, so that none is old
                continue

            same_policy = protections is self._policy.protections
            believed = cached | fresh
            if (
                same_policy
                and self._clock.wall() >= started  # if not, the reads have set the clock back
                and cached_records(cluster, pod, decision.victims) == cached
                and all(believed.get(key) == record for key, record in read.items())
            ):
                return decision

            # Where the watch has brought another version meanwhile, either one may be the newer. So the
            # victims must be the same by both.
            before |= {key: cached.get(key) for key in read}
            as_read = fresh | read
            fresh = {key: each for key, each in as_read.items() if cluster.get(*key) in (before[key], each)}
            decision = decide(fresh)
            agrees = len(fresh) == len(as_read) or _uids(decide(as_read)) == _uids(decision)
            # Were a second read needed for these, a pod could escape by changing all the time.
            owners = owners_to_read(watcher.owners, cluster, policy, decision.victims)
            needed = {("Pod", uid) for uid in _uids(decision)} | {(each.kind, each.uid) for each in owners}
            if same_policy and agrees and needed <= read.keys():
                return decision
        return Decision(Outcome.UNCONFIRMED)


def _watch_may_be_behind(decision: Decision) -> bool:
    return (
        decision.mismatch not in (None, Mismatch.PENDING_CLAIM, Mismatch.EARLIER_EXTENDER)
        or (decision.unknown is not None and not decision.victims)
        or decision.outcome is Outcome.FITS
    )


def _uids(decision: Decision) -> set[str]:
    return {victim.uid for victim in decision.victims}
