"""An overall deadline for a reply.

A socket's timeout starts anew with every byte, so a server that drips its reply could hold a
worker for ever.
"""

import http.client
import io
import socket
import threading
import time
from typing import Any

from urllib3 import HTTPConnectionPool

_call = threading.local()


def enforce_on(pool: HTTPConnectionPool) -> None:
    connection: Any = pool.ConnectionCls
    pool.ConnectionCls = type(connection.__name__, (connection,), {"response_class": _Response})


def start(seconds: float) -> None:
    """Replies that this thread reads from now on must be complete within that time."""
    _call.ends_at = time.monotonic() + seconds


class _Response(http.client.HTTPResponse):
    def __init__(self, sock: socket.socket, *args: Any, **kwargs: Any) -> None:
        super().__init__(sock, *args, **kwargs)
        self.fp = io.BufferedReader(_Reader(self.fp.detach(), sock))


class _Reader(io.RawIOBase):
    def __init__(self, stream: io.RawIOBase, sock: socket.socket) -> None:
        self._stream = stream
        self._socket = sock

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int | None:
        left = _call.ends_at - time.monotonic()
        if left <= 0:
            raise TimeoutError
        if left < (self._socket.gettimeout() or 0):
            self._socket.settimeout(left)
        return self._stream.readinto(buffer)

    def close(self) -> None:
        self._stream.close()
        super().close()
