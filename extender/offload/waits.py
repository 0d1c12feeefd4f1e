"""Waiting for the bindings of assumed pods, where the answer for the next pod depends on them."""

from collections.abc import Callable
from functools import partial

from prometheus_client import Counter

from extender.cache.cluster import Cluster
from extender.kube.pod import Pod
from extender.offload.assumed import AssumedPod, AssumedPods
from extender.offload.conflicts import MAX_WAIT, Conflict, conflicts_of, reliance_of
from extender.sources.clock import Clock, Deadline, wait_for_cache
from scoring.arrays import Bools, Ints


class BindingWaits:
    """`waited` counts the seconds."""

    def __init__(self, cluster: Cluster, clock: Clock, assumed: AssumedPods, waited: Counter) -> None:
        self._cluster = cluster
        self._now = clock.monotonic
        self._assumed = assumed
        self._waited = waited

    async def for_conflicts(self, pod: Pod, deadline: Deadline) -> list[Conflict]:
        """Wait while a conflict is worth it. Return those that then still bar the pod from every node."""
        while True:
            conflicts = conflicts_of(self._cluster, self._assumed, pod)
            awaited = max(conflicts, key=lambda each: each.wait_until, default=None)
            if awaited is None or self._now() >= awaited.wait_until or deadline.has_passed():
                return [each for each in conflicts if each.bars]
            is_known = partial(self._is_known, awaited.assumed)
            await self._wait(is_known, deadline.no_later_than(awaited.wait_until))

    async def for_required_pods(self, pod: Pod, rows: Callable[[], Ints], deadline: Deadline) -> Bools:
        """Wait while only assumed pods meet the pod's required affinity. Mark the nodes where that lasts.

        `rows` looks the nodes up. It is called again after each wait, in which rows can be reused.
        """
        while True:
            reliance = reliance_of(self._cluster, self._assumed, pod, rows(), self._now())
            if reliance.awaited is None or deadline.has_passed():
                return reliance.nodes
            is_over = partial(self._is_over, reliance.awaited)
            await self._wait(is_over, deadline.no_later_than(reliance.awaited.since + MAX_WAIT))

    def is_barred(self, pod: Pod) -> bool:
        """Pods that were assumed under 2 s ago do not count: they will be bound before this one's retry."""
        conflicts = conflicts_of(self._cluster, self._assumed, pod)
        return any(each.bars and self._now() >= each.wait_until for each in conflicts)

    async def _wait(self, condition: Callable[[], bool], deadline: Deadline) -> None:
        started = self._now()
        await wait_for_cache(self._cluster, condition, deadline)
        self._waited.inc(self._now() - started)

    def _is_over(self, assumed: AssumedPod) -> bool:
        return not self._cluster.is_assumed(assumed.pod.uid)

    def _is_known(self, assumed: AssumedPod) -> bool:
        return not self._assumed.is_unknown(assumed)
