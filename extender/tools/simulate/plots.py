"""The plots of a comparison, as SVG images in base64."""

import base64
import io
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from matplotlib import colormaps, rc_context
from matplotlib.axes import Axes
from matplotlib.colors import to_hex
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, FuncFormatter, MaxNLocator

from extender.kube.schema import printable
from extender.tools.simulate.comparison import Results
from extender.tools.simulate.figures import Figures, Reader, compared
from extender.tools.simulate.intervals import CONFIDENCE, Interval
from extender.tools.simulate.report import (
    NAMES,
    Measure,
    compared_measures,
    difference,
    placement_measures,
    preemption_measures,
    time_unit,
)
from scoring.arrays import Floats, FloatTable

_DASHES = ("solid", "dashed", "dotted")
# Text stays text, and the same results give the same bytes.
_SVG: Any = {"svg.fonttype": "none", "svg.hashsalt": "", "text.parse_math": False, "font.size": 9}
_SHARES = np.linspace(0, 1, 401)  # at which a CDF is drawn


class Section(NamedTuple):
    """Some plots under one heading."""

    title: str
    text: str
    plots: list[tuple[str, str]]  # each one's title and image


def style(i: int) -> tuple[str, str]:
    """Return the colour and the dashes of a run's line. Lines often coincide, so colour is not enough."""
    return to_hex(colormaps["tab10"](i % 10)), _DASHES[i % len(_DASHES)]


def sections(results: Results) -> Iterator[Section]:
    reader, names = Reader(results), list(results.replays)
    curves = [list(map(reader.curve, replays)) for replays in results.replays.values()]
    resource = printable(NAMES.get(reader.scarcest, reader.scarcest))
    axis = Measure(f"Arrived load, % of the cluster's {resource}", ("load",), 100)
    if results.trace.timed:
        is_long = max(curve[-1]["time"] for run in curves for curve in run) > 2 * 3600
        axis = Measure("Hours" if is_long else "Minutes", ("time",), 1 / (3600 if is_long else 60))
    measures = [*placement_measures(reader), *preemption_measures(reader) * results.settings.preempt]
    x = np.unique(np.linspace(0, max(axis.of(curve[-1]) for run in curves for curve in run), 200))
    lines = {each.title: [_on_grid(x, run, axis, each) for run in curves] for each in measures}
    band = " A line is the mean over the seeds, in a band from the least to the most." * (len(curves[0]) > 1)

    def plots(minus: int | None) -> list[tuple[str, str]]:
        return [
            (printable(title), _image(partial(_lines, x, axis.title, runs, minus)))
            for title, runs in lines.items()
        ]

    if compared(results):
        text = f"Each run less {results.baseline} under the same seed, with its {CONFIDENCE:.0%} interval."
        yield Section("Paired differences", printable(text), list(_paired(results, reader)))
    if len(names) > 1:
        baseline = names.index(results.baseline)
        text = f"Each run less {names[baseline]} under the same seed.{band}"
        yield Section(printable(f"Difference from {names[baseline]}"), printable(text), plots(baseline))
    yield Section("Along the replay", band or "Each measure, as the pods arrive.", plots(None))
    yield Section("Distributions", "Cumulative, with all seeds together.", list(_cdfs(results, resource)))


def _paired(results: Results, reader: Reader) -> Iterator[tuple[str, str]]:
    """Plot each measure in which a run differs from the baseline."""
    by_run = {name: list(map(reader.final, replays)) for name, replays in results.replays.items()}
    for measure in (each for group in compared_measures(results, reader) for each in group):
        intervals = {
            i: found
            for i, (name, seeds) in enumerate(by_run.items())
            if name != results.baseline and (found := difference(measure, seeds, by_run[results.baseline]))
        }
        if largest := max((abs(end) for each in intervals.values() for end in each), default=0):
            size, unit = time_unit(largest) if measure.is_time else (1, "")
            label = f"Difference, {unit}" if unit else "Difference"
            yield printable(measure.title), _image(partial(_intervals, intervals, size, label))


def _intervals(by_run: dict[int, Interval], size: float, label: str, axes: Axes) -> None:
    axes.axvline(0, color="black", linewidth=0.8)
    for row, (i, each) in enumerate(by_run.items()):
        margin = (each.high - each.mean) / size
        axes.errorbar(each.mean / size, -row, xerr=margin, color=style(i)[0], marker="o", capsize=4)
    axes.set(xlabel=label, ylim=(-len(by_run), 1))
    axes.yaxis.set_visible(False)  # the page's legend names the colours


def _on_grid(x: Floats, seeds: list[list[Figures]], axis: Measure, measure: Measure) -> FloatTable:
    """Return (seeds, len(x)). Replays are measured at different moments."""
    return np.array([np.interp(x, list(map(axis.of, each)), list(map(measure.of, each))) for each in seeds])


def _lines(x: Floats, label: str, runs: list[FloatTable], minus: int | None, axes: Axes) -> None:
    for i, run in enumerate(runs):
        values, (colour, dashes) = run if minus is None else run - runs[minus], style(i)
        axes.plot(x, values.mean(axis=0), color=colour, linestyle=dashes, linewidth=1.5)
        axes.fill_between(x, values.min(axis=0), values.max(axis=0), color=colour, alpha=0.2, linewidth=0)
    axes.set(xlabel=label, xlim=0, **({"ylim": 0} if minus is None else {}))


def _cdfs(results: Results, resource: str) -> Iterator[tuple[str, str]]:
    runs = list(results.replays.values())
    for title, field in (("Waiting time", "waited"), ("Completion time", "completion")) * results.trace.jobs:
        seconds = [np.concatenate([getattr(each.times, field) for each in run]) for run in runs]
        yield title, _image(partial(_cdf, seconds, "Seconds", "% of jobs", True))
    shares = [100 * np.concatenate([each.fullness for each in run]) for run in runs]
    yield f"Nodes by {resource} allocated", _image(partial(_cdf, shares, "% allocated", "% of nodes", False))


def _cdf(runs: list[Floats], x_label: str, y_label: str, is_log: bool, axes: Axes) -> None:
    for i, run in enumerate(runs):
        if len(known := run[~np.isnan(run)]):
            x, (colour, dashes) = np.quantile(known, _SHARES, method="inverted_cdf"), style(i)
            axes.step(x, 100 * _SHARES, where="pre", color=colour, linestyle=dashes, linewidth=1.5)
    if is_log:
        axes.set_xscale("symlog", linthresh=1, linscale=0.5)  # many jobs do not wait at all
    axes.set(xlabel=x_label, ylabel=y_label, ylim=(0, 102))


def _image(draw: Callable[[Axes], None]) -> str:
    image = io.BytesIO()
    with rc_context(_SVG):
        figure = Figure(figsize=(4.4, 3), layout="constrained")
        draw(axes := figure.add_subplot())
        axes.grid(alpha=0.25)
        axes.spines[["top", "right"]].set_visible(False)
        for axis in (axes.xaxis, axes.yaxis):
            is_linear = axis.get_scale() == "linear"
            if is_linear:
                axis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
            axis.set_major_formatter(FuncFormatter(_plain) if is_linear else EngFormatter(sep=""))
        figure.savefig(image, format="svg", metadata={"Date": None})
    return base64.b64encode(image.getvalue()).decode()


def _plain(value: float, _: object) -> str:
    return f"{value:,.10g}"
