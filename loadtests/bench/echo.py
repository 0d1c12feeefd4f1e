"""The baseline for round trips: an aiohttp and orjson server that only echoes. Usage: echo.py PORT"""

import sys

import orjson
import uvloop
from aiohttp import web


async def _filter(request: web.Request) -> web.Response:
    names = orjson.loads(await request.read())["NodeNames"]
    return web.Response(body=orjson.dumps({"NodeNames": names}), content_type="application/json")


async def _prioritize(request: web.Request) -> web.Response:
    scores = [{"Host": name, "Score": 0} for name in orjson.loads(await request.read())["NodeNames"]]
    return web.Response(body=orjson.dumps(scores), content_type="application/json")


if __name__ == "__main__":
    app = web.Application()
    app.add_routes([web.post(f"{prefix}/filter", _filter) for prefix in ("", "/offload")])
    app.add_routes([web.post("/prioritize", _prioritize)])
    web.run_app(app, host="127.0.0.1", port=int(sys.argv[1]), access_log=None, loop=uvloop.new_event_loop())
