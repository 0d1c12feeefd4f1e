"""What users stored with each release opens whole. tests/e2e/test_released.py has what needs Kubernetes."""

import csv
import json
import re
import shutil
import sys
import tomllib

import pytest
import yaml
from pydantic.alias_generators import to_snake
from typer.testing import CliRunner

from extender.cli import app
from extender.kube.selectors import having, requirement
from extender.policy.file import parse
from tests.released.stored import FOLDER, NAMES, each_file

SECONDS = {"90s": 90, "5m": 300, "10m": 600, "30m": 1800, "1h30m": 5400}


def reprieve(*arguments):
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def explain(*arguments):
    return json.loads(reprieve("explain", "-o", "json", *arguments))


def assert_holds(read, written, key=""):
    """Check that a part of a policy has each value that its file gives."""
    if key.endswith("Selector"):
        expressions = [
            requirement(each["key"], each["operator"], tuple(each.get("values", ())))
            for each in written.get("matchExpressions", ())
        ]
        assert set(read) == {*having(written.get("matchLabels", {}).items()), *expressions}
    elif key in ("minRuntime", "reserveAfter"):
        assert read == SECONDS[written]
    elif isinstance(written, dict):
        for name, value in written.items():
            assert_holds(read[name] if isinstance(read, dict) else getattr(read, to_snake(name)), value, name)
    elif isinstance(written, list):
        for item, value in zip(read, written, strict=True):
            assert_holds(item, value, key)
    else:
        assert str(read) == str(written), key


@each_file("policies/*.yaml")
def test_a_policy_opens_whole(file):
    assert_holds(parse(file.read_bytes()).policy, yaml.safe_load(file.read_text()))


@each_file("policies/empty.yaml")
def test_a_key_that_a_policy_leaves_out_means_what_it_did(file):
    preemption = {
        "mode": "enforce",
        "cost": {"name": "default"},
        "overridePriority": 2_000_000_000,
        "protectedNamespaces": ["kube-*", "openshift-*"],
        "reserveAfter": "5m",
        "trustedNamespaces": [],
        "gangKeys": [],
        "ignoreBudgets": [],
        "protect": [],
    }
    defaults = {"preemption": preemption, "scoring": [{"name": "affinity", "weight": 1}]}
    assert_holds(parse(file.read_bytes()).policy, defaults)


@pytest.fixture
def installed(file, tmp_path, monkeypatch):
    """A copy of the folder of plugins, with its package installed."""
    folder = shutil.copytree(file.parent, tmp_path / "plugins")
    project = tomllib.loads((folder / "pyproject.toml").read_text())["project"]
    info = folder / "example-1.dist-info"
    info.mkdir()
    (info / "METADATA").write_text(f"Name: {project['name']}\nVersion: 1\n")
    [(group, points)] = project["entry-points"].items()
    (info / "entry_points.txt").write_text("\n".join([f"[{group}]", *map("=".join, points.items())]))
    monkeypatch.syspath_prepend(folder)
    sys.modules.pop("cheapest_node", None)  # today's example has the same name
    yield folder
    sys.modules.pop("cheapest_node", None)


@each_file("plugins/*.yaml")
def test_plugins_score_and_choose_victims_in_a_snapshot(file, installed):
    options = "--snapshot", file.parents[1] / "cluster.yaml", "--policy", installed / file.name
    policy = parse(file.read_bytes()).policy
    placing = explain("shop/light", *options)
    best = placing["feasible"][0]
    assert (best["node"], list(best["scores"])) == ("cheap", [each.name for each in policy.scoring])
    preempting = explain("shop/urgent", *options)
    assert preempting["preemption"]["cost"] == policy.preemption.cost.name
    assert [note for note in placing["notes"] + preempting["notes"] if note.startswith("Left out")] == []


@each_file("pods.csv")
def test_a_trace_opens_whole(file, tmp_path):
    outcomes = tmp_path / "outcomes.csv"
    trace = "--nodes", file.with_name("nodes.csv"), "--pods", file
    reprieve("simulate", *trace, "--timestamps", "--compare", "bin-pack", "--outcomes", outcomes)
    pods = csv.DictReader(file.read_text().splitlines())
    rows = csv.DictReader(outcomes.read_text().splitlines())
    assert [(each["name"], each["arrived"], each["ended"]) for each in rows] == [
        (each["name"], each["creation_time"], each["deletion_time"]) for each in pods
    ]


@each_file("saved/recording.gz")
def test_a_recording_replays_with_the_same_answers(file):
    assert re.search(r"^0 of [1-9]\d* answers differ", reprieve("loadtest", "--replay", file), re.MULTILINE)


def logged_decisions(file):
    """As docs/explain.md tells a program to find them."""
    text = file.read_text()
    if text.startswith("{"):
        return [
            each["decision"] for each in map(json.loads, text.splitlines()) if each["message"] == "preempt"
        ]
    return list(map(json.loads, re.findall(r" preempt (\{.*)", text)))


@each_file("saved/*.json.log", "saved/*.text.log")
def test_a_log_of_decisions_opens_whole(file):
    decisions = logged_decisions(file)
    by_victim = {}
    for each in decisions:
        for victim in (each["stock"] if each["mode"] == "shadow" else each)["victims"]:
            by_victim.setdefault(victim["pod"], []).append(each)
    assert by_victim
    for pod, records in by_victim.items():
        found = explain("--evicted", pod, "--log", file)
        assert (found["searched"]["decisions"], found["searched"]["damagedLines"]) == (len(decisions), 0)
        assert found["evictedBy"] == records


def test_a_decision_opens_with_any_released_value(tmp_path):
    decision = logged_decisions(FOLDER / "69ae1a6/saved/enforce.json.log")[0]
    changed = [decision | {key: value} for key, values in NAMES["values"].items() for value in values]
    log = tmp_path / "log"
    log.write_text("\n".join(json.dumps({"message": "preempt", "decision": each}) for each in changed))
    searched = explain("--evicted", "any", "--log", log)["searched"]
    assert (searched["decisions"], searched["damagedLines"]) == (len(changed), 0)


def test_a_log_gives_back_its_decision_and_its_eviction():
    log = FOLDER / "921529d/saved/shadow.log"
    decision, eviction = map(json.loads, log.read_text().splitlines())
    found = explain("--evicted", "games/game-b", "--log", log)
    assert (found["evictedBy"], found["evictions"]) == ([decision["decision"]], [eviction["eviction"]])
    assert "Loses 30m0s of work (2 core-hours" in reprieve(
        "explain", "--evicted", "games/game-b", "--log", log
    )


def test_a_logs_losses_are_summed():
    stock = explain("--shadow", "--log", FOLDER / "921529d/saved/shadow.log")["stock"]
    assert (stock["pods"], stock["coreHoursLost"], stock["gpuHoursLost"]) == (1, 2, 0.5)


@each_file("saved/*.yaml")
def test_a_scheduler_config_can_be_merged_into(file):
    [before] = yaml.safe_load(file.read_text())["extenders"]
    [after] = yaml.safe_load(reprieve("scheduler-config", "--merge", file))["extenders"]
    assert (after.keys(), after["urlPrefix"]) == (before.keys(), before["urlPrefix"])
