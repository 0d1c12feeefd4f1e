"""A run's exit status and JSON, on a saved snapshot: what must pass, and what must not."""

import json
import os
import signal
import socket
import subprocess
import sys
from collections import Counter
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple
from unittest.mock import patch

import pytest
from prometheus_client.samples import Sample
from typer.testing import CliRunner

from extender.cli import app
from extender.tools.loadtest import ramp_report, server_faults, target
from extender.tools.loadtest.ramp import Step, Timing, has_queue_grown
from loadtests.rig.processes import free_port, loopback_session, running, wait_for
from loadtests.rig.reprieve import COMMAND, serve
from loadtests.workload import Workload
from tests import build

LOCUSTFILE = Path(__file__).parents[2] / "loadtests" / "locustfile.py"
NO_GOAL = "--latency-goal=60000"
SLEEP = 0.1  # seconds
RAISED = "a plugin failed and was left out: scorer raises.py"


class Faulty(NamedTuple):
    """The options for a server whose cost sleeps and whose scorer raises."""

    host: str
    snapshot: str
    policy: str


@pytest.fixture(scope="module")
def snapshot(tmp_path_factory):
    Workload(20, 400).write(path := tmp_path_factory.mktemp("snapshot") / "cluster.json")
    return f"--snapshot={path}"


@pytest.fixture(scope="module")
def faulty(tmp_path_factory, snapshot):
    folder = tmp_path_factory.mktemp("server")
    body = f"time.sleep({SLEEP}); return np.ones(len(view))"
    cost = build.plugin(folder / "sleeps.py", body, "cost", above="import time\nprint('imported')")
    scorer = build.plugin(folder / "raises.py", "1 / 0")
    (folder / "policy.yaml").write_text(build.policy([{"name": scorer}], cost={"name": cost}))
    with serve(folder / "log", snapshot, policy := f"--policy={folder}/policy.yaml") as extender:
        yield Faulty(f"--host={extender.url}", snapshot, policy)


@pytest.fixture(autouse=True)
def _reports_go_to_a_temporary_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def gate(*options):
    with patch("signal.signal"):
        result = CliRunner().invoke(app, ["loadtest", "--step-time=0.2", "-o", "json", *options])
    document = json.loads(result.stdout)
    assert (result.exit_code, document["passed"]) == ((1, False) if document["failures"] else (0, True))
    return document


def run(*command):
    result = subprocess.run(command, capture_output=True, text=True, timeout=200)
    print(result.stderr)
    return result


@pytest.mark.parametrize(
    "options", ["--ramp", "--rate=10", "--ramp --profile=score", "--ramp --profile=offload"]
)
def test_a_cost_that_sleeps_misses_the_goal(faulty, options):
    document = gate(*faulty, *options.split(), f"--latency-goal={1000 * SLEEP / 2}")
    assert document["heldRate"] is None
    assert "the goal is 50" in document["failures"][-1]
    [preempt] = [each for each in document["steps"][0]["calls"] if each["name"] == "preempt"]
    assert preempt["p99Ms"] >= 1000 * SLEEP


def test_a_rate_that_is_held_passes_and_names_the_plugins_that_it_did_not_test(faulty):
    document = gate(*faulty, "--rate=5", NO_GOAL)
    assert (document["passed"], document["profile"], document["heldRate"]) == (True, "guard", 5)
    assert ([step["rate"] for step in document["steps"]], document["untested"]) == ([5], ["scorer raises.py"])


def test_a_rate_is_not_held_while_the_queue_grows_although_the_goal_is_met(snapshot, tmp_path):
    # 20 pods a second at most.
    scorer = build.plugin(
        tmp_path / "slow.py", "time.sleep(0.05); return np.ones(len(view))", above="import time"
    )
    (tmp_path / "policy.yaml").write_text(build.policy([{"name": scorer}]))
    document = gate(
        snapshot, "--policy=policy.yaml", "--profile=score", "--rate=100", "--step-time=0.4", NO_GOAL
    )
    assert document["heldRate"] is None
    assert document["failures"] == ["at 100 pods a second, the pods came faster than they were answered"]


@pytest.mark.parametrize(
    ("milliseconds", "has_grown"),
    [
        ([11 + number for number in range(200)], True),  # 11 ms for each pod, and one is due every 10
        ([60] * 200, False),  # slow, but side by side
        ([max(900 - 9 * number, 1) for number in range(200)], False),  # it caught up after a pause
        ([1, 1, 5000, 5000], False),  # too few to queue
    ],
)
def test_a_queue_has_grown_only_if_it_stays(milliseconds, has_grown):
    assert has_queue_grown(milliseconds, rate=100) is has_grown


def test_a_rate_that_is_held_by_leaving_a_plugin_out_fails(faulty):
    assert gate(*faulty, "--rate=10", "--profile=offload", NO_GOAL)["failures"] == [f"1 x {RAISED}"]


def test_a_server_with_another_snapshot_fails_although_refusing_is_a_right_answer(faulty):
    assert "the server lacks a node" in gate(faulty.host, "--sample", "--rate=5", NO_GOAL)["failures"][0]


