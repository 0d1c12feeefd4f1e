"""Mutual TLS, and following its files."""

import asyncio
import logging
import ssl
from pathlib import Path
from typing import Any, NamedTuple, NoReturn

from extender.kube.documents import naming
from extender.kube.schema import InputError

log = logging.getLogger(__name__)

MAX_FILE = 2**20  # bytes


class TlsFiles(NamedTuple):
    """The server's certificate and key, and the CA of its callers."""

    cert: Path
    key: Path
    client_ca: Path


class _Connection(ssl.SSLObject):
    """A TLS connection that logs why its handshake failed."""

    def do_handshake(self) -> None:
        try:
            super().do_handshake()
        except ssl.SSLError as error:
            if error.errno == ssl.SSL_ERROR_SSL:  # the event loop would drop it without a word
                log.warning("a TLS handshake failed: %s", getattr(error, "verify_message", error.reason))
            raise


class LatestContext(ssl.SSLContext):
    """A listener keeps one context for life, and a context cannot forget a CA. So this one delegates."""

    current: ssl.SSLContext

    def wrap_bio(self, *args: Any, **kwargs: Any) -> ssl.SSLObject:
        return self.current.wrap_bio(*args, **kwargs)


class Tls:
    """The listener's SSL context, which follows its files. Raises InputError if they are bad at the start."""

    def __init__(self, files: TlsFiles) -> None:
        self.is_current = True  # the files as they stand are the ones in use
        self.context = LatestContext(ssl.PROTOCOL_TLS_SERVER)
        self._files = files
        self._last_read = self._last_tried = _contents(files)
        self.context.current = _load(files)

    async def poll(self) -> None:
        before, self._last_read = self._last_read, await asyncio.to_thread(_contents, self._files)
        # Half of a chain or a bundle can be valid, so wait until two reads agree.
        if self._last_read != before or self._last_read == self._last_tried:
            return
        self._last_tried = self._last_read
        try:
            self.context.current = await asyncio.to_thread(_load, self._files)
        except InputError as error:
            self.is_current = False
            log.error("keeping the last good certificates: %s", error)
        else:
            self.is_current = True
            log.info("reloaded the certificates")


def _read(path: Path) -> bytes:
    with naming(path), path.open("rb") as file:
        if len(data := file.read(MAX_FILE + 1)) > MAX_FILE:
            raise InputError("larger than 1 MiB")
        return data


def _contents(files: TlsFiles) -> list[bytes] | str:
    """Return the bytes of the files, or why they cannot be read."""
    try:
        return list(map(_read, files))
    except InputError as error:
        return str(error)


def _load(files: TlsFiles) -> ssl.SSLContext:
    def no_password() -> NoReturn:  # OpenSSL would ask on the terminal
        raise InputError("the key is encrypted")

    for path in files:  # OpenSSL's errors name no file
        _read(path)
    _trusting(files.cert)
    context = _trusting(files.client_ca)
    context.verify_mode = ssl.CERT_REQUIRED
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN  # as in Kubernetes, the CA need not be a root
    context.sslobject_class = _Connection
    with naming(files.key):
        try:
            context.load_cert_chain(files.cert, files.key, no_password)
        except ssl.SSLError as error:
            cause = f" ({error.reason})" if error.reason else ""
            raise InputError(f"expected the PEM key of {files.cert}{cause}") from None
    return context


def _trusting(path: Path) -> ssl.SSLContext:
    """A context that trusts these certificates, and not the system's."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    with naming(path):
        try:
            context.load_verify_locations(path)
        except ssl.SSLError:
            raise InputError("expected whole PEM certificates, in UTF-8") from None
    return context
