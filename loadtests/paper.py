"""The GPU allocation of Weng et al. ("Beware of Fragmentation", USENIX ATC 2023), beside the simulator's."""

import time
from pathlib import Path
from statistics import fmean, median, stdev
from typing import Annotated

import typer

from extender.kube.resources import GPU
from extender.tools.simulate.comparison import replay
from extender.tools.simulate.entries import Entry, Run
from extender.tools.simulate.inputs import read_trace
from extender.tools.simulate.settings import Settings
from extender.tools.simulate.too_large import marked
from extender.tools.table import FIGURES, table
from kube_reprieve import simulate

NODES, LOAD = "openb_node_list_gpu_node.csv", 1.3
THEIRS, OURS = ("random", "dot-product", "best-fit", "gpu-fragmentation"), "gpu-lookahead"
# Percent at 130% load, the mean of ten seeds, from the authors' analysis_allo_discrete.csv. In THEIRS' order.
PUBLISHED = {
    "default": (87.47, 90.85, 93.08, 95.39),
    "gpushare100": (79.44, 82.42, 85.01, 86.90),
    "gpuspec33": (86.46, 89.14, 93.09, 94.55),
    "multigpu50": (90.27, 94.85, 95.74, 97.18),
    "cpu250": (80.42, 83.81, 91.45, 93.41),
}
TIMED = (*THEIRS, OURS, "least-allocated", "bin-pack", "affinity", "stock")


def allocation(nodes: Path, pods: Path, seeds: int, processes: int) -> dict[str, list[float]]:
    """Percent of the GPUs, by scorer and then by seed."""
    scorers = (*THEIRS, OURS)
    results = simulate(
        scorers, nodes=nodes, pods=pods, share_gpus=True, load=LOAD, seeds=seeds, processes=processes
    )
    rows = results.rows()
    return {name: [100 * row[f"allocation.{GPU}"] for row in rows if row["run"] == name] for name in scorers}


def seconds(nodes: Path, pods: Path) -> dict[str, float]:
    """The median of three seeds, each alone, once the files are read and the kernels compiled."""
    settings = Settings(pods, nodes, share_gpus=True, load=LOAD)
    trace, found = marked(read_trace(settings)), dict[str, float]()
    for name in TIMED:
        run, times = Run(name, Entry(name), "off"), []
        replay(trace, settings._replace(load=0.02), run, 0)
        for seed in range(3):
            started = time.perf_counter()
            replay(trace, settings, run, seed)
            times.append(time.perf_counter() - started)
        found[name] = median(times)
    return found


def main(
    folder: Annotated[Path, typer.Argument(help=f"It has {NODES}, and any openb_pod_list_*.csv.")],
    seeds: Annotated[int, typer.Option(min=2)] = 10,
    processes: int = 2,
) -> None:
    """Run every pod list in the folder. Those that the paper's table has get its figure too."""
    lists = {
        each.stem.removeprefix("openb_pod_list_"): each
        for each in sorted(folder.glob("openb_pod_list_*.csv"))
    }
    if not (lists and (folder / NODES).exists()):
        raise SystemExit(f"{folder} needs {NODES}, and at least one openb_pod_list_*.csv")
    header = ["Pod list", *(f"{name}: ours (paper)" for name in THEIRS), OURS, "Its lead"]
    rows = []
    leads = []
    for name, pods in lists.items():
        found = allocation(folder / NODES, pods, seeds, processes)
        means, published = {scorer: fmean(each) for scorer, each in found.items()}, PUBLISHED.get(name, ())
        cells = [f"{means[scorer]:.2f} ±{stdev(each):.2f}" for scorer, each in found.items()]
        for i, figure in enumerate(published):
            cells[i] += f" ({figure:.2f})"
        leads.append(means[OURS] - max([means[THEIRS[-1]], *published[-1:]]))
        rows.append([name, *cells, f"{leads[-1]:+.2f}"])
    print(*table(header, rows, FIGURES), sep="\n")
    print(f"The lead is over the higher of our FGD and the paper's. Its mean is {fmean(leads):+.2f}.\n")

    rows = []
    for name, pods in lists.items():
        times = seconds(folder / NODES, pods)
        rows.append([name, *(f"{each:.2f} ({each / times['random']:.2f})" for each in times.values())])
    print(*table(["Seconds a seed (÷ random)", *TIMED], rows, FIGURES), sep="\n")


if __name__ == "__main__":
    typer.run(main)
