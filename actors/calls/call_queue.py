"""Decides which calls a target gets next. It has no threads and no clock of its own.

Instance actors submit calls. The threads in workers.py take them, most urgent first, and report
each result. circuit_breaker.py holds all calls back in an outage, and quarantine.py holds back
those of a source object whose calls keep failing.
"""

import itertools
from collections.abc import Sequence

from actors.calls.call import VERBS, Call, Priority, outcome
from actors.calls.circuit_breaker import CircuitBreaker
from actors.calls.concurrency import ConcurrencyLimit
from actors.calls.overload import OverloadMonitor
from actors.calls.priority_level import PriorityLevel, least_loaded
from actors.calls.quarantine import Key, Quarantine, key_of
from actors.runtime.dispatcher import NEVER
from actors.telemetry.stats import FlowStats

_REFILL_BURST_SECONDS = 0.1


class CallQueue:
    """A priority queue of calls, with one queued and one in flight at most for each record id.

    It is not thread-safe: `Workers` holds the lock.
    """

    def __init__(
        self,
        breaker: CircuitBreaker,
        concurrency: ConcurrencyLimit,
        stats: FlowStats,
        *,
        batch_size: int,
        refill_rate: float,
        renewal_batch_size: int = 1,
    ) -> None:
        self.concurrency = concurrency
        self.breaker = breaker
        self.in_flight: dict[str, float] = {}  # When each was taken, by record id.
        self._quarantine = Quarantine(breaker)
        self._stats = stats
        self._batch_sizes = [batch_size] * Priority.RENEW + [renewal_batch_size]
        self._refill_rate = refill_rate
        self._refill_at = 0.0
        self._ping_started_at: float | None = None
        self._queued: dict[str, Call] = {}
        self._overload = OverloadMonitor(breaker.flow, stats, self._queued)
        self._levels = [PriorityLevel(priority) for priority in Priority]
        self._busy = 0  # Batches in flight.
        self._turns = itertools.count()

    @property
    def is_holding_back(self) -> bool:
        return self.breaker.is_open or not self._quarantine.is_empty

    def submit(self, call: Call) -> None:
        record_id = call.record.id
        if replaced := self._queued.get(record_id):
            self.cancel(replaced)
        self._queued[record_id] = call
        if record_id not in self.in_flight:
            self._enqueue(call)
        self._stats.queued_calls = len(self._queued)

    def cancel(self, call: Call) -> bool:
        if self._queued.get(call.record.id) is not call:
            return False
        del self._queued[call.record.id]
        self._levels[call.priority].discard(call)
        self._quarantine.discard(call)
        self._stats.queued_calls = len(self._queued)
        return True

    def ready_at(self) -> float:
        """When a call or a ping is next due, if nothing is submitted or finished first."""
        return min(self._ping_at(), self._priorities_ready_at(), self._probe_at())

    def take_ping(self, now: float) -> bool:
        """Whether to ping the target, and then call `finish_ping`. Ask before `take`."""
        if now < self._ping_at():
            return False
        self._ping_started_at = now
        return True

    def finish_ping(self, now: float, *, ok: bool) -> None:
        assert self._ping_started_at is not None
        started_at, self._ping_started_at = self._ping_started_at, None
        was_open = self.breaker.is_open
        self.breaker.pinged(ok=ok, started_at=started_at, now=now)
        if ok:
            self._note_answer(started_at, now, was_open=was_open)

    def take(self, now: float) -> list[Call]:
        """Calls of one priority, to be performed together and then given to `finish`."""
        if not self._queued:
            return []
        if self._quarantine.is_empty:
            batch = self._take_from_priorities(now)
        else:
            # In an outage, a call that has not failed yet is the better probe.
            batch = [] if self.breaker.reachable else self._take_from_priorities(now)
            if not batch and now >= self._probe_at():
                batch = [self._quarantine.take_probe()]
            batch = batch or self._take_from_priorities(now)
        if batch:
            self._start(batch, now, batches=1)
        return batch

    def take_many(self, now: float, room: int) -> list[list[Call]]:
        """What `take` would give, up to `room` times. Mostly there is nothing to choose between."""
        waiting = [level for level in self._levels if level.calls]
        if room > 0 and len(waiting) == 1 and self._goes_singly(waiting[0]) and self._is_healthy:
            calls = waiting[0].pop_many(room)
            self._start(calls, now, batches=len(calls))
            return [[call] for call in calls]
        return list(itertools.islice(iter(lambda: self.take(now), []), max(0, room)))

    def finish(self, batches: Sequence[Sequence[Call]], now: float) -> list[Call]:
        """Returns the calls to answer: not the heartbeats that must be sent again, alone."""
        is_routine = all(len(batch) == 1 and batch[0].error is None for batch in batches)
        if is_routine and self._is_healthy and not self._overload.failing:
            answered = self._finish_routine([call for (call,) in batches], now)
        else:
            answered = [call for batch in batches for call in self._finish(batch, now)]
        self._overload.check(self._levels[Priority.RENEW], now, is_down=self.breaker.is_open)
        self._stats.call_limit = self.concurrency.limit
        return answered

    @property
    def _is_healthy(self) -> bool:
        return self._quarantine.is_idle and not self.breaker.is_open

    def _goes_singly(self, level: PriorityLevel) -> bool:
        """Whether its calls are neither batched nor paced."""
        return self._batch_sizes[level.priority] == 1 and level.priority is not Priority.REFILL

    def _start(self, calls: Sequence[Call], now: float, *, batches: int) -> None:
        for call in calls:
            del self._queued[call.record.id]
            self.in_flight[call.record.id] = now
        if calls[0].priority is Priority.RENEW:
            for call in calls:
                self._stats.heartbeat_lateness.observe(now - call.due)
        self._levels[calls[0].priority].busy += batches
        self._busy += batches
        self._stats.queued_calls = len(self._queued)

    def _finish_routine(self, calls: list[Call], now: float) -> list[Call]:
        """What `_finish` comes to for single calls that a healthy target has accepted."""
        self.breaker.answered(now)
        for call in calls:
            started_at = self.in_flight[call.record.id]
            self.concurrency.observe(started_at, now, in_flight=self._busy, failed=False)
            self._levels[call.priority].busy -= 1
            self._busy -= 1
            self._land(call, "ok")
        return calls

    def _finish(self, batch: Sequence[Call], now: float) -> Sequence[Call]:
        first, started_at = batch[0], self.in_flight[batch[0].record.id]
        if len(batch) > 1 and any(call.goes_alone for call in batch):
            batch = self._send_again(batch)
        if batch:
            self._judge(batch, started_at, now)
        self._levels[first.priority].busy -= 1
        self._busy -= 1
        for call in batch:
            call.in_outage = self.breaker.is_open
            self._overload.note_result(call)
            self._land(call, outcome(call.error))
        return batch

    def _send_again(self, batch: Sequence[Call]) -> list[Call]:
        """Returns the others."""
        for call in batch:
            if call.goes_alone:
                call.error = None
                del self.in_flight[call.record.id]
                self._enqueue(self._queued.setdefault(call.record.id, call))
        return [call for call in batch if not call.goes_alone]

    def _land(self, call: Call, result: str) -> None:
        self._stats.calls[VERBS[call.priority], result] += 1
        del self.in_flight[call.record.id]
        if successor := self._queued.get(call.record.id):
            self._enqueue(successor)

    def _judge(self, batch: Sequence[Call], started_at: float, now: float) -> None:
        """Tells the concurrency limit, the breaker and the quarantine what the batch has shown."""
        outcomes = {outcome(call.error) for call in batch}
        self._quarantine.finished(batch[0])
        if "fenced" in outcomes:
            return
        failed = "unavailable" in outcomes
        self.concurrency.observe(started_at, now, in_flight=self._busy, failed=failed)
        if failed and len(outcomes) == 1:
            self._note_failure(batch, started_at, now)
            return
        was_open = self.breaker.is_open
        self.breaker.answered(now)
        if self._quarantine.has_failures:
            for key in _keys(batch):
                self._enqueue(*self._quarantine.answered(key))
            self._note_answer(started_at, now, was_open=was_open)

    def _note_answer(self, started_at: float, now: float, *, was_open: bool) -> None:
        self._quarantine.target_answered(started_at, now)
        if was_open and not self.breaker.is_open:
            self._quarantine.target_recovered(now)
            self._enqueue(*self._quarantine.release())

    def _note_failure(self, batch: Sequence[Call], started_at: float, now: float) -> None:
        keys = _keys(batch)
        if len(keys) > 1:
            self._quarantine.failed_together(keys, now)
        elif rejection := self._quarantine.failed(batch, started_at, now):
            for call in batch:
                call.error = rejection
            if not self.breaker.is_open:
                return
        # Count one failing object for a batch, since one is enough to make it fail.
        self.breaker.failed(str(batch[0].error), batch[0].record.source, now)

    def _enqueue(self, *calls: Call) -> None:
        for call in calls:
            if self._quarantine.has_failures and self._quarantine.holds(key_of(call)):
                self._quarantine.park(call)
            else:
                self._levels[call.priority].add(call)

    def _ping_at(self) -> float:
        if self._ping_started_at is not None:
            return NEVER
        return self.breaker.ping_at(idle=not self._queued and not self.in_flight)

    def _breaker_probe_at(self) -> float:
        """When a call may probe the target. A ping in flight delays it by `max_wait` at most."""
        if self.in_flight:
            return NEVER
        if self._ping_started_at is None:
            return self.breaker.probe_at
        return self._ping_started_at + self.breaker.max_wait

    def _probe_at(self) -> float:
        """When the next quarantined call may go."""
        if not self.breaker.is_open:
            return self._quarantine.probe_at()
        return NEVER if self._quarantine.is_empty else self._breaker_probe_at()

    def _priorities_ready_at(self) -> float:
        waiting = [level.priority for level in self._levels if level.calls]
        if not waiting:
            return NEVER
        paced = self._refill_at if waiting == [Priority.REFILL] else 0.0
        return paced if self.breaker.reachable else max(paced, self._breaker_probe_at())

    def _take_from_priorities(self, now: float) -> list[Call]:
        if not self.breaker.reachable and now < self._breaker_probe_at():
            return []
        while level := self._next_level(now):
            if not (batch := self._next_batch(level, now)):
                continue
            if level.priority is Priority.REFILL:
                start = max(self._refill_at, now - _REFILL_BURST_SECONDS)
                self._refill_at = start + len(batch) / self._refill_rate
            return batch
        return []

    def _next_batch(self, level: PriorityLevel, now: float) -> list[Call]:
        """Empty if every call of this priority was moved to the quarantine."""
        quarantine = self._quarantine
        size = self._batch_sizes[level.priority] if self.breaker.reachable else 1
        batch: list[Call] = []
        while level.calls and len(batch) < size:
            if quarantine.has_failures and quarantine.holds(key_of(level.first())):
                quarantine.park(level.pop())
            elif not batch or self._may_share_batch(batch[0], level.first(), now):
                batch.append(level.pop())
            else:
                break
        return batch

    def _may_share_batch(self, first: Call, other: Call, now: float) -> bool:
        """A batch fails or is fenced as a whole, so calls at risk must not join the others."""
        if first.goes_alone or other.goes_alone:
            return False
        if (first.exempt_until > now) != (other.exempt_until > now):
            return False
        keys = _keys([first, other])
        return len(keys) == 1 or not any(map(self._quarantine.is_failing, keys))

    def _next_level(self, now: float) -> PriorityLevel | None:
        levels = [
            level
            for level in self._levels
            if level.calls and (level.priority is not Priority.REFILL or now >= self._refill_at)
        ]
        if len(levels) <= 1:
            return levels[0] if levels else None
        # Probes try every priority: a server that refuses writes may still take renewals.
        if self.breaker.reachable:
            levels[1:] = [level for level in levels[1:] if level.is_overdue(now)]
        levels = least_loaded(levels, now)
        return levels[next(self._turns) % len(levels)]


def _keys(batch: Sequence[Call]) -> list[Key]:
    return list(dict.fromkeys(map(key_of, batch)))
