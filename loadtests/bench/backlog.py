"""What a new pod waits while the scheduler retries a backlog, which the chart makes it do more often."""

import statistics
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import islice

from loadtests.bench.figure import Figure
from loadtests.bench.stage import Stage, staged
from loadtests.objects import Object
from loadtests.rig.processes import wait_for, wait_for_quiet
from loadtests.rig.reprieve import scheduler_config
from loadtests.rig.servers import Server
from loadtests.workload import PREEMPTOR_CORES, App, Workload

RETRY_FLAG = "--pod-max-in-unschedulable-pods-duration=20s"  # as in the chart
NODES, RUNNING, UNSCHEDULABLE = 500, 15_000, 2000
# Seconds.
BETWEEN_ARRIVALS = 0.5
# Where no pod ends, stock retries the backlog once in this time. Where pods end, each ending retries it.
CASES = {"no pod ends": 340, "pods end": 90}


def backlog(scale: float) -> Iterator[Figure]:
    nodes, pending = max(50, int(NODES * scale)), int(UNSCHEDULABLE * scale)
    with staged(Workload(nodes, nodes * RUNNING // NODES, bare=True)) as stage:
        stage.api.create(*(_pod(stage, f"backlog-{i}", 1000 * PREEMPTOR_CORES) for i in range(pending)))
        for case, seconds in CASES.items():
            length, pods_end = seconds * scale, case == "pods end"
            with stage.scheduler() as scheduler:
                stock = _waits(stage, scheduler, pending, length, pods_end)
            with (
                stage.plane.extender() as extender,
                stage.plane.scheduler(scheduler_config(extender.url), RETRY_FLAG) as scheduler,
            ):
                ours = _waits(stage, scheduler, pending, length, pods_end)
            for name, measure in (("median", statistics.median), ("mean", statistics.mean), ("longest", max)):
                title = f"{name} time to bind, beside {pending:,} unschedulable pods, where {case}"
                yield Figure("Backlog", title, "ms", measure(ours), measure(stock), "stock")


def _waits(stage: Stage, scheduler: Server, pending: int, seconds: float, pods_end: bool) -> list[float]:
    """Return the milliseconds that each new pod took to bind. They arrive at a steady rate."""
    wait_for(
        lambda: scheduler.metric("scheduler_schedule_attempts_total", result="unschedulable") >= pending,
        "the backlog to be tried",
        600,
        longest_pause=1,
    )
    wait_for_quiet()
    pods = [_pod(stage, f"new-{i}", 10) for i in range(max(1, int(seconds / BETWEEN_ARRIVALS)))]
    created: dict[str, float] = {}

    def arrive() -> None:
        started = time.monotonic()
        for i, pod in enumerate(pods):
            time.sleep(max(0, started + i * BETWEEN_ARRIVALS - time.monotonic()))
            created[pod["metadata"]["name"]] = time.monotonic()
            stage.api.create(pod)

    waits = []
    by_name = {pod["metadata"]["name"]: pod for pod in pods}
    with stage.api.bindings("app=new", seconds + 600) as bindings, ThreadPoolExecutor(1) as pool:
        arriving = pool.submit(arrive)
        for name, _ in islice(bindings, len(pods)):
            waits.append(1000 * (time.monotonic() - created[name]))
            if pods_end:
                stage.api.delete(by_name[name])
        arriving.result()
    stage.api.delete_each(pods)
    return waits


def _pod(stage: Stage, name: str, millicores: int) -> Object:
    """Of the lowest priority in the cluster, so it preempts nobody and has no place ahead in the queue."""
    app = App(name.partition("-")[0], "team-0", "", millicores, 1, 0, frozenset())
    return stage.workload.replica(app, name)
