"""Runs reflections on a bounded number of threads, and feeds the results back to the view."""

import logging
import math
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

from adapters.controllers.transcoding.filters import Recipe
from adapters.core import backoff
from adapters.core.errors import Rejected, describe
from adapters.core.informer import Informer
from adapters.core.model import ObjectRef, Problem, Record
from adapters.core.threads import MonitoredThread
from adapters.core.write_fence import WriteFence
from adapters.kube.resource import Json

log = logging.getLogger(__name__)

_FENCE_POLL = 1.0

MakeFilter = Callable[[Recipe, threading.Event], Record[Json]]
"""Blocks, and raises Rejected. The event is set once nobody wants the result."""


class Outcome(NamedTuple):
    recipe: Recipe
    result: Record[Json] | Problem


@dataclass
class _Task:
    recipe: Recipe
    due: float
    failures: int = 0
    abandoned: threading.Event = field(default_factory=threading.Event)


class Reflector(Informer[Outcome]):
    """Each Deployment's latest outcome, by its ref. Safe on any thread.

    A Deployment has one attempt running at most. A failed one holds no thread while it waits, and
    first attempts go before repeats, so broken servers delay a healthy one by one attempt at most.
    """

    def __init__(
        self, make: MakeFilter, fence: WriteFence, *, workers: int, max_wait: float
    ) -> None:
        super().__init__("Reflection")
        self.failures = 0
        self._make = make
        self._fence = fence
        self._workers = workers
        self._max_retry_wait = max_wait
        self._tasks: dict[ObjectRef, _Task] = {}
        self._running: set[ObjectRef] = set()
        self._work = threading.Condition()
        self.replace({})

    def want(self, ref: ObjectRef, recipe: Recipe) -> Outcome | None:
        """The outcome so far. The recipe is tried until it succeeds, or another is wanted."""
        with self._work:
            known = self.get(ref) or self._tasks.get(ref)
            if known is None or known.recipe != recipe:
                self.forget(ref)
                self._tasks[ref] = _Task(recipe, due=time.monotonic())
                self._work.notify()
            return self.get(ref)

    def settle(self, ref: ObjectRef, recipe: Recipe, record: Record[Json]) -> None:
        """Take a filter that needed no reflection."""
        with self._work:
            self._abandon(ref)
            self.put(ref, Outcome(recipe, record))

    def forget(self, ref: ObjectRef) -> None:
        with self._work:
            self._abandon(ref)
            self.put(ref, None)

    def stop(self) -> None:
        super().stop()
        with self._work:
            for ref in list(self._tasks):
                self._abandon(ref)
            self._work.notify()

    def read(self) -> None:
        """Start what is due, then wait until more may be."""
        self.touch()
        with self._work:
            # A standby leaves the servers alone: it will find the leader's filters.
            may_work = self._fence.is_open or self._fence.read_only
            next_due = self._start_due() if may_work else math.inf
            self._work.wait(min(next_due - time.monotonic(), _FENCE_POLL))

    def _start_due(self) -> float:
        """Returns when the next one is due."""
        now = time.monotonic()
        idle = {ref: task for ref, task in self._tasks.items() if ref not in self._running}
        due = [ref for ref, task in idle.items() if task.due <= now]
        due.sort(key=lambda ref: (idle[ref].failures > 0, idle[ref].due))
        for ref in due[: self._workers - len(self._running)]:
            # A daemon, unlike an executor's threads: a hung server must not hold up the exit.
            MonitoredThread("grpc-reflection", partial(self._attempt, ref, idle[ref])).start()
            self._running.add(ref)
        return min((task.due for task in idle.values() if task.due > now), default=math.inf)

    def _attempt(self, ref: ObjectRef, task: _Task) -> None:
        result = self._result_of(ref, task)
        with self._work:
            self._running.remove(ref)
            self._work.notify()
            if task.abandoned.is_set():
                return
            if isinstance(result, Problem):
                self.failures += 1
                task.failures += 1
                task.due = time.monotonic() + backoff.delay(task.failures, self._max_retry_wait)
            else:
                del self._tasks[ref]
            self.put(ref, Outcome(task.recipe, result))

    def _result_of(self, ref: ObjectRef, task: _Task) -> Record[Json] | Problem:
        try:
            record = self._make(task.recipe, task.abandoned)
        except Rejected as rejection:
            return rejection.problem
        except Exception as error:  # Whatever one server provokes, the others must go on.
            log.exception("reflection crashed", extra={"source": str(ref)})
            return Problem("ReflectionFailed", describe(error), "report this fault in svcmirror")
        log.info("reflected", extra={"source": str(ref), "revision": task.recipe.revision.number})
        return record

    def _abandon(self, ref: ObjectRef) -> None:
        if task := self._tasks.pop(ref, None):
            task.abandoned.set()
