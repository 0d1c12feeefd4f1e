"""Running locust, in a process of its own: importing it patches the standard library."""

import os
import pickle
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from extender.tools.loadtest.plan import PLAN_FILE, Plan

DEFAULTS = ("--headless", "--only-summary", "--users=5", "--spawn-rate=5", "--run-time=30s")  # one of each


def run(plan: Plan, url: str, html: Path, goal: float, options: Sequence[str]) -> int:
    """Return locust's exit status. `options` are its own, and win over the defaults."""
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "plan")).write_bytes(pickle.dumps(plan))
        command = [sys.executable, "-P", "-m", "locust", "-f", str(Path(__file__).with_name("locustfile.py"))]
        command += [f"--html={html}", f"--latency-goal={goal}", *DEFAULTS, *options, f"--host={url}"]
        with subprocess.Popen(command, env=os.environ | {PLAN_FILE: str(path)}) as process:
            try:
                return process.wait()
            except KeyboardInterrupt:  # locust got it too, and is writing its report
                return process.wait()
            finally:
                process.kill()
