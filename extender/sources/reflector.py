"""Keeping one kind in the cache equal to the cluster: list, watch, and recover."""

import asyncio
import logging
import random
import time
from abc import ABC, abstractmethod
from contextlib import suppress
from typing import Any, NamedTuple

import aiohttp

from extender.cache.cluster import Cluster
from extender.kube.kinds import AnyKind, Resource
from extender.sources.api import Api, ApiError
from extender.sources.backoff import Backoff
from extender.sources.listing import parse

log = logging.getLogger(__name__)

# Buffered events arrive without a real await, so requests get a turn only when we give them one.
TURN = 0.002  # seconds
# Bytes. etcd stores objects of 1.5 MiB by default, and JSON can take six bytes for one.
MAX_EVENT = 64 * 2**20


class Timing(NamedTuple):
    """The watch's timeouts, in seconds."""

    # A healthy server ends each watch on time, so a longer silence means a dead connection.
    watch: int = 30
    silence: float = 40
    first_backoff: float = 0.2  # short, since nothing is preempted while a watch is down
    last_backoff: float = 10  # as the scheduler's backoff for a pod
    # A resumed watch opens before what we missed arrives, or the error that says it has expired.
    settle: float = 0.25
    # How long calls wait for a kind of owner, at its start or when its watch breaks. Then they do without.
    patience: float = 1.5


def _can_resume(error: Exception) -> bool:
    """True if the watch can go on from its last event. If not, only a new list will do."""
    if isinstance(error, ApiError):
        return error.status not in (410, 504)  # our version is too old, or ahead of the server's
    # Anything else came from an event that we could not even decode, and would come again.
    return isinstance(error, aiohttp.ClientError | OSError)


class Reflector(ABC):
    """Lists and watches one kind into the cache, as client-go's reflector does."""

    def __init__(self, api: Api, cluster: Cluster, kind: AnyKind, timing: Timing) -> None:
        self.is_watching = False  # the kind is listed, and its watch is open
        self.failures = self.unreadable = 0
        self._api, self._cluster, self._kind, self._timing = api, cluster, kind, timing
        self._heard = time.monotonic()
        self._version = ""  # where to resume; empty until a list is complete
        self._has_listed = False

    @abstractmethod
    async def resource(self) -> Resource:
        """Return where the API server serves the kind."""

    @abstractmethod
    def _put(self, raw: object) -> str:
        """Put an object's record into the cache, and return its key."""

    @abstractmethod
    def _key(self, raw: object) -> str:
        """The key of the object's record, even if it cannot be read."""

    @abstractmethod
    def _can_do_without(self, refusal: ApiError) -> bool:
        """Take in that the kind is absent or forbidden. Return False if that is a failure."""

    @abstractmethod
    def _report(self) -> None:
        """Pass on `is_watching`, which may have changed."""

    def take(self, raw: object) -> str:
        """Put an object into the cache, and return its key."""
        key = self._put(raw)
        for listener in self._cluster.source_listeners:
            listener(self._kind, key, raw)
        return key

    def drop(self, key: str) -> None:
        self._cluster.remove(self._kind, key)
        for listener in self._cluster.source_listeners:
            listener(self._kind, key, None)

    def age(self) -> float:
        """Seconds since a list, event or bookmark, or since a watch ran its course."""
        return time.monotonic() - self._heard

    async def list_once(self) -> None:
        try:
            await self._list()
        except ApiError as error:
            if not self._do_without(error):
                raise

    async def run(self) -> None:
        clock = asyncio.get_running_loop().time
        backoff = Backoff(self._timing.first_backoff, self._timing.last_backoff)
        attempts = 0
        while True:
            started, asked = clock(), 0
            try:
                if is_new := not self._version:
                    await self._list()
                    started = clock()
                await self._watch(0 if is_new else self._timing.settle)
                healthy = True
            except Exception as error:  # whatever it was, the cure is to try again
                healthy, asked = False, error.retry_after if isinstance(error, ApiError) else 0
                if not self._do_without(error):
                    self.failures += 1
                    if not _can_resume(error):
                        self._version = ""
                    log.warning("cannot follow %s objects: %r", self._kind, error)
            if self._version and clock() - started > self._timing.last_backoff:
                attempts = 0
                if healthy:
                    self._heard = time.monotonic()
                    continue
            # Also after a watch that ended cleanly but at once, or a bad proxy would make us spin.
            self._set_watching(False)
            await asyncio.sleep(asked + backoff.after(attempts) * random.uniform(0.5, 1))
            attempts += 1

    def _set_watching(self, is_watching: bool) -> None:
        self.is_watching = is_watching
        self._report()

    def _do_without(self, error: Exception) -> bool:
        """If the error says that an optional kind is absent or forbidden, forget its objects."""
        if not (isinstance(error, ApiError) and error.status in (403, 404) and self._can_do_without(error)):
            return False
        self._heard = time.monotonic()  # a refusal is an answer, so the cache is not stale
        self._version = ""
        for key in list(self._cluster.keys(self._kind)):
            self.drop(key)
        return True

    async def _list(self) -> None:
        resource = await self.resource()
        stale = set(self._cluster.keys(self._kind))
        # Only at first may the list be old: later it could take the cache back in time.
        version = await self._api.each(
            resource,
            self._timing.silence,
            lambda raw: stale.discard(self.take(raw)),
            cached=not self._has_listed,
        )
        for key in stale:
            self.drop(key)
        self._version, self._heard, self._has_listed = version, time.monotonic(), True

    async def _watch(self, settle: float) -> None:
        resource, timing = await self.resource(), self._timing
        async with self._api.watch(resource, self._version, timing.watch, timing.silence) as lines:
            settled = asyncio.get_running_loop().call_later(settle, self._set_watching, True)
            try:
                await self._read(lines)
            finally:
                settled.cancel()

    async def _read(self, lines: aiohttp.StreamReader) -> None:
        turn_ends = 0.0
        while line := await lines.readline(max_line_length=MAX_EVENT):
            if line.strip():
                self._apply(parse(line))
            if time.monotonic() > turn_ends:
                await asyncio.sleep(0)
                turn_ends = time.monotonic() + TURN

    def _apply(self, event: dict[str, Any]) -> None:
        raw = event.get("object")
        if event["type"] == "ERROR":
            raise ApiError(event["object"].get("code"), event["object"].get("message"))
        if event["type"] in ("ADDED", "MODIFIED"):
            self.take(raw)
        elif event["type"] == "DELETED":
            self.drop(self._key(raw))
        self._version = metadata(raw, "resourceVersion") or self._version
        self._heard = time.monotonic()


def metadata(raw: Any, field: str) -> str:
    with suppress(TypeError, KeyError):
        return str(raw["metadata"][field] or "")
    return ""
