"""Follows one environment of a service-center."""

from collections import Counter
from collections.abc import Sequence

from adapters.decoding import Json, text, text_map, texts
from adapters.foreign import ForeignInstance, ForeignService
from adapters.polling import PollingReader, service_of
from adapters.servicecomb.client import ServiceCombClient
from adapters.servicecomb.directory import Directory, ServiceKey, Versions
from adapters.servicecomb.endpoints import parse_endpoint


class ServiceCombReader(PollingReader):
    registry = "servicecomb"

    def __init__(self, client: ServiceCombClient, interval: float, environment: str = "") -> None:
        super().__init__(interval)
        self._directory = Directory(client, self._service, environment)
        self._services: dict[ServiceKey, ForeignService | None] = {}

    def poll(self, *, full: bool) -> Sequence[ForeignService]:
        self._services = self._directory.read(full=full)
        return [service for service in self._services.values() if service]

    def _service(
        self, key: ServiceKey, versions: Versions, stored: list[Json]
    ) -> ForeignService | None:
        if not stored and all(version.mirrored for version in versions.values()):
            return None  # What an export left behind. It has no instance to bear the mark.
        providers = [instance for found in stored if (instance := _instance(found, versions))]
        return service_of(key.name, _distinct(providers), self._services.get(key), key.app)


def _distinct(instances: list[ForeignInstance]) -> list[ForeignInstance]:
    """The server keeps instance ids apart only within one version."""
    uses = Counter(instance.id for instance in instances)
    return [
        found if uses[found.id] == 1 else found._replace(id=f"{found.id}-{found.version}")
        for found in instances
    ]


def _instance(stored: Json, versions: Versions) -> ForeignInstance | None:
    """None for a program that only calls others: it registers without endpoints."""
    instance_id, urls = text(stored["instanceId"]), texts(stored.get("endpoints"))
    if not urls:
        return None
    endpoints = [found for url in urls if (found := parse_endpoint(url))]
    address = endpoints[0][0] if endpoints else ""
    version = versions.get(stored["serviceId"])  # None if it is newer than the service list.
    place = text_map(stored.get("dataCenterInfo"))
    return ForeignInstance(
        id=instance_id,
        address=address,
        # A port on another of its addresses may well be closed on this one.
        ports=tuple(dict.fromkeys(port for host, port in endpoints if host == address)),
        healthy=text(stored["status"]) == "UP",
        version=version.number if version else text(stored.get("version", "")),
        metadata=text_map(stored.get("properties")),
        region=place.get("region", ""),
        zone=place.get("availableZone", ""),
        machine=text(stored.get("hostName", "")),
    )
