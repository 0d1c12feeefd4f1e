"""Events, such as why a preemptor waits. Tenants read these, so they name nothing of another namespace."""

import math
from collections import deque
from typing import NamedTuple

from extender.kube.pod import Pod
from extender.kube.schema import timestamp
from extender.pending.writer import PodWriter
from extender.policy.model import BuiltIn
from extender.preempt.decision import GangSummary, Hold
from extender.preempt.gang.members import MAX_SHORT
from extender.sources.clock import Clock

HELD_BACK = "PreemptionHeldBack"
BACKING_OFF = "PreemptionBackOff"
DELAYED = "PreemptionDelayed"
GANG_CANNOT_START = "GangCannotStart"
GANG_INCOMPLETE = "GangIncomplete"
# Seconds, for one pod and the same cause. Events are kept for an hour, and the pod is tried every 5 minutes.
REPEAT_AFTER = 3000
PER_TURN = 25  # so 50 a second, which is the scheduler's own default limit
MAX_WAITING = 1000
MAX_NAMED = 10  # rules in one message

_Key = tuple[str, object]  # the pod's UID, and the cause


class _Event(NamedTuple):
    key: _Key
    pod: Pod
    reason: str
    message: str
    is_once: bool = False


class Events:
    """A bounded queue of Events, which a periodic task sends a few at a time."""

    def __init__(self, writer: PodWriter, clock: Clock) -> None:
        self._writer, self._clock = writer, clock
        self._waiting: deque[_Event] = deque()
        self._told: dict[_Key, float] = {}  # until when the message holds; monotonic

    def held_back(self, pod: Pod, hold: Hold) -> None:
        message = f"No pod was preempted: those that would make room are {_protected_by(hold)}"
        self._tell((pod.uid, hold.rules), pod, HELD_BACK, message, hold.until or math.inf)

    def gang_cannot_start(self, pod: Pod, gang: GangSummary, hold: Hold) -> None:
        message = f"No pod was preempted: its gang needs {gang.minimum} pods, "
        message += f"and {gang.placeable} could be placed. "
        if hold.rules:
            message += f"The pods that would make room for the rest are {_protected_by(hold)}"
        else:
            message += "The rest would not fit even if pods of lower priority were preempted"
        self._tell(
            (pod.uid, (gang.placeable, hold.rules)), pod, GANG_CANNOT_START, message, hold.until or math.inf
        )

    def gang_incomplete(self, pod: Pod, gang: GangSummary) -> None:
        message = (
            f"No pod was preempted: its gang needs {gang.minimum} pods, and {gang.members} exist. The others "
            f"are waited for, and so are scheduling gates, for up to {MAX_SHORT // 60} minutes"
        )
        self._tell((pod.uid, GANG_INCOMPLETE), pod, GANG_INCOMPLETE, message, math.inf)

    def delayed(self, pod: Pod, until: float) -> None:
        message = f"No pod is preempted before {timestamp(until)}, so that a node autoscaler can add a node"
        self._tell((pod.uid, DELAYED), pod, DELAYED, message, until)

    def backing_off(self, pod: Pod, rounds: int, seconds: float) -> None:
        until = self._clock.wall() + seconds
        message = (
            f"Pods were preempted for this pod {rounds} times, and it was not bound. Something else may be "
            f"taking the room. No more are preempted for it before {timestamp(until)}"
        )
        self._tell((pod.uid, rounds), pod, BACKING_OFF, message, until)

    def once(self, pod: Pod, reason: str, message: str) -> None:
        """For what every replica sees. The pod gets one Event between them."""
        if len(self._waiting) < MAX_WAITING:
            self._waiting.append(_Event((pod.uid, reason), pod, reason, message, is_once=True))

    @property
    def is_busy(self) -> bool:
        return bool(self._waiting)

    async def send_some(self) -> None:
        now = self._clock.monotonic()
        self._told = {key: until for key, until in self._told.items() if now < until}
        for _ in range(min(PER_TURN, len(self._waiting))):
            event = self._waiting.popleft()
            if not await self._writer.warn(event.pod, event.reason, event.message, is_once=event.is_once):
                self._told.pop(event.key, None)  # the next refusal tries again

    def _tell(self, key: _Key, pod: Pod, reason: str, message: str, until: float) -> None:
        now = self._clock.monotonic()
        if now >= self._told.get(key, now) and len(self._waiting) < MAX_WAITING:
            self._told[key] = now + min(REPEAT_AFTER, until - self._clock.wall())
            self._waiting.append(_Event(key, pod, reason, message))


def _protected_by(hold: Hold) -> str:
    rules = [rule for rule in hold.rules if rule != BuiltIn.BUDGET]
    names = ", ".join(rules[:MAX_NAMED]) + (" and more" if len(rules) > MAX_NAMED else "")
    causes = [names] if rules else []
    if BuiltIn.BUDGET in hold.rules:
        causes.append(f"a PodDisruptionBudget that is spent ({BuiltIn.BUDGET})")
    end = f". Enough of them lose their protection at {timestamp(hold.until)}" if hold.until else ""
    return f"protected by {' and by '.join(causes)}{end}"
