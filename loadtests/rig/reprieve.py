"""The `reprieve` command, run as its users run it."""

import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import yaml
from prometheus_client.parser import text_string_to_metric_families

from loadtests.rig.processes import free_port, loopback_session, running

COMMAND = (sys.executable, "-m", "extender")


class Extender:
    def __init__(self, url: str) -> None:
        self.url, self._http = url, loopback_session()

    def is_ready(self) -> bool:
        return self._http.get(f"{self.url}/readyz", timeout=30).ok

    def call(self, verb: str, **args: object) -> Any:
        response = self._http.post(f"{self.url}/{verb}", json=args, timeout=30)
        response.raise_for_status()
        return response.json()

    def decisions(self) -> Any:
        return self._http.get(f"{self.url}/decisions", timeout=30).json()["decisions"]

    def metric(self, name: str, **labels: str) -> float:
        """The sum of the samples that have these labels."""
        families = text_string_to_metric_families(self._http.get(f"{self.url}/metrics", timeout=30).text)
        samples = (sample for family in families for sample in family.samples if sample.name == name)
        return sum(sample.value for sample in samples if labels.items() <= sample.labels.items())


@contextmanager
def serve(log: Path, *source: str) -> Iterator[Extender]:
    address = f"127.0.0.1:{free_port()}"
    extender = Extender(f"http://{address}")
    with running([*COMMAND, "serve", *source, "--listen", address], log, extender.is_ready):
        yield extender


def scheduler_config(url: str, *options: str) -> dict[str, Any]:
    command = [*COMMAND, "scheduler-config", "--url", url, *options]
    config: dict[str, Any] = yaml.safe_load(subprocess.check_output(command))
    return config
