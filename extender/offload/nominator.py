"""Getting a pod to a node that the scheduler's sample missed, by nominating it there.

The scheduler tries a nominated node first. It clears a nomination when the filter answers `Error`, so the
write comes after that failure shows.
"""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from extender.kube.incoming import Incoming
from extender.kube.pod import SCHEDULER_ERROR, Pod
from extender.model.cycle import LEAST_SAMPLE
from extender.model.fit.filters import feasible
from extender.offload.placements import Placements
from extender.pending.writer import PodWriter
from extender.preempt.room import is_stale
from extender.server.handle import Handle
from extender.sources.clock import Deadline, wait_for_cache
from scoring.arrays import Ints

MAX_MISSES = 3  # nominations that fail for a reason which we cannot see, before the pod is left to preempt
SAMPLES_PER_NODE = 3  # other pods move the sample too, so this leaves a given node unseen 5% of the time
CHECKS_PER_TURN = 20
# Seconds.
GIVE_UP_FOR = 300  # on a pod after those misses, or on a node that failed: the scheduler's own retry period
FAILURE_SHOWS = 0.3  # a failure that repeats the last one never shows; this is well inside the 1 s backoff
UNUSED_AFTER = 15  # the scheduler's longest backoff is 10, so by now it would have tried the node
FIRST_CHECK, LAST_CHECK = 1, 30  # between checks of a rejected pod: the scheduler's backoff, and its flush

# They become the pod's condition.
NOMINATING = "no sampled node fits; kube-reprieve is nominating one that does"
WITHDRAWN = "the node that kube-reprieve nominated does not fit"
RESAMPLING = "no sampled node fits, but another may; trying the next sample"


@dataclass(slots=True)
class _Rejected:
    """A pod for which our filter passed no node. Times are monotonic."""

    incoming: Incoming
    changed: float  # when it was last rejected, nominated or checked
    node: str = ""  # where we have nominated it
    tried: dict[str, float] = field(default_factory=dict)  # when each node failed
    misses: int = 0
    given_up_until: float = 0
    next_check: float = FIRST_CHECK  # seconds after `changed`
    retry: bool = False  # we refused it for a passing reason, which the scheduler will not see pass

    def check_after(self, pod: Pod) -> float:
        if not self.node:
            return self.next_check
        # While its last failure is our own error, it is still in the scheduler's queue, however long that is.
        is_queued = pod.nominated_node == self.node and pod.failure and pod.failure.reason == SCHEDULER_ERROR
        return GIVE_UP_FOR if is_queued else UNUSED_AFTER


