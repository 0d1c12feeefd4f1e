"""Starting and stopping the service."""

import asyncio
import gc
import logging
import ssl
from collections.abc import AsyncIterator, Iterable
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from pathlib import Path

from aiohttp import web
from aiohttp.http import HttpProcessingError
from yarl import URL

from extender.cache.cluster import Cluster
from extender.kube.kinds import Record
from extender.kube.schema import InputError
from extender.policy.plugins.hangs import Hangs
from extender.server.access import Access
from extender.server.recording.recording import Recording
from extender.server.routes import Routes
from extender.server.routing.webhook import Webhook, WebhookOptions
from extender.server.service import Service
from extender.server.tls import Tls
from extender.sources.api import Api
from extender.sources.clock import Clock
from extender.sources.watch import Watcher
from scoring.jit import compile_kernels

log = logging.getLogger(__name__)

# Seconds. The scheduler keeps idle connections for 90, and does not resend a POST if we close one under it.
KEEP_ALIVE = 120
SHUTDOWN = 5  # for the verbs that have begun; the scheduler waits no longer for them
LAST_WRITES = 1  # for sending the last replies, which are small
YOUNG_OBJECTS = 20_000
RECORDS_PER_TURN = 200  # of a snapshot, between two chances for a request


def _shorten_protocol_errors(record: logging.LogRecord) -> bool:
    """A caller that does not speak HTTP, such as one that tries TLS, is bad input and not a fault of ours."""
    error = record.exc_info[1] if record.exc_info else None
    if isinstance(error, HttpProcessingError):
        record.msg, record.args, record.exc_info = "not an HTTP request: %r", (error.message[:200],), None
    return True


log.addFilter(_shorten_protocol_errors)


@asynccontextmanager
async def serving(
    source: Api | Iterable[Record],
    host: str,
    port: int,
    policy: Path | None = None,
    tls: Tls | None = None,
    status: tuple[str, int] | None = None,
    hangs: Hangs | None = None,
    recording: Recording | None = None,
    *,
    access: Access = Access(),  # noqa: B008 (it cannot change)
    scheduler_name: str = "",
    webhook: WebhookOptions | None = None,
) -> AsyncIterator[URL]:
    """Listen at once, and enter when the kernels are compiled. A live source may not be in sync by then.

    `status` is a second host and port, for the probes and metrics. Records are drawn on another thread.
    """
    cluster = Cluster()
    watcher = Watcher(source, cluster) if isinstance(source, Api) else None
    # The listeners close first, since the last replies need the watch and the API server.
    async with AsyncExitStack() as stack, AsyncExitStack() as listeners:
        if watcher:
            stack.push_async_callback(watcher.api.close)
        service = Service(cluster, watcher, policy, Clock(), hangs, scheduler_name)
        routes = Routes(service, recording)
        if recording:
            recording.follow(service)
            stack.callback(recording.close)
        service.metrics.tls_is_current.set_function(lambda: tls is None or tls.is_current)
        if tls:
            service.tasks.periodically(tls.poll)
        stack.callback(service.tasks.stop)
        service.tasks.start()
        if status:
            url = await listeners.enter_async_context(listening(routes, routes.status_app(), *status))
            log.info("probes and metrics are on %s", url)
        if webhook and watcher:
            routing = Webhook(service, watcher.api, webhook, scheduler_name)
            await listeners.enter_async_context(
                listening(routes, routing.app(), webhook.host, webhook.port, routing.certificates.context)
            )
            service.tasks.spawn(routing.run(), vital=True)
        context = tls.context if tls else None
        url = await listeners.enter_async_context(listening(routes, routes.app(access), host, port, context))
        log.info("listening on %s; compiling kernels, unless they are cached", url)

        # By default, collections would come 30 times as often while the cache fills.
        gc.set_threshold(YOUNG_OBJECTS)
        records = [] if isinstance(source, Api) else await asyncio.to_thread(list, source)
        # Before the cache fills, because its indexes call kernels too.
        await asyncio.to_thread(compile_kernels)
        await service.policy.warm_up()
        service.judging = True
        if watcher:
            service.tasks.spawn(watcher.run(), vital=True)
            service.tasks.spawn(_finish_in_sync(service, watcher, cluster), vital=True)
        else:
            for count, record in enumerate(records):
                cluster.put(record)
                if not count % RECORDS_PER_TURN:
                    await asyncio.sleep(0)
            del records
            service.look_for_owners()
            await _finish(service, cluster)
        service.started = True
        yield url


@asynccontextmanager
async def listening(
    routes: Routes, app: web.Application, host: str, port: int, tls: ssl.SSLContext | None = None
) -> AsyncIterator[URL]:
    runner = web.AppRunner(
        app,
        logger=log,
        access_log=None,
        auto_decompress=False,
        keepalive_timeout=KEEP_ALIVE,
        shutdown_timeout=LAST_WRITES,
    )
    await runner.setup()
    try:
        site = web.TCPSite(runner, host or None, port, ssl_context=tls)
        try:
            await site.start()
        except OSError as error:
            raise InputError(f"cannot listen on {host}:{port}: {error.strerror}") from None
        try:
            yield URL.build(scheme="https" if tls else "http", host=host or "0.0.0.0", port=site.port)
        finally:
            await site.stop()
            await _drain(routes)
    finally:
        await runner.cleanup()


async def _drain(routes: Routes) -> None:
    """aiohttp's own shutdown stops reading, so it would never answer a request that is still arriving."""
    with suppress(TimeoutError):
        async with asyncio.timeout(SHUTDOWN):
            await routes.idle.wait()


async def _finish_in_sync(service: Service, watcher: Watcher, cluster: Cluster) -> None:
    await watcher.in_sync.wait()
    await _finish(service, cluster)


async def _finish(service: Service, cluster: Cluster) -> None:
    """Do the last work before the server is ready, once the cache is filled."""
    await service.policy.warm_on_cluster()
    await service.policy.judge_ahead()
    service.judging = False
    gc.freeze()  # a full collection would otherwise walk every record, in the middle of some request
    log.info("ready, with %d nodes and %d pods", cluster.count("Node"), cluster.count("Pod"))
