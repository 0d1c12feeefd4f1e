"""Each pod's outcome, as CSV."""

import csv
from pathlib import Path

from extender.tools.simulate.comparison import Results

HEADER = "run seed namespace name priority outcome node arrived started ended preemptor"


def write_outcomes(results: Results, path: Path) -> None:
    with path.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(HEADER.split())
        for run, replays in results.replays.items():
            for seed, replay in zip(results.seeds, replays, strict=True):
                for each in replay.outcomes:
                    pod, times = each.pod, (each.arrived, each.started, each.ended)
                    cells = run, seed, pod.namespace, pod.name, pod.priority, each.status, each.node
                    writer.writerow(map(_cell, (*cells, *times, each.preemptor)))


def _cell(value: str | float | None) -> object:
    if isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@")):
        return f"'{value}"  # a spreadsheet would run it as a formula
    return int(value) if isinstance(value, float) and value.is_integer() else value
