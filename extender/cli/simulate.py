"""`reprieve simulate`"""

import sys
import traceback
from contextlib import redirect_stdout
from pathlib import Path

import typer

from extender.cli import options
from extender.cli.options import flag, option
from extender.kube.schema import InputError


def simulate(
    nodes: Path | None = option("FILE", "The nodes: a CSV file, or a .json or .yaml snapshot."),
    pods: Path | None = option("FILE", "The pods, in one of the same formats."),
    snapshot: Path | None = option("FILE", "One snapshot, a file or a folder, for both nodes and pods."),
    cluster: list[str] | None = option(
        "SHAPE", "In place of --nodes, as in '16x cpu=96,memory=512Gi,gpu=8'. May be repeated."
    ),
    columns: list[str] | None = option(
        "OURS=THEIRS,...",
        "The columns of --pods, as in memory=mem:GiB; or one of sacct, swf, dlrm, helios, tiresias.",
    ),
    node_columns: list[str] | None = option("OURS=THEIRS,...", "The same, for --nodes."),
    compare: list[str] | None = option(
        "A,B", "Plugins, policy files and stock. By default least-allocated, bin-pack and gpu-fragmentation."
    ),
    sweep: list[str] | None = option("ARG=A,B", "Run a plugin with each of these values. May be repeated."),
    load: str | None = option(
        "SHARE",
        "Resample the pods until they ask for this much, such as 130%. With --jobs, scale the arrivals.",
    ),
    share_gpus: bool = flag("--share-gpus", "Place shares of a GPU by device, and do not round them up."),
    timestamps: bool = flag("--timestamps", "Create and delete pods when the trace does."),
    jobs: bool = flag("--jobs", "Run each job for its duration, however long it waits. Victims queue again."),
    all_at_once: bool = flag("--all-at-once", "Bind a job's workers together or not at all."),
    queue: list[str] | None = option(
        "A,B", "With --jobs: files that order and admit jobs, or default. Each run is made under each."
    ),
    run_time: str | None = option("FILE", "With --jobs: a function that gives a job's time on its nodes."),
    measure: list[str] | None = option("A,B", "Files with a function that makes a number of a run's jobs."),
    preempt: bool = flag("--preempt", "Preempt, and add a run with stock's choice of victims."),
    priorities: str | None = option(
        "QOS=N,...", "For CSV pods with no priority. Default LS=1000,Guaranteed=1000,Burstable=100,BE=0."
    ),
    keep_bound: bool = flag("--keep-bound", "Leave a snapshot's bound pods where they are."),
    seed: int = option("N", "The first seed.", default=0, min=0, max=2**31),
    seeds: int = option("N", "How many seeds to repeat over.", default=1, min=1),
    resample: bool | None = typer.Option(
        None,
        "--resample/--no-resample",
        help="Draw a sample of the workload for each seed. By default, if there are several.",
        show_default=False,
    ),
    baseline: str | None = option("RUN", "The run to compare the others with. Default: stock, or the first."),
    processes: int = option("N", "How many replays to run at once.", default=1, min=1),
    html: Path | None = option("FILE", "Write a page with plots to this file."),
    outcomes: Path | None = option("FILE", "Write each pod's outcome to this CSV file."),
    output: options.Format = options.OUTPUT,
) -> None:
    """Compare plugins or policies on a workload. It replays the pods through the server's own code."""
    from extender.tools.simulate.settings import Settings, by_name, read_load, read_priorities, read_queue
    from extender.tools.simulate.user_code import UserCode

    options.at_most_one(snapshot=snapshot, nodes=nodes, cluster=cluster)
    options.at_most_one(snapshot=snapshot, pods=pods)
    node_file, pod_file = nodes or snapshot, pods or snapshot
    if not pod_file:
        raise typer.BadParameter("give --nodes and --pods, or --snapshot")
    try:
        settings = Settings(
            pods=pod_file,
            nodes=node_file,
            cluster=cluster or (),
            column_text=",".join(columns or ()),
            node_column_text=",".join(node_columns or ()),
            load=read_load(load) if load else None,
            timestamps=timestamps,
            jobs=jobs,
            share_gpus=share_gpus,
            preempt=preempt,
            priorities=read_priorities(priorities or ""),
            keep_bound=keep_bound,
            seeds=range(seed, seed + seeds),
            processes=processes,
            resample=resample,
            baseline=baseline or "",
            all_at_once=all_at_once,
            queues=by_name(map(read_queue, _items(",".join(queue or ())))),
            run_time=UserCode(run_time) if run_time else None,
            measures=by_name(map(UserCode, _items(",".join(measure or ())))),
        )
        settings.check()
    except InputError as error:
        raise typer.BadParameter(str(error)) from None
    sources, values = _items(",".join(compare or ())), _sweeps(sweep or [])
    _check_outputs(
        {"--html": html, "--outcomes": outcomes}, [node_file or pod_file, pod_file, *map(Path, sources)]
    )

    from extender.kube.documents import naming
    from extender.policy.plugins.choice import PluginError
    from extender.tools.simulate import comparison, entries, figures, report
    from extender.tools.simulate.outcomes import write_outcomes

    with options.exiting_on_bad_input():
        try:
            with redirect_stdout(sys.stderr):  # a plugin may print
                results = comparison.compare(settings, entries.swept(sources, values), bool(outcomes))
        except PluginError as error:
            if error.__cause__:
                traceback.print_exception(error.__cause__)
            raise InputError(", ".join([str(error), *getattr(error, "__notes__", ())])) from None
        if output is options.Format.JSON:
            options.show(output, figures.as_json(results), ())
        else:
            typer.echo(report.as_text(results))
        if outcomes:
            with naming(outcomes):
                write_outcomes(results, outcomes)
        if html:
            from extender.tools.simulate.page import page

            with naming(html):
                html.write_text(page(results), encoding="utf-8")


def _check_outputs(outputs: dict[str, Path | None], inputs: list[Path]) -> None:
    """Refuse an output path that cannot be written, or is an input, before a run that may be long."""
    taken = [path.resolve() for path in inputs]
    for name, path in outputs.items():
        if path is None:
            continue
        if path.is_dir() or not path.parent.is_dir():
            raise typer.BadParameter("expected a file in a folder that exists", param_hint=name)
        if path.resolve() in taken or path.suffix.lower() == ".py":
            raise typer.BadParameter("it would overwrite another file of this run", param_hint=name)
        taken.append(path.resolve())


def _items(text: str) -> list[str]:
    return [each.strip() for each in text.split(",") if each.strip()]


def _sweeps(texts: list[str]) -> dict[str, list[str]]:
    values: dict[str, list[str]] = {}
    for key, _, text in (each.partition("=") for each in texts):
        if not (key.strip() and _items(text)) or key.strip() in values or "=" in text:
            cause = (
                "expected one argument with its values, as in coresPerGpu=2,4,6; repeat --sweep for another"
            )
            raise typer.BadParameter(cause, param_hint="--sweep")
        values[key.strip()] = _items(text)
    return values
