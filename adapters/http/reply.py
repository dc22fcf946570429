"""A server's whole answer."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import orjson

from adapters.core.errors import Unavailable
from adapters.core.redaction import redacted
from adapters.core.text import printable

_EXCERPT_LENGTH = 200
_EXCERPT_SOURCE_BYTES = 4000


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
        start = redacted(self.body[:_EXCERPT_SOURCE_BYTES].decode(errors="replace"))
        words = start.split()
        if len(self.body) > _EXCERPT_SOURCE_BYTES and len(words) > 1:
            words.pop()  # It may be a secret, cut too short to be known.
        return printable(" ".join(words)[:_EXCERPT_LENGTH])

    def unexpected(self, remark: str = "") -> Unavailable:
        """The error to raise for an answer that the caller has no use for."""
        details = filter(None, [f"{self.call} answered {self.status}", remark, self.excerpt])
        return Unavailable(": ".join(details))
