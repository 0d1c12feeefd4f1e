"""What the real scheduler evicts from a full production cluster, with the extender and without."""

import tempfile
from collections import Counter
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Annotated

import typer
from rich.console import Console
from rich.progress import track
from rich.table import Table

from extender.kube.quantity import thousandths
from loadtests.openb_trace import GPU, read_nodes, read_pods
from loadtests.rig.control_plane import STOCK_CONFIG, ControlPlane
from loadtests.rig.kube_api import KubeApi, Object
from loadtests.rig.reprieve import scheduler_config

console = Console()


def name_of(pod: Object) -> str:
    return str(pod["metadata"]["name"])


def with_spec(pod: Object, **fields: object) -> Object:
    return pod | {"spec": pod["spec"] | fields}


def fill(plane: ControlPlane, pods: list[Object]) -> tuple[list[Object], list[Object]]:
    """Let stock place the pods in order, all of one priority. Return (running, left over)."""
    with plane.scheduler(STOCK_CONFIG):
        plane.api.create(*(with_spec(pod, priority=0) for pod in pods))
        nodes = [plane.api.wait_until_tried(pod)["spec"].get("nodeName") for pod in track(pods, "filling")]
    plane.api.clear("Pod")
    first_start = datetime.now(UTC) - timedelta(seconds=len(pods))
    running = [
        with_spec(pod, nodeName=node)
        | {"status": {"startTime": f"{first_start + timedelta(seconds=i):%FT%TZ}"}}
        for i, (pod, node) in enumerate(zip(pods, nodes, strict=True))
        if node
    ]
    return running, [pod for pod, node in zip(pods, nodes, strict=True) if not node]


def submit(api: KubeApi, preemptors: list[Object], label: str) -> list[Object]:
    """One at a time. Return those that were placed."""
    placed = []
    for pod in track(preemptors, label):
        api.create(pod)
        tried = api.wait_until_tried(pod)
        if tried["spec"].get("nodeName") or tried["status"].get("nominatedNodeName"):
            api.wait_until_bound(pod)
            placed.append(pod)
        else:
            api.delete(pod)
    return placed


def tally(placed: list[Object], evicted: list[Object]) -> list[str]:
    held: Counter[str] = Counter()
    for pod in evicted:
        requests = pod["spec"]["containers"][0]["resources"]["requests"]
        held.update({name: thousandths(amount) for name, amount in requests.items()})
    figures = len(placed), len(evicted), held["cpu"] / 1000, held["memory"] / 1000 / 2**30, held[GPU] / 1000
    return [f"{figure:,.0f}" for figure in figures]


def compare(plane: ControlPlane, nodes: list[Object], pods: list[Object], limit: int) -> Table:
    api = plane.api
    api.create(*nodes)
    running, left_over = fill(plane, pods)
    preemptors = [pod for pod in left_over if pod["spec"]["priority"] > 0][:limit]
    api.create(*running)

    title = f"{len(nodes):,} nodes, {len(running):,} running pods, {len(preemptors):,} preemptors"
    table = Table("Scheduler", "Placed", "Pods evicted", "Cores", "GiB", "GPUs", title=title)
    with plane.extender() as extender:
        guard = scheduler_config(extender.url)
        configs = {
            "stock": STOCK_CONFIG,
            "stock, all nodes tried": guard | {"extenders": []},
            "kube-reprieve": guard,
        }
        for label, config in configs.items():
            with plane.scheduler(config):
                placed = submit(api, preemptors, label)
            left = set(map(name_of, api.all("Pod")))
            table.add_row(
                label, *tally(placed, [pod for pod in running + placed if name_of(pod) not in left])
            )
            # Every scheduler starts from the same cluster.
            for pod in placed:
                api.delete(pod)
            api.create(*(pod for pod in running if name_of(pod) not in left))
        doubts, inexact = (
            extender.metric(f"reprieve_{name}_total") for name in ("doubts", "search_limit_reached")
        )
        table.caption = f"replies in doubt: {doubts:.0f}; searches out of steps: {inexact:.0f}"
    return table


def main(
    nodes: Annotated[Path, typer.Argument(help="openb_node_list_all_node.csv", exists=True, dir_okay=False)],
    pods: Annotated[Path, typer.Argument(help="openb_pod_list_default.csv", exists=True, dir_okay=False)],
    preemptors: Annotated[int, typer.Option(min=1, help="The most left-over pods to submit.")] = 100,
) -> None:
    """Fill the nodes from the pods, then submit the more important pods that did not fit."""
    try:
        objects = read_nodes(nodes), read_pods(pods)
    except ValueError as error:
        raise SystemExit(str(error)) from None
    with tempfile.TemporaryDirectory() as folder, ControlPlane(Path(folder)).started() as plane:
        console.print(compare(plane, *objects, preemptors))


if __name__ == "__main__":
    typer.run(main)
