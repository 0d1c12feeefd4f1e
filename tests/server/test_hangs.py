"""Plugins that never return, in a real process."""

import re
import signal
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
import requests

from extender.policy.plugins.hangs import EXIT_AFTER
from extender.sources.snapshot import sample_pods
from loadtests.rig.processes import wait_for
from tests import build
from tests.build import pod
from tests.server.capped import capped, healthy

NAMES = ["node-1", "node-2"]
ABOVE = """import pathlib, threading
@numba.njit("float64(float64)")
def spin(x):
    while x > 0:
        x = x % 7 + 1
    return x
def retry():
    while True:
        try:
            threading.Event().wait()
        except Exception:
            pass
"""


@pytest.fixture
def start(tmp_path, policy_file):
    def start(hang, kind="scorer", when="view.pod.name == 'bad'"):
        body = f"if {when}: pathlib.Path({str(tmp_path / 'hanging')!r}).touch(); {hang}"
        build.plugin(tmp_path / "mine.py", f"{body}\n    return np.arange(len(view))", kind, above=ABOVE)
        mine = {"name": "mine.py"}
        policy_file.write_text(build.policy([mine]) if kind == "scorer" else build.policy(cost=mine))
        return capped(tmp_path / "log", "--sample", "--policy", policy_file, XDG_STATE_HOME=str(tmp_path))

    return start


def scores(extender, name):
    return [each["Score"] for each in extender.call("prioritize", Pod=pod(name), NodeNames=NAMES)]


def is_named(tmp_path, kind="scorer"):
    return wait_for(
        lambda: f"{kind} mine.py hung, and is set aside" in (tmp_path / "log").read_text(), "the log"
    )


def test_python_code_is_interrupted_and_stays_aside_until_it_is_edited(start, tmp_path):
    with start("retry()") as extender, healthy(extender):
        assert [scores(extender, name) for name in ("good", "bad", "good")] == [[0, 10], [0, 0], [0, 0]]
        assert is_named(tmp_path)
        assert extender.metric("reprieve_plugin_errors_total", plugin="mine.py") == 2
    (tmp_path / "hanging").unlink()
    with start("retry()") as extender:
        assert (scores(extender, "bad"), (tmp_path / "hanging").exists()) == ([0, 0], False)
        build.plugin(tmp_path / "mine.py", "return np.arange(len(view))")
        wait_for(lambda: scores(extender, "bad") == [0, 10], "the edit")


def test_the_default_cost_stands_in_and_sigterm_is_heard(start, tmp_path):
    offer = {"node-1": {"Pods": [{"UID": "uid-archiver"}]}}
    with (
        start("retry()", "cost", "view.preemptor.name == 'checkout'") as extender,
        ThreadPoolExecutor() as pool,
    ):
        call = pool.submit(
            extender.call, "preempt", Pod=sample_pods()["checkout"], NodeNameToMetaVictims=offer
        )
        wait_for((tmp_path / "hanging").exists, "the hang")
        extender.process.send_signal(signal.SIGTERM)
        assert len(call.result()["NodeNameToMetaVictims"]["node-1"]["Pods"]) == 4
        assert (extender.process.wait(60), is_named(tmp_path, "cost")) == (0, True)


def test_compiled_code_ends_the_process_and_does_not_hang_the_next(start, tmp_path):
    with start("spin(1.0)") as extender:
        with pytest.raises(requests.ConnectionError):
            scores(extender, "bad")
        assert extender.process.wait(60) == 1
    with start("spin(1.0)") as extender, healthy(extender):
        assert (scores(extender, "bad"), is_named(tmp_path)) == ([0, 0], True)
    [mark] = (tmp_path / "kube-reprieve/hung").iterdir()
    assert "mine.py" in mark.read_text()


def test_nor_does_it_if_it_hangs_in_the_warm_up(start, tmp_path):
    with pytest.raises(RuntimeError, match="exited"), start("spin(1.0)", when="True"):
        pass
    with start("spin(1.0)", when="True") as extender:
        assert (scores(extender, "good"), is_named(tmp_path)) == ([0, 0], True)


def test_a_slow_compile_is_no_hang_and_a_replaced_plugin_leaves_no_file(start, tmp_path):
    hold = "lock = numba.core.compiler_lock.global_compiler_lock; held = threading.Event()"
    slow = "lambda: (lock.acquire(), held.set(), threading.Event().wait(4), lock.release())"
    hang = f"{hold}; threading.Thread(target={slow}).start(); held.wait(); numba.njit(lambda: 1)()"
    with start(hang) as extender:
        assert scores(extender, "bad") == [0, 10]
        (tmp_path / "policy.yaml").write_text(build.policy())
        wait_for(lambda: not list((tmp_path / "kube-reprieve/hung").iterdir()), "the file to go")


def test_a_warm_up_that_was_given_up_does_not_end_the_process_later(start, tmp_path):
    with start("pass") as extender:
        build.plugin(
            tmp_path / "mine.py", f"pathlib.Path({str(tmp_path / 'stuck')!r}).touch(); retry()", above=ABOVE
        )
        wait_for((tmp_path / "stuck").exists, "the hang")
        (tmp_path / "policy.yaml").write_text(build.policy())
        wait_for(lambda: "scorers: affinity" in (tmp_path / "log").read_text(), "the next edit")
        extender.process.send_signal(signal.SIGSTOP)
        time.sleep(EXIT_AFTER + 1)
        extender.process.send_signal(signal.SIGCONT)
        assert scores(extender, "good") == [0, 0]


@pytest.mark.parametrize(
    ("code", "cause"),
    [
        ("import re; re.match('(a+)+$', 'a' * 64 + 'b')", "kept the GIL"),
        ("import os; os.abort()", "ended its process"),
    ],
)
def test_an_import_that_would_stop_the_server_leaves_the_last_good_policy(start, tmp_path, code, cause):
    with start("pass") as extender:
        with healthy(extender):
            build.plugin(tmp_path / "mine.py", "return -np.arange(len(view))", above=code)
            wait_for(lambda: extender.metric("reprieve_policy_reload_errors_total"), "the refusal")
            assert scores(extender, "good") == [0, 10]
        assert re.search(rf"mine\.py, line \d+: importing it {cause}", (tmp_path / "log").read_text())

        build.plugin(tmp_path / "mine.py", "return -np.arange(len(view))")
        wait_for(lambda: scores(extender, "good") == [10, 0], "the mended plugin")


def test_sigterm_is_heard_during_such_an_import(start, tmp_path):
    with start("pass") as extender:
        above = f"import pathlib, re; pathlib.Path({str(tmp_path / 'importing')!r}).touch(); "
        build.plugin(tmp_path / "mine.py", "pass", above=above + "re.match('(a+)+$', 'a' * 64 + 'b')")
        wait_for((tmp_path / "importing").exists, "the import")
        extender.process.send_signal(signal.SIGTERM)
        assert extender.process.wait(30) == 0
