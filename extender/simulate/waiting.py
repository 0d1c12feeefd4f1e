"""The pods that did not fit, and which of them to try again when room comes free."""

from collections.abc import Callable, Hashable
from heapq import heapify, heappop, heappush

from extender.kube.incoming import Incoming


def _likeness(incoming: Incoming) -> Hashable:
    pod = incoming.pod
    needs = pod.requests, pod.ports, pod.affinity, incoming.spread, repr(incoming.placement)
    return pod.namespace, pod.labels, pod.priority, incoming.may_preempt, needs


class Waiting:
    """Pods that are alike queue together: where the first does not fit, the others need no try."""

    def __init__(self) -> None:
        self._queues: dict[Hashable, dict[int, Incoming]] = {}  # each by number of arrival, in order

    def add(self, number: int, incoming: Incoming) -> None:
        self._queues.setdefault(_likeness(incoming), {})[number] = incoming

    def remove(self, number: int, incoming: Incoming) -> None:
        likeness = _likeness(incoming)
        del self._queues[likeness][number]
        if not self._queues[likeness]:
            del self._queues[likeness]

    def retry(self, place: Callable[[int], bool]) -> None:
        """In the scheduler's order: highest priority first, then oldest."""
        heads = [self._head(queue) for queue in self._queues.values()]
        heapify(heads)
        while heads:
            _, number, queue = heappop(heads)
            if place(number):
                self.remove(number, queue[number])
                if queue:
                    heappush(heads, self._head(queue))

    @staticmethod
    def _head(queue: dict[int, Incoming]) -> tuple[int, int, dict[int, Incoming]]:
        number, incoming = next(iter(queue.items()))
        return -incoming.pod.priority, number, queue
