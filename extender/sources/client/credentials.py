"""What a kubeconfig's user presents to the API server."""

import math
import time
from typing import NamedTuple
from urllib.parse import quote as escape

from aiohttp import encode_basic_auth

from extender.kube.schema import InputError, quote
from extender.sources.client import exec_plugin, oidc
from extender.sources.client.kubeconfig import Cluster, User

TOKEN_FILE_PERIOD = 60  # seconds between reads, as in client-go: the kubelet rotates a token before it ends


class Credentials(NamedTuple):
    """An Authorization header, a certificate with its key, or both. They last until the time `expires`."""

    authorization: str = ""
    certificate: bytes = b""
    key: bytes = b""
    expires: float = math.inf


async def credentials_of(user: User, cluster: Cluster) -> Credentials:
    """Raises InputError, or OSError for a file that cannot be read."""
    if user.username and (user.token or user.token_file):
        raise InputError("the user has both a token and a username")
    own = Credentials("", user.certificate(), user.key())
    if user.token_file and (not user.token or user.path(user.token_file).exists()):
        token = user.path(user.token_file).read_text(errors="replace")
        if not token.strip():
            raise InputError(f"{user.token_file} is empty")
        return own._replace(authorization=_bearer(token), expires=time.time() + TOKEN_FILE_PERIOD)
    if user.token:
        return own._replace(authorization=_bearer(user.token))
    if user.username:
        return own._replace(authorization=encode_basic_auth(user.username, user.password))
    if user.auth_provider:
        if (name := user.auth_provider.name) != "oidc":
            raise InputError(f"auth-provider {quote(name)} is not supported; use an exec plugin")
        token, expires = await oidc.id_token(user.auth_provider.config, user)
        return own._replace(authorization=_bearer(token), expires=expires)
    if own.certificate or not user.exec:  # a plugin runs only for a user who has nothing else
        return own
    status = await exec_plugin.run(user.exec, user, cluster)
    return Credentials(
        _bearer(status.get("token") or ""),
        (status.get("clientCertificateData") or "").encode(),
        (status.get("clientKeyData") or "").encode(),
        status.get("expirationTimestamp") or math.inf,
    )


def impersonation(user: User) -> list[tuple[str, str]]:
    """The headers for `as` and its relatives."""
    headers = [("Impersonate-Uid", user.as_uid)] if user.as_uid else []
    headers += [("Impersonate-Group", group) for group in user.as_groups]
    for key, values in user.as_user_extra.items():
        headers += [(f"Impersonate-Extra-{escape(key, safe='')}", value) for value in values]
    if headers and not user.as_user:
        raise InputError("as-uid, as-groups and as-user-extra need `as`")
    return [("Impersonate-User", user.as_user), *headers] if user.as_user else []


def _bearer(token: str) -> str:
    token = token.strip()  # a file often ends in a newline
    if not token.isprintable():
        raise InputError("the token holds a line break or another control character")
    return token and f"Bearer {token}"
