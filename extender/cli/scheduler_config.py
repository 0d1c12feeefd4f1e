"""`reprieve scheduler-config`"""

from pathlib import Path
from typing import Literal

import typer
import yaml

from extender.cli import options
from extender.cli.options import DEFAULT_LISTEN, DEFAULT_URL, flag, note, option
from extender.kube.documents import naming, read_bounded
from extender.kube.schema import InputError


def scheduler_config(
    profile: Literal["guard", "score", "offload"] | None = option(
        "NAME",
        "guard (default): only preemption. score: also affinity preferences. offload: picks each pod's node.",
        case_sensitive=False,
    ),
    file: Path | None = option(
        "FILE", "Print this config with the extender wired in. An option left out keeps its value.", "--merge"
    ),
    url: str | None = option("URL", f"Where the scheduler finds the extender. Default {DEFAULT_URL}."),
    candidate_percentage: int | None = option(
        "N",
        "Share of nodes that the scheduler offers for preemption. Default 0: it offers 100 nodes, and the "
        "extender searches the rest.",
        min=0,
        max=100,
    ),
    scheduler_name: str | None = option("NAME", "The schedulerName to serve. Default default-scheduler."),
    kubeconfig: str | None = option("FILE", "The scheduler's kubeconfig, if it has no service account."),
    scorers_only: bool = flag(
        "--scorers-only", "Score every node with the policy's scorers alone, and no in-tree ones."
    ),
    tls_ca: str | None = option("FILE", "The CA of the extender's certificate. Paths are the scheduler's."),
    tls_cert: str | None = option("FILE", "The scheduler's client certificate."),
    tls_key: str | None = option("FILE", "The key of --tls-cert."),
) -> None:
    """Print a config that wires in the extender. It is the file for kube-scheduler's --config."""
    from extender.kube.pod import DEFAULT_SCHEDULER
    from extender.tools import extras
    from extender.tools.doctor.wiring import faults
    from extender.tools.scheduler_config import config
    from extender.tools.scheduler_config.merge import Profile, Wanted, merge

    if scorers_only and (profile == "guard" or not (profile or file)):
        raise typer.BadParameter("guard calls no scorer; add --profile score", param_hint="--scorers-only")
    has_tls = options.tls_given(url, tls_ca, tls_cert, tls_key)
    default_url = f"https://{DEFAULT_LISTEN}" if has_tls else DEFAULT_URL
    wanted = Wanted(
        options.checked_url(default_url if url is None else url),
        url is not None,
        Profile(profile) if profile else None,
        scorers_only,
        candidate_percentage,
        scheduler_name,
        kubeconfig,
        {"caFile": tls_ca, "certFile": tls_cert, "keyFile": tls_key} if has_tls else None,
    )
    if file is None:
        profiles = [{"schedulerName": scheduler_name or DEFAULT_SCHEDULER}]
        new, _ = merge({"apiVersion": config.API_VERSION, "kind": config.KIND, "profiles": profiles}, wanted)
        if scheduler_name not in (None, DEFAULT_SCHEDULER):
            note("note: beside another scheduler, give it its own leaderElection.resourceName.")
        typer.echo(yaml.safe_dump(new, sort_keys=False), nl=False)
        return
    with options.exiting_on_bad_input():
        extras.require("tools")
    from extender.tools.scheduler_config.rewrite import rewrite

    with options.exiting_on_bad_input(), naming(file):
        if not (data := read_bounded(file)):
            cause = "is empty. A shell empties the file after `>` before it is read, so write to another"
            raise InputError(cause)
        old = config.parse(data)
        new, notes = merge(old, wanted)
        typer.echo(rewrite(data, old, new).encode(), nl=False)
        for each in notes:
            note(f"note: {each}")
        for fault in faults(new, new["extenders"][-1]):  # in the settings that the merge left as they were
            note(f"warning: {fault.message} {fault.fix}")
