"""Receives one flow's watch events, and drives its endpoint actors."""

import functools
import logging
from typing import Any

from actors.audits import AuditSchedule
from actors.context import Context
from actors.endpoint import EndpointActor
from actors.freshness import Freshness
from actors.holds import HoldReporter
from actors.ledger import Ledger
from actors.messages import (
    Accepted,
    Audit,
    Departed,
    Lead,
    Refill,
    Refused,
    Shutdown,
    Signal,
    Sweep,
)
from actors.refill import RefillPolicy
from actors.runtime.calls import Listing, ListRequest, outcome
from actors.runtime.dispatcher import NEVER
from actors.runtime.pooled import tell
from actors.runtime.supervised import Supervisor
from actors.tracker import Tracker
from adapters.model import ObjectRef

SYNCING = "syncing"
STANDBY = "standby"
ACTIVE = "active"
STOPPING = "stopping"

_PULSE = 1.0
_RECORDS_PER_TURN = 100  # A withdrawal waits for about three turns of a cold sync.
# Then a target whose listing fails, or hangs, is written to all the same: leases are running out.
_FAILED_LISTING_PATIENCE, _SLOW_LISTING_PATIENCE = 10.0, 30.0
_LISTING_FAILURES_TO_REPORT = 3
_MAX_REVIEW_DELAY = 3.0
_STANDBY_MEMORY = 120.0  # Longer than any takeover.


