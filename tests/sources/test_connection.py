"""Renewing credentials, and the rules for which kubectl is no oracle."""

import asyncio
import base64
import json
import ssl
import sys
import tempfile
import time

import aiohttp
import pytest
import trustme
from aiohttp import web
from cryptography.hazmat.primitives import serialization
from yarl import URL

from extender.kube.kinds import Resource
from extender.kube.schema import InputError, timestamp
from extender.sources.api import ApiError, connect
from extender.sources.client.connection import Connection
from extender.sources.client.proxies import proxy_for
from tests.clusters import PATH, Proxy, Server, encoded, whoami, write_config, write_plugin


@pytest.fixture
async def server(aiohttp_server):
    return await Server("staging").start(aiohttp_server)


@pytest.fixture
async def opened(server, tmp_path):
    """Connect to the server as a user."""
    apis = []

    async def opened(user):
        apis.append(await connect(write_config(tmp_path / "config", x=(server.cluster, user))))
        return apis[-1]

    yield opened
    for api in apis:
        await api.close()


@pytest.fixture
def skip(monkeypatch):
    now = time.time
    return lambda seconds: monkeypatch.setattr(time, "time", lambda: now() + seconds)


def counting_plugin(folder, **status):
    """Its token is the number of its runs. It fails while there is a file named `broken`."""
    before = (
        f"if os.path.exists('{folder}/broken'): sys.exit('log in first')\n"
        f"runs = open('{folder}/runs', 'a'); runs.write('.')"
    )
    return write_plugin(folder / "login", f"{status} | {{'token': str(runs.tell())}}", before)


async def user_of(api):
    return (await api.get(PATH))["user"].removeprefix("Bearer ")


async def test_a_context_switch_does_not_move_us(aiohttp_server, server, opened, tmp_path):
    api, prod = await opened({"token": "old"}), await Server("prod").start(aiohttp_server)
    server.revoked.add("Bearer old")
    contexts = {"x": (server.cluster, {"token": "new"}), "prod": (prod.cluster, {"token": "prod"})}
    write_config(tmp_path / "config", "prod", **contexts)
    assert await user_of(api) == "new"
    assert (server.seen, prod.seen) == (["Bearer old", "Bearer new"], [])


@pytest.mark.parametrize("reused", ["every name", "the user's name"])
async def test_another_cluster_under_our_names_swaps_no_token(
    aiohttp_server, server, opened, tmp_path, caplog, reused
):
    api, prod = await opened({"token": "old"}), await Server("prod").start(aiohttp_server)
    server.revoked.add("Bearer old")
    config, user = tmp_path / "config", {"token": "prod"}
    if reused == "every name":
        write_config(config, x=(prod.cluster, user))
    else:
        write_config(config, x=(server.cluster, user), prod=(prod.cluster, {}))
        config.write_text(config.read_text().replace("cluster: x", "cluster: prod"))
    with pytest.raises(ApiError, match="401"):
        await api.get(PATH)
    assert (set(server.seen), prod.seen) == ({"Bearer old"}, [])
    assert "keeping the old kubeconfig" in caplog.text


async def test_a_plugin_runs_once_more_when_its_token_expires(opened, skip, tmp_path):
    api = await opened(counting_plugin(tmp_path, expirationTimestamp=timestamp(time.time() + 600)))
    assert [await user_of(api), await user_of(api)] == ["1", "1"]
    skip(601)
    assert await asyncio.gather(*(user_of(api) for _ in range(5))) == ["2"] * 5


async def test_a_plugin_runs_once_more_when_refused_even_if_its_kubeconfig_is_gone(server, opened, tmp_path):
    api = await opened(counting_plugin(tmp_path))
    server.revoked.add("Bearer 1")
    (tmp_path / "config").unlink()
    assert await asyncio.gather(*(user_of(api) for _ in range(5))) == ["2"] * 5


async def test_a_plugin_that_fails_shows_why_and_is_tried_later(opened, skip, tmp_path, capfd):
    api = await opened(counting_plugin(tmp_path, expirationTimestamp=timestamp(time.time() - 1)))
    (tmp_path / "broken").touch()
    assert [await user_of(api), await user_of(api)] == ["1", "1"]
    assert capfd.readouterr().err == "log in first\n"
    (tmp_path / "broken").unlink()
    skip(11)
    assert await user_of(api) == "2"


