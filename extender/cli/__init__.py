"""The `reprieve` command. Commands import the service when they run, so that --help stays quick."""

from importlib.metadata import version
from typing import Annotated

import typer

from extender.cli.check_policy import check_policy
from extender.cli.demo import demo
from extender.cli.doctor import doctor
from extender.cli.explain import explain
from extender.cli.plugins import plugins
from extender.cli.scheduler_config import scheduler_config
from extender.cli.serve import serve
from extender.cli.simulate import simulate

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
for command in (serve, scheduler_config, doctor, explain, check_policy, plugins, simulate, demo):
    app.command()(command)


def _show_version(wanted: bool) -> None:
    if wanted:
        typer.echo(f"kube-reprieve {version('kube-reprieve')}")
        raise typer.Exit


@app.callback()
def main(
    _: Annotated[bool, typer.Option("--version", callback=_show_version, help="Show the version.")] = False,
) -> None:
    """A kube-scheduler extender that evicts the least that makes room."""
