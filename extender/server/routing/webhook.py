"""Answering the API server's AdmissionReviews. No pod is ever refused."""

import asyncio
import base64
import logging
import math
from collections.abc import Awaitable, Callable
from contextlib import nullcontext
from typing import NamedTuple

import msgspec
import orjson
from aiohttp import web

from extender.kube.pod import DEFAULT_SCHEDULER
from extender.server.routing.certificates import Certificates
from extender.server.service import Service
from extender.sources.api import Api, path_of

log = logging.getLogger(__name__)

# Seconds.
LOOK_EVERY = 1  # at the Lease and the caBundle, while pods cannot be routed
LOOK_AGAIN = 5  # while they can
LOOK_TIMEOUT = 5
# Routing outlasts a failover, which takes up to 17, and a broken watch. Else the default scheduler, which
# protects nothing, would get the pods that come meanwhile.
GIVE_UP_AFTER = 30
READ_TIMEOUT = 3  # the webhook's timeoutSeconds
# Bytes. Any pod can reach this port, so large bodies take turns.
MAX_BODY = 20 * 2**20  # the API server takes objects of 3 MiB, and JSON can take six bytes for one
LARGE_BODY = 2**16
LARGE_AT_ONCE = 2


class WebhookOptions(NamedTuple):
    """Where the webhook listens, and the objects that the chart makes for it."""

    host: str
    port: int
    namespace: str
    name: str  # of the Service, the scheduler's Lease and the MutatingWebhookConfiguration


class _Spec(msgspec.Struct, rename="camel"):
    scheduler_name: str = DEFAULT_SCHEDULER
    node_name: str = ""


class _Pod(msgspec.Struct):
    spec: _Spec


class _Request(msgspec.Struct):
    uid: str
    operation: str
    namespace: str
    object: _Pod


class _Review(msgspec.Struct):
    request: _Request


class Webhook:
    """Routes pods for as long as our scheduler is seen to work."""

    def __init__(self, service: Service, api: Api, options: WebhookOptions, scheduler: str) -> None:
        self.certificates = Certificates(api, service.clock, options.namespace, options.name)
        self._service = service
        self._api = api
        self._lease = path_of("coordination.k8s.io/v1", options.namespace, "leases", options.name)
        # Our scheduler cannot place its own pods, or those that a node needs before it can run them.
        self._never_routed = {"kube-system", options.namespace}
        patch = [{"op": "add", "path": "/spec/schedulerName", "value": scheduler}]
        self._patch = base64.b64encode(orjson.dumps(patch)).decode()
        self._renew_time: str | None = None  # the Lease's, at the last look
        self._seen_working = -math.inf  # monotonic
        self._large_bodies = asyncio.Semaphore(LARGE_AT_ONCE)
        self._failures: dict[str, str] = {}  # the last that was logged, by what was looked at
        service.metrics.not_routing.set_function(lambda: not self._is_routing())

    def app(self) -> web.Application:
        app = web.Application(client_max_size=MAX_BODY)
        app.router.add_post("/route", self._review)
        return app

    async def run(self) -> None:
        while True:
            await self.look()
            await asyncio.sleep(LOOK_AGAIN if self._is_routing() else LOOK_EVERY)

    async def look(self) -> None:
        await self._try("keep the webhook's certificate trusted", self.certificates.poll)
        await self._try("read the scheduler's Lease", self._read_lease)

    async def _try(self, what: str, work: Callable[[], Awaitable[None]]) -> None:
        try:
            async with asyncio.timeout(LOOK_TIMEOUT):
                await work()
        except Exception as error:  # whatever it was, the next look tries again
            if self._failures.get(what) != repr(error):
                log.warning("cannot %s: %r", what, error)
            self._failures[what] = repr(error)
        else:
            self._failures.pop(what, None)

    async def _read_lease(self) -> None:
        """A leader renews it every 2 s. Looking for a change needs no trust in that machine's clock."""
        spec = (await self._api.get(self._lease) or {}).get("spec") or {}
        renew_time = spec.get("renewTime") or ""
        is_renewed = spec.get("holderIdentity") and self._renew_time not in (None, renew_time)
        if is_renewed and not self._service.not_ready():
            self._seen_working = self._service.clock.monotonic()
        self._renew_time = renew_time

    def _can_schedule(self) -> bool:
        return self._service.clock.monotonic() - self._seen_working < GIVE_UP_AFTER

    def _is_routing(self) -> bool:
        return self.certificates.is_trusted and self._can_schedule()

    async def _review(self, request: web.Request) -> web.Response:
        is_small = request.content_length is not None and request.content_length < LARGE_BODY
        try:
            async with asyncio.timeout(READ_TIMEOUT), nullcontext() if is_small else self._large_bodies:
                asked = msgspec.json.decode(await request.read(), type=_Review).request
        except (ValueError, RecursionError, TimeoutError, ConnectionError, web.RequestPayloadError):
            return web.Response(status=400, text="expected the AdmissionReview of a pod\n")
        response: dict[str, object] = {"uid": asked.uid, "allowed": True}
        if self._is_ours_to_route(asked) and self._can_schedule():
            response |= {"patchType": "JSONPatch", "patch": self._patch}
            self._service.metrics.routed.inc()
        review = {"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response}
        return web.Response(body=orjson.dumps(review), content_type="application/json")

    def _is_ours_to_route(self, asked: _Request) -> bool:
        spec = asked.object.spec
        is_new = asked.operation == "CREATE" and not spec.node_name
        is_default = spec.scheduler_name in ("", DEFAULT_SCHEDULER)
        return is_new and is_default and asked.namespace not in self._never_routed
