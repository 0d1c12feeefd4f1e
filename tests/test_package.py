"""What pyproject.toml says is true of the source, and of the files that deploy it."""

import re
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
import yaml

from extender.tools import extras
from tests.build import DEPLOY

ROOT = DEPLOY.parent
PYPROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())
PROJECT = PYPROJECT["project"]


def check(program, *arguments):
    command = [Path(sys.executable).with_name(program), *arguments]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def names(requirements):
    return {re.match(r"[\w.-]+", each)[0] for each in requirements}


def test_no_import_breaks_the_layers():
    check("lint-imports", "--no-cache")


def test_the_source_imports_each_declared_package_and_no_other():
    check("deptry", "--no-ansi", *PYPROJECT["tool"]["hatch"]["build"]["targets"]["wheel"]["packages"])


def test_the_packages_that_the_project_is_built_on_are_declared():
    """The test above shows that the source imports them, and this file imports pytest."""
    assert {"aiohttp", "kubernetes-asyncio", "numba", "orjson"} <= names(PROJECT["dependencies"])
    assert "locust" in names(PROJECT["optional-dependencies"]["loadtest"])
    assert "pytest" in names(PROJECT["optional-dependencies"]["dev"])


def test_the_list_of_each_extras_modules_is_whole():
    declared = PROJECT["optional-dependencies"]
    tools = {name.partition(".")[0] for name in names(declared["tools"])}
    loadtest = tools | (names(declared["loadtest"]) - {PROJECT["name"]})
    assert {extra: set(each) for extra, each in extras.MODULES.items()} == {
        "tools": tools,
        "loadtest": loadtest,
    }


def test_the_chart_has_the_packages_version():
    chart = yaml.safe_load((DEPLOY / "chart/Chart.yaml").read_text())
    assert chart["version"] == chart["appVersion"] == PROJECT["version"]


@pytest.mark.parametrize("file", ["Dockerfile", "kubeadm/kube-scheduler-reprieve.yaml"])
def test_the_images_tag_is_the_packages_version(file):
    assert re.findall(r"REGISTRY/kube-reprieve:(\S+)", (DEPLOY / file).read_text()) == [PROJECT["version"]]
