"""Runs steps 2 to 4 of the import pipeline inside the mirror actor.

In: changes of the registries' informers, of the stored objects and of the addresses in use.
Out: one `Desired` for each imported name, whose one record goes to `ImportTarget`.
"""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from types import MappingProxyType
from typing import Any

from adapters.controllers.imports.config import ImportConfig
from adapters.controllers.imports.merging.merged_services import MergedServices
from adapters.controllers.imports.merging.pods import MirroredPods
from adapters.controllers.imports.merging.retention import Retention
from adapters.controllers.imports.merging.stored import StoredHosts
from adapters.controllers.imports.naming.address_pool import AddressPool
from adapters.controllers.imports.naming.addresses import CLAIMS, AddressAllocator
from adapters.controllers.imports.naming.names import ServiceKey
from adapters.controllers.imports.rendering import translation
from adapters.controllers.imports.rendering.translation import Served
from adapters.controllers.imports.rendering.translator import Translator
from adapters.core.deletion_guard import DeletionGuard
from adapters.core.informer import Change, Informer
from adapters.core.interfaces import Unapplied, View
from adapters.core.model import ABSENT, WAITING, Desired, ObjectRef, RegistryName
from adapters.core.scope import Shard


class ImportView(View):
    """The objects that each imported name should have.

    `writing_for` gives the seconds for which this replica has been the writer, or 0. `exports` has
    the deletion guard of the Pods of each registry that is exported to as well.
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
        exports: Mapping[str, DeletionGuard[Any]] = MappingProxyType({}),
    ) -> None:
        self._config = config
        self._retention = retention
        self._stored = StoredHosts(config)
        self._merged = MergedServices(
            config,
            registries,
            shard,
            self._stored,
            writing_for=writing_for,
            removal_hold=removal_hold,
            poll_interval=poll_interval,
        )
        self._pods = MirroredPods(config, self._stored, exports)
        self._pod_guards = {f"{config.mark.flow}/{r}-pods": guard for r, guard in exports.items()}
        pool = AddressPool(config.address_ranges, config.mark, config.naming.namespace, shard)
        self._allocator = AddressAllocator(pool)
        self._translator = Translator(config, self._stored, self._allocator)
        self._read_at: float | None = None

    # Commands.

    def apply(self, change: Change, now: float) -> Iterable[ObjectRef]:
        if now != self._read_at:
            # `refresh` may not have run since the last listing, and each is judged on its own.
            self._merged.reconcile(now)
            self._read_at = now
        names: Iterable[str]
        if change.kind == CLAIMS:
            names = self._allocator.put(change)
        elif change.kind in self._merged.caches:
            names = self._merged.registry_changed(change)
        elif change.kind in self._pods.kinds:
            names = self._pods.put(change)
        else:
            names = self._stored_changed(change, now)
        return self._with_former_names(names)

    def listed(self, informer: Informer[Any]) -> Iterable[ObjectRef]:
        if (cache := self._merged.caches.get(informer.kind)) is None:
            self._stored.listed(informer.kind)
            return ()
        cache.listed(informer)
        return map(
            self._config.ref, {*cache.names(), *self._stored.names(), *self._stored.successors()}
        )

    def refresh(self, ref: ObjectRef, now: float) -> None:
        name = ref.name
        if ref != self._config.ref(name):
            return
        self._merged.refresh(name, now)
        if successor := self._merged.successor(name):
            self._follow_successor(name, successor, now)
        elif (served := self._served(name)).services:
            self._retention.forget(name)
            self._translator.translate(name, served, now)
        else:
            self._retain_or_drop(name, now)

    def _served(self, name: str, only: Collection[str] = ()) -> Served:
        """`only` limits it to some registries."""
        listed = [service for service in self._merged.services(name) if service.wanted]
        origins = {
            registry: key
            for registry, key in self._origins_under_this_name(name).items()
            if not self._merged.caches[registry].is_named_otherwise(key, name)
        }
        services = self._pods.refresh(name, origins, listed)
        services = [service for service in services if not only or service.registry in only]
        pods = self._pods.of(
            name,
            services,
            is_alone=not self._merged.has_endpoints(name),
            is_restored=not all(self._merged.caches[s.registry].is_current for s in services),
        )
        return Served(services, pods)

    def _follow_successor(self, name: str, successor: str, now: float) -> None:
        """A former name works for --import-retain, and in any case until its successor exists."""
        self._merged.refresh(successor, now)
        since = self._retention.begin(name, self._stored.manifests(name)[0])
        served = self._served(successor, only=self._origins(name))
        is_over = not served.services and self._is_confirmed(self._origins(name))
        if self._retention.has_expired(since) and (successor in self._stored or is_over):
            self._translator.forget(name)
        elif served.services:
            self._translator.translate(name, served._replace(renamed_since=since), now)
        else:
            self._translator.translate_retained(name, self._origins(name), since, now)

    def _with_former_names(self, names: Iterable[str]) -> list[ObjectRef]:
        former = self._stored.former_names
        return [self._config.ref(each) for name in names for each in (name, *former(name))]

    def _stored_changed(self, change: Change, now: float) -> Iterable[str]:
        names = self._merged.stored_changed(change, now)
        for name in names:
            if name not in self._stored:
                self._retention.forget(name)
        if self._merged.restores_from_stored() or self._merged.may_see_other_writer():
            return names
        return [  # The rest echo our own writes.
            name
            for name in names
            if self._translator.is_outdated(name) or self._stored.former_names(name)
        ]

    def _retain_or_drop(self, name: str, now: float) -> None:
        """For a name that has no service to import: its object stays for --import-retain."""
        if name in self._stored and (origins := self._origins_under_this_name(name)):
            since = self._retention.begin(name, self._stored.manifests(name)[0])
            if not (self._is_confirmed(self._origins(name)) and self._retention.has_expired(since)):
                self._translator.translate_retained(name, origins, since, now)
                return
        self._translator.forget(name)
        self._pods.forget(name)

    # Queries.

    @property
    def guards(self) -> Mapping[str, DeletionGuard[Any]]:
        return {**self._merged.guards, **self._pod_guards}

    def desired(self, ref: ObjectRef, now: float) -> Desired:
        name = ref.name
        if ref != self._config.ref(name):
            return ABSENT
        desired = self._translator.result(name)
        if desired is None:
            # An object named under other options stays until its successor can be written.
            caches = (self._merged.caches[registry] for registry in self._origins(name))
            desired = ABSENT if all(cache.is_current for cache in caches) else WAITING
        elif successor := self._retention.is_running(name) and self._merged.successor(name):
            desired = self._retention.noted_as_renamed(desired, name, successor, now)
        elif origins := self._retention.is_running(name) and self._origins_under_this_name(name):
            desired = self._retention.noted(desired, name, origins, now)
        if desired.records or self._merged.services(name):
            return self._completed(name, desired, now)
        return desired

    def fallback(self, ref: ObjectRef, unapplied: Sequence[Unapplied], now: float) -> Desired:
        """The last good objects, without their dead endpoints."""
        name = self._merged.successor(ref.name) or ref.name
        services = self._merged.services(name)
        endpoints = [endpoint for service in services for endpoint in service.endpoints]
        endpoints += self._pods.still_ready(name)
        live = {(e.address, port.number) for e in endpoints for port in e.ports}
        objects = self._translator.last_good(ref.name)
        return self._completed(ref.name, translation.pruned(self._config, ref, objects, live), now)

    def _is_confirmed(self, registries: Collection[str]) -> bool:
        """Whether these registries, and the Services that are exported to them, have been read."""
        caches = (self._merged.caches[registry] for registry in registries)
        is_listed = all(cache.is_current and not cache.is_failing for cache in caches)
        return is_listed and self._pods.has_read(registries)

    def _origins(self, name: str) -> dict[str, ServiceKey]:
        """The services that the stored object was written for, and that are still selected."""
        return {
            registry: key
            for registry, key in self._stored.origins(name).items()
            if registry in self._merged.caches
            and not self._config.converter.selection.exclusion(key)
        }

    def _origins_under_this_name(self, name: str) -> dict[str, ServiceKey]:
        origins = self._origins(name).items()
        return {r: key for r, key in origins if self._config.would_import(r, key, name)}

    def _completed(self, name: str, desired: Desired, now: float) -> Desired:
        """Adds the problems of the earlier steps, the subject of Events, and the next deadline."""
        current = self._merged.successor(name) or name
        deadlines = [desired.requeue_at, *self._merged.deadlines(current, now)]
        services = self._merged.services(name)
        origins = [(each.registry, each.key) for each in services] or self._origins(name).items()
        if self._pods.outlives(name):  # Or they would say that it is not imported.
            services = [service for service in services if service.wanted]
        return replace(
            desired,
            present=True,
            requeue_at=min((at for at in deadlines if at is not None), default=None),
            problems=(
                *(problem for service in services for problem in service.problems),
                *desired.problems,
                *self._merged.problems(name),
                *self._pods.problems(name, services),
            ),
            subject=self._stored.subject(name),
            names=tuple(RegistryName(registry, *key) for registry, key in origins),
        )
