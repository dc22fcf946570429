"""How to reach one server: its address, the proxy on the way, and its TLS settings."""

import re
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

import requests
from requests.utils import DEFAULT_CA_BUNDLE_PATH, select_proxy
from urllib3.util import Url, parse_url

from adapters.core.errors import BadSetting
from adapters.core.redaction import redacted
from adapters.core.text import printable
from adapters.http.tls import Tls, TlsSettings
from adapters.http.url import ServerUrl

_SCHEME = re.compile(r"^\w+://")
_PROXY_SCHEMES = ("http", "https", "socks4", "socks4a", "socks5", "socks5h")


class Proxy(NamedTuple):
    """An HTTP or SOCKS proxy. Its login is kept apart from its URL."""

    url: Url
    username: str
    password: str

    @classmethod
    def of(cls, url: Url) -> "Proxy":
        username, _, password = (url.auth or "").partition(":")
        bare = Url(url.scheme, host=url.host, port=url.port)
        return cls(bare, unquote(username), unquote(password))

    @property
    def port(self) -> int:
        return self.url.port or {"http": 80, "https": 443}.get(str(self.url.scheme), 1080)

    @property
    def is_socks(self) -> bool:
        return str(self.url.scheme).startswith("socks")


class HttpRoute(NamedTuple):
    """Everything that a transport needs to connect to one server."""

    origin: str  # Scheme, host and port.
    proxy: Proxy | None
    tls: TlsSettings

    @classmethod
    def from_environment(cls, url: ServerUrl, tls: Tls, option: str) -> "HttpRoute":
        """With the proxy and the default CAs that requests would choose. Raises BadSetting."""
        tls.check()
        try:
            found = requests.Session().merge_environment_settings(
                url.origin, {}, None, tls.ca_file or True, None
            )
            proxy = _proxy(select_proxy(url.origin, found["proxies"]), url)
            bundle = found["verify"] if isinstance(found["verify"], str) else DEFAULT_CA_BUNDLE_PATH
            route = cls(url.origin, proxy, replace(tls, ca_file=bundle))
            if route.is_https:
                Path(bundle).stat()
        except (OSError, ValueError) as error:
            raise BadSetting(
                f"{option} {url} cannot be used: {printable(redacted(str(error)))}; check the URL, "
                "HTTP_PROXY, HTTPS_PROXY and REQUESTS_CA_BUNDLE"
            ) from None
        return route

    @property
    def is_https(self) -> bool:
        return self.origin.startswith("https:")

    @property
    def target_prefix(self) -> str:
        """What precedes the path in a request line: a forwarding proxy is sent whole URLs."""
        is_forwarded = self.proxy and not (self.proxy.is_socks or self.is_https)
        return self.origin if is_forwarded else ""


def _proxy(text: str | None, server: ServerUrl) -> Proxy | None:
    if not text:
        return None
    # Unchecked, what precedes a # in the password would be taken for the host, and be called.
    variable = f"{server.origin.partition(':')[0].upper()}_PROXY"
    ServerUrl.parse(f"http://{_SCHEME.sub('', text)}", variable)
    url = parse_url(text if _SCHEME.match(text) else f"http://{text}")
    if url.scheme not in _PROXY_SCHEMES:
        raise ValueError(f"a proxy cannot have the scheme {url.scheme}")
    return Proxy.of(url)
