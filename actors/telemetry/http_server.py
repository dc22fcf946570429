"""The small HTTP server behind the probes and the status page: GET only, and one thread."""

import logging
import re
import selectors
import socket
import time
from collections.abc import Callable, Container
from dataclasses import dataclass, field
from http import HTTPStatus
from typing import NamedTuple

from actors.telemetry.listen_address import ListenAddress
from adapters.core.errors import BadSetting
from adapters.core.redaction import redacted
from adapters.core.threads import MonitoredThread

log = logging.getLogger(__name__)

_MAX_REQUEST_BYTES = 32 * 1024
_ACCEPT_PAUSE = 0.05

_END_OF_HEAD = re.compile(rb"\n\r?\n")
_HOST = re.compile(r"^host:(.*)$", re.IGNORECASE | re.MULTILINE)
_PLAIN_TEXT = "text/plain; charset=utf-8"


class Request(NamedTuple):
    """A GET. Nothing in it is checked or unquoted."""

    path: str
    query: str
    host: str  # The Host header; empty unless there is exactly one.
    local_address: str  # The IP address at which it arrived.


class Response(NamedTuple):
    """An answer. Its body is sent as it is, so it must hold no secret."""

    status: HTTPStatus
    body: bytes
    content_type: str
    headers: tuple[str, ...] = ()

    @classmethod
    def text(cls, status: HTTPStatus, text: str, content_type: str = _PLAIN_TEXT) -> "Response":
        return cls(status, redacted(text).encode(), content_type)

    def head(self) -> bytes:
        lines = (
            f"HTTP/1.0 {self.status.value} {self.status.phrase}",
            f"Content-Type: {self.content_type}",
            f"Content-Length: {len(self.body)}",
            *self.headers,
        )
        return "\r\n".join((*lines, "", "")).encode()


class Limits(NamedTuple):
    """What clients may take of a server."""

    clients: int  # One more evicts the oldest, so slow ones cannot keep another out.
    timeout: float  # For the whole exchange, so a client cannot prolong it.


@dataclass
class _Exchange:
    deadline: float
    request: bytes = b""
    unsent: list[memoryview] = field(default_factory=list)  # Views, so that a body is shared.


class HttpServer:
    """Answers all clients on one thread, and waits for none of them.

    Making one binds the address, or raises a BadSetting that names `option`. Before each wait it
    calls `tidy`, which returns the seconds until it wants to be called again, or None.
    """

    def __init__(
        self,
        address: ListenAddress,
        option: str,
        respond: Callable[[Request], Response],
        limits: Limits,
        tidy: Callable[[], float | None] = lambda: None,
    ) -> None:
        self._respond, self._limits, self._tidy = respond, limits, tidy
        self._socket = _listen(address, option)
        self.port: int = self._socket.getsockname()[1]
        self._clients: dict[socket.socket, _Exchange] = {}  # The oldest is first.
        self._selector = selectors.DefaultSelector()
        self._selector.register(self._socket, selectors.EVENT_READ)

    def start(self, thread_name: str) -> None:
        MonitoredThread(thread_name, self._serve).start()

    def _serve(self) -> None:
        while True:
            timeout = self._tidy()
            ready = {
                key.fileobj for key, _ in self._selector.select(1 if self._clients else timeout)
            }
            self._advance_all(ready)
            if self._socket in ready:  # Only one, so each is read before it can be evicted.
                self._accept()

    def _advance_all(self, ready: Container[object]) -> None:
        now = time.monotonic()
        for client, exchange in list(self._clients.items()):
            is_over = client in ready and self._advance(client, exchange)
            if is_over or now > exchange.deadline:
                self._drop(client)

    def _accept(self) -> None:
        if len(self._clients) >= self._limits.clients:
            self._drop(next(iter(self._clients)))
        try:
            client, _ = self._socket.accept()
        except OSError:  # It has left already, or the process is out of descriptors.
            time.sleep(_ACCEPT_PAUSE)
            return
        client.setblocking(False)
        self._clients[client] = _Exchange(time.monotonic() + self._limits.timeout)
        self._selector.register(client, selectors.EVENT_READ)

    def _advance(self, client: socket.socket, exchange: _Exchange) -> bool:
        """Reads or writes what it can. True once the exchange is over."""
        try:
            if not exchange.unsent:
                received = client.recv(_MAX_REQUEST_BYTES - len(exchange.request))
                exchange.request += received
                if not _END_OF_HEAD.search(exchange.request):
                    return not received or len(exchange.request) >= _MAX_REQUEST_BYTES
                response = self._answer(exchange.request, client.getsockname()[0])
                exchange.unsent = [memoryview(response.head()), memoryview(response.body)]
                self._selector.modify(client, selectors.EVENT_WRITE)
            head, body = exchange.unsent
            sent = client.sendmsg(exchange.unsent)
            exchange.unsent = [head[sent:], body[max(0, sent - len(head)) :]]
        except BlockingIOError:
            return False
        except Exception:  # Whatever it is, the next client needs this thread.
            log.debug("a request failed", exc_info=True)
            return True
        return not any(exchange.unsent)

    def _answer(self, received: bytes, local_address: str) -> Response:
        head = _END_OF_HEAD.split(received)[0].decode(errors="replace")
        first_line, _, headers = head.partition("\n")
        method, _, rest = first_line.partition(" ")
        if method != "GET":
            return Response.text(HTTPStatus.NOT_IMPLEMENTED, "use GET\n")
        path, _, query = rest.partition(" ")[0].partition("?")
        hosts = _HOST.findall(headers)
        host = hosts[0].strip() if len(hosts) == 1 else ""
        return self._respond(Request("/" + path.lstrip("/"), query, host, local_address))

    def _drop(self, client: socket.socket) -> None:
        del self._clients[client]
        self._selector.unregister(client)
        client.close()


def _listen(address: ListenAddress, option: str) -> socket.socket:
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
            f"{option} {address.host}:{address.port} cannot be used: {cause}; "
            "choose another address or port"
        ) from None
    listener.setblocking(False)
    return listener
