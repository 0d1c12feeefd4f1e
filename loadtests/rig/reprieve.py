"""The `reprieve` command, run as its users run it."""

import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

import yaml
from typer.testing import CliRunner

from extender.cli import app
from loadtests.rig.processes import free_port, running
from loadtests.rig.servers import Server

COMMAND = (sys.executable, "-m", "extender")


class Extender(Server):
    def call(self, verb: str, **args: object) -> Any:
        response = self._http.post(f"{self.url}/{verb}", json=args, timeout=30)
        response.raise_for_status()
        return response.json()

    def metric(self, name: str, **labels: str) -> float:
        """A name that the extender does not have is an error, since it would always read as 0."""
        family = re.sub("_(sum|count|bucket)$", "", name)
        if family not in self._families:
            raise KeyError(f"the extender has no metric {name}")
        return super().metric(name, **labels)

    @cached_property
    def _families(self) -> set[str]:
        text = self._http.get(f"{self.url}/metrics", timeout=30).text
        return set(re.findall(r"^# TYPE (\S+)", text, re.MULTILINE))

    def decisions(self) -> Any:
        return self._http.get(f"{self.url}/decisions", timeout=30).json()["decisions"]

    def evictions(self) -> Any:
        return self._http.get(f"{self.url}/decisions", timeout=30).json()["evictions"]


@contextmanager
def serve(log: Path, *source: str, port: int = 0, anonymous: bool = True) -> Iterator[Extender]:
    """anonymous: its decisions can be read without a token."""
    source += ("--allow-anonymous",) if anonymous else ()
    address = f"127.0.0.1:{port or free_port()}"
    extender = Extender(f"http://{address}")
    with running(
        [*COMMAND, "serve", *source, "--listen", address], log, extender.is_ready
    ) as extender.process:
        yield extender


def write_scoring_policy(path: Path, *scorers: str) -> None:
    scoring = [{"name": name} for name in scorers]
    path.write_text(yaml.safe_dump({"apiVersion": "kube-reprieve/v1", "kind": "Policy", "scoring": scoring}))


def write_preemption_policy(path: Path, **preemption: object) -> None:
    policy = {"apiVersion": "kube-reprieve/v1", "kind": "Policy", "preemption": preemption}
    path.write_text(yaml.safe_dump(policy))


def scheduler_config(url: str, *options: str) -> dict[str, Any]:
    """It runs in this process. A new one would spend over a second on imports, for each scheduler."""
    result = CliRunner().invoke(app, ["scheduler-config", "--url", url, *options], catch_exceptions=False)
    if result.exit_code:
        raise RuntimeError(result.stderr)
    config: dict[str, Any] = yaml.safe_load(result.stdout)
    return config
