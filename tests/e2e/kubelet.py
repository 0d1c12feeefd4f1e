"""A stand-in for a kubelet's port-forward endpoint, which the real API server connects to."""

import asyncio
import ssl
import threading
from contextlib import contextmanager

import trustme
from aiohttp import web

from tests.build import node


class Kubelet:
    def __init__(self):
        self.ports = {}  # by pod's name and the port in the pod: the port on this machine's loopback
        self.port = 0

    def node(self, name, **fields):
        made = node(name, **fields)
        made["status"] |= {
            "addresses": [{"type": "InternalIP", "address": "127.0.0.1"}],
            "daemonEndpoints": {"kubeletEndpoint": {"Port": self.port}},
        }
        return made

    async def forward(self, request):
        """Channel 0 has the data and 1 the errors, and each starts with the port."""
        port, socket = int(request.query["port"]), web.WebSocketResponse(protocols=["v4.channel.k8s.io"])
        await socket.prepare(request)
        for channel in (b"\0", b"\1"):
            await socket.send_bytes(channel + port.to_bytes(2, "little"))
        try:
            reader, writer = await asyncio.open_connection(
                "127.0.0.1", self.ports[request.match_info["pod"], port]
            )
        except (KeyError, OSError):
            await socket.send_bytes(b"\1error forwarding port %d: connection refused" % port)
            return socket

        async def send():
            async for message in socket:
                assert message.data[0] == 0
                writer.write(message.data[1:])

        sending = asyncio.create_task(send())
        while data := await reader.read(1000):  # small, so that a reply takes several messages
            await socket.send_bytes(b"\0" + data)
        writer.close()
        await socket.close()
        await sending
        return socket


@contextmanager
def kubelet():
    stand_in, loop, app = Kubelet(), asyncio.new_event_loop(), web.Application()
    app.router.add_get("/portForward/{namespace}/{pod}", stand_in.forward)
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    trustme.CA().issue_cert("127.0.0.1").configure_cert(tls)
    runner = web.AppRunner(app, shutdown_timeout=1)
    loop.run_until_complete(runner.setup())
    loop.run_until_complete(web.TCPSite(runner, "127.0.0.1", 0, ssl_context=tls).start())
    stand_in.port = runner.addresses[0][1]
    thread = threading.Thread(target=loop.run_forever)
    thread.start()
    try:
        yield stand_in
    finally:
        asyncio.run_coroutine_threadsafe(runner.cleanup(), loop).result()
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        loop.close()
