"""Reads a reply's body, within a limit on its size and on what parsing it would cost."""

import functools
import gzip
import io
import zlib
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import NamedTuple

from urllib3 import BaseHTTPResponse

from adapters.core.errors import Unavailable
from adapters.http.errors import ReplyTooLarge

MIB = 1024 * 1024

_CHUNK_BYTES = 64 * 1024
_PIECE_BYTES = 256 * 1024  # Large, since the thread waits for the interpreter lock after each.
_SMALL_BODY_CHUNKS = 32
# A parsed value takes about 100 bytes however short its text is: `{},` grows thirtyfold.
_BYTES_PER_VALUE = 24


class Limits(NamedTuple):
    """The most that one reply, or one line of a stream, may hold after gzip is unpacked."""

    max_bytes: int
    max_values: int  # JSON values, which decide what parsing costs.

    @classmethod
    @functools.cache
    def of(cls, max_bytes: int) -> "Limits":
        return cls(max_bytes, max_bytes // _BYTES_PER_VALUE)


def read_body(response: BaseHTTPResponse, limits: Limits, call: str) -> bytes:
    """The whole body, unpacked. Raises ReplyTooLarge, or Unavailable for broken gzip."""
    length = response.length_remaining
    if length is None:
        chunks = response.stream(_CHUNK_BYTES, decode_content=False)
        body = _joined(_at_most(limits.max_bytes, chunks, call))
    elif length <= limits.max_bytes:
        body = response.read(decode_content=False)
    else:
        raise too_long(call, limits.max_bytes)
    is_gzip = response.headers.get("Content-Encoding", "").lower() == "gzip"
    return unpack(body, limits, call, is_gzip=is_gzip)


def unpack(body: bytes, limits: Limits, call: str, *, is_gzip: bool) -> bytes:
    if body and is_gzip:
        body = _gunzip(body, limits.max_bytes, call)
    if _has_more_values(body, limits.max_values):
        del body  # The error's traceback would keep it.
        raise _too_many(call, limits.max_values)
    return body


def read_pieces(response: BaseHTTPResponse, limits: Limits, call: str) -> Iterator[bytes]:
    """The body in unpacked pieces. Its values are not counted: the parser must bound them."""
    return _at_most(limits.max_bytes, response.stream(_PIECE_BYTES, decode_content=True), call)


def read_lines(response: BaseHTTPResponse, limits: Limits, call: str) -> Iterator[bytes]:
    """Each line as soon as it is whole. The limits apply to each line, not to their sum."""
    line = bytearray()
    # urllib3 unpacks no more than it is asked for.
    while chunk := response.read1(_CHUNK_BYTES, decode_content=True):
        pieces = chunk.split(b"\n")
        for number, piece in enumerate(pieces, 1):
            line += piece
            if len(line) > limits.max_bytes:
                raise too_long(call, limits.max_bytes, "a line of ")
            if number < len(pieces):
                whole = bytes(line)
                line.clear()
                if _has_more_values(whole, limits.max_values):
                    raise _too_many(call, limits.max_values)
                yield whole


def too_long(call: str, limit: int, what: str = "") -> ReplyTooLarge:
    return ReplyTooLarge(f"{call} answered with {what}more than {limit:,} bytes")


def _too_many(call: str, limit: int) -> ReplyTooLarge:
    return ReplyTooLarge(f"{call} answered with more than {limit:,} JSON values")


def _gunzip(body: bytes, limit: int, call: str) -> bytes:
    """A large body is first only measured, so that refusing it takes little memory."""
    try:
        chunks = _at_most(limit, _unpacked(body), call)
        start = list(islice(chunks, _SMALL_BODY_CHUNKS))
        is_large = sum(map(len, chunks)) > 0
        return _joined(_unpacked(body) if is_large else start)
    except (OSError, EOFError, zlib.error):
        raise Unavailable(f"{call} answered with broken gzip") from None


def _at_most(limit: int, chunks: Iterable[bytes], call: str) -> Iterator[bytes]:
    size = 0
    for chunk in chunks:
        size += len(chunk)
        if size > limit:
            raise too_long(call, limit)
        yield chunk


def _joined(chunks: Iterable[bytes]) -> bytes:
    with io.BytesIO() as body:  # Unlike `join`, it never holds everything twice.
        body.writelines(chunks)
        return body.getvalue()


def _unpacked(body: bytes) -> Iterator[bytes]:
    with gzip.GzipFile(fileobj=io.BytesIO(body)) as packed:
        while chunk := packed.read(_CHUNK_BYTES):
            yield chunk


def _has_more_values(json: bytes, limit: int) -> bool:
    # Each test is slower and more exact than the one before. The second counts too many where
    # strings hold JSON, as a health check's output may.
    return (
        2 * len(json) > limit
        and _values(json) > limit
        and sum(map(_values, _outside_strings(json))) > limit
    )


def _values(json: bytes) -> int:
    """An object counts twice, since it takes twice the memory."""
    return json.count(b",") + json.count(b"[") + 2 * json.count(b"{")


def _outside_strings(json: bytes) -> Iterator[bytes]:
    in_string, escape = 0, b""
    for start in range(0, len(json), _CHUNK_BYTES):
        chunk = escape + json[start : start + _CHUNK_BYTES]
        chunk = chunk.replace(b"\\\\", b"").replace(b'\\"', b"")
        escape = b"\\" if chunk.endswith(b"\\") else b""
        pieces = chunk.split(b'"')
        yield b"".join(pieces[in_string::2])
        in_string = (in_string + len(pieces) - 1) % 2
