"""What the real scheduler evicts from a full production cluster, with the extender and without."""

import tempfile
import time
from collections import defaultdict
from collections.abc import Iterable
from datetime import datetime
from pathlib import Path
from typing import Annotated, NamedTuple

import typer
from rich.progress import track

from extender.kube.quantity import thousandths
from extender.kube.resources import GPU
from extender.kube.schema import timestamp
from extender.tools.simulate.trace import SPACING
from extender.tools.table import FIGURES, table
from loadtests.openb_trace import read_objects
from loadtests.rig.control_plane import STOCK_CONFIG, ControlPlane
from loadtests.rig.kube_api import KubeApi, Object
from loadtests.rig.reprieve import scheduler_config, write_preemption_policy

# Seconds. Rarely, a nominated pod is not retried. The flag retries it after this long, and it is reported.
STALL = 10
RETRY_FLAG = f"--pod-max-in-unschedulable-pods-duration={STALL}s"


def name_of(pod: Object) -> str:
    return str(pod["metadata"]["name"])


def with_spec(pod: Object, **fields: object) -> Object:
    return pod | {"spec": pod["spec"] | fields}


def fill(plane: ControlPlane, pods: list[Object]) -> tuple[list[Object], list[Object]]:
    """Let stock place the pods in order, all of one priority. Return (running, left over)."""
    with plane.scheduler(STOCK_CONFIG):
        for pod in track(pods, "creating"):
            plane.api.create(with_spec(pod, priority=0))
        nodes = [plane.api.wait_until_tried(pod)["spec"].get("nodeName") for pod in track(pods, "filling")]
    plane.api.clear("Pod")
    first_start = time.time() - SPACING * len(pods)  # as the simulator spaces them
    running = [
        with_spec(pod, nodeName=node) | {"status": {"startTime": timestamp(first_start + SPACING * i)}}
        for i, (pod, node) in enumerate(zip(pods, nodes, strict=True))
        if node
    ]
    return running, [pod for pod, node in zip(pods, nodes, strict=True) if not node]


class Placement(NamedTuple):
    pod: Object
    victims: list[Object]


def submit(api: KubeApi, running: list[Object], preemptors: list[Object], label: str) -> list[Placement]:
    """One at a time. Afterwards the cluster is put back as it was, for the next scheduler."""
    on_node = defaultdict(list)
    for pod in running:
        on_node[pod["spec"]["nodeName"]].append(pod)
    placements = []
    for pod in track(preemptors, label):
        api.create(pod)
        tried = api.wait_until_tried(pod)
        if tried["spec"].get("nodeName") or tried["status"].get("nominatedNodeName"):
            nominated = time.monotonic()
            neighbours = on_node[api.wait_until_bound(pod)]
            if time.monotonic() - nominated > STALL:
                print(f"{label}: {name_of(pod)} stalled after its nomination")
            victims = [other for other in neighbours if not api.get(other)]
            neighbours[:] = [*(other for other in neighbours if other not in victims), pod]
            placements.append(Placement(pod, victims))
        else:
            api.delete(pod)

    left = set(map(name_of, api.all("Pod")))
    if len(left) != len(running) + sum(1 - len(each.victims) for each in placements):
        raise RuntimeError(f"{label} evicted pods from a node that its preemptor did not use")
    for placement in placements:
        api.delete(placement.pod)
    api.create(*(pod for pod in running if name_of(pod) not in left))
    return placements


def requested(pods: Iterable[Object], resource: str) -> float:
    return (
        sum(thousandths(pod["spec"]["containers"][0]["resources"]["requests"][resource]) for pod in pods)
        / 1000
    )


def hours_lost(pods: Iterable[Object], resource: str, now: float) -> float:
    """A preemptor that was evicted in turn has only just started."""
    return sum(
        requested([pod], resource)
        * (now - datetime.fromisoformat(pod["status"]["startTime"]).timestamp())
        / 3600
        for pod in pods
        if "status" in pod
    )


def report(results: dict[str, list[Placement]], now: float) -> str:
    header = ["Scheduler", "Placed", "Pods evicted", "GPUs", "GPU-hours lost", "Core-hours lost"]
    rows = []
    for label, placements in results.items():
        victims = [victim for each in placements for victim in each.victims]
        lost = requested(victims, GPU), hours_lost(victims, GPU, now), hours_lost(victims, "cpu", now)
        rows.append([label, *(f"{figure:,.0f}" for figure in (len(placements), len(victims), *lost))])
    return "\n".join(table(header, rows, FIGURES))


def compare(plane: ControlPlane, nodes: list[Object], pods: list[Object]) -> None:
    plane.api.create(*nodes)
    running, left_over = fill(plane, pods)
    preemptors, now = [pod for pod in left_over if pod["spec"]["priority"] > 0], time.time()
    plane.api.create(*running)

    with plane.scheduler(STOCK_CONFIG, RETRY_FLAG):
        results = {"stock": submit(plane.api, running, preemptors, "stock")}
    mismatches = inexact = 0.0
    for cost in ("default", "fewest-pods"):
        write_preemption_policy(policy := plane.folder / "policy.yaml", cost={"name": cost})
        with (
            plane.extender("--policy", str(policy)) as extender,
            plane.scheduler(scheduler_config(extender.url), RETRY_FLAG),
        ):
            results[cost] = submit(plane.api, running, preemptors, cost)
            mismatches += extender.metric("reprieve_doubts_total")
            inexact += extender.metric("reprieve_search_limit_reached_total")

    print(f"{len(nodes):,} nodes, {len(running):,} running pods, {len(preemptors):,} preemptors")
    print(report(results, now))
    print(f"Cache mismatches: {mismatches:.0f}. Searches out of steps: {inexact:.0f}.")


def main(
    nodes: Annotated[Path, typer.Argument(help="openb_node_list_all_node.csv", exists=True, dir_okay=False)],
    pods: Annotated[Path, typer.Argument(help="openb_pod_list_default.csv", exists=True, dir_okay=False)],
) -> None:
    """Fill the nodes from the pods, then submit the more important pods that did not fit."""
    try:
        objects = read_objects(nodes, pods, prioritised=True)
    except ValueError as error:
        raise SystemExit(str(error)) from None
    with tempfile.TemporaryDirectory() as folder, ControlPlane(Path(folder)).started() as plane:
        compare(plane, *objects)


if __name__ == "__main__":
    typer.run(main)
