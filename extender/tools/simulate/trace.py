"""A workload to replay, and resampling it."""

import math
from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from extender.kube.incoming import Incoming
from extender.kube.kinds import Record
from extender.kube.node import Node
from extender.kube.pod import Pod
from extender.kube.resources import PODS, Resources
from extender.kube.schema import InputError

MAX_PODS = 1_000_000
# Seconds between arrivals, without --timestamps. A round number that gives victims different running times.
SPACING = 60


class Arrival(NamedTuple):
    """A pod to place, and when it is created and deleted."""

    incoming: Incoming
    # Seconds. Both are None unless the timestamps are followed.
    created: float | None = None
    deleted: float | None = None


class Trace(NamedTuple):
    """The nodes and the pods of a workload."""

    nodes: list[Node]
    arrivals: list[Arrival]  # in order
    fixed: list[Record]  # namespaces, PDBs, and the pods that are on their nodes from the start
    start: float = 0  # when the first pod arrives, unless the timestamps are followed
    rounded_up: int = 0  # how many pods ask for part of a GPU
    notes: tuple[str, ...] = ()

    @property
    def timed(self) -> bool:
        return self.arrivals[0].created is not None

    def capacity(self) -> Counter[str]:
        return total(node.allocatable for node in self.nodes)

    def demand(self) -> Counter[str]:
        return total(arrival.incoming.pod.requests for arrival in self.arrivals)

    def scarcest(self) -> str:
        """Return the resource of which the pods ask for the largest share."""
        capacity, demand = self.capacity(), self.demand()
        asked = [name for name in sorted(capacity) if name != PODS and demand[name]]
        return max(asked, key=lambda name: demand[name] / capacity[name], default=PODS)


def is_tied_to_node(pod: Pod) -> bool:
    """True for a DaemonSet pod or a static pod."""
    return pod.daemon or "Node" in pod.owners


def total(lists: Iterable[Resources]) -> Counter[str]:
    amounts: Counter[str] = Counter()
    for resources, times in Counter(lists).items():
        amounts.update({name: amount * times for name, amount in resources})
    return amounts


def resampled(trace: Trace, load: float, random: np.random.Generator) -> Trace:
    """Draw pods, each once before any twice, until all pods ask for this share of the scarcest resource."""
    resource = trace.scarcest()
    in_use = total(record.requests for record in trace.fixed if isinstance(record, Pod))[resource]
    wanted, per_round = math.ceil(load * trace.capacity()[resource]) - in_use, trace.demand()[resource]
    if wanted <= 0:
        raise InputError(f"the pods that stay on their nodes already make a load of {load:.0%}")
    if wanted / per_round * len(trace.arrivals) > MAX_PODS:
        raise InputError(f"a load of {load:.0%} would take more than {MAX_PODS:,} pods")
    arrivals, copy = [], 0
    while True:
        copy += 1
        for i in random.permutation(len(trace.arrivals)).tolist():
            incoming = trace.arrivals[i].incoming
            pod = incoming.pod
            if copy > 1:
                pod = pod._replace(uid=f"{pod.uid}\0{copy}", name=f"{pod.name}~{copy}")
            arrivals.append(Arrival(incoming._replace(pod=pod)))
            wanted -= dict(pod.requests).get(resource, 0)
            if wanted <= 0:
                return trace._replace(arrivals=arrivals)
