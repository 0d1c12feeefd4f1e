"""A real control plane that holds a generated cluster, and timing a scheduler on it."""

import signal
import statistics
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from itertools import chain, count, cycle, islice
from pathlib import Path
from typing import NamedTuple

from loadtests.bench.echo import echoing
from loadtests.objects import Object
from loadtests.rig.control_plane import STOCK_CONFIG, ControlPlane
from loadtests.rig.processes import wait_for_quiet
from loadtests.rig.reprieve import Extender, scheduler_config
from loadtests.rig.servers import Server
from loadtests.workload import Workload

APPS, REPLICAS = 30, 10  # in one burst
RUNS = 3
ENOUGH_SECONDS = 20  # no more preemptors are started after this long
PREEMPTORS = 20
# A real API server has cores of its own. Here its garbage collector would take them from the scheduler.
SELDOM_COLLECT = {"GOGC": "off", "GOMEMLIMIT": "10GiB"}
OURS, CEILING = "example.com/ours", "example.com/ceiling"
ARRIVAL = "arrival"  # a label on every pod that a benchmark adds


class PostFilter(NamedTuple):
    """Milliseconds for each preemptor."""

    whole: float  # for which the scheduler places nothing
    extender: float  # the part of that in our handler


class Runs(NamedTuple):
    """What one scheduler did with some bursts."""

    rates: list[float]  # pods a second, in each run
    placed: list[tuple[Object, str]]  # each pod, and its node


class Stage:
    def __init__(self, plane: ControlPlane, workload: Workload) -> None:
        self.plane, self.api, self.workload = plane, plane.api, workload
        self._numbers = count()

    @contextmanager
    def scheduler(self, extender: Server | None = None, *options: str) -> Iterator[Server]:
        config = scheduler_config(extender.url, *options) if extender else STOCK_CONFIG
        with self.plane.scheduler(config) as scheduler:
            yield scheduler

    def throughput(self, scheduler: Server) -> Runs:
        """Each run is one burst. A short one comes first, to warm up."""
        self._burst(scheduler, apps=3)
        bursts = [self._burst(scheduler) for _ in range(RUNS)]
        return Runs(
            [len(placed) / seconds for seconds, placed in bursts],
            [each for _, placed in bursts for each in placed],
        )

    def beside_the_ceiling(self, extender: Server, bursts: int) -> tuple[Runs, Runs]:
        """Return offload's runs and the ceiling's, each of this many bursts.

        They take turns on one scheduler, since two processes differ by more than they do. It calls the
        extender whose managed resource a pod has.
        """
        with echoing(self.plane.folder) as echo:
            sides, config = (
                {OURS: extender, CEILING: echo},
                scheduler_config(extender.url, "--profile", "offload"),
            )
            config["extenders"] = [
                config["extenders"][0]
                | {"urlPrefix": server.url, "managedResources": [{"name": name, "ignoredByScheduler": True}]}
                for name, server in sides.items()
            ]
            runs, turns = {name: Runs([], []) for name in sides}, cycle([(OURS, CEILING), (CEILING, OURS)])
            with self.plane.scheduler(config) as scheduler:
                for name in sides:
                    self._burst(scheduler, 3, name)
                for run in range(1, RUNS + 1):
                    seconds = dict.fromkeys(sides, 0.0)
                    for name in chain.from_iterable(islice(turns, bursts)):
                        # The ceiling has no watch to follow.
                        with _paused(extender) if name == CEILING else nullcontext():
                            took, placed = self._burst(scheduler, APPS, name)
                        seconds[name] += took
                        runs[name].placed.extend(placed)
                    for name in sides:
                        runs[name].rates.append(len(runs[name].placed) / run / seconds[name])
        return runs[OURS], runs[CEILING]

    def _burst(
        self, scheduler: Server, apps: int = APPS, resource: str = ""
    ) -> tuple[float, list[tuple[Object, str]]]:
        pods = self._replicas(min(apps, len(self.workload.names) // 5))  # more might not fit
        for pod in pods if resource else ():
            pod["spec"]["containers"][0]["resources"].setdefault("limits", {})[resource] = "1"
        seconds, hosts = self.place(scheduler, pods)
        return seconds, list(zip(pods, hosts, strict=True))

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
            hosts = dict(islice(bindings, len(pods)))
            seconds = time.perf_counter() - started
        self.api.delete_each(pods)
        return seconds, [hosts[pod["metadata"]["name"]] for pod in pods]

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
def _paused(server: Server) -> Iterator[None]:
    server.process.send_signal(signal.SIGSTOP)
    try:
        yield
    finally:
        server.process.send_signal(signal.SIGCONT)


@contextmanager
def staged(workload: Workload) -> Iterator[Stage]:
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        yield Stage(
            stack.enter_context(ControlPlane(folder).started(workload.everything(), **SELDOM_COLLECT)),
            workload,
        )
