"""Nodes have 4 CPUs. The preemptor has priority 1000 and needs 2, unless a case says otherwise."""

import pytest

from extender.kube.groups import GANG_KEYS
from extender.policy.cost_inputs import DELETION_COST
from extender.policy.namespace_policy import EVICT, MIRROR, PROTECT
from extender.preempt.decision import Outcome
from tests.build import claim, late_claims, namespace, node, on_its_node, pdb, pod
from tests.scene import Scene

TRUSTED = {"trustedNamespaces": ["default"]}
CRITICAL = {"priority": 2_000_000_000, "namespace": "kube-system"}
GAME = {"app": "game"}
GAMES = {"name": "games", "podSelector": {"matchLabels": GAME}}
W = {"app": "w"}


def rule_over(policy, *others, **fields):
    """The rule that keeps a pod that fills its node, or None."""
    decision = Scene(pod("it", "a", 4, **fields), pod("peer", "b", 4, 1000), *others, **policy).decide()
    assert decision.outcome in (Outcome.EVICT, Outcome.HELD_BACK)
    return next(iter(decision.hold.rules), None)


# A rule, a pod that it matches, and one that it does not.
RULES = [
    ({"namespaces": ["team-?", "x*"]}, {"namespace": "team-a"}, {"namespace": "team-ab"}),
    (
        {"namespaceSelector": {"matchLabels": {"tier": "gold"}}},
        {"namespace": "gold"},
        {"labels": {"tier": "gold"}},
    ),
    ({"podSelector": {"matchLabels": GAME}}, {"labels": GAME}, {"labels": {"app": "Game"}}),
    ({"annotations": {"a": "false"}}, {"annotations": {"a": "false"}}, {"annotations": {"a": "true"}}),
    ({"annotations": {"a": "*"}}, {"annotations": {"a": "x" * 9999}}, {"labels": {"a": "x"}}),
    ({"annotations": {"a": "x" * 253}}, {"annotations": {"a": "x" * 253}}, {"annotations": {"a": "x" * 254}}),
    (
        {"optInAnnotation": "a"},
        {"annotations": {"a": "1m"}, "age": 59},
        {"annotations": {"a": "1m"}, "age": 60},
    ),
    (
        {"optInAnnotation": "a", "minRuntime": "1m"},
        {"annotations": {"a": "true"}, "age": 59},
        {"annotations": {"a": "1h"}, "age": 60},
    ),
    ({"priorityClassNames": ["gold"]}, {"priorityClassName": "gold"}, {}),
    ({"ownerKinds": ["statefulset"]}, {"owner": "StatefulSet"}, {"owner": "Job"}),
    (
        {"ownerKinds": ["Deployment"]},
        {"owner": "ReplicaSet", "labels": {"pod-template-hash": "1"}},
        {"owner": "ReplicaSet"},
    ),
    ({"minRuntime": "10m"}, {"age": 599}, {"age": 600}),
    ({"minRuntime": "10m"}, {"age": None}, {"age": 1, "due": 120}),
    ({"minRuntime": "10m"}, {"age": 1, "due": 121}, {"age": 600, "due": 121}),
    ({"namespaces": ["x"], "ownerKinds": ["Job"]}, {"namespace": "x", "owner": "Job"}, {"owner": "Job"}),
]


@pytest.mark.parametrize(("rule", "matching", "other"), RULES, ids=str)
def test_a_rule_protects_the_pods_that_match_all_of_it(rule, matching, other):
    policy, gold = {"protect": [rule]}, namespace("gold", tier="gold")
    assert [rule_over(policy, gold, **fields) for fields in (matching, other)] == ["rule-1", None]


@pytest.mark.parametrize(
    ("text", "protected"),
    [
        ("true", True),
        (" True", True),
        ("2m", True),
        ("1m", False),
        ("0", False),
        ("False", False),
        ("", False),
        ("ture", True),
    ],
)
def test_the_protect_annotation_counts_only_where_it_is_trusted(text, protected):
    fields = {"annotations": {PROTECT: text}, "age": 90}
    assert rule_over(TRUSTED, **fields) == ("protect-annotation" if protected else None)
    assert rule_over({}, **fields) is None


def test_protected_namespaces():
    dns, opted_out = {"namespace": "kube-dns"}, namespace("kube-dns", {EVICT: ""})
    assert rule_over({}, **dns) == "protected-namespace"
    assert rule_over({"protectedNamespaces": []}, **dns) is None
    assert rule_over({}, priority=-1, **dns) is None
    assert rule_over({}, annotations={EVICT: ""}, **dns) == "protected-namespace"
    assert rule_over({}, opted_out, **dns) is None
    assert rule_over({"protect": [GAMES]}, opted_out, labels=GAME, **dns) == "games"


