"""Tracks which of a source's informers may be behind the server."""

from collections.abc import Sequence
from typing import Any

from actors.runtime.dispatcher import NEVER
from adapters.core.informer import Informer
from adapters.core.model import ObjectRef

_CATCH_UP_TIME = 1.5  # A watch that has just been reopened is still replaying what it missed.


class Freshness:
    """Which informers are behind: those that fail, and those yet to answer since a `refresh`."""

    def __init__(self, informers: Sequence[Informer[Any]]) -> None:
        self.refreshed_at = -NEVER
        self._informers = informers
        self._behind: dict[Informer[Any], float] = {}  # When each was last seen to be.

    def is_current(self, ref: ObjectRef) -> bool:
        return not any(informer.namespace in (None, ref.namespace) for informer in self._behind)

    def refresh(self, now: float) -> None:
        """Have every informer make contact anew, and take it to be behind until it has."""
        self.refreshed_at = now
        self._note_behind(now)
        for informer in self._informers:
            informer.refresh()

    def update(self, now: float) -> bool:
        """True if an informer has caught up."""
        self._note_behind(now)
        caught_up = [informer for informer, at in self._behind.items() if now - at > _CATCH_UP_TIME]
        for informer in caught_up:
            del self._behind[informer]
        return bool(caught_up)

    def _note_behind(self, now: float) -> None:
        for informer in self._informers:
            if informer.error or (informer.last_contact or NEVER) < self.refreshed_at:
                self._behind[informer] = now
