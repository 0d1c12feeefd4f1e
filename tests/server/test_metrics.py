"""The metrics, and the alerts, dashboard and docs that name them."""

import re

import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests import build
from tests.build import node, offer, pod
from tests.monitoring import ALERTS, DASHBOARD, PANEL_QUERIES
from tests.server.support import metric, preempt, until_metric

DOCS = build.DEPLOY.parent / "docs"
# All else in a query is taken for the name of a metric.
NOT_NAMES = (
    r'"[^"]*"|\{[^}]*\}|\[[^]]*\]|\b(by|on|without) \([^)]*\)|\w+(?=\()'
    r"|\b(and|or|unless|offset \w+|sum|max|count|up)\b"
)
GAMES = {"name": "games", "namespaces": ["games"]}


async def families(client):
    return list(text_string_to_metric_families(await (await client.get("/metrics")).text()))


@pytest.mark.parametrize("source", ["snapshot", "live"])
async def test_all_that_the_alerts_and_dashboard_name_is_there_from_the_start(serve, live, source):
    if source == "live":
        await live.start()
    client = await serve(live.cluster, live.watcher, started=False)
    samples = [sample for family in await families(client) for sample in family.samples]
    variables = [each["query"] for each in DASHBOARD["templating"]["list"] if each["type"] == "query"]
    queries = [*(rule["expr"] for rule in ALERTS.values()), *PANEL_QUERIES]
    for query in (*queries, *(each.rpartition(",")[0] for each in variables)):
        names = re.findall(r"[a-z_]\w*", re.sub(NOT_NAMES, " ", query))
        matchers = set(re.findall(r'(\w+)="([^"]*)"', query))
        grouped = set(re.findall(r"\w+", " ".join(re.findall(r"by \(([^)]*)\)", query))))
        assert names, query
        for name in names:
            assert any(
                each.name == name
                and matchers <= each.labels.items()
                and grouped - {"job", "instance"} <= each.labels.keys()
                for each in samples
            ), query
    assert {each.value for each in samples if re.fullmatch(r"reprieve_\w+_total", each.name)} == {0}


async def test_the_docs_list_each_metric_and_each_alert(serve):
    served = {
        family.name + ("_total" if family.type == "counter" else "")
        for family in await families(await serve(build.cluster()))
        if family.name.startswith("reprieve_")
    }
    assert set(re.findall(r"^\| `(reprieve_\w+)`", (DOCS / "monitoring.md").read_text(), re.M)) == served
    assert re.findall(r"^### (\w+)", (DOCS / "runbook.md").read_text(), re.M) == list(ALERTS)


async def test_a_rule_has_series_while_it_is_in_the_policy(serve, policy_file):
    async def series_of(rule):
        samples = (sample for family in await families(client) for sample in family.samples)
        return {each.name: each.value for each in samples if each.labels.get("rule") == rule}

    client = await serve(build.cluster(node("a"), pod("game", "a", 4, namespace="games")), protect=[GAMES])
    names = [f"reprieve_{name}_total" for name in ("spared", "held_back", "overrides", "shadow_differences")]
    assert await series_of("games") == dict.fromkeys(names, 0)
    await preempt(client, offer(a=["game"]))
    assert await series_of("games") == dict(zip(names, (1, 1, 0, 0), strict=True))
    odd = 'a "b" \\ {c}'
    policy_file.write_text(build.policy(mode="shadow", protect=[GAMES | {"name": odd}]))
    await until_metric(client, "reprieve_policy_info", 1, mode="shadow")
    assert (await series_of("games"), await series_of(odd)) == ({}, dict.fromkeys(names, 0))


async def test_readiness_follows_the_watch(serve, live):
    await live.synced()
    client = await serve(live.cluster, live.watcher)
    assert await metric(client, "reprieve_ready") == 1
    live.fake.faults["watch", "Node"] = [503] * 1000
    live.fake.send("Node", "cut")
    await until_metric(client, "reprieve_ready", 0)
    assert await metric(client, "reprieve_watch_errors_total", kind="Node") > 0


async def test_a_bug_counts_as_an_error(serve, monkeypatch):
    monkeypatch.setattr("extender.server.routes.prioritize", None)
    client = await serve(build.cluster(node("a")))
    assert (await client.post("/prioritize", json={"Pod": pod("p"), "NodeNames": ["a"]})).status == 500
    assert await metric(client, "reprieve_request_errors_total", verb="prioritize") == 1
