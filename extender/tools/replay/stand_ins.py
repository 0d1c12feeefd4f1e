"""The clock, the API server and the watch of a replay."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import Any
from urllib.parse import unquote

import orjson

from extender.cache.cluster import Cluster
from extender.kube.kinds import KINDS, Kind
from extender.sources.api import Api, ApiError
from extender.sources.clock import Clock
from extender.sources.reflector import metadata
from extender.sources.watch import Watcher

_READ_AGAIN: dict[str, Kind] = {
    KINDS[kind].resource: kind for kind in ("Pod", "Namespace", "PodDisruptionBudget")
}


class RecordedClock(Clock):
    """It shows the time of the entry that is being played, so no answer depends on the speed."""

    at = time = 0.0

    def monotonic(self) -> float:
        return self.at

    def local(self) -> float:
        return self.time

    @asynccontextmanager
    async def idle_until(self, when: float) -> AsyncIterator[None]:
        """A call is recorded after all that it waited for, so the cache cannot change meanwhile."""
        self.at = max(self.at, when)
        async with self.timeout_at(when):
            yield


class RecordedApi(Api):
    """Reads give what the watch had shown. Writes do nothing: what they did is among the later entries."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._places: dict[tuple[Kind, str], tuple[str, str]] = {}  # namespace and name, by key
        self._objects: dict[tuple[Kind, str], dict[str, bytes]] = {}  # by namespace, then name

    def note(self, kind: Kind, key: str, raw: object) -> None:
        if kind not in _READ_AGAIN.values():
            return
        with suppress(KeyError):
            namespace, name = self._places.pop((kind, key))
            del self._objects[kind, namespace][name]
        if raw is not None:
            namespace = metadata(raw, "namespace") or "default" * KINDS[kind].namespaced
            self._places[kind, key] = namespace, (name := metadata(raw, "name"))
            self._objects.setdefault((kind, namespace), {})[name] = bytes(bytearray(orjson.dumps(raw)))

    async def send(self, method: str, path: str, body: object = None, /, **query: str) -> Any:
        if method != "GET":
            return {}
        parts = list(map(unquote, path.partition("/v1/")[2].split("/")))
        namespace, (plural, *name) = (parts[1], parts[2:]) if len(parts) > 2 else ("", parts)
        found = self._objects.get((_READ_AGAIN[plural], namespace), {})
        if name:
            if name[0] not in found:
                raise ApiError(404, "not in the recording")
            return orjson.loads(found[name[0]])
        field, _, value = query.get("fieldSelector", "").partition(",")[0].partition("=")
        if field == "spec.nodeName":
            rows = self._cluster.pods.on_nodes(self._cluster.nodes.rows([value]))[0]
            pods = (self._cluster.pods.records[row] for row in rows.tolist())
            return {"items": [orjson.loads(self._objects["Pod", pod.namespace][pod.name]) for pod in pods]}
        return {"items": [orjson.loads(text) for name, text in found.items() if value in ("", name)]}


class RecordedWatcher(Watcher):
    """It is never run: the replay hands each object to its reflector."""

    def behind(self) -> list[Kind]:
        return []