@pytest.mark.parametrize(("value", "lifts"), [("true", True), ("", True), ("false", False), ("No", False)])
def test_the_evict_annotation_lifts_a_namespaces_protection_only_if_it_says_so(value, lifts):
    rule = rule_over({}, namespace("kube-dns", {EVICT: value}), namespace="kube-dns")
    assert rule == (None if lifts else "protected-namespace")


@pytest.mark.parametrize(
    ("policy", "rule"),
    [
        ({"protectedNamespaces": ["monitoring"]}, "protected-namespace"),
        ({"protectedNamespaces": []}, "protected-namespace"),
        ({"protectKubeSystem": False}, None),
    ],
)
def test_kube_system_is_protected_unless_the_policy_says_otherwise(policy, rule):
    assert rule_over(policy, namespace="kube-system") == rule


@pytest.mark.parametrize("due", [None, 30])
def test_a_static_pod_is_never_a_victim(due):
    scene = Scene(pod("static", "a", 4, annotations={MIRROR: ""}, due=due), overridePriority=0)
    assert scene.decide(**CRITICAL | {"priority": 2**31 - 1}).hold.rules == ("static-pod",)


OPENSHIFT_NODE = node("other", 0, labels={"node.openshift.io/os_id": "rhcos"})
NAMED = {"protectedNamespaces": ["kube-*", "openshift-*", "infra-*", "infra-opted-out", "kube-flannel"]}


@pytest.mark.parametrize(
    ("preemptor", "policy", "others", "overrides"),
    [
        (CRITICAL, {}, [], True),
        (CRITICAL, {"protectedNamespaces": []}, [], True),
        (CRITICAL | {"priority": 1_999_999_999}, {}, [], False),
        (CRITICAL | {"namespace": "trusted"}, {}, [], True),
        (CRITICAL | {"namespace": "default"}, {}, [], False),
        (CRITICAL | {"namespace": "kube-anything"}, {}, [OPENSHIFT_NODE], False),
        (CRITICAL | {"namespace": "kube-anything"}, NAMED, [], False),
        (CRITICAL | {"namespace": "kube-flannel"}, NAMED, [], True),
        (CRITICAL | {"namespace": "infra-dns"}, NAMED, [], True),
        (CRITICAL | {"namespace": "infra-opted-out"}, NAMED, [], False),
        (CRITICAL | {"namespace": "openshift-dns"}, {}, [], False),
        (CRITICAL | {"namespace": "openshift-dns"}, {}, [OPENSHIFT_NODE], True),
    ],
)
def test_who_may_override(preemptor, policy, others, overrides):
    objects = [pod("game", "a", 4, labels=GAME), namespace("infra-opted-out", {EVICT: ""}), *others]
    decision = Scene(*objects, protect=[GAMES], trustedNamespaces=["trusted"], **policy).decide(**preemptor)
    assert decision.overridden == ({"game": "games"} if overrides else {})
    assert len(decision.victims) == overrides


def test_a_rules_own_priority_passes_that_rule_alone():
    rules = [GAMES | {"overridePriority": 1000}, {"name": "young", "minRuntime": "1m"}]
    old, young = (pod("game", "a", 4, labels=GAME, age=age) for age in (90, 30))
    assert Scene(old, protect=rules).victims(namespace="kube-system") == ["game"]
    assert Scene(young, protect=rules).decide(namespace="kube-system").hold.rules == ("young",)
    assert Scene(old, pdb("all", {}, 0), protect=rules, **TRUSTED).victims() == []
    assert Scene(old, protect=[GAMES | {"overridePriority": 2**31 - 1}]).victims(**CRITICAL) == []


def test_an_override_comes_after_any_other_harm():
    others = [pod(f"w{i}", "b", 1, 900, labels=W) for i in range(4)]
    scene = Scene(pod("game", "a", 4, labels=GAME), *others, pdb("w", "w", 0), protect=[GAMES])
    assert scene.victims(cpu=4, **CRITICAL) == ["w0", "w1", "w2", "w3"]


def test_a_pending_claim_shelters_nobody_behind_a_protected_pod():
    game, batch = pod("game", "a", 2, labels=GAME, requests={"memory": "4Gi"}), pod("batch", "a", 2, 10)

    def victims(hidden, **preemptor):
        waiting = pod("waiting", requests={"memory": hidden}, volumes=claim())
        scene = Scene(game, batch, waiting, *late_claims("data", on="a"), protect=[GAMES])
        return scene.victims(requests={"memory": "4Gi"}, **preemptor)

    # The node has 16Gi. With the waiting pod on it and holding more than 8, batch is not enough.
    assert [victims("8Gi"), victims("9Gi"), victims("9Gi", **CRITICAL)] == [["batch"], [], ["batch"]]
    assert victims("13Gi") == ["batch"]  # it cannot be there


