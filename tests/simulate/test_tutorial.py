import subprocess
import sys

from typer.testing import CliRunner

from extender.cli import app
from tests import tutorial


def test_its_commands_print_what_it_shows_and_its_scorer_wins(tmp_path, monkeypatch):
    tutorial.save_files(tmp_path)
    monkeypatch.chdir(tmp_path)
    commands = "".join(tutorial.blocks("sh")[:-1]).splitlines()  # the last block needs a cluster
    results = [CliRunner().invoke(app, command.removeprefix("reprieve ")) for command in commands]
    assert [(result.exit_code, result.stderr) for result in results] == [(0, "")] * 4

    tables = [result.stdout.partition("\n\n")[0] for result in results[:2]]
    assert [table.split() for table in tables] == [block.split() for block in tutorial.blocks("text")]
    gpus = {row[0]: float(row[3]) for table in tables for row in map(str.split, table.splitlines()[3:])}
    assert gpus.pop("keep_cores.py") > max(gpus["least-allocated"], gpus["bin-pack"])
    assert "keep_cores.py" in (tmp_path / "report.html").read_text()


def test_its_notebook_runs_and_prints_what_it_shows(tmp_path):
    tutorial.save_files(tmp_path)
    cells = "\n".join(tutorial.blocks("python")[1:])  # the first is part one's file
    script = f"{cells}\nassert len(axes.lines) == 5"
    printed = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True)
    assert printed.split() == "".join(tutorial.blocks("output")).split()
    assert 'alt="Paired differences: Completion mean"' in (tmp_path / "queues.html").read_text()
    assert (tmp_path / "sweep.png").read_bytes().startswith(b"\x89PNG")
