"""The translations that raised, and when to try each again."""

import heapq
import itertools
import logging
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass

from actors.runtime.dispatcher import NEVER
from adapters.core import backoff
from adapters.core.errors import describe
from adapters.core.indexer import Indexer
from adapters.core.interfaces import Unapplied
from adapters.core.model import ObjectRef, Problem

log = logging.getLogger(__name__)

_MAX_RETRY_DELAY = 30.0
_EFFECT = "dead addresses are still withdrawn, and the rest is retried"


@dataclass(frozen=True, slots=True)
class Failure:
    refs: Sequence[ObjectRef]
    unapplied: Unapplied | None  # None if it was `View.refresh` or `desired` that raised.
    problem: Problem
    attempts: int
    retry_at: float


class Failures:
    """Each is logged once, however often it is retried. A newer change replaces a failed one."""

    def __init__(self) -> None:
        self._failures: Indexer[ObjectRef, Failure] = Indexer(lambda failure: failure.refs)
        self._retries: list[tuple[float, int, Hashable]] = []
        self._tiebreak = itertools.count()

    @property
    def due_at(self) -> float:
        return self._retries[0][0] if self._retries else NEVER

    def of(self, ref: ObjectRef) -> list[Failure]:
        return list(self._failures.group(ref).values())

    def add(
        self,
        key: Hashable,
        error: Exception,
        now: float,
        refs: Sequence[ObjectRef],
        unapplied: Unapplied | None = None,
    ) -> None:
        if previous := self._failures.items.get(key):
            problem, attempts, retry_at = previous.problem, previous.attempts, previous.retry_at
        else:
            name = f"{unapplied.change.kind} {unapplied.change.key}" if unapplied else str(key)
            log.error("translation failed", extra={"object": name}, exc_info=error)
            cause = f"svcmirror failed to translate it ({describe(error)}); {_EFFECT}"
            problem = Problem("InternalError", cause, "report this as a bug")
            attempts, retry_at = 0, now
        if retry_at <= now:
            attempts += 1
            retry_at = now + backoff.delay(attempts, _MAX_RETRY_DELAY)
            heapq.heappush(self._retries, (retry_at, next(self._tiebreak), key))
        self._failures.put(key, Failure(refs, unapplied, problem, attempts, retry_at))

    def clear(self, key: Hashable) -> Sequence[ObjectRef]:
        """Returns the objects that it concerned."""
        return tuple(self._failures.put(key, None)) if key in self._failures.items else ()

    def take_due(self, now: float) -> Iterator[Failure]:
        while self._retries and self._retries[0][0] <= now:
            when, _, key = heapq.heappop(self._retries)
            if (failure := self._failures.items.get(key)) and failure.retry_at == when:
                yield failure
