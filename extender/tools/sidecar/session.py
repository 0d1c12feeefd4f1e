"""The calls that an admin's commands make to the API server, beyond those that the server makes."""

import asyncio
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from pathlib import Path
from time import time
from typing import Any

import aiohttp

from extender.kube.schema import InputError
from extender.server.access import AUDIENCE, READER_ACCOUNT, READER_NAMESPACE
from extender.sources.api import Api, ApiError, path_of
from extender.sources.client.connection import Connection

TIMEOUT = 30  # seconds for one call: half of the API server's own limit, since someone is waiting
TOKEN_LIFE = 600  # seconds: the shortest that the API server gives


class RemoteError(InputError):
    """Something could not be read. `status` is the API server's, if it answered."""

    def __init__(self, message: str, status: int = 0) -> None:
        super().__init__(message)
        self.status = status


@contextmanager
def trying_to(what: str) -> Iterator[None]:
    try:
        yield
    except (ApiError, aiohttp.ClientError, OSError, ValueError) as error:
        status = getattr(error, "status", 0)
        raise RemoteError(f"cannot {what}: {str(error) or 'it timed out'}", status) from None


class Session:
    """A connection to the API server that can also ask for reviews and forward ports."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self.api = Api(connection)
        self.api.on_date = self._set_now
        self.now = time()  # by the API server's clock, at its last answer: a laptop's may be wrong

    async def get(self, path: str, **query: str) -> Any:
        async with asyncio.timeout(TIMEOUT):
            return await self.api.send("GET", path, **query)

    async def post(self, path: str, body: object) -> Any:
        async with asyncio.timeout(TIMEOUT):
            return await self.api.send("POST", path, body)

    async def reader_token(self) -> str:
        """Return a token that only a sidecar accepts. The user's own is never shown to one."""
        path = path_of("v1", READER_NAMESPACE, "serviceaccounts", READER_ACCOUNT, "token")
        with trying_to("get a token to read the server's records"):
            made = await self.post(path, {"spec": {"audiences": [AUDIENCE], "expirationSeconds": TOKEN_LIFE}})
        return str(made["status"]["token"])

    @asynccontextmanager
    async def websocket(
        self, path: str, protocol: str, **query: str
    ) -> AsyncIterator[aiohttp.ClientWebSocketResponse]:
        try:
            async with await self._connection.websocket(path, protocols=[protocol], params=query) as socket:
                yield socket
        except aiohttp.WSServerHandshakeError as error:  # aiohttp does not keep the answer's body
            causes = {403: "you may not get and create pods/portforward", 404: "the pod is gone"}
            cause = causes.get(error.status, "it did not reach the kubelet, or a proxy refuses WebSockets")
            raise ApiError(error.status, cause) from None

    def _set_now(self, date: float, _seconds: float) -> None:
        self.now = date


@asynccontextmanager
async def opened(kubeconfig: Path | None) -> AsyncIterator[Session]:
    connection = await Connection.open(kubeconfig)
    try:
        yield Session(connection)
    finally:
        await connection.close()


async def reader_token(kubeconfig: Path | None) -> str:
    async with opened(kubeconfig) as session:
        return await session.reader_token()
