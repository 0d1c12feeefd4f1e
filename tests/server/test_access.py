"""Who can call what: mutual TLS, its files, and the status port."""

import asyncio
import shutil

import aiohttp
import pytest
import trustme
import uvloop
from cryptography.hazmat.primitives import serialization
from typer.testing import CliRunner

from extender.cli import app
from extender.kube.schema import InputError
from extender.server.lifecycle import serving
from extender.server.tls import Tls
from extender.sources import tasks
from loadtests.rig.processes import free_port
from tests import build
from tests.build import node, offer, pod
from tests.certificates import Certificates
from tests.fake_api import until


@pytest.fixture
def ours(tmp_path, monkeypatch):
    monkeypatch.setattr(tasks, "INTERVAL", 0.01)
    return Certificates(tmp_path / "ours")


@pytest.fixture
def theirs(tmp_path):
    return Certificates(tmp_path / "theirs")


async def fetch(url, context=True, body=None):
    """The status and text, or None if the connection is refused."""
    try:
        async with (
            aiohttp.ClientSession() as http,
            http.request("POST" if body else "GET", url, json=body, ssl=context) as response,
        ):
            return response.status, await response.text()
    except aiohttp.ClientError:
        return None


def test_only_a_caller_with_a_certificate_from_the_ca_is_served(ours, theirs, caplog, monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", str(theirs.ca))  # the system's trust counts for nothing

    async def check():
        async with serving([], "127.0.0.1", 0, tls=Tls(ours.server)) as url:
            status, text = await fetch(url / "decisions", ours.caller(ours))
            assert (status, text) == (200, '{"decisions":[],"evictions":[]}')
            assert await fetch(url / "decisions", ours.caller(None)) is None
            assert await fetch(url / "decisions", ours.caller(theirs)) is None
            assert await fetch(url.with_scheme("http") / "decisions") is None

    uvloop.run(check())
    for cause in ("PEER_DID_NOT_RETURN_A_CERTIFICATE", "unable to get local issuer", "HTTP_REQUEST"):
        assert cause in caplog.text


def test_the_files_are_followed_and_the_last_good_set_is_kept(ours, theirs):
    async def check():
        tls, port = Tls(ours.server), free_port()
        kept = ours.caller(ours), theirs.caller(ours), theirs.caller(theirs)

        async def served():
            return [await fetch(url / "healthz", context) is not None for context in kept]

        async def reload_metric():
            _, text = await fetch(f"http://127.0.0.1:{port}/metrics")
            return text.split("\nreprieve_tls_last_reload_successful ")[1][0]

        async with serving([], "127.0.0.1", 0, tls=tls, status=("127.0.0.1", port)) as url:
            assert await served() == [True, False, False]
            shutil.copy(theirs.server.cert, ours.server.cert)  # and not yet its key
            await until(lambda: not tls.is_current)
            assert (await served(), await reload_metric()) == ([True, False, False], "0")
            shutil.copy(theirs.server.key, ours.server.key)
            await until(lambda: tls.is_current)
            assert (await served(), await reload_metric()) == ([False, True, False], "1")
            ours.ca.write_bytes(theirs.ca.read_bytes()[:200])
            await until(lambda: not tls.is_current)
            assert await served() == [False, True, False]
            shutil.copy(theirs.ca, ours.ca)
            await until(lambda: tls.is_current)
            assert await served() == [False, False, True]

    uvloop.run(check())


async def test_files_as_an_editor_saves_them_and_a_ca_that_is_no_root(tmp_path):
    ours = Certificates(tmp_path, trustme.CA().create_child_ca())
    caller = ours.caller(ours)
    for path in ours.server:
        path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n") + b"# a note\r\n")
    async with serving([], "127.0.0.1", 0, tls=Tls(ours.server)) as url:
        assert await fetch(url / "healthz", caller) == (200, "ok\n")


def encrypted(data):
    secret = serialization.BestAvailableEncryption(b"secret")
    key = serialization.load_pem_private_key(data, None)
    return key.private_bytes(serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, secret)


@pytest.mark.parametrize(
    ("which", "damage", "cause"),
    [
        ("cert", None, "server.crt: No such file"),
        ("cert", lambda data: data[:300], "server.crt: expected whole PEM certificates"),
        ("cert", lambda data: data.decode().encode("utf-16"), "server.crt: .* in UTF-8"),
        ("key", lambda data: b"", "server.key: expected the PEM key of .*server.crt"),
        ("key", lambda data: trustme.CA().private_key_pem.bytes(), "KEY_VALUES_MISMATCH"),
        ("key", encrypted, "server.key: the key is encrypted"),
        ("client_ca", lambda data: b"", "ca.crt: expected whole PEM certificates"),
        ("client_ca", lambda data: data + data[:300], "ca.crt: expected whole PEM certificates"),
        ("client_ca", lambda data: data * 2000, "ca.crt: larger than 1 MiB"),
    ],
)
def test_a_bad_file_is_named(ours, which, damage, cause):
    path = getattr(ours.server, which)
    if damage:
        path.write_bytes(damage(path.read_bytes()))
    else:
        path.unlink()
    with pytest.raises(InputError, match=cause):
        Tls(ours.server)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("--tls-cert c --tls-key k", "give all of"),
        ("--tls-client-ca a", "give all of"),
        ("--status-listen 8889", "--status-listen: expected HOST:PORT"),
    ],
)
def test_bad_options_are_refused(arguments, cause):
    result = CliRunner().invoke(app, ["serve", "--sample", *arguments.split()], env={"COLUMNS": "200"})
    assert result.exit_code == 2
    assert cause in result.output


async def test_the_status_port_has_no_verbs_and_names_no_pod(policy_file):
    policy_file.write_text(build.policy(protect=[{"name": "games", "namespaces": ["secret-games"]}]))
    objects = [
        *(node(f"secret-{name}") for name in "ab"),
        pod("secret-game", "secret-a", 4, namespace="secret-games"),
        pod("secret-batch", "secret-b", 4, 10),
    ]
    port, offered = free_port(), offer(**{"secret-a": ["secret-game"], "secret-b": ["secret-batch"]})
    args = {"Pod": pod("secret-urgent", cpu=4, priority=1000), "NodeNameToMetaVictims": offered}
    records, status = list(map(build.record, objects)), f"http://127.0.0.1:{port}"
    async with serving(records, "127.0.0.1", 0, policy_file, status=("127.0.0.1", port)) as url:
        assert "secret-batch" in (await fetch(url / "preempt", body=args))[1]
        assert (await fetch(url / "preempt", body={"Pod": pod("secret", priority="secret")}))[0] == 400
        shown = await asyncio.gather(
            *(fetch(f"{status}/{path}") for path in ("healthz", "readyz", "metrics"))
        )
        assert [(code, "secret" in text) for code, text in shown] == [(200, False)] * 3
        assert 'reprieve_spared_total{rule="games"} 1' in shown[2][1]
        assert (await fetch(f"{status}/decisions"))[0] == 404
        for verb in ("filter", "offload/filter", "prioritize", "preempt"):
            assert (await fetch(f"{status}/{verb}", body=args))[0] == 404
