"""Unbound pods. They hold room on a node while they are nominated, and while the scheduler binds them."""

from collections import Counter

from extender.kube.groups import Group, built_in_groups
from extender.kube.pod import Pod
from extender.kube.workload import workload_of


class PendingPods:
    """The records of unbound pods, by UID."""

    def __init__(self) -> None:
        self.records: dict[str, Pod] = {}
        self.nominated: dict[str, Pod] = {}
        self.claiming: dict[str, Pod] = {}  # the scheduler may have placed them, and be waiting on a claim
        self.untried: dict[str, Pod] = {}  # with no failure yet: still in the queue, or being bound
        self.replicas: Counter[str] = Counter()  # by workload, for services
        self.by_group: dict[Group, dict[str, Pod]] = {}
        self._assumed: set[str] = set()

    def add(self, pod: Pod, *, is_assumed: bool = False) -> None:
        """An assumed pod counts on its node, so it is in `records` alone."""
        self.records[pod.uid] = pod
        if is_assumed:
            self._assumed.add(pod.uid)
            return
        if pod.nominated_node:
            self.nominated[pod.uid] = pod
        if pod.claims and not pod.gated:
            self.claiming[pod.uid] = pod
        if not (pod.failure or pod.gated):
            self.untried[pod.uid] = pod
        for group in built_in_groups(pod):
            self.by_group.setdefault(group, {})[pod.uid] = pod
        self._count(pod, 1)

    def discard(self, uid: str) -> None:
        if uid in self._assumed:
            self._assumed.remove(uid)
        elif uid in self.records:
            self._count(self.records[uid], -1)
            for group in built_in_groups(self.records[uid]):
                del self.by_group[group][uid]
                if not self.by_group[group]:
                    del self.by_group[group]
        for pods in (self.records, self.nominated, self.claiming, self.untried):
            pods.pop(uid, None)

    def _count(self, pod: Pod, sign: int) -> None:
        if pod.serves and pod.due is None:
            name = workload_of(pod)
            self.replicas[name] += sign
            if not self.replicas[name]:
                del self.replicas[name]
