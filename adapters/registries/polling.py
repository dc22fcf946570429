"""The polling loop that the registries' readers share.

A subclass polls its registry. `read` returns the ForeignServices to the import controller.
"""

import abc
import math
import time
from collections.abc import Iterable, Sequence

from adapters.core.errors import Unavailable
from adapters.core.foreign import ForeignInstance, ForeignService, Reader

FULL_READ_INTERVAL = 300.0


class PollingReader(Reader):
    """A Reader that polls its registry, with at least `interval` between polls.

    Revisions, hash codes and indexes can match by chance once a server has lost its data. So the
    reader asks for everything again after a failure, and every FULL_READ_INTERVAL.
    """

    def __init__(self, interval: float) -> None:
        super().__init__()
        self._interval = interval
        self._in_sync = False
        self._full_read_due = -math.inf

    @abc.abstractmethod
    def poll(self, *, full: bool) -> Sequence[ForeignService]:
        """One round. With `full`, it asks for everything, not for what has changed."""

    def read(self) -> Sequence[ForeignService]:
        in_sync, self._in_sync = self._in_sync, False
        if in_sync:
            self.stopping.wait(self._interval)
        self.check_running()
        full = not in_sync or self.is_full_read_due
        try:
            services = self.poll(full=full)
        except Unavailable:
            self.outages += 1
            raise
        if full:
            self._full_read_due = time.monotonic() + FULL_READ_INTERVAL
        self._in_sync = True
        return services

    def refresh(self) -> None:
        self._full_read_due = -math.inf

    @property
    def is_full_read_due(self) -> bool:
        return time.monotonic() >= self._full_read_due

    def check_running(self) -> None:
        if self.stopping.is_set():
            raise Unavailable(f"the {self.registry} reader was stopped")


def service_of(
    name: str,
    instances: Iterable[ForeignInstance],
    before: ForeignService | None,
    app: str = "",
    *,
    is_alias: bool = False,
    is_partial: bool = False,
    borrows_from: tuple[str, ...] = (),
) -> ForeignService:
    """The service with its instances sorted. If it equals `before`, that object is reused."""
    in_order = tuple(sorted(instances, key=lambda found: found.id))
    service = ForeignService(name, in_order, app, is_alias, is_partial, borrows_from)
    return before if before is not None and before == service else service
