"""How pods say that they run together: as a gang, or under a pod that the others depend on."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from extender.kube.owner import GroupKind
from extender.kube.pod import Pod

KUEUE_SERVING = "kueue.x-k8s.io/pod-group-serving"
LEADER_WORKER_SET = "leaderworkerset.sigs.k8s.io/name"
LEADER_WORKER_GROUP = "leaderworkerset.sigs.k8s.io/group-key"  # one leader and its workers
LEADER_WORKER_SIZE = "leaderworkerset.sigs.k8s.io/size"  # pods in each group
COSCHEDULING = "scheduling.x-k8s.io/pod-group"
VOLCANO = ("scheduling.k8s.io/group-name", "scheduling.volcano.sh/group-name")
# These only ask a scheduler to start pods together. Volcano, KAI and Kueue put them on any workload.
_SCHEDULERS_KEYS = (
    COSCHEDULING,
    "pod-group.scheduling.sigs.k8s.io/name",  # its older label
    *VOLCANO,
    "gang.scheduling.koordinator.sh/name",
    "pod-group-name",  # KAI
    "kueue.x-k8s.io/pod-group-name",
)
_CONTROLLERS_KEYS = (
    "jobset.sigs.k8s.io/jobset-name",
    "training.kubeflow.org/job-name",
    LEADER_WORKER_GROUP,
)
GANG_KEYS = (*_SCHEDULERS_KEYS, *_CONTROLLERS_KEYS)
# With these a pod states how many members its gang needs.
MINIMUM_KEYS = (
    "kueue.x-k8s.io/pod-group-total-count",
    "gang.scheduling.koordinator.sh/min-available",
    "pod-group.scheduling.sigs.k8s.io/min-available",
    "scheduling.volcano.sh/group-min-member",
    LEADER_WORKER_SIZE,
)
_POD = GroupKind("", "pod")
OWNED_BY = "ownerReferences"  # in place of a key, for the pods that one pod owns. The value is its UID


class _Framework(NamedTuple):
    """The labels of a framework whose workers come and go, and all depend on one pod."""

    group_key: str
    role_key: str
    leader_role: str


_FRAMEWORKS = (
    _Framework("ray.io/cluster", "ray.io/node-type", "head"),
    _Framework("spark-app-selector", "spark-role", "driver"),
)
FRAMEWORK_KEYS = tuple(key for each in _FRAMEWORKS for key in (each.group_key, each.role_key))


class Group(NamedTuple):
    """The pods of a namespace that have this value for this key."""

    namespace: str
    key: str
    value: str

    @property
    def full_name(self) -> str:
        return f"{self.namespace}/{self.value}"


def values_of(pod: Pod) -> dict[str, str]:
    """Return the pod's labels and annotations, since projects differ in which they use."""
    return dict(pod.annotations + pod.labels)


def gang_of(pod: Pod, values: Mapping[str, str], more_keys: Iterable[str]) -> Group | None:
    """Return the pods that stop with this one. more_keys come before the built-in ones."""
    # A service's replica, an executor and a Ray worker each run alone, however they were started.
    runs_alone = pod.serves or values.get(KUEUE_SERVING) == "true" or _framework_of(values) is not None
    if runs_alone:
        return _first_group(pod, values, (*more_keys, *_CONTROLLERS_KEYS))
    return _first_group(pod, values, more_keys) or named_group(pod, values)


def named_group(pod: Pod, values: Mapping[str, str]) -> Group | None:
    """Return the pods that are to start with this one, by a built-in key, even if each then runs alone."""
    # Only the PodGroup says whether it is a gang. In doubt it is one.
    by_spec = Group(pod.namespace, "", pod.pod_group) if pod.pod_group else None
    return _first_group(pod, values, GANG_KEYS) or by_spec


def built_in_groups(pod: Pod) -> list[Group]:
    """Return each group that a built-in key puts the pod in. A policy decides which of them counts."""
    values = values_of(pod)
    groups = [Group(pod.namespace, key, values[key]) for key in values.keys() & GANG_KEYS]
    return [*groups, Group(pod.namespace, "", pod.pod_group)] if pod.pod_group else groups


def stated_minimum(values: Mapping[str, str]) -> int | None:
    return next(filter(None, (whole_number(values.get(key, "").strip()) for key in MINIMUM_KEYS)), None)


def whole_number(text: str) -> int:
    """Return 0 for a text that is none."""
    return int(text) if text.isdecimal() and len(text) < 10 else 0


def _first_group(pod: Pod, values: Mapping[str, str], keys: Iterable[str]) -> Group | None:
    for key in keys:
        if values.get(key):
            return Group(pod.namespace, key, values[key])
    return None


def _framework_of(values: Mapping[str, str]) -> _Framework | None:
    for each in _FRAMEWORKS:
        if values.get(each.group_key):
            return each
    return None


def led_by(pod: Pod, values: Mapping[str, str]) -> Group | None:
    """Return the group that depends on this pod, by its labels."""
    framework = _framework_of(values)
    if framework and values.get(framework.role_key) == framework.leader_role:
        return Group(pod.namespace, framework.group_key, values[framework.group_key])
    return None


def leader_of(pod: Pod, values: Mapping[str, str]) -> Group | None:
    """Return the group whose leader this pod depends on."""
    framework = _framework_of(values)
    if framework and values.get(framework.role_key) == framework.leader_role:
        return None  # a driver can be owned by the pod that submitted it, and runs on without that
    for reference in pod.owner_references:
        if reference.kind == _POD:
            return Group(pod.namespace, OWNED_BY, reference.uid)
    return Group(pod.namespace, framework.group_key, values[framework.group_key]) if framework else None
