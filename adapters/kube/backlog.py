"""What a resumed watch has missed, held back until all of it has arrived."""

import math
from typing import Generic

from adapters.core.informer import ItemT

Key = tuple[str, str]

WATCH_SECONDS = 1  # Only the end of a watch shows that a quiet resource has no more backlog.
_QUIET_SECONDS = 0.5


class Backlog(Generic[ItemT]):
    """The outcome so far of the events that a watch missed. A later one may undo a deletion.

    So it outlasts a watch that is cut, and the next watch adds to it. If that one is cut too, a
    list takes its place: the cuts may go on, and what is held back includes dead endpoints.
    """

    def __init__(self) -> None:
        self.ends_at: int | None = None  # The server's version, while we may be behind it.
        self.items: dict[Key, ItemT | None] = {}  # None for one that was deleted.
        self.was_cut = False
        self._added_at = -math.inf

    def resume(self, ends_at: int) -> None:
        """Call it before a watch that follows a cut one."""
        self.ends_at, self.was_cut = ends_at, bool(self.items)

    def add(self, key: Key, item: ItemT | None, now: float) -> None:
        self.items[key], self._added_at = item, now

    def reaches_past(self, version: str) -> bool:
        return self.ends_at is not None and int(version) < self.ends_at

    def has_run_dry(self, now: float) -> bool:
        """Ask when the server has ended a watch, which it may do in the midst of a long backlog."""
        return now >= self._added_at + _QUIET_SECONDS

    def take(self) -> dict[Key, ItemT | None]:
        items, self.items, self.was_cut = self.items, {}, False
        return items
