"""Running locust, in a process of its own: importing it patches the standard library."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import orjson

from extender.tools.loadtest.plan import FOLDER, PLAN_FILE, RESULT_FILE, Object, Plan, encode

DEFAULTS = (
    *("--headless", "--only-summary", "--run-time=30s"),
    *("--users=5", "--spawn-rate=5"),  # one for each scenario
    # locust would listen on every address, and neither port asks who is calling.
    *("--web-host=127.0.0.1", "--master-bind-host=127.0.0.1"),
)
_STDERR = 2


class Ended(NamedTuple):
    """How locust ended."""

    status: int
    result: Object | None  # None if it gave no verdict, as after a bad option


def run(plan: Plan, options: Sequence[str], *, keep_stdout_clear: bool) -> Ended:
    """`options` are locust's own, and win over the defaults."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, PLAN_FILE).write_bytes(encode(plan))
        status = _locust([*DEFAULTS, *options], folder, _STDERR if keep_stdout_clear else None)
        result = Path(folder, RESULT_FILE)
        return Ended(status, orjson.loads(result.read_bytes()) if result.exists() else None)


def work(options: Sequence[str]) -> int:
    """Be a worker until the master quits, and return the exit status."""
    return _locust(["--worker", "--only-summary", *options], "", None)


def _locust(options: Sequence[str], folder: str, stdout: int | None) -> int:
    command = [sys.executable, "-P", "-m", "locust", "-f", str(Path(__file__).with_name("locustfile.py"))]
    with subprocess.Popen([*command, *options], env=os.environ | {FOLDER: folder}, stdout=stdout) as process:
        try:
            return process.wait()
        except KeyboardInterrupt:  # locust got it too, and is writing its report
            return process.wait()
        finally:
            process.kill()
