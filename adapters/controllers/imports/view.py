"""Merges what every registry services into the objects that each host should have."""

import functools
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from adapters.controllers.imports.config import ImportConfig
from adapters.controllers.imports.discovery.informer import ListingMetadata
from adapters.controllers.imports.discovery.model import DiscoveredService
from adapters.controllers.imports.merging.failover import Hearsay, Rumour
from adapters.controllers.imports.merging.registry_cache import Guard, RegistryCache
from adapters.controllers.imports.merging.retention import Retention, next_review, timestamp
from adapters.controllers.imports.merging.stored import StoredHosts
from adapters.controllers.imports.naming.address_pool import AddressPool
from adapters.controllers.imports.naming.addresses import CLAIMS, AddressAllocator
from adapters.controllers.imports.naming.names import ServiceKey
from adapters.controllers.imports.rendering import translation
from adapters.controllers.imports.rendering.translator import Translator
from adapters.core.deletion_guard import DeletionGuard
from adapters.core.foreign import ForeignService
from adapters.core.informer import Change, Informer
from adapters.core.interfaces import Unapplied, View
from adapters.core.model import ABSENT, WAITING, Desired, ObjectRef, Problem, Severity
from adapters.core.scope import Shard

_MAX_USUAL_POLL = 5.0
_MAX_WATCH_LAG = 5.0


