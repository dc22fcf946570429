"""The log stream. Writing to it never blocks: a thread of its own prints.

Events enter from actors through `LogWriter.write`, and from `logging` through LogHandler. They
leave as redacted lines of JSON or text.

`svcmirror tree` reads these events back, from logs of earlier releases too.
"""

import contextlib
import functools
import logging
import re
import secrets
import select
import sys
import threading
import time
import traceback
from collections import deque
from collections.abc import Callable
from typing import Any, BinaryIO

import orjson

from adapters.core.redaction import redacted
from adapters.core.text import printable
from adapters.core.threads import MonitoredThread

Event = dict[str, Any]

# Each of these has `path` and `role`. All but STOPPED have `state`, and `error` if there is one.
STARTED = "actor started"
RESTARTED = "actor restarted"  # In place of STARTED after a crash; adds `restarts`.
STATE_CHANGED = "state changed"
CRASHED = "actor crashed"  # Its children are stopped first.
STOPPED = "actor stopped"

HEALTHY_STATES = frozenset({"running", "active", "standby", "registered"})

# These share a number in `snapshot`. A part has `parent`, `role` and `children`, which are rows
# of [name, state, age in seconds, restarts, error]. Parents come before their children.
# Other events may come between them: a row is true at its place in the log.
SNAPSHOT_STARTED = "snapshot started"  # Describes the root, with `age`.
SNAPSHOT_PART = "snapshot part"
SNAPSHOT_FINISHED = "snapshot finished"  # Has `actors`, their number.

LINES_DROPPED = "log lines dropped"

_MAX_BACKLOG_BYTES = 16 * 1024 * 1024
_LINE_OVERHEAD = sys.getsizeof(b"")
_LINES_PER_WRITE = 1000  # After each write, the thread must wait for the interpreter lock again.
_GATHERING_PAUSE = 0.02
_BARE_VALUE = re.compile(r"[A-Za-z/][\w./:@%+-]*", re.ASCII)
# We make these from names, and `tree` rebuilds the actors from them.
_NEVER_SECRET = frozenset({"path", "parent", "role", "state"})
_FEW_VALUES = frozenset({"role", "state", "run"})
_OWN_MESSAGES = frozenset({STARTED, STATE_CHANGED, STOPPED})
_RECORD_ATTRIBUTES = frozenset(vars(logging.makeLogRecord({}))) | {"message", "asctime"}


def json_line(event: Event) -> bytes:
    try:
        return orjson.dumps(event, str)
    except TypeError:  # Text with a lone surrogate, say. The line matters more than its form.
        return orjson.dumps({key: printable(str(value)) for key, value in event.items()})


def text_line(event: Event) -> bytes:
    """`<ts> <LEVEL> <msg>  key=value ...`, where a value is JSON unless it is one plain word."""
    (_, at), (_, level), (_, message), *fields = event.items()
    words = [f"{at} {level.upper():7} {message} "]
    for key, value in fields:
        words.append(_common_pair(key, value) if key in _FEW_VALUES else _pair(key, value))
    return printable(" ".join(words)).encode()


def _pair(key: str, value: Any) -> str:
    if not (isinstance(value, str) and _BARE_VALUE.fullmatch(value)):
        value = json_line({"": value})[len('{"":') : -1].decode()
    return f"{key}={value}"


_common_pair = functools.lru_cache(maxsize=64)(_pair)


def _redacted_field(key: str, value: Any) -> Any:
    if key in _NEVER_SECRET:
        return value
    if key == "children":  # A snapshot's rows, in which only the error is free text.
        return [(*row[:-1], redacted(row[-1])) if row[-1] else row for row in value]
    return _redacted_value(value)


def _redacted_value(value: Any) -> Any:
    if isinstance(value, int | float | None):
        return value
    if isinstance(value, list | tuple):
        return [_redacted_value(item) for item in value]
    if isinstance(value, dict):
        return {_redacted_value(key): _redacted_value(item) for key, item in value.items()}
    return redacted(value if isinstance(value, str) else str(value))


@functools.cache
def _level_name(level: int) -> str:
    return logging.getLevelName(level).lower()


