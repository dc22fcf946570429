"""What a source and a target must do to be plugged into the tree."""

import abc
import math
from collections.abc import Callable, Iterable, Mapping, Sequence, Set
from dataclasses import dataclass
from typing import Any, Generic, NamedTuple

from adapters.core.contents import Difference, differences, digest, plain
from adapters.core.coroutines import run_sync
from adapters.core.deletion_guard import DeletionGuard
from adapters.core.errors import MirrorError, Rejected, without_frames
from adapters.core.informer import Change, Informer
from adapters.core.model import WAITING, ContentT, Desired, Instance, ObjectRef, Problem, Record
from adapters.core.neighbours import Neighbour, NeighbourInformer


class Unapplied(NamedTuple):
    """A change for which `View.apply` raised."""

    change: Change
    since: float


class View(abc.ABC):
    """A source's objects as last seen, and what follows from them.

    It runs inside the mirror actor, so it never blocks. After a crash a new one is made and is
    given everything that the informers hold.
    """

    @abc.abstractmethod
    def apply(self, change: Change, now: float) -> Iterable[ObjectRef]:
        """Take in one change, and name the source objects that it may affect."""

    def listed(self, informer: Informer[Any]) -> Iterable[ObjectRef]:
        """Called once for each informer, after the changes of its first complete listing."""
        return ()

    def observe(self, stored: Mapping[str, Record[Any]]) -> Iterable[ObjectRef]:
        """Take in a listing of the target, and name the source objects that it may affect."""
        return ()

    def refused(self, ref: ObjectRef, leaving: Sequence[Record[Any]]) -> None:
        """The target refuses the records that were to take the place of these."""
        return

    def accepted(self, ref: ObjectRef) -> None:
        """The target has taken a record that it refused before."""
        return

    @property
    def guards(self) -> Mapping[str, DeletionGuard[Any]]:
        """By informer, for a source whose records each hold many instances that may go missing."""
        return {}

    def refresh(self, ref: ObjectRef, now: float) -> None:
        """Bring one object up to date: run its timers, fill its caches, start what it must watch.

        It may be called for any object, even one that the view has never seen.
        """
        return

    @abc.abstractmethod
    def desired(self, ref: ObjectRef, now: float) -> Desired:
        """What an object should have in the target. Call `refresh` for it first.

        This is a query: it changes nothing and starts no thread.
        """

    def affected_by(self, change: Change) -> Iterable[ObjectRef]:
        """The source objects that a change concerns, after `apply` has raised for it."""
        return ()

    def fallback(self, ref: ObjectRef, unapplied: Sequence[Unapplied], now: float) -> Desired:
        """What is known of an object without translating it, after another method raised for it.

        It says whether the object is present, and which addresses serve. It has records only where
        one record holds many endpoints: the last good ones, without the dead endpoints.
        """
        return WAITING


class Debounce(NamedTuple):
    """How long to collect a burst of changes before acting on them, in seconds."""

    quiet: float
    longest: float
    burst: int  # More changes than this are acted on at once.


@dataclass(frozen=True)
class Source:
    """Where a flow's objects come from: its informers, and the view that translates them."""

    kinds: tuple[str, ...]
    """The `ObjectRef.kind` values of its objects."""

    new_view: Callable[[], View]

    informers: Sequence[Informer[Any]]
    """The view is asked about an object once all of these that cover its namespace have listed."""

    optional_informers: Sequence[Informer[Any]] = ()
    """Started with the others, but not waited for: the view knows what their silence means."""

    lazy_informers: Sequence[Informer[Any]] = ()
    """Optional, and left to `View.refresh` to start when an object first needs them."""

    debounce: Debounce | None = None

    urgent_informers: Sequence[Informer[Any]] = ()
    """Those of the informers above whose changes neither wait for the debounce nor prolong it."""

    on_listing: Callable[[Mapping[str, Record[Any]]], None] = lambda _: None
    """Is given each listing of the target, for another flow. Does not block."""

    warnings: Callable[[], Sequence[str]] = tuple
    """What makes the whole flow's result less exact, for `plan` and `explain` to show."""


