"""One arrival during a replay: its pods, how long it has waited, and how much of its work is saved."""

from dataclasses import dataclass, field
from enum import StrEnum

from extender.kube.groups import GANG_KEYS, MINIMUM_KEYS
from extender.kube.incoming import Incoming
from extender.kube.pod import Pod
from extender.policy.cost_inputs import CHECKPOINT
from extender.tools.simulate.trace import Arrival


class Status(StrEnum):
    """What has become of a job."""

    UNPLACED = "unplaced"
    RUNNING = "running"
    FINISHED = "finished"
    EVICTED = "evicted"
    SUSPENDED = "suspended"  # by a queue plugin


@dataclass(slots=True)
class Job:
    """The pods of one arrival. It runs only while all of them are bound. Times are in seconds."""

    arrival: Arrival
    workers: list[Incoming]
    number: int = -1  # of the arrival. -1 for a pod that was there from the start
    arrived: float | None = None
    status: Status = Status.UNPLACED
    bound: dict[str, Pod] = field(default_factory=dict)  # by UID: the pods that hold room now
    ran_as: list[Pod] = field(default_factory=list)  # its pods as they were bound in its last run
    most_bound: int = 0  # at one time
    started: float | None = None  # for the first time
    ended: float | None = None
    preemptor: str = ""  # the last
    evictions: int = 0
    stops: int = 0  # an event that was planned before the last one is void
    waited: float = 0  # in the queue, until it last started
    served: float = 0  # the running time of its earlier runs, whether their work was saved or not
    length: float | None = None  # the running time that all its work takes on the nodes of its last run
    saved: float = 0  # how much of that its earlier runs have saved
    since: float = 0  # when it last started, or last joined the queue

    @property
    def pod(self) -> Pod:
        """One of its workers, which all make the same requests."""
        return self.workers[0].pod

    @property
    def is_partly_bound(self) -> bool:
        return bool(self.bound) and self.status is not Status.RUNNING

    def missing(self) -> list[Incoming]:
        return [each for each in self.workers if each.pod.uid not in self.bound]

    def pods(self) -> list[Pod]:
        """Return each worker as it is bound now, or else as it last ran, or else as it arrived."""
        earlier = self.ran_as if self.ran_as and not self.bound else [each.pod for each in self.workers]
        return [self.bound.get(pod.uid, pod) for pod in earlier]

    def start(self, now: float) -> None:
        self.ran_as = self.pods()
        self.status = Status.RUNNING
        self.ended = None
        self.started = now if self.started is None else self.started
        self.waited += now - self.since
        self.since = now

    def take(self, length: float) -> None:
        """Set its running time on its present nodes. The share of its work that is saved stays."""
        if self.length and length != self.length:
            self.saved *= length / self.length
        self.length = length

    def running_for(self, now: float) -> float:
        return max(now - self.since, 0) if self.status is Status.RUNNING else 0

    def last_checkpoint(self, now: float) -> float:
        """Return when the running job last saved its work, or else when it started."""
        interval = self.arrival.checkpoint
        return self.since + (interval * ((now - self.since) // interval) if interval else 0)

    def stop(self, status: Status, now: float) -> float:
        """Give up its nodes. Return the running time that it loses, which only an eviction does."""
        lost = 0.0
        if self.status is Status.RUNNING:
            lost = max(now - self.last_checkpoint(now), 0) if status is Status.EVICTED else 0
            self.served += self.running_for(now)
            self.saved += self.running_for(now) - lost
            self.since = now
        self.bound = {}
        self.status = status
        self.ended = now
        self.stops += 1
        return lost


def workers_of(arrival: Arrival, labelled: bool) -> list[Incoming]:
    """labelled: each pod gets the label `job`. Several form a gang of that name, which needs them all."""
    incoming, pod = arrival.incoming, arrival.incoming.pod
    if not labelled:
        return [incoming]
    pod = pod._replace(labels=tuple(sorted(({"job": pod.name} | dict(pod.labels)).items())))
    if arrival.workers == 1:
        return [incoming._replace(pod=pod)]
    pod = _annotated(pod, {GANG_KEYS[0]: pod.name, MINIMUM_KEYS[0]: str(arrival.workers)})
    pods = (pod._replace(uid=f"{pod.uid}\0-{i}", name=f"{pod.name}-{i}") for i in range(arrival.workers))
    return [incoming._replace(pod=each) for each in pods]


def checkpointed(pod: Pod, time: float) -> Pod:
    return _annotated(pod, {CHECKPOINT: f"{time:f}"})


def _annotated(pod: Pod, values: dict[str, str]) -> Pod:
    return pod._replace(annotations=tuple(sorted((dict(pod.annotations) | values).items())))
