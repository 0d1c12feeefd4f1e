"""The results as tables."""

import math
from collections.abc import Iterator, Sequence
from functools import reduce
from operator import getitem
from statistics import fmean, stdev
from typing import Any, NamedTuple

from extender.kube.resources import GPU
from extender.kube.schema import printable
from extender.tools.simulate.comparison import Results
from extender.tools.simulate.figures import STATISTICS, Figures, Reader, compared
from extender.tools.simulate.intervals import CONFIDENCE, Interval, paired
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
    heading: str = ""  # of a table of differences, whose cells are a mean and half its interval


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


def job_measures() -> list[Measure]:
    """Their keys are those of a group of jobs."""
    counts = Measure("Jobs finished", ("finished",)), Measure("Still waiting", ("stillWaiting",))
    times = (
        Measure(f"{key.title()} {each}", (key, each), is_time=True)
        for key in ("wait", "completion")
        for each in STATISTICS
    )
    return [*counts, *times]


def run_measures(results: Results, reader: Reader) -> list[list[Measure]]:
    """Return the columns of each table that has one row for each run."""
    settings, scarcest = results.settings, NAMES.get(reader.scarcest, reader.scarcest)
    cut_short = [Measure("Pods cut short", ("cutShort",))] * settings.timestamps
    makespan = [Measure("Makespan", ("makespan",), is_time=True)] * settings.jobs
    others = []
    if settings.timed:
        others += [
            Measure(f"{NAMES.get(each, each)} % utilised", ("utilisation", each), 100, 1)
            for each in reader.resources
        ]
    if settings.timed and reader.has_gangs and reader.scarcest in reader.resources:
        others.append(Measure(f"{scarcest} % held idle", ("heldIdle", reader.scarcest), 100, 1))
    if any(run.queue for run in results.runs):
        others.append(Measure("Suspensions", ("suspensions",)))
    others += [Measure(name, ("measures", name), decimals=None) for name in settings.measures]
    groups = (
        [*placement_measures(reader), *cut_short, *makespan],
        preemption_measures(reader) * settings.preempt,
    )
    return [each for each in (*groups, others) if each]


def compared_measures(results: Results, reader: Reader) -> list[list[Measure]]:
    """Return the columns of each table of differences."""
    of_all_jobs = [each._replace(keys=("jobs", *each.keys)) for each in job_measures()]
    return [*run_measures(results, reader), *[of_all_jobs] * results.settings.jobs]


def difference(measure: Measure, seeds: list[Figures], baseline: list[Figures]) -> Interval | None:
    ours, theirs = list(map(measure.of, seeds)), list(map(measure.of, baseline))
    return None if None in ours or None in theirs else paired(ours, theirs)


def tables(results: Results) -> Iterator[Table]:
    reader = Reader(results)
    by_run = {name: list(map(reader.final, replays)) for name, replays in results.replays.items()}
    for measures in run_measures(results, reader):
        yield _table(measures, by_run)
    if results.settings.jobs:
        groups = {}
        for name, seeds in by_run.items():
            groups[name] = [each["jobs"] for each in seeds]
            priorities = seeds[0]["jobsByPriority"]
            for priority in priorities if 1 < len(priorities) <= MAX_PRIORITIES else ():
                groups[f"{name}, priority {priority}"] = [each["jobsByPriority"][priority] for each in seeds]
        yield _table(job_measures(), groups)
    baseline = by_run[results.baseline]
    heading = printable(f'Difference from "{results.baseline}", ± its {CONFIDENCE:.0%} confidence interval')
    for measures in compared_measures(results, reader) if compared(results) else ():
        rows = [
            (printable(name), [_signed(each, difference(each, by_run[name], baseline)) for each in measures])
            for name in compared(results)
        ]
        yield Table([printable(each.title) for each in measures], rows, heading)


def time_unit(seconds: float) -> tuple[int, str]:
    """Return the size and the name of the unit that suits this time."""
    return next((size, name) for least, size, name in _TIME_UNITS if seconds >= least)


def _table(measures: Sequence[Measure], by_row: dict[str, list[Figures]]) -> Table:
    rows = [
        (printable(name), [_cell(measure, list(map(measure.of, seeds))) for measure in measures])
        for name, seeds in by_row.items()
    ]
    return Table([printable(each.title) for each in measures], rows)


def _cell(measure: Measure, values: list[Any]) -> tuple[str, str]:
    if None in values:
        return "-", ""
    return _written(measure, fmean(values), stdev(values) if len(values) > 1 else None)


def _signed(measure: Measure, interval: Interval | None) -> tuple[str, str]:
    if interval is None:
        return "-", ""
    # Differences are small beside the figures, so they get one more decimal.
    finer = measure if measure.decimals is None else measure._replace(decimals=measure.decimals + 1)
    return _written(finer, interval.mean, interval.high - interval.mean, "+")


def _written(measure: Measure, mean: float, spread: float | None, sign: str = "") -> tuple[str, str]:
    largest = max(abs(mean), spread or 0)
    size, unit = time_unit(largest) if measure.is_time else (1, "")
    decimals = None if measure.is_time else measure.decimals
    if decimals is None:
        decimals = min(max(2 - math.floor(math.log10(largest / size)), 0), 6) if largest else 0
    text = f"{mean / size:{sign}z,.{decimals}f} {unit}".strip()
    return text, "" if spread is None else f"±{spread / size:,.{decimals}f}"


def as_text(results: Results) -> str:
    lines: list[str] = []
    for each in tables(results):
        if each.heading and each.heading not in lines:
            lines += [each.heading, ""]
        # Each title takes two lines, which keeps its column narrow.
        titles = [title.rpartition(" ") for title in ("Run", *each.titles)]
        header = [[start for start, _, _ in titles], [end for _, _, end in titles]]
        rows = ([name, *(f"{mean} {spread}".strip() for mean, spread in row)] for name, row in each.rows)
        upper, lower, *body = table([], [*header, *rows], FIGURES)
        lines += [upper, lower, "─" * len(lower), *body, ""]
    return "\n".join([*lines, *notes(results)])
