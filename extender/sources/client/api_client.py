"""Setting up kubernetes-asyncio's ApiClient. No other module imports that package."""

import ssl
from typing import TYPE_CHECKING, Any, NamedTuple

from yarl import URL

from extender.kube.schema import InputError
from extender.sources.client.pem_file import as_file
from extender.sources.client.proxies import proxy_login

if TYPE_CHECKING:
    from kubernetes_asyncio.client import ApiClient as ApiClient

BAD_CERTIFICATE = "the client certificate needs to be PEM, with a key that fits and is not encrypted"


class Transport(NamedTuple):
    """What an ApiClient cannot change once it is made. The certificates and the key are PEM, or empty."""

    proxy: URL | None
    server_name: str = ""
    insecure: bool = False
    authority: bytes = b""
    certificate: bytes = b""
    key: bytes = b""


def new_client(transport: Transport) -> "ApiClient":
    """Raises InputError."""
    # The import takes half a second, which commands that read only files need not pay.
    from kubernetes_asyncio.client import ApiClient, Configuration

    if transport.insecure and transport.authority:
        raise InputError("insecure-skip-tls-verify and a certificate-authority are both set")
    if b"ENCRYPTED" in transport.certificate + transport.key:  # OpenSSL would prompt for the password
        raise InputError(BAD_CERTIFICATE)
    configuration: Any = Configuration()
    configuration.verify_ssl = not transport.insecure
    configuration.tls_server_name = transport.server_name
    configuration.disable_strict_ssl_verification = True  # older EKS certificates have no key identifiers
    configuration.trust_env = False  # proxies.py has chosen the proxy, and kubectl reads no ~/.netrc
    if transport.proxy:
        configuration.proxy = transport.proxy.with_user(None)  # aiohttp's errors would show the password
        configuration.proxy_headers = proxy_login(transport.proxy)
    with (
        as_file(transport.authority) as configuration.ssl_ca_cert,
        as_file(transport.certificate) as configuration.cert_file,
        as_file(transport.key) as configuration.key_file,
    ):
        try:
            client = ApiClient(configuration)
        except ssl.SSLError:
            raise InputError(BAD_CERTIFICATE) from None
    # As in Go, the cluster's CA need not be a root. That is Python's default from 3.13, and the library has
    # no setting for it.
    connector: Any = client.rest_client.pool_manager.connector
    connector._ssl.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    return client
