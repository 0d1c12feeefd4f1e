"""The workload's mix: how many pods, bound or pending, make each distinct request."""

from collections.abc import Sequence

import numpy as np

from extender.cache.resources import ResourceRows
from extender.cache.storage import Interner, ints, with_row
from extender.kube.pod import Pod
from extender.kube.resources import Resources
from scoring.arrays import Ints, IntTable


class Mix:
    """Counts pods by their requests. DaemonSet pods are left out, since each has only one node to go to."""

    def __init__(self) -> None:
        self._numbers: Interner[Resources] = Interner()
        # By number.
        self._requests, self._pods = ResourceRows(), ints()

    def add(self, pod: Pod) -> None:
        if not pod.daemon:
            number = self._numbers.acquire(pod.requests)
            self._pods = with_row(self._pods, number)
            self._pods[number] = pods = self._numbers.holders(number)
            if pods == 1:
                self._requests.set(number, pod.requests)

    def remove(self, pod: Pod) -> None:
        if not pod.daemon:
            number = self._numbers.ids[pod.requests]
            self._numbers.release(number)
            self._pods[number] = pods = self._numbers.holders(number)
            if not pods:
                self._requests.set(number, ())

    def table(self, resources: Sequence[str]) -> tuple[IntTable, Ints]:
        """(M, resources) requests, and (M,) how many pods make each."""
        numbers = np.flatnonzero(self._pods)
        return self._requests.amounts(numbers, resources), self._pods[numbers]
