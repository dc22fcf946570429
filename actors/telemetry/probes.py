"""Serves /healthz, /readyz and /metrics."""

import logging
import re
import selectors
import socket
import time
from collections.abc import Callable
from dataclasses import dataclass
from http import HTTPStatus
from typing import NamedTuple

import prometheus_client

from actors.telemetry.listen_address import ListenAddress
from adapters.core.errors import BadSetting
from adapters.core.redaction import redacted
from adapters.core.threads import MonitoredThread

log = logging.getLogger(__name__)

MAX_CLIENTS = 256
_MAX_REQUEST_BYTES = 32 * 1024
_CLIENT_TIMEOUT = 10.0  # For the whole exchange, so a client cannot prolong it.
_ACCEPT_PAUSE = 0.05

_END_OF_HEAD = re.compile(rb"\n\r?\n")
_PLAIN_TEXT = "text/plain; charset=utf-8"
_METRICS_TEXT = "text/plain; version=0.0.4; charset=utf-8"


class Pages(NamedTuple):
    """What the probe server shows. Each `why_not` returns None when all is well."""

    why_not_live: Callable[[], str | None]
    why_not_ready: Callable[[], str | None]
    metrics: prometheus_client.CollectorRegistry


@dataclass
class _Exchange:
    deadline: float
    request: bytes = b""
    unsent: bytes = b""


class ProbeServer:
    """An HTTP server that answers all clients on one thread, and waits for none of them.

    A client beyond MAX_CLIENTS evicts the oldest, so slow ones cannot keep a probe out.
    """

    def __init__(self, address: ListenAddress, pages: Pages) -> None:
        self.pages = pages
        self.socket = _listen(address)
        self._clients: dict[socket.socket, _Exchange] = {}  # The oldest is first.
        self._selector = selectors.DefaultSelector()
        self._selector.register(self.socket, selectors.EVENT_READ)

    def start(self) -> None:
        MonitoredThread("probes", self._serve).start()
        log.info("listening", extra={"port": self.socket.getsockname()[1]})

    def _serve(self) -> None:
        while True:
            ready = {key.fileobj for key, _ in self._selector.select(1 if self._clients else None)}
            now = time.monotonic()
            for client, exchange in list(self._clients.items()):
                is_over = client in ready and self._advance(client, exchange)
                if is_over or now > exchange.deadline:
                    self._drop(client)
            if self.socket in ready:  # Only one, so each is read before it can be evicted.
                self._accept()

    def _accept(self) -> None:
        if len(self._clients) >= MAX_CLIENTS:
            self._drop(next(iter(self._clients)))
        try:
            client, _ = self.socket.accept()
        except OSError:  # It has left already, or the process is out of descriptors.
            time.sleep(_ACCEPT_PAUSE)
            return
        client.setblocking(False)
        self._clients[client] = _Exchange(time.monotonic() + _CLIENT_TIMEOUT)
        self._selector.register(client, selectors.EVENT_READ)

    def _advance(self, client: socket.socket, exchange: _Exchange) -> bool:
        """Reads or writes what it can. True once the exchange is over."""
        try:
            if not exchange.unsent:
                received = client.recv(_MAX_REQUEST_BYTES - len(exchange.request))
                exchange.request += received
                if not _END_OF_HEAD.search(exchange.request):
                    return not received or len(exchange.request) >= _MAX_REQUEST_BYTES
                exchange.unsent = _response(self.pages, exchange.request)
                self._selector.modify(client, selectors.EVENT_WRITE)
            exchange.unsent = exchange.unsent[client.send(exchange.unsent) :]
        except BlockingIOError:
            return False
        except Exception:  # Whatever it is, the next probe needs this thread.
            log.debug("a probe's request failed", exc_info=True)
            return True
        return not exchange.unsent

    def _drop(self, client: socket.socket) -> None:
        del self._clients[client]
        self._selector.unregister(client)
        client.close()


def _listen(address: ListenAddress) -> socket.socket:
    host = address.host or ("::" if socket.has_dualstack_ipv6() else "")
    try:
        listener = socket.create_server(
            (host, address.port),
            family=socket.AF_INET6 if ":" in host else socket.AF_INET,
            backlog=socket.SOMAXCONN,
            dualstack_ipv6=":" in host and socket.has_dualstack_ipv6(),
        )
    except OSError as error:
        cause = (error.strerror or str(error)).partition(" (while")[0]
        raise BadSetting(
            f"--listen {address.host}:{address.port} cannot be used: {cause}; "
            "choose another address or port"
        ) from None
    listener.setblocking(False)
    return listener


def _response(pages: Pages, request: bytes) -> bytes:
    method, _, rest = request.partition(b" ")
    if method != b"GET":
        return _answer(HTTPStatus.NOT_IMPLEMENTED, "use GET\n")
    # The paths with an underscore are transflect's.
    match b"/" + rest.partition(b" ")[0].partition(b"?")[0].lstrip(b"/"):
        case b"/healthz" | b"/_liveness":
            return _probe_answer(pages.why_not_live())
        case b"/readyz" | b"/_readiness":
            return _probe_answer(pages.why_not_ready())
        case b"/metrics":
            text = prometheus_client.generate_latest(pages.metrics).decode()
            return _answer(HTTPStatus.OK, text, _METRICS_TEXT)
        case _:
            return _answer(HTTPStatus.NOT_FOUND, "try /healthz, /readyz or /metrics\n")


def _probe_answer(why_not: str | None) -> bytes:
    if why_not is None:
        return _answer(HTTPStatus.OK, "OK")
    return _answer(HTTPStatus.SERVICE_UNAVAILABLE, f"{why_not}\n")


def _answer(status: HTTPStatus, text: str, content_type: str = _PLAIN_TEXT) -> bytes:
    body = redacted(text).encode()
    head = (
        f"HTTP/1.0 {status.value} {status.phrase}\r\n"
        f"Content-Type: {content_type}\r\nContent-Length: {len(body)}\r\n\r\n"
    )
    return head.encode() + body
