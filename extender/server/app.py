"""The routes, and how a request that cannot be answered is refused."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AbstractContextManager, nullcontext, suppress
from functools import partial
from pathlib import Path

from aiohttp import web
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, Histogram

from extender.cache.cluster import Cluster
from extender.kube.schema import InputError
from extender.offload.filter import Offload
from extender.preemption.enforce import Enforcer
from extender.preemption.recorder import Recorder
from extender.preemption.shadow import Shadow
from extender.runtime.last_binding import LastBinding
from extender.runtime.metrics import Metrics
from extender.runtime.periodic import repeat
from extender.runtime.pod_writer import PodWriter
from extender.runtime.policy_file import PolicyFile
from extender.server import wire
from extender.server.tls import Tls
from extender.sources.watch import Watcher
from extender.verbs.filter import filter_nodes
from extender.verbs.preempt.pending import PendingPreemptions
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
        tls: Tls | None = None,
    ) -> None:
        """watcher: None for a snapshot. Raises InputError for a bad policy file."""
        self.started = False  # the kernels are compiled, and a snapshot is loaded
        self.answering = 0  # verbs that have begun to arrive, and have no reply yet
        self._cluster, self._watcher, self._tls = cluster, watcher, tls
        self._policy, preemptions = PolicyFile(cluster, policy), PendingPreemptions()
        self._metrics = Metrics(cluster, watcher, self._policy)
        self._metrics.ready.set_function(lambda: not self._not_ready())
        self._metrics.tls_is_current.set_function(lambda: tls is None or tls.is_current)
        self._recorder = Recorder(cluster, self._policy, preemptions, self._metrics, clock)
        shared = cluster, self._policy, preemptions
        api = watcher.api if watcher else None
        writes = PodWriter(api, self._metrics) if api else None
        self._offload = Offload(*shared, self._metrics, clock, api, writes)
        self._enforcer = Enforcer(*shared, self._recorder, self._offload, clock, api, writes)
        self._shadow = Shadow(*shared, self._recorder, self._offload, clock)
        self._last_binding = LastBinding(cluster, self._metrics.waited)

    async def warm_up(self) -> None:
        """Call the plugins once. Raises InputError if one does not compile."""
        await self._policy.warm_up()

    async def warm_on_cluster(self) -> None:
        await self._policy.warm_on_cluster()

    def status_app(self) -> web.Application:
        """Anyone may be able to reach it, so nothing here may name a pod."""
        return self._with_status(web.Application())

    def app(self) -> web.Application:
        app = self._with_status(web.Application(client_max_size=wire.MAX_BODY))
        for path, answer in (
            ("/filter", self._filter),
            ("/offload/filter", self._offload_filter),
            ("/prioritize", self._prioritize),
            ("/preempt", self._preempt),
        ):
            verb = path.rpartition("/")[2]
            app.router.add_post(path, partial(self._serve, verb, self._metrics.seconds.labels(verb), answer))
            self._metrics.errors.labels(verb)
        app.router.add_get("/decisions", self._decisions)
        app.cleanup_ctx.append(self._doing_chores)
        return app

    def _with_status(self, app: web.Application) -> web.Application:
        app.router.add_get("/healthz", self._healthz)
        app.router.add_get("/readyz", self._readyz)
        app.router.add_get("/metrics", self._scrape)
        return app

    async def _doing_chores(self, _: web.Application) -> AsyncIterator[None]:
        def enforcing() -> bool:
            return not (self._not_ready() or self._policy.is_shadow)

        chores = (
            repeat(self._policy.poll, when=lambda: self.started),
            repeat(self._policy.judge_ahead, when=lambda: self.started),
            repeat(self._offload.tidy, when=lambda: not self._not_ready()),
            repeat(self._enforcer.send_events, when=enforcing),
            repeat(self._enforcer.clear_stale_nominations, when=enforcing),
            *([repeat(self._tls.poll)] if self._tls else []),
        )
        tasks = list(map(asyncio.create_task, chores))
        yield
        for task in tasks:
            task.cancel()

    async def _filter(self, body: bytes) -> bytes:
        await self._until_ready()
        request = wire.read_nodes_request(body)
        with self._as_sent(request):
            verdicts = filter_nodes(
                self._cluster, request.incoming.pod, self._cluster.nodes.rows(request.names)
            )
        return wire.filter_reply(request, verdicts)

    async def _offload_filter(self, body: bytes) -> bytes:
        try:
            await self._until_ready()
        except _NotReadyError as error:
            incoming, names, *_ = wire.read_nodes_request(body)
            if not incoming.pod.nominated_node:
                raise
            self._offload.hold(incoming)
            return wire.rejection(names, str(error))  # an error would clear its nomination
        request = wire.read_nodes_request(body)
        await self._last_binding.wait(request.incoming.pod)  # a short answer goes by the scores
        rows = partial(self._cluster.nodes.rows, request.names)
        return wire.filter_reply(request, *await self._offload.filter(request.incoming, rows))

    async def _prioritize(self, body: bytes) -> bytes:
        await self._until_ready()
        request = wire.read_nodes_request(body)
        await self._last_binding.wait(pod := request.incoming.pod)
        scorers = self._policy.loaded.policy.scoring
        with self._as_sent(request):
            scores = prioritize(self._cluster, pod, self._cluster.nodes.rows(request.names), scorers)
        if self._watcher:
            self._last_binding.expect(pod, scorers)
        return wire.prioritize_reply(request, scores)

    async def _preempt(self, body: bytes) -> bytes:
        request = wire.read_preempt_request(body)
        if self._policy.is_shadow:
            return self._shadow.reply(request, self._not_ready())
        await self._until_ready()
        return wire.preempt_reply(request, await self._enforcer.decide(request))

    def _as_sent(self, request: wire.NodesRequest) -> AbstractContextManager[None]:
        """Whole Nodes are the scheduler's own view of them, so they win over the cache's."""
        return self._cluster.overlay("Node", request.nodes) if request.nodes else nullcontext()

    async def _serve(
        self, verb: str, seconds: Histogram, answer: Callable[[bytes], Awaitable[bytes]], request: web.Request
    ) -> web.Response:
        self.answering += 1
        try:
            return await self._respond(verb, seconds, answer, request)
        except Exception:  # aiohttp logs it, and answers 500
            self._metrics.errors.labels(verb).inc()
            raise
        finally:
            self.answering -= 1

    async def _respond(
        self, verb: str, seconds: Histogram, answer: Callable[[bytes], Awaitable[bytes]], request: web.Request
    ) -> web.Response:
        try:
            if (request.content_length or 0) > wire.MAX_BODY:
                raise web.HTTPRequestEntityTooLarge(wire.MAX_BODY, request.content_length or 0)
            body = await request.read()
        except web.HTTPRequestEntityTooLarge:
            return self._refuse(verb, 413, f"body: larger than {wire.MAX_BODY // 2**20} MiB")
        except (web.RequestPayloadError, ConnectionError):
            return self._refuse(verb, 400, "body: cut short, or not encoded as its headers say")

        started = time.perf_counter()
        try:
            return web.Response(body=await answer(body), content_type="application/json")
        except InputError as error:
            return self._refuse(verb, 400, str(error))
        except _NotReadyError as error:
            return self._refuse(verb, 503, str(error))
        finally:
            seconds.observe(time.perf_counter() - started)

    async def _until_ready(self) -> None:
        if self.started and self._watcher and not self._watcher.in_sync.is_set():
            with suppress(TimeoutError):
                async with asyncio.timeout(READY_WAIT):
                    await self._watcher.in_sync.wait()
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
        return "" if self._policy.is_warm else "compiling plugins"

    async def _healthz(self, _: web.Request) -> web.Response:
        return web.Response(text="ok\n")

    async def _readyz(self, _: web.Request) -> web.Response:
        reason = self._not_ready()
        return web.Response(status=503 if reason else 200, text=f"{reason or 'ok'}\n")

    async def _decisions(self, _: web.Request) -> web.Response:
        return web.Response(body=self._recorder.as_json(), content_type="application/json")

    async def _scrape(self, _: web.Request) -> web.Response:
        return web.Response(body=self._metrics.scrape(), headers={"Content-Type": CONTENT_TYPE_PLAIN_0_0_4})
