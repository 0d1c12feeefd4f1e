"""The `make bench` command."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Annotated

import typer
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeElapsedColumn

from loadtests.bench import (
    audit,
    backlog,
    bursts,
    closed_loop,
    gangs,
    mixed,
    report,
    rules,
    scheduling,
    serving,
    startup,
    tenants,
)
from loadtests.bench.figure import Figure

PARTS: dict[str, Callable[[float], Iterator[Figure]]] = {
    "rules": rules.rules,
    "pods-10k": partial(scheduling.throughput, pods=10_000),
    "pods-50k": partial(scheduling.throughput, pods=50_000),
    "pods-150k": scheduling.largest,
    "small-gains": scheduling.small_gains,
    "preempt-30": partial(scheduling.preempt, nodes=500, pods_on_each=30),
    "preempt-110": partial(scheduling.preempt, nodes=500, pods_on_each=110),
    "preempt-plain": partial(scheduling.preempt, nodes=3000, pods_on_each=20, plain=True),
    "bursts": bursts.bursts,
    "backlog": backlog.backlog,
    "gangs": gangs.gangs,
    "gang-plan": gangs.planning,
    "mixed": mixed.mixed,
    "closed-loop": closed_loop.closed_loop,
    "spread": scheduling.spreading,
    "round-trips": serving.round_trips,
    "plugin-swap": serving.plugin_swap,
    "memory": serving.memory,
    "tenants": tenants.tenants,
    "churn": serving.churn,
    "audit": audit.audit,
    "startup": startup.startup,
}


def main(
    parts: Annotated[list[str] | None, typer.Argument(help=f"By default, all of {', '.join(PARTS)}.")] = None,
    scale: Annotated[float, typer.Option(min=0.02, max=1, help="Shrink the clusters, for a quick try.")] = 1,
    output: Path = Path("reports"),
) -> None:
    """Measure each figure beside its baseline, and write bench.md, bench.json and bench.png."""
    if unknown := set(parts or ()) - PARTS.keys():
        raise typer.BadParameter(f"{', '.join(unknown)}: use {', '.join(PARTS)}")
    figures: list[Figure] = []
    columns = ("{task.description}", BarColumn(), MofNCompleteColumn(), TimeElapsedColumn())
    # Redrawn seldom, because it shares the processors with what is being timed.
    with Progress(*columns, refresh_per_second=0.2) as progress:
        task = progress.add_task("", total=len(parts or PARTS))
        for name in parts or PARTS:
            progress.update(task, description=name, refresh=True)
            for figure in PARTS[name](scale):
                figures.append(figure)
                progress.console.out(report.markdown([figure]).splitlines()[-1], highlight=False)
            progress.advance(task)
            groups = [each.group for each in figures]
            figures = sorted(figures, key=lambda each: groups.index(each.group))
            report.write(figures, output)
    print(report.markdown(figures))
    print(f"The table, JSON and chart are in {output}/")


if __name__ == "__main__":
    typer.run(main)
