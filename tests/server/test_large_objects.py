"""What is kept of a tenant's large but legal objects. The benchmark `tenants` has their time and memory."""

import pytest

from extender.cache import budgets, sharing
from extender.kube.trimming import MAX_KEYS
from tests import build
from tests.build import node, pdb, pod, term
from tests.fake_api import until
from tests.server.support import preempt

MANY = {f"a{i:05}": "" for i in range(3000)}
OFFER = {"n": {"Pods": [{"UID": "big"}]}}
CASES = [
    ("annotations", {"annotations": {"z": "keep"}}),
    ("labels", {"podSelector": {"matchLabels": {"z": "keep"}}}),
]


@pytest.mark.parametrize(("field", "rule"), CASES)
async def test_only_the_first_keys_and_those_that_the_policy_reads_are_kept(live, serve, field, rule):
    await live.synced(node("n"))
    client = await serve(live.cluster, live.watcher, protect=[rule])
    live.fake.put(pod("big", "n", 4, **{field: MANY | {"y": "", "z": "keep"}}))
    await until(lambda: live.cluster.pod("big"))
    assert list(dict(getattr(live.cluster.pod("big"), field))) == [*list(MANY)[:MAX_KEYS], "z"]
    assert await preempt(client, OFFER) == {}


@pytest.mark.parametrize(("field", "rule"), CASES)
@pytest.mark.parametrize("fault", [None, "hang"])
async def test_a_new_rule_for_a_key_that_was_dropped_holds(live, serve, policy_file, field, rule, fault):
    await live.synced(node("n"))
    client = await serve(live.cluster, live.watcher)
    live.fake.put(pod("big", "n", 4, **{field: MANY | {"z": "keep"}}))
    await until(lambda: live.cluster.pod("big"))

    def is_kept():
        return "z" in dict(getattr(live.cluster.pod("big"), field))

    assert not is_kept()
    live.fake.faults["get", "Pod"] = [fault]
    policy_file.write_text(build.policy(protect=[rule]))
    await until(lambda: not live.fake.faults["get", "Pod"] and (fault or is_kept()))
    assert await preempt(client, OFFER) == {}


async def test_such_a_pod_can_still_be_a_victim(live, serve):
    await live.synced(node("n"))
    client = await serve(live.cluster, live.watcher)
    live.fake.put(pod("big", "n", 4, labels=MANY, annotations=MANY))
    await until(lambda: live.cluster.pod("big"))
    assert (await preempt(client, OFFER, annotations=MANY))["n"]["Pods"] == [{"UID": "big"}]


async def test_a_hard_pdb_holds_behind_any_number_of_others(serve):
    loose = [pdb(f"b{i}", "db", 5) for i in range(3 * budgets.MAX_OVERLAP)]
    cluster = build.cluster(
        node("n"), pod("big", "n", 4, labels={"app": "db"}), *loose, pdb("spent", "db", 0)
    )
    client = await serve(cluster, trustedNamespaces=["default"])
    assert await preempt(client, OFFER) == {}
    for each in loose[1:]:
        cluster.remove("PodDisruptionBudget", build.record(each).key)
    assert {each.name for each in cluster.budgets.covering(cluster.pods.rows["big"])} == {"b0", "spent"}
    assert await preempt(client, OFFER) == {}
    cluster.remove("PodDisruptionBudget", "default/spent")
    assert await preempt(client, OFFER)


def test_a_large_affinity_does_not_outlive_its_pod():
    def is_shared(terms):
        first, second = (build.record(pod(name, "n", apart=terms)) for name in "ab")
        return sharing.with_shared_parts(first).affinity is sharing.with_shared_parts(second).affinity

    assert is_shared([term("web")])
    assert not is_shared([term(f"app-{i}") for i in range(100)])
