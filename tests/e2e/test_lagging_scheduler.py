"""A scheduler whose pod watch trails the extender's."""

import asyncio
import json
import ssl

import aiohttp
from aiohttp import web

from loadtests.rig.binaries import version
from loadtests.rig.control_plane import SCHEDULER
from loadtests.rig.reprieve import scheduler_config
from tests.build import HOST, node, pod
from tests.e2e.support import pod_names


def slow_proxy(http, server, token):
    # Seconds for each event. Before 1.33 a retry waits out its backoff, which the lag must outlast.
    lag = 0.05 if version() >= (1, 33) else 0.5

    async def forward(request):
        headers = {
            "Authorization": f"Bearer {token}",
            "Accept": "application/json",
            "Content-Type": request.content_type,
        }
        slow = request.path.endswith("/pods") and "watch" in request.query
        async with http.request(
            request.method, server + request.path_qs, data=await request.read(), headers=headers
        ) as reply:
            response = web.StreamResponse(status=reply.status, headers={"Content-Type": reply.content_type})
            await response.prepare(request)
            async for line in reply.content:
                await asyncio.sleep(lag * slow)
                await response.write(line)
        return response

    app = web.Application()
    app.router.add_route("*", "/{path:.*}", forward)
    return app


def preempt_on_each_node(plane, kubeconfig):
    """Return the evicted pods, and how often the scheduler asked again."""
    nodes = ["n0", "n1", "n2"]
    for name in nodes:
        big = (pod(f"big-{name}-{i}", name, 1, age=900) for i in range(2))
        plane.api.create(node(name), *big, *(pod(f"small-{name}-{i}", name, 0.25, age=9) for i in range(8)))
    before = pod_names(plane.api)
    with plane.extender() as extender:
        with plane.scheduler(scheduler_config(extender.url, "--kubeconfig", str(kubeconfig))):
            for name in nodes:
                [urgent] = plane.api.create(
                    pod(f"on-{name}", cpu=2, priority=1000, nodeSelector={HOST: name})
                )
                plane.api.wait_until_bound(urgent)
        return before - pod_names(plane.api), extender.metric("reprieve_preemptions_total") - len(nodes)


async def test_its_repeat_calls_evict_nobody_more(plane, aiohttp_server, tmp_path):
    config = json.loads(plane.kubeconfig(SCHEDULER).read_text())
    [cluster], [user] = config["clusters"], config["users"]
    context = ssl.create_default_context(cafile=cluster["cluster"]["certificate-authority"])
    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(ssl=context)) as http:
        proxy = await aiohttp_server(slow_proxy(http, cluster["cluster"]["server"], user["user"]["token"]))
        cluster["cluster"] = {"server": str(proxy.make_url(""))}
        (tmp_path / "kubeconfig").write_text(json.dumps(config))
        evicted, repeats = await asyncio.to_thread(preempt_on_each_node, plane, tmp_path / "kubeconfig")
    assert sorted(name.partition("-")[0] for name in evicted) == ["big"] * 6
    assert repeats > 0
