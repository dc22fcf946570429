"""Lets a long computation in the daemon keep out of the actors' way.

A thread that wants the interpreter lock waits a whole switch interval for one that computes, and a
withdrawal wants it dozens of times. So the computation puts the lock down long before that.
"""

import contextlib
import time
from collections.abc import Callable, Iterable, Iterator
from contextvars import ContextVar
from typing import TypeVar

T = TypeVar("T")

_STRIDE = 0.0002
_PAUSE = 0.0002  # Long enough for a waiting thread to wake up.
_MAX_SLOWDOWN = 4  # In a busy process the pauses last longer, and the work must still get done.


class Pacer:
    """Pauses the thread after each short stride of work."""

    def __init__(
        self,
        clock: Callable[[], float] = time.perf_counter,
        sleep: Callable[[float], None] = time.sleep,
    ) -> None:
        self._clock, self._sleep = clock, sleep
        self._pause_at = 0.0

    @contextlib.contextmanager
    def pacing(self) -> Iterator[None]:
        """Within it, `paced` loops on this thread pause."""
        token = _pacer.set(self)
        self._pause_at = self._clock() + _STRIDE
        try:
            yield
        finally:
            _pacer.reset(token)

    def each_of(self, items: Iterable[T]) -> Iterator[T]:
        for item in items:
            if (began := self._clock()) >= self._pause_at:
                self._sleep(_PAUSE)
                now = self._clock()
                self._pause_at = now + max(_STRIDE, (now - began) / _MAX_SLOWDOWN)
            yield item


_pacer: ContextVar[Pacer | None] = ContextVar("pacer", default=None)


def paced(items: Iterable[T]) -> Iterable[T]:
    """For a loop that grows with the cluster. A command has no Pacer, and so never pauses."""
    pacer = _pacer.get()
    return pacer.each_of(items) if pacer else items
