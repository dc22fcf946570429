"""Which proxy leads to a server, by kubectl's rules."""

import contextlib
import ipaddress
import os
from urllib.parse import unquote

from urllib3.util import Url, parse_url

from adapters.core.errors import BadSetting
from adapters.core.redaction import register_secret
from adapters.http.route import Proxy

_SCHEMES = ("http", "https", "socks5", "socks5h")


def proxy_for(server: Url, proxy_url: str) -> Proxy | None:
    """A kubeconfig's `proxy-url` always applies. The environment's has exceptions."""
    if proxy_url:
        return _parse(proxy_url, "its proxy-url")
    variable = f"{server.scheme}_proxy".upper()
    text = _variable(variable)
    exceptions = _variable("NO_PROXY").lower().split(",")
    if not text or is_loopback(server) or any(_covers(e.strip(), server) for e in exceptions):
        return None
    return _parse(text if "://" in text else f"http://{text}", variable)


def is_loopback(server: Url) -> bool:
    host = (server.host or "").strip("[]")
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def _variable(name: str) -> str:
    return os.environ.get(name) or os.environ.get(name.lower(), "")


def _covers(exception: str, server: Url) -> bool:
    """An entry of NO_PROXY is `*`, an address, a CIDR block or a domain, perhaps with a port."""
    host = server.host or ""
    with contextlib.suppress(ValueError):
        return ipaddress.ip_address(host.strip("[]")) in ipaddress.ip_network(exception, False)
    name = exception.removesuffix(f":{server.port or (443 if server.scheme == 'https' else 80)}")
    if name.startswith((".", "*.")):
        return host.endswith(name.removeprefix("*"))
    return bool(name) and (name in ("*", host) or host.endswith(f".{name}"))


def _parse(text: str, origin: str) -> Proxy:
    with contextlib.suppress(ValueError):  # Its text may quote the password.
        url = parse_url(text.strip())
        # A / ? or # in a password ends the host early, which leaves the @ behind it.
        is_cut_short = "@" in f"{url.path}{url.query}{url.fragment}"
        if url.scheme in _SCHEMES and url.host and not is_cut_short:
            password = (url.auth or "").partition(":")[2]
            for secret in filter(None, {password, unquote(password)}):
                register_secret(secret)
            if url.scheme.startswith("socks"):
                # With either scheme, kubectl has the proxy look the server's name up.
                url = url._replace(scheme="socks5h", port=url.port or 1080)
            return Proxy.of(url)
    raise BadSetting(
        f"{origin} must be an http, https or socks5 URL, with any / ? or # in its password "
        "percent-encoded"
    )
