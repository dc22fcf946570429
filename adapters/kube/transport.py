"""Connections to one server: its TLS, its proxy, and the headers that say who we are."""

import base64
import contextlib
import ssl
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextvars import ContextVar
from pathlib import Path
from typing import Any

import urllib3
from urllib3.connection import HTTPConnection
from urllib3.contrib.socks import SOCKSProxyManager

from adapters.core.errors import BadSetting
from adapters.core.redaction import redacted, register_secret
from adapters.kube.auth.kubeconfig import Cluster
from adapters.kube.auth.kubeconfig_file import Pem, read_bytes
from adapters.kube.proxy import Proxy, proxy_for

_CONNECT_TIMEOUT = 5.0
_KEPT_CONNECTIONS = 16

# urllib3 hands a connection nothing of the caller's, so this goes around it.
_before_sending: ContextVar[Callable[[], None]] = ContextVar("before_sending")


class Transport:
    """Making one reads the certificates and sends nothing. Safe on any thread."""

    def __init__(
        self,
        cluster: Cluster,
        headers: Sequence[tuple[str, str]] = (),
        client_certificate: tuple[Pem, Pem] | None = None,
    ) -> None:
        server = urllib3.util.parse_url(cluster.server)
        self._headers = urllib3.HTTPHeaderDict({"User-Agent": "svcmirror"})
        self._headers.extend(headers)
        if cluster.disable_compression:
            self._headers["Accept-Encoding"] = "identity"
        options: dict[str, Any] = {"maxsize": _KEPT_CONNECTIONS}
        if server.scheme == "https":
            context = _tls_context(cluster, client_certificate)
            options |= {"ssl_context": context, "cert_reqs": context.verify_mode}
            options["server_hostname"] = cluster.tls_server_name or None
        self._pools = _pool_manager(proxy_for(server, cluster.proxy_url), cluster, options)
        self._pools.pool_classes_by_scheme = {
            scheme: _checking(pool) for scheme, pool in self._pools.pool_classes_by_scheme.items()
        }
        is_proxied = isinstance(self._pools, urllib3.ProxyManager)
        self._sends_whole_urls = is_proxied and server.scheme == "http"

    def send(
        self,
        method: str,
        url: str,
        headers: Mapping[str, str],
        body: bytes | None,
        timeout: float,
        before_sending: Callable[[], None] = lambda: None,
    ) -> urllib3.BaseHTTPResponse:
        """One attempt. `before_sending` runs once the connection stands, and may raise."""
        merged = self._headers.copy()
        for name, value in headers.items():
            merged.setdefault(name, value)
        _before_sending.set(before_sending)
        # A ProxyManager's own `urlopen` would join the values of a repeated header into one.
        return self._pools.connection_from_url(url).urlopen(
            method,
            url if self._sends_whole_urls else urllib3.util.parse_url(url).request_uri,
            body,
            merged,
            timeout=urllib3.Timeout(connect=min(timeout, _CONNECT_TIMEOUT), read=timeout),
            retries=False,
            redirect=False,
            assert_same_host=False,
            preload_content=False,
        )

    def drop_connections(self) -> None:
        self._pools.clear()


def basic_auth(username: str, password: str) -> str:
    """The value of an Authorization header, which is from now on redacted."""
    encoded = base64.b64encode(f"{username}:{password}".encode()).decode()
    register_secret(encoded)
    return f"Basic {encoded}"


def symptom(error: BaseException) -> str:
    """The same words for the same fault, so that a repeat is not logged as news."""
    if isinstance(error, urllib3.exceptions.NewConnectionError):
        return f"cannot be reached: {getattr(error.__cause__, 'strerror', None) or 'no route'}"
    if isinstance(error, urllib3.exceptions.TimeoutError | TimeoutError):
        return "did not answer in time"
    if isinstance(error, urllib3.exceptions.SSLError):
        return f"failed the TLS exchange: {redacted(str(error))}"
    if isinstance(error, urllib3.exceptions.ProxyError):
        return "cannot be reached through the proxy"
    if isinstance(error, urllib3.exceptions.DecodeError):
        return "answered with broken gzip"
    return "broke the connection"


class _CheckingConnection(HTTPConnection):
    def request(self, *args: Any, **kwargs: Any) -> None:
        if self.is_closed:
            self.connect()
        _before_sending.get()()
        super().request(*args, **kwargs)


def _checking(pool: Any) -> Any:
    base = pool.ConnectionCls
    bases = (_CheckingConnection,) if base is HTTPConnection else (_CheckingConnection, base)
    return type(pool.__name__, (pool,), {"ConnectionCls": type(base.__name__, bases, {})})


def _pool_manager(
    proxy: Proxy | None, cluster: Cluster, options: dict[str, Any]
) -> urllib3.PoolManager:
    if proxy is None:
        return urllib3.PoolManager(**options)
    if proxy.url.scheme in ("socks5", "socks5h"):
        # With either scheme, kubectl has the proxy look the server's name up.
        url = f"socks5h://{proxy.url.host}:{proxy.url.port or 1080}"
        return SOCKSProxyManager(url, proxy.username or None, proxy.password or None, **options)
    if proxy.username or proxy.password:
        login = basic_auth(proxy.username, proxy.password)
        options["proxy_headers"] = {"Proxy-Authorization": login}
    if proxy.url.scheme == "https":
        options["proxy_ssl_context"] = _tls_context(cluster, None)
    return urllib3.ProxyManager(proxy.url.url, **options)


def _tls_context(cluster: Cluster, client_certificate: tuple[Pem, Pem] | None) -> ssl.SSLContext:
    """Verifies the chain and the name as Go does.

    The default context of Python 3.13 also demands key identifiers, which older clusters' CAs lack.
    """
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN  # The authority need not be a root.
    context.hostname_checks_common_name = False
    if cluster.insecure:
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
        urllib3.disable_warnings(urllib3.exceptions.InsecureRequestWarning)
    elif cluster.authority:
        pem = read_bytes(cluster.authority).decode("ascii", "ignore")
        try:
            context.load_verify_locations(cadata=pem)
        except (ssl.SSLError, ValueError):
            raise BadSetting("its certificate-authority is not a PEM certificate") from None
    else:
        context.load_default_certs()
    if client_certificate:
        with _as_file(client_certificate[0]) as chain, _as_file(client_certificate[1]) as key:
            try:
                # Without a password, OpenSSL would ask for one on the terminal.
                context.load_cert_chain(chain, key, password="")
            except ssl.SSLError:
                raise BadSetting(
                    "its client-certificate and client-key are not an unencrypted PEM pair"
                ) from None
    return context


@contextlib.contextmanager
def _as_file(pem: Pem) -> Iterator[Path]:
    """`ssl` takes a client's certificate and key only from files."""
    if isinstance(pem, Path):
        pem.open("rb").close()  # Its own error would not say which file it could not read.
        yield pem
        return
    with tempfile.NamedTemporaryFile() as file:
        file.write(pem)
        file.flush()
        yield Path(file.name)
