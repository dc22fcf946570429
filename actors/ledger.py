"""Decides, for every record id of a flow, whether it is wanted, kept in doubt, or leaving.

It does no I/O and knows no actor, so `plan` shows exactly what the daemon would do.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Set
from dataclasses import dataclass, field
from typing import Any

from actors.messages import Assignment, Leaving, Records
from actors.tracker import Update
from adapters.deletion_guard import Absence, DeletionGuard
from adapters.model import WAITING, Desired, ObjectRef, Problem, Record, Severity


@dataclass(slots=True)
class Account:
    """One source object's records. An id is in one of the three groups, of one account."""

    desired: Desired = WAITING
    wanted: Records = field(default_factory=dict)  # Replaced whole, so it can be sent as it is.
    kept: dict[str, Record[Any]] = field(default_factory=dict)
    leaving: dict[str, Leaving] = field(default_factory=dict)
    found: dict[str, Record[Any]] = field(default_factory=dict)  # Until an endpoint is told.
    problems: tuple[Problem, ...] = ()

    @property
    def is_empty(self) -> bool:
        """An object that is mirrored keeps its endpoint actor even while it has no records."""
        if self.wanted or self.kept or self.leaving or self.problems:
            return False
        return not self.desired.present or self.desired.waiting or bool(self.desired.problems)

    def assignment(self, changed_at: float | None = None) -> Assignment:
        found, self.found = self.found, {}
        return Assignment(
            self.wanted,
            dict(self.kept),
            dict(self.leaving),
            found,
            self.desired.serving,
            self.problems,
            self.desired.subject,
            changed_at,
        )


