"""Makes sure that one Eureka node gets what was written to another.

Peers forward writes to one another, but drop them in a partition, and the nodes of a URL list may
not be peers at all. So EurekaRegistry reports each successful call here, and a background thread
repeats on this node the calls that did not arrive. No caller waits for that thread.

| Call to another node | On this node |
|---|---|
| A registration | The record is read, and written if it differs |
| A cancel | Repeated |
| A renewal | Repeated until renewals are seen to arrive; the record is restored if it is missing |
| A renewal of the canary record | Delayed, to test whether the peer forwards it |

Renewals that do arrive are not repeated: Eureka's self-preservation would count both.
"""

import contextlib
import enum
import logging
import threading
import time
from collections import OrderedDict
from collections.abc import Callable
from typing import NamedTuple

from adapters.core import backoff
from adapters.core.coroutines import gather, run_sync
from adapters.core.error_log import ErrorLog
from adapters.core.errors import Fenced, MirrorError, Unavailable, describe, without_frames
from adapters.core.model import Record
from adapters.core.threads import MonitoredThread
from adapters.http.multiplexer import CurlMultiplexer
from adapters.registries.eureka import operations
from adapters.registries.eureka.node import EurekaNode
from adapters.registries.eureka.registration import Registration

log = logging.getLogger(__name__)

_FORWARDING_TIME = 2.0  # Eureka gathers half a second's writes before it forwards them.
_MAX_LATENESS = 1.0
_MAX_ERROR_SHARE = 0.2
_MAX_RETRY_WAIT = 10.0
# One canary check can mislead: a peer may be slow, or a third node may forward what we repeated.
_REQUIRED_CHECKS = 2


class Step(enum.Enum):
    """The kind of call to repeat."""

    STORE = enum.auto()
    CANCEL = enum.auto()
    RENEW = enum.auto()
    CHECK = enum.auto()  # The canary's renewal.


_CHANGES = frozenset({Step.STORE, Step.CANCEL})


class _Replay(NamedTuple):
    """One call to repeat on this node, and when."""

    step: Step
    record: Record[Registration]
    due: float


