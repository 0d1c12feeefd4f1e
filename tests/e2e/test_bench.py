"""The benchmarks run, on a tiny cluster. No figure is judged here."""

import json
import subprocess
import sys
from collections import Counter

import pytest


@pytest.mark.timeout(600)  # it shares the cores with the other workers
def test_a_small_run_writes_its_figures(tmp_path, monkeypatch):
    monkeypatch.setenv("BUSY_MACHINE", "1")
    command = [
        sys.executable,
        "-m",
        "loadtests.bench",
        "preempt-30",
        "churn",
        "plugin-swap",
        "rules",
        "tenants",
        "backlog",
        "--scale=0.02",
        f"--output={tmp_path}",
    ]
    subprocess.run(command, check=True, timeout=600)
    figures = json.loads((tmp_path / "bench.json").read_text())["figures"]
    groups = Counter(each["group"] for each in figures)
    assert groups == {"Preempt": 4, "Memory": 1, "Swap": 4, "Rules": 4, "Tenants": 16, "Backlog": 6}
    assert all(each["baseline"] > 0 for each in figures)
