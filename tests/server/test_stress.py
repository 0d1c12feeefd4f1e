"""Faults and sizes that must not stop the server."""

import asyncio
import io
import json
import logging
import os
import signal
import subprocess
import sys

import aiohttp
import pytest

from extender.policy import reload as policy_file_module
from extender.policy.protection_index import ProtectionIndex
from extender.server import logs
from extender.server.bodies import MAX_NODES
from extender.server.lifecycle import serving
from loadtests.rig.processes import free_port
from tests import build
from tests.build import node, pod
from tests.fake_api import until
from tests.server.capped import COMMAND
from tests.server.support import until_metric


def line(text):
    return logging.makeLogRecord({"msg": text})


def test_lines_beyond_the_backlog_are_dropped_whole_and_counted(monkeypatch):
    monkeypatch.setattr(logs, "MAX_BACKLOG", 10_000)
    reading, writing = os.pipe()
    handler, lines = logs.Backlogged(writing), [f"{i:0999}" for i in range(1000)]
    for each in lines:
        handler.handle(line(each))
    assert handler.dropped > 800
    with os.fdopen(reading) as pipe:
        read = [pipe.readline().strip() for _ in range(1000 - handler.dropped)]
        assert read == sorted(set(read) & set(lines))
        handler.flush()
        handler.handle(line("again"))
        assert pipe.readline() == "again\n"
    before = handler.dropped
    handler.handle(line("to a closed pipe"))
    handler.flush()
    assert handler.dropped == before + 1
    os.close(writing)


async def test_a_stderr_that_nobody_reads_stops_neither_the_routes_nor_sigterm():
    port, (reading, writing) = free_port(), os.pipe()
    process = await asyncio.create_subprocess_exec(
        *COMMAND, "serve", "--sample", f"--listen=127.0.0.1:{port}", stdout=subprocess.DEVNULL, stderr=writing
    )
    try:
        async with asyncio.timeout(300), aiohttp.ClientSession(f"http://127.0.0.1:{port}") as http:
            assert b"listening" in await asyncio.to_thread(read_until, reading, b"listening")
            for _ in range(2000):  # each logs about 100 bytes, and a pipe holds 64 KiB
                async with http.post("/preempt", data=b"{") as response:
                    assert response.status == 400
            assert (await http.get("/healthz")).status == 200
            process.send_signal(signal.SIGTERM)
            assert await process.wait() == 0
    finally:
        if process.returncode is None:
            process.kill()
        os.close(reading)
        os.close(writing)


def read_until(descriptor, word):
    text = b""
    while word not in text:
        text += os.read(descriptor, 4096)
    return text


async def fail():
    raise RuntimeError("a slip")


async def await_a_cancelled_future():
    (future := asyncio.Future()).cancel()
    await future


@pytest.mark.parametrize("work", [fail, await_a_cancelled_future])
async def test_only_a_vital_tasks_death_fails_healthz(serve, caplog, work):
    client = await serve(build.cluster())
    for vital, answer in ((False, (200, "ok\n")), (True, (500, f"{work.__name__} died\n"))):
        caplog.clear()
        client.service.tasks.spawn(work(), vital=vital)
        await until(lambda: f"{work.__name__} died" in caplog.text)
        response = await client.get("/healthz")
        assert (response.status, await response.text()) == answer


async def test_stopping_is_no_death(serve):
    client = await serve(build.cluster())
    client.service.tasks.stop()
    assert (await client.get("/healthz")).status == 200


async def test_when_it_is_ready_no_pod_is_left_to_judge(monkeypatch):
    judged = []
    monkeypatch.setattr(ProtectionIndex, "_classify", lambda _, row, __: judged.append(row))
    records = map(build.record, [node("a"), *(pod(f"p{i}", "a") for i in range(1000))])
    async with serving(records, "127.0.0.1", 0):
        assert set(judged) == set(range(1000))


async def test_an_argument_whose_type_raises_is_a_bad_edit(serve, policy_file, tmp_path, caplog):
    above = "from typing import Annotated\nfrom pydantic import AfterValidator"
    build.plugin(
        tmp_path / "mine.py", "return 0", parameters="n: Annotated[int, AfterValidator(len)]", above=above
    )
    client = await serve(build.cluster())
    policy_file.write_text(build.policy([{"name": "mine.py", "args": {"n": 1}}]))
    await until_metric(client, "reprieve_policy_last_reload_successful", 0)
    assert "scoring[0].args.n: TypeError: object of type 'int' has no len()" in caplog.text


async def test_any_failure_to_load_is_a_bad_edit(serve, policy_file, monkeypatch):
    client = await serve(build.cluster())
    monkeypatch.setattr(policy_file_module, "_warm", lambda *_: 1 / 0)
    policy_file.write_text(build.policy(mode="shadow"))
    await until_metric(client, "reprieve_policy_last_reload_successful", 0)


async def test_each_edit_frees_the_plugin_that_it_replaces(serve, policy_file, tmp_path, monkeypatch, caplog):
    shared = type(sys)("shared_with_plugin")
    shared.tables = []
    monkeypatch.setattr(policy_file_module, "RELEASE_AFTER", 0)
    monkeypatch.setitem(sys.modules, shared.__name__, shared)
    above = """import weakref, shared_with_plugin
table = np.zeros(2**18)
shared_with_plugin.tables.append(weakref.ref(table))
@numba.njit
def kernel(values):
    return values + table[0]"""
    client = await serve(build.cluster(node("a")), periodic=False)
    # New code, new code that fails to load, the same code with another weight, and no plugin file.
    for number, last_line, weight, alive in (
        (1, "", 1, [True]),
        (2, "", 1, [False, True]),
        (3, "1 / 0", 1, [False, True, False]),
        (2, "", 2, [False, False, False, True]),
        (2, "", 0, [False, False, False, False]),
    ):
        body = f"return kernel(view.free('cpu')) * {number}"
        build.plugin(tmp_path / "mine.py", body, above=f"{above}\n{last_line}")
        policy_file.write_text(build.policy([{"name": "mine.py", "weight": weight}] if weight else None))
        await client.turn()
        await client.turn()
        reply = await client.post("/prioritize", json={"Pod": pod("p"), "NodeNames": ["a"]})
        assert (reply.status, "left out" in caplog.text) == (200, False)
        assert [table() is not None for table in shared.tables] == alive


@pytest.mark.parametrize(
    ("verb", "field", "kind"),
    [("prioritize", "NodeNames", list), ("preempt", "NodeNameToMetaVictims", dict.fromkeys)],
)
async def test_too_many_nodes_are_refused(serve, verb, field, kind):
    client = await serve(build.cluster(node("a")))
    body = json.dumps({"Pod": pod("p"), field: kind(map(str, range(MAX_NODES + 1)))}).encode()
    response = await client.post(f"/{verb}", data=io.BytesIO(body))
    assert (response.status, (await response.json())["Error"]) == (400, f"{field}: more than 200,000 nodes")