async def test_a_token_file_is_read_every_minute(opened, skip, tmp_path):
    (tmp_path / "token").write_text("first")
    api = await opened({"tokenFile": "token"})
    (tmp_path / "token").write_text("second")
    assert await user_of(api) == "first"
    skip(61)
    assert await user_of(api) == "second"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "current-context is not set"),
        ("current-context: x", "there is no context 'x'"),
        ("current-context: x\ncontexts: [{name: x}, {name: x}]", "the context 'x' twice"),
        ("current-context: x\ncontexts: [{name: x, context: {cluster: c}}]", "there is no cluster 'c'"),
        ("kind: Pod", "kind: Input should be 'Config'"),
    ],
)
async def test_a_file_that_leads_nowhere(tmp_path, text, cause):
    (tmp_path / "config").write_text(text)
    with pytest.raises(InputError, match=cause):
        await whoami(tmp_path / "config")


async def test_socks_is_refused_by_name_without_its_password(server, tmp_path):
    cluster = server.cluster | {"proxy-url": f"socks5://me:hunter2@127.0.0.1:{server.port}"}
    with pytest.raises(InputError, match="proxy-url is a SOCKS5 proxy, which is not supported") as error:
        await whoami(write_config(tmp_path / "config", x=(cluster, {})))
    assert "hunter2" not in str(error.value)


@pytest.mark.parametrize(
    ("host", "rule", "exempt"),
    [
        ("api.corp.test", "CORP.test", True),
        ("api.corp.test", "*.corp.test:443", True),
        ("corp.test", "corp.test", True),
        ("corp.test", ".corp.test", False),
        ("mycorp.test", "corp.test", False),
        ("api.corp.test", "corp.test:6443", False),
        ("10.96.0.1", "10.96.0.0/12", True),
        ("[fd00::1]", "fd00::/8", True),
        ("[fd00::1]", "[fd00::1]:443", True),
        ("[fd00::443]", "fd00::443", True),
        ("localhost", "", True),
    ],
)
def test_no_proxy(monkeypatch, host, rule, exempt):
    monkeypatch.setenv("HTTPS_PROXY", "proxy.test:3128")
    monkeypatch.setenv("NO_PROXY", f"other.test,{rule},")
    assert proxy_for(URL(f"https://{host}"), "") == (None if exempt else URL("http://proxy.test:3128"))


def id_token(name, seconds):
    claims = base64.urlsafe_b64encode(json.dumps({"exp": time.time() + seconds}).encode())
    return f"{name}.{claims.decode().rstrip('=')}.signature"


async def test_an_oidc_token_is_refreshed_with_the_newest_refresh_token(aiohttp_server, opened, skip):
    authority, context, forms = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), []
    authority.issue_cert("127.0.0.1").configure_cert(context)

    async def discover(request):
        return web.json_response({"token_endpoint": str(request.url.with_path("/token"))})

    async def grant(request):
        forms.append(form := dict(await request.post()))
        granted = {"id_token": id_token(f"id-{len(forms)}", 100), "refresh_token": f"refresh-{len(forms)}"}
        return web.json_response(granted, status=400 if form["refresh_token"] == "spent" else 200)

    app = web.Application()
    app.add_routes([web.get("/.well-known/openid-configuration", discover), web.post("/token", grant)])
    settings = {
        "idp-issuer-url": f"https://127.0.0.1:{(await aiohttp_server(app, ssl=context)).port}/",
        "idp-certificate-authority-data": encoded(authority.cert_pem),
        "client-id": "kubernetes",
        "id-token": id_token("expired", -1),
        "refresh-token": "refresh-0",
    }
    api = await opened({"auth-provider": {"name": "oidc", "config": settings}})
    assert (await user_of(api)).startswith("id-1.")
    skip(200)
    again = await opened({"auth-provider": {"name": "oidc", "config": settings}})  # the file is as it was
    assert [(await user_of(each))[:5] for each in (again, api)] == ["id-2."] * 2
    same = {"client_id": "kubernetes", "grant_type": "refresh_token"}
    assert forms == [same | {"refresh_token": f"refresh-{i}"} for i in range(2)]
    with pytest.raises(InputError, match="the issuer answered 400; log in again"):
        await opened({"auth-provider": {"name": "oidc", "config": settings | {"refresh-token": "spent"}}})


async def test_the_flag_takes_a_list_as_the_variable_does(server, tmp_path):
    config = write_config(tmp_path / "config", x=(server.cluster, {"token": "ours"}))
    assert (await whoami(tmp_path / f"absent:{config}"))["user"] == "Bearer ours"


async def test_an_error_does_not_show_the_token(aiohttp_server, tmp_path):
    async def loop(request):
        raise web.HTTPFound(request.path)

    app = web.Application()
    app.router.add_get(PATH, loop)
    cluster = {"server": f"http://127.0.0.1:{(await aiohttp_server(app)).port}"}
    with pytest.raises(aiohttp.ClientError, match="TooManyRedirects") as raised:
        await whoami(write_config(tmp_path / "config", x=(cluster, {"token": "SECRET"})))
    assert "SECRET" not in repr(raised.value)


