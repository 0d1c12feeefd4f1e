"""`make loadtest`: start a server on a generated cluster, and run locust against it."""

import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Annotated

import typer

from loadtests.rig.reprieve import serve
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
    """Other arguments, such as scenario names, go to locust."""
    html.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as folder:
        print(f"Starting a server with {nodes:,} nodes and {pods:,} pods", flush=True)
        Workload(nodes, pods, seed).write(snapshot := Path(folder, "cluster.json"))
        with serve(Path(folder, "log"), "--snapshot", str(snapshot)) as extender:
            command = [sys.executable, "-m", "locust", "-f", str(Path(__file__).with_name("locustfile.py"))]
            command += ["--host", extender.url, "--headless", "--only-summary", "--html", str(html)]
            command += [f"--nodes={nodes}", f"--pods={pods}", f"--seed={seed}"]
            command += ["--users=4", "--spawn-rate=4", "--run-time=30s", *context.args]
            status = subprocess.call(command)
    print(f"The report is in {html}")
    raise typer.Exit(status)


if __name__ == "__main__":
    app()
