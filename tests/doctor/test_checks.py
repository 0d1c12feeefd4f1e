"""The checks that need no cluster. tests/e2e/test_doctor.py has the rest."""

import pytest
import yaml

from extender.server.routes import Routes
from extender.server.service import Service
from extender.sources.clock import Clock
from extender.tools.doctor import access, protection, server, wiring
from extender.tools.doctor.findings import RULES, exit_status
from extender.tools.doctor.pod_counts import PodCounts
from extender.tools.scheduler_config.merge import Profile, Wanted, merge
from extender.tools.sidecar.fetching import from_url
from tests import build
from tests.build import namespace, pdb, pod

URL = "http://127.0.0.1:8888"


def config(profile="guard", plugins=None, after=(), **changes):
    made, _ = merge({}, Wanted(URL, profile=Profile(profile)))
    made["extenders"][0] |= changes
    made["extenders"] += after
    if plugins is not None:
        made["profiles"][0]["plugins"] = plugins
    return made, made["extenders"][0]


def off(plugin, point="multiPoint"):
    return {point: {"disabled": [{"name": plugin}]}}


def only(findings, result, text):
    [found] = findings
    assert found.result == result
    assert text in found.message
    assert bool(found.fix) == (result != "ok")


@pytest.mark.parametrize("profile", list(Profile))
def test_what_scheduler_config_prints_has_no_fault(profile):
    assert list(wiring.faults(*config(profile))) == []
    assert [each.result for each in wiring.scorers(*config(profile), ["affinity"])] == ["ok"]


SECURE = {"urlPrefix": "https://a", "enableHTTPS": True}
LATER = {"urlPrefix": "http://later"}
FAULTS = [
    (config(ignorable=True), "error", "ignorable is true"),
    (config(nodeCacheCapable=None), "warning", "nodeCacheCapable"),
    (config("offload", nodeCacheCapable=False), "error", "nodeCacheCapable"),
    (config(httpTimeout="1500ms"), "warning", "may take nearly 5s"),
    (config(httpTimeout="2m"), "warning", "stops all scheduling"),
    (config(httpTimeout="5"), "error", "not a duration"),
    (config(preemptVerb=None), "error", "no preemptVerb"),
    (config(preemptVerb="preemption"), "error", "does not serve"),
    (config(bindVerb="bind"), "error", "does not serve"),
    (config("score", weight=None), "error", "no weight"),
    (config(managedResources=[{"name": build.GPU}]), "error", "managedResources"),
    (config(urlPrefix="http://reprieve.example"), "warning", "without TLS"),
    (config(**SECURE, tlsConfig={"certFile": "c"}), "warning", "does not check"),
    (config(**SECURE, tlsConfig={"caFile": "c"}), "warning", "no client certificate"),
    (config(plugins=off("*", "postFilter")), "warning", "DefaultPreemption is off"),
    (config("score", off("InterPodAffinity")), "error", "nothing enforces required affinity"),
    (config("offload", filterVerb="filter"), "error", "keeps no state"),
    (config("offload", {}), "warning", "still on"),
    (
        config(
            "offload",
            {"multiPoint": {side: [{"name": "InterPodAffinity"}] for side in ("enabled", "disabled")}},
            filterVerb="offload/filter",
        ),
        "warning",
        "still on",
    ),
    (config(plugins=off("InterPodAffinity", "score")), "warning", "preferred affinity is ignored"),
    (config(plugins=off("InterPodAffinity", "preFilter")), "error", "at filter but not at preFilter"),
    (config(plugins=off("InterPodAffinity", "preScore")), "error", "at score but not at preScore"),
    (config(after=[LATER | {"preemptVerb": "p"}], preemptVerb="preempt"), "warning", "preempts after ours"),
    (
        config("offload", after=[LATER | {"filterVerb": "f"}], preemptVerb="preempt"),
        "error",
        "filters after ours",
    ),
    (config(after=[LATER | {"filterVerb": "f"}]), "warning", "has nodes=all, but the extender"),
    (config(plugins={"filter": {"enabled": [{"name": "Mine"}]}}), "warning", "has the plugin Mine"),
]


@pytest.mark.parametrize(("wired", "result", "text"), FAULTS, ids=[text for *_, text in FAULTS])
def test_each_fault_in_the_config_is_found_alone(wired, result, text):
    only(wiring.faults(*wired), result, text)


