"""Sends a request in one write, right after a last check that it may still go.

Waiting for a free connection, connecting and TLS can take seconds, in which a Lease may run out.
And urllib3 sends head and body apart, which costs a packet, a wake-up of the server and two turns
at the GIL.
"""

import threading
from collections.abc import Callable
from typing import Any

from urllib3 import HTTPConnectionPool
from urllib3.connection import HTTPConnection

_call = threading.local()


def apply_to(pool: HTTPConnectionPool) -> None:
    connection: Any = pool.ConnectionCls
    pool.ConnectionCls = type(connection.__name__, (_Sending, connection), {})


def check_first(check: Callable[[], None]) -> None:
    """It is called before each request that this thread sends from now on, and may raise."""
    _call.check = check


class _Sending(HTTPConnection):
    _unsent: list[bytes] | None = None

    def request(self, *args: Any, **kwargs: Any) -> None:
        parts: list[bytes] = []
        self._unsent = parts
        try:
            super().request(*args, **kwargs)
        finally:
            self._unsent = None
        if self.sock is None:  # Without TLS, `send` would connect.
            self.connect()
        _call.check()
        self.send(b"".join(parts))

    def send(self, data: Any) -> None:
        if self._unsent is None:
            super().send(data)
        else:
            self._unsent.append(data)
