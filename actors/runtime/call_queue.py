"""Decides which calls a target gets next. It has no threads and no clock of its own."""

import itertools
from collections import OrderedDict
from collections.abc import Sequence

from actors.runtime.breaker import Breaker
from actors.runtime.calls import Call, Lane, outcome
from actors.runtime.dispatcher import NEVER
from actors.stats import FlowStats

# A call that has waited this long shares the workers with more urgent ones.
_PATIENCE = 1.0
_REFILL_BURST_SECONDS = 0.1


class CallQueue:
    """Holds at most one call for each record id, and lets out one at a time for each."""

    def __init__(
        self, breaker: Breaker, stats: FlowStats, *, batch_size: int, refill_rate: float
    ) -> None:
        self.breaker = breaker
        self.in_flight: set[str] = set()
        self._stats = stats
        self._batch_size = batch_size
        self._refill_rate = refill_rate
        self._refill_at = 0.0
        self._queued: dict[str, Call] = {}
        self._lanes: dict[Lane, OrderedDict[str, Call]] = {lane: OrderedDict() for lane in Lane}
        self._busy_workers = dict.fromkeys(Lane, 0)
        self._turns = itertools.count()

    def submit(self, call: Call) -> None:
        record_id = call.record.id
        if replaced := self._queued.get(record_id):
            self._lanes[replaced.lane].pop(record_id, None)
        self._queued[record_id] = call
        if record_id not in self.in_flight:
            self._lanes[call.lane][record_id] = call
        self._stats.queued_calls = len(self._queued)

    def cancel(self, call: Call) -> bool:
        if self._queued.get(call.record.id) is not call:
            return False
        del self._queued[call.record.id]
        self._lanes[call.lane].pop(call.record.id, None)
        self._stats.queued_calls = len(self._queued)
        return True

    def ready_at(self) -> float:
        """When `take` will next give something, if nothing is submitted or finished first."""
        waiting = [lane for lane, calls in self._lanes.items() if calls]
        if not waiting or (self.breaker.is_open and self.in_flight):
            return NEVER
        paced = self._refill_at if waiting == [Lane.REFILL] else 0.0
        return max(paced, self.breaker.probe_at) if self.breaker.is_open else paced

    def take(self, now: float) -> list[Call]:
        """Calls of one lane, to be performed together and then given to `finish`."""
        if self.breaker.is_open and (self.in_flight or now < self.breaker.probe_at):
            return []
        lane = self._next_lane(now)
        if lane is None:
            return []
        calls = self._lanes[lane]
        size = 1 if lane is Lane.RENEW or self.breaker.is_open else self._batch_size
        batch = [calls.popitem(last=False)[1] for _ in range(min(size, len(calls)))]
        for call in batch:
            del self._queued[call.record.id]
            self.in_flight.add(call.record.id)
        self._busy_workers[lane] += 1
        if lane is Lane.REFILL:
            start = max(self._refill_at, now - _REFILL_BURST_SECONDS)
            self._refill_at = start + len(batch) / self._refill_rate
        elif lane is Lane.RENEW:
            self._stats.heartbeat_lateness.observe(now - batch[0].due)
        self._stats.queued_calls = len(self._queued)
        return batch

    def finish(self, batch: Sequence[Call], now: float) -> None:
        self._busy_workers[batch[0].lane] -= 1
        outcomes = [outcome(call.error) for call in batch]
        if set(outcomes) == {"unavailable"}:
            self.breaker.failed(str(batch[0].error), now, first_try=batch[0].first_try)
        elif "fenced" not in outcomes:
            self.breaker.answered()
        for call, result in zip(batch, outcomes, strict=True):
            call.in_outage = self.breaker.is_open
            self._stats.calls[call.lane.verb, result] += 1
            self.in_flight.remove(call.record.id)
            if successor := self._queued.get(call.record.id):
                self._lanes[successor.lane][call.record.id] = successor

    def _next_lane(self, now: float) -> Lane | None:
        lanes = [
            lane
            for lane, calls in self._lanes.items()
            if calls and (lane is not Lane.REFILL or now >= self._refill_at)
        ]
        if len(lanes) <= 1:
            return lanes[0] if lanes else None
        # Probes try every lane: a server that refuses writes may still take renewals.
        if not self.breaker.is_open:
            lanes[1:] = [lane for lane in lanes[1:] if self._has_waited(lane, now)]
        # Workers are shared, not turns, or slow writes would set the pace of renewals.
        fewest = min(self._busy_workers[lane] for lane in lanes)
        lanes = [lane for lane in lanes if self._busy_workers[lane] == fewest]
        return lanes[next(self._turns) % len(lanes)]

    def _has_waited(self, lane: Lane, now: float) -> bool:
        return now - next(iter(self._lanes[lane].values())).due >= _PATIENCE