@pytest.mark.parametrize(
    ("wired", "names", "result", "text"),
    [
        (config(), ["affinity", "bin-pack"], "warning", "have no effect: bin-pack."),
        (config("score"), ["bin-pack"], "warning", "lacks affinity"),
        (config("offload"), ["mine.py"], "warning", "lacks affinity"),
        (config("score", {}), ["affinity"], "warning", "counts twice"),
        (config("score", {}), ["bin-pack"], "ok", "calls bin-pack"),
    ],
)
def test_scorers_against_the_profile(wired, names, result, text):
    only(wiring.scorers(*wired, names), result, text)


@pytest.mark.parametrize(
    ("wired", "result", "text"),
    [
        (config("guard"), "error", "have no effect: mine.py"),
        (config("score"), "error", "have no effect: mine.py"),
        (config("offload", preemptVerb="preempt"), "warning", "lacks profile=offload"),
        (config("offload"), "ok", "obey these filters: mine.py"),
    ],
)
def test_filters_against_the_profile(wired, result, text):
    only(wiring.filters(wired[1], ["mine.py"]), result, text)
    assert list(wiring.filters(wired[1], [])) == []


@pytest.mark.parametrize(
    ("percentage", "nodes", "pods", "result", "text"),
    [
        (100, 5000, 150_000, "warning", "offers 5,000 for each preemption"),
        (10, 5000, 150_000, "warning", "offers 500, so a preemptor"),
        (None, 5000, 150_000, "ok", "5,000 nodes"),
        (100, 500, 15_000, "ok", "500 nodes"),
        (10, 500, 15_000, "warning", "offers 100, so a preemptor"),
        (10, 100, 3000, "ok", "100 nodes"),
    ],
)
def test_the_share_of_nodes_offered_against_the_clusters_size(percentage, nodes, pods, result, text):
    made, _ = merge({}, Wanted(URL, candidate_percentage=percentage))
    only(wiring.candidates(made, made["extenders"][0], nodes, pods), result, text)


async def test_a_server_on_a_snapshot_is_not_in_sync_with_anything(aiohttp_server):
    service = Service(build.cluster(), None, None, Clock())
    service.started = True
    url = (await aiohttp_server(Routes(service).app())).make_url
    finding, _ = await server.probe(server.Target("it", lambda route: from_url(str(url(route))), "its log"))
    only([finding], "error", "serves a snapshot")


async def test_the_pods_that_are_held_back_are_listed(aiohttp_client, policy_file):
    urgent = build.pod("urgent", cpu=4, priority=1000)
    game = build.pod("game", "a", 4, age=-3600 * 24 * 365 * 50, labels={"app": "game"})
    policy_file.write_text(build.policy(protect=[{"name": "young", "minRuntime": "1h"}]))
    service = Service(build.cluster(build.node("a"), game, urgent), None, policy_file, Clock())
    service.started, client = True, await aiohttp_client(Routes(service).app())
    target = server.Target("it", lambda route: from_url(str(client.make_url(route))), "its log")
    assert await server.held_back(target) == []
    await client.post("/preempt", json={"Pod": urgent, "NodeNameToMetaVictims": build.offer(a=["game"])})
    assert [(each.result, each.message) for each in await server.held_back(target)] == [
        ("ok", "Pods that it holds back now: 1."),
        ("ok", "default/urgent is held back by young until 2075-06-03T16:06:40Z."),
    ]
    status_port = await aiohttp_client(Routes(service).status_app())
    assert await server.held_back(target._replace(get=lambda r: from_url(str(status_port.make_url(r))))) == []


def counts(*objects, **policy):
    counted = PodCounts(build.loaded(**policy).policy.preemption, build.cluster().owners, build.NOW)
    for each in objects:
        counted.add(each["kind"], each)
    return counted


def test_rules_that_match_nothing_are_named_with_the_part_that_fails():
    rules = [
        {"name": "typo", "namespaces": ["gmaes"]},
        {"name": "label", "namespaces": ["games"], "podSelector": {"matchLabels": {"a": "b"}}},
        {"name": "lapsed", "namespaces": ["games"], "minRuntime": "1m"},
    ]
    counted = counts(namespace("games"), pod("g", "n", namespace="games", age=600), protect=rules)
    assert [(each.result, each.message) for each in protection.rules(counted)] == [
        ("warning", "Rule typo matches no namespace, so it protects nothing."),
        ("warning", "Rule label matches no pod in its namespaces, so it protects nothing."),
        ("ok", "Pods that each rule protects now, of those that it matches: lapsed (0 of 1)."),
    ]


