"""What actors ask of a target, and how it is carried out and answered."""

import enum
import logging
import math
from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import pykka

from adapters.core.errors import (
    Fenced,
    MirrorError,
    Rejected,
    Unavailable,
    describe,
    without_frames,
)
from adapters.core.interfaces import AsyncTarget, Target
from adapters.core.listing import ListedRecords
from adapters.core.model import Record
from adapters.core.write_fence import exempt_until

log = logging.getLogger(__name__)


VERBS = ("deregister", "register", "register", "renew")  # By priority.


class Priority(enum.IntEnum):
    """The kind of a call, most urgent first."""

    WITHDRAW = 0
    CHANGE = 1
    REFILL = 2  # A record that the target lost or refused.
    RENEW = 3

    @property
    def verb(self) -> str:
        return VERBS[self]


class NotFound(MirrorError):
    """A renewal found no such record."""


@dataclass(slots=True, eq=False)
class Call:
    """One request to a target. It comes back to `reply_to` as a message, with its result."""

    priority: Priority
    record: Record[Any]
    reply_to: pykka.ActorRef[Any]
    due: float
    first_try: bool = True
    exempt_until: float = -math.inf  # Until then it passes the fence: see `RefillPolicy`.
    interval: float = math.inf  # Between the record's heartbeats.
    renewed_at: float = 0.0  # Orders heartbeats: when the lease began, or a retry was due.

    goes_alone: bool = False  # A heartbeat that a batch did not renew.
    error: MirrorError | None = None
    in_outage: bool = False


class ListRequest(NamedTuple):
    """Asks a target for all our records. `reply_to` gets a Listing."""

    reply_to: pykka.ActorRef[Any]
    expected: Sequence[Record[Any]] = ()  # The target is asked what became of any that are missing.


class Listing(NamedTuple):
    """Our records in a target, or the error that kept them from being read."""

    started_at: float
    records: Mapping[str, Record[Any]]
    error: MirrorError | None = None
    expected: Sequence[Record[Any]] = ()
    deregistered: Set[str] | None = frozenset()  # As `Target.deregistered` gives it.


class Calls(Protocol):
    """The tree's only way to a target. Nothing here blocks."""

    @property
    def outage(self) -> str | None:
        """The latest error, while the target is down."""

    def submit(self, call: Call) -> None:
        """Replaces any call for the same id that has not started, and waits for one that has."""

    def cancel(self, call: Call) -> bool:
        """False if it has started."""

    def list_records(self, request: ListRequest) -> None:
        """Answered with a Listing."""


def perform(target: Target[Any], batch: Sequence[Call]) -> None:
    """Blocks, and never raises: each call gets its `error`."""
    records = [call.record for call in batch]
    try:
        errors: Sequence[MirrorError | None]
        if batch[0].priority is Priority.RENEW:
            errors = [None if target.renew(record) else NotFound() for record in records]
        elif batch[0].priority is Priority.WITHDRAW:
            errors = target.deregister_all(records)
        else:
            with exempt_until(min(call.exempt_until for call in batch)):
                errors = target.register_all(records)
        for call, error in zip(batch, errors, strict=True):
            call.error = error
    except Exception as error:
        failure = _as_mirror_error(error, log_it=batch[0].first_try)
        for call in batch:
            call.error = failure


async def aperform(target: AsyncTarget[Any], batch: Sequence[Call]) -> None:
    """As `perform`. Only heartbeats come in batches."""
    call = batch[0]
    try:
        if len(batch) > 1:
            for each in batch:
                each.goes_alone = True
            renewed = await target.arenew_all([each.record for each in batch])
            for each in batch:
                each.goes_alone = each.record.id not in renewed
        elif call.priority is Priority.RENEW:
            call.error = None if await target.arenew(call.record) else NotFound()
        elif call.priority is Priority.WITHDRAW:
            await target.aderegister(call.record)
        elif call.exempt_until == -math.inf:
            await target.aregister(call.record)
        else:
            with exempt_until(call.exempt_until):
                await target.aregister(call.record)
    except Exception as error:
        call.error = _as_mirror_error(error, log_it=call.first_try)


def take_listing(target: Target[Any], expected: Sequence[Record[Any]], now: float) -> Listing:
    try:
        stored = ListedRecords(target.records())
        missing = [record for record in expected if record.id not in stored]
        deregistered = target.deregistered(missing) if missing else frozenset()
        return Listing(now, stored, None, expected, deregistered)
    except Exception as error:
        return Listing(now, {}, _as_mirror_error(error, log_it=True))


def outcome(error: MirrorError | None) -> str:
    match error:
        case None:
            return "ok"
        case NotFound():
            return "unknown"
        case Rejected():
            return "rejected"
        case Fenced():
            return "fenced"
    return "unavailable"


def _as_mirror_error(error: Exception, *, log_it: bool) -> MirrorError:
    if isinstance(error, MirrorError):
        return without_frames(error)
    if log_it:
        log.error("unexpected error in a call", exc_info=error)
    return Unavailable(describe(error))
