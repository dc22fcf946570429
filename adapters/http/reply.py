"""A server's whole answer, of bounded size."""

import gzip
import io
import zlib
from collections.abc import Iterable, Mapping
from functools import partial
from typing import Any, NamedTuple

import orjson
from urllib3 import BaseHTTPResponse

from adapters.errors import Unavailable
from adapters.redaction import redacted
from adapters.text import printable

_CHUNK_BYTES = 256 * 1024
_EXCERPT_LENGTH = 200


class Reply(NamedTuple):
    status: int
    body: bytes
    headers: Mapping[str, str]  # Looked up in any case.
    call: str  # The method and the URL, without credentials or query.

    def json(self) -> Any:
        try:
            return orjson.loads(self.body)
        except orjson.JSONDecodeError:
            raise self.unexpected("that is not JSON") from None

    @property
    def excerpt(self) -> str:
        """The start of the body, as one line that is fit for a log."""
        words = self.body[: _EXCERPT_LENGTH * 20].decode(errors="replace").split()
        return printable(redacted(" ".join(words))[:_EXCERPT_LENGTH])

    def unexpected(self, remark: str = "") -> Unavailable:
        """The error to raise for an answer that the caller has no use for."""
        details = filter(None, [f"{self.call} answered {self.status}", remark, self.excerpt])
        return Unavailable(": ".join(details))


def read_body(response: BaseHTTPResponse, limit: int, call: str) -> bytes:
    """Raises Unavailable if it is over `limit` bytes, as sent or as unpacked."""
    length = response.length_remaining
    if length is not None and length <= limit:
        body = response.read()
    else:
        body = _joined(response.stream(_CHUNK_BYTES, decode_content=False), limit, call)
    if not body or response.headers.get("Content-Encoding", "").lower() != "gzip":
        return body
    try:
        with gzip.GzipFile(fileobj=io.BytesIO(body)) as packed:
            return _joined(iter(partial(packed.read, _CHUNK_BYTES), b""), limit, call)
    except (OSError, EOFError, zlib.error):
        raise Unavailable(f"{call} answered with broken gzip") from None


def _joined(chunks: Iterable[bytes], limit: int, call: str) -> bytes:
    body = io.BytesIO()
    for chunk in chunks:
        body.write(chunk)
        if body.tell() > limit:
            raise Unavailable(f"{call} answered with more than {limit:,} bytes")
    return body.getvalue()
