"""Follows a source's informers, and says which objects need another look."""

import contextlib
import heapq
from collections import OrderedDict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from actors.reconcile.failures import Failures
from actors.runtime.dispatcher import NEVER
from adapters.core.informer import Change, Informer
from adapters.core.interfaces import Source, Unapplied
from adapters.core.model import WAITING, Desired, ObjectRef, Record


class Update(NamedTuple):
    ref: ObjectRef
    desired: Desired
    announced: bool  # False if any part of it was only inferred from a listing.
    changed_at: float | None = None


class WorkQueue:
    def __init__(
        self, source: Source, covers: Callable[[ObjectRef], bool], wake: Callable[[], None]
    ) -> None:
        self._source = source
        self._covers = covers
        self._view = source.new_view()
        self.guards = self._view.guards
        self.failures = 0  # Translations that raised.
        self._failed = Failures()
        self.has_drained = False  # Every object of the first listings has come out.
        informers = dict.fromkeys(
            [*source.informers, *source.optional_informers, *source.lazy_informers]
        )
        self._subscriptions = [informer.subscribe(wake) for informer in informers]
        self._listed: set[Informer[Any]] = set()
        self._unlisted = list(source.informers)
        self._parked: set[ObjectRef] = set()  # Named before their informers had listed.
        self._urgent: OrderedDict[ObjectRef, float] = OrderedDict()
        self._routine: OrderedDict[ObjectRef, None] = OrderedDict()
        self._unannounced: set[ObjectRef] = set()
        self._reviews: dict[ObjectRef, float] = {}
        self._review_order: list[tuple[float, ObjectRef]] = []
        self._gathered: dict[ObjectRef, bool] = {}  # Whether each was announced.
        self._gathered_count = 0
        self._gathered_since = self._release_at = NEVER

    def close(self) -> None:
        for subscription in self._subscriptions:
            subscription.informer.unsubscribe(subscription)

    @property
    def synced(self) -> bool:
        return not self._unlisted

    @property
    def busy(self) -> bool:
        return bool(self._urgent or self._routine)

    @property
    def error(self) -> str | None:
        failed = (s.informer for s in self._subscriptions if s.informer.error)
        return next((f"{informer.name}: {informer.error}" for informer in failed), None)

    @property
    def due_at(self) -> float:
        requeue_at = self._review_order[0][0] if self._review_order else NEVER
        return min(self._release_at, requeue_at, self._failed.due_at)

    def has_unannounced_work(self, until: float) -> bool:
        """Whether more of what listings reveal may come out by then."""
        return bool(self._routine or self._unlisted) or any(
            self._reviews.get(ref, until) <= until for ref in self._unannounced
        )

    def read(self, now: float) -> None:
        """Give the view what the informers have for it."""
        count, newly_listed = 0, False
        for subscription in self._subscriptions:
            informer = subscription.informer
            changes, listed = informer.drain(subscription)
            count += len(changes)
            for change in changes:
                announced = change.announced and informer in self._listed
                self._gather(self._apply(change, now, since=now), announced)
            if listed and informer not in self._listed:
                newly_listed = True
                self._listed.add(informer)
                self._gather(self._view.listed(informer), announced=False)
        if newly_listed:
            self._unlisted = [
                informer for informer in self._unlisted if informer not in self._listed
            ]
            self._gather(self._parked, announced=False)
            self._parked = set()
        if count or newly_listed:
            self._debounce(count, now, at_once=newly_listed)

    def observe(self, stored: Mapping[str, Record[Any]]) -> None:
        """Give the view a listing of the target."""
        self.requeue(filter(self._covers, self._view.observe(stored)))

    def refused(self, ref: ObjectRef, leaving: Sequence[Record[Any]]) -> None:
        self._view.refused(ref, leaving)
        self.requeue([ref])

    def accepted(self, ref: ObjectRef) -> None:
        self._view.accepted(ref)
        self.requeue([ref])

    def requeue(self, refs: Iterable[ObjectRef]) -> None:
        """Look at these again, though the source has said nothing new."""
        self._routine.update(dict.fromkeys(refs))

    def next_update(self, now: float) -> Update | None:
        """Announced changes overtake the backlog of a listing."""
        if now >= self.due_at:
            self._release_due(now)
        changed_at = None
        if self._urgent:
            ref, changed_at = self._urgent.popitem(last=False)
            self._routine.pop(ref, None)
        elif self._routine:
            ref, _ = self._routine.popitem(last=False)
        else:
            self.has_drained = self.synced
            return None
        announced = changed_at is not None and ref not in self._unannounced
        desired = self._desired(ref, now)
        if desired.requeue_at is None:
            self._reviews.pop(ref, None)
            self._unannounced.discard(ref)
        elif desired.requeue_at != self._reviews.get(ref):
            self._reviews[ref] = desired.requeue_at
            heapq.heappush(self._review_order, (desired.requeue_at, ref))
        return Update(ref, desired, announced, changed_at)

    def _desired(self, ref: ObjectRef, now: float) -> Desired:
        if self._awaits_listing(ref):
            self._parked.add(ref)
            return WAITING
        records: Mapping[str, Record[Any]] = {}
        try:
            self._view.refresh(ref, now)
            desired = self._view.desired(ref, now)
        except Exception as error:  # One object must not take the others down with it.
            self.failures += 1
            self._failed.add(ref, error, now, [ref])
        else:
            self._failed.clear(ref)
            if not self._failed.of(ref):
                return desired
            records = desired.records
        return self._fallback(ref, records, now)

    def _fallback(self, ref: ObjectRef, records: Mapping[str, Record[Any]], now: float) -> Desired:
        """`records` are what the view still asks for, though it has missed some changes."""
        failures = self._failed.of(ref)
        unapplied = [failure.unapplied for failure in failures if failure.unapplied]
        known = WAITING
        with contextlib.suppress(Exception):  # The object is reported already.
            known = self._view.fallback(ref, unapplied, now)
        if not known.present:
            return known
        serving = {key: each for key, each in records.items() if each.address in known.serving}
        return replace(known, records=known.records or serving, problems=(failures[0].problem,))

    def _apply(self, change: Change, now: float, since: float) -> Iterable[ObjectRef]:
        key = change.kind, change.key
        try:
            return (*self._view.apply(change, now), *self._failed.clear(key))
        except Exception as error:
            self.failures += 1
            refs: list[ObjectRef] = []
            with contextlib.suppress(Exception):
                refs += self._view.affected_by(change)
            self._failed.add(key, error, now, refs, Unapplied(change, since))
            return refs

    def _retry(self, now: float) -> None:
        for failure in self._failed.take_due(now):
            if failure.unapplied is None:
                self.requeue(failure.refs)
            else:
                change, since = failure.unapplied
                self._gather(self._apply(change, now, since), change.announced)
                self._debounce(1, now, at_once=True)

    def _awaits_listing(self, ref: ObjectRef) -> bool:
        return any(informer.namespace in (None, ref.namespace) for informer in self._unlisted)

    def _gather(self, refs: Iterable[ObjectRef], announced: bool) -> None:
        for ref in refs:
            self._gathered[ref] = announced and self._gathered.get(ref, True)

    def _debounce(self, count: int, now: float, *, at_once: bool) -> None:
        self._gathered_since = min(self._gathered_since, now)
        self._gathered_count += count
        rule = self._source.debounce
        if at_once or rule is None or self._gathered_count > rule.burst:
            self._release_gathered()
        else:
            self._release_at = min(now + rule.quiet, self._gathered_since + rule.longest)

    def _release_gathered(self) -> None:
        for ref, announced in self._gathered.items():
            if not self._covers(ref):
                continue
            if self._awaits_listing(ref):
                self._parked.add(ref)
            elif announced:
                self._urgent.setdefault(ref, self._gathered_since)
            else:
                self._routine[ref] = None
                self._unannounced.add(ref)
        self._gathered, self._gathered_count = {}, 0
        self._gathered_since = self._release_at = NEVER

    def _release_due(self, now: float) -> None:
        self._retry(now)
        if now >= self._release_at:
            self._release_gathered()
        while self._review_order and self._review_order[0][0] <= now:
            when, ref = heapq.heappop(self._review_order)
            if self._reviews.get(ref) == when:
                del self._reviews[ref]
                if ref in self._unannounced:
                    self._routine[ref] = None
                else:
                    self._urgent.setdefault(ref, when)
