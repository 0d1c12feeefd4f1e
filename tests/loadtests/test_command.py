"""`reprieve loadtest`, as a load tester runs it."""

import re
import subprocess
import time
from collections import Counter
from itertools import count
from unittest.mock import patch

import pytest
from typer.testing import CliRunner

from extender.cli import app
from extender.tools.loadtest import target
from extender.tools.loadtest.plan import Plan
from extender.tools.loadtest.ramp import Ramp, Step
from loadtests.rig.processes import free_port
from loadtests.rig.reprieve import COMMAND, serve, write_scoring_policy
from tests import build
from tests.loadtests.proxy import spoiling

QUICK = ("--run-time=1s", "--latency-goal=60000")


def loadtest(folder, *options):
    result = subprocess.run(
        [*COMMAND, "loadtest", *options], capture_output=True, text=True, cwd=folder, timeout=200
    )
    return result.returncode, result.stdout + result.stderr


def invoke(*options):
    with patch("signal.signal"):
        result = CliRunner().invoke(app, ["loadtest", *map(str, options)])
    return result.exit_code, result.output


@pytest.fixture(scope="module")
def packing(tmp_path_factory):
    folder = tmp_path_factory.mktemp("server")
    write_scoring_policy(policy := folder / "policy.yaml", "bin-pack")
    with serve(folder / "log", "--sample", f"--policy={policy}") as extender:
        yield extender.url, f"--policy={policy}"


def once(verb, change):
    numbers = count()
    return lambda path, reply: change(reply) if path == verb and next(numbers) == 2 else None


def test_it_starts_a_server_with_a_plugin_of_ones_own_and_calls_every_verb(tmp_path):
    (tmp_path / "policy.yaml").write_text(
        build.policy([{"name": build.plugin(tmp_path / "mine.py", "return view.free('cpu')")}])
    )
    status, output = loadtest(tmp_path, "--policy=policy.yaml", *QUICK)
    assert (status, "The report is in loadtest.html" in output) == (0, True), output
    for verb in ("filter", "offload/filter", "prioritize", "preempt"):
        assert re.search(rf"^{verb} +[1-9]", output, re.MULTILINE)


def test_one_wrong_score_fails_a_run(tmp_path, packing):
    url, policy = packing

    def reverse(reply):
        for each in reply:
            each["Score"] = 10 - each["Score"]

    with spoiling(url, once("/prioritize", reverse)) as host:
        status, output = loadtest(tmp_path, host, policy, "Steady", *QUICK)
    assert (status, "FAILED: 1 calls failed" in output) == (1, True), output
    assert re.search("prioritize.*: 1 x .*the scores are not the policy's", output)


def test_a_report_that_was_not_written_is_not_announced(tmp_path, packing):
    (tmp_path / "loadtest.html").write_text("from an earlier run")
    status, output = invoke(f"--host={packing[0]}", f"--html={tmp_path}/loadtest.html", "--no-such-option")
    assert (status, "The report" in output) == (2, False)


RAMP = ("--ramp", "--step-time=0.3")


def test_a_ramp_stops_at_the_highest_rate(tmp_path, packing):
    status, output = invoke(
        *RAMP, f"--host={packing[0]}", "--max-rate=30", "--latency-goal=6e4", f"--html={tmp_path}/r"
    )
    assert (status, re.findall(r"^(\d+) +(\d+) .* held$", output, re.M)) == (
        0,
        [("10", "3"), ("20", "6"), ("30", "9")],
    )
    assert re.search(r"held 30 pods a second .* using \d.\d+ cores and \d{3} MB", output)
    assert "data:image/svg" in (tmp_path / "r").read_text()


def test_a_plugin_that_fails_is_no_pass_whatever_its_file_is_called(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "policy.yaml").write_text(
        build.policy([{"name": build.plugin(tmp_path / "scoring.py", "1 / 0")}])
    )
    status, output = invoke(
        *RAMP, "--profile=score", "--policy=policy.yaml", "--max-rate=20", "--latency-goal=6e4"
    )
    assert (status, "ZeroDivisionError" in output, "left out: scorer scoring.py" in output) == (
        1,
        True,
        True,
    )


def test_a_ramp_checks_the_scores_against_the_policy(tmp_path, packing, policy_file):
    write_scoring_policy(policy_file, "least-allocated")
    options = (*RAMP, f"--host={packing[0]}", f"--policy={policy_file}", f"--html={tmp_path}/r")
    status, output = invoke(*options, "--profile=score", "--step-time=1")
    assert (status, "the scores are not the policy's" in output) == (1, True)
    status, output = invoke(*options)  # no reply under guard shows the scorers
    assert (status, "the server has the policy" in output) == (1, True)


