"""Figures as a Markdown table, JSON and a chart."""

import json
from pathlib import Path

from matplotlib.figure import Figure as Canvas

from extender.tools.table import MARKDOWN, table
from loadtests.bench.figure import Figure

_COLOURS = {True: "#2b7a4b", False: "#c0392b", None: "#7f8c8d"}


def _number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def _spread(runs: tuple[float, ...]) -> str:
    return f" [{_number(min(runs))} to {_number(max(runs))}]" if runs else ""


def markdown(figures: list[Figure]) -> str:
    header = ["Group", "Measure", "Ours", "Baseline", "Ratio", "Target"]
    return "\n".join(table(header, map(_row, figures), MARKDOWN)) + "\n"


def _row(figure: Figure) -> list[str]:
    ours = f"{_number(figure.ours)}{_spread(figure.our_runs)} {figure.unit}"
    baseline = f"{_number(figure.baseline)}{_spread(figure.baseline_runs)} ({figure.against})"
    ratio = "" if figure.ratio is None else f"{figure.ratio:.2f}"
    verdict = {True: " met", False: " **missed**", None: ""}[figure.is_met]
    return [figure.group, figure.name, ours, baseline, ratio, f"{figure.target}{verdict}"]


def write(figures: list[Figure], folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "bench.md").write_text(markdown(figures))
    entries = [each._asdict() | {"ratio": each.ratio, "met": each.is_met} for each in figures]
    (folder / "bench.json").write_text(json.dumps({"figures": entries}, indent=2) + "\n")
    if charted := [
        each for each in figures if each.ratio and (each.is_met is not None or each.unit == "pods/s")
    ]:
        _chart(charted).savefig(folder / "bench.png", dpi=100)


def _chart(figures: list[Figure]) -> Canvas:
    groups: dict[str, list[Figure]] = {}
    for each in figures:
        groups.setdefault(each.group, []).append(each)
    canvas = Canvas(figsize=(9, 0.5 + 0.26 * len(figures) + 0.6 * len(groups)), layout="constrained")
    canvas.suptitle("Ratio to the baseline. Ticks are targets: green is met, red missed, grey has none")
    heights = [len(members) for members in groups.values()]
    panels = canvas.subplots(len(groups), squeeze=False, height_ratios=heights)[:, 0]
    for panel, (group, members) in zip(panels, groups.items(), strict=True):
        rows = range(len(members))
        panel.barh(rows, [each.ratio for each in members], color=[_COLOURS[each.is_met] for each in members])
        panel.secondary_yaxis("right").set_ticks(rows, [f"{each.ratio:.2f}" for each in members])
        targets = [
            (each.least or each.most, row) for row, each in enumerate(members) if each.is_met is not None
        ]
        panel.scatter(
            [x for x, _ in targets], [y for _, y in targets], marker="|", s=200, color="black", zorder=3
        )
        panel.set_yticks(rows, [f"{each.name} ÷ {each.against}" for each in members])
        panel.set_title(
            f"{group} ({'higher' if members[0].unit == 'pods/s' else 'lower'} is better)", loc="left"
        )
        panel.invert_yaxis()
        panel.margins(x=0.1)
    return canvas