class ImportView(View):
    """Takes the changes of the registries' informers, of the stored objects and of address claims.

    `writing_for` gives the seconds for which this replica has been the writer, or 0.
    """

    def __init__(
        self,
        config: ImportConfig,
        registries: Sequence[str],
        shard: Shard,
        retention: Retention,
        *,
        writing_for: Callable[[], float],
        removal_hold: float,
        poll_interval: float,
    ) -> None:
        self._config = config
        self._retention = retention
        self._writing_for = writing_for
        self._stored = StoredHosts(config)
        pool = AddressPool(config.address_ranges, config.mark, config.naming.namespace, shard)
        self._allocator = AddressAllocator(pool)
        self._translator = Translator(config, self._stored, self._allocator)
        self._guards: dict[str, Guard] = {}
        self._caches: dict[str, RegistryCache] = {}
        owns = functools.partial(shard.owns, config.naming.namespace)
        for registry in registries:
            guard = self._guards[f"{config.mark.flow}/{registry}"] = DeletionGuard(removal_hold)
            is_stored = functools.partial(self._stored.stands_for, registry)
            self._caches[registry] = RegistryCache(registry, config.naming, guard, owns, is_stored)
        patience = 2 * poll_interval + _MAX_USUAL_POLL
        self._hearsay = {registry: Hearsay(patience) for registry in registries}
        self._to_restore: set[str] = set()
        self._unlisted_kinds = {kind.kind for kind in config.renderer.kinds}
        self._has_reconciled = False
        self._read_at: float | None = None
        self._desired: dict[ObjectRef, Desired] = {}  # As of each one's last `refresh`.
        self._unreadable: dict[
            tuple[str, ServiceKey], ForeignService
        ] = {}  # ServiceConverter raised.

    @property
    def guards(self) -> Mapping[str, Guard]:
        return self._guards

    def apply(self, change: Change, now: float) -> Iterable[ObjectRef]:
        if now != self._read_at:
            # Nobody may have asked since the last listing, and each is judged on its own.
            self._reconcile_caches(now)
            self._read_at = now
        names: Iterable[str]
        if change.kind == CLAIMS:
            names = self._allocator.put(change)
        elif (cache := self._caches.get(change.kind)) is None:
            names = self._store(change, now)
            if self._follows_stored():
                self._to_restore.update(names)
            elif not self._may_hear_other_writer():
                names = list(filter(self._translator.is_outdated, names))
        elif isinstance(change.item, ListingMetadata):
            sockets = {
                ServiceKey(found.app, found.name): self._config.converter.sockets(found.instances)
                for found in change.item.deregistered
            }
            names = cache.explain(change.item.outages, sockets, change.item.hidden)
        else:
            names = self._config.naming.candidates(cache.registry, change.key)
            try:
                self._take(cache, change.key, change.item)
            except Exception:  # `refresh` tries again, and raises for that name alone.
                self._take_health(cache, change.key, change.item)
        return map(self._config.ref, names)

    def listed(self, informer: Informer[Any]) -> Iterable[ObjectRef]:
        if (cache := self._caches.get(informer.kind)) is None:
            self._unlisted_kinds.discard(informer.kind)
            return ()
        cache.listed(informer)
        return map(self._config.ref, {*cache.names(), *self._stored.names()})

    def refresh(self, ref: ObjectRef, now: float) -> None:
        if (desired := self._evaluate(ref, now)).present:
            self._desired[ref] = desired
        else:
            self._desired.pop(ref, None)

    def desired(self, ref: ObjectRef, now: float) -> Desired:
        return self._desired.get(ref, ABSENT)

    def _evaluate(self, ref: ObjectRef, now: float) -> Desired:
        if ref != self._config.ref(ref.name):
            return ABSENT
        self._reconcile_caches(now)
        for cache in self._caches.values():
            key = cache.holder(ref.name)
            if key and (foreign := self._unreadable.get((cache.registry, key))):
                self._take(cache, key, foreign)
                cache.reconcile(now)
        services = self._services(ref.name, now)
        if wanted := [service for service in services if service.wanted]:
            self._retention.forget(ref.name)
            answer = self._translator.discovered(ref.name, wanted, now)
        else:
            answer = self._unwanted(ref.name, now)
            if not answer.records:
                self._translator.forget(ref.name)
        if not (services or answer.records):
            return answer
        return self._completed(ref, answer, services, now)

    def fallback(self, ref: ObjectRef, unapplied: Sequence[Unapplied], now: float) -> Desired:
        """The last good objects, without their dead endpoints."""
        services = self._services(ref.name, now)
        endpoints = (endpoint for service in services for endpoint in service.endpoints)
        live = {(e.address, port.number) for e in endpoints for port in e.ports}
        objects = self._translator.last_good(ref.name)
        return self._completed(
            ref, translation.pruned(self._config, ref, objects, live), services, now
        )

    # What the registries list.

    def _take(self, cache: RegistryCache, key: ServiceKey, foreign: ForeignService | None) -> None:
        service = foreign and self._config.converter.convert(cache.registry, foreign)
        self._unreadable.pop((cache.registry, key), None)
        self._put(cache, key, service)

    def _take_health(self, cache: RegistryCache, key: ServiceKey, foreign: ForeignService) -> None:
        """Of a service that cannot be taken in, learn only which known instances still serve."""
        self._unreadable[cache.registry, key] = foreign
        sockets = self._config.converter.sockets
        healthy = sockets(instance for instance in foreign.instances if instance.healthy)
        known = cache.known(key)
        endpoints = tuple(endpoint for endpoint in known.endpoints if endpoint.is_among(healthy))
        listed = sockets(foreign.instances)
        self._put(cache, key, known._replace(endpoints=endpoints, listed=listed))

    def _put(
        self, cache: RegistryCache, key: ServiceKey, service: DiscoveredService | None
    ) -> None:
        cache.put(key, service)
        if service:
            for name in self._config.naming.candidates(cache.registry, key):
                self._hearsay[cache.registry].listed(name, service)

    def _services(self, name: str, now: float) -> list[DiscoveredService]:
        services = [service for cache in self._caches.values() for service in cache.services(name)]
        return services + [rumour.service for rumour in self._rumours(name, now)]

    # What the cluster stores.

    def _store(self, change: Change, now: float) -> set[str]:
        """Returns the names that the changed object had or has."""
        names = self._stored.names_in(change)
        is_standby = self._has_reconciled and self._may_hear_other_writer()
        before = {name: self._stored.services(name) for name in names if is_standby}
        self._stored.put(change)
        for name in names:
            if name not in self._stored:
                self._retention.forget(name)
            for cache in self._caches.values():
                cache.stored_changed(name)
        for name, earlier in before.items():
            stored = self._stored.services(name)
            for registry, cache in self._caches.items():
                cache.written(name, stored.get(registry))
                unlisted = cache.unlisted(stored.get(registry)) if cache.is_current else None
                self._hearsay[registry].written(name, earlier.get(registry), unlisted, now)
        return names

    def _rumours(self, name: str, now: float) -> list[Rumour]:
        heard = (
            self._hearsay[registry].about(name, now, is_failing=cache.is_failing)
            for registry, cache in self._caches.items()
        )
        return list(filter(None, heard))

    def _may_hear_other_writer(self) -> bool:
        """The watch may tell of a former leader's last writes after this replica has taken over."""
        return self._writing_for() < _MAX_WATCH_LAG

    def _follows_stored(self) -> bool:
        """A standby follows what the leader writes. The writer must not follow itself: between two
        of its writes, an endpoint on its way from one object to another may be in neither.
        """
        if all(cache.is_current for cache in self._caches.values()):
            return False
        return not (self._has_reconciled and self._writing_for())

    def _reconcile_caches(self, now: float) -> None:
        if self._unlisted_kinds:
            return
        for name in sorted(self._to_restore):
            services = self._stored.services(name)
            for registry, cache in self._caches.items():
                cache.restore(name, services.get(registry))
        self._to_restore.clear()
        self._has_reconciled = True
        for cache in self._caches.values():
            cache.reconcile(now)

    # Answers.

    def _unwanted(self, name: str, now: float) -> Desired:
        """For a name that no registry services: its object is retained, or else deleted."""
        config, exclusion = self._config, self._config.converter.selection.exclusion
        origins = self._stored.origins(name)
        origins = {r: key for r, key in origins.items() if r in self._caches and not exclusion(key)}
        caches = [self._caches[registry] for registry in origins]
        is_current = all(cache.is_current for cache in caches)
        origins = {r: key for r, key in origins.items() if config.would_import(r, key, name)}
        if not origins:
            # Under other naming options, it stays until its successor can be written.
            return ABSENT if is_current else WAITING
        stored = self._stored.manifests(name)
        since = self._retention.since(name, stored[0])
        is_confirmed = is_current and not any(cache.is_failing for cache in caches)
        if (seconds_left := self._retention.seconds_left(since)) <= 0 and is_confirmed:
            return ABSENT
        registry, key = min(origins.items())
        note = Problem(
            "Retained",
            f"{key} has had no instance to import from {registry} since {timestamp(since)}; its "
            f"object stays, without endpoints, until {timestamp(self._retention.until(since))}",
            "to delete it sooner, shorten --import-retain or name it in --import-exclude",
            Severity.NOTE,
        )
        answer = self._translator.retained(name, origins, since, now)
        problems = (note, *answer.problems)
        return replace(answer, problems=problems, requeue_at=next_review(seconds_left, now))

    def _completed(
        self, ref: ObjectRef, answer: Desired, services: Sequence[DiscoveredService], now: float
    ) -> Desired:
        """With its problems, its subject, and when to look at it again."""
        caches, name = self._caches.values(), ref.name
        reviews = [
            answer.requeue_at,
            *(cache.requeue_at(name, now) for cache in caches),
            *(rumour.until for rumour in self._rumours(name, now)),
        ]
        problems = [
            *(problem for service in services for problem in service.problems),
            *answer.problems,
            *(problem for cache in caches for problem in cache.problems(name)),
        ]
        return replace(
            answer,
            present=True,
            requeue_at=min((at for at in reviews if at is not None), default=None),
            problems=tuple(problems),
            subject=self._stored.subject(name),
        )
