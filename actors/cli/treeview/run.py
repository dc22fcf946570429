"""The actor tree of one process, and what each event of its log does to it."""

from collections.abc import Callable, Iterator
from typing import Annotated, Any

import msgspec

from actors.cli.treeview.lines import Event
from actors.runtime.supervision import ROOT_PATH
from actors.telemetry import log_writer
from adapters.core.redaction import redacted

UNKNOWN = "unknown"
STOPPED = "stopped"

_HEALTHY_STATES = log_writer.HEALTHY_STATES | {UNKNOWN}
_CHILD_ROLES = {"root": "mirror", "mirror": "endpoint", "endpoint": "instance"}
_AGE_PRECISION = 2.0  # A snapshot gives whole seconds.

_Count = Annotated[int, msgspec.Meta(ge=0, lt=10**9)]


class _Row(msgspec.Struct, array_like=True, gc=False):
    """One actor in a snapshot."""

    name: str
    state: str
    age: _Count
    restarts: _Count
    error: str | None


class Actor(msgspec.Struct, gc=False):
    """An actor as the log describes it. If only its children were logged, it is UNKNOWN."""

    name: str
    path: str
    role: str
    state: str = UNKNOWN
    started_at: float | None = None
    restarts: int = 0
    error: str | None = None
    last_error: str | None = None
    children: dict[str, "Actor"] = {}
    seen_in: int = 0  # How many snapshots had started when the log last told of it.

    @property
    def is_healthy(self) -> bool:
        return self.state in _HEALTHY_STATES and self.error is None

    def fail(self, error: str) -> None:
        self.error = redacted(error)  # Earlier releases' logs may hold a login.
        self.last_error = self.error or self.last_error

    def add_child(self, name: str) -> "Actor":
        path = name if self.role == "root" else f"{self.path}/{name}"
        child = self.children[name] = Actor(name, path, _CHILD_ROLES[self.role])
        return child

    def descendants(self) -> Iterator["Actor"]:
        for child in self.children.values():
            yield child
            if child.children:
                yield from child.descendants()


