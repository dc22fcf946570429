"""Runs gRPC reflection in the background, on a bounded number of threads.

The view in view.py asks for a Deployment's filter with `want`. A RetryQueue makes the attempts,
and each outcome reaches the view as a change of this informer.
"""

import logging
import threading
from collections.abc import Callable
from typing import NamedTuple

from adapters.controllers.transcoding.filters import Recipe
from adapters.core.errors import Rejected, describe
from adapters.core.informer import Informer
from adapters.core.model import ObjectRef, Problem, Record
from adapters.core.retry_queue import RetryQueue
from adapters.core.write_fence import WriteFence
from adapters.kube.resource import Json

log = logging.getLogger(__name__)

_FENCE_POLL = 1.0

MakeFilter = Callable[[Recipe, threading.Event], Record[Json]]
"""Blocks, and raises Rejected. The event is set once nobody wants the result."""


class Outcome(NamedTuple):
    """The filter that was made from a recipe, or the reason why none was."""

    recipe: Recipe
    result: Record[Json] | Problem


class _Task(NamedTuple):
    recipe: Recipe
    abandoned: threading.Event


class Reflector(Informer[Outcome]):
    """Reflects on Deployments, and holds the latest outcome of each by its ref.

    First attempts go before retries, so broken servers delay a healthy one by one attempt at most.
    Safe on any thread.
    """

    def __init__(
        self, make: MakeFilter, fence: WriteFence, *, workers: int, max_wait: float
    ) -> None:
        super().__init__("Reflection")
        self.failures = 0
        self._make = make
        self._fence = fence
        self._tasks: dict[ObjectRef, _Task] = {}
        self._guard = threading.RLock()
        self._queue = RetryQueue(
            "grpc-reflection", self._attempt, max_delay=max_wait, workers=workers
        )
        self.replace({})

    def want(self, ref: ObjectRef, recipe: Recipe) -> Outcome | None:
        """The outcome so far. The recipe is tried until it succeeds, or another is wanted."""
        with self._guard:
            known = self.get(ref) or self._tasks.get(ref)
            if known is None or known.recipe != recipe:
                self.forget(ref)
                self._tasks[ref] = _Task(recipe, threading.Event())
                self._queue.add(ref)
            return self.get(ref)

    def settle(self, ref: ObjectRef, recipe: Recipe, record: Record[Json]) -> None:
        """Stores a filter that was made without reflection."""
        with self._guard:
            self._abandon(ref)
            self.put(ref, Outcome(recipe, record))

    def forget(self, ref: ObjectRef) -> None:
        with self._guard:
            self._abandon(ref)
            self.put(ref, None)

    def stop(self) -> None:
        super().stop()
        self._queue.stop()
        with self._guard:
            for ref in list(self._tasks):
                self._abandon(ref)

    def read(self) -> None:
        """Starts the attempts that are due, or waits until there may be some."""
        self.touch()
        if self._fence.is_open or self._fence.read_only:
            self._queue.dispatch(_FENCE_POLL)
        else:  # A standby leaves the servers alone: it will find the leader's filters.
            self.stopping.wait(_FENCE_POLL)

    def _attempt(self, ref: ObjectRef) -> bool:
        if (task := self._tasks.get(ref)) is None:
            return True
        result = self._result_of(ref, task)
        with self._guard:
            if not task.abandoned.is_set():
                if isinstance(result, Problem):
                    self.failures += 1
                else:
                    del self._tasks[ref]
                self.put(ref, Outcome(task.recipe, result))
        return not isinstance(result, Problem)

    def _result_of(self, ref: ObjectRef, task: _Task) -> Record[Json] | Problem:
        try:
            record = self._make(task.recipe, task.abandoned)
        except Rejected as rejection:
            return rejection.problem
        except Exception as error:  # A bug that one server triggers must not affect the others.
            log.exception("reflection crashed", extra={"source": str(ref)})
            return Problem("ReflectionFailed", describe(error), "report this fault in svcmirror")
        log.info("reflected", extra={"source": str(ref), "revision": task.recipe.revision.number})
        return record

    def _abandon(self, ref: ObjectRef) -> None:
        if task := self._tasks.pop(ref, None):
            self._queue.forget(ref)
            task.abandoned.set()
