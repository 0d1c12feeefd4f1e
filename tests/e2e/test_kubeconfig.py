"""kubectl is the oracle: a kubeconfig reaches the same server as the same user, or is refused by name."""

import asyncio
import base64
import json
import os
import pty
import sys
from asyncio.subprocess import DEVNULL, PIPE

import aiohttp
import pytest
import trustme

from extender.kube.schema import InputError
from loadtests.rig.binaries import tool, version
from tests.clusters import (
    EXEC,
    PATH,
    Proxy,
    Server,
    encoded,
    whoami,
    without_key_identifiers,
    write_config,
    write_plugin,
)

TOKEN = {"token": "secret"}
# Linux takes this for loopback, but Go does not, so proxies apply to it.
NOT_LOOPBACK = "0.0.0.0"


@pytest.fixture(scope="module")
def kubectl():
    return (tool("kubectl"), "get", "--raw", PATH)


@pytest.fixture(autouse=True)
def config(monkeypatch, tmp_path):
    for name in ("HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY", "KUBERNETES_SERVICE_HOST"):
        monkeypatch.delenv(name, raising=False)
        monkeypatch.delenv(name.lower(), raising=False)
    monkeypatch.setenv("KUBECONFIG", str(tmp_path / "kube/config"))
    (tmp_path / "kube").mkdir()
    return tmp_path / "kube/config"


@pytest.fixture
async def server(aiohttp_server):
    return await Server("staging").start(aiohttp_server)


async def run(command, stdin=DEVNULL):
    process = await asyncio.create_subprocess_exec(*command, stdin=stdin, stdout=PIPE, stderr=PIPE)
    output, errors = await process.communicate()
    return None if process.returncode else json.loads(output), errors.decode()


@pytest.fixture
def agreed(kubectl):
    """Return what the server saw, which must be the same for both clients."""

    async def agreed():
        theirs, errors = await run(kubectl)
        assert theirs, errors
        assert await whoami() == theirs
        return theirs

    return agreed


@pytest.mark.parametrize(
    ("files", "reached", "token"),
    [
        ("staging:prod", "staging", "s"),
        ("prod:staging", "prod", "p"),
        ("empty:missing::comment:prod:staging", "prod", "p"),
        ("choice:staging:prod", "prod", "p"),
        ("shadow:staging", "prod", "shadow"),  # it wins the names, but sets no current-context
    ],
)
async def test_a_list_of_files(aiohttp_server, server, agreed, monkeypatch, tmp_path, files, reached, token):
    prod = await Server("prod").start(aiohttp_server)
    write_config(tmp_path / "staging", "s", s=(server.cluster, {"token": "s", "as": "someone"}))
    write_config(tmp_path / "prod", "p", p=(prod.cluster, {"token": "p"}))
    write_config(tmp_path / "shadow", "", s=(prod.cluster, {"token": "shadow"}))
    for name, text in {"empty": "", "comment": "# none\n", "choice": "current-context: p\nusers:"}.items():
        (tmp_path / name).write_text(text)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("KUBECONFIG", files)
    seen = await agreed()
    assert (seen["server"], seen["user"]) == (reached, f"Bearer {token}")


async def test_paths_are_relative_to_the_file_that_has_them(server, agreed, config, monkeypatch, tmp_path):
    client = server.authority.issue_cert("admin")
    server.authority.cert_pem.write_to_path(config.parent / "ca.crt")
    client.cert_chain_pems[0].write_to_path(config.parent / "admin.crt")
    client.private_key_pem.write_to_path(config.parent / "admin.key")
    cluster = {"server": server.cluster["server"], "certificate-authority": "ca.crt"}
    write_config(config, x=(cluster, {"client-certificate": "admin.crt", "client-key": "admin.key"}))
    monkeypatch.setenv("KUBECONFIG", f"{write_config(tmp_path / 'first')}:{config}")
    assert (await agreed())["certificate"] == "admin"


@pytest.mark.parametrize("kind", ["intermediate", "older EKS"])
async def test_certificates_that_python_refuses_by_default(aiohttp_server, agreed, config, kind):
    root = trustme.CA()
    parts = (root.create_child_ca(),) if kind == "intermediate" else (root, without_key_identifiers(root))
    server = await Server(kind, *parts).start(aiohttp_server)
    write_config(config, x=(server.cluster, TOKEN))
    assert (await agreed())["server"] == kind


