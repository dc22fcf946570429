"""Replays the events of a log into one tree for each process that wrote to it."""

import re
from collections.abc import Sequence
from datetime import UTC, datetime

from actors.cli.treeview.lines import Event, events_in
from actors.cli.treeview.run import BAD_EVENT, HANDLERS, UNKNOWN, Run

_RUN = re.compile(r"[0-9a-f]{8}")
_MAX_RUNS = 64
# A run that seems replaced may be a silent replica, so its tree is kept, if there is room.
_MAX_REPLACED_INSTANCES = 200_000


class Replay:
    """The trees of the processes that wrote a log, updated line by line."""

    def __init__(self) -> None:
        self._runs: dict[str, Run] = {}  # The one that wrote last is last.

    def read(self, lines: Sequence[str]) -> bool:
        """False if none of the lines was ours."""
        run, timestamp, at = None, None, 0.0
        for event in events_in(lines):
            if event.ts != timestamp:
                try:
                    at, timestamp = _seconds(event.ts), event.ts
                except (ValueError, OverflowError):
                    continue
            if run is None or event.run != run.id:
                if not _RUN.fullmatch(event.run):
                    continue
                run = self._run_of(event, at)
            if at > run.last_at:
                run.last_at = at
            if handler := HANDLERS.get(event.msg):
                try:
                    handler(run, event, at)
                except BAD_EVENT:
                    run.complete = False
        return run is not None

    def current_runs(self) -> list[Run]:
        """Those that may still be running or, if there is none, the one that ended last."""
        runs = [
            run for run in self._runs.values() if run.root.state != UNKNOWN or run.root.children
        ]
        current = [run for run in runs if not any(other.replaces(run) for other in runs)]
        running = [run for run in current if not run.has_ended]
        if current and not running:
            return [max(current, key=lambda run: run.last_at)]
        return sorted(running, key=lambda run: (run.source, run.first_at))

    def _run_of(self, event: Event, at: float) -> Run:
        run = self._runs.pop(event.run, None)
        if run is None:
            run = Run(event, at)
            self._make_room_for(run)
        self._runs[run.id] = run
        return run

    def _make_room_for(self, new: Run) -> None:
        if len(self._runs) >= _MAX_RUNS:
            del self._runs[next(iter(self._runs))]
        room = _MAX_REPLACED_INSTANCES
        replaced = [run for run in reversed(self._runs.values()) if new.replaces(run)]
        for run in replaced[1:]:  # The last is shown until the new one has actors.
            if (room := room - run.instances) < 0:
                del self._runs[run.id]


def _seconds(timestamp: str) -> float:
    at = datetime.fromisoformat(timestamp)
    if at.tzinfo is not UTC:
        at = at.replace(tzinfo=at.tzinfo or UTC).astimezone(UTC)
    return at.timestamp()
