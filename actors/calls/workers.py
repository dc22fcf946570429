"""The threads that make one target's calls. A hung target blocks these and nothing else.

Calls and list requests enter from actors. call_queue.py orders the calls, and each result goes
back as a message to the actor that asked. A target whose verbs block gets a ThreadPerCall, and an
AsyncTarget a CallLoop.
"""

import abc
import functools
import queue
import threading
import time
from collections.abc import Callable, Sequence
from typing import Any

from actors.calls.call import Call, ListRequest, Priority, aperform, perform, take_listing
from actors.calls.call_queue import CallQueue
from actors.runtime.dispatcher import NEVER, Dispatcher
from actors.runtime.pooled import tell
from adapters.core.coroutines import Multiplexer
from adapters.core.interfaces import AsyncTarget, Target
from adapters.core.threads import MonitoredThread

# Against several busy workers the dispatcher gets too little of the GIL to read their answers, and
# a withdrawal would queue behind those. So while it is behind, they pause between calls.
_BEHIND = 100  # Messages.
_PAUSE = 0.05
_BUNDLE_TIME = 0.004
_MAX_SLEEP = 60.0


class Workers(abc.ABC):
    """One target's threads, as an implementation of `Calls`.

    Listings have a thread of their own, so a slow one delays no write.
    """

    def __init__(
        self, name: str, target: Target[Any], calls: CallQueue, callers: list[MonitoredThread]
    ) -> None:
        self._calls = calls
        self._lock = threading.Lock()
        self._stopping = False
        self._callers = callers
        self._listings: queue.SimpleQueue[ListRequest] = queue.SimpleQueue()
        self._lister = MonitoredThread(f"{name}-list", lambda: self._keep_listing(target))

    @property
    def outage(self) -> str | None:
        return self._calls.breaker.error

    @abc.abstractmethod
    def submit(self, call: Call) -> None: ...

    def cancel(self, call: Call) -> bool:
        with self._lock:
            return self._calls.cancel(call)

    def list_records(self, request: ListRequest) -> None:
        self._listings.put(request)

    def start(self) -> None:
        for thread in (self._lister, *self._callers):
            thread.start()

    def stop(self, deadline: float) -> bool:
        """False if a call is still in flight at the deadline."""
        self._stopping = True
        self._wake_all()
        for thread in self._callers:
            thread.join(max(0.0, deadline - time.monotonic()))
        return not self._calls.in_flight

    @abc.abstractmethod
    def _wake_all(self) -> None: ...

    def _keep_listing(self, target: Target[Any]) -> None:
        while True:
            request = self._listings.get()
            tell(request.reply_to, take_listing(target, request.expected, time.monotonic()))


class ThreadPerCall(Workers):
    """A fixed pool of threads, each of which blocks in one call."""

    def __init__(
        self, name: str, target: Target[Any], calls: CallQueue, backlog: Callable[[], int]
    ) -> None:
        names = [f"{name}-{number}" for number in range(calls.concurrency.limit)]
        callers = [MonitoredThread(each, self._keep_calling) for each in names]
        super().__init__(name, target, calls, callers)
        self._target = target
        self._backlog = backlog
        self._changed = threading.Condition(self._lock)

    def submit(self, call: Call) -> None:
        with self._changed:
            self._calls.submit(call)
            self._changed.notify()

    def _wake_all(self) -> None:
        with self._changed:
            self._changed.notify_all()

    def _keep_calling(self) -> None:
        while job := self._next_job():
            job()

    def _next_job(self) -> Callable[[], None] | None:
        with self._changed:
            while not self._stopping:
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
            answered = self._calls.finish([batch], time.monotonic())
            if was_holding_back or len(batch) > 1:  # More may be ready than this thread can take.
                self._changed.notify_all()
        for call in answered:
            tell(call.reply_to, call)
        if len(batch) == 1 and self._backlog() > _BEHIND:  # A batch fills the backlog by itself.
            time.sleep(_PAUSE)


class CallLoop(Workers):
    """One thread that keeps as many calls in flight as the concurrency limit allows."""

    def __init__(
        self,
        name: str,
        target: AsyncTarget[Any],
        calls: CallQueue,
        multiplexer: Multiplexer,
        dispatcher: Dispatcher,
    ) -> None:
        super().__init__(name, target, calls, [MonitoredThread(f"{name}-calls", self._run)])
        self._target = target
        self._multiplexer = multiplexer
        self._dispatcher = dispatcher
        self._busy = 0  # Batches and pings in flight.
        self._performed: list[Sequence[Call]] = []
        self._answered: list[Call] = []
        self._reported_at = 0.0
        self._wants_waking = False  # It has room for a call, and will not look by itself.

    def submit(self, call: Call) -> None:
        with self._lock:
            self._calls.submit(call)
            must_wake, self._wants_waking = self._wants_waking, False
        if must_wake and call.priority is Priority.RENEW:
            # After the other heartbeats that are due: each change of thread costs as much as one.
            self._dispatcher.post(self._wake_all, None)
        elif must_wake:
            self._wake_all()

    def _wake_all(self, _: None = None) -> None:
        self._multiplexer.wake()

    def _run(self) -> None:
        while True:
            batches, ready_at = self._finish_and_take(time.monotonic())
            for batch in batches:
                self._multiplexer.start(self._call(batch) if batch else self._ping())
            self._report(time.monotonic())
            if self._stopping and not self._busy:
                return self._multiplexer.close()
            longest = _BUNDLE_TIME if self._answered else _MAX_SLEEP
            # A call that is fenced has ended without a request.
            timeout = 0 if self._performed else min(ready_at - time.monotonic(), longest)
            self._multiplexer.poll(timeout)

    def _finish_and_take(self, now: float) -> tuple[list[list[Call]], float]:
        """The batches to start, where an empty one is a ping; and when to look again."""
        calls, batches = self._calls, list[list[Call]]()
        with self._lock:
            if self._performed:
                self._answered += calls.finish(self._performed, now)
                self._busy -= len(self._performed)
                self._performed.clear()
            room = 0 if self._stopping else calls.concurrency.limit - self._busy
            if room > 0 and calls.take_ping(now):
                batches.append([])
            batches += calls.take_many(now, room - len(batches))
            self._busy += len(batches)
            self._wants_waking = len(batches) < room
            return batches, calls.ready_at() if self._wants_waking else NEVER

    def _report(self, now: float) -> None:
        """In a burst the answers go in bundles, for the same reason as the wake-up does."""
        is_burst = self._busy and now < self._reported_at + _BUNDLE_TIME
        if not is_burst:
            self._reported_at = now
            for call in self._answered:
                tell(call.reply_to, call)
            self._answered.clear()

    async def _call(self, batch: Sequence[Call]) -> None:
        await aperform(self._target, batch)
        self._performed.append(batch)

    async def _ping(self) -> None:
        try:
            await self._target.aping()
            ok = True
        except Exception:  # The failed calls before it have already reported the cause.
            ok = False
        with self._lock:
            self._calls.finish_ping(time.monotonic(), ok=ok)
        self._busy -= 1
        self._multiplexer.wake()


def answers_ping(target: Target[Any]) -> bool:
    """Blocks, and never raises. The failed calls before it have already reported the cause."""
    try:
        target.ping()
    except Exception:
        return False
    return True
