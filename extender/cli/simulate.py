"""`reprieve simulate`"""

import re
import sys
import traceback
from contextlib import redirect_stdout
from pathlib import Path
from typing import Annotated

import orjson
import typer

from extender.cli import options
from extender.cli.explain import Output
from extender.kube.schema import printable

DEFAULT_PRIORITIES = "LS=1000,Guaranteed=1000,Burstable=100,BE=0"
MAX_LOAD = 10
MAX_SEEDS = 1000


def simulate(
    nodes: Annotated[
        Path | None, typer.Option(help="An openb CSV file, or a .json or .yaml snapshot.")
    ] = None,
    pods: Annotated[Path | None, typer.Option(help="The same, for the pods.")] = None,
    snapshot: Annotated[Path | None, typer.Option(help="One snapshot, for both nodes and pods.")] = None,
    compare: Annotated[
        list[str] | None,
        typer.Option(
            metavar="A,B",
            help="Plugins and policy files. By default least-allocated,bin-pack,gpu-fragmentation.",
        ),
    ] = None,
    load: Annotated[
        str | None,
        typer.Option(metavar="SHARE", help="Resample the pods until they ask for this much, such as 130%."),
    ] = None,
    timestamps: Annotated[
        bool, typer.Option("--timestamps", help="Create and delete pods when the trace does.")
    ] = False,
    preempt: Annotated[
        bool, typer.Option("--preempt", help="Preempt, and add stock's choice of victims as the baseline.")
    ] = False,
    priorities: Annotated[
        str | None,
        typer.Option(metavar="QOS=N,...", help=f"For --preempt on a CSV file. Default {DEFAULT_PRIORITIES}."),
    ] = None,
    keep_bound: Annotated[
        bool, typer.Option("--keep-bound", help="Leave a snapshot's bound pods where they are.")
    ] = False,
    seed: Annotated[int, typer.Option(min=0, max=2**31, help="The first seed.")] = 0,
    seeds: Annotated[int, typer.Option(min=1, max=MAX_SEEDS, help="How many seeds to repeat over.")] = 1,
    html: Annotated[Path | None, typer.Option(help="Write a page with plots to this file.")] = None,
    outcomes: Annotated[Path | None, typer.Option(help="Write each pod's outcome to this CSV file.")] = None,
    output: Annotated[Output, typer.Option("--output", "-o", case_sensitive=False)] = Output.TEXT,
) -> None:
    """Replay a workload through the server's verbs, and compare plugins or policies on it."""
    options.at_most_one(snapshot=snapshot, nodes=nodes)
    options.at_most_one(snapshot=snapshot, pods=pods)
    options.at_most_one(load=load, timestamps=timestamps)
    node_file, pod_file = nodes or snapshot, pods or snapshot
    if not (node_file and pod_file):
        raise typer.BadParameter("give --nodes and --pods, or --snapshot")
    if priorities and not preempt:
        raise typer.BadParameter("priorities matter only with --preempt", param_hint="--priorities")
    entries = [entry.strip() for each in compare or () for entry in each.split(",") if entry.strip()]
    _check_outputs({"--html": html, "--outcomes": outcomes}, [node_file, pod_file, *map(Path, entries)])
    target, by_qos = _load(load) if load else None, _priorities(priorities or DEFAULT_PRIORITIES)

    from rich.console import Console

    from extender.kube.documents import naming
    from extender.policy.plugins.choice import PluginError
    from extender.tools.simulate import comparison, inputs, report
    from extender.tools.simulate.outcomes import write_outcomes

    reading = inputs.Reading(timestamps, by_qos if preempt else None, bool(priorities), keep_bound)
    with options.exiting_on_bad_input():
        try:
            with redirect_stdout(sys.stderr):  # a plugin may print
                contenders = comparison.contenders(entries, preempt)
                trace = inputs.read_trace(node_file, pod_file, reading)
                results = comparison.run(trace, contenders, range(seed, seed + seeds), target, bool(outcomes))
        except PluginError as error:
            if error.__cause__:
                traceback.print_exception(error.__cause__)
            typer.echo(f"reprieve: {printable(', '.join([str(error), *error.__notes__]))}", err=True)
            raise typer.Exit(1) from None
        if output is Output.JSON:
            typer.echo(orjson.dumps(report.as_json(results), option=orjson.OPT_INDENT_2))
        else:
            report.show(results, Console())
        if outcomes:
            with naming(outcomes):
                write_outcomes(results, outcomes)
        if html:
            from extender.tools.simulate.page import page

            with naming(html):
                html.write_text(page(results), encoding="utf-8")


def _check_outputs(outputs: dict[str, Path | None], inputs: list[Path]) -> None:
    """Before the run, which can be long."""
    taken = [path.resolve() for path in inputs]
    for flag, path in outputs.items():
        if path is None:
            continue
        if path.is_dir() or not path.parent.is_dir():
            raise typer.BadParameter("expected a file in a folder that exists", param_hint=flag)
        if path.resolve() in taken or path.suffix.lower() == ".py":
            raise typer.BadParameter("it would overwrite another file of this run", param_hint=flag)
        taken.append(path.resolve())


def _load(text: str) -> float:
    form = re.fullmatch(r"\s*(\d*[.,]?\d+)\s*(%?)\s*", text)
    share = float(form[1].replace(",", ".")) / (100 if form[2] else 1) if form else 0
    if not 0 < share <= MAX_LOAD:
        cause = f"expected a share above 0 and up to {MAX_LOAD}, such as 1.3 or 130%"
        raise typer.BadParameter(cause, param_hint="--load")
    return share


def _priorities(text: str) -> dict[str, int]:
    """By qos, in lower case."""
    by_qos: dict[str, int] = {}
    for pair in filter(str.strip, re.split("[,;]", text)):
        form = re.fullmatch(r"\s*([^=:]*?)\s*[=:]\s*([+-]?[0-9]{1,10})\s*", pair)
        if not form or form[1].lower() in by_qos or not -(2**31) <= int(form[2]) < 2**31:
            cause = f"expected each qos once, with a 32-bit priority, as in {DEFAULT_PRIORITIES}"
            raise typer.BadParameter(cause, param_hint="--priorities")
        by_qos[form[1].lower()] = int(form[2])
    return by_qos
