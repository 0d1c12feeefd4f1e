"""What a queue, a run time and a measure see. `kube_reprieve` exports these names.

Times are in seconds, on the trace's clock. Amounts are in plugins' units: millicores, bytes and counts.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple, Protocol


class Node(NamedTuple):
    """A node that holds one of a job's workers."""

    name: str
    labels: Mapping[str, str]


class Job(Protocol):
    """A row of the trace. It is one object for the whole replay, and always shows the present."""

    @property
    def name(self) -> str: ...

    @property
    def priority(self) -> int: ...

    @property
    def workers(self) -> int: ...

    @property
    def requests(self) -> Mapping[str, float]:
        """What each worker asks for, by resource. "pods" is 1."""

    @property
    def labels(self) -> Mapping[str, str]: ...

    @property
    def annotations(self) -> Mapping[str, str]:
        """The trace's other columns, such as the user."""

    @property
    def arrived(self) -> float: ...

    @property
    def started(self) -> float | None:
        """When it first ran."""

    @property
    def finished(self) -> float | None: ...

    @property
    def duration(self) -> float:
        """Its running time in the trace, which no real scheduler knows. Infinity if it has none."""

    @property
    def estimate(self) -> float:
        """Its time limit in the trace, or else its duration."""

    @property
    def remaining(self) -> float:
        """Its estimate less the running time whose work it still has; at least 0."""

    @property
    def attained(self) -> float:
        """How long it has run so far, with the work that evictions lost."""

    @property
    def waited(self) -> float:
        """How long it has waited so far, after evictions too."""

    @property
    def evictions(self) -> int: ...

    @property
    def nodes(self) -> Sequence[Node]:
        """The node of each bound worker. With none bound, those of its last run."""


class Cluster(Protocol):
    """The simulated cluster, at the moment of a call."""

    @property
    def now(self) -> float: ...

    @property
    def waiting(self) -> Sequence[Job]:
        """In the queue's order, without the jobs that even the empty cluster could not hold."""

    @property
    def running(self) -> Sequence[Job]:
        """In the order in which they started."""

    def room_for(self, job: Job, without: Iterable[Job] = ()) -> int:
        """How many workers like this job's the nodes could hold, if these other jobs were gone.

        It goes by requests and by the nodes that suit the job, and counts the job's own bound workers.
        """

    def fits(self, job: Job, without: Iterable[Job] = ()) -> bool:
        """True if there is room for all its workers."""

    def suspend(self, job: Job) -> None:
        """Stop a running job, which keeps its work and queues again."""

    def wake_at(self, time: float) -> None:
        """Have the queue gone through again by this later time. It holds until the next time that it is."""


class Queue:
    """Decides which jobs go to the scheduler, and in what order. Each replay has an object of its own.

    The queue is gone through whenever a job arrives, ends or is stopped.
    """

    def order(self, job: Job, cluster: Cluster) -> Any:
        """Return a key to sort the waiting jobs by, lowest first. Of equals, the first to arrive is first."""
        return -job.priority

    def admit(self, job: Job, cluster: Cluster) -> bool:
        """Say whether the scheduler may try this job now. One with a bound worker is not asked about."""
        return True

    def ended(self, job: Job, cluster: Cluster) -> None:
        """Learn that a job has finished."""
