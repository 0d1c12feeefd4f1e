"""Who may call the verbs' port. Loopback is not private: browsers and pods on the host's network reach it."""

import asyncio
import ipaddress
import logging
from typing import Any, NamedTuple

from aiohttp import web
from aiohttp.typedefs import Handler

from extender.sources.api import Api

log = logging.getLogger(__name__)

# A user who logs in with a certificate has no token to show. So the commands ask the API server for one of
# this account, which takes an admin's rights. Its audience makes it good for nothing but these reads.
READER_NAMESPACE = "kube-system"
READER_ACCOUNT = "default"
AUDIENCE = "kube-reprieve"
REVIEW_TIMEOUT = 10  # seconds

_HOW = (
    "send the header `Authorization: Bearer TOKEN`, with the token of a user who may list all pods, or "
    f"that of `kubectl create token {READER_ACCOUNT} -n {READER_NAMESPACE} --audience {AUDIENCE}`\n"
)


class Access(NamedTuple):
    """What the verbs' port asks of its callers."""

    loopback_host: bool = True  # the Host header names loopback
    token: bool = False  # to read the records of a live cluster, which name every tenant's pods


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


@web.middleware
async def refuse_foreign_hosts(request: web.Request, handler: Handler) -> web.StreamResponse:
    """A web page can point its own name at 127.0.0.1, and then read our replies."""
    header = request.headers.get("Host", "localhost")  # only a browser is in question, and it sends one
    host = header[1:].partition("]")[0] if header.startswith("[") else header.partition(":")[0]
    if host != "127.0.0.1" and not is_loopback(host):
        return web.Response(status=421, text="the Host header must be localhost or a loopback address\n")
    return await handler(request)


class Readers:
    """Asks the API server whether a caller may read the records."""

    def __init__(self, api: Api) -> None:
        self._api = api
        self._one_at_a_time = asyncio.Lock()  # a stranger must not use up the scheduler's share of the API

    def guard(self, handler: Handler) -> Handler:
        async def guarded(request: web.Request) -> web.StreamResponse:
            refusal = await self._refusal(request.headers.get("Authorization", ""))
            return await handler(request) if refusal is None else refusal

        return guarded

    async def _refusal(self, authorization: str) -> web.Response | None:
        unknown = web.Response(status=401, text=_HOW, headers={"WWW-Authenticate": "Bearer"})
        scheme, _, token = authorization.partition(" ")
        token = token.strip()
        if scheme.lower() != "bearer" or not token or not token.isascii():
            return unknown
        try:
            async with asyncio.timeout(REVIEW_TIMEOUT), self._one_at_a_time:
                user = await self._user_of(token, audiences=[AUDIENCE])
                if user and user["username"] == f"system:serviceaccount:{READER_NAMESPACE}:{READER_ACCOUNT}":
                    return None
                user = user or await self._user_of(token, audiences=[])
                if not user:
                    return unknown
                return None if await self._may_list_pods(user) else web.Response(status=403, text=_HOW)
        except Exception as error:  # in doubt, show nothing
            log.warning("cannot have a caller's token reviewed: %r", error)
            return web.Response(status=503, text="the token could not be reviewed; see the server's log\n")

    async def _user_of(self, token: str, audiences: list[str]) -> Any:
        spec = {"token": token, "audiences": audiences}
        review = await self._api.send("POST", "/apis/authentication.k8s.io/v1/tokenreviews", {"spec": spec})
        status = review["status"]
        is_for_us = set(audiences) <= set(status.get("audiences") or ())
        return status["user"] if status.get("authenticated") and is_for_us else None

    async def _may_list_pods(self, user: Any) -> bool:
        spec = {key: user.get(key) for key in ("uid", "groups", "extra")}
        spec |= {"user": user["username"], "resourceAttributes": {"verb": "list", "resource": "pods"}}
        path = "/apis/authorization.k8s.io/v1/subjectaccessreviews"
        review = await self._api.send("POST", path, {"spec": spec})
        return bool(review["status"]["allowed"])