class Nominator:
    """Follows the pods that the filter rejected, and nominates each to a node where it fits, if any."""

    def __init__(
        self, handle: Handle, writer: PodWriter, placements: Placements, is_barred: Callable[[Pod], bool]
    ) -> None:
        """is_barred: whether a pod whose node is unknown keeps this one off every node."""
        self._handle, self._cluster, self._now = handle, handle.cluster, handle.clock.monotonic
        self._writer, self._placements, self._is_barred = writer, placements, is_barred
        # By UID.
        self._rejected: dict[str, _Rejected] = {}
        self._nominees: dict[str, Pod] = {}  # those with a `node`, so that no filter call goes through all

    def nominated(self) -> list[Pod]:
        """Return all nominated pods, with those of ours that the watch has yet to show."""
        unseen = (pod for uid, pod in self._nominees.items() if uid not in self._cluster.pending.nominated)
        return [*self._handle.preemptions.nominated(), *unseen]

    def forget(self, uid: str) -> None:
        self._rejected.pop(uid, None)
        self._nominees.pop(uid, None)

    def rejected(self, incoming: Incoming, sample: Ints) -> str:
        """Note that no node of the sample passes. Return the filter's `Error`, if it is to have one."""
        pod, now = incoming.pod, self._now()
        state = self._rejected.setdefault(pod.uid, _Rejected(incoming, now))
        state.incoming, state.changed, state.next_check = incoming, now, FIRST_CHECK
        if len(sample) == 1 and sample[0] == self._cluster.nodes.rows([pod.nominated_node])[0]:
            return ""  # it was trying the nominated node alone, and searches next
        if self.has_preempted(incoming):
            return ""
        withdrawn = bool(state.node) and state.node == pod.nominated_node
        self._withdraw(state, was_tried=withdrawn)
        # With a smaller sample, the scheduler has looked at every node.
        elsewhere = self._elsewhere(state, sample) if len(sample) >= LEAST_SAMPLE else sample[:0]
        if not len(elsewhere):
            return WITHDRAWN if withdrawn else ""
        # Its claims may rule the node out, and a nomination would reserve room there.
        if not self._cluster.volumes.can_place(pod):
            self._miss(state, most=SAMPLES_PER_NODE * len(self._cluster.nodes.records) // len(sample))
            return RESAMPLING
        deadline = Deadline(self._handle.clock).within(FAILURE_SHOWS)
        self._handle.tasks.spawn(self._nominate_after_failure(self._choose(state, elsewhere), deadline))
        return NOMINATING

    def retry_soon(self, incoming: Incoming) -> None:
        self._rejected.setdefault(incoming.pod.uid, _Rejected(incoming, self._now())).retry = True

    def has_preempted(self, incoming: Incoming) -> bool:
        """True if a preemption nominated the pod. Never answer `Error` then: it clears the nomination."""
        pod, preemptions = incoming.pod, self._handle.preemptions
        if pod.uid in preemptions.current():
            return True
        if not pod.nominated_node or pod.uid in self._nominees:
            return False
        return self._cluster.awaits_victims(pod) or not is_stale(
            self._cluster, preemptions, incoming, pod.nominated_node, self._handle.clock.wall()
        )

    async def check_rejected(self) -> None:
        """Wake rejected pods that fit by now. Their last retry may have come before our watch caught up."""
        checks = 0
        for uid, state in list(self._rejected.items()):
            pod, age = self._cluster.pending.records.get(uid), self._now() - state.changed
            is_next = checks < CHECKS_PER_TURN and self._rejected.get(uid) is state
            if self._cluster.is_settled(uid) or (pod is None and age > GIVE_UP_FOR):
                self.forget(uid)
            elif pod and is_next and age > state.check_after(pod):
                checks, self._rejected[uid] = checks + 1, self._rejected.pop(uid)  # to the back of the queue
                state.changed, state.next_check = self._now(), min(2 * state.next_check, LAST_CHECK)
                await self._check(state, pod)
                await asyncio.sleep(0)

    async def _check(self, state: _Rejected, pod: Pod) -> None:
        if state.node:  # the scheduler has made no use of our nomination
            was_set = pod.nominated_node == state.node
            self._withdraw(state, was_tried=was_set)
            if was_set:
                await self._writer.set_nomination(pod, "")
        elif state.retry:
            state.retry = False
            await self._writer.annotate(pod)
        elif pod.nominated_node:
            if self._now() >= state.given_up_until and self._fits_on(state, pod.nominated_node):
                self._miss(state, MAX_MISSES)
                await self._writer.annotate(pod)
        elif self._cluster.volumes.can_place(pod) and not self.has_preempted(state.incoming):
            nodes = self._elsewhere(state, np.zeros(0, np.int64))
            if len(nodes) and await self._writer.set_nomination(
                pod, self._choose(state, nodes).nominated_node
            ):
                await self._writer.annotate(pod)

    def _elsewhere(self, state: _Rejected, sample: Ints) -> Ints:
        """Return the rows of the nodes that fit, other than the sample and those that failed lately."""
        if self._now() < state.given_up_until:
            return sample[:0]
        nodes = self._cluster.nodes.all_rows()
        state.tried = {name: when for name, when in state.tried.items() if self._now() - when < GIVE_UP_FOR}
        ruled_out = np.append(self._cluster.nodes.rows(list(state.tried)), sample)
        return self._fitting(state, nodes[~np.isin(nodes, ruled_out)])

    def _fitting(self, state: _Rejected, nodes: Ints) -> Ints:
        if self._is_barred(state.incoming.pod):
            return nodes[:0]
        return feasible(self._cluster, state.incoming, nodes, self.nominated())

    def _fits_on(self, state: _Rejected, name: str) -> bool:
        nodes = self._cluster.nodes
        return name in nodes.records and len(self._fitting(state, nodes.rows([name]))) > 0

    def _choose(self, state: _Rejected, nodes: Ints) -> Pod:
        """Pick the pod's favourite of these nodes, and count it as nominated there from now on."""
        pod, best = state.incoming.pod, nodes[self._placements.favourite(state.incoming, nodes)]
        state.node, state.changed = self._cluster.nodes.names.key(best), self._now()
        nominee = self._nominees[pod.uid] = pod._replace(nominated_node=state.node)
        return nominee

    def _withdraw(self, state: _Rejected, *, was_tried: bool) -> None:
        """Take our nomination back. It is a miss only if the node still seems to fit."""
        node, state.node = state.node, ""
        self._nominees.pop(state.incoming.pod.uid, None)
        if self._fits_on(state, node):
            self._miss(state, MAX_MISSES)
            if was_tried:
                state.tried[node] = self._now()

    def _miss(self, state: _Rejected, most: int) -> None:
        state.misses += 1
        if state.misses >= most:
            state.misses, state.given_up_until = 0, self._now() + GIVE_UP_FOR

    async def _nominate_after_failure(self, nominee: Pod, deadline: Deadline) -> None:
        def has_failed() -> bool:
            current = self._cluster.pod(nominee.uid) or nominee
            return current.failure != nominee.failure and not current.nominated_node

        await wait_for_cache(self._cluster, has_failed, deadline)
        if self._nominees.get(nominee.uid) is nominee:
            await self._writer.set_nomination(nominee._replace(nominated_node=""), nominee.nominated_node)
