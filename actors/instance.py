"""The state machine of one record."""

import logging
import math
import zlib
from typing import Any

from actors.context import Context
from actors.messages import Drifted, Intent, Order, Refill, Standing
from actors.runtime.calls import Call, Forgotten, Lane
from actors.runtime.dispatcher import NEVER
from actors.runtime.supervised import SupervisedActor, path_segment
from adapters import backoff
from adapters.errors import Fenced, Rejected
from adapters.model import Record

UNREGISTERED = "unregistered"
REGISTERED = "registered"
WITHDRAWING = "withdrawing"

# Heartbeats fall on this many moments of each interval: an even load, but few wake-ups.
_SLOTS = 256
_LONGEST_FENCED_WAIT = 2.0


def next_heartbeat(record_id: str, now: float, interval: float) -> float:
    """The record's own slot, at most one interval from now."""
    phase = zlib.crc32(record_id.encode(errors="replace")) % _SLOTS / _SLOTS
    return (math.floor(now / interval - phase + 1e-6) + 1 + phase) * interval


class InstanceActor(SupervisedActor):
    """Writes and renewals have separate deadlines: a write that keeps failing costs no lease."""

    role = "instance"

    def __init__(
        self, context: Context, order: Order, found: Record[Any] | None, *, replayed: bool = False
    ) -> None:
        """`found` is what a listing showed. After a crash, nobody knows what is stored."""
        state = WITHDRAWING if order.intent is Intent.WITHDRAW else UNREGISTERED
        super().__init__(path_segment(order.record.id), state)
        self._context = context
        self._intent, self._record, self._changed_at = order
        self._stored = found or (order.record if replayed else None)
        self._up_to_date = found is not None and self._matches(order.record, found)
        self._written_at = -NEVER
        self._was_missed = False  # By a listing, since it was last written.
        self._write_lane = Lane.CHANGE
        self._write_at = self._renew_at = NEVER
        self._write_failures = self._renew_failures = 0
        self._refill_until = -NEVER
        self._call: Call | None = None

    def on_start(self) -> None:
        if self._up_to_date:
            self._stored = self._record
        if self._intent is not Intent.WITHDRAW:
            if self._interval() is not None:
                self._renew_at = self.now()  # The listing may be stale: only a renewal proves it.
            elif self._up_to_date:
                self._enter(REGISTERED)
        self._plan_write(Lane.CHANGE)
        self._advance()

    def on_stop(self) -> None:
        self._drop_call()
        self._context.stats.registered -= self.state == REGISTERED

    def on_timer(self) -> None:
        call = self._call
        if call is None:
            self._advance()
        elif call.lane is not Lane.RENEW and self._context.calls.cancel(call):
            self._renew()  # The write is stuck in a backlog, and the lease is running out.

    def receive(self, message: Any) -> None:
        match message:
            case Call() if message is self._call:
                self._call = None
                if message.lane is Lane.RENEW:
                    self._after_renewal(message)
                elif message.error is not None:
                    self._after_failed_write(message)
                elif message.lane is Lane.WITHDRAW:
                    self._note_delay()
                    self.terminate(None)
                    return
                else:
                    self._after_registration()
            case Order():
                self._obey(message)
            case Drifted():
                self._repair(message)
            case Refill(_, until) if self._intent is not Intent.WITHDRAW:
                self._refill_until, self._up_to_date = until, False
                self._plan_write(Lane.REFILL)
        self._advance()

    def _obey(self, order: Order) -> None:
        if order.intent is Intent.WITHDRAW:
            if self.state == WITHDRAWING:
                return
            self._up_to_date, self._renew_at = False, NEVER
            self._enter(WITHDRAWING)
        elif self.state == WITHDRAWING:  # The deregistration may be on its way, or may never be.
            self._enter(UNREGISTERED)
            self._renew_at = NEVER if self._interval() is None else self.now()
        elif self._is_same(order.record):
            if order.intent is self._intent:
                self._record = order.record
                return
        else:
            self._up_to_date = False
        self._intent, self._record, self._changed_at = order
        if self._up_to_date:
            self._stored, self._changed_at = self._record, None
        self._plan_write(Lane.CHANGE)

    def _is_same(self, record: Record[Any]) -> bool:
        if self._intent is Intent.KEEP:  # What we have may have come from a listing.
            return self._matches(record, self._record)
        return record == self._record

    def _matches(self, wanted: Record[Any], stored: Record[Any]) -> bool:
        return wanted is stored or self._context.flow.target.matches(wanted, stored)

    def _interval(self) -> float | None:
        """Between renewals. None if nothing is stored, or it has no lease."""
        return None if self._stored is None else self._context.renewal_interval(self._stored)

    def _repair(self, drift: Drifted) -> None:
        if self._intent is not Intent.WANT or not self._up_to_date:
            return
        if self._written_at >= drift.as_of:
            return
        if drift.missing and self._renew_at != NEVER and not self._was_missed:
            # A renewal is a better witness than one listing, but cannot see that our mark is gone.
            self._renew_at, self._was_missed = self.now(), True
            return
        self.log(logging.INFO, "record drifted", missing=drift.missing)
        if drift.missing:
            self._enter(UNREGISTERED)
        self._up_to_date = False
        self._plan_write(Lane.REFILL)

    def _plan_write(self, lane: Lane) -> None:
        """Whatever write was planned before is out of date."""
        may_write = self._intent is Intent.WANT or self.now() < self._refill_until
        needed = self._intent is Intent.WITHDRAW or (may_write and not self._up_to_date)
        if needed or (self._call and self._call.lane is not Lane.RENEW):
            self._drop_call()
        self._write_lane = Lane.WITHDRAW if self._intent is Intent.WITHDRAW else lane
        self._write_at = self.now() if needed else NEVER
        self._write_failures = 0

    def _after_registration(self) -> None:
        now, is_new = self.now(), self.state != REGISTERED
        if not is_new:
            self.log(logging.INFO, "record updated")
        self._stored, self._up_to_date, self._written_at = self._record, True, now
        self._write_at, self._write_failures, self._was_missed = NEVER, 0, False
        self._refill_until = -NEVER
        self._note_delay()
        self._confirm(now)
        # A new record's lease is fresh, and the calls are better spent on those yet to be written.
        if is_new and self._renew_at < now + (half := (self._interval() or 0) / 2):
            self._renew_at += half

    def _after_failed_write(self, call: Call) -> None:
        longest = self._context.timing.retry_interval
        if isinstance(call.error, Fenced):
            longest = min(longest, _LONGEST_FENCED_WAIT)
        elif call.lane is Lane.CHANGE:
            self._write_lane = Lane.REFILL
        self._write_failures += 1
        self._write_at = self.now() + backoff.delay(self._write_failures, longest)
        if self._intent is Intent.KEEP and self._write_at >= self._refill_until:
            self._write_at, self._write_failures = NEVER, 0
        self._note_failure(call)

    def _after_renewal(self, call: Call) -> None:
        now = self.now()
        if call.error is None:
            self.log(logging.DEBUG, "heartbeat")
            self._confirm(now)
        elif isinstance(call.error, Forgotten):
            self._stored, self._up_to_date, self._renew_at = None, False, NEVER
            self._enter(UNREGISTERED)
            self._plan_write(Lane.REFILL)
        else:
            interval = self._interval() or NEVER
            longest = min(self._context.timing.retry_interval, interval)
            self._renew_failures += 1
            self._renew_at = now + backoff.delay(self._renew_failures, longest)
            self._note_failure(call)

    def _confirm(self, now: float) -> None:
        """The target has just shown that it holds the record."""
        interval = self._interval()
        self._renew_at = NEVER if interval is None else next_heartbeat(self.key, now, interval)
        self._renew_failures = 0
        self._enter(REGISTERED, self.error if self._write_failures else None)

    def _enter(self, state: str, error: str | None = None) -> None:
        registered = state == REGISTERED
        gained = registered - (self.state == REGISTERED)
        self._context.stats.registered += gained
        if gained or (self.error and not error):
            self.tell_parent(Standing(self.key, registered))
        self.set_state(state, error)

    def _note_failure(self, call: Call) -> None:
        if isinstance(call.error, Rejected) and str(call.error) != self.error:
            self.tell_parent(Standing(self.key, self.state == REGISTERED, call.error.problem))
        # An outage or a lost Lease is reported once, not by every instance.
        if not call.in_outage and not isinstance(call.error, Fenced):
            self.set_state(self.state, str(call.error))

    def _note_delay(self) -> None:
        if self._changed_at is not None:
            self._context.stats.change_delay.observe(self.now() - self._changed_at)
            self._changed_at = None

    def _advance(self) -> None:
        """Make the call that is due, or wait for the next."""
        if self._call is not None:
            return
        due = min(self._write_at, self._renew_at)
        if due > (now := self.now()):
            self.set_timer(due)
        elif self._write_at <= now and (self._write_at == due or not self._write_failures):
            self._submit(self._write_lane, self._record, due, self._write_failures)
            self.set_timer(self._renew_at + (self._interval() or 0) / 2)
        else:
            self._renew()

    def _renew(self) -> None:
        self._submit(Lane.RENEW, self._stored or self._record, self._renew_at, self._renew_failures)

    def _submit(self, lane: Lane, record: Record[Any], due: float, failures: int) -> None:
        self._call = Call(lane, record, self.actor_ref, due, not failures, self._refill_until)
        self._context.calls.submit(self._call)

    def _drop_call(self) -> None:
        if self._call is not None:
            self._context.calls.cancel(self._call)
            self._call = None
