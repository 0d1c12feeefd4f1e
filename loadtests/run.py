"""`make loadtest`: `reprieve loadtest` on a generated cluster."""

import subprocess
import tempfile
from pathlib import Path
from typing import Annotated

import typer

from loadtests.rig.reprieve import COMMAND
from loadtests.workload import DEFAULT_NODES, DEFAULT_PODS, Workload

app = typer.Typer(add_completion=False)


@app.command(context_settings={"allow_extra_args": True, "ignore_unknown_options": True})
def main(
    context: typer.Context,
    nodes: Annotated[int, typer.Option(min=1)] = DEFAULT_NODES,
    pods: Annotated[int, typer.Option(min=1)] = DEFAULT_PODS,
    seed: int = 0,
    html: Path = Path("reports/loadtest.html"),
) -> None:
    """Other arguments go to `reprieve loadtest`."""
    with tempfile.TemporaryDirectory() as folder:
        Workload(nodes, pods, seed).write(snapshot := Path(folder, "cluster.json"))
        status = subprocess.call(
            [*COMMAND, "loadtest", f"--snapshot={snapshot}", f"--html={html}", *context.args]
        )
    raise typer.Exit(status)


if __name__ == "__main__":
    app()
