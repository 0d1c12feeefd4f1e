"""Calls to the API server. Bodies stay raw: a generated client's models cost fifty times what orjson does."""

import asyncio
import re
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from email.utils import parsedate_to_datetime
from pathlib import Path
from typing import Any
from urllib.parse import quote

import aiohttp
import orjson

from extender.kube.kinds import Resource
from extender.sources.client.connection import Connection
from extender.sources.listing import ListReader, parse

PAGE_SIZE = 500
BYTES_PER_TURN = 2**17  # of a list, between two chances for a request
# Seconds.
CONNECT_TIMEOUT = 5.0  # time for two lost SYNs to be sent again
MAX_RETRY_AFTER = 60  # a proxy's wild Retry-After must not stop a watch for hours


class ApiError(Exception):
    """The API server refused a call. `retry_after` is how many seconds it asked us to wait."""

    def __init__(self, status: int, message: object, retry_after: int = 0) -> None:
        super().__init__(f"the API server answered {status}: {str(message)[:300]}")
        self.status, self.retry_after = status, retry_after


def path_of(api_version: str, namespace: str, *rest: str) -> str:
    """Build a resource's URL path. Names come from annotations and specs, so each stays one segment."""
    parts = ("namespaces", namespace, *rest) if namespace else rest
    prefix = "/apis" if "/" in api_version else "/api"
    return "/".join((prefix, api_version, *(quote(part, safe="") for part in parts)))


class Api:
    """The verbs of the Kubernetes API."""

    def __init__(self, connection: Connection) -> None:
        # It is given each successful response's Date, and the seconds that the response took to begin.
        self.on_date: Callable[[float, float], object] = lambda *_: None
        self._connection = connection

    async def close(self) -> None:
        await self._connection.close()

    async def each(
        self, resource: Resource, silence: float, take: Callable[[Any], object], *, cached: bool
    ) -> str:
        """List a kind, give `take` each item, and return the list's version.

        It gives up after `silence` seconds without a byte. A `cached` list comes from the API server's cache,
        as the scheduler's first list does: it is several times quicker, but may be a little old.
        """
        query = {"resourceVersion": "0"} if cached else {}
        while True:
            reader = ListReader()
            async with self._list(resource, silence, limit=PAGE_SIZE, **query) as response:
                async for data in response.content.iter_chunked(BYTES_PER_TURN):
                    for item in reader.feed(data):
                        take(item)
                    await asyncio.sleep(0)  # buffered data arrives without a real await
            metadata = reader.metadata()
            if not metadata.get("continue"):
                return str(metadata["resourceVersion"])
            query = {"continue": metadata["continue"]}

    @asynccontextmanager
    async def watch(
        self, resource: Resource, version: str, seconds: int, silence: float
    ) -> AsyncIterator[aiohttp.StreamReader]:
        """Yield the events after this version, one on each line. The server ends them after `seconds`."""
        query = {"resourceVersion": version, "timeoutSeconds": seconds, "allowWatchBookmarks": "true"}
        async with self._list(resource, silence, watch="true", **query) as response:
            yield response.content

    async def discover(self, api_version: str, kind: str) -> Resource:
        """Find a kind, spelt in any letter case. Raises ApiError, with 404 if it cannot be watched."""
        served = await self.get(path_of(api_version, ""))
        for each in (served or {}).get("resources") or ():
            # A subresource, such as jobs/status, can have the same kind.
            if each["kind"].lower() == kind.lower() and "watch" in each["verbs"] and "/" not in each["name"]:
                return Resource(api_version, each["name"])
        raise ApiError(
            404, f"{api_version} has no {kind} to watch" if served else f"there is no {api_version}"
        )

    async def pod(self, namespace: str, name: str) -> Any:
        return await self.get(path_of("v1", namespace, "pods", name))

    async def get(self, path: str) -> Any:
        """Return one object's JSON, or None if there is no such object."""
        try:
            return await self.send("GET", path)
        except ApiError as error:
            if error.status == 404:
                return None
            raise

    async def items(self, api_version: str, resource: str, namespace: str = "", **query: str) -> list[Any]:
        """Return the JSON of a list that is short enough to need no paging."""
        return (await self.send("GET", path_of(api_version, namespace, resource), **query)).get("items") or []

    async def send(self, method: str, path: str, body: object = None, /, **query: str) -> Any:
        """Make one call. For PATCH, a list is a JSON patch and a dict is a merge patch."""
        async with self._call(method, path, query, body) as response:
            return parse(await response.read())

    def _list(self, resource: Resource, silence: float, **query: object) -> Any:
        query |= {"fieldSelector": resource.field_selector} if resource.field_selector else {}
        path = path_of(resource.api_version, "", resource.plural)
        return self._call("GET", path, query, _request_timeout=(CONNECT_TIMEOUT, silence))

    @asynccontextmanager
    async def _call(
        self, method: str, path: str, query: dict[str, Any], body: object = None, **options: object
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        patch = "application/json-patch+json" if isinstance(body, list) else "application/merge-patch+json"
        # Compressing a list costs the API server more time than sending it.
        headers = {"Accept": "application/json", "Accept-Encoding": "identity"}
        headers["Content-Type"] = patch if method == "PATCH" else "application/json"
        sent = time.monotonic()
        async with await self._connection.request(
            method, path, headers, query_params=query, body=body, **options
        ) as response:
            if response.status not in (200, 201):
                raise ApiError(response.status, await _message(response), _retry_after(response))
            with suppress(KeyError, ValueError):  # a proxy may leave it out
                self.on_date(
                    parsedate_to_datetime(response.headers["Date"]).timestamp(), time.monotonic() - sent
                )
            yield response


async def _message(response: aiohttp.ClientResponse) -> object:
    """The API server explains a refusal in a Status object. A proxy may send any text."""
    text = await response.text(errors="replace")
    try:
        return orjson.loads(text)["message"]
    except (ValueError, LookupError, TypeError):
        return text


def _retry_after(response: aiohttp.ClientResponse) -> int:
    try:
        return min(max(int(response.headers.get("Retry-After", 0)), 0), MAX_RETRY_AFTER)
    except ValueError:  # a proxy may give a date
        return 0


async def connect(kubeconfig: Path | None) -> Api:
    """Without a file, use the service account, then $KUBECONFIG or ~/.kube/config. Raises InputError."""
    return Api(await Connection.open(kubeconfig))


def minor_version(version: Any) -> int:
    """Read it from the reply to /version, where providers write 34+. 0 if it is not there."""
    found = re.match("[0-9]+", str(version.get("minor"))) if isinstance(version, dict) else None
    return int(found[0]) if found else 0
