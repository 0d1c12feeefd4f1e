"""A ramp's results: as text, as JSON and as one HTML page."""

import base64
import io
from collections.abc import Iterator
from importlib.resources import files
from typing import NamedTuple

import jinja2
from matplotlib.figure import Figure
from matplotlib.ticker import NullFormatter, StrMethodFormatter

from extender.tools.loadtest.plan import MANY_PREEMPTORS, Object
from extender.tools.loadtest.ramp import BUSY, Step, held
from extender.tools.table import FIGURES, table

HEADER = (
    "pods/s",
    "pods",
    "median ms",
    "p99 ms",
    "refused",
    "server cores",
    "server MB",
    "sender cores",
    "goal",
)
RESERVED_FOR = 5  # seconds for which a preempt reply, say of an earlier run, holds its room


class Ramped(NamedTuple):
    """A ramp that has ended. A run at one rate is a ramp of one step."""

    steps: list[Step]
    profile: str
    goal: float  # milliseconds
    seconds: float  # of each step
    expects_victims: bool
    is_one_rate: bool


def row(step: Step) -> tuple[str, ...]:
    return (
        _rate(step),
        f"{step.pods:,}",
        f"{step.slowest.median:.2f}",
        f"{step.slowest.p99:.2f}",
        f"{step.refused:,}/{step.preemptors:,}",
        "?" if step.cores is None else f"{step.cores:.2f}",
        "?" if step.megabytes is None else f"{step.megabytes:,.0f}",
        f"{step.own_cores:.2f}",
        "held" if step.is_held else "behind" if step.fell_behind else "missed",
    )


def _rate(step: Step) -> str:
    return f"{step.rate:,.0f}" if step.rate >= 100 else f"{step.rate:.3g}"


def line(cells: tuple[str, ...]) -> str:
    """Return one line of the table, to print as its step ends. Padded titles keep the columns in line."""
    *_, last = table([title.rjust(11 if title == "refused" else 7) for title in HEADER], [cells], FIGURES)
    return last


def failures(ramped: Ramped) -> list[str]:
    steps = ramped.steps
    causes = [f"{count} x {fault}" for step in steps for fault, count in step.faults.items()]
    first = steps[0]
    at = f"{'at' if ramped.is_one_rate else 'even at'} {_rate(first)} pods a second"
    if first.slowest.p99 > ramped.goal:
        cause = f"the p99 of {first.slowest.verb} was {first.slowest.p99:,.1f} ms"
        causes.append(f"{at}, {cause}, and the goal is {ramped.goal:g}")
    elif first.fell_behind:
        causes.append(f"{at}, the pods came faster than they were answered")
    refused = sum(step.refused for step in steps)
    all_refused = refused == sum(step.preemptors for step in steps) >= MANY_PREEMPTORS
    if ramped.expects_victims and all_refused and len(steps) * ramped.seconds >= RESERVED_FOR:
        causes.append("every preemptor was refused")
    return causes


def conclusion(ramped: Ramped) -> Iterator[str]:
    steps = ramped.steps
    if best := held(steps):
        has_usage = best.megabytes and best.cores is not None
        used = f", using {best.cores:.2f} cores and {best.megabytes:,.0f} MB" if has_usage else ""
        yield f"The server held {_rate(best)} pods a second with a p99 within {ramped.goal:g} ms{used}."
        if 2 * best.refused > best.pods:
            yield "Most preemptors were refused, which can be quicker than choosing victims."
    if ramped.profile == "guard":
        yield "Under guard the scheduler calls only for preemptors, so each pod here is one."
    missed = min((each for each in steps if not each.is_held), key=lambda each: each.rate, default=None)
    if missed and missed.own_cores > BUSY:
        yield f"The sender was fully busy at {_rate(missed)} pods a second, so the server may hold more."
    elif not missed and not ramped.is_one_rate:
        yield "That is --max-rate, so it may hold more."
    yield from (f"FAILED: {cause}" for cause in failures(ramped))


def figures(ramped: Ramped) -> Object:
    """Return the parts of the JSON document that a ramp has measured."""
    best = held(ramped.steps)
    steps = [
        {
            "rate": step.rate,
            "held": step.is_held,
            "pods": step.pods,
            "calls": [
                {"name": each.verb, "count": each.calls, "medianMs": each.median, "p99Ms": each.p99}
                for each in step.timings
            ],
            "preemptors": step.preemptors,
            "refused": step.refused,
            "serverCores": step.cores,
            "serverMegabytes": step.megabytes,
            "senderCores": step.own_cores,
        }
        for step in ramped.steps
    ]
    return {"failures": failures(ramped), "heldRate": best and best.rate, "steps": steps}


def page(ramped: Ramped) -> str:
    steps = sorted(ramped.steps, key=lambda each: each.rate)
    text = files(__package__).joinpath("ramp.html").read_text(encoding="utf-8")
    template = jinja2.Environment(autoescape=True).from_string(text)
    return template.render(
        profile=ramped.profile,
        lines=conclusion(ramped),
        header=HEADER,
        rows=map(row, steps),
        image=_plot(steps, ramped.goal),
    )


def _plot(steps: list[Step], goal: float) -> str:
    axes, rates = Figure(figsize=(8, 4), layout="constrained").subplots(), [each.rate for each in steps]
    axes.loglog(rates, [each.slowest.p99 for each in steps], marker="o", label="99th percentile")
    axes.loglog(rates, [each.slowest.median for each in steps], marker="s", label="median")
    axes.axhline(goal, color="grey", linestyle="dashed", label="goal")
    axes.set(xlabel="Pods arriving each second", ylabel="Milliseconds for the slowest verb")
    for axis in (axes.xaxis, axes.yaxis):
        axis.set(major_formatter=StrMethodFormatter("{x:,g}"), minor_formatter=NullFormatter())
    axes.legend()
    axes.grid(alpha=0.3)
    axes.figure.savefig(image := io.BytesIO(), format="svg")  # type: ignore[union-attr]
    return base64.b64encode(image.getvalue()).decode()
