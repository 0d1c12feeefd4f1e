"""`reprieve scheduler-config`"""

from pathlib import Path
from typing import Annotated

import typer
import yaml

from extender.cli import options
from extender.cli.options import DEFAULT_LISTEN, DEFAULT_URL
from extender.kube.documents import naming
from extender.kube.schema import InputError, printable
from extender.tools.scheduler_config import config
from extender.tools.scheduler_config.merge import Profile, Wanted, merge


def scheduler_config(
    profile: Annotated[
        Profile | None,
        typer.Option(
            case_sensitive=False,
            help="guard (default): only preemption. score: also affinity preferences. "
            "offload: all of pod affinity.",
        ),
    ] = None,
    file: Annotated[
        Path | None,
        typer.Option(
            "--merge",
            help="Print this config with the extender wired in. An option left out keeps its value.",
        ),
    ] = None,
    url: Annotated[
        str | None, typer.Option(help=f"Where the scheduler finds the extender. Default {DEFAULT_URL}.")
    ] = None,
    candidate_percentage: Annotated[
        int | None,
        typer.Option(
            min=0, max=100, help="Share of nodes that the scheduler offers for preemption. Default 100."
        ),
    ] = None,
    scheduler_name: Annotated[
        str | None,
        typer.Option(help=f"The schedulerName that it serves. Default {config.DEFAULT_SCHEDULER}."),
    ] = None,
    kubeconfig: Annotated[
        str | None, typer.Option(help="The scheduler's kubeconfig, if it runs without a service account.")
    ] = None,
    scorers_only: Annotated[
        bool,
        typer.Option(
            "--scorers-only",
            help="Score every node, with no in-tree scores, so that the policy's scorers alone decide.",
        ),
    ] = False,
    tls_ca: Annotated[
        str | None, typer.Option(help="The CA of the extender's certificate. Paths are the scheduler's.")
    ] = None,
    tls_cert: Annotated[str | None, typer.Option(help="The scheduler's client certificate.")] = None,
    tls_key: Annotated[str | None, typer.Option(help="Its key.")] = None,
) -> None:
    """Print a KubeSchedulerConfiguration for kube-scheduler's --config."""
    if scorers_only and (profile is Profile.GUARD or not (profile or file)):
        raise typer.BadParameter("guard calls no scorer; add --profile score", param_hint="--scorers-only")
    has_tls = options.tls_given(url, tls_ca, tls_cert, tls_key)
    wanted = Wanted(
        options.checked_url(
            url if url is not None else f"https://{DEFAULT_LISTEN}" if has_tls else DEFAULT_URL
        ),
        url is not None,
        profile,
        scorers_only,
        candidate_percentage,
        scheduler_name,
        kubeconfig,
        {"caFile": tls_ca, "certFile": tls_cert, "keyFile": tls_key} if has_tls else None,
    )
    if file is None:
        profiles = [{"schedulerName": scheduler_name or config.DEFAULT_SCHEDULER}]
        new, _ = merge({"apiVersion": config.API_VERSION, "kind": config.KIND, "profiles": profiles}, wanted)
        if scheduler_name not in (None, config.DEFAULT_SCHEDULER):
            typer.echo(
                "note: beside another scheduler, give it its own leaderElection.resourceName.", err=True
            )
        typer.echo(yaml.safe_dump(new, sort_keys=False), nl=False)
        return
    with options.exiting_on_bad_input(), naming(file):
        _print_merged(config.read(file), wanted)


def _print_merged(data: bytes, wanted: Wanted) -> None:
    from extender.tools.doctor.wiring import faults
    from extender.tools.scheduler_config.rewrite import rewrite

    if not data:
        raise InputError(
            "is empty. A shell empties the file after `>` before it is read, so write to another"
        )
    old = config.parse(data)
    new, notes = merge(old, wanted)
    typer.echo(rewrite(data, old, new).encode(), nl=False)
    for note in notes:
        typer.echo(f"note: {printable(note)}", err=True)
    for fault in faults(new, new["extenders"][-1]):  # in what was kept
        typer.echo(f"warning: {printable(f'{fault.message} {fault.fix}')}", err=True)
