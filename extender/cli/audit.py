"""`reprieve audit`"""

import sys
from contextlib import redirect_stdout
from itertools import chain
from pathlib import Path

import typer
import uvloop

from extender.cli import options
from extender.cli.options import note, option


def audit(
    kubeconfig: Path | None = options.KUBECONFIG,
    snapshot: Path | None = options.SNAPSHOT,
    sample: bool = options.SAMPLE,
    policy: Path | None = option("FILE", "A draft policy. Its plugins are not run. Default: no rules."),
    output: options.Format = options.OUTPUT,
) -> None:
    """Show what a policy would change in a cluster. It needs nothing installed, and only reads.

    By workload, it shows who can preempt whom today, what the policy would protect, and which pods that
    would leave with no place.

    Exit status: 0 if all is well, 1 if the cluster or the policy cannot be read, 3 for warnings.
    """
    options.at_most_one(kubeconfig=kubeconfig, snapshot=snapshot, sample=sample)
    from extender.kube.documents import naming, read_bounded, without_gc
    from extender.policy import file
    from extender.sources.snapshot import SAMPLE
    from extender.tools import state
    from extender.tools.audit import report, text
    from extender.tools.doctor import findings

    with options.exiting_on_bad_input(), without_gc():
        loaded = file.Loaded()
        if policy:
            with naming(policy):
                loaded = file.parse(read_bounded(policy))  # with no folder, it runs no plugin's code
                with redirect_stdout(sys.stderr):  # a plugin may print
                    loaded = file.with_filters_loaded(loaded, policy.parent)
        else:
            note("With no --policy, only the built-in protections count.")
        if path := SAMPLE if sample else snapshot:
            current = state.from_snapshot(path, None)
        else:
            current = uvloop.run(state.from_cluster(kubeconfig, None, loaded.policy.preemption))
        found, checks = report.audit(current, loaded)
    as_json = {**found, "findings": [each._asdict() for each in checks]}
    options.show(output, as_json, chain(text.lines(found), findings.lines(checks)))
    raise typer.Exit(findings.exit_status(checks))
