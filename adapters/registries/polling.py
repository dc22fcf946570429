"""What the registries' readers share."""

import abc
import math
import time
from collections.abc import Iterable, Sequence

from adapters.core.errors import Unavailable
from adapters.core.foreign import ForeignInstance, ForeignService, Reader

FULL_READ_INTERVAL = 300.0


class PollingReader(Reader):
    """Reads in rounds, at least `interval` apart.

    Revisions, hash codes and indexes can all match by chance once a server has lost its data. So
    they are not relied on after a failure, nor for longer than FULL_READ_INTERVAL.
    """

    def __init__(self, interval: float) -> None:
        super().__init__()
        self._interval = interval
        self._in_step = False
        self._full_read_due = -math.inf

    @abc.abstractmethod
    def poll(self, *, full: bool) -> Sequence[ForeignService]:
        """One round. With `full`, it asks for everything, not for what has changed."""

    def read(self) -> Sequence[ForeignService]:
        in_step, self._in_step = self._in_step, False
        if in_step:
            self.stopping.wait(self._interval)
        self.check_running()
        full = not in_step or time.monotonic() >= self._full_read_due
        try:
            services = self.poll(full=full)
        except Unavailable:
            self.outages += 1
            raise
        if full:
            self._full_read_due = time.monotonic() + FULL_READ_INTERVAL
        self._in_step = True
        return services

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
) -> ForeignService:
    """`before` itself if nothing differs, whatever order the registry answered in."""
    in_order = tuple(sorted(instances, key=lambda found: found.id))
    service = ForeignService(name, in_order, app, is_alias, is_partial)
    return before if before is not None and before == service else service
