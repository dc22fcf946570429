"""What the actors of the tree say to one another.

Messages downwards carry the whole of what is wanted, so a repeat is harmless and the next one
repairs a lost one.
"""

import enum
from collections.abc import Mapping, Sequence, Set
from typing import Any, NamedTuple

from adapters.core.model import ObjectRef, Problem, Record, Subject

Records = Mapping[str, Record[Any]]  # By id.


# To the root, and from it to the mirrors.


class Lead(NamedTuple):
    """This replica has become the leader, or has stopped being it."""

    leading: bool


class Shutdown(NamedTuple):
    """Stop. With `deregister`, remove every record first."""

    deregister: bool


class Signal(enum.Enum):
    """A message with no content."""

    WRITE_SNAPSHOT = enum.auto()
    RELEASE_HOLDS = enum.auto()
    SOURCE_CHANGED = enum.auto()
    TARGET_CHANGED = enum.auto()
    CONTINUE = enum.auto()  # From a mirror to itself, between two turns of a long job.


# From a mirror to an endpoint.


class Withdrawal(NamedTuple):
    """A record that is to be deregistered."""

    record: Record[Any]
    since: float  # Tells this withdrawal from an earlier one of the same id.
    replaced: bool = False  # It goes only once its object's wanted records are registered.


class DesiredRecords(NamedTuple):
    """All the records of one source object. The actor of any other id just stops."""

    wanted: Records
    kept: Records  # Missing from the source, but not yet deletable: renewed, and not written.
    leaving: Mapping[str, Withdrawal]
    found: Records  # What the target holds under the ids that are new to the endpoint.
    serving: Set[str]  # As in `Desired.serving`.
    problems: tuple[Problem, ...]
    emptied: bool  # It had instances, and has none.
    subject: Subject | None
    changed_at: float | None  # When the watch event behind this came, if there was one.


class Resync(NamedTuple):
    """A listing of the target, to be compared with the wanted records."""

    stored: Records
    as_of: float  # Later writes may be missing from `stored`.


class Refill(NamedTuple):
    """Write these again, even if fenced. The endpoint passes it on to their instances."""

    ids: Set[str]
    until: float
    is_extension: bool = False  # Only those that the refill has yet to write.


# From an endpoint to an instance.


class Intent(enum.Enum):
    """What an instance is to do with its record."""

    WANT = enum.auto()  # Register it, keep it up to date, and send its heartbeats.
    KEEP = enum.auto()  # Only send its heartbeats.
    WITHDRAW = enum.auto()


class DesiredRecord(NamedTuple):
    """An instance's record, and what to do with it."""

    intent: Intent
    record: Record[Any]
    changed_at: float | None = None


class Drifted(NamedTuple):
    """A listing, current `as_of` then, lacks the record or shows it with other content."""

    missing: bool
    as_of: float


class OutOfService(NamedTuple):
    """A listing shows the record with a status that keeps callers away; empty if no longer."""

    status: str


# Upwards.


class InstanceStatus(NamedTuple):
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


class Withdrawn(NamedTuple):
    """The target no longer holds the record."""

    ref: ObjectRef
    withdrawal: Withdrawal
