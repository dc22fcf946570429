"""Hands a listing to a few endpoints at a time, so that no change waits behind all of them."""

from collections.abc import Mapping

from actors.messages import Resync
from actors.runtime.pooled import tell
from actors.runtime.supervision import SupervisedActor
from adapters.core.model import ObjectRef

Endpoints = Mapping[ObjectRef, SupervisedActor]

_RECORDS_PER_TURN = 1000
_RECORDS_PER_MESSAGE = 10  # A message costs as much as this many records.


class Handout:
    """The latest listing, and the endpoints that have yet to get it."""

    def __init__(self) -> None:
        self._message: Resync | None = None
        self._waiting: list[ObjectRef] = []

    @property
    def busy(self) -> bool:
        return bool(self._waiting)

    def begin(self, message: Resync, endpoints: Endpoints) -> None:
        """Replaces any earlier listing, and takes the first turn."""
        self._message, self._waiting = message, list(endpoints)[::-1]
        self.take_turn(endpoints)

    def take_turn(self, endpoints: Endpoints) -> None:
        budget = _RECORDS_PER_TURN
        while budget > 0 and self._waiting:
            if endpoint := endpoints.get(self._waiting.pop()):
                tell(endpoint.actor_ref, self._message)
                budget -= _RECORDS_PER_MESSAGE + len(endpoint.children)
        if not self._waiting:
            self._message = None
