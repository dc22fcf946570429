"""Doubt about a mass removal that nobody announced."""

import logging
import threading

log = logging.getLogger(__name__)

HOLD_SECONDS = 300.0
_SMALLEST_DOUBTED_SOURCE = 20


def is_mass_removal(removed: int, total: int) -> bool:
    return total >= _SMALLEST_DOUBTED_SOURCE and 2 * removed > total


class Hold:
    """The clock and the count of one source's held removals. Safe on any thread.

    Its owner keeps what is held, calls `keep` while there is any, and `end` once `is_over`.
    """

    def __init__(self, source: str, duration: float = HOLD_SECONDS) -> None:
        self.source = source
        self.duration = duration
        self.count = 0
        self.ends_at: float | None = None
        self._released = False
        self._lock = threading.Lock()

    def keep(self, count: int, now: float) -> None:
        """Start the hold, or update its count. Zero ends it."""
        if not count:
            self.end()
            return
        with self._lock:
            self.count = count
            if self.ends_at is not None:
                return
            self.ends_at = now + self.duration
        log.warning(
            "mass removal held",
            extra={
                "source": self.source,
                "held": count,
                "seconds": self.duration,
                "mend": "if the removal is right, send SIGUSR2 to release it now",
            },
        )

    def is_over(self, now: float) -> bool:
        with self._lock:
            return self.ends_at is not None and (self._released or now >= self.ends_at)

    def release(self) -> None:
        """An operator vouches for what is held now, but not for any later removal."""
        with self._lock:
            self._released = self.ends_at is not None

    def end(self) -> None:
        with self._lock:
            was_held = self.ends_at is not None
            self.count, self.ends_at, self._released = 0, None, False
        if was_held:
            log.info("hold ended", extra={"source": self.source})
