"""Remembers one registry's services, and the object name of each.

In: the converted services of each listing. Out: the listed and the held endpoints of a name, to
`MergedServices`.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Set
from typing import Any

from adapters.controllers.imports.discovery.model import DiscoveredService, Socket
from adapters.controllers.imports.merging.borrowed import BorrowedEndpoints
from adapters.controllers.imports.merging.holds import Before, Guard, HeldEndpoints
from adapters.controllers.imports.naming.name_claims import NameClaims
from adapters.controllers.imports.naming.names import Naming, ServiceKey
from adapters.core.foreign import Hidden
from adapters.core.informer import Informer
from adapters.core.model import Problem


class RegistryCache:
    """The services of one registry: those it lists, and those that the deletion guard holds.

    Until the registry has listed, the services are restored from the stored objects. The first
    listing is then compared with them, as any listing is with the one before.

    `owns` says whether a name is this shard's. `is_stored` says whether the objects of that name
    were written for that service.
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
        self.is_current = False  # Its first listing has been reconciled.
        self._informer: Informer[Any] | None = None  # Once it has listed.
        self._owns = owns
        self._is_stored = is_stored
        self._listed: dict[ServiceKey, DiscoveredService] = {}
        # The services that have changed since `reconcile`, as they were then.
        self._before: dict[ServiceKey, DiscoveredService | None] = {}
        self._held = HeldEndpoints(registry, guard, self._listed)
        self._borrowed = BorrowedEndpoints(self._listed)
        self._claims = NameClaims(registry, naming)

    def restore(self, name: str, service: DiscoveredService | None) -> None:
        """Takes what the stored objects of that name hold from this registry."""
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

    def put_metadata(
        self, outages: int, deregistered: Mapping[ServiceKey, Set[Socket]], hidden: Hidden
    ) -> list[str]:
        """Takes the metadata that came with a listing. Returns the names that it may affect."""
        self._held.put_metadata(outages, deregistered, hidden)
        for key in self._held.services:
            self._touch(key)
        return [self._claims.names[key] for key in self._held.services]

    def stored_changed(self, name: str) -> None:
        """Marks the service for `reconcile`: with its objects gone, it may lose its name."""
        key = self._claims.holders.get(name)
        if key is not None and self.is_current and not self._is_imported(key):
            self._touch(key)

    def leader_wrote(self, name: str, stored: DiscoveredService | None) -> None:
        """A standby must not bring back a held endpoint that its leader has removed."""
        key = self._claims.holders.get(name)
        if key is not None and self._held.leader_wrote(key, stored):
            self._touch(key)

    def listed(self, informer: Informer[Any]) -> None:
        self._informer = informer

    @property
    def is_failing(self) -> bool:
        return self._informer is not None and self._informer.error is not None

    def is_silent_for(self, seconds: float, now: float) -> bool:
        """A read that hangs has not failed yet, but has told us nothing either."""
        contact = self._informer.last_contact if self._informer else None
        return contact is not None and now >= contact + seconds

    def unlisted(self, stored: DiscoveredService | None) -> DiscoveredService | None:
        return stored and stored.missing_from(self._listed.get(stored.key))

    def names(self) -> Iterable[str]:
        return self._claims.holders.keys()

    def reconcile(self, now: float) -> None:
        """Handles the changes since the last call together, so that a mass removal shows as one."""
        if self._informer is None:
            return
        before, self._before = self._before, {}
        if not self.is_current:
            before = dict.fromkeys(self._listed) | before
            self._borrowed.restore(before)
        self._borrowed.take_back(before)
        self._drop_new_aliases(before)
        released = self._held.reconcile(
            before,
            now,
            is_first=not self.is_current,
            is_failing=self.is_failing,
            owns=lambda key: self._owns(self._claims.names[key]),
        )
        self.is_current = True
        self._rename({*before, *released})

    def holder(self, name: str) -> ServiceKey | None:
        return self._claims.holders.get(name)

    def is_named_otherwise(self, key: ServiceKey, name: str) -> bool:
        return self._claims.names.get(key, name) != name

    def has_endpoints(self, name: str) -> bool:
        """Without the held ones, which may well be gone."""
        key = self.holder(name)
        return bool(key and (service := self._current(key)) and service.endpoints)

    def known(self, key: ServiceKey) -> DiscoveredService:
        """Every endpoint of that service that is in place."""
        service = self._current(key) or DiscoveredService(self.registry, key)
        held = self._held.of(key)
        return service._replace(endpoints=service.endpoints + held)

    def services(self, name: str) -> list[DiscoveredService]:
        key = self._claims.holders.get(name)
        if key is None:
            return []
        return list(filter(None, (self._current(key), self._held.services.get(key))))

    def requeue_at(self, name: str, now: float) -> float | None:
        """When a hold on that name may next run out."""
        key = self.holder(name)
        return None if key is None else self._held.requeue_at(key, now)

    def problems(self, name: str) -> Iterator[Problem]:
        if (key := self.holder(name)) is not None:
            yield from self._claims.problems(key)
            yield from self._held.problems(key)

    def _current(self, key: ServiceKey) -> DiscoveredService | None:
        return self._listed.get(key) if self.is_current else self._before.get(key)

    def _touch(self, key: ServiceKey) -> None:
        """Has the next `reconcile` look at this service."""
        self._before.setdefault(key, self._listed.get(key) if self.is_current else None)

    # Names.

    def _drop_new_aliases(self, before: Before) -> None:
        for key, earlier in before.items():
            is_known = earlier or self._needs_stored_name(key)
            if key in self._listed and self._listed[key].is_alias and not is_known:
                del self._listed[key]

    def _rename(self, changed: Set[ServiceKey]) -> None:
        """Frees unused names, and names new services. One that has a name keeps it."""
        for key in changed:
            if not self._needs_name(key):
                self._claims.release(key)
        unnamed = [key for key in changed if key in self._listed and key not in self._claims.names]
        for key in sorted(unnamed, key=lambda key: (not self._is_imported(key), key.precedence)):
            self._claims.claim(key, self._needs_name)

    def _is_imported(self, key: ServiceKey) -> bool:
        return key in self._held.services or (key in self._listed and self._listed[key].wanted)

    def _needs_name(self, key: ServiceKey) -> bool:
        return self._is_imported(key) or self._needs_stored_name(key)

    def _needs_stored_name(self, key: ServiceKey) -> bool:
        return key in self._claims.names and self._is_stored(self._claims.names[key], key)
