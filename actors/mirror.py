"""One flow's controller loop.

In: wake-ups from the source's informers, listings of the target, and leadership from the root.
Each changed object goes from the work queue to the planner, and from there, as `DesiredRecords`,
to its endpoint actor. docs/architecture.md has the mirror's states as a table.
"""

import enum
import functools
import logging
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from actors.calls.call import Listing, ListRequest, outcome
from actors.context import Context
from actors.endpoint import EndpointActor
from actors.messages import Accepted, Lead, Refill, Refused, Resync, Shutdown, Signal, Withdrawn
from actors.reconcile.failover import InformerGrace
from actors.reconcile.handout import Handout
from actors.reconcile.holds import HoldReporter
from actors.reconcile.planner import Planner
from actors.reconcile.refill import RefillPolicy
from actors.reconcile.resync import ResyncSchedule
from actors.reconcile.work_queue import Update, WorkQueue
from actors.runtime.dispatcher import NEVER
from actors.runtime.pooled import tell
from actors.runtime.supervision import Supervisor
from adapters.core.deletion_guard import DeletionGuard
from adapters.core.model import ObjectRef

_TICK_INTERVAL = 1.0
_RECORDS_PER_TURN = 100  # A withdrawal waits for about three turns of a cold sync.
# A target whose listing fails, or hangs, is written to after this long: leases are running out.
_CHANGES_PER_TURN = 50  # Of each informer's first listing.
_FAILED_LISTING_TIMEOUT, _SLOW_LISTING_TIMEOUT = 10.0, 30.0
_MAX_GUARD_DELAY = 3.0
_STANDBY_WITHDRAWAL_TTL = 120.0  # Longer than any takeover.


class State(enum.StrEnum):
    """A mirror's state. The log shows SYNCING also until the source has been read once."""

    STANDBY = "standby"  # Plans like a leader, but has no endpoint actors.
    SYNCING = "syncing"  # Leads, and is listing the target so as to adopt its records.
    ACTIVE = "active"
    STOPPING = "stopping"


class Plans(NamedTuple):
    """What a mirror has decided, for another thread to copy."""

    planner: Planner
    guards: Mapping[str, DeletionGuard[Any]]


class _Tick:
    """The event that a running mirror gets once a second."""


