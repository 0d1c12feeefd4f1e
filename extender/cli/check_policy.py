"""`reprieve check-policy`"""

from pathlib import Path
from typing import Annotated

import typer

from extender.cli.options import exiting_on_bad_input
from extender.kube.schema import printable


def check_policy(file: Annotated[Path, typer.Argument(help="The policy file.")]) -> None:
    """Validate a policy file as the server does, and show its warnings. It runs the plugins named."""
    from extender.kube.documents import naming
    from extender.policy.file import load, warnings
    from extender.verbs.warm_up import warm_up

    with exiting_on_bad_input():
        policy, digest = load(file)
        with naming(file):
            failures = warm_up(policy)
    for warning in (*warnings(policy), *failures):
        typer.echo(f"warning: {printable(warning)}", err=True)
    rules = ", ".join(rule.name for rule in policy.preemption.protect) or "none"
    typer.echo(f"Policy {digest} is valid. Mode: {policy.preemption.mode}. Rules: {rules}.")
