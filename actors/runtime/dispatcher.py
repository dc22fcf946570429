"""Runs every actor's messages, and owns every timer."""

import contextlib
import heapq
import itertools
import queue
import time
from collections.abc import Callable
from typing import Any

NEVER = float("inf")

_MAX_SLEEP = 1.0

Handler = Callable[[Any], None]


class Dispatcher:
    """The one queue and the one thread that all mailboxes share.

    Actors never block, so under the GIL more threads would only take turns. With one, messages
    are handled in the order in which they were sent, even across actors; the tree relies on that.
    """

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self.clock = clock
        self.last_turn = clock()
        self._messages: queue.SimpleQueue[tuple[Handler, Any]] = queue.SimpleQueue()
        self._timers: list[tuple[float, int, Handler, Any]] = []
        self._sequence = itertools.count()
        self._running = True

    def post(self, handler: Handler, message: Any) -> None:
        """Safe on any thread, and in a signal handler."""
        self._messages.put((handler, message))

    def post_at(self, when: float, handler: Handler, message: Any) -> None:
        """Only for the dispatcher's own thread."""
        heapq.heappush(self._timers, (when, next(self._sequence), handler, message))

    def backlog(self) -> int:
        """Messages that wait. Safe on any thread."""
        return self._messages.qsize()

    @property
    def next_timer(self) -> float:
        return self._timers[0][0] if self._timers else NEVER

    def turn(self, patience: float = 0.0) -> bool:
        """Handle one message. False if none came within `patience` or before the next timer."""
        now = self.last_turn = self.clock()
        while self._timers and self._timers[0][0] <= now:
            self._messages.put(heapq.heappop(self._timers)[2:])
        with contextlib.suppress(queue.Empty):
            handler, message = self._messages.get(timeout=min(patience, self.next_timer - now))
            handler(message)
            return True
        return False

    def run(self) -> None:
        while self._running:
            self.turn(_MAX_SLEEP)

    def halt(self) -> None:
        self._running = False
