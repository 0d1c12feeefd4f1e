"""Plugins in a running server."""

import asyncio
import sys
import threading

import pytest

from extender.kube.schema import InputError
from extender.policy import reload as policy_file_module
from extender.server.lifecycle import serving
from tests import build
from tests.build import node, offer, pod
from tests.server.support import decisions, metric, preempt, until_metric

OBJECTS = [node("a"), node("b"), node("c"), pod("big", "a", 2), pod("small", "b", 1)]
KERNEL = "@numba.njit\ndef double(values):\n    return 2 * values"


async def scores(client):
    response = await client.post("/prioritize", json={"Pod": pod("new", cpu=1), "NodeNames": list("abc")})
    return [each["Score"] for each in await response.json()]


async def until_scores(client, expected):
    async with asyncio.timeout(60):
        while await scores(client) != expected:  # noqa: ASYNC110 (there is no event to wait on)
            await asyncio.sleep(0.005)


async def test_editing_the_policy_or_the_plugins_file_swaps_it(serve, policy_file, tmp_path):
    client = await serve(build.cluster(*OBJECTS), scoring=[{"name": "bin-pack"}])
    assert await scores(client) == [10, 5, 0]
    policy_file.write_text(build.policy([{"name": "mine.py"}]))
    await until_metric(client, "reprieve_policy_last_reload_successful", 0)
    assert await scores(client) == [10, 5, 0]

    build.plugin(tmp_path / "mine.py", "return view.names == 'b'")
    await until_scores(client, [0, 10, 0])
    build.plugin(tmp_path / "mine.py", "return view.names == 'c'")
    await until_scores(client, [0, 0, 10])
    assert await metric(client, "reprieve_plugin_seconds_count", kind="scorer", plugin="mine.py") >= 2
    assert "bin-pack" not in await (await client.get("/metrics")).text()


@pytest.fixture
def shared(monkeypatch):
    """A module through which a test and a plugin signal each other."""
    shared = type(sys)("shared_with_plugin")
    shared.entered, shared.go_on, shared.compiled_before = threading.Event(), threading.Event(), []
    monkeypatch.setitem(sys.modules, shared.__name__, shared)
    yield shared
    shared.go_on.set()


async def test_a_plugin_is_compiled_off_the_loop_before_it_takes_traffic(
    serve, policy_file, tmp_path, shared
):
    body = """shared.entered.set(); shared.go_on.wait(60)
    if view.pod.name == 'new': shared.compiled_before.append(list(double.signatures))
    shared.kernel = double
    return double(view.free('cpu'))"""
    build.plugin(tmp_path / "mine.py", body, above=f"import shared_with_plugin as shared\n{KERNEL}")
    client = await serve(build.cluster(*OBJECTS), scoring=[{"name": "bin-pack"}])
    policy_file.write_text(build.policy([{"name": "mine.py"}]))
    assert await asyncio.to_thread(shared.entered.wait, 60)
    assert await scores(client) == [10, 5, 0]
    shared.go_on.set()
    await until_scores(client, [0, 5, 10])
    assert shared.compiled_before[0] == shared.kernel.signatures != []


@pytest.mark.parametrize("body", ["return 1 / 0", "return [np.nan] * len(view)", "return [1]"])
async def test_a_failing_scorer_is_left_out_named_and_counted(serve, tmp_path, caplog, body):
    scoring = [{"name": build.plugin(tmp_path / "mine.py", body), "weight": 9}, {"name": "bin-pack"}]
    client = await serve(build.cluster(*OBJECTS), scoring=scoring)
    assert [await scores(client) for _ in range(3)] == [[10, 5, 0]] * 3
    assert await metric(client, "reprieve_plugin_errors_total", plugin="mine.py") == 3
    assert await metric(client, "reprieve_plugin_errors_total") == 3
    [error] = (record for record in caplog.records if record.levelname == "ERROR")
    assert error.message.startswith("left out of the answer: scorer mine.py ")
    assert ('mine.py", line 7' in caplog.text) == ("/ 0" in body)


@pytest.mark.parametrize(
    ("body", "victims", "used"),
    [("return view.request('cpu') ** 2", ["p", "q"], "mine.py"), ("return 1 / 0", ["one"], "default")],
)
async def test_a_cost_chooses_the_victims_and_the_default_stands_in_if_it_fails(
    serve, tmp_path, body, victims, used
):
    cluster = build.cluster(node("a"), node("b"), pod("one", "a", 4), pod("p", "b", 2), pod("q", "b", 2))
    client = await serve(cluster, cost={"name": build.plugin(tmp_path / "mine.py", body, "cost")})
    [chosen] = (await preempt(client, offer(a=["one"], b=["p", "q"]))).values()
    assert [each["UID"] for each in chosen["Pods"]] == victims
    assert (await decisions(client))[0]["cost"] == used
    assert await metric(client, "reprieve_plugin_errors_total", kind="cost") == (used == "default")


async def test_a_kernel_that_needs_real_nodes_is_compiled_on_some_of_them(
    serve, policy_file, tmp_path, caplog
):
    client = await serve(build.cluster(*OBJECTS))
    body = """values = np.array([{'a': 0, 'b': 1, 'c': 2}[name] for name in view.names])
    assert double.signatures or view.pod.name != 'new'
    return double(values)"""
    policy_file.write_text(build.policy([{"name": build.plugin(tmp_path / "mine.py", body, above=KERNEL)}]))
    await until_scores(client, [0, 5, 10])
    assert "mine.py raised" not in caplog.text


