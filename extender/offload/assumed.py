"""Assumed pods: those that offload's filter has passed, and whose binding the watch has yet to show.

The scheduler starts on the next pod at once. A pod that was given one node is in the cache, on that node.
Of any other, the node is unknown: the scheduler tells no extender which it chose.
"""

from collections.abc import Callable
from dataclasses import dataclass

from extender.cache.cluster import Cluster
from extender.cache.expected import ExpectedBinding
from extender.kube.affinity import NO_AFFINITY, Affinity
from extender.kube.pod import SCHEDULER_ERROR, Failure, Pod
from extender.kube.schema import Labels
from extender.preempt.victims.assumed import BIND_TIMEOUT

# Seconds after our answer by which the watch has shown the pod's earlier failures. It is the scheduler's
# shortest backoff, and a healthy watch trails by milliseconds.
WATCH_LAG = 1
MAX_FAILED_NODES = 16  # that are remembered for one pod


@dataclass(eq=False, slots=True)
class AssumedPod:
    """A pod that the scheduler may be binding."""

    pod: Pod
    node: str  # empty if it is unknown
    since: float  # monotonic
    failures: set[Failure | None]  # of earlier attempts
    owes_failure: bool = False  # the last attempt's has not shown, so the next to show may be that one
    recovered: bool = False  # it was pending when we started, and an earlier process may have passed it
    blocked: bool = False  # with its node unknown, it has kept some pod off every node

    @property
    def is_doubtful(self) -> bool:
        """True if its binding may have failed unseen: a failure that repeats the last one never shows."""
        return self.owes_failure or any(self.failures)


_Class = tuple[str, Labels, Affinity]


class AssumedPods:
    """Follows each assumed pod until it is bound or deleted, or this attempt to place it has failed."""

    def __init__(self, cluster: Cluster, now: Callable[[], float]) -> None:
        self.by_uid: dict[str, AssumedPod] = {}  # oldest first
        self._cluster, self._now = cluster, now
        # Those whose node is unknown, grouped so that replicas are matched once: without terms, and with.
        self._unknown: tuple[dict[_Class, dict[str, AssumedPod]], ...] = ({}, {})
        self._failed_nodes: dict[str, list[str]] = {}  # by UID
        cluster.pending_listeners.append(self._look_for_failure)

    def assume(self, pod: Pod, node: str = "") -> AssumedPod:
        self.forget(pod.uid)
        while self.by_uid and self._cluster.is_settled(oldest := next(iter(self.by_uid))):
            self.forget(oldest)
        failures = {pod.failure, self._cluster.pending.records.get(pod.uid, pod).failure}
        assumed = self.by_uid[pod.uid] = AssumedPod(pod, node, self._now(), failures)
        if node:
            self._cluster.expect(ExpectedBinding(pod, node))
        else:
            self._unknown[pod.affinity != NO_AFFINITY].setdefault(_class(pod), {})[pod.uid] = assumed
        return assumed

    def forget(self, uid: str) -> AssumedPod | None:
        assumed = self.by_uid.pop(uid, None)
        if assumed and assumed.node:
            self._cluster.forget_binding(uid)
            if not self._cluster.is_settled(uid):
                nodes = [*self._failed_nodes.get(uid, ()), assumed.node]
                self._failed_nodes[uid] = nodes[-MAX_FAILED_NODES:]
        elif assumed:
            classes, key = self._unknown[assumed.pod.affinity != NO_AFFINITY], _class(assumed.pod)
            del classes[key][uid]
            if not classes[key]:
                del classes[key]
        return assumed

    def failed_nodes(self, pod: Pod) -> list[str]:
        """Return the nodes on which the pod's binding failed. A gang's rejection is no node's fault."""
        if pod.failure and pod.failure.reason != SCHEDULER_ERROR:
            self._failed_nodes.pop(pod.uid, None)
        return self._failed_nodes.get(pod.uid, [])

    def is_unknown(self, assumed: AssumedPod) -> bool:
        """True if the pod may still be going to any node."""
        uid = assumed.pod.uid
        is_open = self.by_uid.get(uid) is assumed and not self._cluster.is_settled(uid)
        return is_open and not (assumed.node or self._claimed_node(assumed.pod))

    def newest_unknown(self, beside: Pod) -> list[AssumedPod]:
        """Return one from each group of replicas whose nodes are unknown, and that could affect this pod."""
        # Two pods with no affinity terms cannot affect each other.
        groups = [
            each for classes in self._unknown[beside.affinity == NO_AFFINITY :] for each in classes.values()
        ]
        for members in groups:
            while members and not self.is_unknown(newest := next(reversed(members.values()))):
                self._resolve(newest)
        return [next(reversed(members.values())) for members in groups if members]

    def expire(self) -> None:
        for assumed in list(self.by_uid.values()):
            if self._cluster.is_settled(assumed.pod.uid) or self._now() - assumed.since > BIND_TIMEOUT:
                self.forget(assumed.pod.uid)
        pending = self._cluster.pending.records
        self._failed_nodes = {uid: nodes for uid, nodes in self._failed_nodes.items() if uid in pending}

    def _resolve(self, assumed: AssumedPod) -> None:
        self.forget(assumed.pod.uid)
        if not self._cluster.is_settled(assumed.pod.uid):
            self.assume(assumed.pod, self._claimed_node(assumed.pod)).failures |= assumed.failures

    def _claimed_node(self, pod: Pod) -> str:
        """While a volume is provisioned, its claim names the only node that the scheduler accepts."""
        claims = self._cluster.volumes.claims_of(pod) if pod.claims else ()
        return next((each.selected_node for each in claims if each.selected_node and not each.volume), "")

    def _look_for_failure(self, pod: Pod) -> None:
        assumed = self.by_uid.get(pod.uid)
        if assumed is None or pod.failure is None or pod.failure in assumed.failures:
            return
        # After an error the scheduler backs off for a second, so an earlier one would have shown by now.
        is_late = self._now() - assumed.since > WATCH_LAG
        if (
            is_late or assumed.recovered or pod.failure.reason == SCHEDULER_ERROR
        ) and not assumed.owes_failure:
            self.forget(pod.uid)
        else:  # it may be an earlier attempt's
            assumed.failures.add(pod.failure)
            assumed.owes_failure = False


def _class(pod: Pod) -> _Class:
    return pod.namespace, pod.labels, pod.affinity
