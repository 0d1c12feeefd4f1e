"""A ramp's results, as text and as one HTML page."""

import base64
import io
from collections.abc import Iterator
from importlib.resources import files

import jinja2
from matplotlib.figure import Figure
from matplotlib.ticker import NullFormatter, StrMethodFormatter

from extender.tools.loadtest.ramp import BUSY, Step, held
from extender.tools.table import FIGURES, table

HEADER = ("pods/s", "pods", "median ms", "p99 ms", "server cores", "server MB", "sender cores", "goal")


def row(step: Step) -> tuple[str, ...]:
    return (
        f"{step.rate:,.0f}",
        f"{step.pods:,}",
        f"{step.median:.2f}",
        f"{step.p99:.2f}",
        "?" if step.cores is None else f"{step.cores:.2f}",
        "?" if step.megabytes is None else f"{step.megabytes:,.0f}",
        f"{step.own_cores:.2f}",
        "held" if step.is_held else "missed",
    )


def line(cells: tuple[str, ...]) -> str:
    """Return one line of the table, to print as its step ends. Padded titles keep the columns in line."""
    *_, last = table([title.rjust(7) for title in HEADER], [cells], FIGURES)
    return last


def has_passed(steps: list[Step]) -> bool:
    return bool(held(steps)) and not any(step.faults for step in steps)


def conclusion(steps: list[Step], goal: float) -> Iterator[str]:
    if best := held(steps):
        used = (
            f", using {best.cores:.2f} cores and {best.megabytes:,.0f} MB"
            if best.megabytes and best.cores
            else ""
        )
        yield f"The server held {best.rate:,.0f} pods a second with a p99 within {goal:g} ms{used}."
    elif not steps[0].faults:
        yield f"FAILED: even at {steps[0].rate:g} pods a second, the p99 was over {goal:g} ms."
    missed = min((each for each in steps if not each.is_held), key=lambda each: each.rate, default=None)
    if not missed:
        yield "That is --max-rate, so it may hold more."
    elif missed.own_cores > BUSY:
        yield "The sender was fully busy at the next rate, so the server may hold more."
    yield from (f"FAILED: {count} x {fault}" for step in steps for fault, count in step.faults.items())


def page(steps: list[Step], goal: float) -> str:
    steps = sorted(steps, key=lambda each: each.rate)
    template = files(__package__).joinpath("ramp.html").read_text(encoding="utf-8")
    return (
        jinja2.Environment(autoescape=True)
        .from_string(template)
        .render(lines=conclusion(steps, goal), header=HEADER, rows=map(row, steps), image=_plot(steps, goal))
    )


def _plot(steps: list[Step], goal: float) -> str:
    axes, rates = Figure(figsize=(8, 4), layout="constrained").subplots(), [each.rate for each in steps]
    axes.loglog(rates, [each.p99 for each in steps], marker="o", label="99th percentile")
    axes.loglog(rates, [each.median for each in steps], marker="s", label="median")
    axes.axhline(goal, color="grey", linestyle="dashed", label="goal")
    axes.set(xlabel="Pods arriving each second", ylabel="Milliseconds for a pod's calls")
    for axis in (axes.xaxis, axes.yaxis):
        axis.set(major_formatter=StrMethodFormatter("{x:,g}"), minor_formatter=NullFormatter())
    axes.legend()
    axes.grid(alpha=0.3)
    axes.figure.savefig(image := io.BytesIO(), format="svg")  # type: ignore[union-attr]
    return base64.b64encode(image.getvalue()).decode()
