"""`reprieve explain --evicted` and `--shadow`, from a real server and from its log."""

import json
import logging
import subprocess

import pytest
from typer.testing import CliRunner

from extender.cli import app
from extender.server.logs import Json
from loadtests.rig import reprieve
from loadtests.rig.processes import free_port, wait_for
from tests import build
from tests.build import node, offer, pod

GAMES = {"protect": [{"name": "games", "namespaces": ["games"]}]}
OBJECTS = [
    *map(node, "abcd"),
    *(pod(f"game-{name}", name, 4, namespace="games") for name in "acd"),
    pod("batch", "b", 4, 10),
]


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """It has made one decision while enforcing, and three in shadow mode."""
    folder = tmp_path_factory.mktemp("server")
    (folder / "snapshot").write_text(json.dumps({"items": OBJECTS}))
    (folder / "policy").write_text(build.policy(**GAMES))
    sources = ("--snapshot", str(folder / "snapshot"), "--policy", str(folder / "policy"))
    with reprieve.serve(folder / "log", *sources) as extender:

        def preempt(name, **victims):
            extender.call(
                "preempt", Pod=pod(name, cpu=4, priority=1000), NodeNameToMetaVictims=offer(**victims)
            )

        preempt("urgent", a=["game-a"], b=["batch"])
        (folder / "policy").write_text(build.policy(mode="shadow", **GAMES))
        wait_for(lambda: extender.metric("reprieve_policy_info", mode="shadow"), "shadow mode")
        for name in "ccd":
            preempt(f"for-{name}", **{name: [f"game-{name}"]})
        assert len(extender.decisions()) == 4
        yield extender.url, folder / "log"


def explain(*arguments, fails=False):
    result = CliRunner().invoke(app, ["explain", *map(str, arguments)], catch_exceptions=False)
    assert result.exit_code == fails, result.output
    return json.loads(result.stdout) if "json" in arguments else result.output


def test_why_a_pod_was_evicted(server):
    url, log = server
    text = explain("--evicted", "batch", "--url", url)
    assert text == explain("--evicted", "default/batch", "--log", log)
    assert "default/batch was named as a victim for default/urgent (priority 1000)." in text
    assert "on b, which is short of cpu 4:" in text
    assert "games/game-a   priority 0   spared by games" in text


def test_a_pod_that_was_spared_or_that_stock_took(server):
    url, _ = server
    spared = explain("--evicted", "game-a", "-n", "games", "--url", url)
    assert "No recorded decision evicted games/game-a." in spared
    assert "last for default/urgent" in spared
    assert "the stock scheduler's likely choice" in explain("--evicted", "games/game-d", "--url", url)


def test_shadow_differences_are_totalled_by_rule_and_count_each_pod_once(server):
    url, log = server
    totals = explain("--shadow", "--url", url, "-o", "json")
    assert totals == explain("--shadow", "--log", log, "-o", "json")
    assert (totals["searched"]["decisions"], totals["different"], totals["evictedInstead"]) == (3, 2, 0)
    assert totals["rules"] == [{"rule": "games", "pods": 2, "heldBack": 2}]
    assert "games   2             2" in explain("--shadow", "--url", url)


SAVED = {
    "kubectl's prefixes": lambda lines: "".join(
        f"[pod/s/reprieve] 2025-01-01T00:00:00Z {line}\n" for line in lines
    ),
    "CRLF and empty lines": lambda lines: "\r\n\r\n".join(lines),
    "newest first": lambda lines: "\n".join(reversed(lines)),
    "overlapping copies": lambda lines: "\n".join(lines * 2),
    "a container runtime's JSON": lambda lines: "\n".join(json.dumps({"log": f"{line}\n"}) for line in lines),
}


def reparsed(lines):
    return "\n".join(json.dumps(json.loads(line) | {"pod": "s"}, sort_keys=True) for line in lines)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("save", SAVED.values(), ids=SAVED)
def test_a_log_as_it_is_really_saved_reads_the_same(server, tmp_path, save, encoding):
    _, log = server
    (tmp_path / "saved").write_bytes(save(log.read_text().splitlines()).encode(encoding))
    for question in (["--shadow"], ["--evicted", "batch"]):
        assert explain(*question, "--log", tmp_path / "saved") == explain(*question, "--log", log)


@pytest.mark.parametrize("save", [*SAVED.values(), reparsed], ids=[*SAVED, "parsed by a shipper"])
def test_a_json_log_reads_the_same(server, tmp_path, save):
    url, log = server
    records = (
        logging.makeLogRecord({"levelname": "INFO", "msg": "", "decision": each})
        for each in reprieve.Extender(url).decisions()
    )
    (tmp_path / "saved").write_text(save([Json().format(each) for each in records]))
    for logs in ([], ["--log", log]):
        assert explain("--shadow", "--log", tmp_path / "saved", *logs) == explain("--shadow", "--log", log)


def test_a_log_can_be_piped_in(server):
    _, log = server
    command = [*reprieve.COMMAND, "explain", "--evicted", "pod/batch", "--log", "/dev/stdin"]
    assert subprocess.check_output(command, input=log.read_text(), text=True) == explain(
        "--evicted", "batch", "--log", log
    )


def test_a_damaged_line_is_counted_and_the_rest_are_used(server, tmp_path):
    _, log = server
    (tmp_path / "cut").write_text(log.read_text()[:-40])
    text = explain("--evicted", "batch", "--log", tmp_path / "cut")
    assert "was named as a victim" in text
    assert "Damaged lines left out: 1." in text


def test_no_record_is_an_error_and_not_an_answer(tmp_path):
    (tmp_path / "other").write_text("I0101 scheduler.go] started\n")
    assert "no decision can be read" in explain("--shadow", "--log", tmp_path / "other", fails=True)
    assert "missing: No such file" in explain("--shadow", "--log", tmp_path / "missing", fails=True)
    assert "cannot get decisions" in explain(
        "--shadow", "--url", f"http://127.0.0.1:{free_port()}", fails=True
    )