class MirrorActor(Supervisor):
    """A standby keeps its ledger like a leader, but has no endpoint actors."""

    role = "mirror"

    def __init__(self, context: Context, *, leading: bool) -> None:
        super().__init__(context.flow.name, SYNCING)
        self._context = context
        self._flow = context.flow
        self._leading = leading
        self._leading_since = -NEVER
        self._driving = False  # Leading, and the target has been read or given up on.
        self._listing_since = NEVER
        self._stopping = False
        self._carrying_on = False
        self._pulse_at = 0.0
        self._review_by = NEVER
        self._listing_error: str | None = None
        self._freshness = Freshness(context.flow.source.feeds)
        self._earlier_translation_errors = context.stats.translation_errors

    def on_start(self) -> None:
        wake = functools.partial(tell, self.actor_ref, Signal.SOURCE_CHANGED)
        self._tracker = Tracker(self._flow.source, self._flow.covers, wake)
        self._ledger = Ledger(
            self._context.timing.removal_hold,
            self._assign,
            is_current=self._freshness.is_current,
            source_doubts=bool(self._tracker.guards),
        )
        self._holds = HoldReporter({self._flow.name: self._ledger.guard, **self._tracker.guards})
        self._lead(self._leading)
        self.receive(Signal.SOURCE_CHANGED)

    def on_stop(self) -> None:
        self._tracker.close()

    def on_timer(self) -> None:
        self._work()

    def receive(self, message: Any) -> None:
        now = self.now()
        match message:
            case Departed(ref, leaving):
                self._ledger.departed(ref, leaving, now)
                if not self._stopping:
                    return
            case _ if self._stopping:
                return
            case Signal.SOURCE_CHANGED:
                self._tracker.read(now)
            case Refused(ref, leaving):
                self._tracker.refused(ref, leaving)
            case Accepted(ref):
                self._tracker.accepted(ref)
            case Signal.TARGET_CHANGED:
                self._audits.target_changed(now)
            case Signal.CARRY_ON:
                self._carrying_on = False
            case Signal.RELEASE_HOLDS:
                self._release_holds()
            case Listing() if self._leading and message.started_at >= self._leading_since:
                self._take_listing(message, now)
            case Lead(leading) if leading != self._leading:
                self._leading_since = now
                self._lead(leading)
                if leading:  # The old leader may have written what our feeds have yet to tell us.
                    self._freshness.refresh(now)
            case Shutdown(sweep):
                self._begin_stop(sweep, now)
        self._work()

    def replacement(self, key: ObjectRef) -> EndpointActor:
        self._context.stats.restarts[EndpointActor.role] += 1
        return EndpointActor(self._context, key, self._ledger.accounts[key].assignment())

    def on_child_finished(self, key: ObjectRef) -> None:
        self._assign(key, None)

    def _lead(self, leading: bool) -> None:
        now = self.now()
        self._leading = self._context.stats.leading = leading
        self._driving, self._was_fenced, self._listing_error = False, False, None
        self._listing_since = now
        self._audits = AuditSchedule(self._context.timing, self._flow.target.listing_lag, now)
        self._refill: RefillPolicy | None = None  # While we lead, but cannot know the cluster.
        self._check_feeds()
        for ref in list(self.children):
            self.stop_child(ref)

    def _work(self) -> None:
        """One short turn of whatever is due."""
        if self._stopping:
            if not self.children:
                self.terminate(None)
            return
        now = self.now()
        if now >= self._pulse_at:
            self._pulse(now)
        if self._leading and self._audits.begin(now, self._has_unleased):
            expected = self._ledger.expected_records() if self._refill else ()
            self._context.calls.list_records(ListRequest(self.actor_ref, expected))
        self._settle_some(now)
        if self._tracker.busy:
            if not self._carrying_on:
                self._carrying_on = True
                tell(self.actor_ref, Signal.CARRY_ON)
        else:
            self._apply_guard(now)
        self._show_state()
        audit_at = self._audits.due_at if self._leading else NEVER
        self.set_timer(min(self._pulse_at, self._tracker.due_at, audit_at))

    def _settle_some(self, now: float) -> None:
        budget = _RECORDS_PER_TURN
        while budget > 0 and (update := self._tracker.next_update(now)):
            self._ledger.settle(update, now)
            budget -= 1 + len(update.desired.records)

    def _apply_guard(self, now: float) -> None:
        """A mass removal must be seen whole, or its parts would each look small."""
        if self._ledger.shrunk_at > self._freshness.refreshed_at:
            self._freshness.refresh(now)  # The other feeds may be about to relist too.
        self._review_by = min(self._review_by, now + _MAX_REVIEW_DELAY)
        more_to_come = self._tracker.has_unannounced_work(now + _MAX_REVIEW_DELAY)
        if now >= self._review_by or not more_to_come:
            self._review_by = NEVER
            self._ledger.apply_guard(now)

    def _assign(self, ref: ObjectRef, changed_at: float | None) -> None:
        if not self._driving:
            return
        account = self._ledger.accounts.get(ref)
        if account is None:
            if ref in self.children:
                self.stop_child(ref)
            return
        if ref not in self.children:
            self.spawn(ref, EndpointActor(self._context, ref))
        self.tell_child(ref, account.assignment(changed_at))

    def _take_listing(self, listing: Listing, now: float) -> None:
        self._context.stats.calls["list", outcome(listing.error)] += 1
        self._audits.finish(now, failed=listing.error is not None)
        as_of = listing.started_at - self._flow.target.listing_lag
        if listing.error is None:
            self._listing_error = None
            covers, adopt = self._flow.covers, not self._driving
            with_strays = self._ledger.take_stock(listing.records, as_of, covers, adopt=adopt)
            if with_strays and not adopt:  # Their writer may know more than our feeds.
                self._freshness.refresh(now)
            self._check_feeds()
            self._tracker.observe(listing.records)
            self._tracker.revisit(with_strays)
            for ref in self.children:
                self.tell_child(ref, Audit(listing.records, as_of))
            if self._refill:
                self._refill_if_emptied(self._refill, listing)
        else:
            self._ledger.forget_departures(as_of)
            if self._audits.failures >= _LISTING_FAILURES_TO_REPORT:
                if self._listing_error is None:
                    self.log(logging.WARNING, "listing failed", error=str(listing.error))
                self._listing_error = str(listing.error)
        if listing.error is None or now >= self._listing_since + _FAILED_LISTING_PATIENCE:
            self._drive()

    def _refill_if_emptied(self, policy: RefillPolicy, listing: Listing) -> None:
        lost = policy.observe(
            {record.id for record in listing.expected},
            {key for key, record in listing.records.items() if self._flow.covers(record.source)},
            listing.deregistered,
            now=listing.started_at,
        )
        self._audits.list_by(self.now() + policy.next_listing_in)
        self._ledger.forget_orphans(policy.withdrawn)
        if lost:
            self.log(logging.WARNING, "refilling an emptied target", records=len(lost))
            for ref in self.children:
                self.tell_child(ref, Refill(lost, policy.refill_until))

    def _follow_fence(self, now: float) -> None:
        is_cut_off = not (self._context.gate.is_open and self._tracker.synced)
        if is_cut_off and not self._refill:
            self._refill = RefillPolicy(
                self._context.timing, self._flow.target.listing_lag, self._context.stats
            )
            self._audits.list_by(now + self._refill.next_listing_in)
        elif self._refill and not is_cut_off:
            self._refill = None
        if self._was_fenced and self._context.gate.is_open:  # Another may have led meanwhile.
            self._freshness.refresh(now)
            self._audits.target_changed(now)
        self._was_fenced = not self._context.gate.is_open

    def _drive(self) -> None:
        if not self._driving:
            self._driving = True
            self._tracker.revisit(self._ledger.accounts)

    def _pulse(self, now: float) -> None:
        self._pulse_at = now + _PULSE
        self._check_feeds()
        if not self._leading:
            self._ledger.presume_departed(now - _STANDBY_MEMORY)
            return
        self._follow_fence(now)
        if now >= self._listing_since + _SLOW_LISTING_PATIENCE:
            self._drive()

    def _check_feeds(self) -> None:
        if self._freshness.update(self.now()):
            self._review_by = NEVER
            self._tracker.revisit(ref for ref, a in self._ledger.accounts.items() if a.kept)

    def _release_holds(self) -> None:
        for guard in self._holds.guards.values():
            guard.release()
        if self._tracker.guards:
            self._tracker.revisit(self._ledger.accounts)

    def _begin_stop(self, sweep: Sweep, now: float) -> None:
        self._stopping = True
        self.set_state(STOPPING)
        self._ledger.stop(now, deregister=sweep is Sweep.ALL)

    def _has_unleased(self) -> bool:
        interval = self._context.renewal_interval
        return any(interval(record) is None for record in self._ledger.wanted_records())

    def _show_state(self) -> None:
        stats = self._context.stats
        stats.wanted, stats.held = self._ledger.wanted_count, self._holds.report()
        stats.translation_errors = self._earlier_translation_errors + self._tracker.failures
        stats.synced = self._tracker.synced and (stats.synced or not self._tracker.busy)
        if not stats.synced or (self._leading and not self._driving):
            state = SYNCING
        else:
            state = ACTIVE if self._leading else STANDBY
        target_error = self._context.calls.outage or self._listing_error
        stats.target_up = target_error is None
        self.set_state(state, target_error or self._tracker.error)
