"""Telling which pending pods are replicas of one workload."""

from collections.abc import Hashable

from extender.kube.pod import Pod

# Controllers give each replica its own value of these.
_OWN_LABELS = {
    "statefulset.kubernetes.io/pod-name",
    "apps.kubernetes.io/pod-index",
    "batch.kubernetes.io/job-completion-index",
}


def replica_key(pod: Pod) -> Hashable:
    """Return a key that is equal for pods that the filters treat alike, their volumes aside."""
    labels = tuple(label for label in pod.labels if label[0] not in _OWN_LABELS)
    return pod.namespace, pod.priority, pod.requests, pod.ports, pod.affinity, labels, repr(pod.constraints)
