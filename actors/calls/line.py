"""The calls of one priority, in the order in which they are sent."""

import heapq
import itertools
from collections.abc import Iterator

from actors.calls.call import Call

_MAX_STALE_ENTRIES = 1000


class Line:
    """The oldest lease goes first, and among writes the first to come."""

    def __init__(self) -> None:
        self.busy = 0  # Its batches in flight.
        self.calls: dict[str, Call] = {}  # By record id.
        self._heap: list[tuple[float, int, Call]] = []  # Also those that were discarded.
        self._arrivals = itertools.count()

    def __iter__(self) -> Iterator[Call]:
        return iter(self.calls.values())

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
