import csv
import json
import subprocess
import sys
from pathlib import Path

from loadtests.rig.reprieve import serve
from tests import build

LOCUSTFILE = Path(__file__).parents[2] / "loadtests" / "locustfile.py"


def run_locust(folder, *source):
    with serve(folder / "log", *source) as extender:
        options = [
            "--headless",
            "--users",
            "2",
            "--spawn-rate",
            "2",
            "--run-time",
            "2s",
            "--csv",
            folder / "run",
        ]
        command = [sys.executable, "-m", "locust", "-f", LOCUSTFILE, "--host", extender.url, *options]
        return subprocess.run(command, capture_output=True, text=True, timeout=120)


def test_the_sample_answers_every_verb_rightly(tmp_path):
    result = run_locust(tmp_path, "--sample")
    assert result.returncode == 0, result.stderr
    rows = csv.DictReader((tmp_path / "run_stats.csv").read_text().splitlines())
    assert {row["Name"] for row in rows} == {"/filter", "/prioritize", "/preempt", "Aggregated"}


def test_a_wrong_answer_fails_the_run(tmp_path):
    (tmp_path / "other").write_text(json.dumps(build.node("node-1")))
    result = run_locust(tmp_path, "--snapshot", str(tmp_path / "other"))
    assert result.returncode == 1
    assert "wrong answer" in result.stderr
