"""Every name that a release's user docs showed is still there."""

import inspect
import json
import pkgutil

import pytest
import typer
from prometheus_client.parser import text_string_to_metric_families
from typer.testing import CliRunner

from extender.cli import app
from extender.sources.snapshot import sample_pods
from loadtests.rig.processes import loopback_session
from loadtests.rig.reprieve import serve
from tests.released.stored import NAMES

OFFER = {"node-1": {"Pods": [{"UID": "uid-archiver"}]}}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """It has made one decision."""
    with serve(tmp_path_factory.mktemp("released") / "log", "--sample") as extender:
        extender.call("preempt", Pod=sample_pods()["checkout"], NodeNameToMetaVictims=OFFER)
        yield extender


@pytest.mark.parametrize("name", NAMES["commands"])
def test_a_command_keeps_its_flags(name):
    command = typer.main.get_command(app).commands[name]
    assert set(NAMES["commands"][name]) <= {flag for each in command.params for flag in each.opts}


def test_each_route_answers(server):
    body = {"Pod": sample_pods()["web-3"], "NodeNames": ["node-1"]}
    with loopback_session() as http:
        for method, routes in NAMES["routes"].items():
            for route in routes:
                assert http.request(method, server.url + route, json=body, timeout=30).ok, route


def test_each_metric_keeps_its_name_and_labels(server):
    with loopback_session() as http:
        text = http.get(f"{server.url}/metrics", timeout=30).text
    families = {each.name: each for each in text_string_to_metric_families(text)}
    for name, labels in NAMES["metrics"].items():
        assert f"# TYPE {name} " in text
        for sample in families[name.removesuffix("_total")].samples:
            assert sample.labels.keys() - {"le"} == set(labels), name


def test_a_decision_keeps_its_keys(server):
    decision = server.decisions()[0]
    victim = decision["victims"][0]
    records = {"decision": decision, "victim": victim, "loss": victim["loss"]}
    for record, keys in NAMES["records"].items():
        assert set(keys) <= records[record].keys()


def test_each_built_in_plugin_keeps_its_arguments():
    listed = json.loads(CliRunner().invoke(app, ["plugins", "-o", "json"]).stdout)["plugins"]
    arguments = {plugin["name"]: {each["name"] for each in plugin["arguments"]} for plugin in listed}
    for name, expected in NAMES["plugins"].items():
        assert set(expected) <= arguments[name]


@pytest.mark.parametrize("module", NAMES["python"])
def test_a_module_keeps_its_names_and_their_parameters(module):
    for name, expected in NAMES["python"][module].items():
        found = pkgutil.resolve_name(f"{module}:{name}")
        if expected:
            assert [each for each in inspect.signature(found).parameters if each in expected] == expected, (
                name
            )
