"""Which of a flow's informers have yet to list, and how long its names wait for them."""

import math
from collections.abc import Iterable
from typing import Any

from adapters.controllers.names.table import EVERY_NAMESPACE
from adapters.core.informer import Informer

_TIMEOUT = 15.0  # Longer than an informer's longest wait between two attempts.


class InitialSync:
    """The first listings of the informers that a flow's claims come from."""

    def __init__(self, informers: Iterable[Informer[Any]]) -> None:
        self.unlisted = set(informers)
        self.watches = len(self.unlisted)
        self.waits_until = math.inf

    @property
    def unread(self) -> frozenset[str]:
        return frozenset(informer.namespace or EVERY_NAMESPACE for informer in self.unlisted)

    def start_timeout(self, now: float) -> None:
        """Does nothing until one informer has listed, and only single namespaces are unread."""
        if (
            self.waits_until == math.inf
            and len(self.unlisted) < self.watches
            and all(informer.namespace for informer in self.unlisted)
        ):
            self.waits_until = now + _TIMEOUT
