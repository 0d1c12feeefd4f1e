"""Calls to the API server. Bodies stay raw: the client's models cost fifty times what orjson does."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import aiohttp
import orjson
from kubernetes_asyncio import client

from extender.kube.kinds import Kind
from extender.kube.pod import Pod
from extender.sources.credentials import Credentials
from extender.sources.listing import ListReader

PAGE_SIZE = 500
BYTES_PER_TURN = 2**17
CONNECT_TIMEOUT = 5.0  # seconds
MAX_RETRY_AFTER = 60
_NOMINATION = "/status/nominatedNodeName"


class ApiError(Exception):
    def __init__(self, status: int, message: object, retry_after: int = 0) -> None:
        """retry_after: the seconds that the server asked us to wait."""
        super().__init__(f"the API server answered {status}: {str(message)[:300]}")
        self.status, self.retry_after = status, retry_after


class Api:
    def __init__(self, credentials: Credentials) -> None:
        self._credentials = credentials
        self._client = api_client = credentials.client
        # Compressing a list costs the API server more time than sending it.
        api_client.set_default_header("Accept-Encoding", "identity")
        self._core, self._policy = client.CoreV1Api(api_client), client.PolicyV1Api(api_client)
        self._listers: dict[Kind, Callable[..., Any]] = {
            "Node": self._core.list_node,
            "Pod": self._core.list_pod_for_all_namespaces,
            "Namespace": self._core.list_namespace,
            "PodDisruptionBudget": self._policy.list_pod_disruption_budget_for_all_namespaces,
        }

    async def close(self) -> None:
        await self._credentials.close()

    async def each(self, kind: Kind, silence: float, take: Callable[[Any], object], *, cached: bool) -> str:
        """Give `take` every item of one list, and return its version. silence: seconds without a byte.

        cached: as the scheduler's first list is. It is several times quicker, but may be a little old.
        """
        options: dict[str, object] = {"resource_version": "0"} if cached else {}
        while True:
            reader = ListReader()
            async with self._list(kind, silence, limit=PAGE_SIZE, **options) as response:
                async for data in response.content.iter_chunked(BYTES_PER_TURN):
                    for item in reader.feed(data):
                        take(item)
                    await asyncio.sleep(0)  # buffered data arrives without a real await
            metadata = reader.metadata()
            if not metadata.get("continue"):
                return str(metadata["resourceVersion"])
            options = {"_continue": metadata["continue"]}

    @asynccontextmanager
    async def watch(
        self, kind: Kind, version: str, seconds: int, silence: float
    ) -> AsyncIterator[aiohttp.StreamReader]:
        """Events after this version, one on each line, until the server ends the watch after `seconds`."""
        options = {"resource_version": version, "timeout_seconds": seconds, "allow_watch_bookmarks": True}
        async with self._list(kind, silence, watch=True, **options) as response:
            yield response.content

    async def pod(self, namespace: str, name: str) -> Any:
        """Its JSON, or None if there is no such pod."""
        return await self._if_any(self._core.read_namespaced_pod, name=name, namespace=namespace)

    async def claim(self, namespace: str, name: str) -> Any:
        read = self._core.read_namespaced_persistent_volume_claim
        return await self._if_any(read, name=name, namespace=namespace)

    async def namespace(self, name: str) -> list[Any]:
        """One or none. As a list, it needs no right beyond the watch's."""
        return await self._items(self._core.list_namespace, field_selector=f"metadata.name={name}")

    async def budgets(self, namespace: str) -> list[Any]:
        return await self._items(self._policy.list_namespaced_pod_disruption_budget, namespace=namespace)

    async def priority_classes(self) -> list[Any]:
        return await self._items(client.SchedulingV1Api(self._client).list_priority_class)

    async def warn(self, pod: Pod, reason: str, message: str, now: float) -> None:
        """Put a Warning Event on a pod."""
        about = {
            "apiVersion": "v1",
            "kind": "Pod",
            "namespace": pod.namespace,
            "name": pod.name,
            "uid": pod.uid,
        }
        event = {
            "metadata": {"generateName": "kube-reprieve-"},
            "involvedObject": about,
            "type": "Warning",
            "reason": reason,
            "message": message,
            "source": {"component": "kube-reprieve"},
            "firstTimestamp": _timestamp(now),
            "lastTimestamp": _timestamp(now),
            "count": 1,
        }
        await self._json(self._core.create_namespaced_event, namespace=pod.namespace, body=event)

    async def wake(self, pod: Pod, now: float) -> None:
        """The scheduler retries a rejected pod when more than its status changes."""
        metadata = {"uid": pod.uid, "annotations": {"kube-reprieve/retry": _timestamp(now)}}
        await self._json(
            self._core.patch_namespaced_pod_status,
            name=pod.name,
            namespace=pod.namespace,
            body={"metadata": metadata},
            _content_type="application/merge-patch+json",
        )

    async def nominate(self, pod: Pod) -> None:
        await self._patch_status(pod, {"op": "add", "path": _NOMINATION, "value": pod.nominated_node})

    async def clear_nomination(self, pod: Pod) -> None:
        """It fails if the pod has been nominated to another node."""
        same = {"op": "test", "path": _NOMINATION, "value": pod.nominated_node}
        await self._patch_status(pod, same, {"op": "remove", "path": _NOMINATION})

    async def _patch_status(self, pod: Pod, *operations: dict[str, str]) -> None:
        """It fails if another pod has taken the name."""
        await self._json(
            self._core.patch_namespaced_pod_status,
            name=pod.name,
            namespace=pod.namespace,
            body=[{"op": "test", "path": "/metadata/uid", "value": pod.uid}, *operations],
            _content_type="application/json-patch+json",
        )

    async def _if_any(self, method: Callable[..., Any], **options: object) -> Any:
        try:
            return await self._json(method, **options)
        except ApiError as error:
            if error.status == 404:
                return None
            raise

    async def _items(self, method: Callable[..., Any], **options: object) -> list[Any]:
        return (await self._json(method, **options)).get("items") or []

    async def _json(self, method: Callable[..., Any], **options: object) -> Any:
        async with self._call(method, **options) as response:
            return orjson.loads(await response.read())

    def _list(self, kind: Kind, silence: float, **options: object) -> Any:
        if kind == "Pod":  # as the scheduler does
            options["field_selector"] = "status.phase!=Succeeded,status.phase!=Failed"
        return self._call(self._listers[kind], _request_timeout=(CONNECT_TIMEOUT, silence), **options)

    @asynccontextmanager
    async def _call(
        self, method: Callable[..., Any], **options: object
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        async with await self._send(method, _preload_content=False, **options) as response:
            if response.status not in (200, 201):
                raise ApiError(response.status, await response.text(errors="replace"), _retry_after(response))
            yield response

    async def _send(self, method: Callable[..., Any], **options: object) -> Any:
        """If either side does not trust the other, once more with the credentials as they are now."""
        with suppress(aiohttp.ClientConnectorCertificateError):
            if (response := await method(**options)).status != 401:
                return response
            response.release()
        await self._credentials.renew()
        return await method(**options)


def _retry_after(response: aiohttp.ClientResponse) -> int:
    try:
        return min(max(int(response.headers.get("Retry-After", 0)), 0), MAX_RETRY_AFTER)
    except ValueError:  # a proxy may give a date
        return 0


def _timestamp(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


async def connect(kubeconfig: Path | None) -> Api:
    """Without a file: the pod's service account, then $KUBECONFIG or ~/.kube/config. Raises InputError."""
    credentials = Credentials(kubeconfig)
    await credentials.load()
    return Api(credentials)
