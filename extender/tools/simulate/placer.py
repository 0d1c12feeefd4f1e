"""The simulated cluster, and starting a job on it: all of its pods or none, with evictions if they are on."""

import heapq
from collections import Counter
from collections.abc import Mapping
from itertools import count
from typing import Literal

import numpy as np

from extender.cache.cluster import Cluster
from extender.cache.shared_gpus import SharedGpus
from extender.kube.incoming import Incoming
from extender.kube.pod import Pod
from extender.policy.model import DEFAULT, Policy
from extender.policy.plugins.views import tell
from extender.policy.protection_index import ProtectionIndex
from extender.tools.engine import Engine
from extender.tools.simulate.job import Job, Status, checkpointed
from extender.tools.simulate.too_large import copies_that_fit
from extender.tools.simulate.trace import Trace, is_tied_to_node, total

Preemption = Literal["off", "stock", "extender"]


class Placer:
    """Keeps the cluster in step with the jobs that run."""

    def __init__(
        self, trace: Trace, listed: Trace, policy: Policy | None, preemption: Preemption, seed: int
    ) -> None:
        """listed: the pods before --load drew from them. With no policy, the scheduler has no extender."""
        cluster = self.cluster = Cluster(trace.nodes)
        if trace.shares:
            cluster.shared_gpus = SharedGpus(
                cluster.nodes, ((a.incoming, a.workers) for a in listed.arrivals)
            )
        random = np.random.default_rng(seed)
        self.engine = Engine(
            cluster,
            ProtectionIndex(cluster, policy or DEFAULT),
            random,
            stock_scoring=policy is None,
            with_filters=preemption != "stock",
        )
        self._preemption, self._plugins = preemption, policy.plugins() if policy else ()
        self._running: dict[str, Job] = {}  # by the UID of each pod
        self._checkpoints: list[tuple[float, int, int, Job]] = []  # a heap: when, a tie-break, evictions, job
        self._tickets = count()
        self.pod_counts = np.zeros(len(trace.nodes), np.int64)  # by node row, less DaemonSet and static pods

    def keep(self, job: Job) -> None:
        """Add a pod that is on its node from the start."""
        self._bind(job.pods[0])
        self._running[job.pods[0].uid] = job

    def start(self, job: Job, workers: list[Incoming], now: float) -> list[Job] | None:
        """Return the jobs that were taken off their nodes for it, or None if it does not fit."""
        if len(workers) > 1 and self._preemption == "off":  # quicker than to try
            fitting = copies_that_fit(workers[0].pod.requests, self.engine.free)
            if fitting.clip(min=0).sum() < len(workers):
                return None
        bound, victims = list[Pod](), list[Job]()
        for incoming in workers:
            if not (pod := self.engine.choose(incoming) or self._preempt(incoming, victims, now)):
                for each in bound:
                    self._unbind(each)
                for each in (each for victim in victims for each in victim.pods):
                    self._bind(each)
                return None
            bound.append(pod._replace(started=now))
            self._bind(bound[-1])
        job.start(bound, now)
        for pod in bound:
            self._running[pod.uid] = job
            tell(self.cluster, self._plugins, pod)
        self._await_checkpoint(job, now)
        return victims

    def stop(self, job: Job) -> None:
        for pod in job.pods:
            self._unbind(pod)

    def rooms(self, nodes: list[str], priority: int) -> list[Mapping[str, int]]:
        """Return what a pod of this priority could get on each node, by preemption if that is on."""
        cluster, rooms = self.cluster, list[Mapping[str, int]]()
        for node in nodes:
            rows, _ = cluster.pods.on_nodes(cluster.nodes.rows([node]))
            neighbours = (cluster.pods.records[row] for row in rows.tolist())
            staying = (pod for pod in neighbours if self._preemption == "off" or pod.priority >= priority)
            rooms.append(
                Counter(dict(cluster.nodes.records[node].allocatable)) - total(p.requests for p in staying)
            )
        return rooms

    def _preempt(self, incoming: Incoming, victims: list[Job], now: float) -> Pod | None:
        if self._preemption == "off":
            return None
        self._show_checkpoints(now, victims)
        cluster, decision = self.cluster, self.engine.make_room(incoming, now, self._preemption == "stock")
        for victim in (each for each in decision.victims if each.uid in cluster.pods.rows):
            # A PDB never gets its disruption back here. Only single pods have one, so this is not undone.
            self.engine.disrupt(victim)
            victims.append(self._running[victim.uid])
            self.stop(victims[-1])
        return self.engine.choose(incoming, decision.node) if decision.node else None

    def _await_checkpoint(self, job: Job, now: float) -> None:
        if self._preemption == "extender" and job.arrival and job.arrival.checkpoint:
            due = job.last_checkpoint(now) + job.arrival.checkpoint
            heapq.heappush(self._checkpoints, (due, next(self._tickets), job.evictions, job))

    def _show_checkpoints(self, now: float, victims: list[Job]) -> None:
        """Annotate the pods, as a real job would, for the cost to see. Only a preemption looks."""
        due = []
        while not victims and self._checkpoints and self._checkpoints[0][0] <= now:
            due.append(heapq.heappop(self._checkpoints))
        for *_, evictions, job in due:
            if job.status is Status.RUNNING and job.evictions == evictions:
                job.pods = [checkpointed(pod, job.last_checkpoint(now)) for pod in job.pods]
                for pod in job.pods:
                    self.cluster.put(pod)
                self._await_checkpoint(job, now)

    def _bind(self, pod: Pod) -> None:
        self.engine.put(pod)
        self._count(pod, 1)

    def _unbind(self, pod: Pod) -> None:
        self.engine.remove(pod)
        self._count(pod, -1)

    def _count(self, pod: Pod, sign: int) -> None:
        if not is_tied_to_node(pod):
            self.pod_counts[self.cluster.nodes.names.ids[pod.node]] += sign
