"""A pod's demands of the node itself: node selector, node affinity and tolerations."""

import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, Literal, NamedTuple, Required

import orjson
from pydantic import TypeAdapter
from typing_extensions import TypedDict

from extender.kube.node import Node, Taint
from extender.kube.schema import Int32, Labels, LabelsField, List, validate

CORDON = Taint("node.kubernetes.io/unschedulable", "", "NoSchedule")
MAX_PACKED = 2**14  # bytes: room for a list of several hundred instance types
INTEGER = re.compile(r"[+-]?[0-9]{1,19}")


class Expression(TypedDict, total=False):
    """One requirement of a node selector term."""

    key: Required[str]
    operator: Required[Literal["In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt"]]
    values: List[str] | None


class NodeTerm(TypedDict, total=False):
    """A node selector term. All of its expressions must hold."""

    matchExpressions: List[Expression] | None
    matchFields: List[Expression] | None


class NodeSelector(TypedDict, total=False):
    """Terms, of which one must hold."""

    nodeSelectorTerms: List[NodeTerm] | None


class _Preference(TypedDict, total=False):
    weight: Required[Int32]
    preference: NodeTerm | None


class _NodeAffinity(TypedDict, total=False):
    preferredDuringSchedulingIgnoredDuringExecution: List[_Preference] | None
    requiredDuringSchedulingIgnoredDuringExecution: NodeSelector | None


class _Affinity(TypedDict, total=False):
    nodeAffinity: _NodeAffinity | None


class _Toleration(TypedDict, total=False):
    key: str | None
    operator: str | None
    value: str | None
    effect: str | None


class PlacementSpec(TypedDict, total=False):
    """The fields of a pod's spec that are about nodes."""

    nodeSelector: LabelsField | None
    affinity: _Affinity | None
    tolerations: List[_Toleration] | None


_SPEC = TypeAdapter(PlacementSpec)


class Placement(NamedTuple):
    """Which nodes a pod accepts and prefers, whatever else runs on them."""

    node_selector: Labels
    terms: list[NodeTerm] | None  # any one must hold; None if there is no required node affinity
    tolerations: list[_Toleration]
    preferred: list[_Preference]

    def selects(self, node: Node) -> bool:
        labels = dict(node.labels)
        return all(labels.get(key) == value for key, value in self.node_selector) and (
            self.terms is None or any_term_holds(self.terms, node)
        )

    def only_node(self) -> str:
        """Return the one node that it requires by name, as the DaemonSet controller writes it; or ""."""
        fields = [term.get("matchFields") or [] for term in self.terms or ()]
        names = {name for each in fields for field in each for name in field.get("values") or ()}
        is_pinned = len(names) == 1 and all(each and each[0]["operator"] == "In" for each in fields)
        return names.pop() if is_pinned else ""

    def tolerates(self, taints: tuple[Taint, ...]) -> bool:
        return all(any(_tolerates(each, taint) for each in self.tolerations) for taint in taints)


ANYWHERE = Placement((), None, [{"operator": "Exists"}], [])


def read_placement(spec: PlacementSpec) -> Placement:
    node_affinity = (spec.get("affinity") or {}).get("nodeAffinity") or {}
    required = node_affinity.get("requiredDuringSchedulingIgnoredDuringExecution")
    terms = None if required is None else required.get("nodeSelectorTerms") or []
    preferred = node_affinity.get("preferredDuringSchedulingIgnoredDuringExecution") or []
    return Placement(spec.get("nodeSelector") or (), terms, spec.get("tolerations") or [], preferred)


def pack(spec: Mapping[str, Any]) -> bytes:
    """Return a spec's placement as unchecked JSON, which is quick to make, and which replicas can share."""
    affinity = {"nodeAffinity": (spec.get("affinity") or {}).get("nodeAffinity")}
    fields = {key: spec.get(key) for key in ("nodeSelector", "tolerations")} | {"affinity": affinity}
    with suppress(TypeError):  # only YAML can hold what JSON cannot
        if len(packed := orjson.dumps(fields)) <= MAX_PACKED:
            return packed
    return b"null"  # which `unpack` refuses


def unpack(packed: bytes) -> Placement:
    """Raises InputError."""
    return read_placement(validate(_SPEC, orjson.loads(packed or b"{}")))


def any_term_holds(terms: list[NodeTerm], node: Node) -> bool:
    labels = dict(node.labels)
    return any(_term_holds(term, labels, node.name) for term in terms)


def _term_holds(term: NodeTerm, labels: dict[str, str], node_name: str) -> bool:
    results = [_holds(each, labels.get(each["key"])) for each in term.get("matchExpressions") or ()]
    # metadata.name is the only field that the API server accepts.
    results += [_holds(each, node_name) for each in term.get("matchFields") or ()]
    return bool(results) and all(results)


def _holds(expression: Expression, value: str | None) -> bool:
    operator, values = expression["operator"], expression.get("values") or []
    if operator in ("In", "NotIn"):
        return (value in values) == (operator == "In")
    if operator in ("Exists", "DoesNotExist"):
        return (value is not None) == (operator == "Exists")
    return len(values) == 1 and _compares(value or "", operator, values[0])


def _compares(left: str, operator: str, right: str) -> bool:
    if not (INTEGER.fullmatch(left) and INTEGER.fullmatch(right)):
        return False
    return int(left) > int(right) if operator == "Gt" else int(left) < int(right)


def _tolerates(toleration: _Toleration, taint: Taint) -> bool:
    if (toleration.get("effect") or taint.effect) != taint.effect:
        return False
    if (toleration.get("key") or taint.key) != taint.key:
        return False
    operator, value = toleration.get("operator") or "Equal", toleration.get("value") or ""
    if operator in ("Gt", "Lt"):
        return _compares(taint.value, operator, value)
    return operator == "Exists" or (operator == "Equal" and value == taint.value)
