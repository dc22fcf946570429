"""Reads one environment of a service-center for an import.

InstanceCache supplies the instances, and a list of ForeignServices goes to the import controller.
"""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from adapters.core.conventions import canonical, is_local, main_protocol, with_grpc_port
from adapters.core.foreign import ForeignInstance, ForeignService
from adapters.registries.decoding import strings_only
from adapters.registries.polling import PollingReader, service_of
from adapters.registries.servicecomb.client import ServiceCombClient
from adapters.registries.servicecomb.endpoints import parse_endpoint
from adapters.registries.servicecomb.instance_cache import InstanceCache, MicroServiceKey, Versions
from adapters.registries.servicecomb.schema import MicroServiceInstance


class _ListedService(NamedTuple):
    """What the reader keeps of one service between polls."""

    service: ForeignService | None
    versions: Versions
    registrations: frozenset[tuple[str, str]]  # Each instance's id, and when it was registered.


class ServiceCombReader(PollingReader):
    """The Reader for a service-center."""

    registry = "servicecomb"

    def __init__(self, client: ServiceCombClient, interval: float, environment: str = "") -> None:
        super().__init__(interval)
        self._cache = InstanceCache(client, self._entry, environment)
        self._entries: dict[MicroServiceKey, _ListedService] = {}

    def poll(self, *, full: bool) -> Sequence[ForeignService]:
        entries = self._cache.read(full=full)
        if not full and self._entries.keys() - entries.keys():
            # If that was a restart, the others' revisions may have matched by chance.
            entries = self._cache.read(full=True)
        self.outages += _has_lost_its_data(self._entries, entries)
        self._entries = entries
        return [entry.service for entry in self._entries.values() if entry.service]

    def _entry(
        self, key: MicroServiceKey, versions: Versions, stored: list[MicroServiceInstance]
    ) -> _ListedService:
        is_export = all(version.mirrored for version in versions.values())
        # An export is back within a heartbeat of a restart, so it says nothing of the server.
        registrations = frozenset(
            (found.instance_id, str(found.timestamp)) for found in (() if is_export else stored)
        )
        if is_export and not stored:
            # An empty definition that an export left behind. No instance carries our mark.
            return _ListedService(None, versions, registrations)
        providers = [instance for found in stored if (instance := _instance(found, versions))]
        before = self._entries[key].service if key in self._entries else None
        service = service_of(key.name, _distinct(providers), before, key.app)
        return _ListedService(service, versions, registrations)


def _has_lost_its_data(
    before: dict[MicroServiceKey, _ListedService], after: dict[MicroServiceKey, _ListedService]
) -> bool:
    """True if every registration is new and a service definition is gone or was made anew.

    Definitions outlive their instances, so ordinary deregistrations never look like this.
    """
    pairs = [(old, after.get(key)) for key, old in before.items() if old.registrations]
    return not any(new and old.registrations & new.registrations for old, new in pairs) and any(
        not (new and old.versions.items() <= new.versions.items()) for old, new in pairs
    )


def _distinct(instances: list[ForeignInstance]) -> list[ForeignInstance]:
    """The server keeps instance ids apart only within one version."""
    uses = Counter(instance.id for instance in instances)
    return [
        found if uses[found.id] == 1 else found._replace(id=f"{found.id}-{found.version}")
        for found in instances
    ]


def _instance(stored: MicroServiceInstance, versions: Versions) -> ForeignInstance | None:
    """None for a program that only calls others: it registers without endpoints."""
    if not stored.endpoints:
        return None
    endpoints = [found for url in stored.endpoints if (found := parse_endpoint(url))]
    hosts = (host for host, _ in endpoints)
    address = min(hosts, key=lambda host: is_local(canonical(host)), default="")
    # A port on another of its addresses may well be closed on this one.
    ports = list(dict.fromkeys(port for host, port in endpoints if host == address))
    metadata = strings_only(stored.properties)
    if len(ports) == 1 and ports[0].protocol in ("", "http"):  # Of several, none is the main one.
        ports = [ports[0]._replace(protocol=main_protocol(metadata, default=ports[0].protocol))]
    version = versions.get(stored.service_id)  # None if it is newer than the service list.
    place = strings_only(stored.data_center_info)
    return ForeignInstance(
        id=stored.instance_id,
        address=address,
        ports=with_grpc_port(ports, metadata),
        healthy=stored.status == "UP",
        version=version.number if version else stored.version,
        metadata=metadata,
        region=place.get("region", ""),
        zone=place.get("availableZone", ""),
        machine=stored.host_name,
        status=stored.status,
    )
