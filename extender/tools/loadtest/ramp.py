"""Raising a fixed arrival rate until the latency goal fails.

Pods arrive on time however slow the server is, and a pod's time counts from when it was due. Callers that
each wait for their last reply would slow down with the server, and hide its queue.
"""

import asyncio
import random
import time
from bisect import bisect
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from itertools import cycle
from typing import NamedTuple

import aiohttp
import numpy as np

from extender.tools.loadtest import server_faults
from extender.tools.loadtest.calls import Call, Calls, replica
from extender.tools.loadtest.plan import PREEMPT_EVERY, Plan
from extender.tools.loadtest.target import TIMEOUT, metrics

FIRST_RATE = 10.0  # pods a second
NARROWINGS = 3  # after doubling has failed, which finds the rate to within a tenth
CONNECTIONS = 8
OVERDUE = 4  # a step ends early once a pod has waited this many times the goal
BEHIND = 0.04  # of a step's pods. So many are unanswered at half-time if the rate is a tenth too high
BUSY = 0.9  # cores, at which the one thread that sends the load is the limit


class Timing(NamedTuple):
    """The calls of one verb in a step. Times are milliseconds from when the pod was due."""

    verb: str
    calls: int
    median: float
    p99: float


class Step(NamedTuple):
    """One rate."""

    rate: float
    pods: int
    timings: list[Timing]  # apart, since the p99 of all calls would hide a verb that one pod in 100 needs
    refused: int  # preemptors that got no victims
    cores: float | None  # the server's, like its memory: unknown if its system has no /proc
    megabytes: float | None
    own_cores: float
    faults: Counter[str]
    is_held: bool
    fell_behind: bool = False

    @property
    def slowest(self) -> Timing:
        return max(self.timings, key=lambda each: each.p99)

    @property
    def preemptors(self) -> int:
        return sum(each.calls for each in self.timings if each.verb == "preempt")


class _Reply(NamedTuple):
    """It is checked after the step, so that checking takes no time from sending."""

    number: int  # of the pod, in its step
    call: Call
    milliseconds: float
    body: bytes
    failure: str  # why there is no body


class Ramp:
    """Sends the pods of a plan that has a profile. Under each profile, a pod makes one call."""

    def __init__(self, plan: Plan, url: str, goal: float, seconds: float) -> None:
        self._calls = Calls(plan)
        self._url = url
        self._goal = goal
        self._seconds = seconds
        pods = [(replica(app.pod, "ramp"), sample) for app in plan.apps for sample in app.samples]
        random.Random(0).shuffle(pods)
        self._fitting = cycle([call for pod, sample in pods for call in self._calls.for_pod(pod, sample)])
        self._preemptors = cycle(range(len(plan.preemptors)))

    async def run(
        self, most: float, on_step: Callable[[Step], object], first: float = FIRST_RATE
    ) -> list[Step]:
        """most: the highest rate to try."""
        steps: list[Step] = []
        connector, timeout = aiohttp.TCPConnector(limit=CONNECTIONS), aiohttp.ClientTimeout(sock_read=TIMEOUT)
        async with aiohttp.ClientSession(connector=connector, timeout=timeout) as self._http:
            rate, narrowed = min(first, most), 0
            while True:
                steps.append(step := await self._step(rate))
                on_step(step)
                low, high = held(steps), min((each.rate for each in steps if not each.is_held), default=0)
                if step.faults or not low or low.rate >= most or narrowed == NARROWINGS:
                    return steps
                rate, narrowed = (
                    ((low.rate * high) ** 0.5, narrowed + 1) if high else (min(2 * rate, most), 0)
                )

    async def _step(self, rate: float) -> Step:
        wanted = max(1, round(rate * self._seconds))
        before = await asyncio.to_thread(metrics, self._url)
        started = time.perf_counter()
        own_before = time.thread_time()
        replies = await self._send_at(rate, wanted)
        took = max(time.perf_counter() - started, len(replies) / rate)
        own_cores = (time.thread_time() - own_before) / took
        after = await asyncio.to_thread(metrics, self._url)

        faults = server_faults.between(before, after, self._calls.plan.policy_hash)
        times = defaultdict[str, list[float]](list)
        refused = 0
        for _, call, milliseconds, body, failure in replies:
            times[call.verb].append(milliseconds)
            if fault := failure or call.fault(body):
                faults[f"{call.verb}: {fault}"] += 1
            else:
                refused += call.is_refusal(body)
        timings = [
            Timing(verb, len(each), *np.percentile(each, [50, 99]).tolist())
            for verb, each in sorted(times.items())
        ]
        cpu_before, cpu_after = (each.value("process_cpu_seconds_total") for each in (before, after))
        memory = after.value("process_resident_memory_bytes")
        in_order = [each.milliseconds for each in sorted(replies, key=lambda each: each.number)]
        fell_behind = len(replies) < wanted or has_queue_grown(in_order, rate)
        return Step(
            rate=rate,
            pods=len(replies),
            timings=timings,
            refused=refused,
            cores=(cpu_after - cpu_before) / took if cpu_before and cpu_after else None,
            megabytes=memory and memory / 1e6,
            own_cores=own_cores,
            faults=faults,
            is_held=all(each.p99 <= self._goal for each in timings) and not (faults or fell_behind),
            fell_behind=fell_behind,
        )

    async def _send_at(self, rate: float, wanted: int) -> list[_Reply]:
        replies: list[_Reply] = []
        waiting: dict[int, float] = {}  # when each unanswered pod was due, the oldest first

        async def arrive(number: int) -> None:
            call = self._call_for(number, wanted)
            body, failure = b"", ""
            try:
                async with self._http.post(self._url + call.path, data=call.body) as response:
                    body = await response.read()
                if response.status != 200:
                    failure = f"the call failed: {response.status}"
            except (aiohttp.ClientError, TimeoutError) as error:
                failure = f"the call failed: {type(error).__name__}"
            milliseconds = 1000 * (time.perf_counter() - waiting.pop(number))
            replies.append(_Reply(number, call, milliseconds, body, failure))

        started = time.perf_counter()
        async with asyncio.TaskGroup() as group:
            for number in range(wanted):
                due = waiting[number] = started + number / rate
                while (early := due - time.perf_counter()) > 0:  # noqa: ASYNC110 (a timer can fire early)
                    await asyncio.sleep(early)
                group.create_task(arrive(number))
                await asyncio.sleep(0)
                if 1000 * (time.perf_counter() - next(iter(waiting.values()), due)) > OVERDUE * self._goal:
                    break
        return replies

    def _call_for(self, number: int, wanted: int) -> Call:
        """In a short step more pods preempt, up to every other one, so that each preemptor gets a turn."""
        plan = self._calls.plan
        if plan.preemptors:
            every = min(PREEMPT_EVERY, max(2, wanted // len(plan.preemptors))) if plan.apps else 1
            if number % every == 0:
                return self._calls.preempt(next(self._preemptors))
        return next(self._fitting)


def has_queue_grown(milliseconds: Sequence[float], rate: float) -> bool:
    """True if every pod of the second half met a queue. A step can end before that misses the goal.

    milliseconds: each pod's time, in the order in which they were due.
    """
    pods = len(milliseconds)
    answered = sorted(number / rate + each / 1000 for number, each in enumerate(milliseconds))
    unanswered = (number - bisect(answered, number / rate) for number in range(pods // 2, pods))
    return min(unanswered) > max(BEHIND * pods, CONNECTIONS)


def held(steps: list[Step]) -> Step | None:
    return max((each for each in steps if each.is_held), key=lambda each: each.rate, default=None)
