"""The results as one HTML page, with its plots inside."""

import base64
import io
from importlib.resources import files
from typing import Any

import jinja2
import numpy as np
from matplotlib import colormaps, rc_context
from matplotlib.axes import Axes
from matplotlib.colors import to_hex
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator

from extender.kube.schema import printable
from extender.tools.simulate.comparison import Results
from extender.tools.simulate.report import Measure, cells, notes, placement_measures, preemption_measures

_DASHES = ("solid", "dashed", "dotted")
# Text stays text, and the same results give the same bytes.
_SVG: Any = {"svg.fonttype": "none", "svg.hashsalt": "", "text.parse_math": False, "font.size": 9}


def page(results: Results) -> str:
    template = files(__package__).joinpath("page.html").read_text(encoding="utf-8")
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined)
    columns = [*placement_measures(results), *preemption_measures(results)]
    return environment.from_string(template).render(
        notes=map(printable, notes(results)),
        titles=[printable(each.title) for each in columns],
        rows=[(printable(name), *_style(i), row) for i, (name, row) in enumerate(cells(results, columns))],
        plots=[(printable(each.title), _plot(results, each)) for each in columns],
        several_seeds=len(results.seeds) > 1,
    )


def _draw(axes: Axes, results: Results, measure: Measure) -> None:
    """Draw a line for each run's mean over the seeds, in a band from its lowest to its highest value."""
    timed = results.trace.timed
    for i, replays in enumerate(results.replays.values()):
        curves = [
            (
                [(p.time - each.points[0].time) / 3600 if timed else p.totals.arrived for p in each.points],
                [measure.of(p.state, p.totals) for p in each.points],
            )
            for each in replays
        ]
        x = max((xs for xs, _ in curves), key=lambda xs: xs[-1])  # resampled seeds differ in length
        values = np.array([np.interp(x, xs, ys) for xs, ys in curves])
        colour, dashes = _style(i)
        axes.plot(x, values.mean(axis=0), color=colour, linestyle=dashes, linewidth=1.5)
        axes.fill_between(x, values.min(axis=0), values.max(axis=0), color=colour, alpha=0.2, linewidth=0)
    axes.set(xlabel="Hours" if timed else "Pods arrived", xlim=0, ylim=0)
    axes.grid(alpha=0.25)
    axes.spines[["top", "right"]].set_visible(False)
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10], integer=True))
        axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:,.10g}"))


def _style(i: int) -> tuple[str, str]:
    """Return the colour and the dashes of a run's line. Lines often coincide, so colour is not enough."""
    return to_hex(colormaps["tab10"](i % 10)), _DASHES[i % len(_DASHES)]


def _plot(results: Results, measure: Measure) -> str:
    """Return one measure's plot, as an SVG image in base64."""
    image = io.BytesIO()
    with rc_context(_SVG):
        figure = Figure(figsize=(4.4, 3), layout="constrained")
        _draw(figure.add_subplot(), results, measure)
        figure.savefig(image, format="svg", metadata={"Date": None})
    return base64.b64encode(image.getvalue()).decode()
