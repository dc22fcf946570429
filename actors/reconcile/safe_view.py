"""Keeps a bug in the translation of one object from harming the others.

In: changes and questions from the work queue. Out: the view's answers, or for an object whose
translation raised, a fallback that still withdraws its dead addresses.
"""

import contextlib
import heapq
import itertools
import logging
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from actors.runtime.dispatcher import NEVER
from adapters.core import backoff
from adapters.core.errors import describe
from adapters.core.indexer import Indexer
from adapters.core.informer import Change
from adapters.core.interfaces import Unapplied, View
from adapters.core.model import WAITING, Desired, ObjectRef, Problem, Record

log = logging.getLogger(__name__)

_MAX_RETRY_DELAY = 30.0
_EFFECT = "dead addresses are still withdrawn, and the rest is retried"


@dataclass(frozen=True, slots=True)
class Failure:
    """A call to the view that raised, and is to be made again."""

    refs: Sequence[ObjectRef]
    unapplied: Unapplied | None  # None if it was `View.refresh` or `View.desired` that raised.
    problem: Problem
    attempts: int
    retry_at: float


class SafeView:
    """A view whose `apply` and `translate` never raise.

    A failure is logged once, however often it is retried. A newer change replaces a failed one.
    """

    def __init__(self, view: View) -> None:
        self.errors = 0
        self._view = view
        self._failures: Indexer[ObjectRef, Failure] = Indexer(lambda failure: failure.refs)
        self._retries: list[tuple[float, int, Hashable]] = []
        self._tiebreak = itertools.count()

    @property
    def retry_at(self) -> float:
        return self._retries[0][0] if self._retries else NEVER

    def apply(self, change: Change, now: float, since: float) -> Iterable[ObjectRef]:
        """`since` is when the change first came."""
        key = change.kind, change.key
        try:
            return (*self._view.apply(change, now), *self._clear(key))
        except Exception as error:
            refs: list[ObjectRef] = []
            with contextlib.suppress(Exception):
                refs += self._view.affected_by(change)
            self._add(key, error, now, refs, Unapplied(change, since))
            return refs

    def translate(self, ref: ObjectRef, now: float) -> Desired:
        """Refreshes the object, and returns what it should have."""
        records: Mapping[str, Record[Any]] = {}
        try:
            self._view.refresh(ref, now)
            desired = self._view.desired(ref, now)
        except Exception as error:
            self._add(ref, error, now, [ref])
        else:
            self._clear(ref)
            if not self._failures.group(ref):
                return desired
            records = desired.records
        return self._fallback(ref, records, now)

    def take_due_retries(self, now: float) -> Iterator[Failure]:
        while self._retries and self._retries[0][0] <= now:
            when, _, key = heapq.heappop(self._retries)
            if (failure := self._failures.items.get(key)) and failure.retry_at == when:
                yield failure

    def _fallback(self, ref: ObjectRef, records: Mapping[str, Record[Any]], now: float) -> Desired:
        """`records` are what the view still asks for, though it has missed some changes."""
        failures = list(self._failures.group(ref).values())
        unapplied = [failure.unapplied for failure in failures if failure.unapplied]
        known = WAITING
        with contextlib.suppress(Exception):  # The object is reported already.
            known = self._view.fallback(ref, unapplied, now)
        if not known.present:
            return known
        serving = {key: each for key, each in records.items() if each.address in known.serving}
        return replace(known, records=known.records or serving, problems=(failures[0].problem,))

    def _add(
        self,
        key: Hashable,
        error: Exception,
        now: float,
        refs: Sequence[ObjectRef],
        unapplied: Unapplied | None = None,
    ) -> None:
        self.errors += 1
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

    def _clear(self, key: Hashable) -> Sequence[ObjectRef]:
        """Returns the objects that the failure concerned."""
        return tuple(self._failures.put(key, None)) if key in self._failures.items else ()
