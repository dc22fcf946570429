"""How shards, which do not talk, come to one holder of a name that is new to them all."""

import math
from collections.abc import Set
from typing import NamedTuple

WATCH_SKEW = 2.0
"""Seconds by which two sound watches may be apart."""


class Race(NamedTuple):
    """The first minutes of a name that nobody wanted and that had no records, or is free again.

    Two shards may each see their own namespace ask for it first. So each waits for the other
    watches before it registers. If both register all the same, each sees that in a listing, and
    both give the name to the same one. A name that is older is never taken from its holder.
    """

    opens_at: float  # Nobody registers before.
    duration: float  # From the first listing that shows a record.
    ends_at: float = math.inf
    entrants: frozenset[str] = frozenset()  # The namespaces that have, or are writing, records.

    def entered_by(self, namespace: str) -> "Race":
        return self._replace(entrants=self.entrants | {namespace})

    def after(self, shown: Set[str], evicted: Set[str], now: float) -> "Race | None":
        """With the namespaces that a listing has shown. None once it is over."""
        if now >= self.ends_at:
            return None
        ends_at = min(self.ends_at, now + self.duration) if shown else self.ends_at
        return self._replace(ends_at=ends_at, entrants=self.entrants.union(shown) - evicted)

    @property
    def winner(self) -> str:
        """By name, which is all that a shard whose watch is behind knows of its rival."""
        return min(self.entrants)
