"""Running the state machine: which pods get a step at each turn, and carrying the steps out."""

import logging
import math
from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

from extender.cache.cluster import Cluster
from extender.cache.expected import ExpectedNomination
from extender.offload.sampling import Sampler
from extender.pending.ended_protections import EndedProtections
from extender.pending.next_step import has_suspect_nomination, is_worth_following, next_step
from extender.pending.step import SCHEDULER_BACKOFF, Action, Context, Step, Trigger
from extender.pending.waiter import OFFLOAD_STATES, State, Waiter
from extender.pending.writer import PodWriter
from extender.policy.reload import PolicyFile
from extender.sources.backoff import Backoff
from extender.sources.clock import Clock

log = logging.getLogger(__name__)

WAKES_PER_TURN = 10  # each takes three writes, and holds up decisions meanwhile
# Seconds for the pods of one trigger, so that a turn takes a quarter of the time at most.
TIME_PER_TRIGGER = 0.04
# The API server may soon be back. Missing RBAC must not flood the log.
FAILED_WRITES = Backoff(1, SCHEDULER_BACKOFF)


class Write(NamedTuple):
    """A step that has yet to be written."""

    step: Step
    before: Waiter  # the record goes back to this if the write fails


class Machine:
    """Holds the record of each waiting pod. Nothing else asks for a nomination to be written."""

    def __init__(
        self, cluster: Cluster, policy: PolicyFile, clock: Clock, sampler: Sampler, writer: PodWriter | None
    ) -> None:
        """writer: None for a snapshot, whose pods get no checks."""
        self.waiters: dict[str, Waiter] = {}  # by UID
        self.schedulers: set[str] = set()  # the names that have called preempt
        self.last_call = -math.inf  # of any pod; monotonic
        self.ended = EndedProtections(cluster)
        self._cluster = cluster
        self._policy = policy
        self._clock = clock
        self._sampler = sampler
        self._writer = writer
        self._being_written: set[str] = set()  # UIDs

    async def turn(self) -> None:
        """The periodic task."""
        context = self._context()
        for uid, pod in self._cluster.pending.records.items():
            if uid not in self.waiters and is_worth_following(pod, context):
                self.waiters[uid] = Waiter.of(pod, context.now, context.wall)
        writes: list[Write] = []
        self._step_each(list(self.waiters), Trigger.TURN, context, writes, math.inf)
        if self._writer:
            for trigger in (Trigger.SUSPECT_NOMINATION, Trigger.PROTECTION_ENDED, Trigger.CHECK_DUE):
                uids = [each.pod.uid for each in self._in_order(trigger, context)]
                self._step_each(uids, trigger, context, writes, TIME_PER_TRIGGER)
        await self.write(writes)

    def check_now(self, uids: Iterable[str]) -> list[Write]:
        """Check these pods between turns. The cache shows the outcome at once; pass it on to `write`."""
        writes: list[Write] = []
        self._step_each(uids, Trigger.CHECK_DUE, self._context(), writes, math.inf)
        return writes

    async def write(self, writes: list[Write]) -> None:
        for step, before in writes:
            uid = before.pod.uid
            if self._writer and not self._cluster.is_settled(uid):
                is_written = await self._write(self._writer, step)
                if not is_written:
                    self._take_back(step, before)
            self._being_written.discard(uid)

    def _context(self) -> Context:
        return Context(
            cluster=self._cluster,
            protections=self._policy.protections,
            now=self._clock.monotonic(),
            wall=self._clock.wall(),
            schedulers=self.schedulers,
            last_call=self.last_call,
            ended=self.ended,
            sampler=self._sampler,
            waiters=self.waiters.values(),
        )

    def _in_order(self, trigger: Trigger, context: Context) -> list[Waiter]:
        """Return the pods that the trigger is for. Those that a turn does not reach come first next time."""
        waiters = self.waiters.values()
        if trigger is Trigger.CHECK_DUE:
            due = (each for each in waiters if each.next_check <= context.now)
            return sorted(due, key=lambda each: (each.is_routine, each.next_check))
        if trigger is Trigger.SUSPECT_NOMINATION:
            suspects = (each for each in waiters if has_suspect_nomination(each, context))
            return sorted(suspects, key=lambda each: (not each.seemed_stale, each.nomination_checked))
        preemptors = [each for each in waiters if each.state not in OFFLOAD_STATES]
        if not preemptors:
            self.ended.pause()
            return []
        self.ended.look(context.protections, context.wall)
        behind = (each for each in preemptors if each.protections_ended < self.ended.count)
        return sorted(behind, key=lambda each: (each.protections_ended, -each.pod.priority))

    def _step_each(
        self, uids: Iterable[str], trigger: Trigger, context: Context, writes: list[Write], seconds: float
    ) -> None:
        until = self._clock.monotonic() + seconds
        for uid in uids:
            if self._clock.monotonic() > until or context.wakes >= WAKES_PER_TURN:
                return
            waiter = self.waiters[uid]
            if uid in self._being_written or context.now < waiter.paused_until:
                continue
            step = next_step(waiter, trigger, context)
            context.note(step)
            if step.action is Action.FORGET:
                del self.waiters[uid]
            elif step.action is Action.WAIT:
                self.waiters[uid] = step.waiter
            else:
                step = step._replace(waiter=replace(step.waiter, failed_writes=0))
                self.waiters[uid] = step.waiter
                self._being_written.add(uid)
                self._expect(step, is_queued=True)
                writes.append(Write(step, waiter))

    def _expect(self, step: Step, *, is_queued: bool) -> None:
        if step.action in (Action.NOMINATE, Action.CLEAR):
            pod = step.waiter.pod._replace(nominated_node=step.node)
            was_lost = step.waiter.state is State.NOMINATION_LOST
            self._cluster.expect(ExpectedNomination(pod, is_queued, was_lost))

    async def _write(self, writer: PodWriter, step: Step) -> bool:
        pod = step.waiter.pod
        if step.action is Action.WAKE:
            return await writer.wake(pod)
        if step.action is Action.ANNOTATE:
            return await writer.annotate(pod)
        is_written = await writer.set_nomination(pod, step.node)
        if is_written or step.waiter.state is State.NOMINATION_LOST:  # that one's room is held for a new try
            self._expect(step, is_queued=False)
        else:
            self._cluster.expected.forget_nomination(pod.uid)
        if is_written:
            log.info("the nomination of %r is now %r", pod.full_name, step.node or None)
        if is_written and step.then_annotate:
            await writer.annotate(pod)
        return is_written

    def _take_back(self, step: Step, before: Waiter) -> None:
        """Unless the pod has called since, the step is tried again after a while."""
        uid = before.pod.uid
        if self.waiters.get(uid) is step.waiter:
            until = self._clock.monotonic() + FAILED_WRITES.after(before.failed_writes)
            paused = replace(before, failed_writes=before.failed_writes + 1, paused_until=until)
            self.waiters[uid] = paused.check_at(until)
