"""When an instance's next write and next heartbeat are due."""

import math
import zlib
from dataclasses import dataclass

from actors.runtime.dispatcher import NEVER
from adapters.core import backoff

# Heartbeats fall on this many moments of each interval: an even load, but few wake-ups.
_SLOTS = 32


def next_heartbeat(key: str, now: float, interval: float, origin: float, is_first: bool) -> float:
    """The record's own slot, at most one interval from now.

    Slots count from `origin`, or the processes on one machine would all call at the same moments.
    The first waits at least half an interval: calls are better spent on records without a lease.
    """
    phase = zlib.crc32(key.encode("utf-8", "replace")) % _SLOTS / _SLOTS
    slot = origin + (math.floor((now - origin) / interval - phase + 1e-6) + 1 + phase) * interval
    return slot + interval / 2 if is_first and slot < now + interval / 2 else slot


@dataclass(slots=True)
class Schedule:
    """When a call is next due, and how often it has failed in a row."""

    due_at: float = NEVER
    failures: int = 0

    def start_at(self, when: float) -> None:
        self.due_at, self.failures = when, 0

    def cancel(self) -> None:
        self.start_at(NEVER)

    def back_off(self, now: float, max_delay: float) -> None:
        self.failures += 1
        self.due_at = now + backoff.delay(self.failures, max_delay)
