"""What the actors of the tree say to one another."""

import enum
from collections.abc import Mapping, Sequence, Set
from typing import Any, NamedTuple

from adapters.model import ObjectRef, Problem, Record, Subject

Records = Mapping[str, Record[Any]]


# To the root, and from it to the mirrors.


class Lead(NamedTuple):
    leading: bool


class Sweep(enum.Enum):
    """Which records a stop deregisters."""

    NONE = enum.auto()
    ALL = enum.auto()


class Shutdown(NamedTuple):
    sweep: Sweep


class Signal(enum.Enum):
    WRITE_SNAPSHOT = enum.auto()
    RELEASE_HOLDS = enum.auto()
    SOURCE_CHANGED = enum.auto()
    TARGET_CHANGED = enum.auto()
    CARRY_ON = enum.auto()  # From a mirror to itself, between two turns of a long job.


# From a mirror to an endpoint.


class Leaving(NamedTuple):
    record: Record[Any]
    since: float  # Tells this withdrawal from an earlier one of the same id.
    replaced: bool = False  # It goes only once its object's wanted records are registered.


class Assignment(NamedTuple):
    """All that an endpoint answers for. An id in none of the three groups is let go as it is."""

    wanted: Records
    kept: Records  # In doubt: renewed, but neither written nor removed.
    leaving: Mapping[str, Leaving]
    found: Records  # What the target holds under the ids that are new to the endpoint.
    serving: Set[str]
    problems: tuple[Problem, ...]
    subject: Subject | None
    changed_at: float | None  # When the source announced the change behind this, if it did.


class Audit(NamedTuple):
    stored: Records
    as_of: float  # Later writes may be missing from `stored`.


class Refill(NamedTuple):
    """Write these again, fenced or not. The endpoint passes it on to their instances."""

    ids: Set[str]
    until: float


# From an endpoint to an instance.


class Intent(enum.Enum):
    WANT = enum.auto()
    KEEP = enum.auto()
    WITHDRAW = enum.auto()


class Order(NamedTuple):
    intent: Intent
    record: Record[Any]
    changed_at: float | None = None


class Drifted(NamedTuple):
    missing: bool
    as_of: float


# Upwards.


class Standing(NamedTuple):
    """Whether the target holds an instance's record, and if it refused the record, why."""

    id: str
    registered: bool
    refusal: Problem | None = None


class Refused(NamedTuple):
    """The target refuses the records that were to take the place of `leaving`."""

    ref: ObjectRef
    leaving: Sequence[Record[Any]]


class Accepted(NamedTuple):
    """The target has taken the last of the records that it refused."""

    ref: ObjectRef


class Departed(NamedTuple):
    ref: ObjectRef
    leaving: Leaving
