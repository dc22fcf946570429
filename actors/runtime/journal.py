"""The log stream. Writing to it never blocks: a thread of its own formats and prints.

`svcmirror tree` reads these events back, from logs of earlier releases too.
"""

import contextlib
import functools
import logging
import re
import secrets
import threading
import time
import traceback
from collections import deque
from collections.abc import Callable
from typing import Any, BinaryIO

import orjson

from adapters.redaction import redacted
from adapters.text import printable

Event = dict[str, Any]

# Each of these has `path` and `role`. All but STOPPED have `state`, and `error` if there is one.
STARTED = "actor started"
RESTARTED = "actor restarted"  # In place of STARTED after a crash; adds `restarts`.
STATE_CHANGED = "state changed"
CRASHED = "actor crashed"  # Its children are stopped first.
STOPPED = "actor stopped"

# These share a number in `snapshot`. A part has `parent`, `role` and `children`, which are rows
# of [name, state, age in seconds, restarts, error]. Parents come before their children.
SNAPSHOT_STARTED = "snapshot started"  # Describes the root, with `age`.
SNAPSHOT_PART = "snapshot part"
SNAPSHOT_FINISHED = "snapshot finished"  # Has `actors`, their number.

LINES_DROPPED = "log lines dropped"

_BACKLOG_LIMIT = 500_000
_LINES_PER_WRITE = 200
_GATHERING_PAUSE = 0.02
_BARE_VALUE = re.compile(r"[A-Za-z/][\w./:@%+-]*", re.ASCII)
_RECORD_ATTRIBUTES = frozenset(vars(logging.makeLogRecord({}))) | {"message", "asctime"}


def json_line(event: Event) -> bytes:
    try:
        return orjson.dumps(event, default=str)
    except TypeError:  # Text with a lone surrogate, say. The line matters more than its form.
        return orjson.dumps({key: printable(str(value)) for key, value in event.items()})


def text_line(event: Event) -> bytes:
    """`<ts> <LEVEL> <msg>  key=value ...`, where a value is JSON unless it is one plain word."""
    fields = dict(event)
    head = f"{fields.pop('ts')} {fields.pop('level').upper():7} {fields.pop('msg')}"
    pairs = " ".join(f"{key}={_text_value(value)}" for key, value in fields.items())
    return printable(f"{head}  {pairs}").encode()


def _text_value(value: Any) -> str:
    if isinstance(value, str) and _BARE_VALUE.fullmatch(value):
        return value
    return json_line({"": value})[len('{"":') : -1].decode()


@functools.lru_cache(maxsize=1)
def _whole_second(second: int) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(second))


class Journal:
    """Safe on any thread. `run` tells one process's lines from another's."""

    def __init__(
        self,
        stream: BinaryIO,
        level: int = logging.INFO,
        formatter: Callable[[Event], bytes] = json_line,
    ) -> None:
        self.level = level
        self.run = secrets.token_hex(4)
        self._stream = stream
        self._format = formatter
        self._backlog: deque[tuple[float, int, str, Event]] = deque()
        self._dropped = 0
        self._pending = threading.Event()
        self._closing = False
        self._writer = threading.Thread(target=self._keep_writing, name="journal", daemon=True)

    def write(self, level: int, message: str, fields: Event) -> None:
        if level < self.level:
            return
        if len(self._backlog) >= _BACKLOG_LIMIT:  # Nobody reads the stream. Heartbeats matter more.
            self._dropped += 1
            return
        self._backlog.append((time.time(), level, message, fields))
        if not self._pending.is_set():
            self._pending.set()

    def start(self) -> None:
        self._writer.start()

    def close(self, timeout: float) -> None:
        self._closing = True
        self._pending.set()
        self._writer.join(timeout)

    def flush(self) -> None:
        """For the writer's thread, or for the owner of a journal that was never started."""
        while self._backlog:
            count = min(len(self._backlog), _LINES_PER_WRITE)
            lines = [self._line(*self._backlog.popleft()) for _ in range(count)]
            with contextlib.suppress(OSError):  # A closed pipe must not stop the mirror.
                self._stream.write(b"".join(lines))
                self._stream.flush()
            if self._dropped and not self._backlog:
                dropped, self._dropped = self._dropped, 0
                self.write(logging.WARNING, LINES_DROPPED, {"lines": dropped})

    def _keep_writing(self) -> None:
        while not self._closing:
            self._pending.wait()
            time.sleep(_GATHERING_PAUSE)  # One write for a burst, not one for each line.
            self._pending.clear()
            self.flush()
        self.flush()

    def _line(self, at: float, level: int, message: str, fields: Event) -> bytes:
        event = {
            "ts": f"{_whole_second(int(at))}.{int(at % 1 * 1000):03}Z",
            "level": logging.getLevelName(level).lower(),
            "msg": message,
            **fields,
            "run": self.run,
        }
        for key in ("msg", "error", "traceback"):
            if isinstance(text := event.get(key), str) and "@" in text:
                event[key] = redacted(text)
        return self._format(event) + b"\n"


class JournalHandler(logging.Handler):
    """Carries what adapters and libraries log into the journal, with their `extra` fields."""

    def __init__(self, journal: Journal) -> None:
        super().__init__()
        self._journal = journal

    def emit(self, record: logging.LogRecord) -> None:
        fields = {k: v for k, v in vars(record).items() if k not in _RECORD_ATTRIBUTES}
        if record.exc_info and record.exc_info[1]:
            fields["traceback"] = "".join(traceback.format_exception(record.exc_info[1]))
        self._journal.write(record.levelno, record.getMessage(), fields)
