"""Finds which servers this replica can reach, by pinging each from a thread of its own.

The pings come from actors/app. The results go to the leader election (kube/election/handover.py),
which calls each server a route. `pace` is the Lease's duration, capped at 15 s.
"""

import logging
import math
import threading
import time
from collections.abc import Callable, Mapping
from functools import partial

from adapters.core.errors import describe
from adapters.core.threads import MonitoredThread

log = logging.getLogger(__name__)

Ping = Callable[[], None]  # Blocks, with a timeout. Raises if the server does not serve us.

# As shares of the pace. At 15 s they are 2 s and 5 s.
_PING_INTERVAL = 2 / 15
_UNREACHABLE_AFTER = 1 / 3


class PingStatus:
    """What the pings of one server have shown. Written by one thread, and read by any."""

    def __init__(self, pace: float) -> None:
        self.last_success_at = -math.inf  # When the latest ping that was answered had been sent.
        self._pace = pace
        self._unanswered_since = math.inf
        self._up_since = math.inf

    def sent(self, now: float) -> None:
        self._unanswered_since = min(self._unanswered_since, now)

    def answered(self, sent_at: float, now: float) -> None:
        self._up_since = now if self.is_down(now) else min(self._up_since, now)
        self.last_success_at, self._unanswered_since = sent_at, math.inf

    def failed(self) -> None:
        self._up_since = math.inf

    def is_down(self, now: float) -> bool:
        """A ping that hangs counts as failed before its timeout, which may be long."""
        return now - self._unanswered_since >= self._pace * _UNREACHABLE_AFTER

    def is_up(self, now: float) -> bool:
        return self.last_success_at > -math.inf and not self.is_down(now)

    def is_stable(self, now: float) -> bool:
        """Up for a whole `pace`. One that has just come back may soon answer the leader too."""
        return now - self._up_since >= self._pace and not self.is_down(now)


class Pinger:
    """Pings each server in the background, and keeps its PingStatus in `routes`."""

    def __init__(self, pings: Mapping[str, Ping], pace: float) -> None:
        self.routes = {name: PingStatus(pace) for name in pings}
        self._interval = pace * _PING_INTERVAL
        self._stopping = threading.Event()
        self._threads = [
            MonitoredThread(f"{name}-ping", partial(self._run, name, ping))
            for name, ping in pings.items()
        ]

    def start(self) -> None:
        for thread in self._threads:
            thread.start()

    def stop(self) -> None:
        self._stopping.set()

    def _run(self, name: str, ping: Ping) -> None:
        route = self.routes[name]
        while not self._stopping.is_set():
            route.sent(sent_at := time.monotonic())
            try:
                ping()
            except Exception as error:  # Whatever the cause, the server has not served us.
                route.failed()
                log.debug("ping failed", extra={"route": name, "error": describe(error)})
            else:
                route.answered(sent_at, time.monotonic())
            self._stopping.wait(self._interval)
