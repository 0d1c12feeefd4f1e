"""Every write to the API server. No reply depends on one, so a failure is only logged and counted."""

import asyncio
import logging
from datetime import UTC, datetime

from extender.kube.pod import Pod
from extender.runtime.clock import Clock
from extender.runtime.metrics import Metrics
from extender.sources.api import Api, path_of

log = logging.getLogger(__name__)

TIMEOUT = 1.0  # seconds; a decision may be waiting for the write to end, and has three in all
_NOMINATION = "/status/nominatedNodeName"


class PodWriter:
    """Writes a pod's Events, its nomination and its retry annotation. Each method returns its success."""

    def __init__(self, api: Api, metrics: Metrics, clock: Clock) -> None:
        self._api, self._metrics, self._clock = api, metrics, clock

    async def warn(self, pod: Pod, reason: str, message: str) -> bool:
        """Put a Warning Event on a pod."""
        about = {"apiVersion": "v1", "kind": "Pod", "namespace": pod.namespace, "name": pod.name}
        event = {
            "metadata": {"generateName": "kube-reprieve-"},
            "involvedObject": about | {"uid": pod.uid},
            "type": "Warning",
            "reason": reason,
            "message": message,
            "source": {"component": "kube-reprieve"},
            "firstTimestamp": self._timestamp(),
            "lastTimestamp": self._timestamp(),
            "count": 1,
        }
        return await self._send("event", "POST", path_of("v1", pod.namespace, "events"), event)

    async def wake(self, pod: Pod) -> bool:
        """Set an annotation: the scheduler may retry a rejected pod when more than its status changes."""
        metadata = {"uid": pod.uid, "annotations": {"kube-reprieve/retry": self._timestamp()}}
        return await self._send("wake", "PATCH", _status_of(pod), {"metadata": metadata})

    async def set_nomination(self, pod: Pod, node: str) -> bool:
        """Set `status.nominatedNodeName`, or clear it if `node` is empty.

        The scheduler writes that field too. So this fails unless the pod is still unbound, and still has the
        nomination that `pod` shows.
        """
        # A test for null passes if the field is absent.
        expected = {"/metadata/uid": pod.uid, "/spec/nodeName": None, _NOMINATION: pod.nominated_node or None}
        tests = [{"op": "test", "path": path, "value": value} for path, value in expected.items()]
        change = {"op": "add", "value": node} if node else {"op": "remove"}
        name = "nominate" if node else "clear-nomination"
        return await self._send(name, "PATCH", _status_of(pod), [*tests, {"path": _NOMINATION, **change}])

    async def _send(self, name: str, method: str, path: str, body: object) -> bool:
        try:
            async with asyncio.timeout(TIMEOUT):  # Python 3.11's wait_for can lose a cancellation
                await self._api.send(method, path, body)
        except Exception as error:
            log.warning("cannot write to the API server (%s): %r", name, error)
            self._metrics.writes.labels(name, "failed").inc()
            return False
        self._metrics.writes.labels(name, "ok").inc()
        return True

    def _timestamp(self) -> str:
        return datetime.fromtimestamp(self._clock.wall(), UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def _status_of(pod: Pod) -> str:
    return path_of("v1", pod.namespace, "pods", pod.name, "status")
