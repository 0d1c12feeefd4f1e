"""A stand-in API server that lists a generated cluster, and sends pod events on demand.

A real one could not send 500 events a second and leave two cores quiet enough to time microseconds.
"""

import asyncio
import json
import sys
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import chain, count, cycle
from pathlib import Path
from typing import NamedTuple

import orjson
import typer
import uvloop
from aiohttp import web

from extender.kube.kinds import KINDS
from loadtests import objects
from loadtests.bench.large_objects import TENANTS
from loadtests.rig import reprieve
from loadtests.rig.processes import free_port, loopback_session, running
from loadtests.workload import Running, Workload

_KINDS = {watched.resource: kind for kind, watched in KINDS.items()}
ALIVE = 1000  # of the pods that come and go


class Replayed(NamedTuple):
    workload: Workload
    extender: reprieve.Extender
    url: str
    start_seconds: float  # until the extender was ready

    def send_events(self, per_second: int) -> None:
        """Until further notice."""
        loopback_session().post(f"{self.url}/rate/{per_second}").raise_for_status()

    def edit(self, namespace: objects.Object) -> None:
        loopback_session().post(f"{self.url}/namespace", json=namespace).raise_for_status()

    def churn(self, pods: int) -> None:
        """Have this many pods come and go, each with a label of its own and an app's term."""
        loopback_session().post(f"{self.url}/churn/{pods}").raise_for_status()


@contextmanager
def replayed(
    folder: Path,
    nodes: int,
    pods: int,
    *options: str,
    unique_labels: bool = False,
    listen: int = 0,
    tenant: str = "",
    tenant_scale: float = 1,
) -> Iterator[Replayed]:
    """options, listen: for `reprieve serve`. tenant: one of TENANTS, whose objects are added."""
    port = free_port()
    url, kubeconfig = f"http://127.0.0.1:{port}", folder / f"{port}.kubeconfig"
    context = {"name": "c", "context": {"cluster": "c"}}
    clusters = [{"name": "c", "cluster": {"server": url}}]
    kubeconfig.write_text(json.dumps({"clusters": clusters, "contexts": [context], "current-context": "c"}))
    arguments = port, nodes, pods, int(unique_labels), tenant, tenant_scale
    command = [sys.executable, "-m", __name__, *map(str, arguments)]
    with running(command, folder / f"{port}-api.log", lambda: loopback_session().post(f"{url}/rate/0").ok):
        started = time.monotonic()
        with reprieve.serve(
            folder / f"{port}.log", "--kubeconfig", str(kubeconfig), *options, port=listen
        ) as extender:
            seconds = time.monotonic() - started
            yield Replayed(Workload(nodes, pods, unique_labels=unique_labels), extender, url, seconds)