class MirrorActor(Supervisor):
    """Receives one flow's watch events, and drives its endpoint actors."""

    role = "mirror"
    plans: Plans | None = None  # Once it has started.

    def __init__(self, context: Context, *, leading: bool) -> None:
        super().__init__(context.flow.name, State.SYNCING)
        self._context = context
        self._flow = context.flow
        self._state = State.SYNCING if leading else State.STANDBY
        self._grace = InformerGrace(context.flow.source.informers)
        self._tick_due = 0.0
        self._guard_due = NEVER
        self._will_continue = False  # A CONTINUE is in the mailbox.
        self._earlier_translation_errors = context.stats.translation_errors

    def on_start(self) -> None:
        wake = functools.partial(tell, self.actor_ref, Signal.SOURCE_CHANGED)
        self._queue = WorkQueue(self._flow.source, self._flow.covers, wake)
        self._planner = Planner(
            self._context.timing.removal_hold,
            is_current=self._grace.is_current,
            source_has_guard=bool(self._queue.guards),
        )
        self._flow.target.reuse_records(self._planner.record)
        guards = {self._flow.name: self._planner.guard, **self._queue.guards}
        self._holds = HoldReporter(guards)
        self.plans = Plans(self._planner, guards)
        self._begin_term(self._state, self.now())
        self.receive(Signal.SOURCE_CHANGED)

    def on_stop(self) -> None:
        self._queue.close()

    def on_timer(self) -> None:
        self._take_turn()

    def receive(self, message: Any) -> None:
        if isinstance(message, Withdrawn):
            self._send(self._planner.withdrawn(*message, self.now()))
            if self._state is not State.STOPPING:
                return  # There are many of these, and none leads to more work.
        else:
            self._handle(message, self.now())
        self._take_turn()

    def replacement(self, key: ObjectRef) -> EndpointActor:
        self._context.stats.restarts[EndpointActor.role] += 1
        return EndpointActor(self._context, key, self._planner.objects[key].take_message())

    def on_child_finished(self, key: ObjectRef) -> None:
        self._send([key])

    # A handler for each state. A stopping mirror only waits for its withdrawals.

    def _handle(self, event: object, now: float) -> None:
        match self._state:
            case State.STANDBY:
                self._standby(event, now)
            case State.SYNCING:
                self._syncing(event, now)
            case State.ACTIVE:
                self._active(event, now)

    def _standby(self, event: object, now: float) -> None:
        match event:
            case Lead(True):
                self._begin_term(State.SYNCING, now)
                self._catch_up(now)
            case _Tick():
                self._planner.assume_withdrawn(before=now - _STANDBY_WITHDRAWAL_TTL)
            case _:
                self._while_running(event, now)

    def _syncing(self, event: object, now: float) -> None:
        waited = now - self._term_began_at
        match event:
            case Listing() if event.started_at >= self._term_began_at:
                self._take_listing(event, now, adopt=True)
                if event.error is None or waited >= _FAILED_LISTING_TIMEOUT:
                    self._activate()
            case _Tick():
                self._follow_fence(now)
                if waited >= _SLOW_LISTING_TIMEOUT:
                    self._activate()
            case Lead(False):
                self._begin_term(State.STANDBY, now)
            case _:
                self._while_running(event, now)

    def _active(self, event: object, now: float) -> None:
        match event:
            case Listing() if event.started_at >= self._term_began_at:
                self._take_listing(event, now, adopt=False)
            case _Tick():
                self._follow_fence(now)
            case Lead(False):
                self._begin_term(State.STANDBY, now)
            case _:
                self._while_running(event, now)

    def _while_running(self, event: object, now: float) -> None:
        """The events that mean the same in the three states above."""
        match event:
            case Signal.SOURCE_CHANGED:
                self._queue.read(now, _CHANGES_PER_TURN)
            case Signal.TARGET_CHANGED:
                self._resync.target_changed(now)
            case Signal.CONTINUE:
                self._will_continue = False
                self._handout.take_turn(self.children)
            case Refused(ref, leaving):
                self._queue.refused(ref, leaving)
            case Accepted(ref):
                self._queue.accepted(ref)
            case Signal.RELEASE_HOLDS:
                self._holds.release()
                if self._queue.guards:
                    self._queue.requeue(self._planner.objects)
            case Shutdown(deregister):
                self.set_state(State.STOPPING)
                self._send(self._planner.stop(now, deregister=deregister))
                self._state = State.STOPPING

    def _begin_term(self, state: State, now: float) -> None:
        """Starts afresh as a leader or as a standby."""
        self._state, self._term_began_at = state, now
        self._context.stats.leading = state is not State.STANDBY
        self._resync = ResyncSchedule(self._context.timing, self._flow.target.listing_lag, now)
        self._refill: RefillPolicy | None = None  # While we lead, but cannot know the cluster.
        self._was_fenced = False
        self._handout = Handout()
        self._check_informers()
        for ref in list(self.children):
            self.stop_child(ref)

    def _catch_up(self, now: float) -> None:
        """The former leader may know more than our informers."""
        self._grace.refresh(now)
        for informer in self._flow.source.optional_informers:
            informer.refresh()

    def _activate(self) -> None:
        self._state = State.ACTIVE
        self._queue.requeue(self._planner.objects)

    # From the source to the endpoints.

    def _take_turn(self) -> None:
        """Does a little of whatever is due, so that other actors get their turns."""
        if self._state is State.STOPPING:
            if not self.children:
                self.terminate(None)
            return
        now, leads = self.now(), self._state is not State.STANDBY
        if now >= self._tick_due:
            self._tick_due = now + _TICK_INTERVAL
            self._check_informers()
            self._handle(_Tick(), now)
        if leads and self._resync.begin(now, self._has_unleased_records):
            expected = self._planner.expected_records() if self._refill else ()
            self._context.calls.list_records(ListRequest(self.actor_ref, expected))
        budget = _RECORDS_PER_TURN
        while budget > 0 and (update := self._queue.next_update(now)):
            self._reconcile(update, now)
            budget -= 1 + len(update.desired.records)
        if not self._queue.busy:
            self._apply_guard(now)
        if (self._queue.busy or self._handout.busy) and not self._will_continue:
            self._will_continue = True
            tell(self.actor_ref, Signal.CONTINUE)
        self._report()
        resync_due = self._resync.due_at if leads else NEVER
        self.set_timer(min(self._tick_due, self._queue.due_at, resync_due))

    def _reconcile(self, update: Update, now: float) -> None:
        changes = self._planner.reconcile(update, now)
        self._send(changes.objects, update.changed_at)
        for unblocked in changes.unblocked:
            self._reconcile(unblocked, now)

    def _apply_guard(self, now: float) -> None:
        """Waits for the rest of a relist: the parts of a mass removal would each look small."""
        if self._planner.unexplained_at > self._grace.refreshed_at:
            self._grace.refresh(now)  # The other informers may be about to relist too.
        self._guard_due = min(self._guard_due, now + _MAX_GUARD_DELAY)
        if now >= self._guard_due or not self._queue.has_unannounced_work(now + _MAX_GUARD_DELAY):
            self._guard_due = NEVER
            self._send(self._planner.apply_guard(now))

    def _send(self, refs: Iterable[ObjectRef], changed_at: float | None = None) -> None:
        """Tells these objects' endpoint actors their records, starting or stopping the actors."""
        if self._state in (State.STANDBY, State.SYNCING):
            return
        for ref in refs:
            if records := self._planner.objects.get(ref):
                if ref not in self.children:
                    self.spawn(ref, EndpointActor(self._context, ref))
                self.tell_child(ref, records.take_message(changed_at))
            elif ref in self.children:
                self.stop_child(ref)

    def _check_informers(self) -> None:
        if self._grace.update(self.now()):  # One has caught up, so its orphans can be judged.
            self._guard_due = NEVER
            self._queue.requeue(ref for ref, each in self._planner.objects.items() if each.kept)

    # From the target to the planner.

    def _take_listing(self, listing: Listing, now: float, *, adopt: bool) -> None:
        self._context.stats.calls["list", outcome(listing.error)] += 1
        if self._resync.finish(now, listing.error):
            self.log(logging.WARNING, "listing failed", error=str(listing.error))
        as_of = listing.started_at - self._flow.target.listing_lag
        if listing.error is not None:
            self._planner.forget_withdrawals(before=as_of)
            return
        with_orphans = self._planner.observe(listing.records, as_of, self._flow.covers, adopt=adopt)
        if with_orphans and not adopt:  # Their writer may know more than our informers.
            self._grace.refresh(now)
        self._check_informers()
        self._queue.observe(listing.records)
        self._queue.requeue(with_orphans)
        self._handout.begin(Resync(listing.records, as_of), self.children)
        if self._refill:
            self._refill_if_emptied(self._refill, listing)

    def _has_unleased_records(self) -> bool:
        if self._flow.target.all_leased:
            return False
        interval = self._context.renewal_interval
        return any(interval(record) is None for record in self._planner.wanted_records())

    def _follow_fence(self, now: float) -> None:
        is_open = self._context.fence.is_open
        if is_open and self._queue.synced:
            self._refill = None
        elif self._refill is None:
            lag = self._flow.target.listing_lag
            self._refill = RefillPolicy(self._context.timing, lag, self._context.stats)
            self._resync.list_by(now + self._refill.next_listing_in)
        if self._was_fenced and is_open:  # Another replica may have led meanwhile.
            self._catch_up(now)
            self._resync.target_changed(now)
        self._was_fenced = not is_open

    def _refill_if_emptied(self, policy: RefillPolicy, listing: Listing) -> None:
        lost = policy.observe(
            {record.id for record in listing.expected},
            {key for key, record in listing.records.items() if self._flow.covers(record.source)},
            listing.deregistered,
            now=listing.started_at,
            is_behind_leader=self._grace.failing_since < self._context.fence.ceded_at,
        )
        if refilling := policy.extend(listing.records.keys(), self.now()):
            self.tell_children(Refill(refilling, policy.refill_until, is_extension=True))
        self._resync.list_by(self.now() + policy.next_listing_in)
        self._send(self._planner.forget_orphans(policy.withdrawn))
        if lost:
            self.log(logging.WARNING, "refilling an emptied target", records=len(lost))
            self.tell_children(Refill(lost, policy.refill_until))

    def _report(self) -> None:
        """Brings the metrics and the logged state up to date."""
        stats, has_synced = self._context.stats, self._queue.has_drained
        target_error = self._context.calls.outage or self._resync.error
        stats.wanted, stats.held = self._planner.wanted_count, self._holds.report()
        stats.emptied_services = len(self._planner.emptied)
        stats.translation_errors = self._earlier_translation_errors + self._queue.translation_errors
        stats.synced, stats.target_error = has_synced, target_error
        shown = self._state if has_synced else State.SYNCING
        self.set_state(shown, target_error or self._queue.error)
