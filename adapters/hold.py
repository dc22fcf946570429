"""Doubt about a mass removal that nobody announced."""

import logging

log = logging.getLogger(__name__)

HOLD_SECONDS = 300.0
_SMALLEST_DOUBTED_SOURCE = 20


def is_mass_removal(removed: int, total: int) -> bool:
    return total >= _SMALLEST_DOUBTED_SOURCE and 2 * removed > total


class Hold:
    """The count of one source's held removals, and an operator's word on them.

    Its owner keeps what is held, each part for `duration` or until `take_release`, and reports the
    total with `keep`. Other threads only read it.
    """

    def __init__(self, source: str, duration: float = HOLD_SECONDS) -> None:
        self.source = source
        self.duration = duration
        self.count = 0
        self._released = False

    def keep(self, count: int) -> None:
        """Start the hold, or update its count. Zero ends it."""
        if count and not self.count:
            log.warning(
                "mass removal held",
                extra={
                    "source": self.source,
                    "held": count,
                    "seconds": self.duration,
                    "mend": "if the removal is right, send SIGUSR2 to release it now",
                },
            )
        elif self.count and not count:
            self._released = False
            log.info("hold ended", extra={"source": self.source})
        self.count = count

    def release(self) -> None:
        """An operator vouches for what is held now, but not for any later removal."""
        self._released = self.count > 0

    def take_release(self) -> bool:
        released, self._released = self._released, False
        return released
