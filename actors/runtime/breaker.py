"""Turns a target's outage into a few probes and two log lines."""

import logging

from adapters import backoff

log = logging.getLogger(__name__)

_FAILURES_TO_OPEN = 5


class Breaker:
    def __init__(self, flow: str, longest_wait: float) -> None:
        self.error: str | None = None  # Set while it is open.
        self.probe_at = 0.0
        self._flow = flow
        self._longest_wait = longest_wait
        self._failures = 0
        self._probes = 0

    @property
    def is_open(self) -> bool:
        return self.error is not None

    def answered(self) -> None:
        if self.is_open:
            log.info("target recovered", extra={"flow": self._flow})
        self.error, self._failures, self._probes = None, 0, 0

    def failed(self, error: str, now: float, *, first_try: bool) -> None:
        """Only first tries open it, or one record that the server chokes on would stop the rest."""
        self._failures += first_try
        if self._failures < _FAILURES_TO_OPEN:
            return
        if not self.is_open:
            log.warning("target unavailable", extra={"flow": self._flow, "error": error})
        elif now < self.probe_at:
            return  # It was in flight when the breaker opened.
        self.error = error
        self._probes += 1
        self.probe_at = now + backoff.delay(self._probes, self._longest_wait)
