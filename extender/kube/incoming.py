"""Reading the pod of a filter, prioritize or preempt call."""

from typing import Annotated, Literal, NamedTuple, Required, cast

from pydantic import Field, TypeAdapter
from typing_extensions import TypedDict

from extender.kube.kinds import read
from extender.kube.placement import Placement, PlacementSpec, read_placement
from extender.kube.pod import Pod
from extender.kube.schema import InputError, Int32, List, Name, validate
from extender.kube.selectors import NOTHING, Requirement, Selector, SelectorField, matches

# Only the pod being scheduled has limits: a running pod must not escape preemption by being unreadable.
MAX_TERMS = 1000
# Each of these costs a column for every pod on every offered node.
MAX_RESOURCES = 64
MAX_SPREAD_CONSTRAINTS = 64


class Spread(NamedTuple):
    """A topology spread constraint."""

    selector: Selector
    topology_key: str
    max_skew: int
    min_domains: int
    honors_node_affinity: bool
    honors_taints: bool

    def counts(self, other: Pod, namespace: str) -> bool:
        return other.namespace == namespace and matches(self.selector, other.labels)


class Incoming(NamedTuple):
    """The pod being scheduled, with the constraints that a bound pod's record leaves out."""

    pod: Pod
    may_preempt: bool
    placement: Placement
    spread: tuple[Spread, ...]  # DoNotSchedule
    soft_spread: tuple[Spread, ...] = ()  # ScheduleAnyway


_Policy = Literal["Honor", "Ignore"]


class _Constraint(TypedDict, total=False):
    maxSkew: Required[Annotated[Int32, Field(ge=1)]]
    topologyKey: Required[Name]
    whenUnsatisfiable: Required[Literal["DoNotSchedule", "ScheduleAnyway"]]
    labelSelector: SelectorField | None
    matchLabelKeys: List[str] | None
    minDomains: Int32 | None
    nodeAffinityPolicy: _Policy | None
    nodeTaintsPolicy: _Policy | None


class _Spec(PlacementSpec, total=False):
    preemptionPolicy: Literal["PreemptLowerPriority", "Never"] | None
    topologySpreadConstraints: Annotated[List[_Constraint], Field(max_length=MAX_SPREAD_CONSTRAINTS)] | None


class _Unbound(TypedDict, total=False):
    spec: _Spec | None


_UNBOUND = TypeAdapter(_Unbound)


def read_incoming(raw: object, where: str = "Pod") -> Incoming:
    pod = cast(Pod, read("Pod", raw, where))
    if sum(map(len, pod.affinity)) > MAX_TERMS:
        raise InputError(f"{where}.spec.affinity: has more than {MAX_TERMS} terms")
    if len(pod.requests) > MAX_RESOURCES:
        raise InputError(f"{where}.spec: requests more than {MAX_RESOURCES} kinds of resource")
    spec = validate(_UNBOUND, raw, where).get("spec") or {}
    hard: list[Spread] = []
    soft: list[Spread] = []
    for constraint in spec.get("topologySpreadConstraints") or ():
        target = hard if constraint["whenUnsatisfiable"] == "DoNotSchedule" else soft
        target.append(_read_spread(constraint, pod))
    may_preempt = spec.get("preemptionPolicy") != "Never"
    return Incoming(pod, may_preempt, read_placement(spec), tuple(hard), tuple(soft))


def _read_spread(constraint: _Constraint, pod: Pod) -> Spread:
    selector, own_keys = constraint.get("labelSelector"), set(constraint.get("matchLabelKeys") or ())
    own = tuple(Requirement(key, frozenset([value])) for key, value in pod.labels if key in own_keys)
    return Spread(
        NOTHING if selector is None else selector + own,
        constraint["topologyKey"],
        constraint["maxSkew"],
        constraint.get("minDomains") or 1,
        honors_node_affinity=constraint.get("nodeAffinityPolicy") != "Ignore",
        honors_taints=constraint.get("nodeTaintsPolicy") == "Honor",
    )
