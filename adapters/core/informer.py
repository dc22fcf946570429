"""A local cache of a watched or polled collection, like client-go's informer.

Listings and single changes enter from the informer's own thread, through `replace` and `put`.
They leave as the unread Changes of each Subscription, which a mirror actor drains into its view.
"""

import logging
import threading
import time
from collections.abc import Callable, Hashable, Mapping
from itertools import islice
from typing import Any, Generic, NamedTuple, TypeVar

import tenacity

from adapters.core import backoff
from adapters.core.error_log import ErrorLog
from adapters.core.errors import MirrorError, describe, without_frames
from adapters.core.threads import MonitoredThread

log = logging.getLogger(__name__)

ItemT = TypeVar("ItemT")


class Change(NamedTuple):
    """The latest state of one item that was added, updated or deleted."""

    kind: str
    key: Any
    item: Any  # None when it is gone.
    announced: bool  # False when only comparing two listings revealed it.


class Subscription:
    """One reader's unread changes. Those to one key coalesce, so a slow reader costs no memory."""

    def __init__(self, informer: "Informer[Any]", wake: Callable[[], None]) -> None:
        self.informer = informer
        self.wake = wake
        self.unread: dict[Hashable, Change] = {}
        self.woken = False


class Informer(Generic[ItemT]):
    """A cache of immutable items by key. Safe on any thread.

    A subclass overrides `read`. A plain Informer has no thread, and its owner fills it.
    """

    max_wait = 10.0

    def __init__(self, kind: str, namespace: str | None = None) -> None:
        self.kind = kind
        self.namespace = namespace  # None: it covers them all.
        self.is_served = True  # False while the server says that it has no such kind.
        self.synced = threading.Event()
        self.stopping = threading.Event()
        self.last_contact: float | None = None  # On the monotonic clock.
        self.error_log = ErrorLog(log, "source failed", "source recovered", source=self.name)
        self._items: dict[Hashable, ItemT] = {}
        self._subscriptions: list[Subscription] = []
        self._lock = threading.Lock()
        self._thread: MonitoredThread | None = None

    @property
    def name(self) -> str:
        return f"{self.kind}/{self.namespace}" if self.namespace else self.kind

    @property
    def error(self) -> str | None:
        """Why the latest read failed, until one succeeds."""
        return self.error_log.error

    # The writer's side.

    def read(self) -> None:
        """One round, which may block: a listing, a watch, or a poll and the wait after it.

        It is called again at once when it returns, and after a growing wait when it raises.
        """

    def replace(self, items: Mapping[Any, ItemT]) -> None:
        """Stores a complete listing. A failed or partial one must never get here."""
        # Compared before taking the lock: a reader may be the dispatcher, which must not wait.
        known = self.items()
        changes = {key: Change(self.kind, key, None, False) for key in known if key not in items}
        gone = list(changes)
        new = {key: item for key, item in items.items() if known.get(key) != item}
        changes |= {key: Change(self.kind, key, item, False) for key, item in new.items()}
        with self._lock:
            for key in gone:
                self._items.pop(key, None)
            self._items.update(new)
            for subscription in self._subscriptions:
                subscription.unread.update(changes)
            first = not self.synced.is_set()
            self.synced.set()
            self._wake_readers(always=first)
        self.touch()

    def put(self, key: Hashable, item: ItemT | None) -> None:
        """Stores one change that the server announced. None deletes."""
        with self._lock:
            self._store(key, item, announced=True)
            self._wake_readers()

    def resend(self, key: Hashable) -> None:
        """Has the readers look at an unchanged item again."""
        with self._lock:
            for subscription in self._subscriptions:
                subscription.unread.setdefault(key, Change(self.kind, key, self.get(key), True))
            self._wake_readers()

    def amend(self, key: Hashable, old: ItemT, new: ItemT) -> None:
        """Like `put`, for a change that time has made. Does nothing if `old` has been replaced."""
        with self._lock:
            if self._items.get(key) == old:
                self._store(key, new, announced=True)
                self._wake_readers()

    def touch(self) -> None:
        """Note that the server has just answered."""
        self.last_contact = time.monotonic()
        self.error_log.succeeded()

    def _store(self, key: Hashable, item: ItemT | None, *, announced: bool) -> None:
        if self._items.get(key) == item:
            return
        if item is None:
            del self._items[key]
        else:
            self._items[key] = item
        change = Change(self.kind, key, item, announced)
        for subscription in self._subscriptions:
            subscription.unread[key] = change

    def _wake_readers(self, *, always: bool = False) -> None:
        for subscription in self._subscriptions:
            if (always or subscription.unread) and not subscription.woken:
                subscription.woken = True
                subscription.wake()

    # The readers' side.

    def subscribe(self, wake: Callable[[], None]) -> Subscription:
        """All present items start out unread. `wake` must not block or call back."""
        subscription = Subscription(self, wake)
        with self._lock:
            for key, item in self._items.items():
                subscription.unread[key] = Change(self.kind, key, item, announced=False)
            self._subscriptions.append(subscription)
        return subscription

    def unsubscribe(self, subscription: Subscription) -> None:
        with self._lock:
            self._subscriptions.remove(subscription)

    def drain(
        self, subscription: Subscription, limit: int | None = None
    ) -> tuple[list[Change], bool]:
        """The unread changes, and whether they complete a listing, now or earlier.

        If there are more than `limit`, the reader is woken again for the rest.
        """
        with self._lock:
            unread = subscription.unread
            if limit and len(unread) > limit:
                subscription.woken = True
                subscription.wake()
                return [unread.pop(key) for key in list(islice(unread, limit))], False
            subscription.unread, subscription.woken = {}, False
            return list(unread.values()), self.synced.is_set()

    def get(self, key: Hashable) -> ItemT | None:
        return self._items.get(key)

    def items(self) -> dict[Any, ItemT]:
        with self._lock:
            return dict(self._items)

    # The thread.

    def start(self) -> None:
        """Flows share informers, so a second call does nothing."""
        with self._lock:
            if self._thread is not None or type(self).read is Informer.read:
                return
            self._thread = MonitoredThread(self.name, self._run)
            self._thread.start()

    def refresh(self) -> None:
        """Asks an idle informer to contact its server now. Does not block."""

    def stop(self) -> None:
        """Does not block. A subclass that can interrupt its `read` does so here."""
        self.stopping.set()

    @property
    def started(self) -> bool:
        return self._thread is not None

    def _run(self) -> None:
        retrying = tenacity.Retrying(
            wait=backoff.policy(self.max_wait),
            sleep=self._pause,
            stop=tenacity.stop_when_event_set(self.stopping),
            before_sleep=self._note_failure,
            retry_error_callback=lambda _: None,
        )
        while not self.stopping.is_set():
            retrying(lambda: None if self.stopping.is_set() else self.read())

    def _pause(self, seconds: float) -> None:
        self.stopping.wait(seconds)

    def _note_failure(self, state: tenacity.RetryCallState) -> None:
        if state.outcome and (failure := state.outcome.exception()):
            bug = None if isinstance(failure, MirrorError) else failure
            self.error_log.failed(describe(failure), exc_info=bug)
            without_frames(failure)  # One that another thread handed to `read` is in a variable.