def test_caution_about_volumes_is_a_reason_to_override_only_after_a_try():
    scene = Scene(pod("db", "a", 2, labels=GAME, volumes=claim()), pod("batch", "a", 2, 10), protect=[GAMES])
    scene.put(node("b", 0))
    critical = {"offer": {"a": ["db"]}, "volumes": claim(), **CRITICAL}
    assert scene.victims(**critical) == ["batch"]
    scene.cluster.remove("Pod", "batch")
    scene.put(node("c"), pod("db2", "c", 2, labels=GAME, volumes=claim()), pod("batch2", "c", 2, 10))
    critical["offer"] |= {"c": ["db2"]}
    assert scene.decide(after=30, nominated="a", **critical).overridden


def test_no_override_while_an_unprotected_set_may_be_on_offer():
    scene = Scene(
        pod("game", "a", 4, labels=GAME),
        pod("game2", "b", 1, labels=GAME),
        pod("batch", "b", 1),
        protect=[GAMES],
    )
    assert scene.decide({"a": ["game"], "b": ["batch", "new-to-us"]}, **CRITICAL).outcome == "cache-mismatch"
    assert scene.victims({"a": ["game"], "b": ["game2", "new-to-us"]}, **CRITICAL) == ["game"]


@pytest.mark.parametrize("policy", [{"protect": [GAMES]}, TRUSTED])
def test_an_override_that_was_never_acted_on_opens_no_door_for_others(policy):
    scene = Scene(pod("game", "a", 4, labels=GAME), pdb("game", "game", 0), **policy)
    assert scene.victims(name="critical", cpu=1, **CRITICAL) == ["game"]
    assert scene.victims(cpu=1) == []


def test_a_promised_victim_that_becomes_protected_is_not_named_again():
    scene = Scene(pod("game", "a", 4), protect=[GAMES])
    assert scene.victims(name="first") == ["game"]
    scene.put(pod("game", "a", 4, labels=GAME))
    assert scene.victims() == []


def cheaper(policy, old, young, *others):
    pods = (pod("old", "a", 2, age=900, **old), pod("young", "a", 2, age=9, **young))
    return Scene(*pods, *others, **policy).victims()


@pytest.mark.parametrize(
    ("old", "young", "victim"),
    [
        ("0", "1", "old"),
        ("-1", "", "old"),
        ("1", "0", "young"),
        ("0", "high", "young"),
        ("-2147483648", "-2147483647", "old"),
    ],
)
def test_deletion_cost_counts_within_a_workload_and_between_workloads_only_where_trusted(old, young, victim):
    fields = [{"annotations": {DELETION_COST: cost}} for cost in (old, young)]
    assert (cheaper(TRUSTED, *fields), cheaper({}, *fields)) == ([victim], ["young"])
    for cost in ({"name": "default"}, {"name": "fewest-pods"}):
        for owner in ("Job/same", "ReplicaSet/same"):
            assert cheaper({"cost": cost}, *(each | {"owner": owner} for each in fields)) == [victim]


def test_no_cost_outweighs_priority():
    dear = {"annotations": {DELETION_COST: "2147483647", GANG_KEYS[0]: "g"}}
    assert cheaper(TRUSTED, {"priority": 1}, dear, pod("mate", "b", 4, 1000, **dear)) == ["young"]


@pytest.mark.parametrize("place", ["labels", "annotations"])
@pytest.mark.parametrize("key", [*GANG_KEYS, "example.com/job"])
def test_a_gang_multiplies_cost_in_every_namespace(key, place):
    member, policy = {place: {key: "g"}}, {"gangKeys": ["example.com/job"]}

    def victims(policy, **mate):
        return cheaper(policy, {}, member, pod("mate", "b", 4, 1000, **member | mate))

    assert victims(policy) == victims(policy | TRUSTED) == ["old"]
    assert victims(policy, due=30) == victims(policy, namespace="other") == ["young"]


class Workers(Scene):
    """A worker fills each of the nodes n0 to n3, under one hard PDB."""

    def __init__(self, allowed, grace=30, **status):
        self.fields = {"labels": W, "terminationGracePeriodSeconds": grace}
        workers = [pod(f"w{i}", f"n{i}", 4, age=i, **self.fields) for i in range(4)]
        nodes = [node("a", 0), node("b", 0), *(node(f"n{i}") for i in range(4))]
        super().__init__(*nodes, *workers, pdb("w", "w", allowed, **status), **TRUSTED)

    def take(self, name, after=0, **fields):
        return self.victims(name=name, cpu=4, after=after, **fields)

    def act(self, name, victim):
        self.cluster.remove("Pod", victim)
        self.put(pod(name, f"n{victim[1]}", 4, 1000))


