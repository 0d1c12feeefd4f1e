"""The storage records, and following a pod's claims through them."""

from collections.abc import Iterator, Mapping
from typing import Any

from extender.kube.kinds import Kind
from extender.kube.pod import Pod
from extender.kube.pod_volumes import IN_TREE
from extender.kube.storage import Attachment, Claim, CsiDriver, CsiNode, StorageClass, Volume

Attached = tuple[str, str]  # a driver, and what tells its volumes apart

# The scheduler's own role cannot read VolumeAttachments before 1.32, when it began to count them.
NEEDED_KINDS: set[Kind] = {
    "PersistentVolumeClaim",
    "PersistentVolume",
    "StorageClass",
    "CSINode",
    "CSIDriver",
}


class Volumes:
    """A view of the cache's storage kinds. `unavailable` is the cache's own set, which the watch changes."""

    def __init__(self, records: Mapping[Kind, dict[str, Any]], unavailable: set[Kind]) -> None:
        self.claims: dict[str, Claim] = records["PersistentVolumeClaim"]
        self.volumes: dict[str, Volume] = records["PersistentVolume"]
        self.classes: dict[str, StorageClass] = records["StorageClass"]
        self.csi_nodes: dict[str, CsiNode] = records["CSINode"]
        self.attachments: dict[str, Attachment] = records["VolumeAttachment"]
        self._drivers: dict[str, CsiDriver] = records["CSIDriver"]
        self._unavailable = unavailable

    def claims_of(self, pod: Pod) -> Iterator[Claim]:
        """Yield those of the pod's claims that the cache has."""
        return filter(None, (self.claims.get(f"{pod.namespace}/{name}") for name in pod.claims))

    def source_of(self, claim: Claim) -> Volume | StorageClass | None:
        """Return the claim's volume or, while it is unbound, its class."""
        return self.volumes.get(claim.volume) if claim.volume else self.classes.get(claim.storage_class)

    def knows(self, pod: Pod) -> bool:
        """True if the cache can tell which other pods' volumes are in this pod's way."""
        if not pod.has_volumes:
            return True
        sources = list(filter(None, map(self.source_of, self.claims_of(pod))))
        return len(sources) == len(pod.claims) and self._unavailable.isdisjoint(NEEDED_KINDS)

    def can_place(self, pod: Pod) -> bool:
        """True if the cache can also tell on which nodes the pod can have its volumes."""
        if not self.knows(pod):
            return False
        drivers = filter(None, (self._drivers.get(name) for name, _ in self.attached_by(pod)))
        if any(each.must_be_on_node for each in drivers):
            return False
        classes = (self.classes[claim.storage_class] for claim in self.claims_of(pod) if not claim.volume)
        return all(map(self._provisions_freely, classes))

    def attached_by(self, pod: Pod) -> set[Attached]:
        """Return the pod's volumes that count towards an attach limit."""
        found = {(IN_TREE[disk.kind].driver, disk.id) for disk in pod.disks if disk.kind in IN_TREE}
        for claim in self.claims_of(pod):
            if volume := self.volumes.get(claim.volume):
                found.add((volume.driver, volume.handle))
            elif storage_class := self.classes.get(claim.storage_class):
                found.add((storage_class.driver, claim.key))
        return {each for each in found if each[0]}

    def _provisions_freely(self, storage_class: StorageClass) -> bool:
        driver = self._drivers.get(storage_class.driver)
        return storage_class.waits and bool(storage_class.driver) and not (driver and driver.checks_capacity)
