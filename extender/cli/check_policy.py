"""`reprieve check-policy`"""

from pathlib import Path
from typing import Annotated

import typer

from extender.cli.options import exiting_on_bad_input


def check_policy(file: Annotated[Path, typer.Argument(help="The policy file.")]) -> None:
    """Validate a policy file as the server does, and show its warnings."""
    from extender.policy.file import load, warnings

    with exiting_on_bad_input():
        policy, digest = load(file)
    for warning in warnings(policy):
        typer.echo(f"warning: {warning}", err=True)
    rules = ", ".join(rule.name for rule in policy.preemption.protect) or "none"
    typer.echo(f"Policy {digest} is valid. Mode: {policy.preemption.mode}. Rules: {rules}.")
