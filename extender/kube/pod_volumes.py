"""The volumes of a pod's spec that the scheduler's filters look at."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple, cast

from typing_extensions import TypedDict

from extender.kube.schema import List, Present


class InTree(NamedTuple):
    """A kind of volume from before CSI. It counts towards the attach limit of the driver that replaced it."""

    id_field: str
    provisioner: str
    driver: str


# By the field of a volume or of a PersistentVolume's spec. The scheduler counts no azureFile or vSphere one.
IN_TREE = {
    "awsElasticBlockStore": InTree("volumeID", "kubernetes.io/aws-ebs", "ebs.csi.aws.com"),
    "azureDisk": InTree("diskURI", "kubernetes.io/azure-disk", "disk.csi.azure.com"),
    "cinder": InTree("volumeID", "kubernetes.io/cinder", "cinder.csi.openstack.org"),
    "gcePersistentDisk": InTree("pdName", "kubernetes.io/gce-pd", "pd.csi.storage.gke.io"),
    "portworxVolume": InTree("volumeID", "kubernetes.io/portworx-volume", "pxd.portworx.com"),
}
_SHARED_IF_READ_ONLY = ("gcePersistentDisk", "iscsi", "rbd")


class Disk(NamedTuple):
    """A disk that a spec names itself, without a claim."""

    kind: str  # its field
    id: str
    read_only: bool

    def conflicts(self, other: "Disk") -> bool:
        """True if two pods on one node cannot have these."""
        if (self.kind, self.id) != (other.kind, other.id):
            return False
        if self.kind in _SHARED_IF_READ_ONLY:
            return not (self.read_only and other.read_only)
        return self.kind == "awsElasticBlockStore"


class _Source(TypedDict, total=False):
    volumeID: str | None
    diskURI: str | None
    pdName: str | None
    iqn: str | None
    monitors: List[str] | None
    pool: str | None
    image: str | None
    readOnly: bool | None


class DiskSources(TypedDict, total=False):
    """The fields that name a disk, in a pod's volume and in a PersistentVolume's spec."""

    awsElasticBlockStore: _Source | None
    azureDisk: _Source | None
    cinder: _Source | None
    gcePersistentDisk: _Source | None
    iscsi: _Source | None
    portworxVolume: _Source | None
    rbd: _Source | None


class _ClaimSource(TypedDict, total=False):
    claimName: str | None


class VolumeSchema(DiskSources, total=False):
    """The fields that we read from an item of `spec.volumes`."""

    name: str | None
    persistentVolumeClaim: _ClaimSource | None
    ephemeral: _ClaimSource | None  # none of its fields is read
    emptyDir: Present | None


def claim_names(pod_name: str, volumes: list[VolumeSchema]) -> Iterator[str]:
    for volume in volumes:
        if (source := volume.get("persistentVolumeClaim")) is not None:
            yield source.get("claimName") or ""
        elif volume.get("ephemeral") is not None:
            yield f"{pod_name}-{volume.get('name')}"


def disks_of(volume: DiskSources) -> Iterator[Disk]:
    for kind, source in cast(Mapping[str, Any], volume).items():
        if source is None or kind not in DiskSources.__optional_keys__:
            continue
        if kind == "rbd":  # two clash if they share any monitor
            ids = [
                f"{each}/{source.get('pool')}/{source.get('image')}" for each in source.get("monitors") or ()
            ]
        else:
            ids = [source.get("iqn" if kind == "iscsi" else IN_TREE[kind].id_field) or ""]
        yield from (Disk(kind, each, bool(source.get("readOnly"))) for each in ids)
