"""The simulated cluster, and binding a job's workers on it, with evictions if they are on."""

import heapq
from collections import Counter
from collections.abc import Iterable, Mapping
from itertools import count
from typing import NamedTuple

import numpy as np

from extender.cache.cluster import Cluster
from extender.cache.shared_gpus import SharedGpus
from extender.kube.incoming import Incoming
from extender.kube.pod import Pod
from extender.model.cycle import Cycle
from extender.model.fit.filters import feasible
from extender.policy.model import DEFAULT, Policy
from extender.policy.plugins.views import tell
from extender.policy.protection_index import ProtectionIndex
from extender.tools.engine import Engine
from extender.tools.simulate.entries import Run, has_scorers
from extender.tools.simulate.job import Job, checkpointed
from extender.tools.simulate.too_large import copies_that_fit
from extender.tools.simulate.trace import Trace, is_tied_to_node, total


class Attempt(NamedTuple):
    """What trying a job's workers has changed in the cluster."""

    bound: list[Pod]
    victims: list[Job]  # all of their pods are off their nodes


class Placer:
    """Keeps the cluster in step with the jobs."""

    def __init__(self, trace: Trace, listed: Trace, policy: Policy | None, run: Run, seed: int) -> None:
        """listed: the pods before any were drawn from them. With no policy, the scheduler has no extender."""
        cluster = self.cluster = Cluster(trace.nodes)
        if trace.shares:
            cluster.shared_gpus = SharedGpus(
                cluster.nodes, ((a.incoming, a.workers) for a in listed.arrivals)
            )
        protections, random = ProtectionIndex(cluster, policy or DEFAULT), np.random.default_rng(seed)
        self.engine = Engine(
            cluster,
            protections,
            random,
            stock_scoring=not has_scorers(policy),
            with_filters=run.preemption != "stock",
        )
        self._preemption, self._all_at_once = run.preemption, run.all_at_once
        self._plugins = policy.plugins() if policy else ()
        self._suitable = Cycle(cluster, cluster.nodes.all_rows()).admitting
        self._job_of: dict[str, Job] = {}  # by the UID of each pod that has been bound
        self._checkpoints: list[tuple[float, int, int, Job]] = []  # a heap: when, a tie-break, stops, job
        self._tickets = count()
        self.pod_counts = np.zeros(len(trace.nodes), np.int64)  # by node row, less DaemonSet and static pods

    def keep(self, job: Job) -> None:
        """Add a pod that is on its node from the start."""
        self._bind(job.pod)
        self._job_of[job.pod.uid] = job

    def attempt(self, job: Job, now: float) -> Attempt:
        """Bind the workers that can be, one at a time as the scheduler does, and add them to the job."""
        attempt, missing = Attempt([], []), job.missing()
        is_hopeless = (
            self._all_at_once and self._preemption == "off" and 1 < len(missing) > self.room_for(job)
        )
        if not is_hopeless:  # which is quicker to tell than to try
            self._place(missing, attempt, now)
        if self._all_at_once and len(attempt.bound) < len(missing):
            self._undo(attempt)
        for pod in attempt.bound:
            job.bound[pod.uid] = pod
            self._job_of[pod.uid] = job
            tell(self.cluster, self._plugins, pod)
        # Scorers count a pending pod's requests in the cluster's mix, unless that is the whole list.
        if len(attempt.bound) < len(missing) and not self.cluster.shared_gpus:
            self._show_pending(job.missing())
        return attempt

    def release(self, job: Job) -> None:
        """Take all its pods out of the cluster, whether they are bound or pending."""
        for each in job.workers:
            if pod := job.bound.get(each.pod.uid):
                self._unbind(pod)
            else:
                self.cluster.remove("Pod", each.pod.uid)

    def room_for(self, job: Job, without: Iterable[Job] = ()) -> int:
        """Return how many workers like this job's the nodes could hold, by their requests."""
        free = {name: self.engine.free(name) for name, _ in job.pod.requests}
        for pod in (pod for other in without if other is not job for pod in other.bound.values()):
            for name, amount in pod.requests:
                if name in free:
                    free[name][self.cluster.nodes.names.ids[pod.node]] += amount
        fitting = copies_that_fit(job.pod.requests, free.__getitem__)[self._suitable(job.workers[0])]
        return len(job.bound) + int(np.maximum(fitting, 0).sum())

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

    def await_checkpoint(self, job: Job, now: float) -> None:
        """Note when a running job next saves its work."""
        if self._preemption == "extender" and job.arrival.checkpoint:
            due = job.last_checkpoint(now) + job.arrival.checkpoint
            heapq.heappush(self._checkpoints, (due, next(self._tickets), job.stops, job))

    def _place(self, missing: list[Incoming], attempt: Attempt, now: float) -> None:
        """The workers are alike, so once one finds no node the rest would find none."""
        while (done := len(attempt.bound)) < len(missing):
            if pod := self.engine.choose(missing[done]):
                self._start(pod, attempt, now)
                continue
            nodes = self._make_room(missing[done:], attempt, now)
            for incoming, node in zip(missing[done:], nodes, strict=False):
                # A plan goes by nodes, and may overrate what their shared devices hold.
                has_room = len(feasible(self.cluster, incoming, self.cluster.nodes.rows([node])))
                if not (has_room and (pod := self.engine.choose(incoming, node))):
                    break
                self._start(pod, attempt, now)
            if len(attempt.bound) == done:
                return

    def _make_room(self, missing: list[Incoming], attempt: Attempt, now: float) -> list[str]:
        """Evict for the first of these workers or, by the extender's plan, for all. Return their nodes."""
        pods, first = self.cluster.pods, missing[0]
        if self._preemption == "off" or not first.may_preempt:
            return []
        if not (pods.facts["priority"][pods.serials > 0] < first.pod.priority).any():
            return []
        gang = None
        if self._preemption == "extender":
            self._show_checkpoints(now, attempt)
            self._show_pending(missing)  # the extender takes a victim that it has seen go for deleted
            gang = self.engine.gang(missing) if len(missing) > 1 else None
        if gang:
            plan = self.engine.plan(gang, now)
            self._evict(plan.victims, attempt)
            return [each.pod.nominated_node for each in plan.nominees]
        decision = self.engine.make_room(first, now, self._preemption == "stock")
        self._evict(decision.victims, attempt)
        return [decision.node] if decision.node else []

    def _evict(self, victims: Iterable[Pod], attempt: Attempt) -> None:
        for victim in (each for each in victims if each.uid in self.cluster.pods.rows):
            # A PDB never gets its disruption back here. Only single pods have one, so this is not undone.
            self.engine.disrupt(victim)
            attempt.victims.append(self._job_of[victim.uid])
            self.release(attempt.victims[-1])

    def _start(self, pod: Pod, attempt: Attempt, now: float) -> None:
        attempt.bound.append(pod._replace(started=now))
        self._bind(attempt.bound[-1])

    def _undo(self, attempt: Attempt) -> None:
        while attempt.bound:
            self._unbind(attempt.bound.pop())
        while attempt.victims:
            for pod in attempt.victims.pop().bound.values():
                self._bind(pod)

    def _show_pending(self, workers: list[Incoming]) -> None:
        for each in workers:
            if each.pod.uid not in self.cluster.pending.records:
                self.cluster.put(each.pod)

    def _show_checkpoints(self, now: float, attempt: Attempt) -> None:
        """Annotate the pods, as a real job would, for the cost to see. Only a preemption looks."""
        due = []
        while not attempt.victims and self._checkpoints and self._checkpoints[0][0] <= now:
            due.append(heapq.heappop(self._checkpoints))
        for *_, stops, job in due:
            if job.stops == stops:
                for uid, pod in job.bound.items():
                    job.bound[uid] = checkpointed(pod, job.last_checkpoint(now))
                    self.cluster.put(job.bound[uid])
                self.await_checkpoint(job, now)

    def _bind(self, pod: Pod) -> None:
        self.engine.put(pod)
        self._count(pod, 1)

    def _unbind(self, pod: Pod) -> None:
        self.engine.remove(pod)
        self._count(pod, -1)

    def _count(self, pod: Pod, sign: int) -> None:
        if not is_tied_to_node(pod):
            self.pod_counts[self.cluster.nodes.names.ids[pod.node]] += sign
