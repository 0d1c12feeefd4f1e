"""What the verbs tell of each pod that they do not place, and what they ask of its past."""

import math
from dataclasses import replace

from typing_extensions import TypedDict

from extender.cache.cluster import Cluster
from extender.cache.expected import ExpectedNomination, ExpectedPlan
from extender.kube.groups import Group
from extender.kube.incoming import Incoming
from extender.kube.pod import Pod
from extender.kube.resources import Resources
from extender.kube.schema import timestamp
from extender.model.default_preemption import Offer
from extender.offload.filter import Answer, Offload
from extender.offload.sampling import NOMINATING, Sampling
from extender.pending.events import Events
from extender.pending.lost_nominations import LostNominations
from extender.pending.machine import WAKES_PER_TURN, Machine
from extender.pending.metrics import PendingMetrics
from extender.pending.unoffered import MissedWorkloads
from extender.pending.waiter import FIRST_CHECK, OFFLOAD_STATES, State, Waiter, after_reply
from extender.pending.writer import PodWriter
from extender.policy.reload import PolicyFile
from extender.preempt.decision import Decision, Outcome
from extender.preempt.gang.members import named_by
from extender.preempt.request import Scope
from extender.sources.clock import Clock, Deadline, wait_for_cache
from extender.sources.tasks import INTERVAL, Tasks

# Seconds.
FAILURE_SHOWS = 0.3  # a failure that repeats the last one never shows; this is well inside the 1 s backoff
ONE_ATTEMPT = 5  # from a rejection to the preempt call that follows it, which may have every node to offer
SAME_ANSWER = 1  # for a gang that was refused. Its members call one after another, and a plan takes a while
USUAL_ARRIVAL = 10  # of a gang's members. A pod that waits longer for the others is told so


class HeldBack(TypedDict):
    """An entry of /held-back."""

    pod: str
    priority: int
    heldBy: list[str]
    heldUntil: str | None
    heldByBudgets: list[str]
    nominatedNode: str


