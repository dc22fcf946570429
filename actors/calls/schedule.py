"""When an instance's next write and next heartbeat are due."""

import math
import zlib
from dataclasses import dataclass

from actors.runtime.dispatcher import NEVER
from adapters.core import backoff

# Heartbeats fall on this many moments of each interval: an even load, but few wake-ups.
_SLOTS = 64


def next_heartbeat(record_id: str, now: float, interval: float) -> float:
    """The record's own slot, at most one interval from now."""
    phase = zlib.crc32(record_id.encode(errors="replace")) % _SLOTS / _SLOTS
    return (math.floor(now / interval - phase + 1e-6) + 1 + phase) * interval


@dataclass(slots=True)
class Schedule:
    """When a call is next due, and how often it has failed in a row."""

    due_at: float = NEVER
    failures: int = 0

    def start_at(self, when: float) -> None:
        self.due_at, self.failures = when, 0

    def cancel(self) -> None:
        self.start_at(NEVER)

    def skip_ahead(self, seconds: float, now: float) -> None:
        """Makes it due no sooner than that, and keeps the calls of many records spread out."""
        if self.due_at < now + seconds:
            self.due_at += seconds

    def back_off(self, now: float, max_delay: float) -> None:
        self.failures += 1
        self.due_at = now + backoff.delay(self.failures, max_delay)
