"""Requests to one API server, with credentials that are renewed when they expire or are refused."""

import asyncio
import logging
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import aiohttp
from multidict import CIMultiDict
from yarl import URL

from extender.kube.schema import InputError, quote
from extender.sources.client.api_client import Transport, new_client
from extender.sources.client.credentials import Credentials, credentials_of, impersonation
from extender.sources.client.kubeconfig import Target
from extender.sources.client.origin import Origin
from extender.sources.client.proxies import is_loopback, proxy_for, proxy_login

if TYPE_CHECKING:
    from extender.sources.client.api_client import ApiClient

log = logging.getLogger(__name__)

RETRY_AFTER = 10  # seconds for which expired credentials are used again, if renewing them fails


class Access(NamedTuple):
    """How requests reach the server and what they carry, until the time `expires`."""

    transport: Transport
    headers: list[tuple[str, str]]
    expires: float


class Connection:
    """A client of the cluster that it was opened for, as the user that it was opened for."""

    def __init__(self, origin: Origin, target: Target, access: Access) -> None:
        self._origin = origin
        self._target = target
        self._access = access
        self._server = target.cluster.server.rstrip("/")
        self._client = new_client(access.transport)
        self._previous_client: ApiClient | None = None  # it stays open, so that its requests can finish
        self._renewal: asyncio.Task[None] | None = None

    @classmethod
    async def open(cls, kubeconfig: Path | None) -> Self:
        """Raises InputError."""
        origin = Origin(kubeconfig)
        try:
            target = origin.read()
            return cls(origin, target, await _access(target))
        except (ValueError, OSError) as error:
            cause = str(error).removeprefix(f"{origin.name}: ")
            raise InputError(f"cannot use {origin.name}: {cause}") from None

    async def close(self) -> None:
        if self._renewal:
            self._renewal.cancel()
        if self._previous_client:
            await self._previous_client.close()
        await self._client.close()

    async def request(
        self, method: str, path: str, headers: Mapping[str, str], **options: Any
    ) -> aiohttp.ClientResponse:
        """Send a request. If either side does not trust the other, renew the credentials and try again.

        The options are those of ApiClient.request. ApiClient.call_api would keep only one Impersonate-Group.
        """

        async def send() -> aiohttp.ClientResponse:
            both: Any = CIMultiDict([*self._access.headers, *headers.items()])
            try:
                response: aiohttp.ClientResponse = await self._client.request(
                    method, self._server + path, headers=both, _preload_content=False, **options
                )
            except aiohttp.ClientResponseError as error:  # its repr has the request's headers, and is logged
                cause = f"{type(error).__name__} {error.status}: {error.message}"
                raise aiohttp.ClientConnectionError(cause) from None
            return response

        await self._renew_if_expired()
        access = self._access
        with suppress(aiohttp.ClientConnectorCertificateError):
            if (response := await send()).status != 401:
                return response
            response.release()
        if self._access is access:  # or else another request has renewed them since
            await self._renew(reread=True)
        return await send()

    async def websocket(self, path: str, **options: Any) -> aiohttp.ClientWebSocketResponse:
        """The options are aiohttp's. The library's WsApiClient would ignore the proxy and tls-server-name."""
        await self._renew_if_expired()
        rest: Any = self._client.rest_client
        socket: aiohttp.ClientWebSocketResponse = await rest.pool_manager.ws_connect(
            self._server + path,
            headers=self._access.headers,
            proxy=rest.proxy,
            proxy_headers=rest.proxy_headers,
            server_hostname=rest.server_hostname or None,
            **options,
        )
        return socket

    async def _renew_if_expired(self) -> None:
        if self._access.expires <= time.time():
            await self._renew(reread=False)

    async def _renew(self, *, reread: bool) -> None:
        """Callers share one renewal, so a plugin prompts once. It outlives a caller that gives up."""
        if self._renewal is None or self._renewal.done():
            self._renewal = asyncio.create_task(self._load(reread))
        await asyncio.shield(self._renewal)

    async def _load(self, reread: bool) -> None:
        try:
            self._target = self._origin.read() if reread else self._target
        except (ValueError, OSError) as error:  # its plugin or token file may still work
            log.warning("keeping the old kubeconfig: %s", error)
        try:
            access = await _access(self._target)
            if access.transport != self._access.transport:  # a new token alone keeps the open connections
                await self._replace_client(access.transport)
            self._access = access
        except (ValueError, OSError) as error:
            log.warning("keeping the old credentials: %s", error)
            self._access = self._access._replace(expires=max(self._access.expires, time.time() + RETRY_AFTER))

    async def _replace_client(self, transport: Transport) -> None:
        if self._previous_client:
            await self._previous_client.close()
        client = new_client(transport)
        self._previous_client = self._client
        self._client = client


async def _access(target: Target) -> Access:
    cluster = target.cluster
    server = URL(cluster.server)
    if server.scheme not in ("http", "https") or not server.host:
        raise InputError(f"the server {quote(cluster.server)} is not a URL such as https://example.com:6443")
    proxy = proxy_for(server, cluster.proxy_url)
    headers = [("User-Agent", "kube-reprieve"), *impersonation(target.user)]
    # Secrets never cross a network in the clear.
    private = server.scheme == "https" or (is_loopback(server) and not proxy)
    credentials = await credentials_of(target.user, cluster) if private else Credentials()
    if credentials.authorization:
        headers.append(("Authorization", credentials.authorization))
    if server.scheme == "http":
        headers += proxy_login(proxy)  # there is no CONNECT to carry it
        return Access(Transport(proxy), headers, credentials.expires)
    transport = Transport(
        proxy=proxy,
        server_name=cluster.tls_server_name,
        insecure=cluster.insecure_skip_tls_verify,
        authority=cluster.authority(),
        certificate=credentials.certificate,
        key=credentials.key,
    )
    return Access(transport, headers, credentials.expires)