class Replicator:
    """Repeats on one node the calls that other nodes accepted. It is thread-safe.

    Calls that the node misses while it is down are dropped. The next resync finds those records.
    """

    def __init__(self, node: EurekaNode, workers: int, max_workers: int) -> None:
        self.error: str | None = None  # Of the latest task that failed.
        self.recovered: Callable[[], None] = lambda: None
        self._node = node
        self._workers = self._min_workers = workers
        self._max_workers = max_workers
        self._changed = threading.Condition()
        self._thread: MonitoredThread | None = None
        self._changes: OrderedDict[str, _Replay] = OrderedDict()
        self._renewals: OrderedDict[str, _Replay] = OrderedDict()
        self._in_flight: dict[str, Step] = {}
        self._out_of_sync: set[str] = set()
        self._flushing = self._closed = False
        self._error_log = ErrorLog(
            log, "eureka node unavailable", "eureka node recovered", url=node.origin
        )
        self._failures = 0
        self._retry_at = 0.0
        self._via = node
        self._canary = ("", 0)  # Its id, and when this node last had a renewal of it.
        self._arrived = self._missed = 0
        self._reported = False

    def replicate(self, step: Step, record: Record[Registration], via: EurekaNode) -> None:
        """Queues a call that the node `via` accepted. Never blocks."""
        key, now = record.id, time.monotonic()
        with self._changed:
            if via is not self._via:
                self._via, self._canary, self._arrived, self._missed = via, ("", 0), 0, 0
            if via is self._node:  # Nothing to do, unless an older task would undo the call.
                self._renewals.pop(key, None)
                if key not in self._changes and key not in self._in_flight:
                    return
                step = Step.CANCEL if step is Step.CANCEL else Step.STORE
            if self._closed or now < self._retry_at:
                return
            if step is not Step.CANCEL and (key in self._changes or key in self._out_of_sync):
                step = Step.STORE
            if step is Step.RENEW and self._peers_replicate:
                return
            wait = min(_FORWARDING_TIME, record.content.lease.duration / 4)
            self._queue(_Replay(step, record, now + wait))

    def mark_out_of_sync(self, ids: set[str]) -> None:
        """Notes records that are missing or different here. Their next renewals rewrite them."""
        with self._changed:
            self._out_of_sync = ids

    def flush(self) -> None:
        """Wait until each change is made or has failed."""
        with self._changed:
            self._flushing = True
            self._changed.notify_all()
            self._changed.wait_for(
                lambda: not self._changes and _CHANGES.isdisjoint(self._in_flight.values())
            )
            self._flushing = False

    def close(self) -> None:
        with self._changed:
            self._closed = True
            self._renewals.clear()
            self.flush()

    @property
    def _peers_replicate(self) -> bool:
        return self._arrived >= _REQUIRED_CHECKS

    def _queue(self, task: _Replay) -> None:
        key = task.record.id
        tasks = self._changes if task.step in _CHANGES else self._renewals
        if tasks is self._changes:
            self._renewals.pop(key, None)
            self._out_of_sync.discard(key)
        # Keep the queued task's due time, or a record that is often renewed would never be due.
        tasks[key] = task._replace(due=tasks.get(key, task).due)
        if self._thread is None:
            self._thread = MonitoredThread("eureka-replicator", self._run)
            self._thread.start()
        if len(tasks) == 1:
            self._changed.notify_all()

    def _run(self) -> None:
        with contextlib.closing(CurlMultiplexer()) as multiplexer:
            while tasks := self._next_tasks():
                errors = gather(multiplexer, map(self._attempt, tasks))
                self._follow_load(tasks, errors)
                is_down = all(isinstance(error, Unavailable) for error in errors)
                is_down = is_down and (self._closed or not self._answers_ping())
                with self._changed:
                    if is_down:
                        self._note_outage()
                    elif None in errors:
                        self._note_recovery()
                    self._in_flight.clear()
                    self._changed.notify_all()

    def _follow_load(self, tasks: list[_Replay], errors: list[MirrorError | None]) -> None:
        """Twice as many at one time while tasks are late and most succeed, or else half as many."""
        is_late = time.monotonic() > min(task.due for task in tasks) + _MAX_LATENESS
        failures = sum(isinstance(error, Unavailable) for error in errors)
        is_coping = failures <= _MAX_ERROR_SHARE * len(errors)
        workers = 2 * self._workers if is_late and is_coping else self._workers // 2
        self._workers = max(self._min_workers, min(self._max_workers, workers))

    def _next_tasks(self) -> list[_Replay]:
        """Changes and renewals share the workers, so that neither can starve the other."""
        with self._changed:
            while self._changes or not self._closed:
                now = time.monotonic()
                renewals = self._take(self._renewals, now, (self._workers + 1) // 2)
                tasks = self._take(self._changes, now, max(1, self._workers - len(renewals)))
                tasks += renewals
                tasks += self._take(self._renewals, now, self._workers - len(tasks))
                if tasks:
                    self._in_flight = {task.record.id: task.step for task in tasks}
                    return tasks
                dues = [next(iter(q.values())).due for q in (self._changes, self._renewals) if q]
                self._changed.wait(min(dues) - now if dues else None)
            return []

    def _take(self, queue: OrderedDict[str, _Replay], now: float, most: int) -> list[_Replay]:
        # A change need not wait for a peer that is known not to forward it.
        at_once = queue is self._changes and (self._flushing or self._reported)
        tasks: list[_Replay] = []
        while queue and len(tasks) < most and (at_once or next(iter(queue.values())).due <= now):
            tasks.append(queue.popitem(last=False)[1])
        return tasks

    async def _attempt(self, task: _Replay) -> MirrorError | None:
        try:
            match task.step:
                case Step.STORE:
                    await self._store(task.record)
                case Step.CANCEL:
                    if await operations.cancel(self._node, task.record):
                        self._arrived = 0
                case Step.RENEW:
                    await self._renew(task.record)
                case Step.CHECK:
                    await self._check(task.record)
        except Fenced as fenced:
            return without_frames(fenced)
        except Exception as error:
            self.error = describe(error)
            return Unavailable(self.error)
        return None

    async def _store(self, record: Record[Registration]) -> None:
        stored = await operations.read(self._node, record)
        if Registration.of(stored) != record.content:
            self._arrived = 0
            await operations.write(self._node, record, after=stored.last_dirty_timestamp)
        elif not self._peers_replicate:  # It may have taken the place of a renewal.
            await self._renew(record)

    async def _renew(self, record: Record[Registration]) -> None:
        if not await operations.renew(self._node, record):
            await operations.write(self._node, record)

    async def _check(self, record: Record[Registration]) -> None:
        """Only the node's own times are compared, so its clock may be wrong."""
        known_id, before = self._canary
        stored = await operations.read(self._node, record)
        arrived = known_id == record.id and stored.lease_info.last_renewal_timestamp > before
        if not arrived:
            await self._renew(record)
            stored = await operations.read(self._node, record)
        self._canary = record.id, stored.lease_info.last_renewal_timestamp
        if known_id == record.id:
            self._note_check(arrived=arrived)

    def _note_check(self, *, arrived: bool) -> None:
        self._arrived = self._arrived + 1 if arrived else 0
        self._missed = 0 if self._peers_replicate else self._missed + (not arrived)
        fields = {"url": self._node.origin, "via": self._via.origin}
        if self._reported and self._peers_replicate:
            self._reported = False
            log.info("eureka nodes are replicating again", extra=fields)
        elif not self._reported and self._missed >= _REQUIRED_CHECKS:
            self._reported = True
            fields["mend"] = (
                "they are not peers, or are cut off from each other: check each server's "
                "defaultZone. Meanwhile svcmirror writes to both"
            )
            log.warning("eureka nodes are not replicating", extra=fields)

    def _answers_ping(self) -> bool:
        try:
            run_sync(self._node.aping())
        except MirrorError:
            return False
        return True

    def _note_outage(self) -> None:
        self._error_log.failed(str(self.error), kind="outage")
        self._failures += 1
        self._retry_at = time.monotonic() + backoff.delay(self._failures, _MAX_RETRY_WAIT)
        self._canary, self._arrived = ("", 0), 0
        self._changes.clear()
        self._renewals.clear()

    def _note_recovery(self) -> None:
        if self._failures:
            self._failures = 0
            self._error_log.succeeded()
            self.recovered()
