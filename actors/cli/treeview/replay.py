"""Replays the events of a log into one tree for each process that wrote to it."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from actors.cli.treeview.lines import Line, parse_line
from actors.runtime.supervision import ROOT_PATH
from actors.telemetry import log_writer
from adapters.core.redaction import redacted

UNKNOWN = "unknown"
STOPPED = "stopped"

_HEALTHY_STATES = log_writer.HEALTHY_STATES | {UNKNOWN}
_ROLES = ("mirror", "endpoint", "instance")
_MAX_RUNS = 64
_MAX_AGE = 10**9
_AGE_PRECISION = 2.0  # A snapshot gives whole seconds.


@dataclass(slots=True)
class Actor:
    """An actor as the log describes it. If only its children were logged, it is UNKNOWN."""

    name: str
    path: str
    role: str
    state: str = UNKNOWN
    started_at: float | None = None
    restarts: int = 0
    error: str | None = None
    last_error: str | None = None
    children: dict[str, "Actor"] = field(default_factory=dict)

    @property
    def is_healthy(self) -> bool:
        return self.state in _HEALTHY_STATES and self.error is None

    def enter(self, state: str, error: str | None) -> None:
        self.state, self.error, self.last_error = state, error, error or self.last_error

    def descendants(self) -> Iterator["Actor"]:
        for child in self.children.values():
            yield child
            yield from child.descendants()


class Run:
    """The actor tree of one svcmirror process, as far as its log has been read."""

    def __init__(self, first: Line) -> None:
        self.id, self.source = first.run, first.source
        self.first_at = self.last_at = first.at
        self.root = Actor(ROOT_PATH, ROOT_PATH, "root")
        self.complete = False  # Its start or a whole snapshot was seen, and nothing lost since.
        self.has_ended = False
        self._snapshot: Any = None
        self._in_snapshot: set[str] = set()

    def take(self, line: Line) -> None:
        """Raises LookupError, TypeError or ValueError if the line lacks a field of its event."""
        self.last_at = max(self.last_at, line.at)
        fields = line.fields
        match line.message:
            case log_writer.STARTED | log_writer.RESTARTED:
                actor = self._enter(fields["path"], fields["state"], fields.get("error"))
                actor.started_at, actor.restarts = line.at, _count(fields.get("restarts", 0))
                actor.children = {}
                self.complete |= actor is self.root
            case log_writer.STATE_CHANGED:
                self._enter(fields["path"], fields["state"], fields.get("error"))
            case log_writer.CRASHED:
                self._end(self._enter(fields["path"], fields["state"], fields.get("error")))
            case log_writer.STOPPED:
                self._stop(fields["path"])
            case log_writer.SNAPSHOT_STARTED:
                self._snapshot, self._in_snapshot = fields["snapshot"], set()
                self._take_row(ROOT_PATH, line.at, fields["state"], fields["age"], 0, None)
            case log_writer.SNAPSHOT_PART:
                parent = "" if fields["parent"] == ROOT_PATH else fields["parent"] + "/"
                for name, *row in fields["children"]:
                    self._take_row(parent + name, line.at, *row[:4])
            case log_writer.SNAPSHOT_FINISHED:
                if (self._snapshot, len(self._in_snapshot)) == (
                    fields["snapshot"],
                    fields["actors"],
                ):
                    self._prune(self.root)
                    self.complete = True
                self._snapshot, self._in_snapshot = None, set()
            case log_writer.LINES_DROPPED:
                self.complete = False

    def _enter(self, path: str, state: str, error: str | None) -> Actor:
        if not (isinstance(state, str) and isinstance(error, str | None)):
            raise TypeError(state, error)
        actor = self.root
        for name, role in zip(_names(path), _ROLES, strict=False):
            if name not in actor.children:
                below = name if actor is self.root else f"{actor.path}/{name}"
                actor.children[name] = Actor(name, below, role)
            actor = actor.children[name]
        actor.enter(state, error and redacted(error))  # Earlier releases' logs may hold a login.
        return actor

    def _stop(self, path: str) -> None:
        names = _names(path)
        if not names:
            self.root.enter(STOPPED, None)
            self._end(self.root)
            return
        siblings = self.root.children
        for name in names[:-1]:
            siblings = siblings[name].children if name in siblings else {}
        siblings.pop(names[-1], None)

    def _end(self, actor: Actor) -> None:
        actor.children = {}
        if actor is self.root:
            self.has_ended = self.complete = True

    def _take_row(
        self, path: str, at: float, state: str, age: int, restarts: int, error: str | None
    ) -> None:
        started_at, restarts = at - _count(age), _count(restarts)
        actor = self._enter(path, state, error)
        actor.restarts = restarts
        if actor.started_at is None or abs(actor.started_at - started_at) > _AGE_PRECISION:
            actor.started_at = started_at
        self._in_snapshot.add(path)

    def _prune(self, actor: Actor) -> None:
        actor.children = {
            name: child for name, child in actor.children.items() if child.path in self._in_snapshot
        }
        for child in actor.children.values():
            self._prune(child)


class Replay:
    """The trees of the processes that wrote a log, updated line by line."""

    def __init__(self) -> None:
        self._runs: dict[str, Run] = {}  # The one that wrote last is last.

    def read(self, text: str) -> bool:
        """False if the line was not ours."""
        line = parse_line(text)
        if line is None:
            return False
        run = self._runs.pop(line.run) if line.run in self._runs else Run(line)
        self._runs[line.run] = run
        if len(self._runs) > _MAX_RUNS:
            del self._runs[next(iter(self._runs))]
        try:
            run.take(line)
        except (LookupError, TypeError, ValueError):
            run.complete = False
        return True

    def current_runs(self) -> list[Run]:
        """Those that may still be running or, if there is none, the one that ended last."""
        runs = [
            run for run in self._runs.values() if run.root.state != UNKNOWN or run.root.children
        ]
        # A killed process logs no stop. It has ended if a later one began in the same Pod or file.
        current = [
            run
            for run in runs
            if not any(
                other.source == run.source and other.first_at > run.last_at for other in runs
            )
        ]
        running = [run for run in current if not run.has_ended]
        if current and not running:
            return [max(current, key=lambda run: run.last_at)]
        return sorted(running, key=lambda run: (run.source, run.first_at))


def _names(path: str) -> list[str]:
    """From the mirror down. An endpoint's name is two segments: a namespace and a name."""
    if path == ROOT_PATH:
        return []
    match str.split(path, "/"):
        case [flow]:
            return [flow]
        case [flow, namespace, name, *record] if len(record) <= 1:
            return [flow, f"{namespace}/{name}", *record]
    raise ValueError(path)


def _count(value: Any) -> int:
    if not (isinstance(value, int) and 0 <= value < _MAX_AGE):
        raise ValueError(value)
    return value
