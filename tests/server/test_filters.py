"""Filter plugins in a running server."""

import signal

import pytest

from extender.model.affinity_filter import MESSAGES, Verdict
from extender.pending.waiters import FAILURE_SHOWS
from extender.policy.plugins import hangs
from extender.server.routes import Routes
from extender.server.service import Service
from tests import build
from tests.build import node, offer, pod
from tests.server.support import metric, until_metric
from tests.server.test_waiting import WAKE, Stage, running, unschedulable

REJECTED = MESSAGES[Verdict.FILTER_PLUGIN]
NOT_A = "return view.names != 'a'"
OFFLOAD = "?profile=offload"
# Without a filter the pod on a goes, since it has the lowest priority.
FULL = [*map(node, "abc"), pod("a-pod", "a", 4), pod("b-pod", "b", 4, 1), pod("c-pod", "c", 4, 2)]


@pytest.fixture
def filters(tmp_path):
    return lambda body: [{"name": build.plugin(tmp_path / "mine.py", body, "node_filter")}]


async def placed(client, names, **fields):
    args = {"Pod": pod("new", **fields), "NodeNames": list(names)}
    return await (await client.post("/offload/filter", json=args)).json()


async def evicts_on(client, names="abc", query=OFFLOAD, name="urgent", **fields):
    args = {
        "Pod": pod(name, cpu=4, priority=1000, **fields),
        "NodeNameToMetaVictims": offer(**{each: [f"{each}-pod"] for each in names}),
    }
    return list((await (await client.post(f"/preempt{query}", json=args)).json())["NodeNameToMetaVictims"])


async def test_a_node_must_pass_every_filter_and_no_eviction_is_said_to_help(serve, filters, tmp_path):
    other = {"name": build.plugin(tmp_path / "other.py", "return view.names != 'c'", "node_filter")}
    client = await serve(build.cluster(*FULL), filters=[*filters(NOT_A), other])
    reply = await placed(client, ["a", "b", "c", "unknown"])
    assert (reply["NodeNames"], reply["FailedNodes"]) == (["b"], {})
    unknown = MESSAGES[Verdict.UNKNOWN_NODE]
    assert reply["FailedAndUnresolvableNodes"] == {"a": REJECTED, "c": REJECTED, "unknown": unknown}


async def test_a_filter_sees_every_node_whichever_were_sent(serve, filters):
    client = await serve(build.cluster(*FULL), filters=filters("return view.names == view.names.max()"))
    assert (await placed(client, "ab"))["NodeNames"] == []
    assert await evicts_on(client, "ab") == []


@pytest.mark.parametrize(("mode", "nodes"), [("enforce", ["b"]), ("shadow", ["b", "c"])])
async def test_nobody_is_evicted_on_an_offered_node_that_is_rejected(serve, filters, mode, nodes):
    client = await serve(build.cluster(*FULL), filters=filters(NOT_A), mode=mode)
    assert await evicts_on(client) == nodes


@pytest.mark.parametrize(("barred", "chosen"), [("", "n100"), ("n100", "n101")])
async def test_nor_on_one_that_was_not_offered(serve, filters, barred, chosen):
    names = [f"n{i}" for i in range(102)]
    pods = [pod(f"{name}-pod", name, 4, {"n100": 0, "n101": 1}.get(name, 2)) for name in names]
    cluster = build.cluster(*map(node, names), *pods)
    client = await serve(cluster, filters=filters(f"return view.names != {barred!r}"))
    assert await evicts_on(client, names[:100], f"{OFFLOAD}&nodes=all") == [chosen]


async def test_no_eviction_cures_a_rejection_for_load(serve, filters):
    client = await serve(build.cluster(*FULL), filters=filters("return view.requested('cpu') == 0"))
    assert await evicts_on(client) == []


async def test_under_another_profile_they_have_no_effect_and_the_log_says_so_once(serve, filters, caplog):
    client = await serve(build.cluster(*FULL), filters=filters(NOT_A))
    await placed(client, "abc", schedulerName="other")
    assert await evicts_on(client, query="") == ["a"]
    await client.post("/prioritize", json={"Pod": pod("new"), "NodeNames": ["a"]})
    [warning] = (each.message for each in caplog.records if each.levelname == "WARNING")
    assert "no effect on the pods of 'default-scheduler'" in warning
    assert warning.endswith("mine.py")