async def test_a_plugin_that_fails_in_warm_up_is_taken_with_a_warning(serve, policy_file, tmp_path, caplog):
    client = await serve(build.cluster(*OBJECTS))
    body = "return {'new': [0, 1, 2]}[view.pod.name]"
    policy_file.write_text(build.policy([{"name": build.plugin(tmp_path / "mine.py", body)}]))
    await until_scores(client, [0, 5, 10])
    assert "on a few of the cluster's nodes, scorer mine.py raised KeyError" in caplog.text
    assert await metric(client, "reprieve_plugin_errors_total") == 0


async def test_a_module_in_force_is_not_called_from_another_thread(serve, policy_file, tmp_path, monkeypatch):
    build.plugin(tmp_path / "counting.py", "calls.append(1); return view.free('cpu')", above="calls = []")
    monkeypatch.syspath_prepend(tmp_path)
    client = await serve(build.cluster(*OBJECTS), scoring=[{"name": "counting:it"}])
    policy_file.write_text(build.policy([{"name": "counting:it", "weight": 2}], mode="shadow"))
    await until_metric(client, "reprieve_policy_info", 1, mode="shadow")
    assert sys.modules.pop("counting").calls == []


@pytest.mark.parametrize("times_out", [False, True])
async def test_a_plugin_that_hangs_does_not_hold_up_a_protection(
    serve, policy_file, tmp_path, monkeypatch, shared, times_out
):
    monkeypatch.setattr(policy_file_module, "LOOK_EVERY", 0.01)
    monkeypatch.setattr(policy_file_module, "try_importing", lambda *_: None)  # it passed that, and hangs now
    monkeypatch.setattr(policy_file_module, "LOAD_TIMEOUT", 0.5 if times_out else 600)
    client = await serve(build.cluster(*OBJECTS))
    hang = "import shared_with_plugin as shared\nshared.entered.set(); shared.go_on.wait()"
    policy_file.write_text(build.policy([{"name": build.plugin(tmp_path / "mine.py", "pass", above=hang)}]))
    assert await asyncio.to_thread(shared.entered.wait, 60)
    if times_out:
        await until_metric(client, "reprieve_policy_last_reload_successful", 0)
        monkeypatch.setattr(policy_file_module, "LOAD_TIMEOUT", 600)
    policy_file.write_text(protecting := build.policy(protect=[{"namespaces": ["default"]}]))
    await until_metric(client, "reprieve_policy_info", 1, hash=build.parse(protecting.encode()).digest)
    assert await preempt(client, offer(a=["big"])) == {}


@pytest.mark.parametrize(
    ("kernel", "argument", "cause"),
    [
        (KERNEL, "view", "does not compile"),
        (KERNEL.replace("njit", "njit('f8[:](f8[:])')"), "view.free('cpu')", "does not fit .*pass .copy()"),
    ],
)
async def test_a_kernel_that_cannot_run_is_a_bad_policy(policy_file, tmp_path, kernel, argument, cause):
    build.plugin(tmp_path / "mine.py", f"return double({argument})", above=kernel)
    policy_file.write_text(build.policy([{"name": "mine.py"}]))
    with pytest.raises(InputError, match=rf"policy\.yaml: scorer mine\.py {cause}"):
        async with serving([], "127.0.0.1", 0, policy_file):
            pass


async def test_at_the_start_a_kernel_that_needs_real_nodes_is_compiled_before_it_is_ready(
    policy_file, tmp_path, shared
):
    body = "values = view.label('price').astype(float); shared.kernel = double; return double(values)"
    build.plugin(tmp_path / "mine.py", body, above=f"import shared_with_plugin as shared\n{KERNEL}")
    policy_file.write_text(build.policy([{"name": "mine.py"}]))
    async with serving([build.record(node("a", labels={"price": "2"}))], "127.0.0.1", 0, policy_file):
        assert shared.kernel.signatures


async def test_scoring_waits_for_the_last_binding_and_pauses_after_a_wait_times_out(live, serve, clock):
    async def best(name, **fields):
        args = {"Pod": pod(name, cpu=1, **fields), "NodeNames": list("ab")}
        reply = await (await client.post("/prioritize", json=args)).json()
        return [each["Host"] for each in reply if each["Score"] == 10]

    await live.synced(node("a"), node("b"))
    client = await serve(live.cluster, live.watcher, scoring=[{"name": "bin-pack"}])
    assert await best("claimant", volumes=build.claim()) == await best("first") == await best("first") == []
    second = await clock.waiting(best("second"))
    live.fake.put(pod("first", "b", 1))
    assert await second == ["b"]

    assert await clock.after(0.25, best("waits-in-vain")) == await best("does-not-wait") == ["b"]
    clock.advance(1)
    assert await best("is-waited-for") == await clock.after(0.25, best("waits-again")) == ["b"]


async def test_a_plugin_is_told_where_a_pending_pod_went(serve, tmp_path):
    told = (
        "@it.when_bound\ndef told(binding):\n    went.append(binding.node)\n    1 / len(binding.pod.labels)"
    )
    build.plugin(
        tmp_path / "mine.py", f"return [went.count(n) for n in view.names]\n{told}", above="went = []"
    )
    cluster = build.cluster(*OBJECTS, pod("one"), pod("two"))
    client = await serve(cluster, scoring=[{"name": "mine.py"}])
    with cluster.overlay("Pod", {"one": build.record(pod("one", "a"))}):
        pass
    for each in (pod("one", "b", labels={"app": "x"}), pod("one", "b"), pod("never-pending", "a")):
        cluster.put(build.record(each))
    assert await scores(client) == [0, 10, 0]
    cluster.put(build.record(pod("two", "c")))  # the plugin raises, and the cache still takes the pod
    assert (await scores(client), cluster.pod("two").node) == ([0, 10, 10], "c")
    assert await metric(client, "reprieve_plugin_errors_total", kind="scorer", plugin="mine.py") == 1
