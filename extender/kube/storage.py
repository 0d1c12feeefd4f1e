"""The records of the storage kinds: claims, volumes, classes, and what CSI drivers publish."""

from typing import NamedTuple, Required

from typing_extensions import TypedDict

from extender.kube.node import Node
from extender.kube.placement import NodeSelector, NodeTerm
from extender.kube.pod_volumes import IN_TREE, DiskSources, disks_of
from extender.kube.schema import Int32, Labels, List, NamedMetadata

SELECTED_NODE = "volume.kubernetes.io/selected-node"
BETA_CLASS = "volume.beta.kubernetes.io/storage-class"  # it wins over the field
# The labels that VolumeZone compares, each with the node label that may stand in for it.
ZONE_LABELS = {
    "failure-domain.beta.kubernetes.io/zone": "topology.kubernetes.io/zone",
    "failure-domain.beta.kubernetes.io/region": "topology.kubernetes.io/region",
    "topology.kubernetes.io/zone": "topology.kubernetes.io/zone",
    "topology.kubernetes.io/region": "topology.kubernetes.io/region",
}
_DRIVERS = {each.provisioner: each.driver for each in IN_TREE.values()}


class Claim(NamedTuple):
    """A PersistentVolumeClaim."""

    key: str  # namespace/name
    volume: str  # empty while it is unbound
    storage_class: str
    selected_node: str  # where the scheduler placed its first pod. It stays after the claim is bound
    one_pod: bool  # ReadWriteOncePod


class Volume(NamedTuple):
    """A PersistentVolume."""

    key: str
    driver: str  # empty if no attach limit counts it
    handle: str
    terms: list[NodeTerm] | None  # of its required node affinity
    zones: Labels
    in_tree: bool = False


class StorageClass(NamedTuple):
    """Where volumes of a class can be provisioned."""

    key: str
    driver: str  # empty if it has no provisioner
    waits: bool  # for its first consumer
    terms: list[NodeTerm] | None  # its allowed topologies


class CsiNode(NamedTuple):
    """How many volumes of each driver a node can attach. A driver that is not listed has no limit."""

    key: str
    limits: dict[str, int]


class CsiDriver(NamedTuple):
    """Which checks the scheduler makes for a driver. Neither is modelled."""

    key: str
    checks_capacity: bool
    must_be_on_node: bool  # from 1.37


class Attachment(NamedTuple):
    """A VolumeAttachment."""

    key: str
    node: str
    volume: str


Record = Claim | Volume | StorageClass | CsiNode | CsiDriver | Attachment


def in_zones(zones: Labels, node: Node) -> bool:
    """A node with no such label at all passes. A volume in several zones has them joined by `__`."""
    labels = dict(node.labels)
    return labels.keys().isdisjoint(ZONE_LABELS) or all(
        labels.get(key, labels.get(ZONE_LABELS[key])) in value.split("__") for key, value in zones
    )


class _ClaimSpec(TypedDict, total=False):
    volumeName: str | None
    storageClassName: str | None
    accessModes: List[str] | None


class ClaimSchema(TypedDict, total=False):
    """The fields that we read from a PersistentVolumeClaim's JSON."""

    metadata: Required[NamedMetadata]
    spec: _ClaimSpec | None


def read_claim(claim: ClaimSchema) -> Claim:
    metadata, spec = claim["metadata"], claim.get("spec") or {}
    annotations = dict(metadata.get("annotations") or ())
    return Claim(
        f"{metadata.get('namespace') or 'default'}/{metadata['name']}",
        spec.get("volumeName") or "",
        annotations.get(BETA_CLASS, spec.get("storageClassName") or ""),
        annotations.get(SELECTED_NODE, ""),
        "ReadWriteOncePod" in (spec.get("accessModes") or ()),
    )


class _Csi(TypedDict):
    driver: str
    volumeHandle: str


class _VolumeAffinity(TypedDict, total=False):
    required: NodeSelector | None


