"""Delays the deletion of orphans until the source's informers have caught up with the server.

In: the informers' errors and times of contact. Out: `is_current`, which the planner asks before it
lets an orphan go.
"""

from collections.abc import Sequence
from typing import Any

from actors.runtime.dispatcher import NEVER
from adapters.core.failover_grace import FailoverGrace
from adapters.core.informer import Informer
from adapters.core.model import ObjectRef

_CATCH_UP_TIME = 1.5  # A watch that has just been reopened is still replaying what it missed.


class InformerGrace(FailoverGrace[Informer[Any]]):
    """A grace period for each informer that fails, or has yet to answer since `refresh`."""

    def __init__(self, informers: Sequence[Informer[Any]]) -> None:
        super().__init__(_CATCH_UP_TIME)
        self.refreshed_at = -NEVER
        self.failing_since = NEVER  # Since when there has always been an informer that fails.
        self._informers = informers

    def is_current(self, ref: ObjectRef) -> bool:
        return not any(informer.namespace in (None, ref.namespace) for informer in self)

    def refresh(self, now: float) -> None:
        """Has every informer contact the server again, and counts it as behind until it has."""
        self.refreshed_at = now
        for informer in self._informers:
            if self._is_behind(informer):
                self.begin(informer, now)
            informer.refresh()

    def update(self, now: float) -> bool:
        """True if an informer has caught up."""
        is_failing = any(each.error for each in self._informers)
        self.failing_since = min(self.failing_since, now) if is_failing else NEVER
        ended = [
            self.review(each, now, is_behind=self._is_behind(each)) for each in self._informers
        ]
        return any(ended)

    def _is_behind(self, informer: Informer[Any]) -> bool:
        return bool(informer.error) or (informer.last_contact or NEVER) < self.refreshed_at
