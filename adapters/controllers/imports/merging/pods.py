"""Adds this cluster's Pods to an imported name that a mirrored Service shares.

In: each export's `ExportedService`s. Out: the Pods of a name, and the services that keep it alive
although their registry lists no foreign instance.

A Service that sets `svcmirror/traffic` always gives its chosen Pods. Any other gives all its ready
Pods, but only while no registry lists a healthy instance.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple, cast

from adapters.controllers.imports.config import ImportConfig
from adapters.controllers.imports.discovery.model import DiscoveredEndpoint, DiscoveredService
from adapters.controllers.imports.merging.stored import StoredHosts
from adapters.controllers.imports.naming.names import ServiceKey
from adapters.controllers.imports.rendering.pods import NO_PODS, HostPods
from adapters.controllers.imports.rendering.renderer import services_of
from adapters.core.exported import ExportedService, Unread, exports_kind
from adapters.core.indexer import Indexer
from adapters.core.informer import Change
from adapters.core.model import ObjectRef, Problem

_Origin = tuple[str, ServiceKey]  # A registry, and a service in it.


class _Export(NamedTuple):
    registry: str
    ref: ObjectRef
    service: ExportedService

    @property
    def origins(self) -> list[_Origin]:
        listed_as = self.service.listed_as
        return [(self.registry, ServiceKey(*listed_as))] if listed_as else []


class MirroredPods:
    """The mirrored Services of the `registries` that are both exported to and imported from."""

    def __init__(
        self, config: ImportConfig, stored: StoredHosts, registries: Iterable[str]
    ) -> None:
        self.kinds = {exports_kind(registry): registry for registry in registries}
        self._config = config
        self._stored = stored
        self._unread = dict.fromkeys(self.kinds.values(), Unread())
        self._exports: Indexer[_Origin, _Export] = Indexer(lambda export: export.origins)
        # By name: the origins and the Services that its Pods depend on.
        self._readers: Indexer[object, Sequence[object]] = Indexer(lambda keys: keys)
        # By name. A deleted object is written again from these, as no registry lists them.
        self._outliving: dict[str, list[DiscoveredService]] = {}

    # Commands.

    def put(self, change: Change) -> Iterable[str]:
        """Returns the names that the change may affect."""
        registry = self.kinds[change.kind]
        if isinstance(change.item, Unread):
            self._unread[registry] = change.item
            return cast("list[str]", list(self._readers.items))
        export = change.item and _Export(registry, change.key, change.item)
        keys = [change.key, *self._exports.put((registry, change.key), export)]
        return {str(name) for key in keys for name in self._readers.group(key)}

    def refresh(
        self, name: str, origins: Mapping[str, ServiceKey], listed: Sequence[DiscoveredService]
    ) -> list[DiscoveredService]:
        """`listed`, and each of the stored `origins` that now only this cluster serves."""
        if not self.kinds:
            return list(listed)
        earlier = self._outliving.pop(name, [])
        known = {each.registry: each.key for each in earlier} | dict(origins)
        found = {each.registry: each.key for each in listed}
        keys = [*(known | found).items(), *self._stored_services(name)]
        self._readers.put(name, keys or None)

        stored = self._stored.inherited(name)
        ports = frozenset(port for each in earlier for port in each.ports) or frozenset(
            port for each in stored for port in self._config.renderer.ports(each)
        )
        outliving = [
            # While others are listed, the host has their ports alone.
            DiscoveredService(registry, key, ports=frozenset() if listed else ports)
            for registry, key in known.items()
            if registry not in found
            and (self._exports.group((registry, key)) or any(self._undecided(name, [registry])))
        ]
        if outliving:
            self._outliving[name] = outliving
        return [*listed, *outliving]

    def forget(self, name: str) -> None:
        self._readers.put(name, None)

    # Queries.

    def of(
        self, name: str, services: Sequence[DiscoveredService], *, is_alone: bool, is_restored: bool
    ) -> HostPods:
        """`is_alone` says that no registry lists a healthy instance of that name.

        `is_restored` says that a registry has yet to list: the stored Services then stay.
        """
        if not self.kinds:
            return NO_PODS
        origins = {(service.registry, service.key) for service in services}
        exports = sorted(
            (each for origin in origins for each in self._exports.group(origin).values()),
            key=lambda export: export[:2],
        )
        refs = {export.ref for export in exports if is_alone}
        stored = self._stored_services(name) if is_restored else ()
        kept: list[DiscoveredEndpoint] = []
        for ref, ready in self._undecided(name, {registry for registry, _ in origins}):
            refs.add(ref)
            kept += (e for e in self._stored.pods(name) if ready is None or e.address in ready)
        pods = {
            (export.ref, pod.name): pod
            for export in exports
            if export.service.undecided is None or not kept
            for pod in export.service.pods
            if is_alone or pod.is_chosen or export.ref in stored
        }
        refs.update(ref for ref, _ in pods)
        return HostPods(tuple(sorted(refs)), tuple(pods.values()), tuple(kept), is_alone)

    def has_read(self, registries: Iterable[str]) -> bool:
        """Until then, a Service may yet turn out to serve a name from these registries."""
        return not any(self._unread[each].namespaces for each in registries if each in self._unread)

    def outlives(self, name: str) -> bool:
        """Whether a mirrored Service keeps a name that a registry no longer has instances for."""
        return name in self._outliving

    def still_ready(self, name: str) -> list[DiscoveredEndpoint]:
        """The stored Pods that are still ready, found without translating anything."""
        exports = (
            self._exports.items.get((registry, ref))
            for registry in self._unread
            for ref in self._stored_services(name)
        )
        pods = (pod for export in exports if export for pod in export.service.pods)
        ready = {address for pod in pods for address in pod.addresses}
        return [each for each in self._stored.pods(name) if each.address in ready]

    def problems(self, name: str, services: Iterable[DiscoveredService]) -> Iterator[Problem]:
        """For a name without foreign instances, whose Pods another installation exports."""
        for service in services:
            others = service.exporters - {self._config.mark.installation}
            if service.registry not in self._unread:
                others = service.exporters
            if others and name in self._stored:
                yield Problem(
                    "ExportedElsewhere",
                    f"this cluster's Pods serve {service.key} in {service.registry}, but another "
                    "svcmirror exports them, so the imported name does not lead to them",
                    f"give one installation both --to-{service.registry} and "
                    f"--from-{service.registry}, or call their Service",
                )

    def _stored_services(self, name: str) -> list[ObjectRef]:
        return [ref for found in self._stored.inherited(name)[:1] for ref in services_of(found)]

    def _undecided(
        self, name: str, registries: Iterable[str]
    ) -> Iterator[tuple[ObjectRef, frozenset[str] | None]]:
        """The stored object's Services that cannot be judged yet, with their ready addresses."""
        for registry in self._unread.keys() & registries:
            for ref in self._stored_services(name):
                export = self._exports.items.get((registry, ref))
                if export is None and self._unread[registry].covers(ref.namespace):
                    yield ref, None
                elif export and export.service.undecided is not None:
                    yield ref, frozenset(export.service.undecided)