class Target(abc.ABC, Generic[ContentT]):
    """Where one mark's records are stored. Making one does no I/O.

    The verbs block, with a timeout, and run on several threads at once, though never for one id.
    They raise Unavailable, Rejected or Fenced. Repeating one is harmless.
    """

    workers = 4
    batch_size = 1
    # Only an AsyncTarget may raise these two.
    max_workers = 0  # The calls in flight follow the load, from `workers` up to this many.
    renewal_batch_size = 1
    listing_lag = 0.0  # Seconds by which `records` may trail a write.
    all_leased = False  # `renewal_interval` is never None.
    _known_record: Callable[[str], Record[ContentT] | None] | None = None

    def reuse_records(self, known: Callable[[str], Record[ContentT] | None]) -> None:
        """Lets `records` return the caller's own object, found by id, in place of an equal one.

        A record is then in memory once, and is compared by identity. `known` is safe on any thread.
        """
        self._known_record = known

    def _reused(self, listed: Record[ContentT]) -> Record[ContentT]:
        known = self._known_record and self._known_record(listed.id)
        return known if known and known == listed else listed

    @abc.abstractmethod
    def register(self, record: Record[ContentT]) -> None:
        """Store the record, or change it in place."""

    @abc.abstractmethod
    def deregister(self, record: Record[ContentT]) -> None:
        """Succeeds if it is already gone."""

    @abc.abstractmethod
    def records(self) -> Sequence[Record[ContentT]]:
        """Those with our mark, each fit for any verb. An outage raises: it never looks empty."""

    def ping(self) -> None:
        """The cheapest read that shows that the target serves us. Raises Unavailable."""
        self.records()

    def deregistered(self, missing: Sequence[Record[ContentT]]) -> Set[str] | None:
        """The ids among these that somebody removed, as opposed to the target losing its data.

        None if the target keeps no trace by which to tell.
        """
        return None

    def renewal_interval(self, record: Record[ContentT], heartbeat: float) -> float | None:
        """None for a record without a lease: `records` alone then shows its drift."""
        return None

    def renewed_at(self, record: Record[ContentT]) -> float:
        """When a former process last renewed it, if a listing has said. Only the order counts."""
        return -math.inf

    def renew(self, record: Record[ContentT]) -> bool:
        """False if the target no longer knows the record. Needed only where there are leases."""
        raise NotImplementedError

    def matches(self, wanted: Record[ContentT], stored: Record[ContentT]) -> bool:
        """Whether writing `wanted` over `stored` would change nothing that matters."""
        return wanted.as_written() == stored.as_written()

    def differences(self, wanted: Record[ContentT], stored: Record[ContentT]) -> list[Difference]:
        """Why `matches` is False, for a person to read."""
        return list(differences(plain(stored.content), plain(wanted.content)))

    def fingerprint(self, record: Record[ContentT]) -> str:
        """Changes with whatever in the record may make the target refuse it."""
        return digest([record.id, record.content])

    def counterpart(self, record: Record[ContentT]) -> Neighbour | None:
        """What another svcmirror has stored in this record's place. Blocks; for `explain`."""
        return None

    def register_all(self, records: Sequence[Record[ContentT]]) -> Sequence[MirrorError | None]:
        """One result for each of at most `batch_size` records. Raising fails them all."""
        return [_attempt(self.register, record) for record in records]

    def deregister_all(self, records: Sequence[Record[ContentT]]) -> Sequence[MirrorError | None]:
        return [_attempt(self.deregister, record) for record in records]

    def flush(self) -> Sequence[str]:
        """Finish any background writes, and say why any node was not read or written."""
        return ()

    def open(self, changed: Callable[[], None]) -> None:
        """Start any watch, without blocking. Call `changed` when `records` is worth rereading."""
        return

    def close(self) -> None:
        return


class AsyncTarget(Target[ContentT]):
    """A target whose verbs are RequestCoroutines, so that one thread can run many."""

    @abc.abstractmethod
    async def aregister(self, record: Record[ContentT]) -> None: ...

    @abc.abstractmethod
    async def aderegister(self, record: Record[ContentT]) -> None: ...

    @abc.abstractmethod
    async def arenew(self, record: Record[ContentT]) -> bool: ...

    @abc.abstractmethod
    async def aping(self) -> None: ...

    async def arenew_all(self, records: Sequence[Record[ContentT]]) -> Set[str]:
        """The ids that one request has renewed. The others are then renewed one by one."""
        return frozenset()

    def register(self, record: Record[ContentT]) -> None:
        run_sync(self.aregister(record))

    def deregister(self, record: Record[ContentT]) -> None:
        run_sync(self.aderegister(record))

    def renew(self, record: Record[ContentT]) -> bool:
        return run_sync(self.arenew(record))

    def ping(self) -> None:
        run_sync(self.aping())


class RecordObserver(abc.ABC):
    """Is told which records a target holds. Actors call it, so it never blocks."""

    @abc.abstractmethod
    def held(self, source: ObjectRef, record_id: str, now: float) -> None:
        """The target has accepted the record, or its heartbeat. This may be repeated."""

    @abc.abstractmethod
    def released(self, source: ObjectRef, record_id: str) -> None:
        """The record is lost or leaving, or this replica no longer looks after it."""


class RecordFormat(abc.ABC, Generic[ContentT]):
    """How instances look in one registry. Does no I/O."""

    @abc.abstractmethod
    def shape(self, instance: Instance) -> Record[ContentT]:
        """The record as `records` will return it. Raises Rejected."""

    @abc.abstractmethod
    def instance_of(self, record: Record[ContentT]) -> Instance:
        """The inverse of `shape`: an instance, without our mark, that gives this record again."""

    def metadata_key(self, key: str) -> str:
        """The key under which `instance_of` returns an entry of an instance's metadata."""
        return key

    def listed_as(self, name: str) -> tuple[str, str]:
        """The app and the name under which the registry's `Reader` lists this name's records."""
        return "", name.lower()

    def name_problems(self, name: str) -> Sequence[Problem]:
        """Why some callers will not find this name, although the registry stores it."""
        return ()


class Registry(Target[ContentT], RecordFormat[ContentT]):
    """A target for Kubernetes endpoints."""

    neighbours: NeighbourInformer
    """Other writers' instances under the names that the view watches."""

    def fingerprint(self, record: Record[ContentT]) -> str:
        return digest([record.id, self.instance_of(record)])  # Not its lease.

    def counterpart(self, record: Record[ContentT]) -> Neighbour | None:
        ours = self.instance_of(record)
        for each in self.neighbours.of(ours.name):
            if each.origin and each.port == ours.port and record.address in (each.host, each.ip):
                return each
        return None

    def open(self, changed: Callable[[], None]) -> None:
        self.neighbours.open()

    def close(self) -> None:
        self.neighbours.stop()


def _attempt(verb: Callable[[Record[Any]], None], record: Record[Any]) -> Rejected | None:
    try:
        verb(record)
    except Rejected as rejection:
        return without_frames(rejection)
    return None
