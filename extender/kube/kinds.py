"""The four kinds of object that are cached, and how each is read."""

from collections.abc import Callable
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, TypeAdapter

from extender.kube.budget import Budget, BudgetSchema, read_budget
from extender.kube.namespace import Namespace, NamespaceSchema, read_namespace
from extender.kube.node import Node, NodeSchema, read_node
from extender.kube.pod import Pod, PodSchema, UnreadablePodSchema, read_pod, read_unreadable_pod
from extender.kube.schema import validate

Kind = Literal["Node", "Pod", "Namespace", "PodDisruptionBudget"]
Record = Node | Pod | Namespace | Budget


def _reader(schema: type, read: Callable[[Any], Record]) -> TypeAdapter[Record]:
    as_record: Any = Annotated[schema, AfterValidator(read)]
    return TypeAdapter(as_record)


_READERS: dict[Kind, TypeAdapter[Record]] = {
    "Node": _reader(NodeSchema, read_node),
    "Pod": _reader(PodSchema, read_pod),
    "Namespace": _reader(NamespaceSchema, read_namespace),
    "PodDisruptionBudget": _reader(BudgetSchema, read_budget),
}
_UNREADABLE_POD = _reader(UnreadablePodSchema, read_unreadable_pod)

KINDS = tuple(_READERS)


def read(kind: Kind, raw: object, where: str = "") -> Record:
    """Raises InputError, naming the field after `where`."""
    return validate(_READERS[kind], raw, where)


def salvage_pod(raw: object) -> Record:
    """What can be known of a pod that `read` refuses. Raises InputError if not even its name can."""
    return validate(_UNREADABLE_POD, raw)
