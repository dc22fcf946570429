"""Tracks which of a source's feeds may be behind the server."""

from collections.abc import Sequence
from typing import Any

from actors.runtime.dispatcher import NEVER
from adapters.core.informer import Feed
from adapters.core.model import ObjectRef

_CATCH_UP_TIME = 1.5  # A watch that has just been reopened is still replaying what it missed.


class Freshness:
    """A feed is behind while it fails, and from `refresh` until it has answered and caught up."""

    def __init__(self, feeds: Sequence[Feed[Any]]) -> None:
        self.refreshed_at = -NEVER
        self._feeds = feeds
        self._behind: dict[Feed[Any], float] = {}  # When each was last seen to be.

    def is_current(self, ref: ObjectRef) -> bool:
        return not any(feed.namespace in (None, ref.namespace) for feed in self._behind)

    def refresh(self, now: float) -> None:
        """Have every feed make contact anew, and take it to be behind until it has."""
        self.refreshed_at = now
        self._note_behind(now)
        for feed in self._feeds:
            feed.refresh()

    def update(self, now: float) -> bool:
        """True if a feed has caught up."""
        self._note_behind(now)
        caught_up = [feed for feed, at in self._behind.items() if now - at > _CATCH_UP_TIME]
        for feed in caught_up:
            del self._behind[feed]
        return bool(caught_up)

    def _note_behind(self, now: float) -> None:
        for feed in self._feeds:
            if feed.error or (feed.last_contact or NEVER) < self.refreshed_at:
                self._behind[feed] = now
