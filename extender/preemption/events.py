"""Telling a preemptor's owner that it was held back. Tenants read these, so they name only rules."""

import asyncio
from collections import OrderedDict, deque
from collections.abc import Callable

from extender.kube.pod import Pod
from extender.runtime.pod_writer import PodWriter

REASON = "PreemptionHeldBack"
REPEAT_AFTER = 600  # seconds, for one pod and the same rules
PER_TURN = 5
MAX_WAITING = 1000
MAX_NAMED = 10  # rules in one message


class Events:
    def __init__(self, writes: PodWriter, clock: Callable[[], float]) -> None:
        self._writes, self._clock = writes, clock
        self._waiting: deque[tuple[Pod, tuple[str, ...]]] = deque()
        self._told: OrderedDict[tuple[str, tuple[str, ...]], float] = OrderedDict()  # oldest first

    def held_back(self, pod: Pod, rules: tuple[str, ...]) -> None:
        now = self._clock()
        while self._told and abs(now - next(iter(self._told.values()))) >= REPEAT_AFTER:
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
        if not await self._writes.warn(pod, REASON, message, self._clock()):
            self._told.pop((pod.uid, rules), None)  # the next refusal tries again