class _Server:
    def __init__(self, workload: Workload, more: Iterable[objects.Object]) -> None:
        self._pods: dict[str, bytes] = {}  # by name
        self._items: defaultdict[str, list[bytes]] = defaultdict(list)
        for each in chain(workload.everything(), more):
            self._items[each["kind"]].append(text := orjson.dumps(each))
            if each["kind"] == "Pod":
                self._pods[each["metadata"]["name"]] = text
        self._events, self._hosts = cycle(list(_lives(workload))), cycle(workload.names)
        self._numbers = count()
        self._sending: asyncio.Task[None] | None = None
        self._watches: dict[str, web.StreamResponse] = {}

    async def list_or_watch(self, request: web.Request) -> web.StreamResponse:
        kind = _KINDS[request.match_info["plural"]]
        if "watch" not in request.query:
            start = int(request.query.get("continue", 0))
            stop = start + int(request.query["limit"])
            metadata = {"resourceVersion": "1", "continue": str(stop) * (stop < len(self._items[kind]))}
            items = b",".join(self._items[kind][start:stop])
            return web.Response(body=b'{"metadata":%b,"items":[%b]}' % (orjson.dumps(metadata), items))
        response = web.StreamResponse()
        await response.prepare(request)
        self._watches[kind] = response
        while True:
            await response.write(b"\n")  # a sign of life
            await asyncio.sleep(5)

    async def get_pod(self, request: web.Request) -> web.Response:
        return web.Response(body=self._pods[request.match_info["name"]])

    async def edit_namespace(self, request: web.Request) -> web.Response:
        await self._watches["Namespace"].write(b'{"type":"MODIFIED","object":%b}\n' % await request.read())
        return web.Response()

    async def set_rate(self, request: web.Request) -> web.Response:
        if self._sending:
            self._sending.cancel()
        if rate := int(request.match_info["number"]):
            self._sending = asyncio.create_task(self._send(rate))
        return web.Response()

    async def _send(self, rate: int) -> None:
        started = time.monotonic()
        for i in count(1):
            await self._watches["Pod"].write(next(self._events))
            await asyncio.sleep(max(0, started + i / rate - time.monotonic()))

    async def churn(self, request: web.Request) -> web.Response:
        total, first = int(request.match_info["number"]), next(self._numbers) * 10**8
        for i in range(first, first + total + ALIVE):
            added = _slim("ADDED", i, next(self._hosts)) * (i < first + total)
            await self._watches["Pod"].write(added + _slim("DELETED", i - ALIVE, "") * (i >= first + ALIVE))
        return web.Response()


def _lives(workload: Workload) -> Iterator[bytes]:
    """The events of 1,000 pods, each from its creation to its deletion, of apps that no request is about."""
    for i in range(1000):
        app = workload.apps[i % min(10, len(workload.apps))]._replace(name=f"passing-{i // 50}")
        pod, host = Running(f"passing-{i}", app, i), workload.names[i % len(workload.names)]
        pending, started = workload.replica(app, pod.name), workload.running(pod, host)
        bound = pending | {"spec": started["spec"]}
        ending = started | {"metadata": started["metadata"] | {"deletionTimestamp": objects.timestamp(10**9)}}
        for kind, state in zip(
            ("ADDED", *["MODIFIED"] * 3, "DELETED"), (pending, bound, started, ending, ending), strict=True
        ):
            yield orjson.dumps({"type": kind, "object": state}) + b"\n"


def _slim(kind: str, number: int, host: str) -> bytes:
    labels = {"app": f"job-{number // 10}", f"run-{number}": str(number)}
    term = {"labelSelector": {"matchLabels": {"app": labels["app"]}}, "topologyKey": objects.HOST}
    metadata = {"name": f"job-{number}", "uid": f"uid-{number}", "labels": labels}
    spec = {"nodeName": host, "affinity": {"podAntiAffinity": {objects.REQUIRED: [term]}}}
    return orjson.dumps({"type": kind, "object": {"metadata": metadata, "spec": spec}}) + b"\n"


async def _version(_: web.Request) -> web.Response:
    return web.json_response({"major": "1", "minor": "34"})


def main(port: int, nodes: int, pods: int, unique_labels: int, tenant: str, tenant_scale: float) -> None:
    workload = Workload(nodes, pods, unique_labels=bool(unique_labels), volumes=True)
    server = _Server(workload, TENANTS[tenant](workload.names, tenant_scale) if tenant else ())
    app = web.Application()
    app.add_routes([web.get("/api/v1/namespaces/{namespace}/pods/{name}", server.get_pod)])
    app.add_routes(
        [web.get(f"/{prefix}/{{plural}}", server.list_or_watch) for prefix in ("api/v1", "apis/{group}/v1")]
    )
    app.add_routes([web.post("/rate/{number}", server.set_rate), web.post("/churn/{number}", server.churn)])
    app.add_routes([web.post("/namespace", server.edit_namespace), web.get("/version", _version)])
    web.run_app(app, host="127.0.0.1", port=port, access_log=None, loop=uvloop.new_event_loop())


if __name__ == "__main__":
    typer.run(main)
