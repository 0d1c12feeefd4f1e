"""Unbound pods. Nominated ones, and ones that wait for a claim, can hold room on a node."""

from extender.kube.pod import Pod


class PendingPods:
    """The records of unbound pods, by UID."""

    def __init__(self) -> None:
        self.records: dict[str, Pod] = {}
        self.nominated: dict[str, Pod] = {}
        self.claiming: dict[str, Pod] = {}  # the scheduler may have placed them, and be waiting on a claim

    def add(self, pod: Pod) -> None:
        self.records[pod.uid] = pod
        if pod.nominated_node:
            self.nominated[pod.uid] = pod
        if pod.has_claims and not pod.gated:
            self.claiming[pod.uid] = pod

    def discard(self, uid: str) -> None:
        for pods in (self.records, self.nominated, self.claiming):
            pods.pop(uid, None)
