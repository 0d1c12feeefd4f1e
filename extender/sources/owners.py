"""Watching the kinds of owner that the policy names, for as long as it names them."""

import asyncio
import logging
import math
import time
from contextlib import suppress

from extender.cache.cluster import Cluster
from extender.kube.kinds import Resource
from extender.kube.owner import GroupKind, Owner, OwnerKind, read_owner
from extender.sources.api import Api, ApiError
from extender.sources.reflector import Reflector, Timing, metadata

log = logging.getLogger(__name__)


class OwnerReflector(Reflector):
    """For one kind of owner. Its records count as unknown whenever its watch is down."""

    _kind: GroupKind

    def __init__(self, api: Api, cluster: Cluster, wanted: OwnerKind, timing: Timing = Timing()) -> None:  # noqa: B008
        super().__init__(api, cluster, wanted.group_kind, timing)
        self.wanted = wanted
        self.refusal: ApiError | None = None  # why the kind is absent or forbidden, until it is watched
        self._resource: Resource | None = None
        self._logged: str | None = None
        self._changed = asyncio.Event()
        self._expected_by = time.monotonic() + timing.patience

    @property
    def is_expected(self) -> bool:
        """True if its watch is down, but may well open in a moment."""
        return not (self.is_watching or self.refusal) and time.monotonic() < self._expected_by

    async def wait_while_expected(self) -> None:
        while self.is_expected:
            self._changed.clear()
            with suppress(TimeoutError):
                await asyncio.wait_for(self._changed.wait(), self._expected_by - time.monotonic())

    async def resource(self) -> Resource:
        if self._resource is None:
            async with asyncio.timeout(self._timing.silence):
                self._resource = await self._api.discover(self.wanted.api_version, self.wanted.kind)
        return self._resource

    async def read_again(self, owner: Owner) -> Owner | None:
        """Return the owner as it is now, or None if it is gone or forbidden."""
        try:
            api_version, plural, _ = await self.resource()
            # As a list, it works whenever the watch does, even under a role that lacks get.
            selector = f"metadata.name={owner.name}"
            items = await self._api.items(api_version, plural, owner.namespace, fieldSelector=selector)
        except ApiError as error:
            if error.status not in (403, 404):
                raise
            return None
        return next((each for each in map(self._record, items) if each and each.uid == owner.uid), None)

    def _record(self, raw: object) -> Owner | None:
        return read_owner(self._kind, raw, self.wanted.fields)

    def _put(self, raw: object) -> str:
        if owner := self._record(raw):
            self._cluster.put(owner)
            return owner.key
        self.unreadable += 1
        self._cluster.remove(self._kind, self._key(raw))
        return self._key(raw)

    def _key(self, raw: object) -> str:
        return metadata(raw, "uid")

    def _can_do_without(self, refusal: ApiError) -> bool:
        self.refusal, self._resource = refusal, None  # its CRD may come back with another plural
        return True

    def _report(self) -> None:
        self._cluster.owners.set_stale(self._kind, not self.is_watching)
        self._changed.set()
        if self.is_watching:
            self.refusal, self._expected_by = None, math.inf
        else:
            self._expected_by = min(self._expected_by, time.monotonic() + self._timing.patience)
        problem = "" if self.is_watching else str(self.refusal or "the watch broke")
        if problem != self._logged:
            self._logged = problem
            if problem:
                log.warning(
                    "the pods of every %s are protected, since it is not watched: %r", self._kind, problem
                )
            else:
                log.info("watching %s objects", self._kind)


class OwnerWatcher:
    """Has a running reflector for each kind of owner that it was last told to follow."""

    def __init__(self, api: Api, cluster: Cluster, timing: Timing) -> None:
        self.reflectors: dict[GroupKind, OwnerReflector] = {}
        self._api, self._cluster, self._timing = api, cluster, timing
        self._wanted: frozenset[OwnerKind] = frozenset()
        self._changed = asyncio.Event()

    def expected(self) -> list[OwnerReflector]:
        return [each for each in self.reflectors.values() if each.is_expected]

    async def wait_while_expected(self) -> None:
        for reflector in self.expected():
            await reflector.wait_while_expected()

    def follow(self, kinds: frozenset[OwnerKind]) -> None:
        self._wanted = kinds
        self._changed.set()

    async def run(self) -> None:
        running: dict[OwnerKind, asyncio.Task[None]] = {}
        async with asyncio.TaskGroup() as group:
            while await self._changed.wait():
                self._changed.clear()
                # A kind whose fields have changed is among these, since it has to be listed again.
                for old in running.keys() - self._wanted:
                    running.pop(old).cancel()
                    del self.reflectors[old.group_kind]
                    self._cluster.owners.forget(old.group_kind)
                for new in self._wanted - running.keys():
                    self._cluster.owners.set_stale(new.group_kind, True)
                    self.reflectors[new.group_kind] = OwnerReflector(
                        self._api, self._cluster, new, self._timing
                    )
                    running[new] = group.create_task(self.reflectors[new.group_kind].run())