@functools.lru_cache(maxsize=1)
def _timestamp(milliseconds: int) -> str:
    return f"{_whole_second(milliseconds // 1000)}.{milliseconds % 1000:03}Z"


@functools.lru_cache(maxsize=1)
def _whole_second(second: int) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(second))


class LogWriter:
    """Writes events as redacted lines. Safe on any thread.

    While nobody reads the stream, lines wait up to a limit in bytes, and later ones are dropped
    and counted. `run` tells one process's lines from another's.
    """

    def __init__(
        self,
        stream: BinaryIO,
        level: int = logging.INFO,
        formatter: Callable[[Event], bytes] = json_line,
    ) -> None:
        self.level = level
        self.run = secrets.token_hex(4)
        # Python flushes a buffer as it exits, and complains or aborts if the pipe is shut or full.
        self._stream: BinaryIO = getattr(stream, "raw", stream)
        self._format = formatter
        self._backlog: deque[bytes] = deque()
        self.backlog_bytes = 0
        self._dropped = 0
        self._lock = threading.RLock()  # A finalizer may log at any point.
        self._pending = threading.Event()
        self._closing = False
        self._writer = MonitoredThread("log-writer", self._keep_writing)

    def write(self, level: int, message: str, fields: Event) -> None:
        if level < self.level:
            return
        line = self._line(level, message, fields)
        size = len(line) + _LINE_OVERHEAD
        with self._lock:
            if self.backlog_bytes + size > _MAX_BACKLOG_BYTES:
                self._dropped += 1
            else:
                self.backlog_bytes += size
                self._backlog.append(line)
        if not self._pending.is_set():
            self._pending.set()

    def start(self) -> None:
        self._writer.start()

    def close(self, timeout: float) -> None:
        self._closing = True
        self._pending.set()
        self._writer.join(timeout)

    def flush(self) -> None:
        """For the writer's thread, or for the owner of a LogWriter that was never started."""
        while self._backlog or self._dropped:
            with self._lock:
                count = min(len(self._backlog), _LINES_PER_WRITE)
                lines = [self._backlog.popleft() for _ in range(count)]
                self.backlog_bytes -= sum(map(len, lines)) + count * _LINE_OVERHEAD
                if not self._backlog and self._dropped:
                    dropped, self._dropped = self._dropped, 0
                    lines.append(self._line(logging.WARNING, LINES_DROPPED, {"lines": dropped}))
            with contextlib.suppress(OSError):  # A closed pipe must not stop the mirror.
                self._print(memoryview(b"".join(lines)))

    def _print(self, rest: memoryview) -> None:
        while rest:
            if written := self._stream.write(rest):
                rest = rest[written:]
            else:  # The pipe is full, and does not block.
                select.select([], [self._stream], [])

    def _keep_writing(self) -> None:
        while not self._closing:
            self._pending.wait()
            time.sleep(_GATHERING_PAUSE)  # One write for a burst, not one for each line.
            self._pending.clear()
            self.flush()
        self.flush()

    def _line(self, level: int, message: str, fields: Event) -> bytes:
        if not _NEVER_SECRET.issuperset(fields):
            fields = {key: _redacted_field(key, value) for key, value in fields.items()}
        event = {
            "ts": _timestamp(time.time_ns() // 1_000_000),
            "level": _level_name(level),
            "msg": message if message in _OWN_MESSAGES else redacted(message),
            **fields,
            "run": self.run,
        }
        return self._format(event) + b"\n"


class LogHandler(logging.Handler):
    """Passes what adapters and libraries log to a LogWriter, with their `extra` fields."""

    def __init__(self, log_writer: LogWriter) -> None:
        super().__init__()
        self._log_writer = log_writer

    def emit(self, record: logging.LogRecord) -> None:
        fields = {k: v for k, v in vars(record).items() if k not in _RECORD_ATTRIBUTES}
        if record.exc_info and record.exc_info[1]:
            fields["traceback"] = "".join(traceback.format_exception(record.exc_info[1]))
        self._log_writer.write(record.levelno, record.getMessage(), fields)
