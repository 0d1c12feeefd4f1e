"""PodGroups: the objects in which gang schedulers' users state how many pods a gang needs."""

from collections.abc import Iterator, Mapping
from typing import Literal, NamedTuple, Required

from typing_extensions import TypedDict

from extender.kube.groups import COSCHEDULING, VOLCANO
from extender.kube.pod import Pod
from extender.kube.schema import Int32, List, NamedMetadata

# As kubectl takes them. Several projects have a kind of this name, and upstream's changes its version.
PodGroupKind = Literal[
    "PodGroup.scheduling.x-k8s.io",
    "PodGroup.scheduling.volcano.sh",
    "Workload.scheduling.k8s.io",  # 1.35
    "PodGroup.v1alpha2.scheduling.k8s.io",  # 1.36
    "PodGroup.v1beta1.scheduling.k8s.io",  # 1.37
]
_WHOLE = ""  # in place of a part's name, for an object that has only one group


class PodGroup(NamedTuple):
    """The minimum sizes that one object states."""

    kind: PodGroupKind
    namespace: str
    name: str
    minimums: tuple[tuple[str, int], ...]  # by the name of each part that is a gang

    @property
    def key(self) -> str:
        return f"{self.namespace}/{self.name}"


class Reference(NamedTuple):
    """Where a pod's minimum may be stated."""

    kind: PodGroupKind
    key: str
    part: str = _WHOLE


class _Gang(TypedDict, total=False):
    minCount: Int32 | None


class _Policy(TypedDict, total=False):
    gang: _Gang | None


class _Part(TypedDict, total=False):
    name: str | None
    policy: _Policy | None


class _Spec(TypedDict, total=False):
    minMember: Int32 | None
    schedulingPolicy: _Policy | None
    podGroups: List[_Part] | None


class PodGroupSchema(TypedDict, total=False):
    """The fields that are read of any of these kinds."""

    metadata: Required[NamedMetadata]
    spec: _Spec | None


def read_pod_group(kind: PodGroupKind, raw: PodGroupSchema) -> PodGroup:
    spec = raw.get("spec") or {}
    stated = {each.get("name") or "": _min_count(each.get("policy")) for each in spec.get("podGroups") or ()}
    stated[_WHOLE] = spec.get("minMember") or _min_count(spec.get("schedulingPolicy"))
    minimums = tuple((part, count) for part, count in stated.items() if count > 0)
    metadata = raw["metadata"]
    return PodGroup(kind, metadata.get("namespace") or "default", metadata.get("name") or "", minimums)


def _min_count(policy: _Policy | None) -> int:
    return ((policy or {}).get("gang") or {}).get("minCount") or 0


def references(pod: Pod, values: Mapping[str, str]) -> Iterator[Reference]:
    """values: the pod's labels and annotations."""
    if name := values.get(COSCHEDULING):
        yield Reference("PodGroup.scheduling.x-k8s.io", f"{pod.namespace}/{name}")
    for name in filter(None, map(values.get, VOLCANO)):
        yield Reference("PodGroup.scheduling.volcano.sh", f"{pod.namespace}/{name}")
    match pod.pod_group.split("/"):
        case [workload, part, _]:
            yield Reference("Workload.scheduling.k8s.io", f"{pod.namespace}/{workload}", part)
        case [name] if name:
            yield Reference("PodGroup.v1alpha2.scheduling.k8s.io", f"{pod.namespace}/{name}")
            yield Reference("PodGroup.v1beta1.scheduling.k8s.io", f"{pod.namespace}/{name}")
