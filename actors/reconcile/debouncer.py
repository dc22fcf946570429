"""Collects a burst of changes, so that each object is reconciled once for all of them."""

from collections.abc import Iterable

from actors.runtime.dispatcher import NEVER
from adapters.core.interfaces import Debounce
from adapters.core.model import ObjectRef


class Debouncer:
    """The objects that have changed since the last `take`. With no rule they are due at once."""

    def __init__(self, rule: Debounce | None) -> None:
        self.due_at = NEVER
        self._rule = rule
        self._refs: dict[ObjectRef, bool] = {}  # Whether every change to it was announced.
        self._count = 0
        self._since = NEVER

    def add(self, refs: Iterable[ObjectRef], *, announced: bool) -> None:
        for ref in refs:
            self._refs[ref] = announced and self._refs.get(ref, True)

    def schedule(self, changes: int, now: float, *, at_once: bool) -> None:
        """Call it after the `add` calls for that many changes."""
        self._since = min(self._since, now)
        self._count += changes
        rule = self._rule
        if at_once or rule is None or self._count > rule.burst:
            self.due_at = now
        else:
            self.due_at = min(now + rule.quiet, self._since + rule.longest)

    def take(self) -> tuple[dict[ObjectRef, bool], float]:
        """The objects, each with whether it was announced, and when the first change came."""
        taken = self._refs, self._since
        self._refs, self._count, self._since, self.due_at = {}, 0, NEVER, NEVER
        return taken