@pytest.mark.parametrize(
    "change",
    [
        {"certificate-authority-data": encoded(trustme.CA().cert_pem)},
        {"certificate-authority-data": None},
        {"tls-server-name": "other.test"},
    ],
    ids=["another CA", "no CA", "another name"],
)
async def test_a_server_that_is_not_trusted_gets_no_token(server, kubectl, config, change):
    write_config(config, x=(server.cluster | change, TOKEN))
    assert "x509" in (await run(kubectl))[1]
    with pytest.raises(aiohttp.ClientConnectorCertificateError):
        await whoami()
    assert server.seen == []


async def test_a_server_that_need_not_be_trusted(server, agreed, config):
    write_config(config, x=({"server": server.cluster["server"], "insecure-skip-tls-verify": True}, TOKEN))
    assert (await agreed())["user"] == "Bearer secret"


async def test_plain_http_beyond_loopback_gets_no_token(aiohttp_server, agreed, config):
    server = await Server("plain").start(aiohttp_server, secure=False)
    write_config(config, x=({"server": f"http://{NOT_LOOPBACK}:{server.port}"}, TOKEN))
    assert (await agreed())["user"] is None


@pytest.mark.parametrize(
    ("user", "expected"),
    [
        ({"tokenFile": "token"}, "Bearer filed"),
        ({"tokenFile": "token"} | TOKEN, "Bearer filed"),
        ({"username": "a", "password": "b"}, "Basic YTpi"),
        ({"exec": {"apiVersion": f"{EXEC}/v1beta1", "command": "false"}} | TOKEN, "Bearer secret"),
    ],
)
async def test_which_of_a_users_credentials_counts(server, agreed, config, user, expected):
    (config.parent / "token").write_text("filed\n")
    write_config(config, x=(server.cluster, user))
    assert (await agreed())["user"] == expected


async def test_an_oidc_token_that_is_still_valid(server, agreed, config):
    token = f"e30.{base64.urlsafe_b64encode(json.dumps({'exp': 2**33}).encode()).decode().rstrip('=')}.x"
    settings = {"id-token": token, "client-id": "c", "idp-issuer-url": server.cluster["server"]}
    write_config(config, x=(server.cluster, {"auth-provider": {"name": "oidc", "config": settings}}))
    assert (await agreed())["user"] == f"Bearer {token}"


async def test_impersonation(server, agreed, config):
    extra = {"example.com/team": ["a", "b"], "100% sure": ["yes"]}
    user = {"as": "viewer", "as-uid": "7", "as-groups": ["one", "two"], "as-user-extra": extra}
    write_config(config, x=(server.cluster, TOKEN | user))
    assert len((await agreed())["as"]) == 7


@pytest.mark.parametrize("command", ["./bin/login", "bin/login", "login-on-path"])
async def test_a_plugin_by_a_relative_command(server, agreed, config, monkeypatch, tmp_path, command):
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    path = (config.parent if "/" in command else tmp_path) / command
    fields = {"command": command, "args": ["a b"], "env": [{"name": "WHO", "value": "c"}]}
    user = write_plugin(path, "{'token': sys.argv[1] + os.environ['WHO']}", **fields)
    write_config(config, x=(server.cluster, user))
    assert (await agreed())["user"] == "Bearer a bc"


@pytest.mark.parametrize(("version", "provided"), [("v1", True), ("v1beta1", True), ("v1", False)])
async def test_what_a_plugin_is_told(server, agreed, config, tmp_path, version, provided):
    fields = {"apiVersion": f"{EXEC}/{version}", "provideClusterInfo": provided}
    user = write_plugin(tmp_path / "login", "{'token': json.dumps(info, sort_keys=True)}", **fields)
    server.authority.cert_pem.write_to_path(config.parent / "ca.crt")
    cluster = {
        "server": server.cluster["server"],
        "certificate-authority": "ca.crt",
        "tls-server-name": "api.test",
        "extensions": [{"name": f"{EXEC}/exec", "extension": {"audience": "staging"}}],
    }
    write_config(config, x=(cluster, user))
    assert ("audience" in (await agreed())["user"]) == provided


async def test_a_plugin_that_grants_a_certificate(server, agreed, config, tmp_path):
    client = server.authority.issue_cert("admin")
    pems = {"clientCertificateData": client.cert_chain_pems[0], "clientKeyData": client.private_key_pem}
    status = repr({key: blob.bytes().decode() for key, blob in pems.items()})
    write_config(config, x=(server.cluster, write_plugin(tmp_path / "login", status)))
    assert (await agreed())["certificate"] == "admin"


