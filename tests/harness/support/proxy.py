"""A TCP proxy from one loopback port to another, which fails on request."""

import contextlib
import re
import socket
import struct
import threading
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from http import HTTPStatus
from typing import Self

from tests.harness.support.ports import LOOPBACK, free_port

_REQUEST_LINE = re.compile(rb"([A-Z]+ \S+) HTTP/1\.[01]\r\n")
_CONTENT_LENGTH = re.compile(rb"(?im)^content-length: *(\d+)")
_CLOSE_WITH_RESET = struct.pack("ii", 1, 0)


@dataclass
class _Answer:
    reply: bytes
    matching: str
    containing: bytes
    left: float


class _Link:
    """A client's connection, and ours to the server."""

    def __init__(self, client: socket.socket) -> None:
        self.client, self.server = client, socket.socket()
        self.cut = False
        self.replied = 0
        """Bytes passed to the client since it last sent any."""

    def abort(self) -> None:
        self.cut = True
        for end in (self.client, self.server):
            with contextlib.suppress(OSError):
                end.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, _CLOSE_WITH_RESET)
                # Wakes the threads that use it, which then close it.
                end.shutdown(socket.SHUT_RDWR)


class FaultProxy:
    """Passes everything on until told otherwise. A fault lasts until `heal`.

    TLS passes through untouched, so `answer` and `requests` work for plain HTTP only.
    """

    def __init__(self, upstream_port: int) -> None:
        self.port = free_port()
        self.url = f"http://{LOOPBACK}:{self.port}"
        self.https_url = f"https://{LOOPBACK}:{self.port}"
        self.requests: list[str] = []
        """Each as "METHOD /path?query", on arrival."""

        self.connections = 0
        """How many were accepted in all."""

        self._upstream = (LOOPBACK, upstream_port)
        self._changed = threading.Condition()
        self._links: set[_Link] = set()
        self._listener: socket.socket | None = None
        self.heal()

    def heal(self) -> None:
        """Ends every fault. What a stall held back is then delivered, late."""
        with self._changed:
            self._stalled = self._replies_stalled = False
            self._delay = 0.0
            self._reply_limit: int | None = None
            self._answers: list[_Answer] = []
            self._changed.notify_all()
            if self._listener is None:
                self._listener = socket.create_server((LOOPBACK, self.port), backlog=512)
                self._acceptor = _spawn(self._accept, self._listener)

    def stall(self) -> None:
        """Connections, old and new, stay open and carry nothing."""
        self._stalled = True

    def stall_replies(self) -> None:
        """The server still gets every request, and acts on it; the client hears nothing."""
        self._replies_stalled = True

    def delay(self, seconds: float) -> None:
        """Holds back each piece of a reply."""
        self._delay = seconds

    def cut_replies(self, after: int = 0) -> None:
        """The server acts on each request, but the connection breaks this far into the reply."""
        self._reply_limit = after

    def answer(
        self,
        status: int,
        body: str | bytes = b"",
        *,
        headers: Mapping[str, object] | None = None,
        matching: str = "",
        containing: bytes = b"",
        times: float = float("inf"),
    ) -> None:
        """Answers in the server's place where this pattern is found in "METHOD /path".

        `containing` is sought in the request's first 64 KiB.
        """
        content = body.encode() if isinstance(body, str) else body
        fields = {"Content-Length": len(content), "Connection": "close", **(headers or {})}
        lines = [f"HTTP/1.1 {status} {HTTPStatus(status).phrase}"]
        lines += [f"{name}: {value}" for name, value in fields.items()]
        with self._changed:
            reply = "\r\n".join([*lines, "", ""]).encode() + content
            self._answers.append(_Answer(reply, matching, containing, times))

    def reset(self) -> None:
        """Breaks the open connections, once, and drops what they held back."""
        with self._changed:
            for link in self._links:
                link.abort()
            self._changed.notify_all()

    def refuse(self) -> None:
        """Breaks the open connections and refuses new ones, like a server that is down."""
        if listener := self._listener:
            self._listener = None
            # On every system, a connection wakes the thread that waits for one.
            with contextlib.suppress(OSError):
                socket.create_connection((LOOPBACK, self.port)).close()
            self._acceptor.join()
            listener.close()
        self.reset()

    close = refuse

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _accept(self, listener: socket.socket) -> None:
        while True:
            client, _ = listener.accept()
            with self._changed:
                if self._listener is not listener:
                    return client.close()
                self._links.add(link := _Link(client))
                self.connections += 1
            _spawn(self._serve, link)

    def _serve(self, link: _Link) -> None:
        with link.client, link.server:
            with contextlib.suppress(OSError):
                link.server.connect(self._upstream)
                for end in (link.client, link.server):
                    end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                replies = _spawn(self._pump, link, self._pass_replies)
                self._pump(link, self._pass_requests)
                replies.join()
            with self._changed:
                self._links.discard(link)

    def _pump(self, link: _Link, direction: Callable[[_Link], None]) -> None:
        try:
            direction(link)
        except OSError:
            with self._changed:
                link.abort()
                self._changed.notify_all()

    def _receive(self, client: socket.socket) -> bytes:
        """All that clients send passes through here."""
        return client.recv(65536)

    def _pass_requests(self, link: _Link) -> None:
        while data := self._receive(link.client):
            link.replied = 0
            # A client awaits each reply before its next request, which thus begins a read.
            if line := _REQUEST_LINE.match(data):
                self.requests.append(request := line[1].decode())
                if reply := self._injected_reply(request, data):
                    _skip_rest_of_request(lambda: self._receive(link.client), data)
                    link.client.sendall(reply)
                    continue
            self._hold(link, lambda: self._stalled)
            link.server.sendall(data)
        self._hold(link, lambda: self._stalled)
        link.server.shutdown(socket.SHUT_WR)

    def _pass_replies(self, link: _Link) -> None:
        while True:
            data = link.server.recv(65536)
            if self._delay:
                with self._changed:
                    self._changed.wait_for(lambda: link.cut or not self._delay, self._delay)
            self._hold(link, lambda: self._stalled or self._replies_stalled)
            if not data:
                return link.client.shutdown(socket.SHUT_WR)
            limit = self._reply_limit
            if limit is not None and link.replied + len(data) > limit:
                link.client.sendall(data[: max(0, limit - link.replied)])
                raise ConnectionAbortedError
            link.replied += len(data)
            link.client.sendall(data)

    def _hold(self, link: _Link, stalled: Callable[[], bool]) -> None:
        with self._changed:
            self._changed.wait_for(lambda: link.cut or not stalled())
        if link.cut:
            raise ConnectionAbortedError

    def _injected_reply(self, request: str, data: bytes) -> bytes | None:
        with self._changed:
            for answer in self._answers:
                fits = re.search(answer.matching, request) and answer.containing in data
                if answer.left > 0 and fits:
                    answer.left -= 1
                    return answer.reply
        return None


def _skip_rest_of_request(receive: Callable[[], bytes], received: bytes) -> None:
    def more() -> bytes:
        if data := receive():
            return data
        raise ConnectionAbortedError

    while b"\r\n\r\n" not in received:
        received += more()
    head, _, body = received.partition(b"\r\n\r\n")
    length = _CONTENT_LENGTH.search(head)
    missing = int(length[1]) - len(body) if length else 0
    while missing > 0:
        missing -= len(more())


def _spawn(function: Callable[..., None], *args: object) -> threading.Thread:
    thread = threading.Thread(target=function, args=args, name="fault-proxy", daemon=True)
    thread.start()
    return thread
