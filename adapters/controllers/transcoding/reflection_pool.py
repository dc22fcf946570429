"""Runs gRPC reflection in the background, on a bounded number of threads.

The view in view.py asks for a Deployment's filter with `want`. A RetryQueue makes the attempts,
and each outcome reaches the view as a change of this informer.
"""

import logging
import threading
from collections.abc import Callable
from typing import NamedTuple

from adapters.controllers.transcoding.filters import FilterInputs
from adapters.core.errors import Rejected, describe
from adapters.core.informer import Informer
from adapters.core.model import ObjectRef, Problem, Record
from adapters.core.retry_queue import RetryQueue
from adapters.core.write_fence import WriteFence
from adapters.kube.resource import Json

log = logging.getLogger(__name__)

_FENCE_POLL = 1.0

MakeFilter = Callable[[FilterInputs, threading.Event], Record[Json]]
"""Blocks, and raises Rejected. The event is set once nobody wants the result."""


class ReflectionOutcome(NamedTuple):
    """The filter that was made from these inputs, or the reason why none was."""

    inputs: FilterInputs
    result: Record[Json] | Problem


class _Reflection(NamedTuple):
    inputs: FilterInputs
    abandoned: threading.Event


class ReflectionPool(Informer[ReflectionOutcome]):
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
        self._tasks: dict[ObjectRef, _Reflection] = {}
        self._guard = threading.RLock()
        self._queue = RetryQueue(
            "grpc-reflection", self._attempt, max_delay=max_wait, workers=workers
        )
        self.replace({})

    def want(self, ref: ObjectRef, inputs: FilterInputs) -> ReflectionOutcome | None:
        """The outcome so far. Reflection is retried until it succeeds, or the inputs change."""
        with self._guard:
            known = self.get(ref) or self._tasks.get(ref)
            if known is None or known.inputs != inputs:
                self.forget(ref)
                self._tasks[ref] = _Reflection(inputs, threading.Event())
                self._queue.add(ref)
            return self.get(ref)

    def put_filter(self, ref: ObjectRef, inputs: FilterInputs, record: Record[Json]) -> None:
        """Stores a filter that was made without reflection."""
        with self._guard:
            self._abandon(ref)
            self.put(ref, ReflectionOutcome(inputs, record))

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
                self.put(ref, ReflectionOutcome(task.inputs, result))
        return not isinstance(result, Problem)

    def _result_of(self, ref: ObjectRef, task: _Reflection) -> Record[Json] | Problem:
        try:
            record = self._make(task.inputs, task.abandoned)
        except Rejected as rejection:
            return rejection.problem
        except Exception as error:  # A bug that one server triggers must not affect the others.
            log.exception("reflection crashed", extra={"source": str(ref)})
            return Problem("ReflectionFailed", describe(error), "report this fault in svcmirror")
        log.info("reflected", extra={"source": str(ref), "revision": task.inputs.revision.number})
        return record

    def _abandon(self, ref: ObjectRef) -> None:
        if task := self._tasks.pop(ref, None):
            self._queue.forget(ref)
            task.abandoned.set()
