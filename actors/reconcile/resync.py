"""When the mirror lists its target, to repair drift and find orphans."""

from collections.abc import Callable

from actors.reconcile.timing import TimingSettings
from actors.runtime.dispatcher import NEVER
from adapters.core import backoff

_AFTER_A_CHANGE = 0.5
_FAILURES_TO_REPORT = 3


class ResyncSchedule:
    """When to list the target: at once, then every resync, and soon after it changes."""

    def __init__(self, timing: TimingSettings, listing_lag: float, now: float) -> None:
        self.failures = 0
        self.error: str | None = None  # The latest, once listings keep failing.
        self.in_flight = False
        self._timing = timing
        self._lag = listing_lag
        self._soon = now
        # What an earlier leader wrote last shows only once the lag has passed.
        self._after_lag = now + listing_lag + _AFTER_A_CHANGE if listing_lag else NEVER
        self._heartbeat_at = NEVER

    @property
    def due_at(self) -> float:
        return NEVER if self.in_flight else min(self._soon, self._after_lag, self._heartbeat_at)

    def begin(self, now: float, has_unleased: Callable[[], bool]) -> bool:
        """Whether to list now. For records without a lease, the listing is the heartbeat."""
        if now < self.due_at:
            return False
        self._heartbeat_at = now + self._timing.heartbeat_interval
        if now < min(self._soon, self._after_lag) and not has_unleased():
            return False
        self.in_flight = True
        self._soon = now + self._timing.resync_interval
        if now >= self._after_lag:
            self._after_lag = NEVER
        return True

    def finish(self, now: float, error: Exception | None) -> bool:
        """True for the one failure of a run that is worth a warning."""
        self.in_flight = False
        self.failures = self.failures + 1 if error else 0
        self.error = str(error) if self.failures >= _FAILURES_TO_REPORT else None
        if error:
            self.list_by(now + backoff.delay(self.failures, self._timing.retry_interval))
        return self.failures == _FAILURES_TO_REPORT

    def list_by(self, when: float) -> None:
        self._soon = min(self._soon, when)

    def target_changed(self, now: float) -> None:
        self._soon = min(self._soon, now + (0 if self.failures else _AFTER_A_CHANGE))
        if self._lag:
            self._after_lag = now + self._lag + _AFTER_A_CHANGE
