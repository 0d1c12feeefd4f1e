"""Pods' owners, and which bound pods each change of one bears on."""

from collections.abc import Iterable, Iterator
from itertools import chain

import numpy as np

from extender.cache.pods import BoundPods
from extender.cache.sharing import owner_with_shared_parts
from extender.cache.storage import ints, with_row
from extender.kube.owner import FieldPath, GroupKind, Owner, Value
from extender.kube.pod import Pod
from scoring.arrays import Ints


class Owners:
    """The owner records by kind and UID, and the rows of the pods that refer to each."""

    def __init__(self, pods: BoundPods) -> None:
        self.revision = 0  # counts the changes that bore on some pod
        self._pods = pods
        self._records: dict[GroupKind, dict[str, Owner]] = {}
        self.stale: set[GroupKind] = set()
        # By kind, then UID. Made when a kind is first seen. Most hold one row, for which a set is large.
        self._rows: dict[GroupKind, dict[str, list[int]]] = {}
        self._revisions = ints()  # by pod row: `revision` at the last change of one of its owners

    def of_kind(self, kind: GroupKind) -> dict[str, Owner]:
        return self._records.get(kind, {})

    def values(self, pod: Pod, kind: GroupKind, path: FieldPath) -> Iterator[Value | None]:
        """Yield this field of each of the pod's owners of this kind, or None where it is not known."""
        for owner in self.of_pod(pod, kind):
            yield owner.value(path) if owner else None

    def of_pod(self, pod: Pod, kind: GroupKind) -> Iterator[Owner | None]:
        """Yield each of the pod's owners of this kind, or None for one that is missing or may be stale."""
        for reference in pod.owner_references:
            if reference.kind == kind:
                owner = None if kind in self.stale else self.of_kind(kind).get(reference.uid)
                # As for the garbage collector, an owner in another namespace is none.
                yield owner if owner and owner.namespace in ("", pod.namespace) else None

    def changed_since(self, revision: int) -> Ints:
        """Return the rows of the pods whose owners have changed since `revision` had this value."""
        return np.flatnonzero(self._revisions > revision)

    def put(self, owner: Owner) -> None:
        records = self._records.setdefault(owner.kind, {})
        if owner != records.get(owner.uid):  # most updates change no field that is kept
            records[owner.uid] = owner_with_shared_parts(owner)
            self._note_change(self._rows_of(owner.kind).get(owner.uid, ()))

    def remove(self, kind: GroupKind, uid: str) -> None:
        if self.of_kind(kind).pop(uid, None):
            self._note_change(self._rows_of(kind).get(uid, ()))

    def set_stale(self, kind: GroupKind, is_stale: bool) -> None:
        """Say whether the kind's records may be out of date, as they are while its watch is down."""
        if is_stale != (kind in self.stale):
            self.stale ^= {kind}
            self._note_change(chain.from_iterable(self._rows.get(kind, {}).values()))

    def forget(self, kind: GroupKind) -> None:
        self._note_change(chain.from_iterable(self._rows.pop(kind, {}).values()))
        self._records.pop(kind, None)
        self.stale.discard(kind)

    def add_pod(self, row: int, pod: Pod) -> None:
        for kind, uid in pod.owner_references:
            if kind in self._rows:
                self._rows[kind].setdefault(uid, []).append(row)

    def remove_pod(self, row: int, pod: Pod) -> None:
        for kind, uid in pod.owner_references:
            if by_uid := self._rows.get(kind):
                by_uid[uid].remove(row)
                if not by_uid[uid]:
                    del by_uid[uid]

    def _rows_of(self, kind: GroupKind) -> dict[str, list[int]]:
        if kind not in self._rows:
            by_uid = self._rows[kind] = {}
            for row, pod in self._pods.records.items():
                for reference in pod.owner_references:
                    if reference.kind == kind:
                        by_uid.setdefault(reference.uid, []).append(row)
        return self._rows[kind]

    def _note_change(self, rows: Iterable[int]) -> None:
        if len(changed := ints(rows)):
            self.revision += 1
            self._revisions = with_row(self._revisions, int(changed.max()))
            self._revisions[changed] = self.revision
