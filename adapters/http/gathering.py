"""A request's head and body in one write.

urllib3 sends them apart, which costs a packet, a wake-up of the server and two turns at the GIL.
"""

from typing import Any

from urllib3 import HTTPConnectionPool
from urllib3.connection import HTTPConnection


def apply_to(pool: HTTPConnectionPool) -> None:
    connection: Any = pool.ConnectionCls
    pool.ConnectionCls = type(connection.__name__, (_Gathering, connection), {})


class _Gathering(HTTPConnection):
    _unsent: list[bytes] | None = None

    def request(self, *args: Any, **kwargs: Any) -> None:
        parts: list[bytes] = []
        self._unsent = parts
        try:
            super().request(*args, **kwargs)
        finally:
            self._unsent = None
        self.send(b"".join(parts))

    def send(self, data: Any) -> None:
        if self._unsent is None:
            super().send(data)
        else:
            self._unsent.append(data)
