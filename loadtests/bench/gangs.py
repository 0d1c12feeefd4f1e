"""Gangs that preempt, beside stock, and the time that a plan takes in the largest cluster."""

import math
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

from loadtests import objects
from loadtests.bench.bursts import wired
from loadtests.bench.figure import Figure
from loadtests.bench.stage import RUNS, Stage, staged
from loadtests.gangs import ARRIVALS, GANG, SIZE, Result, run
from loadtests.objects import HOST, REQUIRED, Object
from loadtests.rig.control_plane import STOCK_CONFIG, ControlPlane
from loadtests.rig.processes import wait_for, wait_for_quiet
from loadtests.rig.reprieve import Extender
from loadtests.workload import Workload

SEEDS = 3
TIMEOUT = 5  # seconds: the scheduler's, for a call
MEMBERS = 256


def gangs(scale: float) -> Iterator[Figure]:
    """A smaller scale has fewer clusters."""
    ours: list[Result] = []
    stock: list[Result] = []
    with tempfile.TemporaryDirectory() as folder, ControlPlane(Path(folder)).started() as plane:
        for seed in range(math.ceil(scale * SEEDS)):
            stock += run(plane, seed, ARRIVALS, plane.scheduler(STOCK_CONFIG))
            ours += run(plane, seed, ARRIVALS, wired(plane, "guard"))

    def lost(results: Sequence[Result], *, started: bool = False) -> float:
        return sum(each.core_hours_lost for each in results if each.arrival.can_start or not started)

    def for_nothing(results: Sequence[Result]) -> int:
        return sum(each.evicted for each in results if each.seconds == math.inf)

    yield Figure("Gang work lost", "all gangs", "core-hours", lost(ours), lost(stock), "stock", most=0.5)
    startable = (lost(side, started=True) for side in (ours, stock))
    yield Figure(
        "Gang work lost", "those that can start", "core-hours", next(startable), next(startable), "stock"
    )
    yield Figure(
        "Gang victims",
        "that led to no start",
        "pods",
        for_nothing(ours),
        for_nothing(stock),
        "stock",
        most=0.1,
    )
    for arrival in (each for each in ARRIVALS if each.can_start):
        times = [[each.seconds for each in side if each.arrival == arrival] for side in (ours, stock)]
        yield Figure.of_runs("Gang start", f"{arrival.size} pods", "s", times[0], times[1], "stock")._replace(
            most=1.5
        )


def planning(scale: float) -> Iterator[Figure]:
    nodes = max(50, int(5000 * scale))
    size = min(MEMBERS, nodes // 2)
    with staged(Workload(nodes, 30 * nodes, bare=True)) as stage, stage.plane.extender() as extender:
        for title, apart in (("", False), (", one to a node", True)):
            seconds = [
                _first_call(stage, extender, _members(stage, f"plan-{i}-{apart:d}", size, apart))
                for i in range(RUNS)
            ]
            name = f"{size} members{title}, {nodes:,} nodes"
            yield Figure.of_runs("Gang plan", name, "s", seconds, [TIMEOUT], "the timeout")._replace(most=0.2)
        with stage.scheduler() as scheduler:
            stock, _ = stage.place(scheduler, _members(stage, "stock", size, apart=False))
        with stage.scheduler(extender) as scheduler:
            ours, _ = stage.place(scheduler, _members(stage, "ours", size, apart=False))
        yield Figure("Gang start", f"{size} pods, {nodes:,} nodes", "s", ours, stock, "stock", most=1.5)


def _members(stage: Stage, gang: str, size: int, apart: bool) -> list[Object]:
    pods = [stage.workload.preemptor(f"{gang}-{i}") for i in range(size)]
    term = {"labelSelector": {"matchLabels": {GANG: gang}}, "topologyKey": HOST}
    for pod in pods:
        pod["metadata"]["labels"][GANG] = gang
        pod["metadata"]["annotations"] = {SIZE: str(size)}
        if apart:
            pod["spec"]["affinity"] = {"podAntiAffinity": {REQUIRED: [term]}}
    return pods


def _first_call(stage: Stage, extender: Extender, pods: list[Object]) -> float:
    """Return the seconds of the call that makes the plan. No scheduler runs, so nothing is evicted."""
    workload = stage.workload

    def cached() -> float:
        return extender.metric("reprieve_mirror_objects", kind="Pod")

    before = cached()
    created = stage.api.create(*pods)
    wait_for(lambda: cached() == before + len(pods), "the members")
    victims = {host: workload.stock_victims(host) for host in workload.names[:100]}
    offer = {
        host: {"Pods": [{"UID": objects.uid(pod.name)} for pod in own]}
        for host, own in victims.items()
        if own
    }
    wait_for_quiet()
    started = time.perf_counter()
    extender.call("preempt?nodes=all", Pod=created[0], NodeNameToMetaVictims=offer)
    seconds = time.perf_counter() - started
    if (decision := extender.decisions()[-1])["outcome"] != "evict" or decision["gang"]["placeable"] != len(
        pods
    ):
        raise RuntimeError(f"no plan was made: {decision['outcome']}")
    stage.api.delete_each(created)
    wait_for(lambda: cached() == before, "the members to go")
    return seconds
