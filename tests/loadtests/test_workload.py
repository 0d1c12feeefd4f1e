import json
import re
from collections import Counter

import pytest

from extender.tools.loadtest.plan import sample_size
from loadtests.bench import report
from loadtests.bench.figure import Figure
from loadtests.objects import PREFERRED, REQUIRED, ZONE
from loadtests.workload import Workload


def test_a_seed_always_gives_the_same_cluster():
    first, again, other = (list(Workload(7, 50, seed).everything()) for seed in (1, 1, 2))
    assert first == again != other


def test_its_shape():
    workload = Workload(200, 6000)
    assert Counter(app.anti_affinity for app in workload.apps) == {REQUIRED: 24, PREFERRED: 36, "": 60}
    assert {len(app.hosts) for app in workload.apps} == {50}
    assert {len(pods) for pods in workload.on_node.values()} == {30}
    assert not any(workload.makes_room(name, []) for name in workload.names)
    assert [sample_size(nodes) for nodes in (60, 400, 5000, 9000)] == [60, 188, 500, 450]


def test_the_realistic_one():
    workload = Workload(700, 3000, realistic=True)
    objects = list(workload.everything())
    tainted = [each for each in objects if each["kind"] == "Node" and each["spec"]]
    assert (len(tainted), len({each["metadata"]["labels"][ZONE] for each in tainted})) == (14, 5)
    preferring = Counter(app.anti_affinity for app in workload.apps if app.prefers_spot)
    assert (preferring.total(), len(preferring)) == (12, 3)
    owners = {each["metadata"]["ownerReferences"][0]["uid"] for each in objects if each["kind"] == "Pod"}
    assert owners == {each["metadata"]["uid"] for each in objects if each["kind"] == "ReplicaSet"}


def test_the_spread_of_runs_is_shown():
    figure = Figure.of_runs("Group", "name", "pods/s", [9, 7, 8], [2, 1, 4], "it")
    assert "| 8 [7 to 9] pods/s | 2 [1 to 4] (it) | 4.00  |" in report.markdown([figure])


@pytest.mark.parametrize(
    ("ours", "baseline", "target", "ending"),
    [
        (8, 2, {"least": 4}, "4.00 | ≥ 4 met |"),
        (7, 2, {"least": 4}, "3.50 | ≥ 4 **missed** |"),
        (1, 0, {"most": 0}, " | ≤ 0 **missed** |"),
        (1, 4, {}, "0.25 | |"),
    ],
)
def test_a_figure_is_reported_against_its_target(tmp_path, ours, baseline, target, ending):
    figures = [
        Figure("Group", "charted", "s", 1, 1, "it", most=1),
        Figure("Group", "name", "s", ours, baseline, "it", **target),
    ]
    report.write(figures, tmp_path)
    assert re.sub(" +", " ", (tmp_path / "bench.md").read_text()).endswith(f"{ending}\n")
    assert json.loads((tmp_path / "bench.json").read_text())["figures"][1]["ours"] == ours
    assert (tmp_path / "bench.png").read_bytes().startswith(b"\x89PNG")
