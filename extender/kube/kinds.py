"""The table of watched kinds. The watch, the cache, snapshots, metrics and doctor all go by it."""

from collections.abc import Callable
from typing import Annotated, Any, Literal, NamedTuple

from pydantic import AfterValidator, TypeAdapter

from extender.kube.budget import Budget, BudgetSchema, read_budget
from extender.kube.namespace import Namespace, NamespaceSchema, read_namespace
from extender.kube.node import Node, NodeSchema, read_node
from extender.kube.pod import Pod, PodSchema, UnreadablePodSchema, read_pod, read_unreadable_pod
from extender.kube.schema import validate

Kind = Literal["Node", "Pod", "Namespace", "PodDisruptionBudget"]
Record = Node | Pod | Namespace | Budget


class WatchedKind(NamedTuple):
    """How to fetch the objects of one kind, and how to turn each into a record."""

    record: type[Record]
    reader: TypeAdapter[Record]
    api_version: str
    resource: str  # the plural, as in URLs and roles
    namespaced: bool = False
    optional: bool = False  # the server is ready without it, if the cluster lacks it or RBAC denies it
    field_selector: str = ""


def reader(schema: type, to_record: Callable[[Any], Record]) -> TypeAdapter[Record]:
    as_record: Any = Annotated[schema, AfterValidator(to_record)]
    return TypeAdapter(as_record)


_UNFINISHED = "status.phase!=Succeeded,status.phase!=Failed"  # the scheduler's own selector
_UNREADABLE_POD = reader(UnreadablePodSchema, read_unreadable_pod)

KINDS: dict[Kind, WatchedKind] = {
    "Node": WatchedKind(Node, reader(NodeSchema, read_node), "v1", "nodes"),
    "Pod": WatchedKind(
        Pod, reader(PodSchema, read_pod), "v1", "pods", namespaced=True, field_selector=_UNFINISHED
    ),
    "Namespace": WatchedKind(Namespace, reader(NamespaceSchema, read_namespace), "v1", "namespaces"),
    "PodDisruptionBudget": WatchedKind(
        Budget, reader(BudgetSchema, read_budget), "policy/v1", "poddisruptionbudgets", namespaced=True
    ),
}


def read(kind: Kind, raw: object, where: str = "") -> Record:
    """Turn an object's JSON into its record. Raises InputError, naming the field after `where`."""
    return validate(KINDS[kind].reader, raw, where)


def salvage_pod(raw: object) -> Record:
    """Read the name, labels and node of a pod that `read` refuses. Raises InputError if even that fails."""
    return validate(_UNREADABLE_POD, raw)
