"""A real control plane that holds a generated cluster, and timing a scheduler on it."""

import signal
import statistics
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import NamedTuple

from loadtests.objects import Object
from loadtests.rig.control_plane import STOCK_CONFIG, ControlPlane
from loadtests.rig.processes import wait_for_quiet
from loadtests.rig.reprieve import Extender, scheduler_config
from loadtests.rig.servers import Server
from loadtests.workload import Workload

APPS, REPLICAS = 30, 10  # in one round
ROUNDS, ENOUGH_SECONDS = 3, 20  # no more rounds or preemptors are started after this long
PREEMPTORS = 20
# A real API server has cores of its own. Here its garbage collector would take them from the scheduler.
SELDOM_COLLECT = {"GOGC": "off", "GOMEMLIMIT": "10GiB"}
ARRIVAL = "arrival"  # a label on every pod that a benchmark adds


class PostFilter(NamedTuple):
    """Milliseconds for each preemptor."""

    whole: float  # for which the scheduler places nothing
    extender: float  # the part of that in our handler


class Stage:
    def __init__(self, plane: ControlPlane, workload: Workload) -> None:
        self.plane, self.api, self.workload = plane, plane.api, workload
        self._numbers = count()

    @contextmanager
    def scheduler(self, extender: Server | None = None, *options: str) -> Iterator[Server]:
        config = scheduler_config(extender.url, *options) if extender else STOCK_CONFIG
        with self.plane.scheduler(config) as scheduler:
            yield scheduler

    def throughput(self, scheduler: Server) -> float:
        """Pods a second: the median of some rounds, after a short one to warm up."""
        self.place(scheduler, self._replicas(3))
        rounds: list[float] = []
        while len(rounds) < ROUNDS and sum(rounds) < ENOUGH_SECONDS:
            rounds.append(self.place(scheduler, self._replicas(APPS))[0])
        return APPS * REPLICAS / statistics.median(rounds)

    def place(self, scheduler: Server, pods: Sequence[Object]) -> tuple[float, list[str]]:
        """Return the seconds that these pods took to bind, and their nodes. They are deleted afterwards."""
        number = str(next(self._numbers))
        for pod in pods:
            pod["metadata"]["labels"][ARRIVAL] = number
        wait_for_quiet()
        # The scheduler is paused while they are created, so that creating them is not what is timed.
        scheduler.process.send_signal(signal.SIGSTOP)
        self.api.create(*pods)
        with self.api.bindings(f"{ARRIVAL}={number}") as bindings:
            started = time.perf_counter()
            scheduler.process.send_signal(signal.SIGCONT)
            hosts = [next(bindings) for _ in pods]
            seconds = time.perf_counter() - started
        self.api.delete_each(pods)
        return seconds, hosts

    def preemptions(self, scheduler: Server, extender: Extender | None = None) -> PostFilter:
        """The medians of some preemptions, one after another."""

        def totals() -> tuple[float, ...]:
            name = "scheduler_framework_extension_point_duration_seconds"
            calls, seconds = (
                scheduler.metric(f"{name}_{part}", extension_point="PostFilter") for part in ("count", "sum")
            )
            return (
                calls,
                seconds,
                extender.metric("reprieve_request_seconds_sum", verb="preempt") if extender else 0,
            )

        found: list[PostFilter] = []
        wait_for_quiet()
        started = time.monotonic()
        for _ in range(PREEMPTORS):
            if len(found) >= 3 and time.monotonic() - started > ENOUGH_SECONDS:
                break
            before = totals()
            [pod] = self.api.create(self.workload.preemptor(f"urgent-{next(self._numbers)}"))
            with suppress(TimeoutError):  # the scheduler now and then strands one by itself
                self.api.wait_until_tried(pod)
                self.api.wait_until_bound(pod, 5)
            calls, seconds, ours = (now - then for now, then in zip(totals(), before, strict=True))
            if calls == 1:  # a repeat call is answered at once, and would flatter the extender
                found.append(PostFilter(1000 * seconds, 1000 * ours))
        return PostFilter(*map(statistics.median, zip(*found, strict=True)))

    def _replicas(self, apps: int) -> list[Object]:
        chosen = (self.workload.apps[i % len(self.workload.apps)] for i in range(apps))
        names = self._numbers
        return [
            self.workload.replica(app, f"{app.name}-new-{next(names)}")
            for app in chosen
            for _ in range(REPLICAS)
        ]


@contextmanager
def staged(workload: Workload) -> Iterator[Stage]:
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        yield Stage(
            stack.enter_context(ControlPlane(folder).started(workload.everything(), **SELDOM_COLLECT)),
            workload,
        )