async def test_a_config_with_no_query_shows_its_profile_by_calling_the_filter(serve, filters):
    client = await serve(build.cluster(*FULL), filters=filters(NOT_A))
    await placed(client, "abc")
    assert await evicts_on(client, query="") == ["b"]


@pytest.mark.parametrize(
    "body", ["return 1 / 0", "return [False]", "return False", "return None", "return np.arange(len(view))"]
)
async def test_a_failing_filter_rejects_nothing_and_is_counted(serve, filters, caplog, body):
    client = await serve(build.cluster(*FULL), filters=filters(body))
    assert (await placed(client, "abc"))["NodeNames"] == ["a", "b", "c"]
    assert await metric(client, "reprieve_plugin_errors_total", kind="filter", plugin="mine.py") == 1
    assert await evicts_on(client) == ["a"]
    assert "left out of the answer: filter mine.py " in caplog.text


async def test_one_that_hangs_is_set_aside(aiohttp_client, filters, policy_file, clock, monkeypatch, caplog):
    monkeypatch.setattr(hangs, "INTERRUPT_AFTER", 0.05)
    body = "while view.pod.labels: pass\n    return view.names != 'a'"
    policy_file.write_text(build.policy(filters=filters(body)))
    handler = signal.getsignal(signal.SIGALRM)
    try:
        service = Service(build.cluster(*FULL), None, policy_file, clock, hangs.Hangs(policy_file.parent))
        service.started = True
        client = await aiohttp_client(Routes(service).app())
        assert (await placed(client, "ab", labels={"hang": "yes"}))["NodeNames"] == ["a", "b"]
        assert (await placed(client, "ab"))["NodeNames"] == ["a", "b"]
        assert "filter mine.py hung, and is set aside" in caplog.text
    finally:
        signal.signal(signal.SIGALRM, handler)


async def test_an_edit_takes_it_out(serve, filters, policy_file):
    client = await serve(build.cluster(*FULL), filters=filters(NOT_A))
    assert (await placed(client, "ab"))["NodeNames"] == ["b"]
    policy_file.write_text(build.policy())
    await until_metric(client, "reprieve_plugin_seconds_count", 0, kind="filter")
    assert (await placed(client, "ab"))["NodeNames"] == ["a", "b"]


@pytest.fixture
def stage(live, serve, clock, policy_file):
    return Stage(live, serve, clock, policy_file)


async def test_each_replica_is_reserved_a_node_that_it_may_use(stage, filters):
    """The protection on a ends first."""
    jobs = [running("job", "a", age=60), node("b"), running("job", "b")]
    waiting = [unschedulable("nowhere"), unschedulable("only-b")]
    body = "return (view.names == 'b') & (view.pod.name == 'only-b')"
    await stage.start(*jobs, *waiting, filters=filters(body), reserveAfter="0")
    for name in ("nowhere", "only-b"):
        assert await evicts_on(stage.client, "ab", name=name) == []
    assert (await stage.after(1), stage.pods) == (["b"], {"only-b"})


async def test_a_preemptor_is_woken_only_once_the_filter_passes_a_node(stage, filters):
    await stage.start(running("web"), unschedulable(), filters=filters("return view.label('open') != ''"))
    assert await evicts_on(stage.client, "a") == []
    assert await stage.after(30) == []
    await stage.put(node("a", labels={"open": "yes"}))
    assert await stage.after(30) == WAKE


async def test_a_pod_is_nominated_to_the_one_node_outside_the_sample(stage, filters):
    names = [f"n{i}" for i in range(110)]
    await stage.start(*map(node, names), pod("new"), filters=filters("return view.names == 'n105'"))
    assert "nominating" in (await placed(stage.client, names[:100]))["Error"]
    assert await stage.after(FAILURE_SHOWS, turns=3) == ["n105"]
