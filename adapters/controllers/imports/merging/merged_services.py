"""Decides which services and endpoints each imported name has, across all registries.

In: changes of the registries' informers, and of the stored objects. Out: the `DiscoveredService`s
of a name, which the view hands to the translator.
"""

import functools
from collections.abc import Callable, Iterable, Iterator, Sequence

from adapters.controllers.imports.config import ImportConfig
from adapters.controllers.imports.discovery.informer import ListingMetadata
from adapters.controllers.imports.discovery.model import DiscoveredService
from adapters.controllers.imports.merging.failover import EndpointGrace
from adapters.controllers.imports.merging.holds import Guard
from adapters.controllers.imports.merging.registry_cache import RegistryCache
from adapters.controllers.imports.merging.stored import StoredHosts
from adapters.controllers.imports.naming.names import ServiceKey
from adapters.core.deletion_guard import DeletionGuard
from adapters.core.foreign import ForeignService
from adapters.core.informer import Change
from adapters.core.model import Problem
from adapters.core.scope import Shard

_MAX_WATCH_LAG = 5.0


class MergedServices:
    """One `RegistryCache` and one `EndpointGrace` for each registry, read by name.

    `writing_for` gives the seconds for which this replica has been the writer, or 0.
    """

    def __init__(
        self,
        config: ImportConfig,
        registries: Sequence[str],
        shard: Shard,
        stored: StoredHosts,
        *,
        writing_for: Callable[[], float],
        removal_hold: float,
        poll_interval: float,
    ) -> None:
        self._config = config
        self._stored = stored
        self._writing_for = writing_for
        self.guards: dict[str, Guard] = {}
        self.caches: dict[str, RegistryCache] = {}

        def owns(name: str) -> bool:
            names = (name, *stored.former_names(name))
            return any(shard.owns(config.naming.namespace, each) for each in names)

        for registry in registries:
            guard = self.guards[f"{config.mark.flow}/{registry}"] = DeletionGuard(removal_hold)
            is_stored = functools.partial(stored.stands_for, registry)
            self.caches[registry] = RegistryCache(registry, config.naming, guard, owns, is_stored)
        self._graces = {registry: EndpointGrace(poll_interval) for registry in registries}
        self._to_restore: set[str] = set()  # Names whose stored objects the caches have not seen.
        self._has_reconciled = False
        self._unconverted: dict[tuple[str, ServiceKey], ForeignService] = {}  # `convert` raised.

    # Queries.

    def services(self, name: str) -> list[DiscoveredService]:
        """Listed, held by the deletion guard, or kept by the failover grace."""
        cached = (service for cache in self.caches.values() for service in cache.services(name))
        return [*cached, *filter(None, (grace.kept(name) for grace in self._graces.values()))]

    def has_endpoints(self, name: str) -> bool:
        """Whether a registry lists a healthy instance, to this replica or to its leader."""
        is_listed = any(cache.has_endpoints(name) for cache in self.caches.values())
        return is_listed or any(grace.kept(name) for grace in self._graces.values())

    def successor(self, name: str) -> str | None:
        """The name that the services of these stored objects now have, if it is another."""
        successor = self._stored.successor(name)
        if successor is None or any(service.wanted for service in self.services(name)):
            return None
        return successor

    def problems(self, name: str) -> Iterator[Problem]:
        return (problem for cache in self.caches.values() for problem in cache.problems(name))

    def deadlines(self, name: str, now: float) -> Iterator[float | None]:
        """When each hold and grace period of that name may run out."""
        yield from (cache.requeue_at(name, now) for cache in self.caches.values())
        yield from (grace.ends_at(name) for grace in self._graces.values())

    def may_see_other_writer(self) -> bool:
        """The watch may report a former leader's last writes after this replica has taken over."""
        return self._writing_for() < _MAX_WATCH_LAG

    def restores_from_stored(self) -> bool:
        """Whether the stored objects stand in for a registry that has yet to list.

        A standby follows what the leader writes. The writer must not follow itself: between two
        of its writes, an endpoint on its way from one object to another may be in neither.
        """
        if all(cache.is_current for cache in self.caches.values()):
            return False
        return not (self._has_reconciled and self._writing_for())

    # Commands.

    def reconcile(self, now: float) -> None:
        """Judges the changes since the last call. Does nothing until the cluster has listed."""
        if not self._stored.has_synced:
            return
        for name in sorted(self._to_restore):
            services = self._stored.services(name)
            for registry, cache in self.caches.items():
                cache.restore(name, services.get(registry))
        self._to_restore.clear()
        self._has_reconciled = True
        for cache in self.caches.values():
            cache.reconcile(now)

    def refresh(self, name: str, now: float) -> None:
        """Runs a name's timers, and retries any conversion that failed, which may raise again."""
        for registry, grace in self._graces.items():
            if grace.kept(name):
                cache = self.caches[registry]
                is_behind = cache.is_failing or cache.is_silent_for(grace.duration, now)
                grace.review(name, now, is_behind=is_behind)
        self.reconcile(now)
        for registry, cache in self.caches.items():
            key = cache.holder(name)
            if key and (foreign := self._unconverted.get((registry, key))):
                self._convert(registry, key, foreign)
                cache.reconcile(now)

    def registry_changed(self, change: Change) -> Iterable[str]:
        """Takes one item of a registry's listing. Returns the names that it may affect."""
        registry, item = change.kind, change.item
        if isinstance(item, ListingMetadata):
            sockets = {
                ServiceKey(found.app, found.name): self._config.converter.sockets(found.instances)
                for found in item.deregistered
            }
            return self.caches[registry].put_metadata(item.outages, sockets, item.hidden)
        try:
            self._convert(registry, change.key, item)
        except Exception:  # `refresh` tries again, and raises for that name alone.
            self._follow_health_only(registry, change.key, item)
        return self._config.naming.candidates(registry, change.key)

    def stored_changed(self, change: Change, now: float) -> set[str]:
        """Takes a change of a stored object. Returns the names that the object had or has."""
        names = self._stored.names_in(change)
        is_standby = self._has_reconciled and self.may_see_other_writer()
        before = {name: self._stored.services(name) for name in names if is_standby}
        self._stored.put(change)
        for name in names:
            for cache in self.caches.values():
                cache.stored_changed(name)
        for name, earlier in before.items():
            stored = self._stored.services(name)
            for registry, cache in self.caches.items():
                cache.leader_wrote(name, stored.get(registry))
                unlisted = cache.unlisted(stored.get(registry)) if cache.is_current else None
                self._graces[registry].leader_wrote(name, earlier.get(registry), unlisted, now)
        if self.restores_from_stored():
            self._to_restore.update(names)
        return names

    def _convert(self, registry: str, key: ServiceKey, foreign: ForeignService | None) -> None:
        service = foreign and self._config.converter.convert(registry, foreign)
        self._unconverted.pop((registry, key), None)
        self._put(registry, key, service)

    def _follow_health_only(self, registry: str, key: ServiceKey, foreign: ForeignService) -> None:
        """For a service that cannot be converted: drops the known endpoints that are now dead."""
        self._unconverted[registry, key] = foreign
        sockets = self._config.converter.sockets
        healthy = sockets(instance for instance in foreign.instances if instance.healthy)
        known = self.caches[registry].known(key)
        endpoints = tuple(endpoint for endpoint in known.endpoints if endpoint.is_among(healthy))
        listed = sockets(foreign.instances)
        self._put(registry, key, known._replace(endpoints=endpoints, listed=listed))

    def _put(self, registry: str, key: ServiceKey, service: DiscoveredService | None) -> None:
        self.caches[registry].put(key, service)
        if service:
            for name in self._config.naming.candidates(registry, key):
                self._graces[registry].registry_listed(name, service)
