"""A rate-limited work queue with retries, like client-go's, for work outside the actor tree.

Keys enter through `add`, which never blocks. Each leaves as a call of the handler on a worker
thread, and comes back after a growing delay until the handler succeeds. The owner keeps what a key
stands for, so the handler always acts on the latest state.
"""

import math
import threading
import time
from collections.abc import Callable, Hashable
from functools import partial
from typing import Generic, NamedTuple, TypeVar

from adapters.core import backoff
from adapters.core.threads import MonitoredThread

KeyT = TypeVar("KeyT", bound=Hashable)


class RateLimit(NamedTuple):
    """A token bucket over all attempts of one queue."""

    per_second: float
    burst: int


class RetryQueue(Generic[KeyT]):
    """Calls `handle` for each key until it returns True. Safe on any thread.

    A key is queued once, and has at most one attempt running. First attempts go before retries,
    and a key that waits for its retry holds no thread. `handle` may block, but an exception from
    it is a bug, and fails the liveness probe.

    `workers` bounds the attempts that run at once. With `retry_workers`, retries have that bound
    of their own, so retries that hang cannot delay new keys. With `shared_backoff`, a failure
    delays every key, which suits work that fails only when its one server is down.
    """

    def __init__(
        self,
        name: str,
        handle: Callable[[KeyT], bool],
        *,
        max_delay: float,
        workers: int = 1,
        retry_workers: int | None = None,
        rate_limit: RateLimit | None = None,
        shared_backoff: bool = False,
    ) -> None:
        self._name = name
        self._handle = handle
        self._max_delay = max_delay
        self._workers = workers
        self._retry_workers = retry_workers
        self._rate_limit = rate_limit
        self._shared_backoff = shared_backoff
        self._changed = threading.Condition()
        self._new: dict[KeyT, None] = {}  # Waiting for a first attempt, oldest first.
        self._retry_at: dict[KeyT, float] = {}
        self._failures: dict[KeyT, int] = {}  # Has every key that is not done or forgotten.
        self._running: dict[KeyT, bool] = {}  # True for a retry.
        self._failures_in_a_row = 0
        self._backoff_until = self._next_token_at = -math.inf
        self._started = self._stopped = False

    def add(self, key: KeyT) -> None:
        """Queues a first attempt, which follows any attempt that is running for this key."""
        with self._changed:
            self._retry_at.pop(key, None)
            self._new[key], self._failures[key] = None, 0
            self._changed.notify()

    def forget(self, key: KeyT) -> None:
        """Drops the key. An attempt that is running goes on, but is not retried."""
        with self._changed:
            self._new.pop(key, None)
            self._retry_at.pop(key, None)
            self._failures.pop(key, None)

    def failures(self, key: KeyT) -> int:
        """How many attempts have failed since the key was added. 0 once one has succeeded."""
        return self._failures.get(key, 0)

    def start(self) -> None:
        """Calls `dispatch` on a thread of its own, until `stop`. A second call does nothing."""
        with self._changed:
            was_started, self._started = self._started, True
        if not was_started:
            MonitoredThread(self._name, self._keep_dispatching).start()

    def stop(self) -> None:
        """Starts no more attempts, and does not wait for those that are running."""
        with self._changed:
            self._stopped = True
            self._changed.notify()

    def dispatch(self, timeout: float = threading.TIMEOUT_MAX) -> None:
        """Starts the attempts that are due. If there are none, waits until there may be some.

        An owner that must sometimes pause the work calls this in a loop, instead of `start`.
        """
        with self._changed:
            if self._stopped:
                return
            key, at = self._next()
            while key is not None and at <= (now := time.monotonic()):
                # Started before it is taken, so the key stays queued if no thread can be made.
                MonitoredThread(self._name, partial(self._attempt, key)).start()
                self._take(key, now)
                timeout = 0
                key, at = self._next()
            self._changed.wait(min(timeout, at - time.monotonic()))

    def _keep_dispatching(self) -> None:
        while not self._stopped:
            self.dispatch()

    def _next(self) -> tuple[KeyT | None, float]:
        """The key whose turn is next, and when it may start. None if no worker is free for one."""
        earliest = max(self._backoff_until, self._next_token_at)
        if self._has_free_worker(for_retry=False):
            for key in self._new:
                if key not in self._running:
                    return key, earliest
        if self._retry_at and self._has_free_worker(for_retry=True):
            key = min(self._retry_at, key=self._retry_at.__getitem__)
            return key, max(earliest, self._retry_at[key])
        return None, math.inf

    def _has_free_worker(self, *, for_retry: bool) -> bool:
        if self._retry_workers is None:
            return len(self._running) < self._workers
        busy = sum(is_retry == for_retry for is_retry in self._running.values())
        return busy < (self._retry_workers if for_retry else self._workers)

    def _take(self, key: KeyT, now: float) -> None:
        self._new.pop(key, None)
        self._running[key] = self._retry_at.pop(key, None) is not None
        if limit := self._rate_limit:
            oldest_token_at = now - (limit.burst - 1) / limit.per_second
            self._next_token_at = max(self._next_token_at, oldest_token_at) + 1 / limit.per_second

    def _attempt(self, key: KeyT) -> None:
        is_done = False
        try:
            is_done = self._handle(key)
        finally:
            with self._changed:
                self._finish(key, time.monotonic(), is_done=is_done)
                self._changed.notify()

    def _finish(self, key: KeyT, now: float, *, is_done: bool) -> None:
        del self._running[key]
        self._failures_in_a_row = 0 if is_done else self._failures_in_a_row + 1
        if self._shared_backoff and not is_done:
            self._backoff_until = now + backoff.delay(self._failures_in_a_row, self._max_delay)
        if key in self._new or key not in self._failures:
            return  # It was added again, or forgotten, during the attempt.
        if is_done:
            del self._failures[key]
        else:
            self._failures[key] += 1
            self._retry_at[key] = now + backoff.delay(self._failures[key], self._max_delay)
