"""What we believe of one registry: what it lists, and what the deletion guard holds back."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Set
from typing import Any

from adapters.controllers.imports.claims import NameClaims
from adapters.controllers.imports.names import Naming, ServiceKey
from adapters.controllers.imports.offer import Endpoint, Offer, Socket
from adapters.core.deletion_guard import Absence, DeletionGuard
from adapters.core.foreign import Hidden
from adapters.core.informer import Informer
from adapters.core.model import Problem, Severity

Guard = DeletionGuard[tuple[ServiceKey, Endpoint]]

_MIN_REVIEW_DELAY = 1.0
_UNANNOUNCED = (Absence.UNEXPLAINED, Absence.AFTER_OUTAGE)


class Ledger:
    """Until the registry has listed, the stored objects speak for it. Its first listing is then
    compared with them like any listing with the one before.

    `owns` says whether a name is this shard's. `is_stored` says whether the objects of that name
    still stand for that service.
    """

    def __init__(
        self,
        registry: str,
        naming: Naming,
        guard: Guard,
        owns: Callable[[str], bool],
        is_stored: Callable[[str, ServiceKey], bool],
    ) -> None:
        self.registry = registry
        self.is_current = False  # Its first listing has been judged.
        self._informer: Informer[Any] | None = None  # Once it has listed.
        self._guard = guard
        self._owns = owns
        self._is_stored = is_stored
        self._listed: dict[ServiceKey, Offer] = {}
        self._before: dict[ServiceKey, Offer | None] = {}  # Of those changed since `settle`.
        self._held: dict[ServiceKey, Offer] = {}  # The endpoints that the guard has yet to let go.
        self._outages = self._settled_outages = 0
        self._deregistered: Mapping[ServiceKey, Set[Socket]] = {}
        self._hidden = Hidden()
        self._unseen: set[tuple[ServiceKey, Endpoint]] = set()  # Held, and perhaps only hidden.
        self._claims = NameClaims(registry, naming)

    def remember(self, name: str, offer: Offer | None) -> None:
        """Take what the stored objects of that name hold from this registry."""
        if self.is_current:
            return
        if (previous := self._claims.holders.get(name)) is not None:
            self._before.pop(previous, None)
            self._claims.release(previous)
        if offer is not None:
            self._before[offer.key] = offer
            self._claims.put(offer.key, name)

    def put(self, key: ServiceKey, offer: Offer | None) -> None:
        self._touch(key)
        if offer is None:
            self._listed.pop(key, None)
        else:
            self._listed[key] = offer

    def explain(
        self, outages: int, deregistered: Mapping[ServiceKey, Set[Socket]], hidden: Hidden
    ) -> list[str]:
        """Take the evidence that came with a listing. Returns the names that it may affect."""
        self._outages, self._deregistered, self._hidden = outages, deregistered, hidden
        for key in self._held:
            self._touch(key)
        return [self._claims.names[key] for key in self._held]

    def stored_changed(self, name: str) -> None:
        """A name that only its stored objects kept may now be free."""
        key = self._claims.holders.get(name)
        if key is not None and self.is_current and not self._is_imported(key):
            self._touch(key)

    def written(self, name: str, stored: Offer | None) -> None:
        """A standby must not bring back what its leader, who saw it go, has removed."""
        key = self._claims.holders.get(name)
        if key is not None and key in self._held and self._unseen:
            sockets = _sockets(stored) if stored else set()
            unseen = (e for e in self._held[key].endpoints if (key, e) in self._unseen)
            self._let_go(key, {endpoint for endpoint in unseen if not endpoint.is_among(sockets)})
            self._touch(key)

    def listed(self, informer: Informer[Any]) -> None:
        self._informer = informer

    @property
    def is_failing(self) -> bool:
        return self._informer is not None and self._informer.error is not None

    def unlisted(self, stored: Offer | None) -> Offer | None:
        return stored and stored.missing_from(self._listed.get(stored.key))

    def names(self) -> Iterable[str]:
        return self._claims.holders.keys()

    def settle(self, now: float) -> None:
        """Judge the changes since the last call as one: only together do they show their size."""
        if self._informer is None:
            return
        before, self._before = self._before, {}
        if not self.is_current:
            before = dict.fromkeys(self._listed) | before
        self._drop_new_aliases(before)
        losses = {
            key: lost
            for key, offer in before.items()
            if offer and (lost := offer.missing_from(self._listed.get(key)))
        }
        total = self._count_endpoints(before) if losses else 0
        after_outage = self._outages != self._settled_outages
        self._settled_outages = self._outages
        for key in self._held.keys() & before.keys():
            self._review_held(key, now, after_outage=after_outage)
        self._report(losses, before, total, now, after_outage=after_outage)
        self.is_current = True

        allowed: dict[ServiceKey, set[Endpoint]] = {}
        for key, endpoint in self._guard.review(now, total, is_current=self._confirms):
            allowed.setdefault(key, set()).add(endpoint)
        for key, endpoints in allowed.items():
            self._let_go(key, endpoints)
        for key in losses.keys() & self._held.keys():
            # Every shard counts the whole registry, but holds only its own names.
            if not self._owns(self._claims.names[key]):
                self._let_go(key, set(self._held[key].endpoints))
        self._rename({*before, *allowed})

    def holder(self, name: str) -> ServiceKey | None:
        return self._claims.holders.get(name)

    def known(self, key: ServiceKey) -> Offer:
        """Every endpoint of that service that is in place."""
        offer = self._current(key) or Offer(self.registry, key)
        held = self._held[key].endpoints if key in self._held else ()
        return offer._replace(endpoints=offer.endpoints + held)

    def offers(self, name: str) -> list[Offer]:
        key = self._claims.holders.get(name)
        if key is None:
            return []
        return [offer for offer in (self._current(key), self._held.get(key)) if offer]

    def requeue_at(self, name: str, now: float) -> float | None:
        """When a hold on that name may next run out."""
        if (
            name not in self._claims.holders
            or (held := self._held.get(self._claims.holders[name])) is None
        ):
            return None
        until = min(self._guard.held_until((held.key, e)) or now for e in held.endpoints)
        return until if until > now else now + max(self._guard.hold, _MIN_REVIEW_DELAY)

    def problems(self, name: str) -> Iterator[Problem]:
        if (key := self._claims.holders.get(name)) is None:
            return
        service = f"{key} in {self.registry}"
        yield from self._claims.problems(key)
        held = self._held[key].endpoints if key in self._held else ()
        if unseen := sum(self._may_be_hidden((key, endpoint)) for endpoint in held):
            yield Problem(
                "RemovalHeld",
                f"{unseen} stored instance(s) of {service} are not listed, and stay for as long "
                "as an ACL may be hiding them",
                "let the token read every service and node; if they are gone, send the daemon "
                "SIGUSR2",
            )
        elif held:
            yield Problem(
                "RemovalHeld",
                f"{len(held)} instance(s) of {service} are no longer listed, and stay "
                "for --removal-hold in case they register again",
                "if they are gone, send the daemon SIGUSR2",
                Severity.NOTE,
            )

    def _current(self, key: ServiceKey) -> Offer | None:
        return self._listed.get(key) if self.is_current else self._before.get(key)

    def _touch(self, key: ServiceKey) -> None:
        self._before.setdefault(key, self._listed.get(key) if self.is_current else None)

    # Missing endpoints.

    def _confirms(self, missing: tuple[ServiceKey, Endpoint]) -> bool:
        """Only a registry that still says so, and hides nothing, can confirm a removal."""
        return not (self.is_failing or self._may_be_hidden(missing))

    def _may_be_hidden(self, missing: tuple[ServiceKey, Endpoint]) -> bool:
        return missing in self._unseen and self._hides(missing[0])

    def _hides(self, key: ServiceKey) -> bool:
        if (listed := self._listed.get(key)) is None:
            return self._hidden.services
        return listed.is_partial or self._hidden.instances

    def _count_endpoints(self, before: Mapping[ServiceKey, Offer | None]) -> int:
        """Those in place before this listing: newcomers must not make a removal look small."""
        offers = [*{**self._listed, **before}.values(), *self._held.values()]
        return sum(len(offer.endpoints) for offer in offers if offer)

    def _review_held(self, key: ServiceKey, now: float, *, after_outage: bool) -> None:
        """Once the registry speaks of an instance again, its word counts."""
        listed = self._listed[key].listed if key in self._listed else frozenset()
        mentioned = listed.union(self._deregistered.get(key, ()))
        endpoints = self._held[key].endpoints
        for endpoint in endpoints if after_outage else ():
            if (self._guard.held_until((key, endpoint)) or now) <= now:
                # Its hold ran out while no client could have registered.
                self._guard.forget((key, endpoint))
                self._guard.missing((key, endpoint), Absence.AFTER_OUTAGE, now)
        self._let_go(key, {endpoint for endpoint in endpoints if endpoint.is_among(mentioned)})

    def _report(
        self,
        losses: Mapping[ServiceKey, Offer],
        before: Mapping[ServiceKey, Offer | None],
        total: int,
        now: float,
        *,
        after_outage: bool,
    ) -> None:
        """Tell the guard why each lost endpoint is missing, and keep those that may not go."""
        absences: dict[tuple[ServiceKey, Endpoint], Absence] = {}
        for key, lost in losses.items():
            absence = Absence.UNEXPLAINED
            if after_outage:
                absence = Absence.AFTER_OUTAGE
            elif _count_new(before[key], self._listed.get(key)) >= len(lost.endpoints):
                absence = Absence.REPLACED
            for endpoint in lost.endpoints:
                is_announced = endpoint.is_among(self._deregistered.get(key, frozenset()))
                absences[key, endpoint] = Absence.ANNOUNCED if is_announced else absence
        if not self.is_current:
            unexplained = [each for each, why in absences.items() if why is Absence.UNEXPLAINED]
            # The reader checks what it loses sight of, but it has never seen these.
            doubted = (each for each, why in absences.items() if why in _UNANNOUNCED)
            self._unseen = {each for each in doubted if self._hides(each[0])}
            absences |= dict.fromkeys(self._unseen, Absence.AFTER_OUTAGE)
            if 2 * len(unexplained) > total:
                # We were not there to see a restart, and this is what one leaves.
                absences |= dict.fromkeys(unexplained, Absence.AFTER_OUTAGE)

        for key, lost in losses.items():
            if kept := tuple(
                endpoint
                for endpoint in lost.endpoints
                if not self._guard.missing((key, endpoint), absences[key, endpoint], now)
            ):
                earlier = self._held.get(key) or Offer(self.registry, key)
                self._held[key] = earlier._replace(
                    endpoints=earlier.endpoints + kept, ports=earlier.ports | lost.ports
                )

    def _let_go(self, key: ServiceKey, endpoints: Set[Endpoint]) -> None:
        for endpoint in endpoints:
            self._guard.forget((key, endpoint))
            self._unseen.discard((key, endpoint))
        held = self._held.pop(key)
        if rest := tuple(endpoint for endpoint in held.endpoints if endpoint not in endpoints):
            self._held[key] = held._replace(endpoints=rest)

    # Names.

    def _drop_new_aliases(self, before: Mapping[ServiceKey, Offer | None]) -> None:
        for key, earlier in before.items():
            is_known = earlier or self._needs_stored_name(key)
            if key in self._listed and self._listed[key].is_alias and not is_known:
                del self._listed[key]

    def _rename(self, changed: Set[ServiceKey]) -> None:
        """A service keeps its name for life, so that a name never passes to another unnoticed."""
        for key in changed:
            if not self._needs_name(key):
                self._claims.release(key)
        unnamed = [key for key in changed if key in self._listed and key not in self._claims.names]
        for key in sorted(unnamed, key=lambda key: (not self._is_imported(key), key.precedence)):
            self._claims.claim(key, self._needs_name)

    def _is_imported(self, key: ServiceKey) -> bool:
        return key in self._held or (key in self._listed and self._listed[key].wanted)

    def _needs_name(self, key: ServiceKey) -> bool:
        return self._is_imported(key) or self._needs_stored_name(key)

    def _needs_stored_name(self, key: ServiceKey) -> bool:
        return key in self._claims.names and self._is_stored(self._claims.names[key], key)


def _sockets(offer: Offer) -> set[Socket]:
    return {(e.address, port.number) for e in offer.endpoints for port in e.ports}


def _count_new(before: Offer | None, after: Offer | None) -> int:
    """Healthy endpoints at new addresses. A restarted registry gets back only the old ones."""
    if before is None or after is None:
        return 0
    known = before.listed | _sockets(before)
    return sum(not endpoint.is_among(known) for endpoint in after.endpoints)
