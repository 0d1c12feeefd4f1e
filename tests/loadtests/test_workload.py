import json
import random
from collections import Counter

import pytest

from loadtests.bench import report
from loadtests.bench.figure import Figure
from loadtests.calls import Calls, sample_size
from loadtests.objects import PREFERRED, REQUIRED, uid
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


def test_the_checks_refuse_wrong_replies():
    workload = Workload(60, 1200)
    calls, (strict, _, shy, *_) = Calls(workload), workload.apps
    names = calls.sample(random.Random(0), 60)
    assert not calls.filter(strict, {}, names).is_right({"NodeNames": names, "FailedNodes": {}, "Error": ""})
    assert not calls.prioritize(shy, {}, names).is_right([{"Host": name, "Score": 0} for name in names])

    def is_right(host, victims):
        pods = [{"UID": uid(pod.name)} for pod in victims]
        return calls.preempt(names[:1]).is_right({"NodeNameToMetaVictims": {host: {"Pods": pods}}})

    here, there = map(workload.stock_victims, names[:2])
    replies = [(names[0], here), (names[0], here[1:]), (names[0], here + there), (names[1], there)]
    assert [is_right(*reply) for reply in replies] == [True, False, False, False]


@pytest.mark.parametrize(
    ("ours", "baseline", "target", "ending"),
    [
        (8, 2, {"least": 4}, "4.00 | ≥ 4 met |"),
        (7, 2, {"least": 4}, "3.50 | ≥ 4 **missed** |"),
        (1, 0, {"most": 0}, " | ≤ 0 **missed** |"),
        (1, 4, {}, "0.25 |  |"),
    ],
)
def test_a_figure_is_reported_against_its_target(tmp_path, ours, baseline, target, ending):
    figures = [
        Figure("Group", "charted", "s", 1, 1, "it", most=1),
        Figure("Group", "name", "s", ours, baseline, "it", **target),
    ]
    report.write(figures, tmp_path)
    assert (tmp_path / "bench.md").read_text().endswith(f"{ending}\n")
    assert json.loads((tmp_path / "bench.json").read_text())["figures"][1]["ours"] == ours
    assert (tmp_path / "bench.png").read_bytes().startswith(b"\x89PNG")
