"""Each command's --help, as it is shown at 80 columns."""

import re
import shlex

import pytest
import typer
from typer.testing import CliRunner

from extender.cli import app
from extender.kube.pod import DEFAULT_SCHEDULER
from extender.tools.scheduler_config.merge import Profile

TOP = typer.main.get_command(app)
PYTHON_TYPE = re.compile(r"<[^>]*>|\b(TEXT|INTEGER|FLOAT|BOOLEAN|PATH|RANGE)\b")

each_command = pytest.mark.parametrize("name", ["", *TOP.commands])


def help_of(name):
    result = CliRunner().invoke(app, [*name.split(), "--help"], prog_name="reprieve", env={"COLUMNS": "80"})
    assert result.exit_code == 0
    return result.output


def example_of(name):
    """Its arguments, without a shell's redirection."""
    [line] = re.findall(r"Example.*:\n +reprieve (.*)", help_of(name))
    return shlex.split(line.partition(" > ")[0])


@each_command
def test_help_fits_and_shows_no_python_type(name):
    text = re.sub(r"\d+<=x<=\d+|Example(?s:.*)", "", help_of(name))
    assert not PYTHON_TYPE.search(text)
    assert not re.search(r"\w\.\.\.$", text, re.MULTILINE), "a summary is cut short"
    assert max(map(len, help_of(name).splitlines())) <= 80


@each_command
def test_each_option_has_help_and_a_metavar(name):
    for each in (TOP.commands[name] if name else TOP).params:
        if each.param_type_name == "option":
            assert each.help, each.name
            assert each.is_flag or each.metavar, each.name


@each_command
def test_the_example_parses(name):
    command, *arguments = example_of(name)
    assert name in ("", command)
    TOP.commands[command].make_context(command, arguments)


@pytest.mark.parametrize("name", ["scheduler-config", "explain", "plugins", "simulate"])
def test_an_example_that_needs_only_the_repository_runs(name, monkeypatch, pytestconfig):
    monkeypatch.chdir(pytestconfig.rootpath)
    result = CliRunner().invoke(app, example_of(name))
    assert result.exit_code == 0, result.output


def test_scheduler_config_repeats_the_profiles_and_the_default_name_correctly():
    """The command cannot import them before it runs."""
    options = {each.name: each for each in TOP.commands["scheduler-config"].params}
    assert DEFAULT_SCHEDULER in options["scheduler_name"].help
    for profile in Profile:
        assert profile in options["profile"].help
        assert CliRunner().invoke(app, ["scheduler-config", "--profile", profile]).exit_code == 0
