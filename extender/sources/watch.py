"""Watching every kind of the table, and saying when the cache is in sync."""

import asyncio
import logging
from collections.abc import Callable, Iterable

from extender.cache.cluster import Cluster
from extender.kube.groups import values_of
from extender.kube.kinds import FOR_SCORING, KINDS, ON_DEMAND, Kind
from extender.kube.pod import Pod
from extender.kube.pod_group import references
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
        self.unavailable = cluster.unavailable
        self.unavailable |= FOR_SCORING  # until they are listed
        self._timing = timing
        self._wanted = {kind: asyncio.Event() for kind in ON_DEMAND}
        self._answered = asyncio.Event()  # a reflector has reported, or the version was asked for
        self.has_asked_version = False
        self.pods = PodReflector(api, cluster, "Pod", timing, self._update_sync)
        self.pods.on_read = on_pod
        self.reflectors = {
            kind: self.pods if kind == "Pod" else KindReflector(api, cluster, kind, timing, self._update_sync)
            for kind in KINDS
        }
        self.owners = OwnerWatcher(api, cluster, timing)
        cluster.pending_listeners.append(self.want_pod_groups_of)

    def want_scoring(self) -> None:
        """Also follow what only the scheduler's scorers need."""
        for kind in FOR_SCORING:
            self._wanted[kind].set()

    def want_pod_groups_of(self, pod: Pod) -> list[Kind]:
        """Also follow the kinds of PodGroup that this unbound pod names, and return them."""
        kinds: list[Kind] = [each.kind for each in references(pod, values_of(pod))]
        for kind in kinds:
            self._wanted[kind].set()
        return kinds

    async def until_answered(self, kinds: Iterable[Kind]) -> None:
        """Wait until the version and each of these kinds were given, or refused."""
        while not (self.has_asked_version and all(self.reflectors[kind].has_answer for kind in kinds)):
            self._answered.clear()
            await self._answered.wait()

    def followed(self) -> list[Kind]:
        return [kind for kind in self.reflectors if self._is_followed(kind)]

    def behind(self) -> list[Kind]:
        """The kinds that are watched on demand are left out: a stale score or minimum breaks no rule."""
        return [
            kind
            for kind, each in self.reflectors.items()
            if not (each.is_watching or kind in self.unavailable or kind in ON_DEMAND)
        ]

    async def run(self) -> None:
        others = self.owners.run(), self.pods.follow_wanted_keys()
        await asyncio.gather(self._learn_version(), *others, *map(self._follow, self.reflectors))

    async def list_once(self) -> None:
        # The pods come before the PodGroups, and show which of those are needed.
        for kind in filter(self._is_followed, self.reflectors):
            self.unavailable.discard(kind)
            await self.reflectors[kind].list_once()
        if any(map(self._is_followed, FOR_SCORING)):
            await self._read_version()

    def _is_followed(self, kind: Kind) -> bool:
        return kind not in ON_DEMAND or self._wanted[kind].is_set()

    async def _follow(self, kind: Kind) -> None:
        if kind in ON_DEMAND:
            await self._wanted[kind].wait()
        await self.reflectors[kind].run()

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
        self.has_asked_version = True
        self._update_sync()
        return bool(self._cluster.minor_version)

    def _update_sync(self) -> None:
        (self.in_sync.clear if self.behind() else self.in_sync.set)()
        self._answered.set()