class _VolumeSpec(DiskSources, total=False):
    csi: _Csi | None
    nodeAffinity: _VolumeAffinity | None


class PersistentVolumeSchema(TypedDict, total=False):
    """The fields that we read from a PersistentVolume's JSON."""

    metadata: Required[NamedMetadata]
    spec: _VolumeSpec | None


def read_volume(volume: PersistentVolumeSchema) -> Volume:
    metadata, spec = volume["metadata"], volume.get("spec") or {}
    in_tree = ((IN_TREE[disk.kind].driver, disk.id) for disk in disks_of(spec) if disk.kind in IN_TREE)
    driver, handle = (
        (csi["driver"], csi["volumeHandle"]) if (csi := spec.get("csi")) else next(in_tree, ("", ""))
    )
    required = (spec.get("nodeAffinity") or {}).get("required")
    terms = None if required is None else required.get("nodeSelectorTerms") or []
    zones = tuple(label for label in metadata.get("labels") or () if label[0] in ZONE_LABELS)
    return Volume(metadata["name"] or "", driver, handle, terms, zones, in_tree=not csi)


class _Requirement(TypedDict):
    key: str
    values: List[str]


class _Topology(TypedDict, total=False):
    matchLabelExpressions: List[_Requirement] | None


class StorageClassSchema(TypedDict, total=False):
    """The fields that we read from a StorageClass's JSON."""

    metadata: Required[NamedMetadata]
    provisioner: str | None
    volumeBindingMode: str | None
    allowedTopologies: List[_Topology] | None


def read_storage_class(raw: StorageClassSchema) -> StorageClass:
    provisioner = raw.get("provisioner") or ""
    terms: list[NodeTerm] = [
        {
            "matchExpressions": [
                {"key": each["key"], "operator": "In", "values": each["values"]}
                for each in topology.get("matchLabelExpressions") or ()
            ]
        }
        for topology in raw.get("allowedTopologies") or ()
    ]
    return StorageClass(
        raw["metadata"]["name"] or "",
        "" if provisioner == "kubernetes.io/no-provisioner" else _DRIVERS.get(provisioner, provisioner),
        raw.get("volumeBindingMode") == "WaitForFirstConsumer",
        terms or None,
    )


class _Allocatable(TypedDict, total=False):
    count: Int32 | None


class _NodeDriver(TypedDict, total=False):
    name: Required[str]
    allocatable: _Allocatable | None


class _PersistentSource(TypedDict, total=False):
    persistentVolumeName: str | None


class _CsiSpec(TypedDict, total=False):
    drivers: List[_NodeDriver] | None
    storageCapacity: bool | None
    preventPodSchedulingIfMissing: bool | None
    nodeName: str | None
    source: _PersistentSource | None


class CsiSchema(TypedDict, total=False):
    """The fields that we read from a CSINode, a CSIDriver or a VolumeAttachment."""

    metadata: Required[NamedMetadata]
    spec: _CsiSpec | None


def read_csi_node(raw: CsiSchema) -> CsiNode:
    drivers = (raw.get("spec") or {}).get("drivers") or ()
    counts = ((each["name"], (each.get("allocatable") or {}).get("count")) for each in drivers)
    return CsiNode(raw["metadata"]["name"] or "", {name: n for name, n in counts if n is not None})


def read_csi_driver(raw: CsiSchema) -> CsiDriver:
    spec = raw.get("spec") or {}
    return CsiDriver(
        raw["metadata"]["name"] or "",
        checks_capacity=bool(spec.get("storageCapacity")),
        must_be_on_node=bool(spec.get("preventPodSchedulingIfMissing")),
    )


def read_attachment(raw: CsiSchema) -> Attachment:
    spec = raw.get("spec") or {}
    volume = (spec.get("source") or {}).get("persistentVolumeName") or ""
    return Attachment(raw["metadata"]["name"] or "", spec.get("nodeName") or "", volume)
