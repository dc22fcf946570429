"""One registry's allocation of names, shared by the flows that write to that registry.

Each flow's NameIndex takes a seat, posts its claims there and reads those of the other seats.
Whichever decides a name does so for all of them, and the others are woken to look again.
"""

import threading
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field

from adapters.controllers.names.rules import NOBODY, Allocation, Claim

EVERY_NAMESPACE = ""


@dataclass(eq=False)
class Seat:
    """What one flow tells the others, and what they have changed since it last looked."""

    flow: str
    wake: Callable[[], None]
    unread: frozenset[str]  # Namespaces, or EVERY_NAMESPACE.
    unnamed: frozenset[str] = NOBODY
    claims: dict[str, Mapping[str, Claim]] = field(default_factory=dict)  # By name and namespace.
    changed: set[str] = field(default_factory=set)


class NameTable:
    """Each name's allocation. Flows run on several threads, so hold `lock` to iterate or write."""

    def __init__(self, followed: "NameTable | None" = None) -> None:
        """A table that follows another sees its other flows' claims, and changes nothing there."""
        self.lock: threading.RLock = followed.lock if followed else threading.RLock()
        self.allocations: dict[str, Allocation] = {}
        self.is_shared = False  # Set while the flows are built.
        self._seats: dict[str, Seat] = {}
        self._followed = followed
        self._followers: list[NameTable] = []
        if followed:
            followed._followers.append(self)

    def join(self, seat: Seat) -> None:
        """For a flow's new view. What was only presumed without its claims is decided again."""
        with self.lock:
            self._seats = self._seats | {seat.flow: seat}
            if not self.is_shared:
                self.allocations.clear()
            for name, allocation in self.allocations.items():
                if all(holder.presumed for holder in allocation.holders.values()):
                    self.allocations[name] = allocation._replace(holders={})

    def others(self, seat: Seat) -> list[Seat]:
        seats = (self._followed or self)._seats
        return [each for each in seats.values() if each.flow != seat.flow]

    def held_by(self, namespace: str | None) -> set[str]:
        with self.lock:
            return {name for name, each in self.allocations.items() if namespace in each.holders}

    def post(self, seat: Seat, claims_by_name: Mapping[str, Mapping[str, Claim]]) -> None:
        with self.lock:
            for name, claims in claims_by_name.items():
                if claims:
                    seat.claims[name] = claims
                else:
                    seat.claims.pop(name, None)

    def tell_others(self, seat: Seat, names: Iterable[str]) -> None:
        if not self.is_shared:
            return
        with self.lock:
            changed = set(names)
            for table in (self, *self._followers):
                for other in table._seats.values():
                    if other.flow != seat.flow:
                        other.changed |= changed
                        other.wake()

    def take_changed(self, seat: Seat) -> set[str]:
        with self.lock:
            changed, seat.changed = seat.changed, set()
            return changed
