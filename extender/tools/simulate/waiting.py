"""The pods that did not fit, and which of them to try again when room comes free on a node."""

from collections import OrderedDict
from collections.abc import Callable, Hashable, Mapping, Sequence

import numpy as np

from extender.cache.storage import ints
from extender.kube.incoming import Incoming
from scoring.arrays import NONE


def _queue_key(incoming: Incoming) -> Hashable:
    pod = incoming.pod
    needs = pod.requests, pod.ports, pod.affinity, incoming.spread, repr(incoming.placement)
    return pod.namespace, pod.labels, pod.priority, incoming.may_preempt, needs


class Waiting:
    """The unplaced pods, by number of arrival. Identical pods share a queue, and only its head is tried."""

    def __init__(self, arrivals: Sequence[Incoming]) -> None:
        queues: dict[Hashable, int] = {}
        self._queue_of = [queues.setdefault(_queue_key(each), len(queues)) for each in arrivals]
        pods = list({queue: each.pod for queue, each in zip(self._queue_of, arrivals, strict=True)}.values())
        # Each of these has an item for each queue.
        self._queues = [OrderedDict[int, None]() for _ in pods]
        self._heads = np.full(len(pods), NONE)
        self._priority = ints(pod.priority for pod in pods)
        resources = {name for pod in pods for name, _ in pod.requests}
        self._requests = {name: ints(dict(pod.requests).get(name, 0) for pod in pods) for name in resources}

    def add(self, number: int) -> None:
        self._queues[self._queue_of[number]][number] = None
        self._find_head(self._queue_of[number])

    def remove(self, number: int) -> None:
        del self._queues[self._queue_of[number]][number]
        self._find_head(self._queue_of[number])

    def retry(self, room: Callable[[int], Mapping[str, int]], place: Callable[[int], bool]) -> None:
        """Try the pods that fit `room(priority)` on one node: highest priority first, then oldest."""
        may_fit = self._heads != NONE
        while may_fit.any():
            priority = int(self._priority[may_fit].max())
            level, free = may_fit & (self._priority == priority), room(priority)
            fitting = level.copy()
            for name, amounts in self._requests.items():
                fitting &= amounts <= free.get(name, 0)
            if not fitting.any():
                may_fit &= ~level
                continue
            number = int(self._heads[fitting].min())
            queue, placed = self._queue_of[number], place(number)
            if placed:
                self.remove(number)
            may_fit[queue] = placed and self._heads[queue] != NONE

    def _find_head(self, queue: int) -> None:
        self._heads[queue] = next(iter(self._queues[queue]), NONE)
