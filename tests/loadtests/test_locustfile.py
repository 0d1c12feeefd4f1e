import csv
import json
import re
import subprocess
import sys
import threading
from contextlib import ExitStack
from pathlib import Path

import pytest

from loadtests.rig.processes import free_port, loopback_session, running, wait_for
from loadtests.rig.reprieve import serve, write_scoring_policy
from loadtests.workload import Workload
from tests.loadtests.proxy import spoiling

LOCUST = [
    sys.executable,
    "-m",
    "locust",
    "-f",
    str(Path(__file__).parents[2] / "loadtests" / "locustfile.py"),
]
SIZE = ["--nodes=60", "--pods=1200", "--seed=1"]
HEADLESS = [
    "--headless",
    "--only-summary",
    "--users=5",
    "--spawn-rate=5",
    "--run-time=1s",
    "--latency-goal=60000",
]


@pytest.fixture(scope="module")
def host(tmp_path_factory):
    folder = tmp_path_factory.mktemp("server")
    Workload(60, 1200, 1).write(folder / "snapshot")
    write_scoring_policy(folder / "policy", "bin-pack")
    with serve(folder / "log", f"--snapshot={folder}/snapshot", f"--policy={folder}/policy") as extender:
        yield f"--host={extender.url}"


def locust(*options):
    return subprocess.run(
        [*LOCUST, *SIZE, *HEADLESS, *map(str, options)], capture_output=True, text=True, timeout=120
    )


def test_every_scenario_and_both_forms_with_a_master_and_workers(host, tmp_path):
    port = free_port()
    with ExitStack() as stack:
        for i in range(2):
            worker = [*LOCUST, "--worker", "--master-host=127.0.0.1", f"--master-port={port}"]
            stack.enter_context(running(worker, tmp_path / f"worker-{i}", lambda: True))
        master = [
            "--master",
            "--expect-workers=2",
            "--master-bind-host=127.0.0.1",
            f"--master-bind-port={port}",
        ]
        result = locust(host, *master, "--whole-objects=0.5", "--run-time=2s", "--csv", tmp_path / "run")
    assert result.returncode == 0, result.stdout + result.stderr
    names = {
        row["Name"].removesuffix(" refused") for row in csv.DictReader((tmp_path / "run_stats.csv").open())
    }
    verbs = ("filter", "prioritize", "preempt")
    assert names == {"Aggregated", "offload/filter", *verbs, *(f"{verb} (whole objects)" for verb in verbs)}
    assert re.search(r"^filter +\d+ +\d+\.\d{3} ", result.stdout, re.MULTILINE)
    assert re.search(r"Preemptors refused: \d+ of [1-9]", result.stdout)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("Rollout --seed=2", "calls failed or had a wrong answer"),
        ("OneScheduler --latency-goal=0.000001", "and the goal is 1e-06"),
        ("Steady --users=0", "no requests were made"),
        pytest.param(f"--host=http://127.0.0.1:{free_port()}", "is not ready", id="a server that is refused"),
    ],
)
def test_what_fails_a_run(host, options, cause):
    result = locust(host, *options.split())
    assert (result.returncode, cause in result.stdout) == (1, True), result.stdout + result.stderr


def test_a_call_that_outlasts_the_run_misses_the_goal(host):
    over = threading.Event()
    with spoiling(host.removeprefix("--host="), lambda path, _: path == "/preempt" and over.wait(60)) as slow:
        result = locust(slow, "Storm", "--users=1", "--latency-goal=100")
        over.set()
    assert (result.returncode, bool(re.search("FAILED: preempt.*p99", result.stdout))) == (1, True)


def test_a_slow_start_does_not_use_up_the_run_time(host, tmp_path):
    (slow := tmp_path / "slow.py").write_text(
        "import gevent.monkey\ngevent.monkey.get_original('time', 'sleep')(1.5)"
    )
    result = locust(host, "-f", f"{slow},{LOCUST[-1]}", "Steady")
    assert result.returncode == 0, result.stdout + result.stderr


def test_the_web_ui(host, tmp_path):
    port, http = free_port(), loopback_session()
    url, command = f"http://127.0.0.1:{port}", [*LOCUST, host, "--web-host=127.0.0.1", f"--web-port={port}"]
    with running(command, tmp_path / "log", lambda: http.get(url).ok):
        http.post(f"{url}/swarm", {"user_count": 2, "spawn_rate": 2, "nodes": 60, "pods": 1200, "seed": 1})
        total = wait_for(
            lambda: (last := http.get(f"{url}/stats/requests").json()["stats"][-1])["num_requests"] and last,
            "calls",
        )
    assert total["num_failures"] == 0


def test_make_loadtest_leaves_a_report_and_locusts_json_is_alone_on_stdout(tmp_path):
    options = [*SIZE, f"--html={tmp_path}/report.html", "--run-time=1s", "--latency-goal=60000", "Storm"]
    output = subprocess.check_output([sys.executable, "-m", "loadtests.run", *options, "--json"], timeout=120)
    assert json.loads(output)[0]["name"].startswith("preempt")
    assert '"name": "preempt' in (tmp_path / "report.html").read_text()
