"""Decides, for every record id of a flow, whether it is wanted, kept, or leaving.

In: what the source wants of one object (`reconcile`), and listings of the target (`observe`).
Out: the objects whose records have changed. The mirror sends each to its endpoint actor.
It does no I/O and knows no actor, so `svcmirror plan` shows exactly what the daemon would do.

| The source asks for the id | The target has it | Then                                       |
|----------------------------|-------------------|--------------------------------------------|
| Yes                        | Either            | Wanted, unless another object has that id  |
| No longer                  | Either            | Kept, until the deletion guard allows it   |
| Never since the start      | Yes: an orphan    | The same, once the source has been read    |
"""

import functools
import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Set
from itertools import filterfalse
from typing import Any, NamedTuple

from actors.messages import Records, Withdrawal
from actors.reconcile.object_records import ObjectRecords
from actors.reconcile.work_queue import Update
from adapters.core.deletion_guard import Absence, DeletionGuard
from adapters.core.model import WAITING, Desired, ObjectRef, Problem, Record, Severity
from adapters.core.traffic import choose_addresses


class Changes(NamedTuple):
    """What reconciling one object has led to."""

    objects: list[ObjectRef]
    """The changed objects, in order: one that has lost an id comes before the one that took it."""

    unblocked: list[Update]
    """Objects that waited for an id that is now free. Reconcile them next."""


