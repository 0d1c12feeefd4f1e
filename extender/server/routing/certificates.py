"""The webhook's certificate. Each process signs its own, and adds it to those that the API server trusts.

So the key never leaves the process, no Secret is needed, and the chart renders nothing random.
"""

import base64
import logging
import ssl
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from extender.server.tls import LatestContext
from extender.sources.api import Api, path_of
from extender.sources.client.pem_file import as_file
from extender.sources.clock import Clock

log = logging.getLogger(__name__)

LIFETIME = timedelta(days=30)
RENEW_AFTER = LIFETIME / 2  # which leaves two weeks to notice that renewal fails
BACKDATED = timedelta(days=1)  # the first is made before we know the API server's time
MAX_TRUSTED = 32  # each restart adds one. A live replica whose own was dropped adds it again


class _Issued(NamedTuple):
    pem: bytes
    context: ssl.SSLContext
    made: datetime


class Certificates:
    """Serves a certificate that is in the MutatingWebhookConfiguration's caBundle, and renews it."""

    def __init__(self, api: Api, clock: Clock, namespace: str, name: str) -> None:
        """name: of both the Service and the MutatingWebhookConfiguration."""
        self.is_trusted = False  # the one in use was in the caBundle at the last look
        self.context = LatestContext(ssl.PROTOCOL_TLS_SERVER)
        self._api = api
        self._clock = clock
        self._host = f"{name}.{namespace}.svc"
        self._path = path_of("admissionregistration.k8s.io/v1", "", "mutatingwebhookconfigurations", name)
        self._in_use = self._newest = _issue(self._host, self._now())
        self.context.current = self._in_use.context

    async def poll(self) -> None:
        """A new certificate is used one look after it was added, when the API servers have seen it."""
        if abs(self._now() - self._newest.made) > RENEW_AFTER:
            self._newest = _issue(self._host, self._now())
        configuration = await self._api.send("GET", self._path)
        bundle = base64.b64decode(configuration["webhooks"][0]["clientConfig"].get("caBundle") or "")
        if self._newest.pem in bundle:
            self._in_use = self._newest
            self.context.current = self._newest.context
        self.is_trusted = self._in_use.pem in bundle
        if self._newest.pem not in bundle:
            await self._publish(bundle, configuration["metadata"]["resourceVersion"])

    async def _publish(self, bundle: bytes, version: str) -> None:
        kept = _unexpired(bundle, self._now())[1 - MAX_TRUSTED :]
        value = base64.b64encode(b"".join([*kept, self._newest.pem])).decode()
        patch = [
            {"op": "test", "path": "/metadata/resourceVersion", "value": version},  # replicas take turns
            {"op": "add", "path": "/webhooks/0/clientConfig/caBundle", "value": value},
        ]
        await self._api.send("PATCH", self._path, patch)
        log.info("added a certificate for %s to the webhook's caBundle", self._host)

    def _now(self) -> datetime:
        return datetime.fromtimestamp(self._clock.wall(), UTC)


def _issue(host: str, now: datetime) -> _Issued:
    """It is no CA, so it vouches for nothing but itself."""
    key = ec.generate_private_key(ec.SECP256R1())
    serial = x509.random_serial_number()
    # OpenSSL looks a trusted certificate up by its subject, so no two may share one.
    subject = x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, f"kube-reprieve-{serial:x}")])
    certificate = (
        x509.CertificateBuilder()
        .subject_name(subject)
        .issuer_name(subject)
        .public_key(key.public_key())
        .serial_number(serial)
        .not_valid_before(now - BACKDATED)
        .not_valid_after(now + LIFETIME)
        .add_extension(x509.SubjectAlternativeName([x509.DNSName(host)]), critical=False)
        .add_extension(x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]), critical=False)
        .add_extension(x509.BasicConstraints(ca=False, path_length=None), critical=True)
        .sign(key, hashes.SHA256())
    )
    pem = certificate.public_bytes(Encoding.PEM)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    with as_file(pem + key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())) as path:
        context.load_cert_chain(str(path))
    return _Issued(pem, context, now)


def _unexpired(bundle: bytes, now: datetime) -> list[bytes]:
    try:
        found = x509.load_pem_x509_certificates(bundle)
    except ValueError:  # it is empty, or a placeholder
        return []
    return [each.public_bytes(Encoding.PEM) for each in found if now < each.not_valid_after_utc]
