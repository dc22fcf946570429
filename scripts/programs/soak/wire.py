"""A fault proxy that also reads every request, whether or not it lets the request through."""

import re
import socket
import weakref
from collections.abc import Callable
from urllib.parse import unquote

from tests.harness.support.proxy import FaultProxy

_CONTENT_LENGTH = re.compile(rb"(?im)^content-length: *(\d+)")


class Tap(FaultProxy):
    """Calls `heard(method, path, body)` before the server has the whole request."""

    def __init__(self, upstream_port: int, heard: Callable[[str, str, bytes], None]) -> None:
        self._heard = heard
        self._unfinished = weakref.WeakKeyDictionary[socket.socket, bytes]()
        super().__init__(upstream_port)

    def _receive(self, client: socket.socket) -> bytes:
        data = super()._receive(client)
        request = self._unfinished.pop(client, b"") + data
        head, complete, body = request.partition(b"\r\n\r\n")
        length = _CONTENT_LENGTH.search(head)
        if complete and len(body) >= (int(length[1]) if length else 0):
            method, path, _ = head.decode().split(" ", 2)
            self._heard(method, unquote(path), body)
        else:
            self._unfinished[client] = request
        return data
