"""The results as tables."""

import math
from collections.abc import Iterator, Sequence
from functools import partial, reduce
from operator import getitem
from statistics import fmean, stdev
from typing import Any, NamedTuple

from extender.kube.resources import GPU
from extender.kube.schema import printable
from extender.tools.simulate.comparison import Results
from extender.tools.simulate.figures import STATISTICS, Figures, Reader
from extender.tools.simulate.notes import notes
from extender.tools.table import FIGURES, table

NAMES = {GPU: "GPU", "cpu": "CPU", "memory": "Memory"}
MAX_PRIORITIES = 10  # with more, only the JSON has a row for each
_TIME_UNITS = (
    (2 * 86400, 86400, "d"),
    (2 * 3600, 3600, "h"),
    (120, 60, "min"),
    (0, 1, "s"),
)  # from, size, name


class Measure(NamedTuple):
    """One column of a table."""

    title: str
    keys: tuple[str, ...]  # the path to its figure
    factor: float = 1
    decimals: int | None = 0  # None: enough for three digits
    is_time: bool = False

    def of(self, figures: Figures) -> Any:
        value: Any = reduce(getitem, self.keys, figures)
        return None if value is None else value * self.factor


class Table(NamedTuple):
    """Text that is ready to show."""

    titles: list[str]
    rows: list[tuple[str, list[tuple[str, str]]]]  # a run's name, then each mean and standard deviation


def placement_measures(reader: Reader) -> list[Measure]:
    resources = reader.resources
    return [
        Measure("Pods placed", ("placed",)),
        *(
            Measure(f"{NAMES.get(each, each)} % allocated", ("allocation", each), 100, 1)
            for each in resources
        ),
        *[Measure("GPUs stranded", ("strandedGpus",))] * (GPU in resources),
        Measure("Nodes used", ("nodesUsed",)),
    ]


def preemption_measures(reader: Reader) -> list[Measure]:
    return [
        Measure("Victims", ("victims",)),
        *[Measure("GPU-hours lost", ("workLost", GPU), 1, None)] * (GPU in reader.resources),
        *[Measure("Core-hours lost", ("workLost", "cpu"), 1 / 1000, None)] * ("cpu" in reader.resources),
    ]


def tables(results: Results) -> Iterator[Table]:
    reader = Reader(results)
    by_run = {name: list(map(reader.final, replays)) for name, replays in results.replays.items()}
    cut_short = [Measure("Pods cut short", ("cutShort",))] * results.settings.timestamps
    makespan = [Measure("Makespan", ("makespan",), is_time=True)] * results.settings.jobs
    yield _table([*placement_measures(reader), *cut_short, *makespan], by_run)
    if results.settings.preempt:
        yield _table(preemption_measures(reader), by_run)
    if results.settings.jobs:
        groups = {}
        for name, seeds in by_run.items():
            groups[name] = [each["jobs"] for each in seeds]
            priorities = seeds[0]["jobsByPriority"]
            for priority in priorities if 1 < len(priorities) <= MAX_PRIORITIES else ():
                groups[f"{name}, priority {priority}"] = [each["jobsByPriority"][priority] for each in seeds]
        counts = Measure("Jobs finished", ("finished",)), Measure("Still waiting", ("stillWaiting",))
        time = partial(Measure, is_time=True)
        times = (
            time(f"{key.title()} {each}", (key, each))
            for key in ("wait", "completion")
            for each in STATISTICS
        )
        yield _table([*counts, *times], groups)


def _table(measures: Sequence[Measure], by_row: dict[str, list[Figures]]) -> Table:
    rows = [
        (printable(name), [_cell(measure, list(map(measure.of, seeds))) for measure in measures])
        for name, seeds in by_row.items()
    ]
    return Table([printable(each.title) for each in measures], rows)


def _cell(measure: Measure, values: list[Any]) -> tuple[str, str]:
    if None in values:
        return "-", ""
    mean = fmean(values)
    size, unit = (
        next((n, f" {name}") for least, n, name in _TIME_UNITS if mean >= least)
        if measure.is_time
        else (1, "")
    )
    decimals = None if measure.is_time else measure.decimals
    if decimals is None:
        decimals = min(max(2 - math.floor(math.log10(mean / size)), 0), 6) if mean > 0 else 0
    spread = f"±{stdev(values) / size:,.{decimals}f}" if len(values) > 1 else ""
    return f"{mean / size:,.{decimals}f}{unit}", spread


def as_text(results: Results) -> str:
    lines: list[str] = []
    for each in tables(results):
        # Each title takes two lines, which keeps its column narrow.
        titles = [title.rpartition(" ") for title in ("Run", *each.titles)]
        header = [[start for start, _, _ in titles], [end for _, _, end in titles]]
        rows = ([name, *(f"{mean} {spread}".strip() for mean, spread in row)] for name, row in each.rows)
        upper, lower, *body = table([], [*header, *rows], FIGURES)
        lines += [upper, lower, "─" * len(lower), *body, ""]
    return "\n".join([*lines, *notes(results)])
