"""Telling a preemptor's owner that it was held back. Tenants read these, so they name only rules."""

import asyncio
from collections import OrderedDict, deque
from collections.abc import Callable

from extender.kube.pod import Pod
from extender.runtime.pod_writer import PodWriter

REASON = "PreemptionHeldBack"
REPEAT_AFTER = 600  # seconds, for one pod and the same rules; well inside the hour for which Events are kept
PER_TURN = 5
MAX_WAITING = 1000
MAX_NAMED = 10  # rules in one message


class Events:
    """A bounded queue of Events, which a periodic task sends a few at a time."""

    def __init__(self, writer: PodWriter, monotonic: Callable[[], float]) -> None:
        self._writer, self._monotonic = writer, monotonic
        self._waiting: deque[tuple[Pod, tuple[str, ...]]] = deque()
        self._told: OrderedDict[tuple[str, tuple[str, ...]], float] = OrderedDict()  # oldest first

    def held_back(self, pod: Pod, rules: tuple[str, ...]) -> None:
        now = self._monotonic()
        while self._told and now - next(iter(self._told.values())) >= REPEAT_AFTER:
            self._told.popitem(last=False)
        if (pod.uid, rules) not in self._told and len(self._waiting) < MAX_WAITING:
            self._told[pod.uid, rules] = now
            self._waiting.append((pod, rules))

    async def send_some(self) -> None:
        some = [self._waiting.popleft() for _ in range(min(PER_TURN, len(self._waiting)))]
        await asyncio.gather(*(self._send(pod, rules) for pod, rules in some))

    async def _send(self, pod: Pod, rules: tuple[str, ...]) -> None:
        names = ", ".join(rules[:MAX_NAMED]) + (" and more" if len(rules) > MAX_NAMED else "")
        message = f"No pod was preempted: those that would make room are protected by {names}"
        if not await self._writer.warn(pod, REASON, message):
            self._told.pop((pod.uid, rules), None)  # the next refusal tries again