class Run:
    """The actor tree of one svcmirror process, as far as its log has been read."""

    def __init__(self, first: Event, at: float) -> None:
        self.id, self.source = first.run, first.source
        self.first_at = self.last_at = at
        self.root = Actor(ROOT_PATH, ROOT_PATH, "root")
        self.complete = False  # Its start or a whole snapshot was seen, and nothing lost since.
        self.has_ended = False
        self._endpoints: dict[str, Actor] = {}  # By path: a short cut for instances' events.
        self._snapshots = 0
        self._snapshot: Any = None  # The number of the one that is under way.
        self._rows = 0  # Of that one.

    @property
    def instances(self) -> int:
        return sum(len(endpoint.children) for endpoint in self._endpoints.values())

    def replaces(self, other: "Run") -> bool:
        """A killed process logs no stop. It has ended if another began later in its Pod or file."""
        return self.source == other.source and self.first_at > other.last_at

    # A handler for each event. It raises one of BAD_EVENT if a field is missing or wrong.

    def _on_started(self, event: Event, at: float) -> None:
        actor = self._on_state(event, at)
        actor.started_at = at
        actor.restarts = 0 if event.restarts == 0 else msgspec.convert(event.restarts, _Count)
        if actor.children:
            self._drop_children(actor)
        if actor is self.root:
            self.complete = True

    def _on_state(self, event: Event, _at: float) -> Actor:
        state, error = event.state, event.error
        if type(state) is not str or not (error is None or type(error) is str):
            raise TypeError(state, error)
        above, _, name = str.rpartition(event.path, "/")
        if endpoint := self._endpoints.get(above):
            actor = endpoint.children.get(name) or endpoint.add_child(name)
        else:
            actor = self._actor_at(event.path)
        actor.state, actor.error, actor.seen_in = state, None, self._snapshots
        if error is not None:
            actor.fail(error)
        return actor

    def _on_crashed(self, event: Event, at: float) -> None:
        self._end(self._on_state(event, at))

    def _on_stopped(self, event: Event, _at: float) -> None:
        above, _, name = str.rpartition(event.path, "/")
        if endpoint := self._endpoints.get(above):
            endpoint.children.pop(name, None)
        elif names := _names(event.path):
            siblings = self.root.children
            for name in names[:-1]:
                siblings = siblings[name].children if name in siblings else {}
            if actor := siblings.pop(names[-1], None):
                self._forget(actor)
        else:
            self.root.state, self.root.error = STOPPED, None
            self._end(self.root)

    def _on_snapshot_started(self, event: Event, at: float) -> None:
        self._snapshots += 1
        self._snapshot, self._rows = event.snapshot, 0
        row = (ROOT_PATH, event.state, event.age, 0, None)
        self._take_rows(Actor("", "", "", children={ROOT_PATH: self.root}), [row], at)

    def _on_snapshot_part(self, event: Event, at: float) -> None:
        self._take_rows(self._actor_at(event.parent), event.children, at)

    def _on_snapshot_finished(self, event: Event, _at: float) -> None:
        if self._snapshot is not None and (self._snapshot, self._rows) == (
            event.snapshot,
            event.actors,
        ):
            self._prune(self.root)
            self.complete = True
        self._snapshot = None

    def _on_lines_dropped(self, _event: Event, _at: float) -> None:
        self.complete, self._snapshot = False, None

    def _actor_at(self, path: str) -> Actor:
        """Adds it, and its ancestors, if they are not known yet."""
        actor = self.root
        for name in _names(path):
            actor = actor.children.get(name) or actor.add_child(name)
            if actor.role == "endpoint":
                self._endpoints[actor.path] = actor
        return actor

    def _take_rows(self, parent: Actor, rows: Any, at: float) -> None:
        children, snapshots = parent.children, self._snapshots
        for row in msgspec.convert(rows, list[_Row]):
            actor = children.get(row.name) or parent.add_child(row.name)
            actor.state, actor.restarts, actor.error = row.state, row.restarts, None
            actor.seen_in = snapshots
            if row.error is not None:
                actor.fail(row.error)
            known, started_at = actor.started_at, at - row.age
            if known is None or not -_AGE_PRECISION <= known - started_at <= _AGE_PRECISION:
                actor.started_at = started_at
        self._rows += len(rows)

    def _prune(self, parent: Actor) -> None:
        """Removes those with neither a row in the snapshot nor an event since it started."""
        gone = []
        for actor in parent.children.values():
            if actor.children:
                self._prune(actor)
            if actor.seen_in != self._snapshots and not actor.children:
                gone.append(actor.name)
        for name in gone:
            self._forget(parent.children.pop(name))

    def _end(self, actor: Actor) -> None:
        self._drop_children(actor)
        if actor is self.root:
            self.has_ended = self.complete = True

    def _drop_children(self, actor: Actor) -> None:
        for child in actor.children.values():
            self._forget(child)
        actor.children = {}

    def _forget(self, actor: Actor) -> None:
        if actor.role == "mirror":
            self._drop_children(actor)
        self._endpoints.pop(actor.path, None)


BAD_EVENT = (msgspec.ValidationError, LookupError, TypeError, ValueError)
HANDLERS: dict[str, Callable[[Run, Event, float], object]] = {
    log_writer.STARTED: Run._on_started,
    log_writer.RESTARTED: Run._on_started,
    log_writer.STATE_CHANGED: Run._on_state,
    log_writer.CRASHED: Run._on_crashed,
    log_writer.STOPPED: Run._on_stopped,
    log_writer.SNAPSHOT_STARTED: Run._on_snapshot_started,
    log_writer.SNAPSHOT_PART: Run._on_snapshot_part,
    log_writer.SNAPSHOT_FINISHED: Run._on_snapshot_finished,
    log_writer.LINES_DROPPED: Run._on_lines_dropped,
}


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
