"""Plugins in a running server."""

import asyncio
import sys
import threading

import pytest

from extender.kube.schema import InputError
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


async def test_a_plugin_is_compiled_off_the_loop_before_it_takes_traffic(
    serve, policy_file, tmp_path, monkeypatch
):
    shared = type(sys)("shared_with_plugin")
    shared.entered, shared.go_on, shared.compiled_before = threading.Event(), threading.Event(), []
    monkeypatch.setitem(sys.modules, shared.__name__, shared)
    body = """shared.entered.set(); shared.go_on.wait(60)
    if view.names[0] == 'a': shared.compiled_before.append(list(double.signatures))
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


async def test_a_plugin_that_fails_only_on_the_made_up_cluster_is_taken(serve, policy_file, tmp_path, caplog):
    client = await serve(build.cluster(*OBJECTS))
    build.plugin(tmp_path / "mine.py", "return [{'a': 0, 'b': 1, 'c': 2}[name] for name in view.names]")
    policy_file.write_text(build.policy([{"name": "mine.py"}]))
    await until_scores(client, [0, 5, 10])
    assert "on a made-up cluster, scorer mine.py raised KeyError" in caplog.text
    assert await metric(client, "reprieve_plugin_errors_total") == 0


async def test_a_kernel_that_does_not_compile_is_a_bad_policy(policy_file, tmp_path):
    build.plugin(tmp_path / "mine.py", "return double(view)", above=KERNEL)
    policy_file.write_text(build.policy([{"name": "mine.py"}]))
    with pytest.raises(InputError, match=r"policy\.yaml: scorer mine\.py does not compile"):
        async with serving([], "127.0.0.1", 0, policy_file):
            pass