class Ledger:
    """`changed` is called for each account that changes; one that loses an id comes first.

    `is_current` is False for an object that may have endpoints which we have yet to hear of.
    """

    def __init__(
        self,
        removal_hold: float,
        changed: Callable[[ObjectRef, float | None], None] = lambda *_: None,
        *,
        is_current: Callable[[ObjectRef], bool] = lambda _: True,
        source_doubts: bool = False,
    ) -> None:
        self.accounts: dict[ObjectRef, Account] = {}
        self.wanted_count = 0
        self.guard: DeletionGuard[str] = DeletionGuard(removal_hold)
        self.shrunk_at = -math.inf  # When a relist last left a wanted record unexplained.
        self._is_current = is_current
        self._changed = changed
        self._source_doubts = source_doubts  # Then what it drops has been held once already.
        self._holders: dict[str, ObjectRef] = {}
        self._rivals: dict[str, set[ObjectRef]] = defaultdict(set)
        self._strays: set[str] = set()  # Known only from a listing of the target.
        self._departures: dict[str, float] = {}
        self._newcomers = 0  # Since the last review. They must not make a removal look small.

    def wanted_records(self) -> Iterator[Record[Any]]:
        return (record for account in self.accounts.values() for record in account.wanted.values())

    def expected_records(self) -> list[Record[Any]]:
        """Those that are wanted, and those kept only because their source has yet to be read."""
        unread = (account for account in self.accounts.values() if account.desired.waiting)
        return [*self.wanted_records(), *(r for account in unread for r in account.kept.values())]

    def forget_orphans(self, ids: Set[str]) -> None:
        """Another replica has removed these, so nothing is left of them to renew."""
        for key in self._strays & ids:
            ref = self._holders.pop(key)
            self._release(key, self.accounts[ref])
            self._publish(ref)

    def take_stock(
        self, stored: Records, as_of: float, covers: Callable[[ObjectRef], bool], *, adopt: bool
    ) -> set[ObjectRef]:
        """Take in a listing of the target. Returns the objects that must be settled again."""
        self.forget_departures(as_of)
        if adopt:
            self._newcomers = sum(record.id not in stored for record in self.wanted_records())
        unsettled = set()
        for key, record in stored.items():
            if key in self._holders:
                if adopt:
                    self.accounts[self._holders[key]].found[key] = record
            elif key not in self._departures and covers(record.source):
                account = self.accounts.setdefault(record.source, Account())
                account.kept[key] = account.found[key] = record
                self._holders[key] = record.source
                self._strays.add(key)
                unsettled.add(record.source)
        return unsettled

    def settle(self, update: Update, now: float) -> None:
        ref, desired = update.ref, update.desired
        account = self.accounts.setdefault(ref, Account())
        before = account.wanted
        deleted = account.desired.present and not desired.present
        account.desired = desired
        account.problems = tuple(p for p in desired.problems if p.severity is not Severity.NOTE)
        wanted = dict(desired.records)
        new = sorted(wanted.keys() - before.keys())
        if taken := [key for key in new if not self._claim(key, ref, announced=update.announced)]:
            account.problems += (_conflict(taken[0], self._holders[taken[0]]),)
            for key in taken:
                del wanted[key]
        dropped = before.keys() - wanted.keys()
        account.kept.update((key, before[key]) for key in dropped)
        if account.kept:
            gone = set(account.kept if deleted else dropped) if update.announced else set()
            self._sort_out(ref, wanted, gone, now)
            if any(key in self.guard for key in dropped):
                self.shrunk_at = now
        for key, leaving in account.leaving.items():
            if leaving.replaced and leaving.record.address in desired.dead:
                account.leaving[key] = leaving._replace(replaced=False)
        self.wanted_count += len(wanted) - len(before)
        account.wanted = wanted
        self._publish(ref, update.changed_at)
        freed = (key for key in dropped if key not in wanted)
        for rival in sorted({rival for key in freed for rival in self._rivals.pop(key, ())}):
            if rival != ref and rival in self.accounts:
                self.settle(Update(rival, self.accounts[rival].desired, False), now)

    def apply_guard(self, now: float) -> None:
        """Withdraw what the guard lets go. Call it once all that a listing revealed is settled."""
        total, unread = self._count_records() if self.guard.has_candidates else (0, 0)
        allowed = self.guard.review(
            now, total, unread=unread, is_current=lambda key: self._is_current(self._holders[key])
        )
        for key in allowed:
            account = self.accounts[self._holders[key]]
            self._leave(key, account, Leaving(account.kept[key], now))
        for ref in sorted({self._holders[key] for key in allowed}):
            self._publish(ref)
        if not self.guard.has_candidates:
            self._newcomers = 0

    def departed(self, ref: ObjectRef, leaving: Leaving, now: float) -> None:
        key = leaving.record.id
        account = self.accounts.get(ref)
        if account is not None and account.leaving.get(key) is leaving:
            del account.leaving[key], self._holders[key]
            self._departures[key] = now
            if account.is_empty:
                self._publish(ref)

    def forget_departures(self, before: float) -> None:
        """Until then, a stale listing could bring them back as strays."""
        self._departures = {key: at for key, at in self._departures.items() if at >= before}

    def presume_departed(self, before: float) -> None:
        """For a standby, whose leader has long since removed them."""
        for ref, account in list(self.accounts.items()):
            for leaving in [each for each in account.leaving.values() if each.since < before]:
                self.departed(ref, leaving, leaving.since)
        self.forget_departures(before)

    def stop(self, now: float, *, deregister: bool) -> None:
        """Withdraw every record at once, or else let go of all but the dead ones."""
        for ref, account in list(self.accounts.items()):
            # What is only being replaced is alive, and now its successor may never come.
            serving = _serving(account.desired, account.wanted) if account.leaving else set()
            for key, (record, *_) in list(account.leaving.items()):
                replaced = record.address in serving if record.address else bool(account.wanted)
                if replaced and not deregister:
                    del account.leaving[key]
            if deregister:
                for key, record in {**account.wanted, **account.kept}.items():
                    account.leaving[key] = Leaving(record, now)
            account.wanted, account.kept = {}, {}
            account.desired, account.problems = WAITING, ()
            self._publish(ref)

    def _claim(self, key: str, ref: ObjectRef, *, announced: bool) -> bool:
        holder = self._holders.get(key)
        if holder is None:
            self._newcomers += not announced
        elif key in self.accounts[holder].wanted:
            self._rivals[key].add(ref)
            return False
        else:
            self._release(key, self.accounts[holder])
            if holder != ref:
                self.accounts[holder].found.pop(key, None)
                self._publish(holder)
        self._holders[key] = ref
        return True

    def _sort_out(
        self, ref: ObjectRef, wanted: dict[str, Record[Any]], announced_gone: set[str], now: float
    ) -> None:
        """Decide on each record that the source does not ask for."""
        account, current = self.accounts[ref], self._is_current(ref)
        desired = account.desired
        serving, has_records = _serving(desired, wanted), bool(wanted)
        for key, record in list(account.kept.items()):
            stray = key in self._strays
            if stray and not current:
                continue
            if record.address in desired.dead:
                absence = Absence.ANNOUNCED
            elif desired.waiting:
                self.guard.forget(key)
                continue
            elif desired.incomplete and (not record.address or record.address in serving):
                wanted[key] = record
                self._release(key, account)
                continue
            elif (
                key in announced_gone
                or (desired.records and record.address in serving)  # Only its id has changed.
                or (self._source_doubts and (desired.present or not stray))
            ):
                absence = Absence.ANNOUNCED
            elif has_records:
                absence = Absence.REPLACED
                self._newcomers -= 1
            else:
                absence = Absence.UNEXPLAINED
            if self.guard.missing(key, absence, now):
                self._leave(key, account, Leaving(record, now, absence is Absence.REPLACED))

    def _count_records(self) -> tuple[int, int]:
        """Those in place before the listing under review, and those whose feeds are behind."""
        total, unread = -self._newcomers, 0
        for ref, account in self.accounts.items():
            total += len(account.wanted) + len(account.kept)
            if account.desired is WAITING or not self._is_current(ref):
                unread += len(account.wanted) + sum(key not in self.guard for key in account.kept)
        return total, unread

    def _leave(self, key: str, account: Account, leaving: Leaving) -> None:
        self._release(key, account)
        account.leaving[key] = leaving

    def _release(self, key: str, account: Account) -> None:
        account.kept.pop(key, None)
        account.leaving.pop(key, None)
        self._strays.discard(key)
        self.guard.forget(key)

    def _publish(self, ref: ObjectRef, changed_at: float | None = None) -> None:
        if self.accounts[ref].is_empty:
            del self.accounts[ref]
        self._changed(ref, changed_at)


def _serving(desired: Desired, wanted: Records) -> set[str]:
    return {record.address for record in wanted.values()}.union(desired.serving) - {""}


def _conflict(key: str, holder: ObjectRef) -> Problem:
    return Problem(
        "IdConflict",
        f"record {key} is already registered for {holder}",
        "give one of the two another name",
    )
