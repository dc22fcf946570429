"""The lines of a file or a pipe, read once or followed."""

import codecs
import contextlib
import json
import os
import select
import stat
import time
from collections.abc import Iterator
from pathlib import Path

_CHUNK = 1 << 16
_MAX_LINE = 1 << 22


class _Splitter:
    """Splits chunks of bytes into lines. A chunk may end anywhere, even inside a character."""

    def __init__(self) -> None:
        self._decoder: codecs.IncrementalDecoder | None = None
        self.unfinished = ""

    def lines(self, chunk: bytes) -> list[str]:
        if self._decoder is None:
            # A log that was rotated by truncation may start with zeros.
            encoding = json.detect_encoding(chunk.lstrip(b"\0"))
            self._decoder = codecs.getincrementaldecoder(encoding)("replace")
        *lines, rest = (self.unfinished + self._decoder.decode(chunk)).split("\n")
        self.unfinished = rest[-_MAX_LINE:]
        return lines


def batches(path: str, *, follow: bool, timeout: float) -> Iterator[list[str]]:
    """Yields no lines each time that `timeout` seconds bring nothing. "-" is standard input.

    A pipe ends when it is closed. A file that is followed never does, even if it is rotated.
    """
    while True:
        with open(0 if path == "-" else path, "rb", buffering=0, closefd=path != "-") as file:
            splitter, status = _Splitter(), os.fstat(file.fileno())
            may_grow = follow and path != "-" and stat.S_ISREG(status.st_mode)
            while True:
                if not select.select([file], [], [], timeout)[0]:
                    yield []
                elif chunk := file.read(_CHUNK):
                    yield splitter.lines(chunk)
                elif not may_grow or _was_rotated(Path(path), status.st_ino, file.tell()):
                    break
                else:
                    time.sleep(timeout)
                    yield []
        yield [splitter.unfinished]
        if not may_grow:
            return


def _was_rotated(path: Path, inode: int, position: int) -> bool:
    with contextlib.suppress(FileNotFoundError):  # Moved away, and its successor is yet to come.
        status = path.stat()
        return status.st_ino != inode or status.st_size < position
    return False
