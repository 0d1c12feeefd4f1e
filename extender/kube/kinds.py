"""The table of watched kinds. The watch, the cache, snapshots, metrics and doctor all go by it."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Annotated, Any, Literal, NamedTuple

from pydantic import AfterValidator, TypeAdapter

from extender.kube import selecting, storage
from extender.kube.budget import (
    Budget,
    BudgetSchema,
    UnreadableBudgetSchema,
    read_budget,
    read_unreadable_budget,
)
from extender.kube.groups import built_in_groups
from extender.kube.namespace import Namespace, NamespaceSchema, read_namespace
from extender.kube.node import Node, NodeSchema, read_node
from extender.kube.owner import GroupKind, Owner
from extender.kube.pod import (
    Pod,
    PodSchema,
    UnreadablePodSchema,
    read_pod,
    read_unreadable_pod,
    with_constraints,
)
from extender.kube.pod_group import PodGroup, PodGroupKind, PodGroupSchema, read_pod_group
from extender.kube.schema import InputError, validate

Kind = Literal[
    "Node",
    "Pod",
    "Namespace",
    "PodDisruptionBudget",
    "PersistentVolumeClaim",
    "PersistentVolume",
    "StorageClass",
    "CSINode",
    "CSIDriver",
    "VolumeAttachment",
    "Service",
    "ReplicationController",
    "ReplicaSet",
    "StatefulSet",
    PodGroupKind,
]
AnyKind = Kind | GroupKind  # a row of the table, or a kind of owner that a policy names
Record = Node | Pod | Namespace | Budget | storage.Record | selecting.Selecting | PodGroup | Owner


class Resource(NamedTuple):
    """Where the API server serves a kind, and which of its objects are wanted."""

    api_version: str
    plural: str
    field_selector: str = ""


class Reader(NamedTuple):
    """The fields that are read of an object, and what turns them into a record."""

    schema: type
    adapter: TypeAdapter[Record]


class WatchedKind(NamedTuple):
    """How to fetch the objects of one kind, and how to turn each into a record."""

    record: type[Record]
    reader: Reader
    api_version: str
    resource: str  # the plural, as in URLs and roles
    namespaced: bool = False
    optional: bool = False  # the server is ready without it, if the cluster lacks it or RBAC denies it
    field_selector: str = ""
    salvage: Reader | None = None  # reads a cautious record of an object that `reader` refuses
    on_demand: bool = False  # it is watched only once it is needed, and the server is ready without it

    @property
    def served_at(self) -> Resource:
        return Resource(self.api_version, self.resource, self.field_selector)


def reader(schema: type, to_record: Callable[[Any], Record]) -> Reader:
    as_record: Any = Annotated[schema, AfterValidator(to_record)]
    return Reader(schema, TypeAdapter(as_record))


def _storage(record: type[Record], reads: Reader, resource: str) -> WatchedKind:
    return WatchedKind(record, reads, "storage.k8s.io/v1", resource, optional=True)


def _selecting(record: type[selecting.Selecting], api_version: str, resource: str) -> WatchedKind:
    if api_version == "v1":
        reads = reader(selecting.LabelsSchema, partial(selecting.read_labels, record))
    else:
        reads = reader(selecting.SelectorSchema, partial(selecting.read_selector, record))
    return WatchedKind(record, reads, api_version, resource, namespaced=True, optional=True, on_demand=True)


def _pod_group(kind: PodGroupKind, api_version: str, resource: str = "podgroups") -> dict[Kind, WatchedKind]:
    reads = reader(PodGroupSchema, partial(read_pod_group, kind))
    row = WatchedKind(PodGroup, reads, api_version, resource, namespaced=True, optional=True, on_demand=True)
    return {kind: row}


_UNFINISHED = "status.phase!=Succeeded,status.phase!=Failed"  # the scheduler's own selector

KINDS: dict[Kind, WatchedKind] = {
    "Node": WatchedKind(Node, reader(NodeSchema, read_node), "v1", "nodes"),
    "Pod": WatchedKind(
        Pod,
        reader(PodSchema, read_pod),
        "v1",
        "pods",
        namespaced=True,
        field_selector=_UNFINISHED,
        salvage=reader(UnreadablePodSchema, read_unreadable_pod),
    ),
    "Namespace": WatchedKind(Namespace, reader(NamespaceSchema, read_namespace), "v1", "namespaces"),
    "PodDisruptionBudget": WatchedKind(
        Budget,
        reader(BudgetSchema, read_budget),
        "policy/v1",
        "poddisruptionbudgets",
        namespaced=True,
        salvage=reader(UnreadableBudgetSchema, read_unreadable_budget),
    ),
    "PersistentVolumeClaim": WatchedKind(
        storage.Claim,
        reader(storage.ClaimSchema, storage.read_claim),
        "v1",
        "persistentvolumeclaims",
        namespaced=True,
        optional=True,
    ),
    "PersistentVolume": WatchedKind(
        storage.Volume,
        reader(storage.PersistentVolumeSchema, storage.read_volume),
        "v1",
        "persistentvolumes",
        optional=True,
    ),
    "StorageClass": _storage(
        storage.StorageClass, reader(storage.StorageClassSchema, storage.read_storage_class), "storageclasses"
    ),
    "CSINode": _storage(storage.CsiNode, reader(storage.CsiSchema, storage.read_csi_node), "csinodes"),
    "CSIDriver": _storage(
        storage.CsiDriver, reader(storage.CsiSchema, storage.read_csi_driver), "csidrivers"
    ),
    "VolumeAttachment": _storage(
        storage.Attachment, reader(storage.CsiSchema, storage.read_attachment), "volumeattachments"
    ),
    "Service": _selecting(selecting.Service, "v1", "services"),
    "ReplicationController": _selecting(selecting.ReplicationController, "v1", "replicationcontrollers"),
    "ReplicaSet": _selecting(selecting.ReplicaSet, "apps/v1", "replicasets"),
    "StatefulSet": _selecting(selecting.StatefulSet, "apps/v1", "statefulsets"),
    **_pod_group("PodGroup.scheduling.x-k8s.io", "scheduling.x-k8s.io/v1alpha1"),
    **_pod_group("PodGroup.scheduling.volcano.sh", "scheduling.volcano.sh/v1beta1"),
    **_pod_group("Workload.scheduling.k8s.io", "scheduling.k8s.io/v1alpha1", "workloads"),
    **_pod_group("PodGroup.v1alpha2.scheduling.k8s.io", "scheduling.k8s.io/v1alpha2"),
    **_pod_group("PodGroup.v1beta1.scheduling.k8s.io", "scheduling.k8s.io/v1beta1"),
}
ON_DEMAND = frozenset(kind for kind, watched in KINDS.items() if watched.on_demand)
POD_GROUPS = frozenset(kind for kind, watched in KINDS.items() if watched.record is PodGroup)
FOR_SCORING = ON_DEMAND - POD_GROUPS


def kind_of(name: str, api_version: object) -> Kind | None:
    """Find a kind, spelt in any letter case. Knative's Service and Kruise's StatefulSet are other kinds."""
    for each in POD_GROUPS:
        if KINDS[each].api_version == api_version and each.lower().startswith(f"{name.lower()}."):
            return each
    kind = next((each for each in KINDS if each.lower() == name.lower()), None)
    group = str(api_version or "").rpartition("/")[0].lower()
    is_custom = kind and "." in group and group != KINDS[kind].api_version.rpartition("/")[0]
    return None if is_custom else kind


def read(kind: Kind, raw: object, where: str = "") -> Record:
    """Turn an object's JSON into its record. Raises InputError, naming the field after `where`."""
    record = validate(KINDS[kind].reader.adapter, raw, where)
    if isinstance(record, Pod) and _needs_constraints(record):
        with suppress(InputError):  # the verbs refuse such a pod too, so it has no need of them
            return with_constraints(record, raw, where)
    return record


def _needs_constraints(pod: Pod) -> bool:
    """True for a pod that waits, and for a gang's member, which is planned for before it is tried."""
    return not pod.node and bool(pod.failure or pod.nominated_node or built_in_groups(pod))


def read_cautiously(kind: Kind, raw: object) -> Record | None:
    """As `read`, but an object that it refuses gives the kind's salvaged record, or None."""
    for each in filter(None, (KINDS[kind].reader, KINDS[kind].salvage)):
        with suppress(InputError):
            return validate(each.adapter, raw)
    return None
