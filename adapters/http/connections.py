"""The connection pools under requests and the Kubernetes client.

An HttpRoute goes in; a urllib3 PoolManager comes out, with connections of our own.
Only this module subclasses urllib3, which has no public hook for a check right before sending, for
a deadline, or for new certificates on each connection. setup.cfg bounds its version.
"""

import functools
import http.client
import io
import socket
import threading
import time
from collections.abc import Callable
from typing import Any

from urllib3 import BaseHTTPResponse, HTTPConnectionPool, PoolManager, ProxyManager, Retry
from urllib3.connection import HTTPConnection, HTTPSConnection
from urllib3.contrib.socks import SOCKSProxyManager

from adapters.http.route import HttpRoute
from adapters.http.secret import basic_auth

NO_RETRIES = Retry(total=False)

# The libraries pass nothing of the caller's on to a connection, so this goes around them.
_call = threading.local()


def begin_call(before_sending: Callable[[], None], deadline: float) -> None:
    """Sets the rules for the next request of this thread.

    `before_sending` runs once the connection stands, and may raise. `deadline` is the
    `time.monotonic()` by which the whole reply must have arrived.
    """
    _call.before_sending, _call.deadline = before_sending, deadline


def pool_manager(route: HttpRoute, size: int, max_wait: float | None = None) -> PoolManager:
    """Keeps `size` connections, makes one attempt for each request, and follows no redirect.

    When all are busy, a request waits up to `max_wait` for one. With None it opens another.
    """
    options: dict[str, Any] = {"maxsize": size, "block": bool(max_wait), "retries": NO_RETRIES}
    if route.is_https:
        options["server_hostname"] = route.tls.server_name
    manager: PoolManager
    if (proxy := route.proxy) is None:
        manager = _Direct(**options)
    elif proxy.is_socks:
        manager = _Socks(proxy.url.url, proxy.username or None, proxy.password or None, **options)
    else:
        if proxy.username or proxy.password:
            login = basic_auth(proxy.username, proxy.password)
            options["proxy_headers"] = {"Proxy-Authorization": login}
        manager = _Proxied(proxy.url.url, **options)
    factories: dict[str, Any] = {
        scheme: functools.partial(_pool_class(base), route=route, max_wait=max_wait)
        for scheme, base in manager.pool_classes_by_scheme.items()
    }
    manager.pool_classes_by_scheme = factories
    return manager


@functools.cache  # Only the garbage collector frees a class, and each new token brings new pools.
def _pool_class(base: Any) -> Any:
    mixin = _TlsConnection if issubclass(base.ConnectionCls, HTTPSConnection) else _Connection
    members = {"response_class": _Response}
    connection = type(base.ConnectionCls.__name__, (mixin, base.ConnectionCls), members)
    return type(base.__name__, (_Pool, base), {"ConnectionCls": connection})


class _Direct(PoolManager):
    def urlopen(self, method: str, url: str, **options: Any) -> BaseHTTPResponse:  # type: ignore[override]
        # Not `super()`: a ProxyManager would join the values of a repeated header into one.
        return PoolManager.urlopen(self, method, url, redirect=False, **options)


class _Proxied(_Direct, ProxyManager):  # type: ignore[misc]
    pass


class _Socks(_Direct, SOCKSProxyManager):
    pass


class _Pool(HTTPConnectionPool):
    """Bounds the wait for a free connection."""

    def __init__(self, *args: Any, max_wait: float | None, **options: Any) -> None:
        super().__init__(*args, **options)
        self.max_wait = max_wait

    def _get_conn(self, timeout: float | None = None) -> Any:
        return super()._get_conn(self.max_wait)  # requests gives no timeout, and would never stop.


class _Connection(HTTPConnection):
    """Sends a request in one write, right after a last check that it may still go.

    Waiting for a free connection, connecting and TLS can take seconds, in which a Lease may run
    out. And urllib3 sends head and body apart, which costs a packet, a wake-up of the server and
    two turns at the GIL.
    """

    def __init__(self, *args: Any, route: HttpRoute, **options: Any) -> None:
        super().__init__(*args, **options)
        self.route = route
        self._unsent: list[bytes] | None = None

    def request(self, *args: Any, **kwargs: Any) -> None:
        parts: list[bytes] = []
        self._unsent = parts
        try:
            super().request(*args, **kwargs)
        finally:
            self._unsent = None
        if self.sock is None:  # Without TLS, `send` would connect.
            self.connect()
        _call.before_sending()
        self.send(b"".join(parts))

    def send(self, data: Any) -> None:
        if self._unsent is None:
            super().send(data)
        else:
            self._unsent.append(data)


class _TlsConnection(_Connection, HTTPSConnection):
    """Asks for its certificates each time it connects, so that a rotated CA takes effect."""

    def connect(self) -> None:
        tls = self.route.tls
        # If the server speaks plain HTTP, this connection's TLS ends at the proxy.
        self.ssl_context = tls.context(anonymous=not self.route.is_https)
        self.cert_reqs = self.ssl_context.verify_mode
        if self.proxy_config and self.proxy and self.proxy.scheme == "https":
            self.proxy_config = self.proxy_config._replace(ssl_context=tls.context(anonymous=True))
        super().connect()


class _Response(http.client.HTTPResponse):
    """Ends at the call's deadline.

    A socket's timeout starts anew with every byte, so a server that drips its reply could hold a
    worker for ever.
    """

    def __init__(self, sock: socket.socket, *args: Any, **kwargs: Any) -> None:
        reader: Any = _Reader(sock, _call.deadline)
        super().__init__(reader, *args, **kwargs)


class _Reader(io.RawIOBase):
    def __init__(self, sock: socket.socket, deadline: float) -> None:
        self._stream = sock.makefile("rb", buffering=0)
        self._deadline = deadline
        self._socket = sock

    def makefile(self, _mode: str) -> io.BufferedReader:
        """All that HTTPResponse asks of its socket."""
        return io.BufferedReader(self)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int | None:
        left = self._deadline - time.monotonic()
        if left <= 0:
            raise TimeoutError
        if left < (self._socket.gettimeout() or 0):
            self._socket.settimeout(left)
        return self._stream.readinto(buffer)

    def close(self) -> None:
        self._stream.close()
        super().close()
