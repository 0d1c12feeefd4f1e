"""The work of matching grows with the matches, and not with the selectors times the pods."""

import pytest

from extender.cache import budgets
from extender.cache.selectors import SelectorIndex
from extender.kube.selectors import having
from tests import build
from tests.build import node, pod


@pytest.mark.parametrize("order", [list, reversed])
def test_a_label_that_all_selectors_have_does_not_make_them_all_candidates(order):
    def labels(i):
        return tuple(order([("managed-by", "Helm"), ("instance", f"app-{i}")]))

    index = SelectorIndex()
    for i in range(100):
        index.add(i, "default", having(labels(i)))
    assert 7 in (found := list(index.candidates("default", labels(7))))
    assert len(found) <= 2
    for i in range(100):
        index.remove(i)
    assert list(index.candidates("default", labels(7))) == []


def counted(monkeypatch, module, name):
    calls, function = [], getattr(module, name)
    monkeypatch.setattr(module, name, lambda *args: calls.append(args) or function(*args))
    return calls


def test_a_new_budget_does_not_match_the_others_again(monkeypatch):
    cluster = build.cluster(node("a"), pod("p", "a", labels={"app": "db"}))
    calls = counted(monkeypatch, budgets, "matches")
    for i in range(50):
        cluster.put(build.record(build.pdb(f"b{i}", {"matchLabels": {"app": "db"}}, 1)))
    assert len(calls) <= 50
    start, stop, _ = cluster.budgets.of_pods([cluster.pods.rows["p"]])
    assert (stop - start).tolist() == [budgets.MAX_OVERLAP + 1]
