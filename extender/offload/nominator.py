"""Getting a pod to a node that the scheduler's sample missed, by nominating it there.

The scheduler tries a nominated node first. It clears a nomination when the filter answers `Error`, so the
write comes after that failure shows.
"""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from extender.cache.cluster import Cluster
from extender.kube.incoming import Incoming
from extender.kube.pod import SCHEDULER_ERROR, Pod
from extender.offload.assumed import AssumedPods
from extender.offload.elsewhere import fitting
from extender.offload.preferences import LEAST_SAMPLE, favourite
from extender.runtime.pod_writer import PodWriter
from extender.runtime.policy_file import PolicyFile
from extender.verbs.preempt.pending import PendingPreemptions, is_settled
from extender.verbs.preempt.room import awaits_victims, is_stale
from scoring.arrays import Ints

MAX_MISSES = 3  # hints that fail for a reason which we cannot see, before the pod is left to preempt
SAMPLES_PER_NODE = 3  # other pods move the sample too, so this leaves a given node unseen 5% of the time
LOOKS_PER_TURN = 20
# Seconds.
REST = 300  # after those misses, and before a node that failed is tried again
FAILURE_SHOWS = 0.3  # a failure that repeats the last one never does
UNUSED_AFTER = 15  # the scheduler's longest backoff is 10
FIRST_LOOK, LAST_LOOK = 1, 30  # between looks for a rejected pod

# They become the pod's condition.
HINTED = "no sampled node fits; kube-reprieve is nominating one that does"
WITHDRAWN = "the node that kube-reprieve nominated does not fit"
RESAMPLING = "no sampled node fits, but another may; trying the next sample"


@dataclass(slots=True)
class _Case:
    incoming: Incoming
    changed: float  # when it was last rejected, hinted or looked at
    node: str = ""  # the hint that is out
    tried: dict[str, float] = field(default_factory=dict)  # when each node failed
    misses: int = 0
    rests_until: float = 0
    next_look: float = FIRST_LOOK  # seconds after `changed`
    unanswered: bool = False  # we refused it for a passing reason, which the scheduler will not see pass


def _patience(case: _Case, pod: Pod) -> float:
    if not case.node:
        return case.next_look
    # While its last failure is our own error, it is still in the scheduler's queue, however long that is.
    is_queued = pod.nominated_node == case.node and pod.failure and pod.failure.reason == SCHEDULER_ERROR
    return REST if is_queued else UNUSED_AFTER


