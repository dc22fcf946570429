"""The body of an answer, within limits that hold after gzip is unpacked."""

import contextlib
from collections.abc import Iterator
from typing import Self

import orjson
import urllib3

from adapters.core.errors import Unavailable
from adapters.kube.resource import Json

# For a reply, or one event of a watch. etcd stores at most 1.5 MiB for an object, and a page of a
# list is about 1 MB.
MAX_BYTES = 16 * 1024 * 1024
# Parsed, a value of two bytes can take a hundred. No stored object has room for this many.
MAX_VALUES = 1_600_000

_CHUNK_BYTES = 65536


class ReplyTooLarge(Unavailable):
    """Asking for the same again will not help, but asking for less may."""


class Reply:
    """An answer whose body is yet to be read. Leaving its `with` frees the connection."""

    def __init__(self, response: urllib3.BaseHTTPResponse) -> None:
        self._response = response

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._response.close()  # A body read to its end has already returned its connection.
        self._response.release_conn()

    def read(self, limit: int = MAX_BYTES) -> bytes:
        body = bytearray()
        while chunk := self._response.read(_CHUNK_BYTES):  # urllib3 unpacks no more than that.
            body += chunk
            _check_size(body, limit, "a reply")
        return bytes(body)

    def lines(self) -> Iterator[bytes]:
        """Each as soon as it is whole."""
        line = bytearray()
        while chunk := self._response.read1(_CHUNK_BYTES):
            for piece, ends_line in _pieces(chunk):
                line += piece
                _check_size(line, MAX_BYTES, "a watch event")
                if ends_line:
                    yield bytes(line)
                    line.clear()

    def interrupt(self) -> None:
        """Wakes a reader on another thread. `close` would wait for it instead."""
        with contextlib.suppress(OSError, RuntimeError, ValueError):  # It has ended already.
            self._response.shutdown()


def object_in(data: bytes) -> Json | None:
    """None unless it is a JSON object."""
    if len(data) > MAX_VALUES and sum(map(data.count, b",[{")) > MAX_VALUES:
        raise ReplyTooLarge(f"the server sent more than {MAX_VALUES:,} JSON values at once")
    try:
        parsed = orjson.loads(data)
    except orjson.JSONDecodeError:
        return None
    return parsed if isinstance(parsed, dict) else None


def _pieces(chunk: bytes) -> list[tuple[bytes, bool]]:
    *ends, rest = chunk.split(b"\n")
    return [*((end, True) for end in ends), (rest, False)]


def _check_size(data: bytearray, limit: int, what: str) -> None:
    if len(data) > limit:
        raise ReplyTooLarge(f"the server sent {what} of more than {limit >> 20} MiB")
