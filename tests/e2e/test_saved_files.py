"""Each way to save a cluster with the real kubectl gives the answer of the documented one."""

import json
import subprocess

from typer.testing import CliRunner

from extender.cli import app
from extender.cli.options import SNAPSHOT_KINDS
from extender.kube.kinds import KINDS, POD_GROUPS
from loadtests.rig.binaries import tool
from tests.build import node, pod


def test_appended_lists_and_dumps_give_the_clean_files_answer(plane, tmp_path):
    plane.api.create(node("n1"), pod("batch", "n1", 4), pod("urgent", cpu=2, priority=1000))

    def kubectl(line):
        command = [tool("kubectl"), f"--kubeconfig={plane.kubeconfig('admin')}", "--cache-dir=cache"]
        return subprocess.check_output([*command, *line.split()], cwd=tmp_path)

    def answer(name):
        line = ["explain", "urgent", "--snapshot", str(tmp_path / name), "-o", "json"]
        found = json.loads(CliRunner().invoke(app, line, catch_exceptions=False).stdout)
        return found["failed"], [each["pod"] for each in found["preemption"]["victims"]]

    files = {"clean": kubectl(f"get {SNAPSHOT_KINDS} -A -o json")}
    for form in ("json", "yaml"):
        files[f"appended-{form}"] = kubectl(f"get pods -A -o {form}") + kubectl(f"get nodes -o {form}")
        files[f"dump-{form}"] = kubectl(f"cluster-info dump -A -o {form}")
        assert b"==== START logs" in files[f"dump-{form}"]
    for name, data in files.items():
        (tmp_path / name).write_bytes(data)
    kubectl("cluster-info dump -A --output-directory folder")

    expected = [{"node": "n1", "reasons": ["Insufficient cpu"]}], ["default/batch"]
    assert {name: answer(name) for name in [*files, "folder"]} == dict.fromkeys([*files, "folder"], expected)

    rows = [line.split() for line in kubectl("api-resources --no-headers").decode().splitlines()]
    saved = {row[-1] for row in rows if {row[0], *row[1].split(",")} & set(SNAPSHOT_KINDS.split(","))}
    assert saved == {*KINDS, "PriorityClass"} - POD_GROUPS  # which most clusters lack
