"""Runs every actor's messages, and owns every timer."""

import heapq
import queue
import time
from collections import deque
from collections.abc import Callable
from typing import Any

NEVER = float("inf")

_MAX_SLEEP = 1.0
_TIMERS_PER_TURN = 128  # A withdrawal does not wait for thousands of heartbeats.

Handler = Callable[[Any], None]


class Dispatcher:
    """The one queue and the one thread that all mailboxes share.

    Actors never block, so under the GIL more threads would only take turns. With one, messages
    are handled in the order in which they were sent, even across actors; the tree relies on that.
    """

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self.clock = clock
        self.started_at = self.last_turn = clock()
        self._messages: queue.SimpleQueue[tuple[Handler, Any]] = queue.SimpleQueue()
        # Heartbeats share a few hundred moments, so the heap stays small.
        self._times: list[float] = []
        self._timers: dict[float, list[tuple[Handler, Any]]] = {}
        self._due: deque[tuple[Handler, Any]] = deque()
        self._running = True

    def post(self, handler: Handler, message: Any) -> None:
        """Safe on any thread, and in a signal handler."""
        self._messages.put((handler, message))

    def post_at(self, when: float, handler: Handler, message: Any) -> None:
        """Only for the dispatcher's own thread."""
        if (timers := self._timers.get(when)) is None:
            timers = self._timers[when] = []
            heapq.heappush(self._times, when)
        timers.append((handler, message))

    def backlog(self) -> int:
        """Messages that wait. Safe on any thread."""
        return self._messages.qsize()

    @property
    def next_timer(self) -> float:
        return self._times[0] if self._times else NEVER

    def turn(self, patience: float = 0.0) -> bool:
        """Handle one message. False if none came within `patience` or before the next timer."""
        now = self.last_turn = self.clock()
        times = self._times
        while times and times[0] <= now:
            if not self._due:
                self.post(self._fire_timers, None)
            self._due += self._timers.pop(heapq.heappop(times))
        if times and times[0] - now < patience:
            patience = times[0] - now
        try:
            handler, message = self._messages.get(True, patience)
        except queue.Empty:
            return False
        handler(message)
        return True

    def run(self) -> None:
        while self._running:
            self.turn(_MAX_SLEEP)

    def halt(self) -> None:
        self._running = False

    def _fire_timers(self, _: None) -> None:
        for _number in range(min(len(self._due), _TIMERS_PER_TURN)):
            handler, message = self._due.popleft()
            handler(message)
        if self._due:
            self.post(self._fire_timers, None)
