import json
import re
import signal
import socket
import subprocess

import pytest
import yaml
from typer.testing import CliRunner

from extender.cli import app
from loadtests.rig.reprieve import COMMAND, Extender
from tests import build


def config(*options):
    result = CliRunner().invoke(app, ["scheduler-config", *options])
    assert result.exit_code == 0, result.output
    return yaml.safe_load(result.stdout)


def test_guard_only_preempts_and_fails_closed():
    guard = config()
    assert guard["extenders"] == [
        {
            "urlPrefix": "http://127.0.0.1:8888",
            "preemptVerb": "preempt?nodes=all",
            "nodeCacheCapable": True,
            "ignorable": False,
            "httpTimeout": "5s",
        }
    ]
    preemption = {"name": "DefaultPreemption", "args": {"minCandidateNodesPercentage": 0}}
    assert guard["profiles"] == [{"schedulerName": "default-scheduler", "pluginConfig": [preemption]}]


def test_offload_replaces_the_plugin_and_fails_closed():
    offload = config("--profile", "offload")
    [extender], [profile] = offload["extenders"], offload["profiles"]
    assert (extender["filterVerb"], extender["prioritizeVerb"], extender["ignorable"]) == (
        "offload/filter?nodes=one&weight=2",
        "prioritize",
        False,
    )
    assert profile["plugins"] == {"multiPoint": {"disabled": [{"name": "InterPodAffinity"}]}}


def test_options_reach_the_config():
    score = config(
        *("--profile", "Score", "--url", "http://[::1]:9/", "--candidate-percentage", "20"),
        *("--scheduler-name", "no: #yaml", "--kubeconfig", "/etc/kubernetes/scheduler.conf"),
    )
    [extender], [profile] = score["extenders"], score["profiles"]
    assert (extender["urlPrefix"], extender["prioritizeVerb"], extender["weight"]) == (
        "http://[::1]:9",
        "prioritize",
        2,
    )
    assert set(profile["plugins"]) == {"preScore", "score"}
    assert profile["schedulerName"] == "no: #yaml"
    assert profile["pluginConfig"][0]["args"] == {"minCandidateNodesPercentage": 20}
    assert score["clientConnection"] == {"kubeconfig": "/etc/kubernetes/scheduler.conf"}


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("scheduler-config --url 127.0.0.1:8888", "expected a URL"),
        ("scheduler-config --url http://host:port", "expected a URL"),
        ("scheduler-config --url http://host/?a=b", "expected a URL"),
        ("serve --sample --listen 8888", "expected HOST:PORT"),
        ("serve --sample --listen 127.0.0.1:99999", "expected HOST:PORT"),
        ("serve --sample --listen :8888", "is not loopback"),
        ("serve --sample --snapshot s.json", "give only one"),
    ],
)
def test_bad_options_are_refused(arguments, cause):
    result = CliRunner().invoke(app, arguments.split())
    assert result.exit_code == 2
    assert cause in result.output


def failure_of(*arguments):
    result = subprocess.run([*COMMAND, "serve", *arguments], capture_output=True, text=True, timeout=120)
    assert result.returncode == 1
    assert "Traceback" not in result.stderr
    return result.stderr


def test_a_source_or_port_that_cannot_be_used_is_one_line(tmp_path):
    (tmp_path / "config").write_text("[]")
    assert "missing: No such file" in failure_of("--snapshot", str(tmp_path / "missing"))
    assert f"cannot use {tmp_path}/config: it is not a kubeconfig" in failure_of(
        "--kubeconfig", str(tmp_path / "config")
    )
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "cannot listen" in failure_of("--sample", "--listen", f"127.0.0.1:{taken.getsockname()[1]}")


def test_serve_answers_from_a_snapshot_and_stops_cleanly(tmp_path):
    (tmp_path / "snapshot").write_text(
        json.dumps({"items": [build.node("a"), build.pod("q", "a"), build.namespace("default")]})
    )
    command = [*COMMAND, "serve", "--snapshot", str(tmp_path / "snapshot"), "--listen", "127.0.0.1:0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            assert "using policy default" in process.stderr.readline()
            url, port = re.search(r"(http://127.0.0.1:(\d+))", process.stderr.readline()).groups()
            assert "ready, with 1 nodes" in process.stderr.readline()
            assert Extender(url).call("filter", Pod=build.pod("p"), NodeNames=["a"])["NodeNames"] == ["a"]
            for broken in (
                b"\x16\x03\x01 not HTTP\r\n\r\n",
                b"POST /filter HTTP/1.1\r\nHost: localhost\r\nTransfer-Encoding: chunked\r\n\r\nzz\r\n",
            ):
                with socket.create_connection(("127.0.0.1", int(port))) as connection:
                    connection.sendall(broken)
                    assert b" 500 " not in connection.recv(100)
        finally:
            process.send_signal(signal.SIGTERM)
        assert "Traceback" not in process.stderr.read()
        assert process.wait() == 0


def test_the_demo_shows_all_three_answers():
    result = CliRunner().invoke(app, ["demo"])
    assert result.exit_code == 0
    for answer in (
        "didn't match pod anti-affinity",
        "Pods evicted: 4",
        "Outages: 0",
        "Work lost: 6 core-hours",
        "Work lost: 0 core-hours",
        "archiver on node-1",
        "nobody",
    ):
        assert answer in result.output
    assert re.search(r"^node-\d +passes +10$", result.output, re.MULTILINE)
