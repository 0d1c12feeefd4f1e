import random

import pytest

from extender.kube.selectors import matches
from extender.policy.namespace_policy import NamespacePolicy
from extender.policy.protection_index import ProtectionIndex
from extender.policy.rule_index import RuleIndex
from tests import build
from tests.build import NOW, expression, namespace, node, pod


@pytest.mark.parametrize("seed", range(5))
def test_selectors_match_together_as_they_do_one_by_one(seed):
    rng = random.Random(seed)

    def requirement():
        operator = rng.choice(["In", "NotIn", "Exists", "DoesNotExist"])
        values = rng.sample(["x", "y", ""], rng.randint(1, 2)) if "In" in operator else ()
        return expression(rng.choice("abc"), operator, *values)["matchExpressions"][0]

    protect = [
        {"podSelector": {"matchExpressions": [requirement() for _ in range(i % 4 + 1)]}} for i in range(90)
    ]
    rules = build.loaded(protect=protect).policy.preemption.protect
    index = RuleIndex(rules)
    for _ in range(100):
        labels = {key: rng.choice(["x", "y", "z", ""]) for key in rng.sample("abcd", rng.randint(0, 4))}
        record = build.record(pod("p", labels=labels))
        expected = [rule for rule in rules if matches(rule.pod_selector, record.labels)]
        assert list(index.each(index.selecting(record, None))) == expected


def test_pods_that_the_rules_cannot_tell_apart_are_judged_once(monkeypatch):
    pods = (
        pod(f"p{i}", "a", labels={"name": f"p{i}"}, annotations={"ip": str(i), "tier": str(i % 2)}, age=i)
        for i in range(500)
    )
    cluster, judged, usual = (
        build.cluster(node("a"), namespace("default"), *pods),
        [],
        NamespacePolicy.protections,
    )
    monkeypatch.setattr(NamespacePolicy, "protections", lambda *args: judged.append(1) or usual(*args))
    rule = {"namespaceSelector": {"matchLabels": {"on": "yes"}}, "minRuntime": "100s"}
    protect = [rule | {"annotations": {"tier": str(i), "ip": "*"}} for i in range(1, 1001)]
    index = ProtectionIndex(cluster, build.loaded(protect=protect).policy)

    def protected():
        return int((index.protection(cluster.pods.on_nodes(cluster.nodes.all_rows())[0], NOW) >= 0).sum())

    assert (protected(), len(judged)) == (0, 2)
    cluster.put(build.record(namespace("default", {"unrelated": "edit"})))
    assert (protected(), len(judged)) == (0, 2)
    monkeypatch.setattr(ProtectionIndex, "_classify", None)
    cluster.put(build.record(namespace("default", on="yes")))
    assert (protected(), len(judged)) == (50, 4)