class Nominator:
    def __init__(
        self,
        cluster: Cluster,
        policy: PolicyFile,
        preemptions: PendingPreemptions,
        flights: AssumedPods,
        writes: PodWriter,
        clock: Callable[[], float],
    ) -> None:
        self._cluster, self._policy, self._preemptions, self._flights = cluster, policy, preemptions, flights
        self._writes, self._clock = writes, clock
        self._cases: dict[str, _Case] = {}  # by UID: the pods that we last rejected
        self._out: dict[str, Pod] = {}  # by UID, with the hint as their nominated node
        self._tasks: set[asyncio.Task[None]] = set()

    def nominated(self) -> list[Pod]:
        """With the hints that the watch has yet to show."""
        unseen = (pod for uid, pod in self._out.items() if uid not in self._cluster.pending.nominated)
        return [*self._preemptions.nominated(self._cluster, self._clock()), *unseen]

    def passed(self, uid: str) -> None:
        self._cases.pop(uid, None)
        self._out.pop(uid, None)

    def rejected(self, incoming: Incoming, sample: Ints) -> str:
        """No node of the sample passes. Return the filter's `Error`, if it is to have one."""
        pod, now = incoming.pod, self._clock()
        case = self._cases.setdefault(pod.uid, _Case(incoming, now))
        case.incoming, case.changed, case.next_look = incoming, now, FIRST_LOOK
        if len(sample) == 1 and sample[0] == self._cluster.nodes.rows([pod.nominated_node])[0]:
            return ""  # it was trying the nominated node alone, and searches next
        if self.holds_room(incoming):
            return ""
        withdrawn = bool(case.node) and case.node == pod.nominated_node
        self._withdraw(case, was_tried=withdrawn)
        # With a smaller sample, the scheduler has looked at every node.
        elsewhere = self._elsewhere(case, sample) if len(sample) >= LEAST_SAMPLE else sample[:0]
        if not len(elsewhere):
            return WITHDRAWN if withdrawn else ""
        if pod.attaches:  # its volumes may rule the node out, and a nomination would reserve room there
            self._miss(case, most=SAMPLES_PER_NODE * len(self._cluster.nodes.records) // len(sample))
            return RESAMPLING
        self._hint(case, elsewhere)
        task = asyncio.create_task(self._nominate_after_failure(self._out[pod.uid]))
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return HINTED

    def unanswered(self, incoming: Incoming) -> None:
        """Have the scheduler try this pod again soon."""
        case = self._cases.setdefault(incoming.pod.uid, _Case(incoming, self._clock()))
        case.unanswered = True

    def holds_room(self, incoming: Incoming) -> bool:
        """Whether it has a nomination that its victims paid for, which `Error` would clear."""
        pod = incoming.pod
        if pod.uid in self._preemptions.open(self._cluster, self._clock()):
            return True
        if not pod.nominated_node or pod.uid in self._out:
            return False
        return awaits_victims(self._cluster, pod) or not is_stale(
            self._cluster, self._preemptions, incoming, pod.nominated_node, self._clock()
        )

    async def look_again(self) -> None:
        """Wake rejected pods that fit by now. Their last retry may have come before our watch caught up."""
        looks = 0
        for uid, case in list(self._cases.items()):
            pod, age = self._cluster.pending.records.get(uid), abs(self._clock() - case.changed)
            if is_settled(self._cluster, uid) or (pod is None and age > REST):
                self.passed(uid)
            elif (
                pod and self._cases.get(uid) is case and looks < LOOKS_PER_TURN and age > _patience(case, pod)
            ):
                looks, self._cases[uid] = looks + 1, self._cases.pop(uid)  # to the back of the queue
                case.changed, case.next_look = self._clock(), min(2 * case.next_look, LAST_LOOK)
                await self._look(case, pod)
                await asyncio.sleep(0)

    async def _look(self, case: _Case, pod: Pod) -> None:
        if case.node:  # the scheduler has made no use of the hint
            was_set = pod.nominated_node == case.node
            self._withdraw(case, was_tried=was_set)
            if was_set:
                await self._writes.clear_nomination(pod)
        elif case.unanswered:
            case.unanswered = False
            await self._writes.wake(pod, self._clock())
        elif pod.nominated_node:
            if self._clock() >= case.rests_until and len(self._fitting_on(case, pod.nominated_node)):
                self._miss(case, MAX_MISSES)
                await self._writes.wake(pod, self._clock())
        elif not (pod.attaches or self.holds_room(case.incoming)) and len(
            nodes := self._elsewhere(case, None)
        ):
            self._hint(case, nodes)
            if await self._writes.nominate(self._out[pod.uid]):
                await self._writes.wake(pod, self._clock())

    def _elsewhere(self, case: _Case, sample: Ints | None) -> Ints:
        if self._clock() < case.rests_until:
            return np.zeros(0, np.int64)
        nodes = self._cluster.nodes.all_rows()
        case.tried = {name: when for name, when in case.tried.items() if self._clock() - when < REST}
        ruled_out = self._cluster.nodes.rows(list(case.tried))
        return self._fitting(
            case, nodes[~np.isin(nodes, ruled_out if sample is None else np.append(ruled_out, sample))]
        )

    def _fitting(self, case: _Case, nodes: Ints) -> Ints:
        return fitting(self._cluster, self._flights, case.incoming, nodes, self.nominated(), self._clock())

    def _fitting_on(self, case: _Case, name: str) -> Ints:
        return self._fitting(
            case, self._cluster.nodes.rows([name] if name in self._cluster.nodes.records else [])
        )

    def _hint(self, case: _Case, nodes: Ints) -> None:
        pod, scorers = case.incoming.pod, self._policy.loaded.policy.scoring
        best = nodes[favourite(self._cluster, case.incoming, nodes, scorers, hash(pod.uid))]
        case.node, case.changed = self._cluster.nodes.names.key(best), self._clock()
        self._out[pod.uid] = pod._replace(nominated_node=case.node)

    def _withdraw(self, case: _Case, *, was_tried: bool) -> None:
        """A hint that was overtaken by events is no miss, and its node may be hinted again."""
        node, case.node = case.node, ""
        self._out.pop(case.incoming.pod.uid, None)
        if len(self._fitting_on(case, node)):
            self._miss(case, MAX_MISSES)
            if was_tried:
                case.tried[node] = self._clock()

    def _miss(self, case: _Case, most: int) -> None:
        case.misses += 1
        if case.misses >= most:
            case.misses, case.rests_until = 0, self._clock() + REST

    async def _nominate_after_failure(self, pod: Pod) -> None:
        for _ in range(30):
            current = self._cluster.pod(pod.uid) or pod
            if current.failure != pod.failure and not current.nominated_node:
                break
            await asyncio.sleep(FAILURE_SHOWS / 30)
        if self._out.get(pod.uid) is pod:
            await self._writes.nominate(pod)
