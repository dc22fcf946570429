"""Other writers' instances under the names that we export, kept as fresh as each name needs.

The view says which names it watches, the registry looks them up, and the answers reach the view
as the changes of an informer.
"""

import heapq
import logging
import math
import threading
import time
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping, Sequence, Set
from typing import NamedTuple

from adapters.core.error_log import ErrorLog
from adapters.core.errors import MirrorError, describe
from adapters.core.indexer import Indexer
from adapters.core.informer import Informer
from adapters.core.model import INSTALLATION_KEY, OWNER_KEY, ObjectRef
from adapters.core.threads import MonitoredThread

log = logging.getLogger(__name__)

_TICK = 0.5
_LOOKUPS_PER_TICK = 10
RETURN_TIME = 90.0  # Seconds for clients to register again after an outage: Eureka's lease.


class Origin(NamedTuple):
    """The svcmirror that wrote a record."""

    owner: str
    installation: str

    @classmethod
    def of(cls, metadata: Mapping[str, str]) -> "Origin | None":
        owner = metadata.get(OWNER_KEY)
        return cls(owner, metadata.get(INSTALLATION_KEY, "")) if owner else None

    def flags(self, us: "Origin") -> str:
        """The options that make a command of ours act as this one."""
        differing = (field for field in self._fields if getattr(self, field) != getattr(us, field))
        return " ".join(f"--{field} {getattr(self, field)}" for field in differing)


class Neighbour(NamedTuple):
    """An instance without our owner mark. Its texts come from the registry, unchecked."""

    id: str
    host: str  # What callers dial: an IP address without brackets, or a host name.
    port: int
    status: str  # In the registry's own word.
    healthy: bool  # Callers of this name are sent to it.
    origin: Origin | None = None  # None if no svcmirror wrote it.
    ip: str = ""  # Where the registry keeps one beside the host.
    replaces_ours: bool = False  # No record of ours is wanted at its host and port.
    traffic: int | None = None  # The share in percent that its Service asks for, if it does.


Neighbours = tuple[Neighbour, ...]

LookUp = Callable[[str, Neighbours], Iterable[Neighbour]]
"""Reads a name's neighbours, given those known so far. Blocks, and raises Unavailable."""


class _Watch(NamedTuple):
    ref: ObjectRef
    name: str
    max_age: float
    counts: bool = False


