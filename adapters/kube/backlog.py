"""What a resumed watch has missed, held back until all of it has arrived."""

import math
from typing import Generic

from adapters.core.informer import ItemT

Key = tuple[str, str]

WATCH_SECONDS = 1  # Only the end of a watch shows that a quiet resource has no more backlog.
_QUIET_SECONDS = 0.5


class Backlog(Generic[ItemT]):
    """The outcome so far of the events that a watch missed. A later one may undo a deletion.

    So it outlasts a watch that is cut, and the next watch adds to it.
    """

    def __init__(self) -> None:
        self.ends_at: int | None = None  # The server's version, while we may be behind it.
        self.items: dict[Key, ItemT | None] = {}  # None for one that was deleted.
        self._added_at = -math.inf

    def add(self, key: Key, item: ItemT | None, now: float) -> None:
        self.items[key], self._added_at = item, now

    def reaches_past(self, version: str) -> bool:
        return self.ends_at is not None and int(version) < self.ends_at

    def has_run_dry(self, now: float) -> bool:
        """Ask when the server has ended a watch, which it may do in the midst of a long backlog."""
        return now >= self._added_at + _QUIET_SECONDS

    def take(self) -> dict[Key, ItemT | None]:
        items, self.items = self.items, {}
        return items
