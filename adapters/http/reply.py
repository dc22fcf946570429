"""A server's answer: whole, or still being received."""

import contextlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from http import HTTPStatus
from typing import Any, NamedTuple, Self

import orjson
from urllib3 import BaseHTTPResponse

from adapters.core.errors import Unavailable
from adapters.core.redaction import redacted
from adapters.core.text import printable
from adapters.http.body import MIB, Limits, read_body, read_lines, read_pieces

_EXCERPT_LENGTH = 200
_EXCERPT_SOURCE_BYTES = 4000


class Reply(NamedTuple):
    """A server's answer, of any status. It is whole, unless the call named a `consume`."""

    status: int
    body: bytes
    headers: Mapping[str, str]  # Looked up in any case.
    call: str  # The method and the URL, without credentials or query.
    rest: Iterable[bytes] = ()  # What follows `body`, for a `consume` to read once.

    def json(self) -> Any:
        try:
            return orjson.loads(self.body)
        except orjson.JSONDecodeError:
            raise self.unexpected("that is not JSON") from None

    @property
    def excerpt(self) -> str:
        """The start of the body, as one line that is fit for a log."""
        start = redacted(self.body[:_EXCERPT_SOURCE_BYTES].decode(errors="replace"))
        words = start.split()
        if len(self.body) > _EXCERPT_SOURCE_BYTES and len(words) > 1:
            words.pop()  # It may be a secret, cut too short to be known.
        return printable(" ".join(words)[:_EXCERPT_LENGTH])

    def unexpected(self, remark: str = "") -> Unavailable:
        """The error to raise for an answer that the caller has no use for."""
        details = filter(None, [f"{self.call} answered {self.status}", remark, self.excerpt])
        return Unavailable(": ".join(details))


class StreamedReply:
    """An answer whose body is yet to be read. Leaving its `with` frees the connection."""

    def __init__(self, response: BaseHTTPResponse, limits: Limits, call: str) -> None:
        self.status = response.status
        self.headers = response.headers
        self._response = response
        self._limits = limits
        self._call = call

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._response.connection:  # A body that was read to its end has returned it already.
            self._response.close()
            self._response.release_conn()

    def read(self, limits: Limits | None = None) -> Reply:
        body = read_body(self._response, limits or self._limits, self._call)
        return Reply(self.status, body, self.headers, self._call)

    def feed(self, consume: Callable[[Reply], None]) -> Reply:
        """Lets `consume` read a 200 as it arrives, and returns only its start. Others are whole."""
        if self.status != HTTPStatus.OK:
            return self.read(Limits.of(min(self._limits.max_bytes, MIB)))
        pieces = read_pieces(self._response, self._limits, self._call)
        start = Reply(self.status, next(pieces, b""), self.headers, self._call)
        consume(start._replace(rest=pieces))
        return start

    def lines(self) -> Iterator[bytes]:
        return read_lines(self._response, self._limits, self._call)

    def interrupt(self) -> None:
        """Wakes a reader on another thread. `close` would wait for that reader instead."""
        with contextlib.suppress(OSError, RuntimeError, ValueError):  # It has ended already.
            self._response.shutdown()
