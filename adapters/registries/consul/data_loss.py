"""Tells the records that Consul has lost from those that somebody deregistered.

Our node outlives its services, so only a loss of data takes it away. Another installation or shard
may make it again before we look, but it then has another index.
"""

import threading
from collections.abc import Iterable

from adapters.http import Reply
from adapters.registries.consul.schema import CatalogNode


class LostRecords:
    """The ids that were stored under an earlier node, and not since. Safe on any thread."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._lost: set[str] = set()
        self._created_at: int | None = None
        self._listed_at = 0

    def __contains__(self, record_id: str) -> bool:
        return record_id in self._lost

    def saw_node(
        self, node: CatalogNode | None, stored: Iterable[str], listing: Reply | None = None
    ) -> None:
        """`stored` has the ids that were there before.

        A new node may get the old one's index by chance, but a listing's has then gone back.
        """
        created_at = node.create_index if node else None
        index = listing.headers.get("X-Consul-Index", "") if listing else ""
        listed_at = int(index) if index.isdecimal() else None
        with self._lock:
            went_back = listed_at is not None and listed_at < self._listed_at
            if created_at != self._created_at or went_back:
                self._lost.update(stored if self._created_at is not None else ())
                self._created_at, self._listed_at = created_at, 0
            if node and listed_at is not None:
                self._listed_at = listed_at

    def discard(self, ids: Iterable[str]) -> None:
        """These are stored again, or no longer wanted."""
        with self._lock:
            if self._lost:
                self._lost.difference_update(ids)
