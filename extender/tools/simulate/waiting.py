"""The scheduler's own queue: the jobs that did not fit, and which to try again when room comes free."""

from bisect import bisect_left
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence

import numpy as np

from extender.cache.storage import ints
from extender.tools.simulate.job import Job
from extender.tools.simulate.trace import Arrival
from scoring.arrays import NONE


def shape_of(arrival: Arrival) -> Hashable:
    """Return a key that is equal for jobs that fit alike."""
    incoming, pod = arrival.incoming, arrival.incoming.pod
    needs = pod.requests, pod.ports, pod.affinity, incoming.spread, repr(incoming.placement)
    return pod.namespace, pod.labels, pod.priority, incoming.may_preempt, needs, arrival.workers


class Waiting:
    """The waiting jobs, by number. Those of one shape share a queue, and only its head is tried."""

    def __init__(self, arrivals: Sequence[Arrival]) -> None:
        shapes: dict[Hashable, int] = {}
        self._shape = [shapes.setdefault(shape_of(each), len(shapes)) for each in arrivals]
        by_shape = {shape: each.incoming.pod for shape, each in zip(self._shape, arrivals, strict=True)}
        pods = list(by_shape.values())
        # Each of these has an item for each shape.
        self._queues: list[list[int]] = [[] for _ in pods]  # sorted, so a victim gets its old place back
        self._priority = ints(pod.priority for pod in pods)
        resources = {name for pod in pods for name, _ in pod.requests}
        self._requests = {name: ints(dict(pod.requests).get(name, 0) for pod in pods) for name in resources}
        self._heads: dict[int, int] = {}  # by shape, for the queues that are not empty
        # Shapes by number. These jobs need less than others of their shape, so each is tried.
        self._partly_bound: dict[int, int] = {}

    def add(self, job: Job) -> None:
        """Add a job, or file it anew now that more or fewer of its workers are bound."""
        self.remove(job)
        shape = self._shape[job.number]
        if job.bound:
            self._partly_bound[job.number] = shape
        else:
            queue = self._queues[shape]
            queue.insert(bisect_left(queue, job.number), job.number)
            self._heads[shape] = queue[0]

    def remove(self, job: Job) -> None:
        """Take a job out, if it is here."""
        self._partly_bound.pop(job.number, None)
        shape = self._shape[job.number]
        queue = self._queues[shape]
        at = bisect_left(queue, job.number)
        if queue[at : at + 1] == [job.number]:
            del queue[at]
            if queue:
                self._heads[shape] = queue[0]
            else:
                del self._heads[shape]

    def worth_trying(
        self, rooms: Callable[[int], list[Mapping[str, int]]], new: Iterable[int]
    ) -> Iterator[int]:
        """Yield the jobs with a worker that fits one of `rooms(priority)`: by priority, then the oldest.

        The caller tries each before it takes the next. The `new` ones may fit on any node.
        """
        if not (self._heads or self._partly_bound):
            return
        queues = len(self._heads)
        shapes = ints([*self._heads, *self._partly_bound.values()])
        heads = ints([*self._heads.values(), *self._partly_bound])
        untried = np.zeros(len(shapes), np.bool_)
        for number in new:
            untried |= shapes == self._shape[number]
        priorities = self._priority[shapes]
        while (may_fit := heads != NONE).any():
            priority = int(priorities[may_fit].max())
            level = may_fit & (priorities == priority)
            fitting = level & untried
            for room in rooms(priority):
                fits = (amounts[shapes] <= room.get(name, 0) for name, amounts in self._requests.items())
                fitting |= np.logical_and.reduce([level, *fits])
            heads[level & ~fitting] = NONE
            if fitting.any():
                at = np.flatnonzero(fitting)[heads[fitting].argmin()]
                yield (number := int(heads[at]))
                following = self._heads.get(shapes[at], NONE) if at < queues else NONE
                has_started = following != number and number not in self._partly_bound
                heads[at] = following if has_started else NONE
