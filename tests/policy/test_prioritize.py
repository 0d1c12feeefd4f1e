import pytest

from extender.policy.prioritize import prioritize
from tests import build
from tests.build import node, pod, term

WEB, DB = {"app": "web"}, {"app": "db"}

CASES = {
    "nothing to prefer": ([pod("db", "a")], [], [0, 0, 0]),
    "each matching pod counts": (
        [pod(f"db{i}", on, labels=DB) for i, on in enumerate("aaaab")],
        [(5, term("db"))],
        [10, 2, 0],
    ),
    "anti-affinity subtracts": ([pod("db", "a", labels=DB)], [(-1, term("db"))], [0, 10, 10]),
    "running pods' preferences count": (
        [pod("fan", "a", prefer=[(70, term("web"))]), pod("foe", "b", prefer=[(-30, term("web"))])],
        [],
        [10, 0, 3],
    ),
    "a running pod's required affinity weighs 1": (
        [pod("needs", "a", near=[term("web")]), pod("likes", "b", prefer=[(2, term("web"))])],
        [],
        [5, 10, 0],
    ),
    "equal terms both count": (
        [pod("twice", "a", prefer=[(1, term("web"))] * 2), pod("once", "b", prefer=[(1, term("web"))])],
        [],
        [10, 5, 0],
    ),
}


def scores(others, names="abc", *scorers, **incoming):
    cluster = build.cluster(*map(node, "abc"), *others)
    return prioritize(
        cluster, build.record(pod("new", labels=WEB, **incoming)), cluster.nodes.rows(names), *scorers
    ).tolist()


@pytest.mark.parametrize(("others", "prefer", "expected"), CASES.values(), ids=CASES)
def test_affinity_scores(others, prefer, expected):
    assert scores(others, prefer=prefer) == expected


def test_an_unknown_node_scores_nothing_and_does_not_shift_the_rest():
    others = [pod(f"db{i}", on, labels=DB) for i, on in enumerate("aab")]
    assert scores(others, "azb", prefer=[(1, term("db"))]) == [10, 0, 0]
    assert scores(others, "z") == [0]
