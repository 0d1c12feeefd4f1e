"""`reprieve check-policy`"""

from pathlib import Path

import typer

from extender.cli import options


def check_policy(file: Path = options.argument("FILE", default=...)) -> None:
    """Validate a policy file and show its warnings. Like the server, this runs the plugins that it names."""
    from extender.kube.documents import naming
    from extender.policy.file import load, warnings
    from extender.policy.plugins.warm_up import warm_up

    with options.exiting_on_bad_input():
        policy, digest = load(file)
        with naming(file):
            failures = warm_up(policy)
    for warning in (*warnings(policy), *failures):
        options.note(f"warning: {warning}")
    for kind in sorted(policy.preemption.owner_kinds()):
        options.note(
            f"note: the extender needs the right to watch {kind.group_kind}: see docs/install.md#owners"
        )
    if policy.filters:
        options.note("note: in a cluster, filters need the offload profile: see docs/plugins.md#filters")
    rules = ", ".join(rule.name for rule in policy.preemption.protect) or "none"
    typer.echo(f"Policy {digest} is valid. Mode: {policy.preemption.mode}. Rules: {rules}.")
