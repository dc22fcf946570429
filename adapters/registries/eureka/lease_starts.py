"""When a former process last renewed each of our records, so that the oldest lease goes first."""

import math
import time


class LeaseStarts:
    """The renewal times from the listing that a new leader adopts.

    Eureka's cached listing may be older than the last renewals. Then the order is no better than
    any other.
    """

    def __init__(self, heartbeat: float) -> None:
        self._heartbeat = heartbeat
        self._renewed_at = -math.inf
        self._stamps: dict[int, int] = {}
        self._offset = 0.0

    @property
    def is_wanted(self) -> bool:
        """Not while this process sends the heartbeats."""
        return time.monotonic() > self._renewed_at + self._heartbeat

    def note_renewal(self) -> None:
        self._renewed_at = time.monotonic()

    def replace(self, stamps: dict[int, int]) -> None:
        """Takes each `lastRenewalTimestamp` by the hash of its id. The latest counts as now."""
        self._offset = time.monotonic() - max(stamps.values(), default=0) / 1000
        self._stamps = stamps

    def take(self, key: str) -> float:
        return self._offset + self._stamps.pop(hash(key), -math.inf) / 1000
