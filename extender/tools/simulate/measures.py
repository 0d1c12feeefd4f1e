"""What is measured of a replay."""

from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from extender.kube.resources import PODS
from extender.tools.simulate.openb import GPU
from extender.tools.simulate.trace import Trace
from scoring.arrays import Ints


class State(NamedTuple):
    """How full the cluster is at one moment."""

    allocated: dict[str, int]  # by resource, in the scheduler's units
    stranded_gpus: float
    nodes_used: int


class Totals(NamedTuple):
    """What has happened since the start of a replay."""

    arrived: int
    placed: int
    victims: int
    work_lost: dict[str, float]  # by resource: the victims' requests times the hours that they had run


class Point(NamedTuple):
    """One point on the plots of a replay."""

    time: float
    state: State
    totals: Totals


class StateReader:
    """Measures the cluster's State during a replay."""

    def __init__(self, trace: Trace, free: Callable[[str], Ints], pod_counts: Ints) -> None:
        """`free` and `pod_counts` have an item for each node row. The caller keeps the counts current.

        The counts leave out DaemonSet pods and static pods.
        """
        self._capacity, self._free, self._pod_counts = trace.capacity(), free, pod_counts
        requests = Counter(arrival.incoming.pod.requests for arrival in trace.arrivals)
        self._gpu_requests = {each: pods for each, pods in requests.items() if GPU in dict(each)}

    def state(self) -> State:
        free = {resource: self._free(resource) for resource in sorted(self._capacity)}
        # Summed as Python integers: a cluster's bytes could overflow.
        allocated = {name: self._capacity[name] - sum(left.tolist()) for name, left in free.items()}
        return State(allocated, self._stranded(free), int(np.count_nonzero(self._pod_counts)))

    def _stranded(self, free: dict[str, Ints]) -> float:
        """Sum the free GPUs, each weighted by the share of all GPU pods that do not fit on its node."""
        if GPU not in free or not self._gpu_requests:
            return 0.0
        spare = free[GPU] > 0
        room = {name: left[spare] for name, left in free.items()}
        stranded = 0
        for requests, pods in self._gpu_requests.items():
            unfit = np.zeros(len(room[GPU]), np.bool_)
            for name, amount in requests:
                unfit |= room.get(name, 0) < amount
            stranded += pods * int(room[GPU][unfit].sum())
        return stranded / sum(self._gpu_requests.values())


def reported_resources(trace: Trace) -> list[str]:
    """Return the resources that the nodes have and the pods ask for, with GPUs first."""
    names = trace.capacity().keys() & trace.demand().keys() - {PODS}
    return sorted(names, key=lambda name: (name != GPU, name))
