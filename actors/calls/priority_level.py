"""The order of calls: within one priority, and between priorities that compete for workers."""

import heapq
import itertools
from collections.abc import Sequence

from actors.calls.call import Call, Priority

_MAX_STALE_ENTRIES = 1000
# A call that has waited this long shares the workers with more urgent ones.
_MAX_PRIORITY_WAIT = 1.0
_LATE_RENEWALS_SHARE = 3  # Against 1 for each kind of write, so that new Pods still get in.


class PriorityLevel:
    """The calls of one priority. The oldest lease goes first, or the first write to come."""

    def __init__(self, priority: Priority) -> None:
        self.priority = priority
        self.busy = 0  # Its batches in flight.
        self.calls: dict[str, Call] = {}  # By record id.
        self._heap: list[tuple[float, int, Call]] = []  # Also those that were discarded.
        self._arrivals = itertools.count()

    def add(self, call: Call) -> None:
        self.calls[call.record.id] = call
        heapq.heappush(self._heap, (call.renewed_at, next(self._arrivals), call))

    def discard(self, call: Call) -> None:
        calls = self.calls
        calls.pop(call.record.id, None)
        if not calls:
            self._heap.clear()
        elif len(self._heap) > 2 * len(calls) + _MAX_STALE_ENTRIES:
            self._heap = sorted(e for e in self._heap if calls.get(e[2].record.id) is e[2])

    def first(self) -> Call:
        while self.calls.get((call := self._heap[0][2]).record.id) is not call:
            heapq.heappop(self._heap)
        return call

    def pop(self) -> Call:
        call = self.first()
        heapq.heappop(self._heap)
        del self.calls[call.record.id]
        return call

    def pop_many(self, count: int) -> list[Call]:
        return [self.pop() for _ in range(min(count, len(self.calls)))]

    def is_overdue(self, now: float) -> bool:
        return now >= self.first().due + _MAX_PRIORITY_WAIT

    def load(self, now: float) -> float:
        if self.priority is Priority.RENEW:
            oldest = self.first()
            if now >= oldest.renewed_at + 1.25 * oldest.interval:
                return self.busy / _LATE_RENEWALS_SHARE
        return self.busy


def least_loaded(levels: Sequence[PriorityLevel], now: float) -> list[PriorityLevel]:
    """With plain round robin, slow writes would soon occupy every worker and delay renewals."""
    loads = [level.load(now) for level in levels]
    return [level for level, load in zip(levels, loads, strict=True) if load == min(loads)]