def test_a_budget_holds_before_the_watch_shows_anything():
    scene = Workers(2)
    assert [scene.take(name) for name in "pqr"] == [["w0"], ["w1"], []]
    assert scene.decide(name="r", cpu=4).hold.rules == ("disruption-budget",)
    assert scene.decide({"n2": ["w2"]}, cpu=4, **CRITICAL).overridden == {"w2": "disruption-budget"}


def test_it_holds_until_the_status_has_counted_every_eviction():
    scene = Workers(2, currentHealthy=4)
    for name, victim in (("p", "w0"), ("q", "w1")):
        assert scene.take(name) == [victim]
        scene.act(name, victim)
    assert scene.take("r", after=60) == scene.take("r", after=6000) == []
    scene.put(pdb("w", "w", 1, currentHealthy=3))
    assert scene.take("r", after=60) == []
    # A replacement that is not ready does not hide that the status is behind.
    scene.put(pod("w4", "a", labels=W, status={"conditions": [{"type": "PodScheduled", "status": "True"}]}))
    assert scene.take("r", after=60) == []
    scene.put(pod("w4", "a", labels=W, status={"conditions": [{"type": "Ready", "status": "True"}]}))
    assert scene.take("r", after=60) == ["w2"]


def test_a_status_that_returns_to_what_it_was_frees_the_budget():
    scene = Workers(1)
    scene.act("p", *scene.take("p"))
    scene.put(pdb("w", "w", 1))
    assert scene.take("q", after=10) == []
    scene.put(pdb("w", "w", 0), pdb("w", "w", 1))
    assert scene.take("q", after=10) == ["w1"]


def test_a_status_that_had_no_need_to_change_frees_it_after_two_minutes():
    scene = Workers(1, currentHealthy=4)
    scene.act("p", *scene.take("p"))
    scene.put(pod("replacement", "a", labels=W))
    assert [scene.take("q", after=after) for after in (119, 120)] == [[], ["w1"]]
    expected = scene.cluster.expected
    assert (list(expected.preemptions()), list(expected.disruptions())) == (["q"], ["w1"])


def test_a_reply_that_is_not_acted_on_holds_the_budget_for_two_minutes():
    scene = Workers(1)
    assert scene.take("p") == ["w0"]
    scene.cluster.remove("Pod", "p")  # its delete may still be on its way
    assert [scene.take("q", after, offer={"n1": ["w1"]}) for after in (5, 119, 120)] == [[], [], ["w1"]]


def test_a_lost_reply_is_not_repeated_once_the_budget_is_spent():
    scene = Workers(1)
    assert [scene.take("p", after) for after in (0, 6)] == [["w0"]] * 2
    scene.put(pdb("w", "w", 0))
    assert scene.take("p", 12) == []


def test_one_that_is_acted_on_late_is_charged_after_all():
    scene = Workers(1)
    scene.take("p")
    scene.act("p", "w0")
    assert scene.take("q", after=30) == []


@pytest.mark.parametrize("grace", [30, 3600])
@pytest.mark.parametrize("acted", [False, True])
def test_a_retry_does_not_spend_twice(grace, acted):
    scene = Workers(2, grace)
    assert scene.take("p") == ["w0"]
    if acted:
        scene.put(pod("w0", "n0", 4, age=0, due=grace, **scene.fields))
    assert [scene.take("p", after) for after in (6, 12, 18)] == [["w0"]] * 3
    assert [scene.take(name, 18) for name in "qr"] == [["w1"], []]


def test_a_slow_victim_is_paid_for_when_the_status_shows_nothing_left():
    scene = Workers(1, 3600)
    scene.take("p")
    scene.put(pod("w0", "n0", 4, due=3600, **scene.fields), pdb("w", "w", 0))
    assert scene.take("p", 600) == ["w0"]


def test_a_status_for_an_earlier_spec_allows_nothing():
    scene, edited = Workers(1), pdb("w", "w", 1, observedGeneration=1)
    edited["metadata"]["generation"] = 2
    scene.put(edited)
    assert scene.take("p") == []


DAEMON = {"priority": 2_000_001_000, "daemon": True, "affinity": on_its_node("a")}
SYSTEM = pod("dns", "a", 4, namespace="kube-system", labels={"app": "dns"})


@pytest.mark.parametrize(("trusted", "victims"), [([], []), (["default"], ["dns"])])
def test_any_tenant_can_pose_as_a_node_critical_daemon_set_so_that_overrides_nothing(trusted, victims):
    assert Scene(SYSTEM, trustedNamespaces=trusted).victims({"a": ["dns"]}, **DAEMON) == victims
