"""Reads a reply's body, within a limit on its size and on what parsing it would cost."""

import gzip
import io
import zlib
from collections.abc import Iterable, Iterator

from urllib3 import BaseHTTPResponse

from adapters.core.errors import Unavailable

MIB = 1024 * 1024

_CHUNK_BYTES = 64 * 1024
# A parsed value takes about 100 bytes however short its text is: `{},` grows thirtyfold.
_BYTES_PER_VALUE = 24


def read_body(response: BaseHTTPResponse, limit: int, call: str) -> bytes:
    """The body, unpacked.

    Raises Unavailable if it has over `limit` bytes, as sent or as unpacked, or more than one JSON
    value for each 24 bytes of `limit`.
    """
    too_long = f"{call} answered with more than {limit:,} bytes"
    length = response.length_remaining
    if length is None:
        chunks = response.stream(_CHUNK_BYTES, decode_content=False)
        body = _joined(_at_most(limit, chunks, too_long))
    elif length <= limit:
        body = response.read()
    else:
        raise Unavailable(too_long)
    if body and response.headers.get("Content-Encoding", "").lower() == "gzip":
        try:
            for _ in _at_most(limit, _unpacked(body), too_long):
                pass  # Measured before it is kept, so that a refusal takes no memory.
            body = _joined(_unpacked(body))
        except (OSError, EOFError, zlib.error):
            raise Unavailable(f"{call} answered with broken gzip") from None
    most = limit // _BYTES_PER_VALUE
    # The first count is quick, but too high where strings hold JSON, as a check's output may.
    if _values(body) > most and sum(map(_values, _outside_strings(body))) > most:
        del body  # The error's traceback would keep it.
        raise Unavailable(f"{call} answered with more than {most:,} JSON values")
    return body


def _at_most(limit: int, chunks: Iterable[bytes], complaint: str) -> Iterator[bytes]:
    for chunk in chunks:
        limit -= len(chunk)
        if limit < 0:
            raise Unavailable(complaint)
        yield chunk


def _joined(chunks: Iterable[bytes]) -> bytes:
    with io.BytesIO() as body:  # Unlike `join`, it never holds everything twice.
        body.writelines(chunks)
        return body.getvalue()


def _unpacked(body: bytes) -> Iterator[bytes]:
    with gzip.GzipFile(fileobj=io.BytesIO(body)) as packed:
        while chunk := packed.read(_CHUNK_BYTES):
            yield chunk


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