class Waiters:
    """Follows each pod that got no node from us, until it is bound or gone."""

    def __init__(
        self,
        cluster: Cluster,
        policy: PolicyFile,
        clock: Clock,
        tasks: Tasks,
        offload: Offload,
        metrics: PendingMetrics,
        writer: PodWriter | None,
    ) -> None:
        """writer: None for a snapshot."""
        self._cluster = cluster
        self._clock = clock
        self._tasks = tasks
        self._sampler = offload.sampler
        self._metrics = metrics
        self._is_live = writer is not None
        self._machine = Machine(cluster, policy, clock, offload.sampler, writer)
        self._by_uid = self._machine.waiters
        self.schedulers = self._machine.schedulers  # the names that have called preempt
        self._missed = MissedWorkloads()
        self._policy = policy
        # By a gang and a member's requests, each with its monotonic time.
        self._refusals: dict[tuple[Group, Resources], tuple[float, Decision]] = {}
        self.events = Events(writer, clock) if writer else None
        self._lost = (
            LostNominations(cluster, clock, tasks, offload, self._machine, writer) if writer else None
        )
        metrics.held_back.set_function(lambda: len(self._held_back()))

    async def turn(self) -> None:
        """The periodic task."""
        if self._lost:
            self._lost.tidy()
        await self._machine.turn()

    def held_back(self) -> list[HeldBack]:
        """Return the pods that a protection holds back now, the highest priority first."""
        waiters = sorted(self._held_back(), key=lambda each: (-each.pod.priority, each.pod.full_name))
        return [
            HeldBack(
                pod=each.pod.full_name,
                priority=each.pod.priority,
                heldBy=list(each.hold.rules),
                heldUntil=timestamp(each.hold.until) if each.hold.until else None,
                heldByBudgets=list(each.hold.budgets),
                nominatedNode=self._cluster.pending.records[each.pod.uid].nominated_node,
            )
            for each in waiters
        ]

    # For the preempt verb.

    def narrowed(self, scope: Scope, incoming: Incoming) -> Scope:
        """Return what a decision may do, after the earlier calls of the pod and its replicas."""
        pod = incoming.pod
        now = self._clock.monotonic()
        waiter = self._of(pod)
        if waiter.unoffered and waiter.unoffered.has_missed(self._cluster, incoming):
            self._missed.add(pod, waiter.unoffered.node, now)
            self._metrics.unoffered_misses.inc()
            self._by_uid[pod.uid] = replace(waiter, unoffered=None)
        return scope._replace(
            all_nodes=scope.all_nodes and not self._missed.has(pod, now),
            may_evict=not waiter.evictions.seconds_left(self._cluster, now),
            may_await_siblings=waiter.may_await_siblings(self._cluster, pod, now),
            first_failure=waiter.failed_at(pod, self._clock.wall()),
        )

    def refusal_of_gang(self, pod: Pod) -> Decision | None:
        """Return what another member of the pod's gang with the same requests has just been told."""
        oldest = self._clock.monotonic() - SAME_ANSWER
        self._refusals = {key: each for key, each in self._refusals.items() if each[0] > oldest}
        named = named_by(self._cluster, self._policy.protections, pod) if self._refusals else None
        if named is None or (named.group, pod.requests) not in self._refusals or pod.nominated_node:
            return None
        return self._refusals[named.group, pod.requests][1]

    def replied(self, pod: Pod, offer: Offer, decision: Decision) -> None:
        now = self._clock.monotonic()
        self._machine.schedulers.add(pod.scheduler)
        self._machine.last_call = now
        waiter = after_reply(self._of(pod), self._cluster, pod, offer, decision, now)
        self._by_uid[pod.uid] = replace(
            waiter,
            protections_ended=self._machine.ended.count,
            first_failure=waiter.failed_at(pod, self._clock.wall()),
        )
        if decision.victims and decision.node not in offer:
            self._metrics.unoffered.inc()
        if decision.gang and decision.outcome in (Outcome.GANG_CANNOT_START, Outcome.DELAYED):
            self._refusals.setdefault((decision.gang.group, pod.requests), (now, decision))
        if decision.plan and self._is_live:
            self._call_in(decision.plan, now)
        if self.events:
            self._tell(self.events, waiter, pod, decision)

    def _call_in(self, plan: ExpectedPlan, now: float) -> None:
        """Wake the members that were refused before there was a plan.

        From 1.33 the first wake retries them all, and more would only hold their calls up. So the others are
        checked later, at the pace at which they could be woken.
        """
        members = filter(None, (self._by_uid.get(nominee.pod.uid) for nominee in plan.nominees))
        refused = [each for each in members if each.state in (State.AWAITING_GANG, State.DELAYED)]
        for turn, member in enumerate(refused):
            when = now + FIRST_CHECK + turn * INTERVAL / WAKES_PER_TURN
            self._by_uid[member.pod.uid] = replace(member, state=State.REFUSED).check_at(when)
        if refused:
            self._tasks.spawn(self._machine.write(self._machine.check_now([refused[0].pod.uid])))

    def _tell(self, events: Events, waiter: Waiter, pod: Pod, decision: Decision) -> None:
        gang = decision.gang
        if gang and decision.outcome is Outcome.GANG_CANNOT_START:
            events.gang_cannot_start(pod, gang, decision.hold)
        elif gang and gang.minimum and decision.outcome is Outcome.AWAITING_MEMBERS:
            if self._clock.wall() > (pod.created or math.inf) + USUAL_ARRIVAL:
                events.gang_incomplete(pod, gang)
        elif decision.hold.rules:
            events.held_back(pod, decision.hold)
        elif decision.delayed_until:
            events.delayed(pod, decision.delayed_until)
        elif decision.outcome is Outcome.BACKING_OFF:
            rounds = waiter.evictions
            seconds = rounds.seconds_left(self._cluster, self._clock.monotonic())
            events.backing_off(pod, rounds.total(self._cluster), seconds)

    # For the offload profile.

    def restore_nominations(self) -> None:
        if self._lost:
            self._lost.restore()

    def note_node(self, pod: Pod, node: str) -> None:
        """Keep a preemptor's node at once: the watch shows its nomination only after the evictions begin."""
        if self._lost:
            self._lost.note(pod, node)

    def must_not_preempt(self, pod: Pod) -> bool:
        """True if our filter has just rejected the pod only because it could not be sure that it fits."""
        waiter = self._by_uid.get(pod.uid)
        return waiter is not None and self._clock.monotonic() < waiter.unsure_until

    def passed(self, pod: Pod) -> None:
        """Note that the pod was given a node or, in shadow mode, the scheduler's own victims."""
        if waiter := self._by_uid.get(pod.uid):
            if waiter.sampling and waiter.sampling.node:
                self._cluster.expected.forget_nomination(pod.uid)
            waiter = replace(waiter, sampling=None, unsure_until=-math.inf)
            self._by_uid[pod.uid] = waiter.at_rest() if waiter.state in OFFLOAD_STATES else waiter

    def rejected(self, incoming: Incoming, answer: Answer) -> str:
        """Note that our filter passed no node. Return the reply's `Error`, if it is to have one."""
        if not self._is_live:
            return ""
        pod = incoming.pod
        waiter = self._after_rejection(pod, is_unsure=answer.is_unsure)
        earlier = waiter.sampling or Sampling()
        sampling, error = self._sampler.after_rejection(earlier, incoming, answer.nodes)
        waiter = replace(waiter, sampling=sampling)
        if error == NOMINATING:
            waiter = replace(waiter, state=State.NOMINATING)
            self._cluster.expect(ExpectedNomination(pod._replace(nominated_node=sampling.node)))
            deadline = Deadline(self._clock).within(FAILURE_SHOWS)
            self._tasks.spawn(self._nominate_after_failure(pod, sampling, deadline))
        elif earlier.node and not sampling.node:
            waiter = waiter.at_rest()
            self._cluster.expected.forget_nomination(pod.uid)
        self._by_uid[pod.uid] = waiter
        if not error and answer.error and not self._sampler.has_preempted(sampling, incoming):
            return answer.error
        return error

    def rejected_unjudged(self, pod: Pod) -> None:
        """Note that the pod is being rejected only because the server is not ready."""
        self._by_uid[pod.uid] = self._after_rejection(pod, is_unsure=True).retrying()

    def _of(self, pod: Pod) -> Waiter:
        return self._by_uid.get(pod.uid) or Waiter.of(pod, self._clock.monotonic(), self._clock.wall())

    def _held_back(self) -> list[Waiter]:
        cluster = self._cluster
        return [
            waiter
            for uid, waiter in self._by_uid.items()
            if waiter.hold.rules and uid in cluster.pending.records and not cluster.is_assumed(uid)
        ]

    def _after_rejection(self, pod: Pod, *, is_unsure: bool) -> Waiter:
        now = self._clock.monotonic()
        waiter = self._of(pod).check_at(now + FIRST_CHECK)
        waiter = replace(
            waiter,
            heard=now,
            checks=0,
            constraints=pod.constraints,
            sampling=waiter.sampling or Sampling(),
            unsure_until=now + ONE_ATTEMPT if is_unsure else -math.inf,
        )
        return waiter if pod.uid in self._by_uid else waiter.at_rest()

    async def _nominate_after_failure(self, pod: Pod, sampling: Sampling, deadline: Deadline) -> None:
        """The scheduler clears the pod's nomination when it records our `Error`, so ours must come later."""

        def has_failed() -> bool:
            current = self._cluster.pod(pod.uid) or pod
            return current.failure != pod.failure and not current.nominated_node

        await wait_for_cache(self._cluster, has_failed, deadline)
        waiter = self._by_uid.get(pod.uid)
        if waiter and waiter.state is State.NOMINATING and waiter.sampling is sampling:
            await self._machine.write(self._machine.check_now([pod.uid]))
