import pytest

from extender.model.affinity_filter import MESSAGES, Verdict
from tests import build
from tests.build import ZONE, expression, namespace, node, pod, term
from tests.reference.affinity import AFFINITY, ANTI_AFFINITY, EXISTING
from tests.scene import filtered

# a and b share a zone; d is in none.
NODES = [node("a", zone="east"), node("b", zone="east"), node("c", zone="west"), node("d")]
NAMESPACES = [namespace("default"), namespace("red", team="x")]
WEB, DB = {"app": "web"}, {"app": "db"}
FAST = term(labelSelector={"matchLabels": {"disk": "fast"}})

# Other pods, the incoming pod, and the nodes that pass.
CASES = {
    "no terms": ([pod("db", "a")], {}, "abcd"),
    "affinity by zone": ([pod("db", "a", labels=DB)], {"near": [term("db", ZONE)]}, "ab"),
    "two pods cannot share the affinity terms": (
        [pod("db", "a", labels=DB), pod("fast", "a", labels={"disk": "fast"})],
        {"near": [term("db"), FAST]},
        "",
    ),
    "one pod meets all affinity terms": (
        [pod("db", "a", labels=DB | {"disk": "fast"})],
        {"near": [term("db"), FAST]},
        "a",
    ),
    "any one anti-affinity term blocks": (
        [pod("db", "a", labels=DB), pod("fast", "c", labels={"disk": "fast"})],
        {"apart": [term("db"), FAST]},
        "bd",
    ),
    "a running pod's anti-affinity counts": (
        [pod("db", "a", apart=[term("web", ZONE)])],
        {"labels": WEB},
        "cd",
    ),
    "a running pod's affinity does not": ([pod("db", "a", near=[term("web")])], {"labels": WEB}, "abcd"),
    "the first pod may go wherever the key is": ([], {"labels": WEB, "near": [term("web", ZONE)]}, "abc"),
    "only if it matches itself": ([], {"labels": DB, "near": [term("web", ZONE)]}, ""),
    "a pod in no domain is not the first": (
        [pod("w", "d", labels=WEB)],
        {"labels": WEB, "near": [term("web", ZONE)]},
        "abc",
    ),
    "a null selector matches nothing": ([pod("db", "a")], {"apart": [term(labelSelector=None)]}, "abcd"),
    "an empty selector matches everything": ([pod("db", "a")], {"apart": [term(labelSelector={})]}, "bcd"),
    "terms keep to their own namespace": (
        [pod("db", "a", labels=DB, namespace="red")],
        {"apart": [term("db")]},
        "abcd",
    ),
    "an empty namespace selector is all of them": (
        [pod("db", "a", labels=DB, namespace="red")],
        {"apart": [term("db", namespaceSelector={})]},
        "bcd",
    ),
    "a negative namespace selector still excludes": (
        [pod("db", "a", labels=DB, namespace="red"), pod("db2", "b", labels=DB)],
        {"apart": [term("db", namespaceSelector=expression("team", "DoesNotExist"))]},
        "acd",
    ),
    "labels are case-sensitive": ([pod("db", "a", labels={"app": "DB"})], {"apart": [term("db")]}, "abcd"),
    "a terminating pod counts": ([pod("db", "a", labels=DB, due=5)], {"apart": [term("db")]}, "bcd"),
    "a finished pod does not": (
        [pod("db", "a", labels=DB, status={"phase": "Failed"})],
        {"apart": [term("db")]},
        "abcd",
    ),
    "a nominated pod blocks its own node only": (
        [pod("db", labels=DB, nominated="a")],
        {"apart": [term("db", ZONE)]},
        "bcd",
    ),
    "unless its priority is lower": (
        [pod("db", labels=DB, nominated="a")],
        {"apart": [term("db")], "priority": 1},
        "abcd",
    ),
    "or it is the pod itself": (
        [pod("new", labels=DB, nominated="a")],
        {"labels": DB, "apart": [term("db")]},
        "abcd",
    ),
    "a nominated pod cannot meet affinity": (
        [pod("db", labels=DB, nominated="a")],
        {"near": [term("db")]},
        "",
    ),
    "a nominated pod's own terms count": (
        [pod("db", nominated="a", apart=[term("web")])],
        {"labels": WEB, "apart": [term("other")]},
        "bcd",
    ),
    "except where InterPodAffinity skips the pod": (
        [pod("db", nominated="a", apart=[term("web")])],
        {"labels": WEB},
        "abcd",
    ),
}


def run(others, names="abcd", **incoming):
    cluster = build.cluster(*NODES, *NAMESPACES, *others)
    return filtered(cluster, pod("new", **incoming), list(names))


@pytest.mark.parametrize(("others", "incoming", "feasible"), CASES.values(), ids=CASES)
def test_feasible_nodes(others, incoming, feasible):
    assert run(others, **incoming).feasible == list(feasible)


def test_only_anti_affinity_is_curable_by_eviction():
    others = [pod("db", "a", labels=DB), pod("loner", "b", apart=[term("web")])]
    assert run(others, "abcz", labels=WEB, near=[term("db", ZONE)], apart=[term("db")]) == (
        [],
        {"a": ANTI_AFFINITY, "b": EXISTING},
        {"c": AFFINITY, "z": MESSAGES[Verdict.UNKNOWN_NODE]},
    )
