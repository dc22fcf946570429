"""Tells operators when a deletion guard starts and stops holding records."""

import logging
from collections.abc import Mapping
from typing import Any

from adapters.core.deletion_guard import DeletionGuard

log = logging.getLogger(__name__)


class HoldReporter:
    """Logs one line when a flow's guard begins a hold, and one when it ends."""

    def __init__(self, guards: Mapping[str, DeletionGuard[Any]]) -> None:
        self._guards = guards
        self._holding: set[str] = set()

    def release(self) -> None:
        for guard in self._guards.values():
            guard.release()

    def report(self) -> int:
        """Returns the number of held removals."""
        for source, guard in self._guards.items():
            if guard.held and source not in self._holding:
                self._holding.add(source)
                mend = "if the removal is right, send SIGUSR2 to release it now"
                fields = {"source": source, "held": guard.held, "seconds": guard.hold, "mend": mend}
                log.warning("mass removal held", extra=fields)
            elif source in self._holding and not guard.held:
                self._holding.remove(source)
                log.info("hold ended", extra={"source": source})
        return sum(guard.held for guard in self._guards.values())