@pytest.mark.parametrize(
    ("policy", "warns"),
    [
        ({"protect": [{"name": "games", "namespaces": ["games"]}]}, True),
        ({"protect": [{"name": "games", "namespaces": ["games"]}], "trustedNamespaces": ["cni"]}, False),
        ({}, False),  # it passes the protection of kube-system
    ],
)
def test_the_critical_daemon_sets_that_a_rule_could_lock_out_are_named(policy, warns):
    agent = pod("agent", "n", priority=2_000_001_000, namespace="cni", daemon=True)
    others = pod("g", "n", namespace="games"), pod("dns", "n", namespace="kube-system")
    found = protection.critical_daemon_sets(counts(agent, *others, **policy))
    assert [each.message for each in found] == warns * [
        "Pods protected by games can keep these node-critical DaemonSets off a full node: cni/d."
    ]


def test_an_earlier_extender_whose_victims_the_query_does_not_keep_is_named():
    document, ours = config(preemptVerb="preempt?keep=a.io/x")
    earlier = {"urlPrefix": "http://gpu", "preemptVerb": "p", "managedResources": [{"name": "a.io/x"}]}
    document["extenders"].insert(0, earlier)
    assert list(wiring.faults(document, ours)) == []
    earlier["managedResources"].append({"name": "a.io/y"})
    only(wiring.faults(document, ours), "warning", "that the extender http://gpu needs evicted may be spared")


GAME = pod("game", "n", priority=10, namespace="games", age=600)
CRITICAL = 2_000_000_000


@pytest.mark.parametrize(
    ("rival", "rule", "threat"),
    [
        (pod("p", priority=11), {}, True),
        (pod("p", "n", priority=11), {}, True),  # its replacement will be scheduled
        (pod("p", priority=10), {}, False),
        (pod("p", priority=11, schedulerName="ours"), {}, False),
        (pod("p", priority=11, preemptionPolicy="Never"), {}, False),
        (pod("p", "n", priority=11, annotations={"kubernetes.io/config.mirror": "x"}), {}, False),
        (pod("own", priority=11), {}, False),
        (pod("p", priority=11), {"minRuntime": "1m"}, False),
        (pod("p", priority=11), {"minRuntime": "1h"}, True),
        (pod("p", priority=CRITICAL), {}, True),
        (pod("p", priority=CRITICAL, namespace="kube-system"), {}, False),
        (pod("p", priority=CRITICAL, namespace="kube-system"), {"overridePriority": CRITICAL + 1}, True),
    ],
)
def test_which_pods_of_other_schedulers_could_preempt_a_protected_one(rival, rule, threat):
    counted = counts(GAME, rival, protect=[{"name": "games", "namespaces": ["games"], **rule}])
    expected = ("warning", f"by games: {rival['metadata']['namespace']}/p.") if threat else ("ok", "No pod")
    only(protection.other_schedulers(counted, {"ours"}, {"default/own"}), *expected)


def test_a_hard_budget_counts_as_protection():
    objects = pdb("b", "db", 0), pod("db", "n", labels={"app": "db"}), pod("p", priority=1)
    for trusted, expected in (["default"], ("warning", "disruption-budget")), ([], ("ok", "No pod")):
        only(
            protection.other_schedulers(counts(*objects, trustedNamespaces=trusted), {"ours"}, ()), *expected
        )


def test_the_permissions_checked_are_those_of_the_published_role():
    rules = yaml.safe_load((build.DEPLOY / "rbac.yaml").read_text())["rules"]
    granted = {
        (v, r, g)
        for rule in rules
        for v in rule["verbs"]
        for r in rule["resources"]
        for g in rule["apiGroups"]
    }
    assert {
        (each.verb, each.resource, each.group)
        for each in (
            *access.NEEDED,
            *access.FOR_READERS,
            *access.FOR_VOLUMES,
            *access.FOR_OFFLOAD,
            *access.FOR_GANGS,
        )
    } == {each for each in granted if each[1] != "volumeattachments"}  # which it can do without


def test_the_exit_status_tells_errors_from_warnings_and_never_passes_the_unchecked():
    ok, warning, unchecked, error = (
        RULES.ok(""),
        RULES.warning("", ""),
        RULES.unchecked("", ""),
        RULES.error("", ""),
    )
    assert [exit_status(each) for each in ([ok], [ok, warning], [ok, unchecked], [warning, error])] == [
        0,
        3,
        3,
        1,
    ]
