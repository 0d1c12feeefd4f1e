"""`reprieve explain`"""

import re
import time
from collections.abc import Iterable
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import orjson
import typer
import uvloop

from extender.cli import options
from extender.kube.schema import printable


class Output(StrEnum):
    TEXT = "text"
    JSON = "json"


Answer = tuple[object, Iterable[str]]  # as JSON, and as lines


def explain(
    pod: Annotated[str | None, typer.Argument(help="A pending pod: NAME or NAMESPACE/NAME.")] = None,
    filename: Annotated[
        Path | None, typer.Option("--filename", "-f", help="Explain this manifest of a pod or a workload.")
    ] = None,
    evicted: Annotated[str | None, typer.Option(metavar="POD", help="Say why this pod was evicted.")] = None,
    shadow: Annotated[
        bool, typer.Option("--shadow", help="Total shadow mode's differences by rule.")
    ] = False,
    namespace: Annotated[str | None, typer.Option("--namespace", "-n", help="The pod's namespace.")] = None,
    kubeconfig: options.Kubeconfig = None,
    snapshot: options.Snapshot = None,
    sample: options.Sample = False,
    policy: Annotated[Path | None, typer.Option(help="The policy to decide by.")] = None,
    url: Annotated[
        str | None, typer.Option(help=f"Read past decisions from this server. Default {options.DEFAULT_URL}.")
    ] = None,
    log: Annotated[
        list[Path] | None, typer.Option(help="Read past decisions from this saved log. May be repeated.")
    ] = None,
    output: Annotated[Output, typer.Option("--output", "-o", case_sensitive=False)] = Output.TEXT,
) -> None:
    """Show what would happen to a pod, why one was evicted, or what shadow mode found. It evicts nothing."""
    if not (pod or filename or evicted or shadow):
        raise typer.BadParameter("give a pod, --filename, --evicted or --shadow")
    options.at_most_one(POD=pod, filename=filename, evicted=evicted, shadow=shadow)
    options.at_most_one(kubeconfig=kubeconfig, snapshot=snapshot, sample=sample, url=url, log=log)
    about_the_past = bool(evicted or shadow)
    if about_the_past and (kubeconfig or snapshot or sample or policy):
        raise typer.BadParameter("--evicted and --shadow read recorded decisions, from --url or --log")
    if not about_the_past and (url or log):
        raise typer.BadParameter("--url and --log are for --evicted and --shadow")

    name = _pod_name(pod or evicted, namespace)
    with options.exiting_on_bad_input():
        if not about_the_past and (subject := name or filename):
            found, lines = _look_ahead(subject, namespace, kubeconfig, snapshot, sample, policy)
        else:
            found, lines = _look_back(name, options.checked_url(url or options.DEFAULT_URL), log)
    if output is Output.JSON:
        typer.echo(orjson.dumps(found, option=orjson.OPT_INDENT_2))
    else:
        typer.echo("\n".join(map(printable, lines)))


def _pod_name(text: str | None, namespace: str | None) -> tuple[str, str] | None:
    if not text:
        return None
    own, _, name = re.sub("^pods?/", "", text.strip()).rpartition("/")  # as `kubectl get -o name` prints it
    if not name or "/" in own or (own and namespace and own != namespace):
        raise typer.BadParameter("name the pod as NAME, with or without --namespace, or as NAMESPACE/NAME")
    return own or namespace or "default", name


def _look_back(name: tuple[str, str] | None, url: str, logs: list[Path] | None) -> Answer:
    from extender.explain import past, text

    recorded = past.from_logs(logs) if logs else uvloop.run(past.from_server(url))
    if name:
        why = past.why_evicted(recorded, "/".join(name))
        return why, text.why_evicted(why)
    totals = past.shadow_totals(recorded)
    return totals, text.shadow_totals(totals)


def _look_ahead(
    subject: tuple[str, str] | Path,
    namespace: str | None,
    kubeconfig: Path | None,
    snapshot: Path | None,
    sample: bool,
    policy: Path | None,
) -> Answer:
    from extender.explain import dry_run, scene, text
    from extender.explain.manifest import read_manifest
    from extender.policy import file
    from extender.sources.snapshot import SAMPLE
    from scoring.jit import compile_kernels

    loaded = file.load(policy) if policy else file.Loaded()
    compile_kernels()
    path, name = SAMPLE if sample else snapshot, None if isinstance(subject, Path) else subject
    where = scene.from_snapshot(path, name) if path else uvloop.run(scene.from_cluster(kubeconfig, name))
    if isinstance(subject, Path):
        incoming, notes = read_manifest(subject, namespace, where)
    else:
        incoming, notes = where.pending_pod(subject), []
    if snapshot:
        notes.append(f"Ages are as at {time.ctime(where.now)}, when the snapshot file was last changed.")
    found = dry_run.explain(where.cluster, loaded, incoming, where.now)
    found["notes"] += notes
    return found, text.explanation(found)
