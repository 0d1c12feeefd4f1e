"""Keeping the cache equal to the cluster: list, watch, and recover."""

import asyncio
import logging
import random
import time
from collections import Counter
from contextlib import suppress
from typing import Any, NamedTuple

import aiohttp
import orjson

from extender.cache.cluster import Cluster
from extender.kube.kinds import KINDS, Kind, read, read_cautiously
from extender.kube.schema import InputError
from extender.sources.api import Api, ApiError

log = logging.getLogger(__name__)

# Buffered events arrive without a real await, so requests get a turn only when we give them one.
EVENTS_PER_TURN = 16
# Bytes. etcd stores objects of 1.5 MiB by default, and JSON can take six bytes for one.
MAX_EVENT = 64 * 2**20


class Timing(NamedTuple):
    """The watch's timeouts, in seconds."""

    # A healthy server ends each watch on time, so a longer silence means a dead connection.
    watch: int = 30
    silence: float = 40
    first_backoff: float = 0.2  # short, since nothing is preempted while a watch is down
    last_backoff: float = 10  # as the scheduler's backoff for a pod
    # A resumed watch opens before what we missed arrives, or the news that it has expired.
    settle: float = 0.25


def _can_resume(error: Exception) -> bool:
    """True if the watch can go on from its last event. If not, only a new list will do."""
    if isinstance(error, ApiError):
        return error.status not in (410, 504)  # our version is too old, or ahead of the server's
    # Anything else came from an event that we could not even decode, and would come again.
    return isinstance(error, aiohttp.ClientError | OSError)


class Watcher:
    """Lists and watches every kind into the cache, as client-go's reflectors do."""

    def __init__(self, api: Api, cluster: Cluster, timing: Timing = Timing()) -> None:  # noqa: B008
        self.api = api
        self.in_sync = asyncio.Event()  # every kind is listed, and its watch is open
        self.unreadable: Counter[Kind] = Counter()
        self.failures: Counter[Kind] = Counter()
        self.unavailable = cluster.unavailable
        self._cluster, self._timing = cluster, timing
        self._heard = dict.fromkeys(KINDS, time.monotonic())
        self._versions: dict[Kind, str] = {}  # where to resume; absent until a list is complete
        self._listed: set[Kind] = set()
        self._watching: set[Kind] = set()

    def behind(self) -> list[Kind]:
        return [kind for kind in KINDS if kind not in self._watching | self.unavailable]

    def age(self, kind: Kind) -> float:
        """Seconds since a list, event or bookmark, or since a watch ran its course."""
        return time.monotonic() - self._heard[kind]

    async def run(self) -> None:
        await asyncio.gather(*map(self._follow, KINDS))

    async def list_once(self) -> None:
        for kind in KINDS:
            try:
                await self._list(kind)
            except ApiError as error:
                if not self._do_without(kind, error):
                    raise

    async def _follow(self, kind: Kind) -> None:
        clock, backoff = asyncio.get_running_loop().time, self._timing.first_backoff
        while True:
            started, asked = clock(), 0
            try:
                if is_new := kind not in self._versions:
                    await self._list(kind)
                    started = clock()
                await self._watch(kind, 0 if is_new else self._timing.settle)
                healthy = True
            except Exception as error:  # whatever it was, the cure is to try again
                healthy, asked = False, error.retry_after if isinstance(error, ApiError) else 0
                if not self._do_without(kind, error):
                    self.failures[kind] += 1
                    if not _can_resume(error):
                        self._versions.pop(kind, None)
                    log.warning("cannot follow %s objects: %r", kind, error)
            if kind in self._versions and clock() - started > self._timing.last_backoff:
                backoff = self._timing.first_backoff
                if healthy:
                    self._heard[kind] = time.monotonic()
                    continue
            # Also after a watch that ended cleanly but at once, or a bad proxy would make us spin.
            self._watching.discard(kind)
            self._update_sync()
            await asyncio.sleep(asked + backoff * random.uniform(0.5, 1))
            backoff = min(2 * backoff, self._timing.last_backoff)

    def _do_without(self, kind: Kind, error: Exception) -> bool:
        """If the error says that an optional kind is absent or forbidden, forget its objects."""
        if not (KINDS[kind].optional and isinstance(error, ApiError) and error.status in (403, 404)):
            return False
        self.unavailable.add(kind)
        self._heard[kind] = time.monotonic()  # a refusal is an answer, so the cache is not stale
        self._versions.pop(kind, None)
        for key in list(self._cluster.keys(kind)):
            self._cluster.remove(kind, key)
        return True

    async def _list(self, kind: Kind) -> None:
        stale = set(self._cluster.keys(kind))
        # Only at first may the list be old: later it could take the cache back in time.
        version = await self.api.each(
            kind,
            self._timing.silence,
            lambda raw: stale.discard(self._put(kind, raw)),
            cached=kind not in self._listed,
        )
        for key in stale:
            self._cluster.remove(kind, key)
        self._versions[kind], self._heard[kind] = version, time.monotonic()
        self._listed.add(kind)

    async def _watch(self, kind: Kind, settle: float) -> None:
        async with self.api.watch(
            kind, self._versions[kind], self._timing.watch, self._timing.silence
        ) as lines:
            settled = asyncio.get_running_loop().call_later(settle, self._trust, kind)
            try:
                await self._read(kind, lines)
            finally:
                settled.cancel()

    def _trust(self, kind: Kind) -> None:
        self._watching.add(kind)
        self.unavailable.discard(kind)
        self._update_sync()

    def _update_sync(self) -> None:
        (self.in_sync.clear if self.behind() else self.in_sync.set)()

    async def _read(self, kind: Kind, lines: aiohttp.StreamReader) -> None:
        count = 0
        while line := await lines.readline(max_line_length=MAX_EVENT):
            if line.strip():
                self._apply(kind, orjson.loads(line))
            count += 1
            if count % EVENTS_PER_TURN == 0:
                await asyncio.sleep(0)

    def _apply(self, kind: Kind, event: dict[str, Any]) -> None:
        raw = event.get("object")
        if event["type"] == "ERROR":
            raise ApiError(event["object"].get("code"), event["object"].get("message"))
        if event["type"] in ("ADDED", "MODIFIED"):
            self._put(kind, raw)
        elif event["type"] == "DELETED":
            self._cluster.remove(kind, _key(kind, raw))
        self._versions[kind] = _metadata(raw, "resourceVersion") or self._versions[kind]
        self._heard[kind] = time.monotonic()

    def _put(self, kind: Kind, raw: object) -> str:
        try:
            record = read(kind, raw)
        except InputError as error:
            self.unreadable[kind] += 1
            log.warning("cannot read %s %r: %r", kind, _metadata(raw, "name"), str(error))
            self._cluster.remove(kind, _key(kind, raw))
            if salvaged := read_cautiously(kind, raw):
                self._cluster.put(salvaged)
            return _key(kind, raw)
        self._cluster.put(record)
        return record.key


def _metadata(raw: Any, field: str) -> str:
    with suppress(TypeError, KeyError):
        return str(raw["metadata"][field] or "")
    return ""


def _key(kind: Kind, raw: object) -> str:
    """The key of the object's record, even if it cannot be read."""
    name = _metadata(raw, "name")
    full_name = f"{_metadata(raw, 'namespace') or 'default'}/{name}"
    if kind == "Pod":
        return _metadata(raw, "uid") or full_name
    return full_name if KINDS[kind].namespaced else name