class Planner:
    """Every record of one flow, by source object.

    `is_current` is False for an object whose watches may be behind. With `source_has_guard`, what
    the source drops has passed a deletion guard already, and is not held a second time.
    """

    def __init__(
        self,
        removal_hold: float,
        *,
        is_current: Callable[[ObjectRef], bool] = lambda _: True,
        source_has_guard: bool = False,
    ) -> None:
        self.objects: dict[ObjectRef, ObjectRecords] = {}
        self.wanted_count = 0
        self.emptied: set[ObjectRef] = set()  # They had instances, and have none.
        self.guard: DeletionGuard[str] = DeletionGuard(removal_hold)
        self.unexplained_at = -math.inf  # When a wanted record last vanished with no watch event.
        self._is_current = is_current
        self._source_has_guard = source_has_guard
        self._object_of: dict[str, ObjectRef] = {}  # By record id, like the next three.
        self._blocked: dict[str, set[ObjectRef]] = defaultdict(set)  # They want a taken id.
        self._orphans: set[str] = set()  # Known only from a listing of the target.
        self._withdrawn_at: dict[str, float] = {}  # A stale listing may still show these.
        # Records that are new in this relist. They are left out of the total against which a
        # removal is measured, or they would make a mass removal look small.
        self._added_count = 0

    def record(self, key: str) -> Record[Any] | None:
        """The wanted or kept record with this id. Safe on any thread."""
        ref = self._object_of.get(key)
        records = ref and self.objects.get(ref)
        return (records.wanted.get(key) or records.kept.get(key)) if records else None

    def wanted_records(self) -> Iterator[Record[Any]]:
        return (record for each in self.objects.values() for record in each.wanted.values())

    def expected_records(self) -> list[Record[Any]]:
        """Those that are wanted, and those kept only because their source has yet to be read."""
        waiting = (each for each in self.objects.values() if each.desired.waiting)
        return [*self.wanted_records(), *(r for each in waiting for r in each.kept.values())]

    def observe(
        self, stored: Records, as_of: float, covers: Callable[[ObjectRef], bool], *, adopt: bool
    ) -> set[ObjectRef]:
        """Takes in a listing of the target. Returns the objects with new orphans: reconcile them.

        `covers` tells which objects are in this flow's scope and shard.
        `adopt` is for a new leader, whose instances start from what is stored.
        """
        self.forget_withdrawals(before=as_of)
        self._orphans = self._orphans or set()  # A restart may have left it empty, but large.
        if adopt:
            self._added_count = sum(record.id not in stored for record in self.wanted_records())
            for key, ref in self._object_of.items():
                if record := stored.get(key):
                    self.objects[ref].found[key] = record
        with_orphans, is_covered = set(), functools.cache(covers)
        for key in filterfalse(self._object_of.__contains__, stored):
            record = stored[key]
            if is_covered(record.source) and key not in self._withdrawn_at:
                records = self._records_of(record.source)
                records.kept[key] = records.found[key] = record
                self._object_of[key] = record.source
                self._orphans.add(key)
                with_orphans.add(record.source)
        return with_orphans

    def reconcile(self, update: Update, now: float) -> Changes:
        """Takes in what the source now wants of one object."""
        ref, desired = update.ref, update.desired
        records = self._records_of(ref)
        before, was_deleted = records.wanted, records.desired.present and not desired.present
        records.set_desired(desired, announced=update.announced)
        records.problems = tuple(p for p in desired.problems if p.severity is not Severity.NOTE)
        wanted, lost_an_id = self._claim_ids(update)

        dropped = before.keys() - wanted.keys()
        records.kept.update((key, before[key]) for key in dropped)
        if records.kept:
            announced = set(records.kept if was_deleted else dropped) if update.announced else set()
            self._review_kept(ref, wanted, announced, now)
            if any(key in self.guard for key in dropped):
                self.unexplained_at = now
        for key, withdrawal in records.leaving.items():
            # A dead address must not wait for its replacement.
            if withdrawal.replaced and withdrawal.record.address in desired.dead:
                records.leaving[key] = withdrawal._replace(replaced=False)
        self.wanted_count += len(wanted) - len(before)
        records.wanted = desired.records if wanted == desired.records else wanted  # One copy.
        records.kept = records.kept or {}  # An emptied dict keeps its size.

        changed = self._prune([*lost_an_id, ref])
        freed = (key for key in dropped if key not in wanted)
        blocked = {other for key in freed for other in self._blocked.pop(key, ())} - {ref}
        unblocked = (other for other in sorted(blocked) if other in self.objects)
        return Changes(changed, [Update(o, self.objects[o].desired, False) for o in unblocked])

    def apply_guard(self, now: float) -> list[ObjectRef]:
        """Withdraws what the deletion guard allows. Call it once a whole relist is reconciled."""
        total, unread = self._count_records() if self.guard.has_candidates else (0, 0)
        allowed = self.guard.review(
            now, total, unread=unread, is_current=lambda k: self._is_current(self._object_of[k])
        )
        for key in allowed:
            records = self.objects[self._object_of[key]]
            self._withdraw(records, Withdrawal(records.kept[key], now))
        if not self.guard.has_candidates:
            self._added_count = 0
        return self._prune(sorted({self._object_of[key] for key in allowed}))

    def withdrawn(self, ref: ObjectRef, withdrawal: Withdrawal, now: float) -> list[ObjectRef]:
        """A record has been deregistered. Returns its object, if that has nothing left."""
        key, records = withdrawal.record.id, self.objects.get(ref)
        if records is None or records.leaving.get(key) is not withdrawal:
            return []
        del records.leaving[key], self._object_of[key]
        self._withdrawn_at[key] = now
        return self._prune([ref]) if records.is_empty else []

    def assume_withdrawn(self, before: float) -> None:
        """For a standby, whose leader has long since removed what was leaving by then."""
        for ref, records in list(self.objects.items()):
            for old in [each for each in records.leaving.values() if each.since < before]:
                self.withdrawn(ref, old, old.since)
        self.forget_withdrawals(before)

    def forget_withdrawals(self, before: float) -> None:
        """A listing that is newer than a withdrawal cannot bring the record back as an orphan."""
        self._withdrawn_at = {key: at for key, at in self._withdrawn_at.items() if at >= before}

    def forget_orphans(self, ids: Set[str]) -> list[ObjectRef]:
        """Another replica has removed these, so nothing is left of them to renew."""
        refs = {key: self._object_of.pop(key) for key in self._orphans & ids}
        for key, ref in refs.items():
            self._clear_removal(key, self.objects[ref])
        return self._prune(refs.values())

    def stop(self, now: float, *, deregister: bool) -> list[ObjectRef]:
        """Withdraws every record, or else only the dead ones, and leaves the rest registered."""
        for records in self.objects.values():
            if deregister:
                for key, record in {**records.wanted, **records.kept}.items():
                    records.leaving[key] = Withdrawal(record, now)
            elif records.leaving:
                # What is only being replaced is alive, and now its replacement may never come.
                serving = _serving(records.desired, records.wanted)
                for key, (record, *_) in list(records.leaving.items()):
                    if record.address in serving or (records.wanted and not record.address):
                        del records.leaving[key]
            records.wanted, records.kept = {}, {}
            records.desired, records.problems = WAITING, ()
        return self._prune(self.objects)

    def _records_of(self, ref: ObjectRef) -> ObjectRecords:
        if ref not in self.objects:
            self.objects[ref] = ObjectRecords()
        return self.objects[ref]

    def _claim_ids(self, update: Update) -> tuple[dict[str, Record[Any]], list[ObjectRef]]:
        """The desired records that no other object wants, and the objects that gave one up."""
        ref, records = update.ref, self.objects[update.ref]
        wanted, conflicts, lost_an_id = dict(update.desired.records), [], []
        for key in sorted(wanted.keys() - records.wanted.keys()):
            other = self._object_of.get(key)
            if other is None:
                self._added_count += 0 if update.announced else 1
            elif key in self.objects[other].wanted:
                self._blocked[key].add(ref)
                conflicts.append(_id_conflict(key, other))
                del wanted[key]
                continue
            else:
                self._clear_removal(key, self.objects[other])
                if other != ref:
                    self.objects[other].found.pop(key, None)
                    lost_an_id.append(other)
                del self._object_of[key]  # Or it would keep a listing's copy of the id.
            self._object_of[key] = ref
        records.problems += tuple(conflicts[:1])
        return wanted, lost_an_id

    def _review_kept(
        self, ref: ObjectRef, wanted: dict[str, Record[Any]], announced: Set[str], now: float
    ) -> None:
        """Tells the deletion guard why each kept record is missing, and withdraws those it may.

        `announced` are the ids whose removal came from a watch event. `Desired` explains `dead`,
        `waiting`, `incomplete` and `serving`.
        """
        records, is_current = self.objects[ref], self._is_current(ref)
        desired = records.desired
        serving, has_records = _serving(desired, wanted), bool(wanted)
        surplus = _beyond_share(desired, records.kept)
        for key, record in list(records.kept.items()):
            is_orphan = key in self._orphans
            if is_orphan and not is_current:
                continue  # Another replica may have written it for a Pod that we have yet to see.
            if record.address in desired.dead or record.address in surplus or desired.is_drained:
                absence = Absence.CONFIRMED
            elif desired.waiting:
                self.guard.forget(key)
                continue
            elif (desired.incomplete or record.address in desired.pending) and (
                not record.address or record.address in serving
            ):
                wanted[key] = record  # A faulty object keeps the records that still serve.
                self._clear_removal(key, records)
                continue
            elif (
                key in announced
                or (desired.records and record.address in serving)  # Only its id has changed.
                or (self._source_has_guard and (desired.present or not is_orphan))
            ):
                absence = Absence.CONFIRMED
            elif has_records:
                absence = Absence.REPLACED
                self._added_count -= 1  # One of the added records merely takes its place.
            else:
                absence = Absence.UNEXPLAINED
            if self.guard.missing(key, absence, now):
                self._withdraw(records, Withdrawal(record, now, absence is Absence.REPLACED))

    def _count_records(self) -> tuple[int, int]:
        """Those in place before the relist under review, and those whose watches are behind."""
        total, unread = -self._added_count, 0
        for ref, records in self.objects.items():
            total += len(records.wanted) + len(records.kept)
            if records.desired is WAITING or not self._is_current(ref):
                unread += len(records.wanted) + sum(key not in self.guard for key in records.kept)
        return total, unread

    def _withdraw(self, records: ObjectRecords, withdrawal: Withdrawal) -> None:
        self._clear_removal(withdrawal.record.id, records)
        records.leaving[withdrawal.record.id] = withdrawal

    def _clear_removal(self, key: str, records: ObjectRecords) -> None:
        """The id is no longer kept, nor leaving."""
        records.kept.pop(key, None)
        records.leaving.pop(key, None)
        self._orphans.discard(key)
        self.guard.forget(key)

    def _prune(self, refs: Iterable[ObjectRef]) -> list[ObjectRef]:
        """Forgets those of these objects that have nothing left. Returns all of them, once."""
        changed = list(dict.fromkeys(refs))
        for ref in changed:
            self.emptied.discard(ref)
            if self.objects[ref].is_emptied:
                self.emptied.add(ref)
            elif self.objects[ref].is_empty:
                del self.objects[ref]
        return changed


def _serving(desired: Desired, wanted: Records) -> set[str]:
    return {record.address for record in wanted.values()}.union(desired.serving) - {""}


def _beyond_share(desired: Desired, kept: Records) -> Set[str]:
    if desired.max_kept is None:
        return frozenset()
    addresses = {record.address for record in kept.values() if record.address in desired.serving}
    return addresses - choose_addresses(addresses, desired.max_kept)


def _id_conflict(key: str, other: ObjectRef) -> Problem:
    return Problem(
        "IdConflict",
        f"record {key} is already registered for {other}",
        "give one of the two another name",
    )
