"""The queue of source objects that need reconciling, as in a Kubernetes controller.

In: the changes that the source's informers hold (`read`), and requeues from the mirror.
Out: one `Update` at a time (`next_update`), which the mirror gives to the planner.

A change is "announced" if a watch event told of it. One that only a relist revealed is not, and
the deletion guard doubts the removals that follow from it.
"""

import heapq
from collections import OrderedDict
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from actors.reconcile.debouncer import Debouncer
from actors.reconcile.safe_view import SafeView
from actors.runtime.dispatcher import NEVER
from adapters.core.informer import Informer
from adapters.core.interfaces import Source, View
from adapters.core.model import WAITING, Desired, ObjectRef, Record


class Update(NamedTuple):
    """What one source object should now have in the target."""

    ref: ObjectRef
    desired: Desired
    announced: bool  # False if any part of it was only inferred from a relist.
    changed_at: float | None = None


class WorkQueue:
    """Holds each changed object once. Announced changes overtake the backlog of a relist."""

    def __init__(
        self, source: Source, covers: Callable[[ObjectRef], bool], wake: Callable[[], None]
    ) -> None:
        self._covers = covers
        self._source = source
        self._view = source.new_view()
        self._safe_view = SafeView(self._view)
        self._debouncer = Debouncer(source.debounce)
        self.guards = self._view.guards
        self.has_drained = False  # Every object of the first listings has come out.

        informers = [*source.informers, *source.optional_informers, *source.lazy_informers]
        self._subscriptions = [each.subscribe(wake) for each in dict.fromkeys(informers)]
        self._synced: set[Informer[Any]] = set()
        self._unsynced = list(source.informers)  # Only those that are waited for.

        self._urgent: OrderedDict[ObjectRef, float] = OrderedDict()  # With when each changed.
        self._backlog: OrderedDict[ObjectRef, None] = OrderedDict()
        self._awaiting_sync: set[ObjectRef] = set()
        self._unannounced: set[ObjectRef] = set()
        self._requeue_at: dict[ObjectRef, float] = {}
        self._requeue_heap: list[tuple[float, ObjectRef]] = []  # May hold outdated entries.

    def close(self) -> None:
        for subscription in self._subscriptions:
            subscription.informer.unsubscribe(subscription)

    @property
    def view(self) -> View:
        return self._view

    @property
    def synced(self) -> bool:
        return not self._unsynced

    @property
    def busy(self) -> bool:
        return bool(self._urgent or self._backlog)

    @property
    def error(self) -> str | None:
        failed = (each.informer for each in self._subscriptions if each.informer.error)
        return next((f"{informer.name}: {informer.error}" for informer in failed), None)

    @property
    def translation_errors(self) -> int:
        return self._safe_view.errors

    @property
    def due_at(self) -> float:
        """When something that waits for a time enters the queue."""
        requeue_at = self._requeue_heap[0][0] if self._requeue_heap else NEVER
        return min(self._debouncer.due_at, requeue_at, self._safe_view.retry_at)

    def has_unannounced_work(self, until: float) -> bool:
        """Whether more of what a relist revealed may come out by then."""
        return bool(self._backlog or self._unsynced) or any(
            self._requeue_at.get(ref, until) <= until for ref in self._unannounced
        )

    def read(self, now: float, limit: int | None = None) -> None:
        """Applies the informers' unread changes to the view, and queues the objects affected.

        `limit` is for each first listing, whose objects wait for all of it anyway.
        """
        count, synced_before = 0, len(self._synced)
        for subscription in self._subscriptions:
            informer = subscription.informer
            is_known = informer in self._synced or not informer.synced.is_set()
            if is_known and not (subscription.unread or subscription.woken):
                continue  # Most are of kinds that no Service uses.
            at_most = limit if informer in self._unsynced else None
            changes, has_synced = informer.drain(subscription, at_most)
            is_urgent = informer in self._source.urgent_informers and informer in self._synced
            count += 0 if is_urgent else len(changes)
            for change in changes:
                refs = self._safe_view.apply(change, now, since=now)
                if is_urgent:
                    self._urgent.update(dict.fromkeys(filter(self._covers, refs), now))
                    continue
                self._debouncer.add(refs, announced=change.announced and informer in self._synced)
            if has_synced and informer not in self._synced:
                self._synced.add(informer)
                self._debouncer.add(self._view.listed(informer), announced=False)
        if newly_synced := len(self._synced) > synced_before:
            self._unsynced = [each for each in self._unsynced if each not in self._synced]
            self._debouncer.add(self._awaiting_sync, announced=False)
            self._awaiting_sync = set()
        if count or newly_synced:
            self._debouncer.schedule(count, now, at_once=newly_synced)
            self._queue_debounced(now)

    def observe(self, stored: Mapping[str, Record[Any]]) -> None:
        """Gives the view a listing of the target."""
        self._source.on_listing(stored)
        self.requeue(filter(self._covers, self._view.observe(stored)))

    def refused(self, ref: ObjectRef, leaving: Sequence[Record[Any]]) -> None:
        self._view.refused(ref, leaving)
        self.requeue([ref])

    def accepted(self, ref: ObjectRef) -> None:
        self._view.accepted(ref)
        self.requeue([ref])

    def requeue(self, refs: Iterable[ObjectRef]) -> None:
        """Queues these again, though the source has said nothing new."""
        self._backlog.update(dict.fromkeys(refs))

    def next_update(self, now: float) -> Update | None:
        if now >= self.due_at:
            self._queue_retries(now)
            self._queue_debounced(now)
            self._queue_requeued(now)
        changed_at = None
        if self._urgent:
            ref, changed_at = self._urgent.popitem(last=False)
            self._backlog.pop(ref, None)
        elif self._backlog:
            ref, _ = self._backlog.popitem(last=False)
        else:
            self.has_drained = self.synced
            return None
        announced = changed_at is not None and ref not in self._unannounced
        desired = WAITING if self._hold_until_synced(ref) else self._safe_view.translate(ref, now)
        if desired.requeue_at is None:
            self._requeue_at.pop(ref, None)
            self._unannounced.discard(ref)
        elif desired.requeue_at != self._requeue_at.get(ref):
            self._requeue_at[ref] = desired.requeue_at
            heapq.heappush(self._requeue_heap, (desired.requeue_at, ref))
        return Update(ref, desired, announced, changed_at)

    def _hold_until_synced(self, ref: ObjectRef) -> bool:
        """True if an informer of its namespace has yet to list. It is then queued again later."""
        if is_held := any(each.namespace in (None, ref.namespace) for each in self._unsynced):
            self._awaiting_sync.add(ref)
        return is_held

    def _queue_debounced(self, now: float) -> None:
        if now < self._debouncer.due_at:
            return
        refs, changed_at = self._debouncer.take()
        for ref, announced in refs.items():
            if not self._covers(ref) or self._hold_until_synced(ref):
                continue
            if announced:
                self._urgent.setdefault(ref, changed_at)
            else:
                self._backlog[ref] = None
                self._unannounced.add(ref)

    def _queue_retries(self, now: float) -> None:
        for failure in self._safe_view.take_due_retries(now):
            if failure.unapplied is None:
                self.requeue(failure.refs)
            else:
                change, since = failure.unapplied
                refs = self._safe_view.apply(change, now, since)
                self._debouncer.add(refs, announced=change.announced)
                self._debouncer.schedule(1, now, at_once=True)

    def _queue_requeued(self, now: float) -> None:
        while self._requeue_heap and self._requeue_heap[0][0] <= now:
            when, ref = heapq.heappop(self._requeue_heap)
            if self._requeue_at.get(ref) == when:
                del self._requeue_at[ref]
                if ref in self._unannounced:
                    self._backlog[ref] = None
                else:
                    self._urgent.setdefault(ref, when)
