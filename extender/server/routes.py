"""The routes, and how a request that cannot be answered is refused."""

import asyncio
import logging
import select
import time
from collections.abc import Awaitable, Callable
from contextlib import AbstractContextManager, nullcontext
from functools import partial

import orjson
from aiohttp import web
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, Histogram
from yarl import URL

from extender.kube.schema import InputError
from extender.model.affinity_filter import filter_nodes
from extender.offload import placements
from extender.offload.query import read_query
from extender.policy.prioritize import prioritize
from extender.server import bodies, preempt, wire
from extender.server.access import Access, Readers, refuse_foreign_hosts
from extender.server.recording.recording import Recording
from extender.server.service import NotReadyError, Service
from extender.sources.clock import Deadline, HungUpError

log = logging.getLogger(__name__)

# Seconds for all the waits and reads of one request. The scheduler's default timeout is 5, and the rest is
# for sending a large request and for the last computation, which cannot be interrupted.
DEADLINE = 3.0

Answer = Callable[[bytes, URL, Deadline], Awaitable[bytes]]


class Routes:
    """The aiohttp applications of the verbs' port and the status port."""

    def __init__(self, service: Service, recording: Recording | None = None) -> None:
        self.idle = asyncio.Event()  # clear while some verb has begun to arrive, and has no reply yet
        self.idle.set()
        self._service, self._cluster, self._metrics = service, service.cluster, service.metrics
        self._answering = 0
        self._recording = recording

    def status_app(self) -> web.Application:
        """Serve the probes and metrics. Anyone may be able to reach them, so none may name a pod."""
        app = web.Application(client_max_size=bodies.MAX_BODY)
        app.router.add_get("/healthz", self._healthz)
        app.router.add_get("/readyz", self._readyz)
        app.router.add_get("/metrics", self._scrape)
        return app

    def app(self, access: Access = Access()) -> web.Application:  # noqa: B008 (it cannot change)
        app = self.status_app()
        if access.loopback_host:
            app.middlewares.append(refuse_foreign_hosts)
        for path, answer in (
            ("/filter", self._filter),
            ("/offload/filter", self._offload_filter),
            ("/prioritize", self._prioritize),
            ("/preempt", partial(preempt.answer, self._service)),
        ):
            verb = path.rpartition("/")[2]
            app.router.add_post(path, partial(self._serve, verb, self._metrics.seconds.labels(verb), answer))
            self._metrics.errors.labels(verb)
        api = self._service.api
        readers = Readers(api) if api and access.token else None
        for path, read in (
            ("/decisions", self._decisions),
            ("/held-back", self._held_back),
            ("/placements", self._placements),
        ):
            app.router.add_get(path, readers.guard(read) if readers else read)
        return app

    async def _filter(self, body: bytes, _: URL, deadline: Deadline) -> bytes:
        await self._service.until_ready(deadline)
        request = wire.read_nodes_request(body)
        with self._as_sent(request):
            nodes = self._cluster.nodes.rows(request.names)
            verdicts = filter_nodes(self._cluster, request.incoming.pod, nodes, is_live=self._service.is_live)
            return wire.filter_reply(request, verdicts)

    async def _offload_filter(self, body: bytes, url: URL, deadline: Deadline) -> bytes:
        service = self._service
        try:
            await service.until_ready(deadline)
        except NotReadyError as error:
            request = wire.read_nodes_request(body)
            if not request.incoming.pod.nominated_node:
                raise
            service.offload.schedulers.add(request.incoming.pod.scheduler)
            service.waiters.rejected_unjudged(request.incoming.pod)
            return wire.rejection(request.names, str(error))  # an error would clear its nomination
        request = wire.read_nodes_request(body)
        if (query := read_query(url.raw_query_string)).one_node:
            await service.until_scoring_is_known(deadline)
        rows = partial(self._cluster.nodes.rows, request.names)
        incoming = request.incoming
        service.filters.note_call(incoming.pod, shows_offload=True)
        service.offload.note_call(incoming.pod)
        service.waiters.restore_nominations()
        answer = await service.offload.filter(incoming, rows, query, deadline)
        if answer.is_rejection:
            return wire.filter_reply(request, answer.verdicts, service.waiters.rejected(incoming, answer))
        service.waiters.passed(incoming.pod)
        return wire.filter_reply(request, answer.verdicts, "")

    async def _prioritize(self, body: bytes, _: URL, deadline: Deadline) -> bytes:
        await self._service.until_ready(deadline)
        request = wire.read_nodes_request(body)
        await self._service.last_binding.wait(pod := request.incoming.pod, deadline)
        self._service.filters.note_call(pod, shows_offload=False)
        scorers = self._service.policy.loaded.policy.scoring
        with self._as_sent(request):
            scores = prioritize(self._cluster, pod, self._cluster.nodes.rows(request.names), scorers)
        if self._service.is_live:
            self._service.last_binding.note(pod)
        return wire.prioritize_reply(request, scores)

    def _as_sent(self, request: wire.NodesRequest) -> AbstractContextManager[None]:
        """Whole Nodes are the scheduler's own view of them, so they win over the cache's."""
        return self._cluster.overlay("Node", request.nodes) if request.nodes else nullcontext()

    async def _serve(
        self, verb: str, seconds: Histogram, answer: Answer, request: web.Request
    ) -> web.Response:
        self._answering += 1
        self.idle.clear()
        try:
            return await self._respond(verb, seconds, answer, request)
        except Exception:  # aiohttp logs it, and answers 500
            self._metrics.errors.labels(verb).inc()
            raise
        finally:
            self._answering -= 1
            if not self._answering:
                self.idle.set()

    async def _respond(
        self, verb: str, seconds: Histogram, answer: Answer, request: web.Request
    ) -> web.Response:
        try:
            if (request.content_length or 0) > bodies.MAX_BODY:
                raise web.HTTPRequestEntityTooLarge(bodies.MAX_BODY, request.content_length or 0)
            body = await request.read()
        except web.HTTPRequestEntityTooLarge:
            return self._refuse(verb, 413, f"body: larger than {bodies.MAX_BODY // 2**20} MiB")
        except (web.RequestPayloadError, ConnectionError):
            return self._refuse(verb, 400, "body: cut short, or not encoded as its headers say")

        started = time.perf_counter()
        deadline = Deadline(self._service.clock, hung_up=partial(_has_hung_up, request)).within(DEADLINE)
        try:
            deadline.check_caller()
            if self._recording:
                with self._recording.call(request.path_qs, body) as call:
                    reply = call.reply = await answer(
                        body, request.rel_url, deadline._replace(on_decide=call.on_decide)
                    )
            else:
                reply = await answer(body, request.rel_url, deadline)
            return web.Response(body=reply, content_type="application/json")
        except InputError as error:
            return self._refuse(verb, 400, str(error))
        except (NotReadyError, HungUpError) as error:
            return self._refuse(verb, 503, str(error))
        finally:
            seconds.observe(time.perf_counter() - started)

    def _refuse(self, verb: str, status: int, message: str) -> web.Response:
        self._metrics.errors.labels(verb).inc()
        log.warning("refused %s: %r", verb, message)
        # The scheduler shows filter's Error, but only from a 200. Of other verbs it shows the status.
        status, body = 200 if verb == "filter" else status, wire.error_reply(verb, message)
        return web.Response(status=status, body=body, content_type="application/json")

    async def _healthz(self, _: web.Request) -> web.Response:
        dead = self._service.tasks.dead
        return web.Response(status=500 if dead else 200, text=f"{dead} died\n" if dead else "ok\n")

    async def _readyz(self, _: web.Request) -> web.Response:
        reason = self._service.not_ready()
        return web.Response(status=503 if reason else 200, text=f"{reason or 'ok'}\n")

    async def _decisions(self, _: web.Request) -> web.Response:
        lists = self._service.recorder.lines(), self._service.evictions.lines
        body = b'{"decisions":[%b],"evictions":[%b]}' % tuple(map(b",".join, lists))
        return web.Response(body=body, content_type="application/json")

    async def _held_back(self, _: web.Request) -> web.Response:
        body = orjson.dumps({"pods": self._service.waiters.held_back()})
        return web.Response(body=body, content_type="application/json")

    async def _placements(self, request: web.Request) -> web.Response:
        found = self._service.offload.placements.of_pod(request.query.get("pod", ""))
        body = orjson.dumps({"format": placements.FORMAT, "placements": found})
        return web.Response(body=body, content_type="application/json")

    async def _scrape(self, _: web.Request) -> web.Response:
        return web.Response(body=self._metrics.scrape(), headers={"Content-Type": CONTENT_TYPE_PLAIN_0_0_4})


def _has_hung_up(request: web.Request) -> bool:
    """Ask the kernel too. After a stall, aiohttp hands over a request before it sees the close."""
    if request.transport is None or request.transport.is_closing():
        return True
    poll = select.poll()
    poll.register(request.transport.get_extra_info("socket"), getattr(select, "POLLRDHUP", 0))  # Linux only
    return bool(poll.poll(0))
