"""The results as JSON and as a table."""

from collections.abc import Callable, Iterator, Sequence
from statistics import fmean, stdev
from typing import Any, NamedTuple

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from extender.kube.schema import printable
from extender.tools.simulate.comparison import Results
from extender.tools.simulate.measures import State, Totals, reported_resources
from extender.tools.simulate.openb import GPU
from extender.tools.simulate.trace import SPACING

Figures = dict[str, Any]  # numbers, and numbers by resource

_NAMES = {GPU: "GPU", "cpu": "CPU", "memory": "Memory"}


class Measure(NamedTuple):
    """One column of the table, and how its value is computed."""

    title: str
    of: Callable[[State, Totals], float]
    decimals: int = 0


def placement_measures(results: Results) -> list[Measure]:
    capacity, resources = results.trace.capacity(), reported_resources(results.trace)

    def allocation(name: str) -> Measure:
        title = f"{_NAMES.get(name, name)} % allocated"
        return Measure(title, lambda state, _: 100 * state.allocated[name] / capacity[name], 1)

    return [
        Measure("Pods placed", lambda _, totals: totals.placed),
        *map(allocation, resources),
        *([Measure("GPUs stranded", lambda state, _: state.stranded_gpus)] if GPU in resources else ()),
        Measure("Nodes used", lambda state, _: state.nodes_used),
    ]


def preemption_measures(results: Results) -> list[Measure]:
    if not results.preempting:
        return []
    gpu_hours = Measure("GPU-hours lost", lambda _, totals: totals.work_lost.get(GPU, 0))
    return [
        Measure("Victims", lambda _, totals: totals.victims),
        *([gpu_hours] if GPU in reported_resources(results.trace) else ()),
        Measure("Core-hours lost", lambda _, totals: totals.work_lost.get("cpu", 0) / 1000),
    ]


def cells(results: Results, columns: Sequence[Measure]) -> Iterator[tuple[str, list[tuple[str, str]]]]:
    """Yield each run's name, with the mean and the standard deviation of each measure as text."""
    for name, replays in results.replays.items():
        row = []
        for _, of, decimals in columns:
            values = [of(each.state, each.totals) for each in replays]
            spread = f"±{stdev(values):,.{decimals}f}" if len(values) > 1 else ""
            row.append((f"{fmean(values):,.{decimals}f}", spread))
        yield name, row


def notes(results: Results) -> list[str]:
    trace, seeds = results.trace, results.seeds
    how = "created and deleted by their timestamps" if trace.timed else "placed once each, in order"
    if results.load:
        how = f"resampled to {results.load:.0%} of the cluster's {trace.scarcest()} and placed once each"
    found = [f"{len(trace.nodes):,} nodes and {len(trace.arrivals):,} pods, {how}."]
    if trace.timed:
        found.append(
            f"Allocation and nodes are as at the moment when the most {trace.scarcest()} was in use."
        )
    elif results.preempting:
        found.append(f"For running times, a pod arrives every {SPACING} s.")
    if GPU in trace.demand():
        found.append(f"Requests for part of a GPU, rounded up to a whole one: {trace.rounded_up:,}.")
    found += trace.notes
    if len(seeds) > 1:
        return [*found, f"Means over seeds {seeds[0]} to {seeds[-1]}, ± the standard deviation."]
    return [*found, f"Seed {seeds[0]}. Add --seeds 5 to see the spread."]


def show(results: Results) -> None:
    console = Console(width=10**6)  # a figure is never cut short; a narrow terminal wraps the lines instead
    for columns in filter(None, (placement_measures(results), preemption_measures(results))):
        table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
        table.add_column("Run")
        for each in columns:
            table.add_column(Text("\n".join(printable(each.title).rsplit(" ", 1))), justify="right")
        for name, row in cells(results, columns):
            table.add_row(Text(printable(name)), *(Text(f"{mean} {spread}".strip()) for mean, spread in row))
        console.print(table, "", sep="\n")
    for note in notes(results):
        console.print(Text(printable(note)))


def as_json(results: Results) -> dict[str, Any]:
    trace, runs = results.trace, []
    capacity, resources = trace.capacity(), reported_resources(trace)

    def figures(state: State, totals: Totals) -> Figures:
        return {
            "placed": totals.placed,
            "unplaced": totals.arrived - totals.placed,
            "allocated": {name: state.allocated[name] for name in resources},
            "allocation": {name: state.allocated[name] / capacity[name] for name in resources},
            "strandedGpus": state.stranded_gpus,
            "nodesUsed": state.nodes_used,
            "victims": totals.victims,
            "workLost": {name: totals.work_lost.get(name, 0.0) for name in resources},
        }

    for name, replays in results.replays.items():
        by_seed = [figures(each.state, each.totals) for each in replays]
        spread = _over_seeds(by_seed, stdev) if len(by_seed) > 1 else None
        seeds = [
            {"seed": seed, **_over_seeds([each], fmean)}
            for seed, each in zip(results.seeds, by_seed, strict=True)
        ]
        runs.append({"name": printable(name), **_over_seeds(by_seed, fmean), "stdev": spread, "seeds": seeds})
    return {
        "nodes": len(trace.nodes),
        "pods": len(trace.arrivals),
        "fractionalGpusRoundedUp": trace.rounded_up,
        "notes": notes(results),
        "runs": runs,
    }


def _over_seeds(figures: Sequence[Any], combine: Callable[[Sequence[float]], float]) -> Any:
    if isinstance(figures[0], dict):
        return {key: _over_seeds([each[key] for each in figures], combine) for key in figures[0]}
    value = round(float(combine(figures)), 6)
    return int(value) if value.is_integer() and value < 2**53 else value
