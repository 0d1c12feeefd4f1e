"""The reflectors for the table of kinds."""

import asyncio
import logging
from collections.abc import Callable
from typing import NamedTuple

from extender.cache.cluster import Cluster
from extender.kube.kinds import KINDS, Kind, Resource, read, read_cautiously
from extender.kube.schema import InputError
from extender.kube.trimming import trimmed
from extender.sources.api import Api, ApiError
from extender.sources.reflector import Reflector, Timing, metadata

log = logging.getLogger(__name__)


class KindReflector(Reflector):
    """For one row of the table of kinds."""

    _kind: Kind
    has_answer = False  # the first try to follow the kind is over
    on_read: Callable[[str, object], object] | None = None

    def __init__(
        self, api: Api, cluster: Cluster, kind: Kind, timing: Timing, on_change: Callable[[], None]
    ) -> None:
        super().__init__(api, cluster, kind, timing)
        self._on_change = on_change

    async def resource(self) -> Resource:
        return KINDS[self._kind].served_at

    def _put(self, raw: object) -> str:
        try:
            record = read(self._kind, raw)
        except InputError as error:
            self.unreadable += 1
            log.warning("cannot read %s %r: %r", self._kind, metadata(raw, "name"), str(error))
            self._cluster.remove(self._kind, self._key(raw))
            if salvaged := read_cautiously(self._kind, raw):
                self._cluster.put(salvaged)
            return self._key(raw)
        self._cluster.put(record)
        if self.on_read:
            self.on_read(record.key, raw)
        return record.key

    def _key(self, raw: object) -> str:
        name = metadata(raw, "name")
        full_name = f"{metadata(raw, 'namespace') or 'default'}/{name}"
        if self._kind == "Pod":
            return metadata(raw, "uid") or full_name
        return full_name if KINDS[self._kind].namespaced else name

    def _can_do_without(self, refusal: ApiError) -> bool:
        if KINDS[self._kind].optional:
            self._cluster.unavailable.add(self._kind)
        return KINDS[self._kind].optional

    def _report(self) -> None:
        self.has_answer = True
        if self.is_watching:
            self._cluster.unavailable.discard(self._kind)
        self._on_change()


class _Trimmed(NamedTuple):
    """A pod whose record lacks some of its labels or annotations."""

    namespace: str
    name: str
    version: str
    wanted: frozenset[str]  # the keys that were sure to be kept


class PodReflector(KindReflector):
    """Of a pod with very many labels or annotations, it keeps the first and those that the policy reads."""

    def __init__(
        self, api: Api, cluster: Cluster, kind: Kind, timing: Timing, on_change: Callable[[], None]
    ) -> None:
        super().__init__(api, cluster, kind, timing, on_change)
        self._wanted: frozenset[str] | None = None  # None: the policy is not known, so all are kept
        self._wanted_changed = asyncio.Event()
        self._trimmed: dict[str, _Trimmed] = {}  # by UID

    def keep(self, keys: frozenset[str]) -> None:
        self._wanted = keys
        self._wanted_changed.set()

    async def follow_wanted_keys(self) -> None:
        """Meanwhile a new rule holds all the same, since a victim is read again before it is named."""
        while True:
            await self._wanted_changed.wait()
            self._wanted_changed.clear()
            try:
                for uid in list(self._trimmed):
                    await self._read_again(uid)
            except Exception as error:
                log.warning("cannot read a pod again for the new policy: %r", error)
                await asyncio.sleep(self._timing.last_backoff)
                self._wanted_changed.set()

    def drop(self, key: str) -> None:
        self._trimmed.pop(key, None)
        super().drop(key)

    def _put(self, raw: object) -> str:
        kept = raw if self._wanted is None else trimmed(raw, self._wanted)
        uid = super()._put(kept)
        if kept is raw or self._wanted is None:
            self._trimmed.pop(uid, None)
        else:
            namespace = metadata(raw, "namespace")
            version = metadata(raw, "resourceVersion")
            self._trimmed[uid] = _Trimmed(namespace, metadata(raw, "name"), version, self._wanted)
        return uid

    async def _read_again(self, uid: str) -> None:
        known = self._trimmed.get(uid)
        if known is None or known.wanted >= (self._wanted or frozenset()):
            return
        async with asyncio.timeout(self._timing.silence):
            raw = await self._api.pod(known.namespace, known.name)
        # Any other version is for the watch to bring, in its order.
        if raw and self._trimmed.get(uid) is known and metadata(raw, "resourceVersion") == known.version:
            self.take(raw)
