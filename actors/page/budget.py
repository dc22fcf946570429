"""Keeps the page's thread from taking the interpreter lock away from the actors."""

import contextlib
import time
from collections.abc import Callable, Iterator

SHARE = 0.1  # Of one core, over time.
BURST = 2.0  # Seconds of CPU that may be used at once, so that one reader never waits.


class CpuBudget:
    """A token bucket of one thread's CPU time. Work that finds it overdrawn sleeps first."""

    def __init__(
        self,
        clock: Callable[[], float] = time.monotonic,
        cpu_clock: Callable[[], float] = time.thread_time,
        sleep: Callable[[float], None] = time.sleep,
    ) -> None:
        self._clock, self._cpu_clock, self._sleep = clock, cpu_clock, sleep
        self._balance, self._credited_at = BURST, clock()

    @contextlib.contextmanager
    def spending(self) -> Iterator[None]:
        now = self._clock()
        self._balance = min(BURST, self._balance + SHARE * (now - self._credited_at))
        self._credited_at = now
        if self._balance < 0:
            self._sleep(-self._balance / SHARE)
        began = self._cpu_clock()
        try:
            yield
        finally:
            self._balance -= self._cpu_clock() - began
