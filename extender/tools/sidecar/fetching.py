"""A GET from a server: at a URL, or on a pod's loopback through the API server's port-forward."""

import asyncio
import io
import ssl
from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import aclosing
from functools import partial
from http.client import HTTPException, parse_headers
from typing import NamedTuple

import aiohttp

from extender.sources.api import path_of
from extender.tools.sidecar.replicas import Replica
from extender.tools.sidecar.session import TIMEOUT, Session, trying_to

MAX_REPLY = 256 * 2**20  # bytes

# Each message starts with its channel, and each channel with the port's number in two bytes.
_PROTOCOL = "v4.channel.k8s.io"
_DATA, _ERROR = b"\0", b"\1"

GetToken = Callable[[], Awaitable[str]]


class Reply(NamedTuple):
    """The status and the body of an HTTP response."""

    status: int
    body: bytes


async def from_url(url: str, tls: ssl.SSLContext | None = None, get_token: GetToken | None = None) -> Reply:
    return await _with_a_token_if_asked(partial(_from_url, url, tls), get_token)


async def from_pod(session: Session, pod: Replica, port: int, route: str) -> Reply:
    """GET a route through a port-forward. No local port is opened, since any local user could reach it."""
    return await _with_a_token_if_asked(partial(_from_pod, session, pod, port, route), session.reader_token)


async def _with_a_token_if_asked(
    get: Callable[[dict[str, str]], Awaitable[Reply]], get_token: GetToken | None
) -> Reply:
    reply = await get({})
    if reply.status == 401 and get_token:
        return await get({"Authorization": f"Bearer {await get_token()}"})
    return reply


async def _from_url(url: str, tls: ssl.SSLContext | None, headers: dict[str, str]) -> Reply:
    with trying_to(f"get {url}"):
        async with (
            aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(TIMEOUT)) as http,
            http.get(url, headers=headers, ssl=tls or True, allow_redirects=False) as response,
        ):
            body = bytearray()
            async for data in response.content.iter_any():
                _extend(body, data)
            return Reply(response.status, bytes(body))


async def _from_pod(session: Session, pod: Replica, port: int, route: str, headers: dict[str, str]) -> Reply:
    path = path_of("v1", pod.namespace, "pods", pod.name, "portforward")
    lines = [f"GET {route} HTTP/1.0", f"Host: 127.0.0.1:{port}"]  # 1.0: no chunked reply
    lines += [f"{name}: {value}" for name, value in headers.items()]
    with trying_to(f"get {route} from port {port} of pod {pod.full_name}"):
        async with asyncio.timeout(TIMEOUT), session.websocket(path, _PROTOCOL, ports=str(port)) as socket:
            await socket.send_bytes(_DATA + "\r\n".join([*lines, "", ""]).encode())
            async with aclosing(_forwarded(socket)) as pieces:
                return await _reply(pieces)


async def _forwarded(socket: aiohttp.ClientWebSocketResponse) -> AsyncGenerator[bytes]:
    started = set()
    async for message in socket:
        if message.type is not aiohttp.WSMsgType.BINARY:
            break
        channel, data = message.data[:1], message.data[1:]
        if channel not in started:
            started.add(channel)
            data = data[2:]
        if data and channel == _ERROR:
            raise ConnectionError(data[:500].decode(errors="replace"))
        if channel == _DATA:
            yield data


async def _reply(pieces: AsyncGenerator[bytes]) -> Reply:
    received, status, start, length = bytearray(), 0, 0, -1
    async for data in pieces:
        _extend(received, data)
        if not start and (end := received.find(b"\r\n\r\n")) >= 0:
            head, start = io.BytesIO(received), end + 4
            try:
                status = int(head.readline().split()[1])
                length = int(parse_headers(head).get("Content-Length", -1))
            except (ValueError, IndexError, HTTPException):
                raise ConnectionError("the reply is not HTTP") from None
        if 0 <= length <= len(received) - start:
            break
    if not start or len(received) - start < length:
        raise ConnectionError("the connection closed before the reply was complete")
    return Reply(status, bytes(received[start:]))


def _extend(received: bytearray, data: bytes) -> None:
    received += data
    if len(received) > MAX_REPLY:
        raise ValueError(f"the reply is larger than {MAX_REPLY // 2**20} MiB")
