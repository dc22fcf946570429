"""Walks a JSON document as it arrives, and builds only the values asked for, each of bounded size.

Parsed whole, a document can take forty times its length in memory, and holds the interpreter lock
meanwhile. msgspec.Raw cannot replace this: it needs the whole document, and msgspec refuses that
for one unpaired surrogate, which a Java client can put in its metadata.
"""

import codecs
import contextlib
import itertools
import json
import re
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar

import msgspec

from adapters.core.errors import Unavailable
from adapters.http import MIB, Reply

T = TypeVar("T")

MAX_VALUE_LENGTH = MIB
MAX_VALUES = 1_000_000  # Keys included.
_WINDOW = MAX_VALUE_LENGTH * 3 // 2
_TOKEN = re.compile(r"[^ \t\r\n]")
_LIKELY_END = re.compile(r"\}(?=[ \t\r\n]*(?:,[ \t\r\n]*\{|\]))")  # Of an object in an array.
_USUAL_LENGTH = 64 * 1024  # How far an end is looked for.
_DECODER = json.JSONDecoder()


class TooLarge(Exception):
    """The document exceeds a limit, which the message names."""


class JsonCursor:
    """A pull parser over one JSON document.

    It raises ValueError or RecursionError for bad JSON, and TypeError for an unexpected structure.
    """

    def __init__(self, pieces: Iterable[bytes]) -> None:
        self._source = codecs.iterdecode(pieces, "utf-8-sig", "surrogatepass")
        self._text = ""
        self._at = 0
        self._has_more = True
        self._values = 0
        self._missed: dict[re.Pattern[str], int] = {}  # No text is searched twice for one end.

    def value(self) -> Any:
        self.count(1)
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

    def null(self) -> bool:
        """Reads a null, if that comes next."""
        return self._peek() == "n" and self.value() is None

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

    def objects(
        self, decoder: msgspec.json.Decoder[T], convert: Callable[[dict[str, Any]], T]
    ) -> Iterator[T]:
        """Those items, which must be objects or null. `convert` gets any that `decoder` refuses."""
        for _ in self.items():
            if (found := self.guess(decoder, _LIKELY_END)) is not None:
                yield found
            elif isinstance(value := self.value(), dict):
                yield convert(value)
            elif value is not None:
                raise TypeError

    def end(self) -> None:
        if self._peek():
            raise ValueError

    def guess(self, decoder: msgspec.json.Decoder[T], likely_end: re.Pattern[str]) -> T | None:
        """Reads the object that comes next, if it ends where it is likely to and is decodable.

        The decoder is several times quicker than a walk, but must be told where an object ends. A
        guess is safe, since only the true end gives valid JSON.
        """
        if self._peek() != "{" or self._at < self._missed.get(likely_end, 0):
            return None
        if not (end := likely_end.search(self._text, self._at, self._at + _USUAL_LENGTH)):
            self._missed[likely_end] = self._at + _USUAL_LENGTH
            return None
        try:
            found = decoder.decode(self._text[self._at : end.end()])
        except (msgspec.DecodeError, UnicodeError):
            self._missed[likely_end] = end.end()
            return None
        self.count(1)
        self._at = end.end()
        return found

    def count(self, values: int) -> None:
        """Raises TooLarge. It is for what a guessed object holds: the cursor counts all else."""
        self._values += values
        if self._values > MAX_VALUES:
            raise TooLarge(f"more than {MAX_VALUES:,} entries")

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
            character = self._text[self._at : self._at + 1]
            if character <= " ":
                token = _TOKEN.search(self._text, self._at)
                character, self._at = (token[0], token.start()) if token else ("", len(self._text))
            if not self._has_more or len(self._text) - self._at >= MAX_VALUE_LENGTH:
                return character
            self._read_on()

    def _read_on(self) -> None:
        parts = [self._text[self._at :]]
        length = len(parts[0])
        while length < _WINDOW and (part := next(self._source, "")):
            parts.append(part)
            length += len(part)
        self._text, self._at, self._has_more = "".join(parts), 0, length >= _WINDOW
        self._missed.clear()


@contextlib.contextmanager
def walk(reply: Reply, expected: str) -> Iterator[JsonCursor]:
    """A cursor that must be moved over the whole body. Its errors leave as Unavailable.

    `expected` names the document in the error, as in "a list of applications".
    """
    try:
        yield (cursor := JsonCursor(itertools.chain([reply.body], reply.rest)))
        cursor.end()
    except TooLarge as excess:
        raise Unavailable(f"{reply.call} answered with {excess}") from None
    except msgspec.ValidationError as error:
        raise reply.unexpected(f"that is not {expected} ({error})") from None
    except (ValueError, RecursionError):
        raise reply.unexpected("that is not JSON") from None
    except TypeError:
        raise reply.unexpected(f"that is not {expected}") from None
