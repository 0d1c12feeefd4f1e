"""The routes, and how a request that cannot be answered is refused."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AbstractContextManager, suppress
from functools import partial
from pathlib import Path

from aiohttp import web
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest

from extender.cluster.mirror import Cluster
from extender.kube.schema import InputError
from extender.server import wire
from extender.server.chores import repeat
from extender.server.history import History
from extender.server.metrics import Metrics
from extender.server.policy_file import PolicyFile
from extender.server.preemption import Preemptions
from extender.sources.watch import Watcher
from extender.verbs.decision import Outcome
from extender.verbs.filter import filter_nodes
from extender.verbs.prioritize import prioritize

log = logging.getLogger(__name__)

# Seconds that a verb waits for a broken watch to come back. A refused preemptor may not retry for minutes.
READY_WAIT = 1.5


class _NotReadyError(Exception):
    pass


class Service:
    def __init__(
        self,
        cluster: Cluster,
        watcher: Watcher | None = None,
        policy: Path | None = None,
        clock: Callable[[], float] = time.time,
    ) -> None:
        """watcher: None for a snapshot. Raises InputError for a bad policy file."""
        self.started = False  # the kernels are compiled, and a snapshot is loaded
        self._cluster, self._watcher = cluster, watcher
        self._policy, self._history = PolicyFile(cluster, policy), History()
        self._metrics = Metrics(cluster, watcher.unreadable if watcher else {}, self._policy)
        api = watcher.api if watcher else None
        self._preemptions = Preemptions(cluster, self._policy, api, self._history, self._metrics, clock)

    def app(self) -> web.Application:
        app = web.Application(client_max_size=wire.MAX_BODY)
        verbs = {"filter": self._filter, "prioritize": self._prioritize, "preempt": self._preempt}
        for verb, answer in verbs.items():
            app.router.add_post(f"/{verb}", partial(self._serve, verb, answer))
        app.router.add_get("/healthz", self._healthz)
        app.router.add_get("/readyz", self._readyz)
        app.router.add_get("/metrics", self._scrape)
        app.router.add_get("/decisions", self._decisions)
        app.cleanup_ctx.append(self._doing_chores)
        return app

    async def _doing_chores(self, _: web.Application) -> AsyncIterator[None]:
        tasks = [
            asyncio.create_task(repeat(self._policy.poll)),
            *(
                asyncio.create_task(repeat(chore, when=lambda: not self._not_ready()))
                for chore in self._preemptions.chores()
            ),
        ]
        yield
        for task in tasks:
            task.cancel()

    async def _filter(self, body: bytes) -> bytes:
        await self._until_ready()
        request = wire.read_nodes_request(body)
        with self._as_sent(request):
            return wire.filter_reply(
                request, filter_nodes(self._cluster, request.incoming.pod, request.names)
            )

    async def _prioritize(self, body: bytes) -> bytes:
        await self._until_ready()
        request, scorers = wire.read_nodes_request(body), self._policy.loaded.policy.scoring
        with self._as_sent(request):
            return wire.prioritize_reply(
                request, prioritize(self._cluster, request.incoming.pod, request.names, scorers)
            )

    async def _preempt(self, body: bytes) -> bytes:
        request = wire.read_preempt_request(body)
        if not self._policy.is_shadow:
            await self._until_ready()
            return wire.preempt_reply(request, await self._preemptions.decide(request))
        try:
            self._check_ready()
            if self._preemptions.shadow(request).outcome is Outcome.NEVER:
                return wire.victims_reply({}, {})
        except Exception as error:  # shadow mode changes nothing, even when we cannot decide
            self._metrics.errors.labels("preempt").inc()
            ours = not isinstance(error, InputError | _NotReadyError)
            log.warning("passed an offer through without a decision: %r", str(error), exc_info=ours)
        return wire.victims_reply(request.offer, request.violations)

    def _as_sent(self, request: wire.NodesRequest) -> AbstractContextManager[None]:
        """Whole Nodes are the scheduler's own view of them, so they win over the mirror's."""
        return self._cluster.supposing("Node", request.nodes)

    async def _serve(
        self, verb: str, answer: Callable[[bytes], Awaitable[bytes]], request: web.Request
    ) -> web.Response:
        try:
            if (request.content_length or 0) > wire.MAX_BODY:
                raise web.HTTPRequestEntityTooLarge(wire.MAX_BODY, request.content_length or 0)
            body = await request.read()
        except web.HTTPRequestEntityTooLarge:
            return self._refuse(verb, 413, f"body: larger than {wire.MAX_BODY // 2**20} MiB")
        except (web.RequestPayloadError, ConnectionError):
            return self._refuse(verb, 400, "body: cut short, or not encoded as its headers say")

        with self._metrics.seconds.labels(verb).time():
            try:
                return web.Response(body=await answer(body), content_type="application/json")
            except InputError as error:
                return self._refuse(verb, 400, str(error))
            except _NotReadyError as error:
                return self._refuse(verb, 503, str(error))

    async def _until_ready(self) -> None:
        if self.started and self._watcher and not self._watcher.in_sync.is_set():
            with suppress(TimeoutError):
                await asyncio.wait_for(self._watcher.in_sync.wait(), READY_WAIT)
        self._check_ready()

    def _check_ready(self) -> None:
        if reason := self._not_ready():
            raise _NotReadyError(f"kube-reprieve is not ready: {reason}")

    def _refuse(self, verb: str, status: int, message: str) -> web.Response:
        self._metrics.errors.labels(verb).inc()
        log.warning("refused %s: %r", verb, message)
        # The scheduler shows filter's Error, but only from a 200. Of other verbs it shows the status.
        status = 200 if verb == "filter" else status
        return web.Response(
            status=status, body=wire.error_reply(verb, message), content_type="application/json"
        )

    def _not_ready(self) -> str:
        if not self.started:
            return "compiling kernels"
        if self._watcher and (behind := self._watcher.behind()):
            return f"not in sync with the API server ({', '.join(behind)})"
        return ""

    async def _healthz(self, _: web.Request) -> web.Response:
        return web.Response(text="ok\n")

    async def _readyz(self, _: web.Request) -> web.Response:
        reason = self._not_ready()
        return web.Response(status=503 if reason else 200, text=f"{reason or 'ok'}\n")

    async def _decisions(self, _: web.Request) -> web.Response:
        return web.Response(body=self._history.as_json(), content_type="application/json")

    async def _scrape(self, _: web.Request) -> web.Response:
        body = generate_latest(self._metrics.registry)
        return web.Response(body=body, headers={"Content-Type": CONTENT_TYPE_PLAIN_0_0_4})
