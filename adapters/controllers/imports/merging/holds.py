"""Holds the endpoints that one registry stopped listing, until the deletion guard lets them go.

In: the services as they were before a listing, from `RegistryCache`. Out: `services`, the held
endpoints, which the cache adds to the listed ones.
"""

from collections.abc import Callable, Iterator, Mapping, Set

from adapters.controllers.imports.discovery.model import (
    DiscoveredEndpoint,
    DiscoveredService,
    Socket,
)
from adapters.controllers.imports.naming.names import ServiceKey
from adapters.core.deletion_guard import Absence, DeletionGuard
from adapters.core.foreign import Hidden
from adapters.core.model import Problem, Severity

_EndpointKey = tuple[ServiceKey, DiscoveredEndpoint]
Guard = DeletionGuard[_EndpointKey]
Before = Mapping[ServiceKey, DiscoveredService | None]
"""The services that a listing changed, as they were until then."""

_MIN_REQUEUE_DELAY = 1.0
_UNANNOUNCED = (Absence.UNEXPLAINED, Absence.AFTER_OUTAGE)


class HeldEndpoints:
    """Tells one registry's deletion guard why each endpoint is missing, and keeps those it holds.

    `listed` is the registry's latest listing, which the caller keeps up to date.
    """

    def __init__(
        self, registry: str, guard: Guard, listed: Mapping[ServiceKey, DiscoveredService]
    ) -> None:
        self.services: dict[ServiceKey, DiscoveredService] = {}  # With the held endpoints only.
        self._registry = registry
        self._guard = guard
        self._listed = listed
        self._outages = self._reconciled_outages = 0
        self._deregistered: Mapping[ServiceKey, Set[Socket]] = {}
        self._hidden = Hidden()
        self._unseen: set[_EndpointKey] = set()  # Stored and never listed: an ACL may hide them.

    def of(self, key: ServiceKey) -> tuple[DiscoveredEndpoint, ...]:
        return self.services[key].endpoints if key in self.services else ()

    def put_metadata(
        self, outages: int, deregistered: Mapping[ServiceKey, Set[Socket]], hidden: Hidden
    ) -> None:
        self._outages, self._deregistered, self._hidden = outages, deregistered, hidden

    def leader_wrote(self, key: ServiceKey, stored: DiscoveredService | None) -> bool:
        """Releases the unseen endpoints that the leader removed. False if none can be affected."""
        if not (key in self.services and self._unseen):
            return False
        sockets = _sockets(stored) if stored else set()
        unseen = (endpoint for endpoint in self.of(key) if (key, endpoint) in self._unseen)
        self._release(key, {endpoint for endpoint in unseen if not endpoint.is_among(sockets)})
        return True

    def reconcile(
        self,
        before: Before,
        now: float,
        *,
        is_first: bool,
        is_failing: bool,
        owns: Callable[[ServiceKey], bool],
    ) -> Set[ServiceKey]:
        """Holds what a listing lost, if the guard says so. Returns the services it let go of."""
        losses = {
            key: lost
            for key, service in before.items()
            if service and (lost := service.missing_from(self._listed.get(key)))
        }
        total = self._count_endpoints(before) if losses else 0
        after_outage = self._outages != self._reconciled_outages
        self._reconciled_outages = self._outages
        for key in self.services.keys() & before.keys():
            self._review(key, now, after_outage=after_outage)
        absences = self._absences(losses, before, after_outage=after_outage)
        if is_first:
            absences |= self._absences_at_start(absences, total)
        for lost in losses.values():
            self._hold(lost, absences, now)

        def is_confirmed(missing: _EndpointKey) -> bool:
            return not (is_failing or self._may_be_hidden(missing))

        allowed: dict[ServiceKey, set[DiscoveredEndpoint]] = {}
        for key, endpoint in self._guard.review(now, total, is_current=is_confirmed):
            allowed.setdefault(key, set()).add(endpoint)
        for key, endpoints in allowed.items():
            self._release(key, endpoints)
        for key in losses.keys() & self.services.keys():
            if not owns(key):  # Every shard counts the whole registry, but holds only its own.
                self._release(key, set(self.of(key)))
        return allowed.keys()

    def requeue_at(self, key: ServiceKey, now: float) -> float | None:
        """When a hold on that service may next run out."""
        if key not in self.services:
            return None
        until = min(self._guard.held_until((key, endpoint)) or now for endpoint in self.of(key))
        return until if until > now else now + max(self._guard.hold, _MIN_REQUEUE_DELAY)

    def problems(self, key: ServiceKey) -> Iterator[Problem]:
        subject, held = f"{key} in {self._registry}", self.of(key)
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

    def _count_endpoints(self, before: Before) -> int:
        """Those in place before this listing: new ones must not make a removal look small."""
        services = [*{**self._listed, **before}.values(), *self.services.values()]
        return sum(len(service.endpoints) for service in services if service)

    def _review(self, key: ServiceKey, now: float, *, after_outage: bool) -> None:
        """Releases the endpoints that the registry lists again, or reports as deregistered."""
        listed = self._listed[key].listed if key in self._listed else frozenset()
        mentioned = listed.union(self._deregistered.get(key, ()))
        endpoints = self.of(key)
        for endpoint in endpoints if after_outage else ():
            if (self._guard.held_until((key, endpoint)) or now) <= now:
                # Its hold ran out while no client could have registered, so it starts again.
                self._guard.forget((key, endpoint))
                self._guard.missing((key, endpoint), Absence.AFTER_OUTAGE, now)
        self._release(key, {endpoint for endpoint in endpoints if endpoint.is_among(mentioned)})

    def _absences(
        self, losses: Mapping[ServiceKey, DiscoveredService], before: Before, *, after_outage: bool
    ) -> dict[_EndpointKey, Absence]:
        absences: dict[_EndpointKey, Absence] = {}
        for key, lost in losses.items():
            absence = Absence.UNEXPLAINED
            if after_outage:
                absence = Absence.AFTER_OUTAGE
            elif _count_new(before[key], self._listed.get(key)) >= len(lost.endpoints):
                absence = Absence.REPLACED
            for endpoint in lost.endpoints:
                is_announced = endpoint.is_among(self._deregistered.get(key, frozenset()))
                absences[key, endpoint] = Absence.CONFIRMED if is_announced else absence
        return absences

    def _absences_at_start(
        self, absences: Mapping[_EndpointKey, Absence], total: int
    ) -> dict[_EndpointKey, Absence]:
        """Corrections for the first listing, which is compared with the stored objects."""
        # A reader finds out whether an ACL hides an instance only if it has seen that instance.
        unannounced = (each for each, why in absences.items() if why in _UNANNOUNCED)
        self._unseen = {each for each in unannounced if self._hides(each[0])}
        unexplained = [each for each, why in absences.items() if why is Absence.UNEXPLAINED]
        # The registry may have restarted while svcmirror was stopped.
        lost_in_restart = unexplained if 2 * len(unexplained) > total else ()
        return dict.fromkeys([*self._unseen, *lost_in_restart], Absence.AFTER_OUTAGE)

    def _hold(
        self, lost: DiscoveredService, absences: Mapping[_EndpointKey, Absence], now: float
    ) -> None:
        key = lost.key
        if kept := tuple(
            endpoint
            for endpoint in lost.endpoints
            if not self._guard.missing((key, endpoint), absences[key, endpoint], now)
        ):
            earlier = self.services.get(key) or DiscoveredService(self._registry, key)
            self.services[key] = earlier._replace(
                endpoints=earlier.endpoints + kept, ports=earlier.ports | lost.ports
            )

    def _release(self, key: ServiceKey, endpoints: Set[DiscoveredEndpoint]) -> None:
        for endpoint in endpoints:
            self._guard.forget((key, endpoint))
            self._unseen.discard((key, endpoint))
        held = self.services.pop(key)
        if rest := tuple(endpoint for endpoint in held.endpoints if endpoint not in endpoints):
            self.services[key] = held._replace(endpoints=rest)

    def _may_be_hidden(self, missing: _EndpointKey) -> bool:
        return missing in self._unseen and self._hides(missing[0])

    def _hides(self, key: ServiceKey) -> bool:
        if (listed := self._listed.get(key)) is None:
            return self._hidden.services
        return listed.is_partial or self._hidden.instances


def _sockets(service: DiscoveredService) -> set[Socket]:
    return {(e.address, port.number) for e in service.endpoints for port in e.ports}


def _count_new(before: DiscoveredService | None, after: DiscoveredService | None) -> int:
    """Healthy endpoints at new addresses. A restarted registry gets back only the old ones."""
    if before is None or after is None:
        return 0
    known = before.listed | _sockets(before)
    return sum(not endpoint.is_among(known) for endpoint in after.endpoints)
