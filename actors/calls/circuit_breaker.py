"""Detects a target's outage, during which only a few probes are sent.

call_queue.py reports the results of calls and pings, and reads back when it may send the next.
Failed calls alone prove no outage, since the target may be refusing one object, so they only
trigger a ping. quarantine.py handles an object that fails alone.
"""

import logging

from actors.runtime.dispatcher import NEVER
from adapters.core import backoff
from adapters.core.error_log import ErrorLog
from adapters.core.model import ObjectRef

log = logging.getLogger(__name__)

_FAILURES_TO_PING = 5
_MIN_PING_INTERVAL = 1.0
# A target may answer pings and nothing else. This many failing objects mean an outage.
_SOURCES_TO_OPEN = 20


class CircuitBreaker:
    """A circuit breaker that opens when a ping fails, or many objects fail in a row."""

    def __init__(self, flow: str, max_wait: float) -> None:
        self.flow = flow
        self.max_wait = max_wait
        self.reachable = True  # False after a failed ping. Then only probes are sent.
        self.probe_at = 0.0
        self._error_log = ErrorLog(log, "target unavailable", "target recovered", flow=flow)
        self._last_error = ""
        self._failures = 0  # Since the last answer or ping.
        self._failing: set[ObjectRef] = set()  # Since the last answer.
        self._probes = 0
        self._answered_at = self._pinged_at = -NEVER

    @property
    def error(self) -> str | None:
        """The latest error, while the breaker is open."""
        return self._error_log.error

    @property
    def is_open(self) -> bool:
        return self._error_log.error is not None

    def ping_at(self, *, idle: bool) -> float:
        """In an outage pings and calls alternate, since the target may refuse only one kind."""
        if not self.reachable:
            return self.probe_at if self._failures or idle else NEVER
        if self._failures < _FAILURES_TO_PING:
            return NEVER
        return self._pinged_at + (self.max_wait if self.is_open else _MIN_PING_INTERVAL)

    def answered(self, now: float) -> None:
        self.reachable, self._failures, self._answered_at = True, 0, now
        self._failing.clear()
        self._close()

    def failed(self, error: str, source: ObjectRef, now: float) -> None:
        self._last_error = error
        self._failures += 1
        if len(self._failing) < _SOURCES_TO_OPEN:
            self._failing.add(source)
        if self.is_open or len(self._failing) >= _SOURCES_TO_OPEN:
            self._open(now)

    def pinged(self, *, ok: bool, started_at: float, now: float) -> None:
        self._failures, self._pinged_at = 0, now
        if not ok:
            if self._answered_at <= started_at:
                self.reachable = False
                self._open(now)
            return
        if not self.reachable:
            self.reachable, self.probe_at = True, now
        if len(self._failing) < _SOURCES_TO_OPEN:
            self._close()

    def _open(self, now: float) -> None:
        if self.is_open and now < self.probe_at:
            return  # The call that failed was not a probe, so the backoff does not grow.
        self._error_log.failed(self._last_error, kind="outage")
        self._probes += 1
        self.probe_at = now + backoff.delay(self._probes, self.max_wait)

    def _close(self) -> None:
        self._error_log.succeeded()
        self._probes = 0
