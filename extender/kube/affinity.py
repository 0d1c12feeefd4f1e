"""Pod affinity and anti-affinity terms.

matchLabelKeys and mismatchLabelKeys are not read: the API server folds them into the selector at creation.
"""

from typing import Annotated, NamedTuple, Required

from pydantic import Field
from typing_extensions import TypedDict

from extender.kube.schema import Labels, List, Name
from extender.kube.selectors import Selector, SelectorField, matches, or_nothing

# InterPodAffinity's default hardPodAffinityWeight: how much a required term attracts other pods.
HARD_AFFINITY_WEIGHT = 1


class Term(NamedTuple):
    """One pod affinity or anti-affinity term, with its namespaces filled in."""

    selector: Selector
    namespaces: frozenset[str]
    namespace_selector: Selector | None  # adds to `namespaces`
    topology_key: str
    weight: int  # in scoring; negative for preferred anti-affinity, 0 for required anti-affinity

    def matches(self, labels: Labels, namespace: str, namespace_labels: Labels) -> bool:
        return (
            namespace in self.namespaces
            or (self.namespace_selector is not None and matches(self.namespace_selector, namespace_labels))
        ) and matches(self.selector, labels)


class Affinity(NamedTuple):
    """All of a pod's inter-pod affinity terms."""

    required: tuple[Term, ...] = ()
    required_anti: tuple[Term, ...] = ()
    preferred: tuple[Term, ...] = ()  # affinity and anti-affinity


NO_AFFINITY = Affinity()


class _Term(TypedDict, total=False):
    labelSelector: SelectorField | None
    namespaces: List[str] | None
    namespaceSelector: SelectorField | None
    topologyKey: Required[Name]


class _WeightedTerm(TypedDict):
    weight: Annotated[int, Field(ge=1, le=100)]
    podAffinityTerm: _Term


class _Terms(TypedDict, total=False):
    requiredDuringSchedulingIgnoredDuringExecution: List[_Term] | None
    preferredDuringSchedulingIgnoredDuringExecution: List[_WeightedTerm] | None


class AffinitySchema(TypedDict, total=False):
    """The fields of a pod's spec.affinity that concern other pods."""

    podAffinity: _Terms | None
    podAntiAffinity: _Terms | None


def read_affinity(affinity: AffinitySchema | None, own_namespace: str) -> Affinity:
    if not affinity:
        return NO_AFFINITY

    def read(term: _Term, weight: int) -> Term:
        namespace_selector = term.get("namespaceSelector")
        namespaces = term.get("namespaces") or ([own_namespace] if namespace_selector is None else [])
        selector = or_nothing(term.get("labelSelector"))
        return Term(selector, frozenset(namespaces), namespace_selector, term["topologyKey"], weight)

    def required(terms: _Terms, weight: int) -> tuple[Term, ...]:
        listed = terms.get("requiredDuringSchedulingIgnoredDuringExecution") or ()
        return tuple(read(t, weight) for t in listed)

    def preferred(terms: _Terms, sign: int) -> tuple[Term, ...]:
        weighted = terms.get("preferredDuringSchedulingIgnoredDuringExecution") or ()
        return tuple(read(t["podAffinityTerm"], sign * t["weight"]) for t in weighted)

    near, apart = affinity.get("podAffinity") or {}, affinity.get("podAntiAffinity") or {}
    weighted = preferred(near, 1) + preferred(apart, -1)
    return Affinity(required(near, HARD_AFFINITY_WEIGHT), required(apart, 0), weighted)
