"""A workload to replay."""

from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from extender.kube.incoming import Incoming
from extender.kube.kinds import Record
from extender.kube.node import Node
from extender.kube.pod import Pod
from extender.kube.resources import GPU, PODS, Resources

MAX_PODS = 1_000_000
# Seconds between arrivals that have no times. A round number that gives victims different running times.
SPACING = 60


class Arrival(NamedTuple):
    """A pod to place, or the like pods of one job, which runs once all are bound. Times are in seconds."""

    incoming: Incoming
    created: float | None = None  # None unless the trace's times are followed
    deleted: float | None = None  # with --timestamps
    duration: float | None = None  # with --jobs. None: it never finishes
    checkpoint: float = 0  # the running time between two checkpoints. 0: it makes none
    workers: int = 1
    time_limit: float | None = None  # the running time that its user asked for. It is not enforced
    can_run: bool = True  # False if even the empty cluster could not hold it

    def total(self, resource: str) -> int:
        return self.workers * dict(self.incoming.pod.requests).get(resource, 0)

    def load(self, resource: str) -> int:
        """Return what it adds to the load."""
        return self.total(resource) if self.can_run else 0


class Trace(NamedTuple):
    """The nodes and the pods of a workload."""

    nodes: list[Node]
    arrivals: list[Arrival]  # in order
    fixed: list[Record]  # namespaces, PDBs, and the pods that are on their nodes from the start
    start: float = 0  # when the first pod arrives, unless the trace's times are followed
    rounded_up: int = 0  # how many pods ask for a part of a GPU, and take a whole one
    notes: tuple[str, ...] = ()
    shares: bool = False  # GPUs are shared, and counted in thousandths
    jobs: bool = False

    @property
    def timed(self) -> bool:
        return self.arrivals[0].created is not None

    @property
    def pods(self) -> int:
        return sum(each.workers for each in self.arrivals)

    def capacity(self) -> Counter[str]:
        return total(node.allocatable for node in self.nodes)

    def requests(self) -> Counter[Resources]:
        """Return how many pods make each request."""
        return Counter(each.incoming.pod.requests for each in self.arrivals for _ in range(each.workers))

    def demand(self) -> Counter[str]:
        return total(self.requests().elements())

    def runnable(self) -> "Trace":
        """Return the trace without the jobs that can never run, which are no part of a load."""
        return self._replace(arrivals=[each for each in self.arrivals if each.can_run])

    def scarcest(self) -> str:
        """Return the resource of which the pods ask for the largest share. Where GPUs are shared, those."""
        capacity, demand = self.capacity(), self.runnable().demand() or self.demand()
        asked = [name for name in sorted(capacity) if name != PODS and demand[name]]
        if self.shares and GPU in asked:
            return GPU
        return max(asked, key=lambda name: demand[name] / capacity[name], default=PODS)


def is_tied_to_node(pod: Pod) -> bool:
    """True for a DaemonSet pod or a static pod."""
    return pod.daemon or "Node" in pod.owners


def total(lists: Iterable[Resources]) -> Counter[str]:
    amounts: Counter[str] = Counter()
    for resources, times in Counter(lists).items():
        amounts.update({name: amount * times for name, amount in resources})
    return amounts
