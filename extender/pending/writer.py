"""Every write to the API server. No reply depends on one, so a failure is only logged and counted."""

import asyncio
import logging

from prometheus_client import Counter

from extender.cache.cluster import Cluster
from extender.cache.expected import ExpectedNomination
from extender.kube.pod import Pod
from extender.kube.schema import timestamp
from extender.sources.api import Api, ApiError, path_of
from extender.sources.clock import Clock

log = logging.getLogger(__name__)

TIMEOUT = 1.0  # seconds; a decision may be waiting for the write to end, and has three in all
NO_NODE = "retry.kube-reprieve.invalid"  # a valid node name, under a domain that cannot exist
GIVEN_NODE = "kube-reprieve/nominated-node"  # an annotation
_NOMINATION = "/status/nominatedNodeName"


class PodWriter:
    """Writes a pod's Events, its nomination and our annotations. Each method returns its success."""

    def __init__(
        self, api: Api, cluster: Cluster, clock: Clock, writes: Counter, deciding: asyncio.Lock
    ) -> None:
        """deciding: it is held during a preempt decision, which no nomination may be written across."""
        self._api = api
        self._cluster = cluster
        self._clock = clock
        self._writes = writes
        self._deciding = deciding

    async def warn(self, pod: Pod, reason: str, message: str, *, is_once: bool = False) -> bool:
        """Put a Warning Event on a pod. is_once: it gets a fixed name, so the API server refuses a second."""
        name = f"kube-reprieve-{reason.lower()}-{pod.uid}"
        about = {"apiVersion": "v1", "kind": "Pod", "namespace": pod.namespace, "name": pod.name}
        event = {
            "metadata": {"name": name} if is_once else {"generateName": "kube-reprieve-"},
            "involvedObject": about | {"uid": pod.uid},
            "type": "Warning",
            "reason": reason,
            "message": message,
            "source": {"component": "kube-reprieve"},
            "firstTimestamp": timestamp(self._clock.wall()),
            "lastTimestamp": timestamp(self._clock.wall()),
            "count": 1,
        }
        return await self._send("event", "POST", path_of("v1", pod.namespace, "events"), event)

    async def wake(self, pod: Pod) -> bool:
        """Prompt the scheduler to try an unschedulable pod again, in both of the ways that work.

        From 1.33, a nomination that changes counts as a deleted pod, which retries those that lack room.
        """
        async with self._deciding:  # so the call that this brings waits until the nomination is restored
            changed = await self._nominate("wake", pod, NO_NODE)
            if changed and pod.nominated_node:
                self._cluster.expect(ExpectedNomination(pod))
            if changed:
                await self._nominate("wake", pod._replace(nominated_node=NO_NODE), pod.nominated_node)
        return changed and await self.annotate(pod)

    async def annotate(self, pod: Pod) -> bool:
        """Set an annotation: the scheduler may retry a rejected pod when more than its status changes."""
        metadata = {"uid": pod.uid, "annotations": {"kube-reprieve/retry": timestamp(self._clock.wall())}}
        return await self._send("wake", "PATCH", _status_of(pod), {"metadata": metadata})

    async def note_node(self, pod: Pod, node: str) -> bool:
        """Keep a preemptor's node where the scheduler does not clear it."""
        metadata = {"uid": pod.uid, "annotations": {GIVEN_NODE: node}}
        return await self._send("note-node", "PATCH", _status_of(pod), {"metadata": metadata})

    async def set_nomination(self, pod: Pod, node: str) -> bool:
        """Set `status.nominatedNodeName`, or clear it if `node` is empty.

        The scheduler writes that field too. So this fails unless the pod is still unbound, and still has the
        nomination that `pod` shows. Nor does it write during a decision, or after one that gave it victims.
        """
        async with self._deciding:
            return await self._nominate("nominate" if node else "clear-nomination", pod, node)

    async def _nominate(self, name: str, pod: Pod, node: str) -> bool:
        if self._cluster.expected.preemption_of(pod.uid):
            return False
        # A test for null passes if the field is absent.
        expected = {"/metadata/uid": pod.uid, "/spec/nodeName": None, _NOMINATION: pod.nominated_node or None}
        tests = [{"op": "test", "path": path, "value": value} for path, value in expected.items()]
        change = {"op": "add", "value": node} if node else {"op": "remove"}
        return await self._send(name, "PATCH", _status_of(pod), [*tests, {"path": _NOMINATION, **change}])

    async def _send(self, name: str, method: str, path: str, body: object) -> bool:
        try:
            async with asyncio.timeout(TIMEOUT):  # Python 3.11's wait_for can lose a cancellation
                await self._api.send(method, path, body)
        except Exception as error:
            if (
                method == "POST" and isinstance(error, ApiError) and error.status == 409
            ):  # it is there already
                return True
            log.warning("cannot write to the API server (%s): %r", name, error)
            self._writes.labels(name, "failed").inc()
            return False
        self._writes.labels(name, "ok").inc()
        return True


def _status_of(pod: Pod) -> str:
    return path_of("v1", pod.namespace, "pods", pod.name, "status")
