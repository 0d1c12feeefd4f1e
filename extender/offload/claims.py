"""Finding out where a pod is going while it waits for a volume: the scheduler writes that on the claim."""

import asyncio
import logging
from collections.abc import Callable, Iterable

from extender.cache.cluster import Cluster
from extender.kube.claims import claim_names, selected_node
from extender.offload.assumed import AssumedPod
from extender.sources.api import Api
from scoring.arrays import NONE

log = logging.getLogger(__name__)

# Seconds.
FIRST_READ = 0.03  # after the answer; most pods are bound by then
TIMEOUT = 0.3


class ClaimReader:
    def __init__(self, cluster: Cluster, api: Api, clock: Callable[[], float]) -> None:
        self._cluster, self._api, self._clock = cluster, api, clock

    async def locate_one(self, flights: Iterable[AssumedPod]) -> bool:
        """Read the claims of the first flight that is due for it, if any. Each wait doubles the last."""
        for flight in flights:
            age = self._clock() - flight.started
            if flight.pod.has_claims and len(flight.nodes) > 1 and age > max(FIRST_READ, 2 * flight.located):
                await self.locate(flight)
                return True
        return False

    async def locate(self, flight: AssumedPod) -> bool:
        """Narrow the flight to one node, if its claims name one. Return false if they could not be read."""
        flight.located, pod = self._clock() - flight.started, flight.pod
        try:
            async with asyncio.timeout(TIMEOUT):
                raw = await self._api.pod(pod.namespace, pod.name)
                for name in claim_names(raw) if raw else ():
                    [row] = rows = self._cluster.nodes.rows(
                        [selected_node(await self._api.claim(pod.namespace, name))]
                    )
                    if row != NONE and (flight.inherited or row in flight.nodes):
                        flight.nodes = rows
                        break
        except Exception as error:  # the flight then stays on all its nodes, which is safe
            log.warning("cannot read the claims of %r: %r", pod.full_name, error)
            return False
        return True
