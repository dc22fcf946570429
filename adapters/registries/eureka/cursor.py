"""Walks a JSON document and builds only the values asked for, each of bounded size.

Parsed whole, a document can take forty times its length in memory. msgspec.Raw cannot replace this:
a list of Raw values has no bound on its length either, and msgspec refuses a whole document for one
unpaired surrogate, which a Java client can put in its metadata.
"""

import io
import json
import re
from collections.abc import Iterator
from typing import Any

MAX_VALUE_LENGTH = 1024 * 1024
MAX_VALUES = 500_000  # Keys included.
_WINDOW = MAX_VALUE_LENGTH * 3 // 2
_TOKEN = re.compile(r"[^ \t\r\n]")
_DECODER = json.JSONDecoder()


class TooLarge(Exception):
    """The document exceeds a limit, which the message names."""


class JsonCursor:
    """A pull parser over one JSON document.

    It raises ValueError or RecursionError for bad JSON, and TypeError for an unexpected structure.
    """

    def __init__(self, document: bytes) -> None:
        self._source = io.TextIOWrapper(io.BytesIO(document), "utf-8-sig", "surrogatepass")
        self._text = ""
        self._at = 0
        self._has_more = True
        self._values = 0

    def value(self) -> Any:
        self._values += 1
        if self._values > MAX_VALUES:
            raise TooLarge(f"more than {MAX_VALUES:,} entries")
        self._peek()
        try:
            value, self._at = _DECODER.raw_decode(self._text, self._at)
        except ValueError:
            if self._has_more:
                raise TooLarge(
                    f"an entry of over {MAX_VALUE_LENGTH:,} bytes, or not JSON"
                ) from None
            raise
        return value

    def members(self) -> Iterator[str]:
        """The keys of the object that comes next. Read the value of each before the next."""
        if not self._skip("{"):
            raise TypeError
        for _ in self._until("}"):
            key = self.value()
            if not isinstance(key, str) or not self._skip(":"):
                raise ValueError
            yield key

    def items(self) -> Iterator[None]:
        """Stops before each item of the array that comes next, or before a lone value."""
        return self._until("]") if self._skip("[") else iter([None])

    def end(self) -> None:
        if self._peek():
            raise ValueError

    def _until(self, closer: str) -> Iterator[None]:
        if self._skip(closer):
            return
        yield
        while self._skip(","):
            yield
        if not self._skip(closer):
            raise ValueError

    def _skip(self, character: str) -> bool:
        found = self._peek() == character
        self._at += found
        return found

    def _peek(self) -> str:
        """The next character that is not blank, with a whole value's worth read beyond it."""
        while True:
            token = _TOKEN.search(self._text, self._at)
            self._at = token.start() if token else len(self._text)
            ahead = len(self._text) - self._at
            if ahead >= MAX_VALUE_LENGTH or not self._has_more:
                return token[0] if token else ""
            self._text = self._text[self._at :] + self._source.read(_WINDOW - ahead)
            self._at, self._has_more = 0, len(self._text) == _WINDOW
