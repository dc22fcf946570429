"""The unregistered/registered state machine of one record.

In: `DesiredRecord` and what listings show, from the endpoint actor; and the results of its calls.
Out: one `Call` at a time to the target's workers, and `InstanceStatus` to the endpoint actor.
Its `Intent` says whether it may write the record (WANT) or only renew it (KEEP).
docs/architecture.md has the same machine as a table, and a glossary.
"""

import enum
import logging
import math
from typing import Any, Self

from actors.calls.call import Call, Priority
from actors.calls.results import Answer, HeartbeatFailed, Result, WriteFailed, result_of
from actors.calls.schedule import Schedule, next_heartbeat
from actors.calls.stored_record import StoredRecord
from actors.context import Context
from actors.messages import DesiredRecord, Drifted, InstanceStatus, Intent, OutOfService, Refill
from actors.runtime.dispatcher import NEVER
from actors.runtime.supervision import SupervisedActor, path_segment
from adapters.core.errors import Fenced, Rejected
from adapters.core.model import Record

_MAX_FENCED_RETRY_DELAY = 2.0  # A call refused by the write fence is never sent, so retry soon.


class State(enum.StrEnum):
    """An instance's state, as the log and `svcmirror tree` show it."""

    UNREGISTERED = "unregistered"
    REGISTERED = "registered"
    WITHDRAWING = "withdrawing"


Event = Result | DesiredRecord | Drifted | OutOfService | Refill


