"""PodWriter to the API server. No reply depends on one, so a failure is only logged and counted."""

import asyncio
import logging
from collections.abc import Awaitable

from extender.kube.pod import Pod
from extender.runtime.metrics import Metrics
from extender.sources.api import Api

log = logging.getLogger(__name__)

TIMEOUT = 1.0  # seconds; a decision may be waiting its turn


class PodWriter:
    """Each method returns whether the write went through."""

    def __init__(self, api: Api, metrics: Metrics) -> None:
        self._api, self._metrics = api, metrics

    async def warn(self, pod: Pod, reason: str, message: str, now: float) -> bool:
        return await self._attempt("event", self._api.warn(pod, reason, message, now))

    async def wake(self, pod: Pod, now: float) -> bool:
        return await self._attempt("wake", self._api.wake(pod, now))

    async def nominate(self, pod: Pod) -> bool:
        return await self._attempt("nominate", self._api.nominate(pod))

    async def clear_nomination(self, pod: Pod) -> bool:
        return await self._attempt("clear-nomination", self._api.clear_nomination(pod))

    async def _attempt(self, name: str, call: Awaitable[None]) -> bool:
        try:
            async with asyncio.timeout(TIMEOUT):  # Python 3.11's wait_for can lose a cancellation
                await call
        except Exception as error:
            log.warning("cannot write to the API server (%s): %r", name, error)
            self._metrics.writes.labels(name, "failed").inc()
            return False
        self._metrics.writes.labels(name, "ok").inc()
        return True
