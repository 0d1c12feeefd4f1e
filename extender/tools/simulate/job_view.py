"""A job as users' code sees it."""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from types import MappingProxyType

from extender.cache.cluster import Cluster
from extender.cache.shared_gpus import WHOLE
from extender.kube.resources import GPU
from extender.tools.simulate import api
from extender.tools.simulate.job import Job, Status


class JobView:
    """`api.Job`, over a job of a replay."""

    def __init__(self, job: Job, cluster: Cluster, clock: Callable[[], float]) -> None:
        self._job, self._cluster, self._clock = job, cluster, clock
        arrival = job.arrival
        self.number = job.number
        self.name = arrival.incoming.pod.name
        self.priority = job.pod.priority
        self.workers = arrival.workers
        self.arrived = job.arrived or 0.0
        self.duration = math.inf if arrival.duration is None else arrival.duration
        self.estimate = self.duration if arrival.time_limit is None else arrival.time_limit

    def __repr__(self) -> str:
        return f"<job {self.name}>"

    @cached_property
    def requests(self) -> Mapping[str, float]:
        amounts: dict[str, float] = dict(self._job.pod.requests)
        if self._cluster.shared_gpus and GPU in amounts:
            amounts[GPU] /= WHOLE
        return MappingProxyType(amounts)

    @cached_property
    def labels(self) -> Mapping[str, str]:
        return MappingProxyType(dict(self._job.pod.labels))

    @cached_property
    def annotations(self) -> Mapping[str, str]:
        return MappingProxyType(dict(self._job.arrival.incoming.pod.annotations))

    @property
    def started(self) -> float | None:
        return self._job.started

    @property
    def finished(self) -> float | None:
        return self._job.ended if self._job.status is Status.FINISHED else None

    @property
    def remaining(self) -> float:
        return max(self.estimate - self._job.saved - self._job.running_for(self._clock()), 0)

    @property
    def attained(self) -> float:
        return self._job.served + self._job.running_for(self._clock())

    @property
    def waited(self) -> float:
        job = self._job
        is_waiting = job.status not in (Status.RUNNING, Status.FINISHED)
        return job.waited + (self._clock() - job.since if is_waiting else 0)

    @property
    def evictions(self) -> int:
        return self._job.evictions

    @property
    def nodes(self) -> Sequence[api.Node]:
        records = self._cluster.nodes.records
        return [api.Node(pod.node, dict(records[pod.node].labels)) for pod in self._job.pods() if pod.node]