def test_a_scorer_that_raises_fails_the_plain_locustfile(faulty):
    locust = [sys.executable, "-m", "locust", "-f", str(LOCUSTFILE), "--nodes=20", "--pods=400", "--headless"]
    result = run(*locust, faulty.host, "--run-time=1s", NO_GOAL, "--json", "Rollout")
    assert (result.returncode, f"x {RAISED}" in result.stderr) == (1, True)
    assert {each["num_failures"] for each in json.loads(result.stdout)} == {0}  # no reply shows it


def test_a_scorer_that_raises_shows_in_the_web_ui_and_fails_the_command_at_ctrl_c(faulty):
    port, http = free_port(), loopback_session()
    url = f"http://127.0.0.1:{port}"

    def start_a_test():
        http.post(f"{url}/swarm", {"user_count": 1, "spawn_rate": 1})
        wait_for(lambda: RAISED not in get("stats/failures/csv").text, "the last test's figures to go")
        wait_for(lambda: "prioritize" in get("stats/requests/csv").text, "a call of the scorer")

    def get(page):
        return http.get(f"{url}/{page}")

    command = [*COMMAND, "loadtest", faulty.snapshot, faulty.policy, NO_GOAL, "-ojson", "Rollout"]
    with subprocess.Popen(
        [*command, "--headful", f"--web-port={port}"],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        process_group=0,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a background job ignores it
    ) as process:
        try:
            wait_for(lambda: is_listening(port), "the web UI")
            start_a_test()
            http.post(f"{url}/stop")
            assert RAISED in get("stats/failures/csv").text
            start_a_test()
            os.killpg(process.pid, signal.SIGINT)  # as a terminal does
            document = json.loads(process.communicate(timeout=60)[0])
        finally:
            process.terminate()
    assert (process.returncode, document["passed"]) == (1, False)
    assert [RAISED in each for each in document["failures"]] == [True]


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def test_a_master_and_two_workers_pass_on_a_saved_snapshot(snapshot, tmp_path):
    port = free_port()
    worker = [*COMMAND, "loadtest", "--worker", "--master-host=127.0.0.1", f"--master-port={port}"]
    master = [*COMMAND, "loadtest", snapshot, "--master", "--expect-workers=2", f"--master-bind-port={port}"]
    with ExitStack() as stack:
        workers = [
            stack.enter_context(running(worker, tmp_path / f"log-{i}", lambda: True)) for i in range(2)
        ]
        result = run(*master, "--profile=offload", "--run-time=1s", NO_GOAL, "-o", "json")
        assert [each.wait(60) for each in workers] == [0, 0]
    document = json.loads(result.stdout)
    assert (result.returncode, document["passed"], document["failures"]) == (0, True, [])
    names = {each["name"].removesuffix(" refused") for each in document["calls"]}
    assert names == {"offload/filter", "preempt"}


def scrape(*samples, started=1):
    policy = Sample("reprieve_policy_info", {"hash": "default"}, 1)
    return target.Metrics([policy, Sample("process_start_time_seconds", {}, started), *samples])


@pytest.mark.parametrize(
    ("name", "labels", "fault"),
    [
        ("reprieve_plugin_errors_total", {"kind": "cost", "plugin": "{x}.py"}, "left out: cost {x}.py"),
        ("reprieve_left_to_scheduler_total", {"reason": "config"}, "scheduler's scoring: config"),
        ("reprieve_preemptions_total", {"outcome": "victims-unconfirmed"}, "ran out of time"),
        ("reprieve_preemptions_total", {"outcome": "held-back"}, None),
        ("reprieve_doubts_total", {"doubt": "unknown-pod"}, "lacks a pod"),
        ("reprieve_policy_reload_errors_total", {}, "last good one"),
    ],
)
def test_only_a_fallback_during_the_run_is_a_fault(name, labels, fault):
    before, after = scrape(Sample(name, labels, 2)), scrape(Sample(name, labels, 5))
    faults = server_faults.between(before, after)
    assert [(fault in text, n) for text, n in faults.items()] == [(True, 3)] * bool(fault)
    assert not server_faults.between(after, after)


def test_the_server_has_every_counter_that_is_watched(faulty):
    metrics = target.metrics(faulty.host.removeprefix("--host="))
    for each in server_faults.FALLBACKS:
        assert any(each.label_value in ("", *one.labels.values()) for one in metrics.series(each.name)), each


@pytest.mark.parametrize(
    ("after", "fault"), [(scrape(started=2), "restarted"), (target.Metrics([]), "be read")]
)
def test_counters_that_were_lost_are_no_pass(after, fault):
    [found] = server_faults.between(scrape(), after)
    assert fault in found


@pytest.mark.parametrize(("refused", "failures"), [(49, []), (50, ["every preemptor was refused"])])
def test_a_rate_that_is_held_by_refusing_every_preemptor_fails(refused, failures):
    step = Step(10, 50, [Timing("preempt", 50, 1, 1)], refused, 1, 1, 0, Counter(), is_held=True)
    ramped = ramp_report.Ramped([step], "guard", 250, 5, expects_victims=True, is_one_rate=True)
    assert ramp_report.failures(ramped) == failures


def test_a_step_within_the_goal_shows_why_it_was_not_held():
    step = Step(10, 50, [Timing("preempt", 50, 1, 1)], 0, 1, 1, 0, Counter(), is_held=False, fell_behind=True)
    assert ramp_report.row(step)[-1] == "behind"
