"""Getting a pod to a node that the scheduler's sample missed, by nominating it there.

The scheduler tries a nominated node first. It clears a nomination when the filter answers `Error`, so the
write comes after that failure shows.
"""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from extender.cluster.mirror import Cluster
from extender.kube.incoming import Incoming
from extender.kube.pod import Pod
from extender.server.policy_file import PolicyFile
from extender.server.writes import Writes
from extender.verbs.elsewhere import fitting
from extender.verbs.flights import Flights
from extender.verbs.ledger import Ledger, is_settled
from extender.verbs.preferences import LEAST_SAMPLE, favourite
from extender.verbs.room import awaits_victims
from scoring.arrays import Ints

MAX_MISSES = 3  # hints that fail for a reason which we cannot see, before the pod is left to preempt
LOOKS_PER_TURN = 20
# Seconds.
REST = 300  # after those misses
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
    tried: set[str] = field(default_factory=set)
    misses: int = 0
    rests_until: float = 0
    next_look: float = FIRST_LOOK  # seconds after `changed`


class Hints:
    def __init__(
        self,
        cluster: Cluster,
        policy: PolicyFile,
        ledger: Ledger,
        flights: Flights,
        writes: Writes,
        clock: Callable[[], float],
    ) -> None:
        self._cluster, self._policy, self._ledger, self._flights = cluster, policy, ledger, flights
        self._writes, self._clock = writes, clock
        self._cases: dict[str, _Case] = {}  # by UID: the pods that we last rejected
        self._out: dict[str, Pod] = {}  # by UID, with the hint as their nominated node
        self._tasks: set[asyncio.Task[None]] = set()

    def nominated(self) -> list[Pod]:
        """With the hints that the watch has yet to show."""
        unseen = (pod for uid, pod in self._out.items() if uid not in self._cluster.pending.nominated)
        return [*self._ledger.nominated(self._cluster, self._clock()), *unseen]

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
        if self.awaits_victims(pod):
            return ""
        withdrawn = bool(case.node) and case.node == pod.nominated_node
        self._withdraw(case, was_tried=withdrawn)
        # With a smaller sample, the scheduler has looked at every node.
        elsewhere = self._elsewhere(case, sample) if len(sample) >= LEAST_SAMPLE else sample[:0]
        if not len(elsewhere):
            return WITHDRAWN if withdrawn else ""
        if pod.attaches:  # its volumes may rule the node out, and a nomination would reserve room there
            self._miss(case, most=len(self._cluster.nodes.records) // len(sample) + 2)
            return RESAMPLING
        self._hint(case, elsewhere)
        task = asyncio.create_task(self._nominate_after_failure(self._out[pod.uid]))
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return HINTED

    def awaits_victims(self, pod: Pod) -> bool:
        """Its nomination is then the scheduler's, and must be left alone."""
        if pod.uid in self._ledger.open(self._cluster, self._clock()):
            return True
        return pod.uid not in self._out and awaits_victims(self._cluster, pod)

    async def look_again(self) -> None:
        """Wake rejected pods that fit by now. Their last retry may have come before our watch caught up."""
        now, looks = self._clock(), 0
        for uid, case in list(self._cases.items()):
            pod, age = self._cluster.pending.records.get(uid), abs(now - case.changed)
            if is_settled(self._cluster, uid) or (pod is None and age > LAST_LOOK):
                self.passed(uid)
            elif pod is None or self._cases.get(uid) is not case or looks == LOOKS_PER_TURN:
                continue
            elif case.node and age > UNUSED_AFTER:
                looks, was_set = looks + 1, pod.nominated_node == case.node
                self._withdraw(case, was_tried=was_set)
                if was_set:
                    await self._writes.clear_nomination(pod)
            elif not (case.node or pod.nominated_node or pod.attaches) and age > case.next_look:
                looks += 1
                case.changed, case.next_look = now, min(2 * case.next_look, LAST_LOOK)
                if not self.awaits_victims(pod) and len(nodes := self._elsewhere(case, None)):
                    self._hint(case, nodes)
                    await self._writes.nominate(self._out[uid])
                await asyncio.sleep(0)

    def _elsewhere(self, case: _Case, sample: Ints | None) -> Ints:
        if self._clock() < case.rests_until:
            return np.zeros(0, np.int64)
        nodes = self._cluster.nodes.all_rows()
        ruled_out = self._cluster.nodes.rows(list(case.tried))
        return self._fitting(
            case, nodes[~np.isin(nodes, ruled_out if sample is None else np.append(ruled_out, sample))]
        )

    def _fitting(self, case: _Case, nodes: Ints) -> Ints:
        return fitting(self._cluster, self._flights, case.incoming, nodes, self.nominated(), self._clock())

    def _hint(self, case: _Case, nodes: Ints) -> None:
        pod, scorers = case.incoming.pod, self._policy.loaded.policy.scoring
        best = nodes[favourite(self._cluster, case.incoming, nodes, scorers, hash(pod.uid))]
        case.node, case.changed = self._cluster.nodes.names.key(best), self._clock()
        self._out[pod.uid] = pod._replace(nominated_node=case.node)

    def _withdraw(self, case: _Case, *, was_tried: bool) -> None:
        """A hint that was overtaken by events is no miss, and its node may be hinted again."""
        node, case.node = case.node, ""
        self._out.pop(case.incoming.pod.uid, None)
        if node in self._cluster.nodes.records and len(self._fitting(case, self._cluster.nodes.rows([node]))):
            self._miss(case, MAX_MISSES)
            if was_tried:
                case.tried.add(node)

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