async def test_an_error_does_not_show_a_key_in_the_wrong_field(opened):
    with pytest.raises(InputError, match="the file of client-key: No such file") as raised:
        await opened({"client-key": "SECRET"})
    assert "SECRET" not in str(raised.value)


async def test_a_missing_token_file_or_a_repeated_key_does_not_stop_us(server, tmp_path, caplog):
    config = write_config(tmp_path / "config", x=(server.cluster, {"token": "ours", "tokenFile": "absent"}))
    config.write_text(config.read_text() + "preferences: {}\n" * 2)
    assert (await whoami(config))["user"] == "Bearer ours"
    assert "preferences: given twice" in caplog.text


def embedded(certificate):
    return {
        "client-certificate-data": encoded(certificate.cert_chain_pems[0]),
        "client-key-data": encoded(certificate.private_key_pem),
    }


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has files in memory")
async def test_an_embedded_key_needs_no_temporary_folder(server, opened, monkeypatch, tmp_path):
    user = embedded(server.authority.issue_cert("admin"))
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "absent"))
    api = await opened(user)
    assert (await api.get(PATH))["certificate"] == "admin"


async def test_an_encrypted_key_is_refused_without_a_prompt(server, opened, capfd):
    certificate = server.authority.issue_cert("admin")
    key = serialization.load_pem_private_key(certificate.private_key_pem.bytes(), None)
    encrypted = key.private_bytes(
        serialization.Encoding.PEM,
        serialization.PrivateFormat.PKCS8,
        serialization.BestAvailableEncryption(b"password"),
    )
    with pytest.raises(InputError, match="is not encrypted"):
        await opened(embedded(certificate) | {"client-key-data": base64.b64encode(encrypted).decode()})
    assert capfd.readouterr().err == ""


async def test_a_new_certificate_does_not_cut_an_open_watch(aiohttp_server, tmp_path):
    authority = trustme.CA()
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    renewed = asyncio.Event()

    async def watch(request):
        response = web.StreamResponse()
        await response.prepare(request)
        await renewed.wait()
        await response.write(b"an event\n")
        return response

    async def accept_the_new_token(request):
        return web.json_response({}, status=200 if request.headers["Authorization"] == "Bearer new" else 401)

    app = web.Application()
    app.add_routes([web.get("/api/v1/nodes", watch), web.get(PATH, accept_the_new_token)])
    cluster = {
        "server": f"https://127.0.0.1:{(await aiohttp_server(app, ssl=context)).port}",
        "certificate-authority-data": encoded(authority.cert_pem),
    }

    def log_in(token):
        user = embedded(authority.issue_cert("admin")) | {"token": token}
        return write_config(tmp_path / "config", x=(cluster, user))

    api = await connect(log_in("old"))
    async with api.watch(Resource("v1", "nodes"), "1", 60, 60) as events:
        log_in("new")
        assert await api.get(PATH) == {}
        renewed.set()
        assert await events.readline() == b"an event\n"
    await api.close()


async def test_a_websocket_takes_the_proxy_the_server_name_and_the_user(aiohttp_server, tmp_path):
    authority = trustme.CA()
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("api.test").configure_cert(context)

    async def answer(request):
        socket = web.WebSocketResponse()
        await socket.prepare(request)
        await socket.send_json(
            [request.headers["Authorization"], *request.headers.getall("Impersonate-Group")]
        )
        await socket.close()
        return socket

    app = web.Application()
    app.router.add_get(PATH, answer)
    port = (await aiohttp_server(app, ssl=context)).port
    async with Proxy(port) as proxy:
        cluster = {
            "server": f"https://127.0.0.1:{port}",
            "certificate-authority-data": encoded(authority.cert_pem),
            "tls-server-name": "api.test",
            "proxy-url": f"http://a:b@{proxy.address}",
        }
        user = {"token": "ours", "as": "viewer", "as-groups": ["one", "two"]}
        connection = await Connection.open(write_config(tmp_path / "config", x=(cluster, user)))
        async with await connection.websocket(PATH) as socket:
            assert await socket.receive_json() == ["Bearer ours", "one", "two"]
        await connection.close()
    assert proxy.logins == ["Basic YTpi"]


@pytest.mark.parametrize("body", ['{"kind": "Status", "message": "not for you"}', "not for you"])
async def test_a_refusal_gives_the_reason_of_the_server_or_a_proxy(aiohttp_server, tmp_path, body):
    async def refuse(request):
        return web.Response(status=403, text=body)

    app = web.Application()
    app.router.add_get(PATH, refuse)
    cluster = {"server": f"http://127.0.0.1:{(await aiohttp_server(app)).port}"}
    with pytest.raises(ApiError, match=r"answered 403: not for you$"):
        await whoami(write_config(tmp_path / "config", x=(cluster, {})))
