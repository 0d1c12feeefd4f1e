"""What is measured of a replay."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from extender.cache.shared_gpus import WHOLE
from extender.kube.resources import GPU, PODS
from extender.tools.simulate.job import Job, Status
from extender.tools.simulate.placer import Placer
from extender.tools.simulate.trace import Trace
from extender.tools.simulate.usage import Usage
from scoring.arrays import Floats, Ints, IntTable


class State(NamedTuple):
    """How full the cluster is at one moment."""

    allocated: dict[str, int]  # by resource, in the trace's units
    stranded_gpus: float
    nodes_used: int


class Totals(NamedTuple):
    """What has happened since the start of a replay. The counts are of pods."""

    arrived: int
    asked: int  # what those request of the scarcest resource
    placed: int
    victims: int
    suspensions: int  # of jobs, by a queue plugin
    cut_short: int  # that waited, and were still deleted at the trace's time
    work_lost: dict[str, float]  # by resource: the victims' requests times the hours that they lost


class Point(NamedTuple):
    """One point on the plots of a replay."""

    time: float
    state: State
    totals: Totals


class JobTimes(NamedTuple):
    """An item for each job, in seconds."""

    priority: Ints
    waited: Floats  # in the queue, after evictions too. NaN for a job that is still there at the end
    completion: Floats  # from its arrival to its end. NaN for one that did not finish


class Free(NamedTuple):
    """A copy of what is free at one moment, which is quicker to take than a State."""

    amounts: dict[str, Ints]  # by resource, then by node row
    devices: IntTable | None  # (node rows, devices), where GPUs are shared
    nodes_used: int


class Meter:
    """Measures the cluster during a replay."""

    def __init__(self, trace: Trace, placer: Placer, scarcest: str, start: float) -> None:
        self._capacity, self._placer = trace.capacity(), placer
        self._gpu_requests = [
            (dict(each), pods) for each, pods in trace.requests().items() if GPU in dict(each)
        ]
        self._scarcest, self._is_timed = scarcest, trace.timed
        self.running, self.idle = Usage(start), Usage(start)
        # The first and the last event. A job that can never run has one only if some of it is bound.
        self._first, self.last = math.inf, start
        self._in_use = self._peak = 0  # of the scarcest resource
        self._is_at_peak = True  # no pod has left since the peak was reached
        self._fullest: Free | None = None

    @property
    def span(self) -> float:
        return max(self.last - self._first, 0)

    def note_event(self, job: Job, now: float) -> None:
        if job.arrival.can_run or job.bound:
            self._first, self.last = min(self._first, now), now

    def bind(self, job: Job, pods: int, now: float) -> None:
        """Count so many more of a job's workers, which the cluster already shows."""
        if not self._is_timed:
            return
        self.note_event(job, now)
        self.idle.add(job.pod.requests, pods, now)
        self._in_use += pods * dict(job.pod.requests).get(self._scarcest, 0)
        self._is_at_peak |= self._in_use > self._peak
        if self._is_at_peak:
            self._peak, self._fullest = self._in_use, self.free()

    def start(self, job: Job, now: float) -> None:
        if self._is_timed:
            self.idle.add(job.pod.requests, -len(job.bound), now)
            self.running.add(job.pod.requests, len(job.bound), now)

    def stop(self, job: Job, now: float) -> None:
        """Call it while the job still lists its bound pods."""
        self.note_event(job, now)
        if self._is_timed and job.bound:
            usage = self.running if job.status is Status.RUNNING else self.idle
            usage.add(job.pod.requests, -len(job.bound), now)
            self._in_use -= len(job.bound) * dict(job.pod.requests).get(self._scarcest, 0)
            self._is_at_peak = False

    def reported(self) -> Free:
        """Return what was free at the peak or, if the trace's times are not followed, what is free now."""
        return self._fullest or self.free()

    def free(self) -> Free:
        amounts = {resource: self._placer.engine.free(resource) for resource in sorted(self._capacity)}
        shared = self._placer.cluster.shared_gpus
        return Free(
            amounts, shared.free.copy() if shared else None, int(np.count_nonzero(self._placer.pod_counts))
        )

    def state(self, free: Free) -> State:
        # Summed as Python integers: a cluster's bytes could overflow.
        allocated = {name: self._capacity[name] - sum(left.tolist()) for name, left in free.amounts.items()}
        return State(allocated, self._stranded(free), free.nodes_used)

    def fullness(self, free: Free, resource: str) -> Floats:
        allocatable = self._placer.cluster.nodes.allocatable_of(resource)
        has = allocatable > 0
        return 1 - free.amounts.get(resource, allocatable)[has] / allocatable[has]

    def _stranded(self, free: Free) -> float:
        """Return the free GPUs that a GPU pod cannot use, as the mean over all GPU pods."""
        if GPU not in free.amounts or not self._gpu_requests:
            return 0.0
        spare = free.amounts[GPU] > 0
        room = {name: left[spare] for name, left in free.amounts.items()}
        usable, stranded = dict[int, Ints](), 0  # by the amount of GPU that is asked for
        for requests, pods in self._gpu_requests:
            if (gpus := requests[GPU]) not in usable:
                devices = None if free.devices is None else free.devices[spare]
                usable[gpus] = (
                    room[GPU] if devices is None else (devices * (devices >= min(gpus, WHOLE))).sum(axis=1)
                )
            fits = usable[gpus] >= gpus
            for name, amount in requests.items():
                fits &= room.get(name, 0) >= amount
            stranded += pods * int(room[GPU].sum() - usable[gpus] @ fits)
        return stranded / sum(pods for _, pods in self._gpu_requests) / (1 if free.devices is None else WHOLE)


def job_times(jobs: Sequence[Job]) -> JobTimes:
    def completion(job: Job) -> float:
        return (job.ended or 0) - (job.arrived or 0) if job.status is Status.FINISHED else np.nan

    return JobTimes(
        np.array([job.pod.priority for job in jobs]),
        np.array([job.waited if job.status in (Status.RUNNING, Status.FINISHED) else np.nan for job in jobs]),
        np.array(list(map(completion, jobs))),
    )


def reported_resources(trace: Trace) -> list[str]:
    """Return the resources that the nodes have and the pods ask for, with GPUs first."""
    names = trace.capacity().keys() & trace.demand().keys() - {PODS}
    return sorted(names, key=lambda name: (name != GPU, name))
