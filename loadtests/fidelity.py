"""`reprieve simulate` beside the real scheduler on one trace: what each places, and how long each takes."""

import json
import subprocess
import tempfile
import time
import uuid
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated, NamedTuple

import typer

from extender.kube.resources import GPU
from extender.kube.schema import InputError
from extender.tools.simulate.entries import DEFAULT_ENTRIES, STOCK
from extender.tools.table import FIGURES, table
from loadtests.openb import requested
from loadtests.openb_trace import read_objects
from loadtests.rig.control_plane import STOCK_CONFIG, ControlPlane
from loadtests.rig.kube_api import Object, failure
from loadtests.rig.processes import wait_for, wait_for_quiet
from loadtests.rig.reprieve import COMMAND, scheduler_config, write_scoring_policy


class Placed(NamedTuple):
    pods: int
    gpus: int
    seconds: float


def simulated(nodes: Path, pods: Path, scorer: str) -> Placed:
    """The time is the whole command's, with starting Python and reading the files."""
    command = [*COMMAND, "simulate", f"--nodes={nodes}", f"--pods={pods}", f"--compare={scorer}", "-ojson"]
    started = time.perf_counter()
    [run] = json.loads(subprocess.check_output(command))["runs"]
    return Placed(run["placed"], run["allocated"].get(GPU, 0), time.perf_counter() - started)


def scheduled(plane: ControlPlane, scorer: str | None) -> Placed:
    """Start a scheduler on the pending pods, which it takes in the order of their names.

    scorer: None for stock alone. The time runs from its being ready to its having tried the last pod.
    """
    last = plane.api.all("Pod")[-1]

    def is_tried(pod: Object) -> bool:
        return bool(pod["spec"].get("nodeName") or failure(pod))

    def all_tried() -> list[Object] | None:
        pods = plane.api.all("Pod")
        return pods if all(map(is_tried, pods)) else None

    with ExitStack() as stack:
        config: Object = STOCK_CONFIG
        if scorer:
            write_scoring_policy(path := plane.folder / "policy.yaml", scorer)
            extender = stack.enter_context(plane.extender(f"--policy={path}"))
            config = scheduler_config(extender.url, "--profile=score", "--scorers-only")
        stack.enter_context(plane.scheduler(config))
        started = time.perf_counter()
        while not is_tried(plane.api.get(last) or last):
            if time.perf_counter() - started > 1800:
                raise TimeoutError("the scheduler did not reach the last pod")
            time.sleep(0.2)
        seconds = time.perf_counter() - started
        bound = [pod for pod in wait_for(all_tried, "the last bindings") if pod["spec"].get("nodeName")]
    return Placed(len(bound), round(requested(bound, GPU)), seconds)


def stored(nodes: list[Object], pods: list[Object]) -> Iterator[Object]:
    """As etcd holds them. The pods are renamed, so that a list gives them in the trace's order."""
    renamed = (pod | {"metadata": pod["metadata"] | {"name": f"pod-{i:07}"}} for i, pod in enumerate(pods))
    for each in (*nodes, *renamed):
        yield each | {"apiVersion": "v1", "metadata": each["metadata"] | {"uid": str(uuid.uuid4())}}


def main(
    nodes: Annotated[Path, typer.Argument(help="openb_node_list_all_node.csv")],
    pods: Annotated[Path, typer.Argument(help="openb_pod_list_default.csv")],
    scorer: Annotated[
        list[str] | None, typer.Option(help="May be repeated. A file needs its full path.")
    ] = None,
) -> None:
    """Place the pods with stock alone, and then with each scorer, for real and in the simulator."""
    try:
        objects = read_objects(nodes, pods, prioritised=False)
    except InputError as error:
        raise SystemExit(str(error)) from None

    def for_real(name: str | None) -> Placed:
        with (
            tempfile.TemporaryDirectory() as folder,
            ControlPlane(Path(folder)).started(stored(*objects)) as plane,
        ):
            wait_for_quiet()
            return scheduled(plane, name)

    stock = for_real(None)
    header = ["Scorer", "Pods", "GPUs", "Seconds", "Real ÷ simulated", "Stock ÷ simulated"]
    rows = []
    for name in dict.fromkeys([STOCK, *(scorer or DEFAULT_ENTRIES)]):
        real = stock if name == STOCK else for_real(name)
        simulated(nodes, pods, name)  # so that the kernel cache is warm
        model = simulated(nodes, pods, name)
        rows.append([f"{name}, real", f"{real.pods:,}", f"{real.gpus:,}", f"{real.seconds:.1f}"])
        counts = [
            f"{ours:,} ({ours / max(theirs, 1) - 1:+.2%})"
            for ours, theirs in zip(model[:2], real[:2], strict=True)
        ]
        ratios = [f"{each.seconds / model.seconds:.1f}" for each in (real, stock)]
        rows.append([f"{name}, simulated", *counts, f"{model.seconds:.1f}", *ratios])
    print(*table(header, rows, FIGURES), sep="\n")


if __name__ == "__main__":
    typer.run(main)
