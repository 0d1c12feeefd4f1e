"""The `reprieve` command. A command imports its code when it runs, so `serve` loads no other command's."""

from collections.abc import Callable
from importlib.metadata import version

import typer

from extender.cli.audit import audit
from extender.cli.check_policy import check_policy
from extender.cli.demo import demo
from extender.cli.doctor import doctor
from extender.cli.explain import explain
from extender.cli.hand_back import hand_back
from extender.cli.loadtest import SETTINGS, loadtest
from extender.cli.plugins import plugins
from extender.cli.scheduler_config import scheduler_config
from extender.cli.serve import serve
from extender.cli.simulate import simulate

_EXAMPLES: dict[Callable[..., None], str] = {
    audit: "audit --sample",
    serve: "serve --sample --listen 127.0.0.1:8888",
    scheduler_config: "scheduler-config --profile score > scheduler.yaml",
    doctor: "doctor --kubeconfig ~/.kube/config",
    explain: "explain shop/checkout --sample",
    hand_back: "hand-back --scheduler-name kube-reprieve",
    check_policy: "check-policy policy.yaml",
    plugins: "plugins -o json",
    simulate: "simulate --nodes examples/nodes.csv --pods examples/pods.csv",
    loadtest: "loadtest --sample --ramp",
    demo: "demo",
}

# Plain help, because typer's tables show <bool> beside each flag and cut long words. \b keeps line breaks.
app = typer.Typer(
    no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None
)
for command, example in _EXAMPLES.items():
    settings = SETTINGS if command is loadtest else None
    app.command(epilog=f"\b\nExample:\n  reprieve {example}", context_settings=settings)(command)


def _version(wanted: bool) -> None:
    if wanted:
        typer.echo(f"kube-reprieve {version('kube-reprieve')}")
        raise typer.Exit


@app.callback(epilog="\b\nExample, which needs no cluster:\n  reprieve demo")
def main(_: bool = typer.Option(False, "--version", callback=_version, help="Show the version.")) -> None:
    """A kube-scheduler extender that preempts with less harm."""
