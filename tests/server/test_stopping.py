"""SIGTERM while a reply is on its way. The other stages are in tests/e2e/test_signals.py."""

import asyncio
import json
import signal
import subprocess

import aiohttp

from loadtests.rig.processes import free_port
from loadtests.rig.reprieve import COMMAND
from tests.build import node, offer, pod
from tests.fake_api import until


async def test_a_request_that_has_begun_is_answered_with_the_watch_still_running(live, tmp_path):
    live.fake.put(node("a"))
    port = free_port()
    options = [f"--kubeconfig={tmp_path}/kubeconfig", f"--listen=127.0.0.1:{port}", "--log-format=json"]
    process = await asyncio.create_subprocess_exec(*COMMAND, "serve", *options, stderr=subprocess.PIPE)

    async def logged(start):
        while not json.loads(await process.stderr.readline())["message"].startswith(start):
            pass

    async def slowly(body):
        yield body[:10]
        await http.get("/healthz")  # so the start has arrived
        process.send_signal(signal.SIGTERM)
        await logged("stopping")
        process.send_signal(signal.SIGTERM)
        live.fake.put(pod("late", "a", 4))
        await until(lambda: all(queue.empty() for queue in live.fake.watches["Pod"]))
        yield body[10:]

    try:
        async with asyncio.timeout(300), aiohttp.ClientSession(f"http://127.0.0.1:{port}") as http:
            await logged("ready")
            args = {"Pod": pod("urgent", cpu=4, priority=10), "NodeNameToMetaVictims": offer(a=["late"])}
            response = await http.post("/preempt", data=slowly(json.dumps(args).encode()))
            assert (await response.json())["NodeNameToMetaVictims"] == offer(a=["late"])
            assert await process.wait() == 0
        rest = list(map(json.loads, (await process.stderr.read()).splitlines()))
        assert [each["decision"]["outcome"] for each in rest] == ["evict"]
    finally:
        if process.returncode is None:
            process.kill()
        for kind in live.fake.watches:
            live.fake.send(kind, "close")
