"""Which proxy leads to the API server, by Go's rules. Python's know no CIDRs, and proxy loopback too."""

import os
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network

from aiohttp import encode_basic_auth
from yarl import URL

from extender.kube.schema import InputError


def proxy_for(server: URL, proxy_url: str) -> URL | None:
    """A cluster's proxy-url comes before the environment, and NO_PROXY does not apply to it."""
    source, address = "proxy-url", proxy_url
    if not address:
        source = f"{server.scheme.upper()}_PROXY"
        address = _variable(source)
        exempt = any(_matches(rule.strip(), server) for rule in _variable("NO_PROXY").lower().split(","))
        if not address or exempt or is_loopback(server):
            return None
    try:
        proxy = URL(address if "://" in address else f"http://{address}")
    except ValueError:  # the address may hold a password, so it is not shown
        raise InputError(f"{source} is not a URL") from None
    if proxy.scheme not in ("http", "https"):
        raise InputError(
            f"{source} is a {proxy.scheme.upper()} proxy, which is not supported; use an HTTP one"
        )
    return proxy


def proxy_login(proxy: URL | None) -> list[tuple[str, str]]:
    """The header for the user and password in a proxy's URL, if it has them."""
    if not (proxy and proxy.user):
        return []
    return [("Proxy-Authorization", encode_basic_auth(proxy.user, proxy.password or ""))]


def is_loopback(server: URL) -> bool:
    address = _address(server)
    return address.is_loopback if address else server.host == "localhost"


def _address(server: URL) -> IPv4Address | IPv6Address | None:
    try:
        return ip_address(server.host or "")
    except ValueError:
        return None


def _variable(name: str) -> str:
    return os.environ.get(name) or os.environ.get(name.lower(), "")


def _matches(rule: str, server: URL) -> bool:
    """A rule is `*`, a CIDR, or an address or domain with an optional port. Names are never resolved."""
    if rule == "*":
        return True
    host, bare_ipv6 = server.host or "", rule.count(":") > 1 and "]" not in rule
    name = rule if bare_ipv6 else rule.removesuffix(f":{server.port}")
    if address := _address(server):
        try:
            return address in ip_network(name.strip("[]"), strict=False)
        except ValueError:
            return False
    domain = name.removeprefix("*")  # with a leading dot, it matches subdomains alone
    return bool(domain) and (host == domain or host.endswith("." + domain.removeprefix(".")))