class InstanceActor(SupervisedActor):
    """Registers one record and sends its heartbeats.

    Writes and heartbeats have separate schedules, so a failing update never lets the lease expire.
    """

    role = "instance"

    def __init__(self, context: Context, desired: DesiredRecord, found: Record[Any] | None) -> None:
        """`found` is what a listing of the target showed under this id."""
        state = State.WITHDRAWING if desired.intent is Intent.WITHDRAW else State.UNREGISTERED
        super().__init__(path_segment(desired.record.id), state)
        self._context = context
        self._intent, self._record, self._changed_at = desired
        is_up_to_date = found is not None and self._matches(desired.record, found)
        self._stored = StoredRecord(desired.record if is_up_to_date else found, is_up_to_date)
        self._write, self._heartbeat = Schedule(), Schedule()
        self._write_priority = Priority.CHANGE
        self._refill_until = -math.inf  # Until then it may write without the Lease.
        self._call: Call | None = None

    @classmethod
    def after_crash(
        cls, context: Context, desired: DesiredRecord, found: Record[Any] | None = None
    ) -> Self:
        """With no listing, nobody knows what is stored: it renews the record and writes it too."""
        actor = cls(context, desired, found)
        actor._stored.record = actor._stored.record or desired.record
        return actor

    @property
    def stored_record(self) -> Record[Any] | None:
        """What the target is believed to hold. Safe on any thread."""
        return self._stored.with_status()

    def on_start(self) -> None:
        if self.state is State.UNREGISTERED:
            if self._heartbeat_interval() is not None:
                self._stored.renewed_at = self._context.flow.target.renewed_at(self._record)
                self._heartbeat.start_at(self.now())  # A listing may be stale; a heartbeat is not.
            elif self._stored.is_up_to_date:
                self._enter(State.REGISTERED)
        self._schedule_write(Priority.CHANGE)
        self._make_next_call()

    def on_stop(self) -> None:
        self._cancel_call()
        self._context.stats.registered -= self.state is State.REGISTERED

    def on_timer(self) -> None:
        if self._call is None:
            self._make_next_call()
        elif self._call.priority is not Priority.RENEW and self._context.calls.cancel(self._call):
            self._send_heartbeat()  # The write is stuck in a backlog, and the lease is running out.

    def receive(self, message: Any) -> None:
        if isinstance(message, Call):
            if message is not self._call:
                return  # It was cancelled too late.
            self._call, message = None, result_of(message)
        match self.state:
            case State.REGISTERED:
                self._registered(message)
            case State.UNREGISTERED:
                self._unregistered(message)
            case State.WITHDRAWING:
                self._withdrawing(message)
        if message is not Answer.DEREGISTERED:
            self._make_next_call()

    # A handler for each state.

    def _unregistered(self, event: Event) -> None:
        match event:
            case Answer.WRITTEN:
                self._note_written(is_first=True)
                self._enter(State.REGISTERED)
            case Answer.HEARTBEAT_ACCEPTED:  # An earlier process registered it.
                self._note_renewed(is_first=True)
                self._enter(State.REGISTERED, self._write_error)
            case _:
                self._in_either_state(event)

    def _registered(self, event: Event) -> None:
        match event:
            case Answer.HEARTBEAT_ACCEPTED:
                self._note_renewed()
                if self.error:
                    self._enter(State.REGISTERED, self._write_error)
            case Answer.WRITTEN:
                self.log(logging.INFO, "record updated")
                self._note_written()
                self._enter(State.REGISTERED)
            case _:
                self._in_either_state(event)

    def _in_either_state(self, event: Event) -> None:
        """The events that mean the same when unregistered and when registered."""
        match event:
            case Answer.RECORD_NOT_FOUND:
                self._stored.record = None
                self._heartbeat.cancel()
                self._enter(State.UNREGISTERED)
                self._write_again()
            case HeartbeatFailed(call):
                self._retry_heartbeat(call)
            case WriteFailed(call):
                self._retry_write(call)
            case DesiredRecord(Intent.WITHDRAW):
                self._stored.is_up_to_date = False
                self._heartbeat.cancel()
                self._enter(State.WITHDRAWING)
                self._set_desired(event)
            case DesiredRecord():
                self._update(event)
            case Drifted():
                self._repair(event)
            case OutOfService(status):
                self._show_status(status)
            case Refill(until=until, is_extension=False):
                self._refill_until = until
                self._write_again()
            case Refill(until=until) if self._refill_until > -math.inf:  # Not yet written.
                self._extend_refill(until)

    def _withdrawing(self, event: Event) -> None:
        match event:
            case Answer.DEREGISTERED:
                self._observe_change_delay()
                self.terminate(None)
            case WriteFailed(call):
                self._retry_write(call)
            case DesiredRecord(Intent.WANT | Intent.KEEP):
                self._enter(State.UNREGISTERED)
                if self._heartbeat_interval() is not None:  # The target may still hold it.
                    self._heartbeat.start_at(self.now())
                self._set_desired(event)

    def _enter(self, state: State, error: str | None = None) -> None:
        is_registered = state is State.REGISTERED
        was_registered = self.state is State.REGISTERED
        self._context.stats.registered += is_registered - was_registered
        has_recovered = self.error not in (None, self._stored.why_no_traffic) and not error
        if is_registered != was_registered or has_recovered:
            self.tell_parent(InstanceStatus(self.key, is_registered))
        if was_registered and not is_registered:
            self._stored.out_of_service = ""  # A registry forgets the status with the record.
        self.set_state(state, error or (self._stored.why_no_traffic if is_registered else None))

    def _show_status(self, status: str) -> None:
        has_other_error = self.error != self._stored.why_no_traffic
        self._stored.out_of_service = status
        if self.state is State.REGISTERED and not has_other_error:
            self.set_state(self.state, self._stored.why_no_traffic)

    # Writes.

    def _update(self, desired: DesiredRecord) -> None:
        if self._intent is Intent.KEEP:  # It may be a listing's copy, so `==` would not do.
            is_same = self._matches(desired.record, self._record)
        else:
            is_same = desired.record == self._record
        if is_same and desired.intent is self._intent:
            self._record = desired.record
        else:
            self._stored.is_up_to_date &= is_same
            self._set_desired(desired)

    def _set_desired(self, desired: DesiredRecord) -> None:
        self._intent, self._record, self._changed_at = desired
        if self._stored.is_up_to_date:
            self._stored.record, self._changed_at = self._record, None
        self._schedule_write(Priority.CHANGE)

    def _repair(self, drift: Drifted) -> None:
        stored = self._stored
        is_handled = not stored.is_up_to_date or stored.written_at >= drift.as_of
        if self._intent is not Intent.WANT or is_handled:
            return
        if drift.missing and self._heartbeat.due_at != NEVER and not stored.missed_by_listing:
            # Trust a heartbeat over one listing, but not over two: it succeeds even if somebody
            # has removed our owner mark from the record, which is then never listed.
            stored.missed_by_listing = True
            self._heartbeat.start_at(self.now())
            return
        self.log(logging.INFO, "record drifted", missing=drift.missing)
        if drift.missing:
            self._enter(State.UNREGISTERED)
        self._write_again()

    def _extend_refill(self, until: float) -> None:
        self._refill_until = until
        if self._call is not None:
            self._call.exempt_until = until
        if self._write.due_at == NEVER:
            self._write_again()

    def _write_again(self) -> None:
        self._stored.is_up_to_date = False
        self._schedule_write(Priority.REFILL)

    def _schedule_write(self, priority: Priority) -> None:
        """Replaces any write that was scheduled before."""
        withdraws = self._intent is Intent.WITHDRAW
        may_register = self._intent is Intent.WANT or self.now() < self._refill_until
        is_needed = withdraws or (may_register and not self._stored.is_up_to_date)
        if is_needed or (self._call and self._call.priority is not Priority.RENEW):
            self._cancel_call()
        self._write_priority = Priority.WITHDRAW if withdraws else priority
        self._write.start_at(self.now() if is_needed else NEVER)

    def _note_written(self, *, is_first: bool = False) -> None:
        self._stored.written(self._record, self.now())
        self._write.cancel()
        self._refill_until = -math.inf
        self._observe_change_delay()
        self._schedule_heartbeat(is_first)

    def _retry_write(self, call: Call) -> None:
        max_delay = self._context.timing.retry_interval
        if isinstance(call.error, Fenced):
            max_delay = min(max_delay, _MAX_FENCED_RETRY_DELAY)
        elif call.priority is Priority.CHANGE:
            self._write_priority = Priority.REFILL  # Paced, and gives way to fresh changes.
        self._write.back_off(self.now(), max_delay)
        if self._intent is Intent.KEEP and self._write.due_at >= self._refill_until:
            self._write.cancel()
        self._report_failure(call)

    @property
    def _write_error(self) -> str | None:
        """A heartbeat that succeeds does not clear the error of a write that still fails."""
        return self.error if self._write.failures else None

    def _matches(self, wanted: Record[Any], stored: Record[Any]) -> bool:
        return wanted is stored or self._context.flow.target.matches(wanted, stored)

    def _observe_change_delay(self) -> None:
        if self._changed_at is not None:
            self._context.stats.change_delay.observe(self.now() - self._changed_at)
            self._changed_at = None

    # Heartbeats.

    def _heartbeat_interval(self) -> float | None:
        """None if nothing is stored, or it has no lease."""
        stored = self._stored.record
        return None if stored is None else self._context.renewal_interval(stored)

    def _schedule_heartbeat(self, is_first: bool) -> None:
        due, origin = NEVER, self.system.dispatcher.started_at
        if (interval := self._heartbeat_interval()) is not None:
            due = next_heartbeat(self.key, self.now(), interval, origin, is_first)
        self._heartbeat.start_at(due)

    def _note_renewed(self, *, is_first: bool = False) -> None:
        self.log(logging.DEBUG, "heartbeat")
        self._stored.renewed_at = self.now()
        self._schedule_heartbeat(is_first)

    def _retry_heartbeat(self, call: Call) -> None:
        max_delay = min(self._context.timing.retry_interval, self._heartbeat_interval() or NEVER)
        self._heartbeat.back_off(self.now(), max_delay)
        self._report_failure(call)

    # Calls.

    def _make_next_call(self) -> None:
        """Submits the call that is due, or sets the timer for the next."""
        if self._call is not None:
            return
        write, heartbeat, now = self._write, self._heartbeat, self.now()
        if (due_at := min(write.due_at, heartbeat.due_at)) > now:
            self.set_timer(due_at)
        # A due write goes first, unless it is a retry and the heartbeat was due earlier.
        elif write.due_at <= now and (write.due_at == due_at or not write.failures):
            self._submit(self._write_priority, self._record, write, renewed_at=0)
            self.set_timer(heartbeat.due_at + (self._heartbeat_interval() or 0) / 2)
        else:
            self._send_heartbeat()

    def _send_heartbeat(self) -> None:
        stored, due = self._stored, self._heartbeat
        # A retry goes last: a few that hang would always be the oldest, and hold every worker.
        renewed_at = due.due_at if due.failures else stored.renewed_at
        self._submit(Priority.RENEW, stored.record or self._record, due, renewed_at)

    def _submit(
        self, kind: Priority, record: Record[Any], due: Schedule, renewed_at: float
    ) -> None:
        interval, until = self._heartbeat_interval() or NEVER, self._refill_until
        self._call = Call(
            kind, record, self.actor_ref, due.due_at, not due.failures, until, interval, renewed_at
        )
        self._context.calls.submit(self._call)

    def _cancel_call(self) -> None:
        if self._call is not None:
            self._context.calls.cancel(self._call)
            self._call = None

    def _report_failure(self, call: Call) -> None:
        if isinstance(call.error, Rejected) and str(call.error) != self.error:
            is_registered = self.state is State.REGISTERED
            self.tell_parent(InstanceStatus(self.key, is_registered, call.error.problem))
        # An outage or a lost Lease is reported once, not by every instance.
        if not call.in_outage and not isinstance(call.error, Fenced):
            self.set_state(self.state, str(call.error))
