"""Which credentials `connect` takes when it is given no kubeconfig."""

import ssl

import pytest
import trustme
from kubernetes_asyncio.config import incluster_config

from extender.kube.schema import InputError
from extender.sources.api import connect
from tests.build import node
from tests.fake_api import FakeApi


@pytest.fixture
async def in_a_pod(aiohttp_server, monkeypatch, tmp_path):
    """A pod's environment, less the token, for an API server with one node."""
    authority, context, fake = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), FakeApi()
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(tmp_path / "ca.crt")
    fake.put(node("by-service-account"))
    server = await aiohttp_server(fake.app(), ssl=context)
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", str(server.port))
    monkeypatch.setenv("KUBECONFIG", str(tmp_path / "kubeconfig"))
    monkeypatch.setattr(incluster_config, "SERVICE_TOKEN_FILENAME", str(tmp_path / "token"))
    monkeypatch.setattr(incluster_config, "SERVICE_CERT_FILENAME", str(tmp_path / "ca.crt"))
    return fake


async def first_node():
    api = await connect(None)
    try:
        nodes = []
        await api.each("Node", 30, nodes.append, cached=True)
        return nodes[0]["metadata"]["name"]
    finally:
        await api.close()


async def test_the_service_account_comes_before_the_kubeconfig_variable(in_a_pod, live, tmp_path):
    live.fake.put(node("by-kubeconfig"))
    assert await first_node() == "by-kubeconfig"
    (tmp_path / "token").write_text(in_a_pod.token)
    assert await first_node() == "by-service-account"


async def test_with_neither_the_error_names_both(in_a_pod):
    with pytest.raises(InputError, match=r"cannot use a service account or .*kubeconfig"):
        await connect(None)
