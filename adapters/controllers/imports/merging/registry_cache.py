"""What we believe of one registry: what it lists, and what the deletion guard holds back."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Set
from typing import Any

from adapters.controllers.imports.discovery.model import (
    DiscoveredEndpoint,
    DiscoveredService,
    Socket,
)
from adapters.controllers.imports.naming.name_claims import NameClaims
from adapters.controllers.imports.naming.names import Naming, ServiceKey
from adapters.core.deletion_guard import Absence, DeletionGuard
from adapters.core.foreign import Hidden
from adapters.core.informer import Informer
from adapters.core.model import Problem, Severity

Guard = DeletionGuard[tuple[ServiceKey, DiscoveredEndpoint]]

_MIN_REVIEW_DELAY = 1.0
_UNANNOUNCED = (Absence.UNEXPLAINED, Absence.AFTER_OUTAGE)


class RegistryCache:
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
        self._listed: dict[ServiceKey, DiscoveredService] = {}
        self._before: dict[
            ServiceKey, DiscoveredService | None
        ] = {}  # Of those changed since `reconcile`.
        self._held: dict[
            ServiceKey, DiscoveredService
        ] = {}  # The endpoints that the guard has yet to let go.
        self._outages = self._reconciled_outages = 0
        self._deregistered: Mapping[ServiceKey, Set[Socket]] = {}
        self._hidden = Hidden()
        self._unseen: set[tuple[ServiceKey, DiscoveredEndpoint]] = (
            set()
        )  # Held, and perhaps only hidden.
        self._claims = NameClaims(registry, naming)

    def restore(self, name: str, service: DiscoveredService | None) -> None:
        """Take what the stored objects of that name hold from this registry."""
        if self.is_current:
            return
        if (previous := self._claims.holders.get(name)) is not None:
            self._before.pop(previous, None)
            self._claims.release(previous)
        if service is not None:
            self._before[service.key] = service
            self._claims.put(service.key, name)

    def put(self, key: ServiceKey, service: DiscoveredService | None) -> None:
        self._touch(key)
        if service is None:
            self._listed.pop(key, None)
        else:
            self._listed[key] = service

    def explain(
        self, outages: int, deregistered: Mapping[ServiceKey, Set[Socket]], hidden: Hidden
    ) -> list[str]:
        """Take the metadata that came with a listing. Returns the names that it may affect."""
        self._outages, self._deregistered, self._hidden = outages, deregistered, hidden
        for key in self._held:
            self._touch(key)
        return [self._claims.names[key] for key in self._held]

    def stored_changed(self, name: str) -> None:
        """A name that only its stored objects kept may now be free."""
        key = self._claims.holders.get(name)
        if key is not None and self.is_current and not self._is_imported(key):
            self._touch(key)

    def written(self, name: str, stored: DiscoveredService | None) -> None:
        """A standby must not bring back what its leader, who saw it go, has removed."""
        key = self._claims.holders.get(name)
        if key is not None and key in self._held and self._unseen:
            sockets = _sockets(stored) if stored else set()
            unseen = (e for e in self._held[key].endpoints if (key, e) in self._unseen)
            self._release(key, {endpoint for endpoint in unseen if not endpoint.is_among(sockets)})
            self._touch(key)

    def listed(self, informer: Informer[Any]) -> None:
        self._informer = informer

    @property
    def is_failing(self) -> bool:
        return self._informer is not None and self._informer.error is not None

    def unlisted(self, stored: DiscoveredService | None) -> DiscoveredService | None:
        return stored and stored.missing_from(self._listed.get(stored.key))

    def names(self) -> Iterable[str]:
        return self._claims.holders.keys()

    def reconcile(self, now: float) -> None:
        """Judge the changes since the last call as one: only together do they show their size."""
        if self._informer is None:
            return
        before, self._before = self._before, {}
        if not self.is_current:
            before = dict.fromkeys(self._listed) | before
        self._drop_new_aliases(before)
        losses = {
            key: lost
            for key, service in before.items()
            if service and (lost := service.missing_from(self._listed.get(key)))
        }
        total = self._count_endpoints(before) if losses else 0
        after_outage = self._outages != self._reconciled_outages
        self._reconciled_outages = self._outages
        for key in self._held.keys() & before.keys():
            self._review_held(key, now, after_outage=after_outage)
        self._report(losses, before, total, now, after_outage=after_outage)
        self.is_current = True

        allowed: dict[ServiceKey, set[DiscoveredEndpoint]] = {}
        for key, endpoint in self._guard.review(now, total, is_current=self._confirms):
            allowed.setdefault(key, set()).add(endpoint)
        for key, endpoints in allowed.items():
            self._release(key, endpoints)
        for key in losses.keys() & self._held.keys():
            # Every shard counts the whole registry, but holds only its own names.
            if not self._owns(self._claims.names[key]):
                self._release(key, set(self._held[key].endpoints))
        self._rename({*before, *allowed})

    def holder(self, name: str) -> ServiceKey | None:
        return self._claims.holders.get(name)

    def known(self, key: ServiceKey) -> DiscoveredService:
        """Every endpoint of that service that is in place."""
        service = self._current(key) or DiscoveredService(self.registry, key)
        held = self._held[key].endpoints if key in self._held else ()
        return service._replace(endpoints=service.endpoints + held)

    def services(self, name: str) -> list[DiscoveredService]:
        key = self._claims.holders.get(name)
        if key is None:
            return []
        return [service for service in (self._current(key), self._held.get(key)) if service]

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
        subject = f"{key} in {self.registry}"
        yield from self._claims.problems(key)
        held = self._held[key].endpoints if key in self._held else ()
        if unseen := sum(self._may_be_hidden((key, endpoint)) for endpoint in held):
            yield Problem(
                "RemovalHeld",
                f"{unseen} stored instance(s) of {subject} are not listed, and stay for as long "
                "as an ACL may be hiding them",
                "let the token read every service and node; if they are gone, send the daemon "
                "SIGUSR2",
            )
        elif held:
            yield Problem(
                "RemovalHeld",
                f"{len(held)} instance(s) of {subject} are no longer listed, and stay "
                "for --removal-hold in case they register again",
                "if they are gone, send the daemon SIGUSR2",
                Severity.NOTE,
            )

    def _current(self, key: ServiceKey) -> DiscoveredService | None:
        return self._listed.get(key) if self.is_current else self._before.get(key)

    def _touch(self, key: ServiceKey) -> None:
        self._before.setdefault(key, self._listed.get(key) if self.is_current else None)

    # Missing endpoints.

    def _confirms(self, missing: tuple[ServiceKey, DiscoveredEndpoint]) -> bool:
        """Only a registry that still says so, and hides nothing, can confirm a removal."""
        return not (self.is_failing or self._may_be_hidden(missing))

    def _may_be_hidden(self, missing: tuple[ServiceKey, DiscoveredEndpoint]) -> bool:
        return missing in self._unseen and self._hides(missing[0])

    def _hides(self, key: ServiceKey) -> bool:
        if (listed := self._listed.get(key)) is None:
            return self._hidden.services
        return listed.is_partial or self._hidden.instances

    def _count_endpoints(self, before: Mapping[ServiceKey, DiscoveredService | None]) -> int:
        """Those in place before this listing: newcomers must not make a removal look small."""
        services = [*{**self._listed, **before}.values(), *self._held.values()]
        return sum(len(service.endpoints) for service in services if service)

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
        self._release(key, {endpoint for endpoint in endpoints if endpoint.is_among(mentioned)})

    def _report(
        self,
        losses: Mapping[ServiceKey, DiscoveredService],
        before: Mapping[ServiceKey, DiscoveredService | None],
        total: int,
        now: float,
        *,
        after_outage: bool,
    ) -> None:
        """Tell the guard why each lost endpoint is missing, and keep those that may not go."""
        absences: dict[tuple[ServiceKey, DiscoveredEndpoint], Absence] = {}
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
                earlier = self._held.get(key) or DiscoveredService(self.registry, key)
                self._held[key] = earlier._replace(
                    endpoints=earlier.endpoints + kept, ports=earlier.ports | lost.ports
                )

    def _release(self, key: ServiceKey, endpoints: Set[DiscoveredEndpoint]) -> None:
        for endpoint in endpoints:
            self._guard.forget((key, endpoint))
            self._unseen.discard((key, endpoint))
        held = self._held.pop(key)
        if rest := tuple(endpoint for endpoint in held.endpoints if endpoint not in endpoints):
            self._held[key] = held._replace(endpoints=rest)

    # Names.

    def _drop_new_aliases(self, before: Mapping[ServiceKey, DiscoveredService | None]) -> None:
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


def _sockets(service: DiscoveredService) -> set[Socket]:
    return {(e.address, port.number) for e in service.endpoints for port in e.ports}


def _count_new(before: DiscoveredService | None, after: DiscoveredService | None) -> int:
    """Healthy endpoints at new addresses. A restarted registry gets back only the old ones."""
    if before is None or after is None:
        return 0
    known = before.listed | _sockets(before)
    return sum(not endpoint.is_among(known) for endpoint in after.endpoints)