async def test_a_plugin_prompts_on_the_terminal(server, kubectl, config, tmp_path):
    prompt = "assert info['spec']['interactive']; print('Code:', file=sys.stderr)"
    write_config(config, x=(server.cluster, write_plugin(tmp_path / "login", "{'token': input()}", prompt)))
    ours = "import json, uvloop, tests.clusters as c; print(json.dumps(uvloop.run(c.whoami())))"
    for command in (kubectl, (sys.executable, "-c", ours)):
        keyboard, terminal = pty.openpty()
        os.write(keyboard, b"123456\n")
        seen, errors = await run(command, terminal)
        os.close(keyboard)
        os.close(terminal)
        assert errors == "Code:\n"
        assert seen["user"] == "Bearer 123456"


@pytest.mark.parametrize(
    ("host", "no_proxy", "proxied"),
    [
        (NOT_LOOPBACK, "", True),
        (NOT_LOOPBACK, "10.0.0.0/8, 0.0.0.0/24", False),
        (NOT_LOOPBACK, "10.0.0.0/8,::/0", True),
        (NOT_LOOPBACK, ".0", True),
        (NOT_LOOPBACK, "0.0.0.0:{port}", False),
        (NOT_LOOPBACK, "0.0.0.0:1", True),
        (NOT_LOOPBACK, "*", False),
        ("127.0.0.1", "", False),
    ],
)
async def test_proxies_from_the_environment(server, agreed, config, monkeypatch, host, no_proxy, proxied):
    if no_proxy == ".0" and version()[:2] < (1, 34):
        pytest.skip("an older kubectl matches a domain against the end of an address")
    cluster = server.cluster | {"server": f"https://{host}:{server.port}", "tls-server-name": "api.test"}
    write_config(config, x=(cluster, TOKEN))
    async with Proxy(server.port) as proxy:
        monkeypatch.setenv("https_proxy", proxy.address)
        monkeypatch.setenv("NO_PROXY", no_proxy.format(port=server.port))
        await agreed()
    assert proxy.logins == [None, None] * proxied


async def test_proxy_url_comes_before_the_environment(server, agreed, config, monkeypatch):
    monkeypatch.setenv("NO_PROXY", "*")
    async with Proxy(server.port) as proxy:
        write_config(config, x=(server.cluster | {"proxy-url": f"http://a:b%40@{proxy.address}"}, TOKEN))
        await agreed()
    assert proxy.logins == ["Basic YTpiQA=="] * 2


def plugin(command, *args, **fields):
    return {"exec": {"apiVersion": f"{EXEC}/v1beta1", "command": command, "args": list(args)} | fields}


@pytest.mark.parametrize(
    ("cluster", "user", "cause"),
    [
        ({"insecure-skip-tls-verify": True}, TOKEN, "insecure-skip-tls-verify and a certificate-authority"),
        ({"certificate-authority": "config"}, TOKEN, "certificate-authority-data are both set"),
        ({"certificate-authority-data": "YQ=="}, TOKEN, "not a PEM certificate"),
        ({"certificate-authority-data": "a"}, TOKEN, "not base64"),
        ({}, {"client-certificate-data": "YQ==", "client-key-data": "YQ=="}, "client certificate needs"),
        ({}, {"tokenFile": "gone"}, "No such file.*gone"),
        ({}, {"token": 5}, r"users\[0\].user.token"),
        ({}, TOKEN | {"username": "a"}, "both a token and a username"),
        ({}, TOKEN | {"as-groups": ["one"]}, "need `as`"),
        ({}, {"auth-provider": {"name": "gcp"}}, "auth-provider 'gcp' is not supported"),
        ({}, {"auth-provider": {"name": "oidc"}}, "no valid id-token"),
        ({}, plugin("./gone", installHint="Ask Sam."), "gone: No such file or directory. Ask Sam."),
        ({}, plugin("false"), "false: it exited with 1"),
        ({}, plugin("echo", "secret"), "did not print JSON"),
        ({}, plugin("echo", json.dumps({"apiVersion": f"{EXEC}/v1beta1", "status": {}})), "neither a token"),
        ({}, plugin("true", apiVersion=f"{EXEC}/v1alpha1"), "v1alpha1' is not supported"),
        ({}, plugin("true", interactiveMode="Always"), "not a terminal"),
    ],
)
async def test_what_kubectl_refuses_is_refused_by_name(server, kubectl, config, cluster, user, cause):
    write_config(config, x=(server.cluster | cluster, user))
    assert (await run(kubectl))[0] is None
    with pytest.raises(InputError, match=cause):
        await whoami()
    assert server.seen == []
