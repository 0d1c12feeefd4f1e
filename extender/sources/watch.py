"""Watching every kind of the table, and saying when the cache is in sync."""

import asyncio
import logging
from collections.abc import Callable

from extender.cache.cluster import Cluster
from extender.kube.kinds import FOR_SCORING, KINDS, Kind
from extender.sources.api import Api, minor_version
from extender.sources.kind_reflectors import KindReflector, PodReflector
from extender.sources.owners import OwnerWatcher
from extender.sources.reflector import Timing

log = logging.getLogger(__name__)

VERSION_TIMEOUT = 5  # seconds


class Watcher:
    """Has a reflector for each kind. The server is ready without those of `owners`."""

    def __init__(
        self,
        api: Api,
        cluster: Cluster,
        timing: Timing = Timing(),  # noqa: B008
        on_pod: Callable[[str, object], object] | None = None,
    ) -> None:
        """on_pod: is given the UID and the JSON of each pod that could be read."""
        self.api, self._cluster = api, cluster
        self.in_sync = asyncio.Event()  # every kind is listed, and its watch is open
        self.knows_scoring = asyncio.Event()  # the version and each kind for scoring were given, or refused
        self.unavailable, self._timing = cluster.unavailable, timing
        self.unavailable |= FOR_SCORING  # until they are listed
        self._wants_scoring, self._has_asked_version = asyncio.Event(), False
        self.pods = PodReflector(api, cluster, "Pod", timing, self._update_sync)
        self.pods.on_read = on_pod
        self.reflectors = {
            kind: self.pods if kind == "Pod" else KindReflector(api, cluster, kind, timing, self._update_sync)
            for kind in KINDS
        }
        self.owners = OwnerWatcher(api, cluster, timing)

    def want_scoring(self) -> None:
        """Also follow what only the scheduler's scorers need."""
        self._wants_scoring.set()

    def followed(self) -> list[Kind]:
        return [kind for kind in self.reflectors if kind not in FOR_SCORING or self._wants_scoring.is_set()]

    def behind(self) -> list[Kind]:
        """The kinds for scoring are left out: a stale score breaks no rule."""
        return [
            kind
            for kind, each in self.reflectors.items()
            if not (each.is_watching or kind in self.unavailable or kind in FOR_SCORING)
        ]

    async def run(self) -> None:
        always = (each.run() for kind, each in self.reflectors.items() if kind not in FOR_SCORING)
        others = self.owners.run(), self._run_for_scoring(), self.pods.follow_wanted_keys()
        await asyncio.gather(self._learn_version(), *others, *always)

    async def list_once(self) -> None:
        for kind in self.followed():
            self.unavailable.discard(kind)
            await self.reflectors[kind].list_once()
        if self._wants_scoring.is_set():
            await self._read_version()

    async def _run_for_scoring(self) -> None:
        await self._wants_scoring.wait()
        await asyncio.gather(*(self.reflectors[kind].run() for kind in FOR_SCORING))

    async def _learn_version(self) -> None:
        """Once is enough: a new version of the scheduler comes with a new sidecar."""
        self._cluster.minor_version = 0  # which no score is worked out for
        while not await self._read_version():  # noqa: ASYNC110 (there is no event to wait on)
            await asyncio.sleep(self._timing.last_backoff)

    async def _read_version(self) -> bool:
        try:
            async with asyncio.timeout(VERSION_TIMEOUT):
                self._cluster.minor_version = minor_version(await self.api.send("GET", "/version"))
        except Exception as error:
            log.warning("cannot read the API server's version: %r", error)
        self._has_asked_version = True
        self._update_sync()
        return bool(self._cluster.minor_version)

    def _update_sync(self) -> None:
        (self.in_sync.clear if self.behind() else self.in_sync.set)()
        if self._has_asked_version and all(self.reflectors[kind].has_answer for kind in FOR_SCORING):
            self.knows_scoring.set()