@pytest.mark.parametrize(
    ("options", "paths"),
    [
        (RAMP, {"/preempt?nodes=all"}),
        (["--rate=20", "--profile=guard"], {"/preempt?nodes=all"}),
        (["--rate=20", "--profile=score"], {"/preempt?nodes=all", "/prioritize"}),
        (
            ["--rate=20", "--profile=Offload"],
            {"/preempt?nodes=all&profile=offload", "/offload/filter?nodes=one&weight=2"},
        ),
    ],
)
def test_a_profile_sends_the_calls_of_its_config_and_no_others(tmp_path, packing, options, paths):
    sent = []
    with spoiling(packing[0], lambda *_: None, sent) as host:
        most = ["--max-rate=10"] * (options is RAMP)
        status, output = invoke(*options, *most, host, "--step-time=0.2", QUICK[1], f"--html={tmp_path}/r")
    assert (status, set(sent)) == (0, paths), output


def test_sigterm_leaves_no_server_behind(tmp_path):
    with subprocess.Popen([*COMMAND, "loadtest"], cwd=tmp_path, stderr=subprocess.PIPE, text=True) as process:
        url = next(found[1] for line in process.stderr if (found := re.match(r"Testing (\S+),", line)))
        process.terminate()
        assert process.wait(60) == 143
    assert target.metrics(url).samples == []


async def test_a_ramp_narrows_in_on_the_last_rate_that_holds(monkeypatch):
    async def step(_, rate):
        return Step(rate, 1, [], 0, 1, 1, 0, Counter(), rate < 300)

    monkeypatch.setattr(Ramp, "_step", step)
    steps = await Ramp(Plan([], [], {}, {}, {}), "", 1, 1).run(5000, lambda _: None)
    assert [round(each.rate) for each in steps] == [10, 20, 40, 80, 160, 320, 226, 269, 293]


@pytest.mark.parametrize(
    ("spoil", "goal", "cause"),
    [
        (lambda *_: time.sleep(0.02), 5, "FAILED: even at 10 pods a second"),
        (
            once("/offload/filter", lambda reply: reply["NodeNames"].append("other")),
            6e4,
            "1 x offload/filter: wrong answer: a node passed that was not sent",
        ),
    ],
)
def test_what_fails_a_ramp(tmp_path, packing, spoil, goal, cause):
    with spoiling(packing[0], spoil) as host:
        status, output = invoke(
            *RAMP, "--profile=offload", host, f"--latency-goal={goal}", f"--html={tmp_path}/r"
        )
    assert (status, cause in output) == (1, True), output


@pytest.mark.parametrize(
    ("options", "status", "cause"),
    [
        ("--speed=2", 2, "needs --replay"),
        ("--step-time=2", 2, "needs --ramp or --rate"),
        ("--rate=0", 2, "above 0"),
        ("--rate=1e308", 2, "and up to"),
        ("--rate=5 --ramp", 2, "only one of --ramp and --rate"),
        ("--rate=5 --json", 2, "Use -o json"),
        ("--profile=all", 2, "guard"),
        ("--replay=f --profile=guard", 2, "only one of --replay and --profile"),
        ("--worker -o json", 2, "the master has the results"),
        ("--max-rate=2", 2, "needs --ramp"),
        ("--ramp --step-time=nan", 2, "above 0"),
        ("--ramp --users=3", 2, "--users=3 is not for --ramp"),
        ("--replay=f --host=http://127.0.0.1:1", 2, "only one of --replay and --host"),
        ("-H 127.0.0.1:8888", 2, "expected a URL"),
        ("--snapshot=absent", 1, "absent: No such file"),
        ("--policy=absent", 1, "absent: No such file"),
        ("--html=.", 1, "cannot be written"),
        (f"--host=http://127.0.0.1:{free_port()}", 1, "is not ready: .*refused"),
    ],
    ids=lambda value: str(value)[:16],
)
def test_a_refusal_names_the_cause(tmp_path, monkeypatch, options, status, cause):
    monkeypatch.chdir(tmp_path)
    found, output = invoke(*options.split())
    assert (found, bool(re.search(cause, output))) == (status, True), output


def test_a_server_that_does_not_start_is_quoted(tmp_path):
    with (
        pytest.raises(ValueError, match=r"did not start: .*absent"),
        target.started(tmp_path / "absent", None, print),
    ):
        pass
