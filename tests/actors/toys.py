"""The least source and target that can drive the tree."""

from dataclasses import dataclass, field
from typing import NamedTuple

from adapters.core.errors import Rejected, Unavailable
from adapters.core.informer import Informer
from adapters.core.interfaces import Target, View
from adapters.core.model import ABSENT, Desired, ObjectRef, Problem, Record, Subject
from adapters.core.write_fence import Access

KIND = "App"
TYPO = Problem("BadAnnotation", "there is a typo", "mend it")


def ref_of(name):
    return ObjectRef(KIND, "shop", name)


@dataclass(frozen=True)
class App:
    ready: frozenset = frozenset()
    unready: frozenset = frozenset()
    label: str = "v1"  # Changes in place.
    alias: str = ""  # Changes the ids.
    faulty: bool = False

    def records(self, name):
        ids = {address: f"{self.alias or name}-{address}" for address in sorted(self.ready)}
        return {key: Record(key, ref_of(name), self.label, at) for at, key in ids.items()}


class AppInformer(Informer):
    def __init__(self, clock, kind=KIND, namespace=None):
        super().__init__(kind, namespace)
        self._clock = clock
        self.is_silent = False  # Its connection is dead, and nobody knows yet.

    def refresh(self):
        if not (self.is_silent or self.error):
            self.touch()

    def touch(self):
        self.last_contact = self._clock()
        self.error_log.succeeded()


class AppView(View):
    def __init__(self):
        self.apps = {}

    def apply(self, change, now):
        self.apps[change.key] = change.item
        return [ref_of(change.key)]

    def desired(self, ref, now):
        app = self.apps.get(ref.name)
        if app is None:
            return ABSENT
        if app.label == "untranslatable":
            raise ValueError("a bug in the translation")
        subject = Subject("v1", *ref)
        if app.faulty:
            return Desired({}, app.ready, app.unready, True, problems=(TYPO,), subject=subject)
        return Desired(app.records(ref.name), app.ready, app.unready, subject=subject)


class Request(NamedTuple):
    at: float
    verb: str
    id: str


@dataclass
class Store:
    """A registry's state, which outlives the processes that write to it."""

    clock: object
    leased: bool = True
    records: dict = field(default_factory=dict)
    renewed_at: dict = field(default_factory=dict)
    requests: list = field(default_factory=list)
    down: set = field(default_factory=set)  # Verbs that fail.
    loses_replies: bool = False
    rejected: set = field(default_factory=set)  # Ids.
    chokes_on: set = field(default_factory=set)  # Ids.
    stale_listing: dict | None = None
    deregistered: set | None = field(default_factory=set)  # None: it keeps no trace.

    def withdraw(self, *keys):
        """As another replica would."""
        for key in keys:
            if self.records.pop(key, None) and self.deregistered is not None:
                self.deregistered.add(key)

    def lose_data(self):
        self.records.clear()
        self.deregistered = None if self.deregistered is None else set()

    def sent(self, verb):
        return [request.id for request in self.requests if request.verb == verb]


class ToyTarget(Target):
    workers = 2

    def __init__(self, store, fence):
        self.store = store
        self.fence = fence

    def register(self, record):
        self._begin("register", record.id, Access.CHANGE)
        if record.id in self.store.rejected:
            raise Rejected("it is invalid")
        self.store.records[record.id] = record
        self.store.renewed_at[record.id] = self.store.clock()
        self._reply()

    def deregister(self, record):
        self._begin("deregister", record.id, Access.CHANGE)
        self.store.withdraw(record.id)
        self._reply()

    def renewal_interval(self, record, heartbeat):
        return heartbeat if self.store.leased else None

    def renew(self, record):
        self._begin("renew", record.id, Access.RENEW)
        if not self.store.leased:
            raise NotImplementedError
        self.store.renewed_at[record.id] = self.store.clock()
        self._reply()
        return record.id in self.store.records

    def records(self):
        self._begin("list", "", Access.READ)
        stale = self.store.stale_listing
        return list((self.store.records if stale is None else stale).values())

    def deregistered(self, missing):
        traces = self.store.deregistered
        return None if traces is None else traces & {record.id for record in missing}

    def _begin(self, verb, key, access):
        self.fence.require(access)
        self.store.requests.append(Request(self.store.clock(), verb, key))
        if verb in self.store.down or key in self.store.chokes_on:
            raise Unavailable("it is down")

    def _reply(self):
        if self.store.loses_replies:
            raise Unavailable("it timed out")
