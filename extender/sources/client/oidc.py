"""The `oidc` auth-provider: its ID token, and refreshing that at the issuer."""

import base64
import ssl
import time
from typing import Any

import aiohttp
import orjson
from yarl import URL

from extender.kube.schema import InputError
from extender.sources.client.kubeconfig import User
from extender.sources.client.proxies import proxy_for

MARGIN = 10  # seconds before its end at which a token is refreshed, as in client-go
TIMEOUT = 30  # seconds for each call to the issuer

Settings = dict[str, str | None]

# By the settings in the file. Reading that again must not bring back a refresh token that is used up.
_newest: dict[object, Settings] = {}


async def id_token(settings: Settings, user: User) -> tuple[str, float]:
    """Return the token and when to refresh it. The kubeconfig is not written to."""
    settings = _newest.setdefault(tuple(settings.items()), dict(settings))
    if _refresh_at(settings) <= time.time():
        try:
            await _refresh(settings, user)
        except (aiohttp.ClientError, OSError, ValueError, LookupError, TypeError) as error:
            cause = f"the issuer's answer has no {error}" if isinstance(error, KeyError) else error
            raise InputError(
                f"auth-provider oidc has no valid id-token, and got no new one: {cause}"
            ) from None
    return settings["id-token"] or "", _refresh_at(settings)


def _refresh_at(settings: Settings) -> float:
    try:
        claims = (settings.get("id-token") or "").split(".")[1]
        return float(orjson.loads(base64.urlsafe_b64decode(claims + "=="))["exp"]) - MARGIN
    except (ValueError, LookupError, TypeError):
        return 0


async def _refresh(settings: Settings, user: User) -> None:
    if missing := [key for key in ("idp-issuer-url", "client-id", "refresh-token") if not settings.get(key)]:
        raise InputError(f"its config has no {missing[0]}")
    key = "idp-certificate-authority"
    authority = user.certificates(key, settings.get(key) or "", settings.get(f"{key}-data") or "")
    context = ssl.create_default_context(cadata=authority or None)
    context.verify_flags = ssl.VERIFY_X509_PARTIAL_CHAIN  # as in Go: not strict, and a CA need not be a root

    async def call(method: str, address: str, **options: Any) -> Any:
        if (url := URL(address)).scheme != "https":
            raise InputError("the issuer does not use https")
        options |= {"ssl": context, "proxy": proxy_for(url, ""), "allow_redirects": False}
        async with aiohttp.request(method, url, timeout=aiohttp.ClientTimeout(TIMEOUT), **options) as reply:
            if reply.status != 200:
                raise InputError(f"the issuer answered {reply.status}; log in again")
            return orjson.loads(await reply.read())

    issuer = await call(
        "GET", f"{str(settings['idp-issuer-url']).rstrip('/')}/.well-known/openid-configuration"
    )
    names = ("client-id", "client-secret", "refresh-token")
    form = {name.replace("-", "_"): settings[name] for name in names if settings.get(name)}
    granted = await call("POST", issuer["token_endpoint"], data=form | {"grant_type": "refresh_token"})
    settings["id-token"] = str(granted["id_token"])
    settings["refresh-token"] = granted.get("refresh_token") or settings["refresh-token"]
