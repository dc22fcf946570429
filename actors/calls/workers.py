"""The threads that make one target's calls. A hung target blocks these and nothing else.

Calls and list requests enter from actors. call_queue.py orders the calls, and each result goes
back as a message to the actor that asked.
"""

import functools
import itertools
import queue
import threading
import time
from collections.abc import Callable, Sequence
from typing import Any

from actors.calls.call import Call, ListRequest, perform, take_listing
from actors.calls.call_queue import CallQueue
from actors.runtime.dispatcher import NEVER
from actors.runtime.pooled import tell
from adapters.core.interfaces import Target
from adapters.core.threads import MonitoredThread

# Against several busy workers the dispatcher gets too little of the GIL to read their answers, and
# a withdrawal would queue behind those. So while it is behind, they pause between calls.
_BEHIND = 100  # Messages.
_PAUSE = 0.05


class Workers:
    """One target's worker threads, as an implementation of `Calls`.

    There are as many as the concurrency limit. Listings have a thread of their own, so a slow one
    delays no write.
    """

    def __init__(
        self, name: str, target: Target[Any], calls: CallQueue, backlog: Callable[[], int]
    ) -> None:
        self._name = name
        self._backlog = backlog
        self._target = target
        self._calls = calls
        self._changed = threading.Condition(threading.Lock())
        self._stopping = False
        self._listings: queue.SimpleQueue[ListRequest] = queue.SimpleQueue()
        self._callers: set[MonitoredThread] = set()
        self._numbers = itertools.count()
        self._lister = MonitoredThread(f"{name}-list", self._keep_listing)

    @property
    def outage(self) -> str | None:
        return self._calls.breaker.error

    def submit(self, call: Call) -> None:
        with self._changed:
            self._calls.submit(call)
            self._changed.notify()

    def cancel(self, call: Call) -> bool:
        with self._changed:
            return self._calls.cancel(call)

    def list_records(self, request: ListRequest) -> None:
        self._listings.put(request)

    def start(self) -> None:
        self._lister.start()
        with self._changed:
            self._add_callers()

    def stop(self, deadline: float) -> bool:
        """False if a call is still in flight at the deadline."""
        with self._changed:
            self._stopping = True
            self._changed.notify_all()
            callers = list(self._callers)
        for thread in callers:
            thread.join(max(0.0, deadline - time.monotonic()))
        return not self._calls.in_flight

    def _add_callers(self) -> None:
        while len(self._callers) < self._calls.concurrency.limit and not self._stopping:
            thread = MonitoredThread(f"{self._name}-{next(self._numbers)}", self._keep_calling)
            self._callers.add(thread)
            thread.start()

    def _keep_calling(self) -> None:
        while job := self._next_job():
            job()

    def _next_job(self) -> Callable[[], None] | None:
        with self._changed:
            while not self._stopping:
                if len(self._callers) > self._calls.concurrency.limit:
                    self._callers -= {threading.current_thread()}
                    self._changed.notify()  # Another must take what this one was woken for.
                    break
                now = time.monotonic()
                if self._calls.take_ping(now):
                    self._changed.notify()  # This thread may have been woken for a call.
                    return self._ping
                if batch := self._calls.take(now):
                    if self._calls.is_holding_back:  # Another thread must wait for the next probe.
                        self._changed.notify()
                    return functools.partial(self._call, batch)
                ready_at = self._calls.ready_at()
                self._changed.wait(None if ready_at == NEVER else ready_at - now)
            return None

    def _ping(self) -> None:
        ok = answers_ping(self._target)
        with self._changed:
            self._calls.finish_ping(time.monotonic(), ok=ok)
            self._changed.notify_all()

    def _call(self, batch: Sequence[Call]) -> None:
        perform(self._target, batch)
        with self._changed:
            was_holding_back = self._calls.is_holding_back
            self._calls.finish(batch, time.monotonic())
            self._add_callers()
            if was_holding_back or len(batch) > 1:  # More may be ready than this thread can take.
                self._changed.notify_all()
        for call in batch:
            tell(call.reply_to, call)
        if len(batch) == 1 and self._backlog() > _BEHIND:  # A batch fills the backlog by itself.
            time.sleep(_PAUSE)

    def _keep_listing(self) -> None:
        while True:
            request = self._listings.get()
            tell(request.reply_to, take_listing(self._target, request.expected, time.monotonic()))


def answers_ping(target: Target[Any]) -> bool:
    """Blocks, and never raises. The failed calls before it have already reported the cause."""
    try:
        target.ping()
    except Exception:
        return False
    return True
