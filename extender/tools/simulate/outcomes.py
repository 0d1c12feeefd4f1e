"""Each pod's outcome, as rows and as CSV."""

import csv
from collections.abc import Iterator
from pathlib import Path

from extender.cache.shared_gpus import devices_of
from extender.tools.simulate.comparison import Results


def rows(results: Results) -> Iterator[dict[str, object]]:
    trace = results.trace
    for run, replays in results.replays.items():
        for seed, replay in zip(results.settings.seeds, replays, strict=True):
            for job, pod in ((each, pod) for each in replay.jobs for pod in each.pods()):
                yield {
                    "run": run,
                    "seed": seed,
                    "namespace": pod.namespace,
                    "name": pod.name,
                    "priority": pod.priority,
                    "outcome": "idle" if job.is_partly_bound and pod.node else job.status.value,
                    "node": pod.node,
                    "arrived": job.arrived,
                    "started": job.started,
                    "ended": job.ended,
                    "preemptor": job.preemptor,
                    **({"waited": job.waited, "evictions": job.evictions} if trace.jobs else {}),
                    **({"gpus": " ".join(map(str, devices_of(pod)))} if trace.shares else {}),
                }


def write_outcomes(results: Results, path: Path) -> None:
    with path.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(next(rows(results)))
        writer.writerows(map(_cell, row.values()) for row in rows(results))


def _cell(value: object) -> object:
    if isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@")):
        return f"'{value}"  # a spreadsheet would run it as a formula
    return int(value) if isinstance(value, float) and value.is_integer() else value