class NeighbourInformer(Informer[Neighbours]):
    """The neighbours of each watched name. A failed read changes nothing.

    Its own thread looks names up, at a bounded rate. `max_age` is how often it does so for a name
    that asks for no more; None is for a registry that calls `take_listing` instead. `fold` gives
    one key to all spellings of a name.
    """

    KIND = "Neighbours"

    def __init__(
        self, look_up: LookUp, max_age: float | None, fold: Callable[[str], str] = str
    ) -> None:
        super().__init__(self.KIND)
        self._look_up = look_up
        self._usual_max_age = max_age or math.inf
        self._fold = fold
        self._guard = threading.Lock()
        self._watches: Indexer[str, _Watch] = Indexer(lambda watch: [watch.name])
        self._max_ages: dict[str, float] = {}  # Of the names that are polled.
        self._read_at: dict[str, float] = {}
        self._needs_lookup: set[str] = set()  # Names on which a listing and the cache differ.
        self._failing: dict[str, str] = {}  # With why.
        self._after_outage: set[str] = set()  # Not read since any name's lookups began to fail.
        self._witnesses: dict[str, Set[Hashable]] = {}
        # The instances of a counted name that an outage took, and until when they count.
        self._awaited: dict[str, tuple[Neighbours, float]] = {}
        self._error_log = ErrorLog(log, "neighbours not read")
        self._has_listing = False
        self._poller = MonitoredThread("neighbours", self._keep_polling)
        self.synced.set()

    # The view's side. Nothing here blocks.

    def of(self, name: str) -> Neighbours:
        return self.get(self._fold(name)) or ()

    def watch(self, ref: ObjectRef, name: str | None, max_age: float = math.inf) -> None:
        """Sets the one name that is watched for an object. A short `max_age` reads it oftener."""
        self._put_watch(ref, name, max_age, counts=False)

    def count(self, ref: ObjectRef, name: str | None, max_age: float = math.inf) -> None:
        """A second watch, for an object that acts on the number of a name's healthy instances.

        For such a name, "none" is told from "not read", and a registry that comes back from an
        outage without some of them is not believed for `RETURN_TIME`.
        """
        self._put_watch(ref, name, max_age, counts=True)

    def is_known(self, name: str) -> bool:
        """Whether a counted name has been read."""
        return self.get(self._fold(name)) is not None

    def failure(self, name: str) -> str | None:
        """Why the latest lookup failed. It is the first cause, until one succeeds."""
        return self._failing.get(self._fold(name))

    def _put_watch(self, ref: ObjectRef, name: str | None, max_age: float, *, counts: bool) -> None:
        max_age = min(max_age, self._usual_max_age)
        watch = _Watch(ref, self._fold(name), max_age, counts) if name else None
        if self._watches.items.get((ref, counts)) == watch:
            return
        with self._guard:
            if watch and counts:
                self._needs_lookup.add(watch.name)
            for key in self._watches.put((ref, counts), watch):
                ages = [each.max_age for each in self._watches.group(key).values()]
                self._max_ages.pop(key, None)
                if not ages:
                    self._forget(key)
                elif min(ages) < math.inf:
                    self._max_ages[key] = min(ages)

    def watchers(self, key: str) -> list[ObjectRef]:
        """The objects that a change with this key concerns."""
        return [watch.ref for watch in self._watches.group(key).values()]

    # The registry's side.

    def wants(self, key: str) -> bool:
        """Whether a listing should keep that name's neighbours."""
        return self._awaits_initial_listing() or bool(self._watches.group(key))

    def is_counted(self, name: str) -> bool:
        with self._guard:
            return self._is_counted(self._fold(name))

    def witness(self, name: str, found: Iterable[Hashable]) -> None:
        """For a lookup to call, so that a restart between two lookups counts as an outage.

        `found` are things that only a loss of data replaces all at once, such as the name's
        registrations with their times, ours included.
        """
        key = self._fold(name)
        with self._guard:
            if self._is_counted(key):
                before, self._witnesses[key] = self._witnesses.get(key), frozenset(found)
                if before and before.isdisjoint(self._witnesses[key]):
                    self._after_outage.add(key)

    def take_listing(self, found: Mapping[str, Iterable[Neighbour]], ambiguous: Set[str]) -> None:
        """Takes the neighbours from a whole listing, by key.

        A listing may be stale, so only the initial one fills the cache, except for the `ambiguous`
        names. Those are looked up, as is any name on which a later listing differs from the cache.
        """
        listed = {key: _in_order(each) for key, each in found.items()}
        with self._guard:
            known = self.items()
            if self._awaits_initial_listing():
                self._needs_lookup = set(filter(self._is_counted, self._needs_lookup)) | ambiguous
                for key in known.keys() | listed.keys():
                    if key not in self._read_at:
                        self.put(key, None if key in ambiguous else listed.get(key))
            else:
                for key in known.keys() | listed.keys() | self._needs_lookup:
                    if not self._watches.group(key):
                        self._forget(key)
                    elif known.get(key) != listed.get(key):
                        self._needs_lookup.add(key)
            self._has_listing = True

    def open(self) -> None:
        with self._guard:
            if self._poller.ident is None:
                self._poller.start()

    def catch_up(self, refs: Collection[ObjectRef] = ()) -> list[str]:
        """Look up what is due for these objects, or for all. Blocks; returns the first failure."""
        with self._guard:
            due = self._due().keys()
            asked = {watch.name for watch in self._watches.items.values() if watch.ref in refs}
        return self._read_each(sorted(due & asked if refs else due))

    def _awaits_initial_listing(self) -> bool:
        """Until a name is watched, each listing counts as the initial one, and is kept whole.

        The registry may answer before the cluster has said which names there are.
        """
        return not (self._has_listing and self._watches.items)

    def _is_counted(self, key: str) -> bool:
        return any(watch.counts for watch in self._watches.group(key).values())

    def _forget(self, key: str) -> None:
        self._read_at.pop(key, None)
        self._needs_lookup.discard(key)
        self._failing.pop(key, None)
        self._after_outage.discard(key)
        self._witnesses.pop(key, None)
        self._awaited.pop(key, None)
        self.put(key, None)

    def _due(self) -> dict[str, float]:
        """The names to look up, each with its age as a multiple of its `max_age`."""
        now = time.monotonic()
        due = {
            key: age
            for key, max_age in self._max_ages.items()
            if (age := (now - self._read_at.get(key, -math.inf)) / max_age) >= 1
        }
        return due | {key: math.inf for key in self._needs_lookup if self._watches.group(key)}

    def _keep_polling(self) -> None:
        while not self.stopping.wait(_TICK):
            with self._guard:
                due = self._due()
            self._read_each(heapq.nlargest(_LOOKUPS_PER_TICK, due, key=due.__getitem__))

    def _read_each(self, keys: Sequence[str]) -> list[str]:
        """Stops at a failure. That name then goes last, so that it holds up no other."""
        for key in keys:
            found, failures = self.get(key) or (), []
            if not self._failing:
                self._error_log.succeeded()
            try:
                found = _in_order(self._look_up(key, found))
            except Exception as error:
                failures = [f"the other instances of {key!r} cannot be read: {describe(error)}"]
                if not self.stopping.is_set():
                    bug = None if isinstance(error, MirrorError) else error
                    self._error_log.failed(failures[0], kind="lookup", exc_info=bug)
            with self._guard:
                if self._watches.group(key):
                    self._read_at[key] = time.monotonic()
                    self._needs_lookup.discard(key)
                    self._take_lookup(key, found, next(iter(failures), None))
            if failures:
                return failures
        return []

    def _take_lookup(self, key: str, found: Neighbours, failure: str | None) -> None:
        was_failing, is_counted = key in self._failing, self._is_counted(key)
        if not is_counted:
            self._witnesses.pop(key, None)
        if failure:
            if not was_failing:  # The outage may be over before the other names have their turn.
                self._failing[key] = failure
                self._after_outage.update(self._max_ages)
        else:
            after_outage = was_failing or key in self._after_outage
            self._failing.pop(key, None)
            self._after_outage.discard(key)
            if is_counted:
                self.put(key, self._with_awaited(key, found, after_outage=after_outage))
            else:
                self.put(key, found or None)
        if is_counted and was_failing != bool(failure):
            self.resend(key)

    def _with_awaited(self, key: str, found: Neighbours, *, after_outage: bool) -> Neighbours:
        """A registry that has lost its data lists only the clients that have registered again."""
        now = time.monotonic()
        awaited, until = self._awaited.pop(key, ((), now))
        if after_outage:
            awaited = self.get(key) or ()
            until = until if now < until else now + RETURN_TIME
        places = {(each.host, each.port) for each in found}
        awaited = tuple(
            each
            for each in awaited
            if now < until and each.healthy and (each.host, each.port) not in places
        )
        if awaited:
            self._awaited[key] = awaited, until
        # A Pod's own record must not stand for ours while it is missing.
        return _in_order([*found, *(each._replace(replaces_ours=False) for each in awaited)])


def _in_order(neighbours: Iterable[Neighbour]) -> Neighbours:
    return tuple(sorted(neighbours, key=lambda each: (each.id, each.host, each.port)))
