"""What we believe of one registry, which may be more than it lists."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from adapters.feed import Feed
from adapters.hold import Hold, is_mass_removal
from adapters.imports.names import Naming, ServiceKey
from adapters.imports.offer import Offer
from adapters.model import Problem

_SHORTEST_EXTENSION = 1.0


class _Doubt(NamedTuple):
    """One mass removal that is being held."""

    until: float
    offers: dict[ServiceKey, Offer]


class Ledger:
    """Until the registry has listed, the stored objects speak for it.

    Its first listing is then compared with them like any listing with the one before, so a restart
    of ours makes no difference to what is kept and what is doubted.
    """

    def __init__(
        self, registry: str, naming: Naming, hold: Hold, owns: Callable[[str], bool]
    ) -> None:
        self.registry = registry
        self.is_current = False  # Its first listing has been judged.
        self._feed: Feed[Any] | None = None  # Once it has listed.
        self._naming = naming
        self._hold = hold
        self._owns = owns  # Every shard counts the whole registry, but holds only its own names.
        self._listed: dict[ServiceKey, Offer] = {}
        self._before: dict[ServiceKey, Offer | None] = {}  # Of those changed since `settle`.
        self._doubts: list[_Doubt] = []
        self._names: dict[ServiceKey, str] = {}
        self._holders: dict[str, ServiceKey] = {}

    def remember(self, name: str, offer: Offer | None) -> None:
        """Take what the stored objects of that name hold from this registry."""
        if self.is_current:
            return
        if (previous := self._holders.get(name)) is not None:
            self._before[previous] = None
            self._unname(previous)
        if offer is not None and name in self._naming.candidates(self.registry, offer.key):
            self._unname(offer.key)
            self._before[offer.key] = offer
            self._names[offer.key], self._holders[name] = name, offer.key

    def put(self, key: ServiceKey, offer: Offer | None) -> None:
        self._before.setdefault(key, self._listed.get(key) if self.is_current else None)
        if offer is None:
            self._listed.pop(key, None)
        else:
            self._listed[key] = offer

    def listed(self, feed: Feed[Any]) -> None:
        self._feed = feed

    @property
    def is_failing(self) -> bool:
        return self._feed is not None and self._feed.error is not None

    def unlisted(self, stored: Offer | None) -> Offer | None:
        return stored and stored.missing_from(self._listed.get(stored.key))

    def names(self) -> Iterable[str]:
        return self._holders.keys()

    def settle(self, now: float) -> None:
        """Judge the changes since the last call as one: only together do they show their size."""
        if self._feed is None:
            return
        ended = self._end_doubts(now, is_failing=self.is_failing)
        if self.is_current and not self._before and ended is None:
            return
        before, self._before, self.is_current = self._before, {}, True
        self._dispel_doubts(before)
        self._doubt_losses(before, now)
        self._rename([*before, *(ended or ())])
        offers = (offer for doubt in self._doubts for offer in doubt.offers.values())
        self._hold.keep(sum(len(offer.endpoints) or 1 for offer in offers))

    def offers(self, name: str) -> list[Offer]:
        key = self._holders.get(name)
        if key is None:
            return []
        current = self._listed.get(key) if self.is_current else self._before.get(key)
        held = [doubt.offers[key] for doubt in self._doubts if key in doubt.offers]
        return held if current is None else [current, *held]

    def held_until(self, name: str) -> float | None:
        key = self._holders.get(name)
        return min((doubt.until for doubt in self._doubts if key in doubt.offers), default=None)

    def name_clash(self, name: str) -> Problem | None:
        key = self._holders.get(name)
        if key is None or name == (wanted := self._naming.candidates(self.registry, key)[0]):
            return None
        return Problem(
            "NameTaken",
            f"{key} in {self.registry} is imported as {name}: another service had {wanted} first",
            "call it by that name, or rename one of the two in the registry",
        )

    def _end_doubts(self, now: float, *, is_failing: bool) -> list[ServiceKey] | None:
        """The services that are no longer held, or None if no hold has run out."""
        if not self._doubts:
            return None
        released = self._hold.take_release()
        over = [doubt for doubt in self._doubts if released or now >= doubt.until]
        if not over:
            return None
        self._doubts = [doubt for doubt in self._doubts if not released and now < doubt.until]
        if is_failing and not released:
            # Only a registry that still says so can confirm a removal.
            until = now + max(self._hold.duration, _SHORTEST_EXTENSION)
            self._doubts += [doubt._replace(until=until) for doubt in over]
            return []
        return [key for doubt in over for key in doubt.offers]

    def _dispel_doubts(self, changed: Iterable[ServiceKey]) -> None:
        """Once the registry speaks of an instance again, its word counts."""
        for doubt in self._doubts:
            for key in doubt.offers.keys() & changed:
                if rest := doubt.offers.pop(key).missing_from(self._listed.get(key)):
                    doubt.offers[key] = rest
        self._doubts = [doubt for doubt in self._doubts if doubt.offers]

    def _doubt_losses(self, before: dict[ServiceKey, Offer | None], now: float) -> None:
        losses = {
            key: lost
            for key, offer in before.items()
            if offer and (lost := offer.missing_from(self._listed.get(key)))
        }
        if not losses:
            return
        total = sum(len(offer.endpoints) for offer in {**self._listed, **before}.values() if offer)
        removed = sum(len(offer.endpoints) for offer in losses.values())
        ours = {key: lost for key, lost in losses.items() if self._owns(self._names[key])}
        if ours and (not self._listed or is_mass_removal(removed, total)):
            self._doubts.append(_Doubt(now + self._hold.duration, ours))

    def _rename(self, changed: list[ServiceKey]) -> None:
        """A service keeps its name for life, so that a name never passes to another unnoticed."""
        present = {
            key
            for key in changed
            if key in self._listed or any(key in doubt.offers for doubt in self._doubts)
        }
        for key in changed:
            if key not in present or self._is_left_out(key):
                self._unname(key)
        for key in sorted(present, key=lambda key: (self._is_left_out(key), key.precedence)):
            if key not in self._names:
                self._name(key)

    def _name(self, key: ServiceKey) -> None:
        wanted, spare = self._naming.candidates(self.registry, key)
        holder = self._holders.get(wanted)
        if holder is not None and self._is_left_out(holder):
            # It had the name only so that `explain` could find it.
            self._unname(holder)
        name = spare if wanted in self._holders else wanted
        self._names[key], self._holders[name] = name, key

    def _is_left_out(self, key: ServiceKey) -> bool:
        offer = self._listed.get(key)
        held = any(key in doubt.offers for doubt in self._doubts)
        return offer is not None and not offer.wanted and not held

    def _unname(self, key: ServiceKey) -> None:
        if (name := self._names.pop(key, None)) is not None:
            del self._holders[name]
