"""Writes the whole tree to the log, for readers who have missed how it grew."""

import logging
from collections.abc import Generator, Iterator
from typing import Any

from actors.runtime.supervision import SupervisedActor
from actors.telemetry import log_writer

_ROWS_PER_LINE = 100  # Container runtimes split lines at 16 KiB.
_ROWS_PER_TURN = 500
_PAUSE = 0.005
# A snapshot waits for a slow reader, and leaves the log's buffer to the events.
_MAX_LOG_BACKLOG_BYTES = 1024 * 1024
_SLOW_READER_PAUSE = 0.05


class SnapshotWriter:
    """Writes snapshots of one tree, a few rows in each turn of the dispatcher.

    The actors go on meanwhile, and log what they do. A row is read as it is written, so it never
    undoes an earlier event. An actor that starts meanwhile may have no row, but has its event.
    """

    def __init__(self, root: SupervisedActor) -> None:
        self._root = root
        self._number = 0
        self._is_writing = self._is_requested = False

    def request(self) -> None:
        """If one is under way, another follows it: whoever asks may have missed its start."""
        self._is_requested = True
        if not self._is_writing:
            self._is_writing = True
            self._take_turn(self._write_requested())

    def _take_turn(self, steps: Iterator[int]) -> None:
        if not self._root.actor_ref.is_alive():
            return
        system = self._root.system
        pause = _SLOW_READER_PAUSE
        if system.log_writer.backlog_bytes < _MAX_LOG_BACKLOG_BYTES:
            pause, rows = _PAUSE, 0
            for count in steps:
                if (rows := rows + count) >= _ROWS_PER_TURN:
                    break
            else:
                self._is_writing = False
                return
        system.dispatcher.post_at(self._root.now() + pause, self._take_turn, steps)

    def _write_requested(self) -> Iterator[int]:
        """Yields wherever it may pause: how many actors it has looked at since the last time."""
        root = self._root
        while self._is_requested:
            self._is_requested = False
            self._number += 1
            own = {"path": root.path, "role": root.role, "state": root.state}
            self._write(log_writer.SNAPSHOT_STARTED, **own, age=int(root.now() - root.started_at))
            rows = yield from self._write_below(root)
            self._write(log_writer.SNAPSHOT_FINISHED, actors=1 + rows)

    def _write_below(self, parent: SupervisedActor) -> Generator[int, None, int]:
        """Returns the number of rows."""
        children, count = list(parent.children.values()), 0
        for start in range(0, len(children), _ROWS_PER_LINE):
            part, now = children[start : start + _ROWS_PER_LINE], parent.now()
            rows = [
                (each.name, each.state, int(now - each.started_at), each.restarts, each.error)
                for each in part
                if each.actor_ref.is_alive()
            ]
            if rows:
                self._write(
                    log_writer.SNAPSHOT_PART, parent=parent.path, role=part[0].role, children=rows
                )
            count += len(rows)
            yield len(part)
            for each in part:
                if each.children:
                    count += yield from self._write_below(each)
        return count

    def _write(self, message: str, **fields: Any) -> None:
        log = self._root.system.log_writer
        level = max(logging.INFO, log.level)  # At a quiet level, this is all that `tree` has.
        log.write(level, message, {"snapshot": self._number, **fields})
