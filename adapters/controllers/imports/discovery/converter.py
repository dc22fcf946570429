"""Selects and checks a registry's services.

In: a `ForeignService`, as a registry's reader gives it. Out: a `DiscoveredService`, which
`MergedServices` puts into that registry's cache.
"""

import fnmatch
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from adapters.controllers.imports.discovery.labels import Labels, label_value
from adapters.controllers.imports.discovery.model import (
    MAX_PORT,
    UNKNOWN,
    DiscoveredEndpoint,
    DiscoveredService,
    ProtocolPort,
    Socket,
    distinct,
)
from adapters.controllers.imports.naming.names import ServiceKey, is_host_name
from adapters.core.conventions import PROTOCOLS, canonical, ip_of, is_local
from adapters.core.foreign import ForeignInstance, ForeignService
from adapters.core.model import INSTALLATION_KEY, OWNER_KEY, Problem, Severity
from adapters.core.text import printable

MAX_WEIGHT = 65535  # Consul's limit. Envoy refuses a locality whose weights overflow 32 bits.


@dataclass(frozen=True)
class Selection:
    """`--import-include` and `--import-exclude`.

    They are shell patterns, matched without regard to case against `name` and `app/name`.
    """

    include: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()

    def exclusion(self, key: ServiceKey) -> tuple[str, str] | None:
        """Why the service is left out, and the fix. None if it is selected."""
        names = {key.name.lower(), f"{key.app}/{key.name}".lower() if key.app else key.name.lower()}
        for pattern in self.exclude:
            if fnmatch.filter(names, pattern.lower()):
                return f"matches --import-exclude {pattern}", "narrow or drop that pattern"
        if self.include and not any(fnmatch.filter(names, p.lower()) for p in self.include):
            return "matches no --import-include", "add a pattern that matches it"
        return None


@dataclass(frozen=True)
class ServiceConverter:
    """Decides which of a registry's services and instances are imported, and as what."""

    owner: str
    selection: Selection
    labels: Callable[[ForeignInstance], Labels]
    routable_ips_only: bool = False  # An EndpointSlice cannot hold a host name.
    unknown_protocol: str = UNKNOWN

    def convert(self, registry: str, foreign: ForeignService) -> DiscoveredService:
        service = self._convert(registry, foreign)
        if service.wanted and foreign.is_partial:
            service = service._replace(problems=(*service.problems, _hidden(service)))
        return service._replace(
            is_alias=foreign.is_alias,
            is_partial=foreign.is_partial,
            borrows_from=tuple(ServiceKey(foreign.app, name) for name in foreign.borrows_from),
        )

    def _convert(self, registry: str, foreign: ForeignService) -> DiscoveredService:
        key = ServiceKey(foreign.app, foreign.name)
        located = [(instance, self._address(instance)) for instance in foreign.instances]
        listed = frozenset(
            (spelling, port.number)
            for instance, address in located
            # Unusable addresses count too, or a stored endpoint at one would look missing.
            for spelling in {address, canonical(instance.address)}
            for port in instance.ports
        )
        # A record with our owner, whichever installation wrote it, leads to this cluster's Pods.
        external = [
            (instance, address)
            for instance, address in located
            if not instance.is_own_pod and instance.metadata.get(OWNER_KEY) != self.owner
        ]
        exclusion = self.selection.exclusion(key)
        if located and not external:
            exclusion = exclusion or ("has only instances that this cluster exported or runs", "")
        if exclusion:
            cause, mend = exclusion
            note = Problem("NotImported", f"{key} in {registry} {cause}", mend, Severity.NOTE)
            exporters = frozenset(
                instance.metadata.get(INSTALLATION_KEY, "")
                for instance in foreign.instances
                if instance.metadata.get(OWNER_KEY) == self.owner
            )
            return DiscoveredService(
                registry, key, listed=listed, problems=(note,), wanted=False, exporters=exporters
            )

        endpoints: list[DiscoveredEndpoint] = []
        all_ports: set[ProtocolPort] = set()
        unusable: list[ForeignInstance] = []
        for instance, address in external:
            ports = self._ports(instance)
            all_ports.update(ports)
            if instance.healthy and address and ports:
                region, zone = label_value(instance.region), label_value(instance.zone)
                labels, weight = self.labels(instance), weight_of(instance)
                endpoints.append(
                    DiscoveredEndpoint(address, ports, registry, labels, region, zone, weight)
                )
            elif instance.healthy:
                unusable.append(instance)
        problems = (self._unusable(registry, key, unusable),) if unusable else ()
        return DiscoveredService(
            registry, key, distinct(endpoints), frozenset(all_ports), listed, problems
        )

    def sockets(self, instances: Iterable[ForeignInstance]) -> frozenset[Socket]:
        return frozenset(
            (self._address(instance), port.number)
            for instance in instances
            for port in instance.ports
        )

    def _address(self, instance: ForeignInstance) -> str:
        """The address that callers can dial; empty if there is none."""
        for address in map(canonical, (instance.address, instance.ip)):
            is_valid = ip_of(address) or (not self.routable_ips_only and is_host_name(address))
            if is_valid and not is_local(address):
                return address
        return ""

    def _ports(self, instance: ForeignInstance) -> tuple[ProtocolPort, ...]:
        ports = {
            ProtocolPort(number, protocol if protocol in PROTOCOLS else self.unknown_protocol)
            for number, protocol in instance.ports
            if 0 < number <= MAX_PORT
        }
        return tuple(sorted(ports))

    def _unusable(self, registry: str, key: ServiceKey, found: list[ForeignInstance]) -> Problem:
        first = min(found, key=lambda instance: instance.id)
        needed = "an IP address" if self.routable_ips_only else "an IP address or a valid host name"
        return Problem(
            "InstanceSkipped",
            f"{len(found)} healthy instance(s) of {key} in {registry} cannot be dialled, such as "
            f"{printable(first.id[:80])} at {first.address[:80]!r}, "
            f"ports {[port.number for port in first.ports[:5]]}",
            f"register it with {needed} that other machines can reach, and a port",
        )


def _hidden(service: DiscoveredService) -> Problem:
    return Problem(
        "InstancesHidden",
        f"an ACL hides instances of {service.key} in {service.registry}: new ones are not "
        "imported, and the health of those that were is not followed",
        "let the token read the service and all its nodes",
    )


def weight_of(instance: ForeignInstance) -> int:
    """1 unless it states a positive whole number, as for Spring Cloud LoadBalancer and Istio."""
    weight = instance.weight
    if weight is None:
        try:
            weight = int(instance.metadata.get("weight", "1"))
        except ValueError:
            weight = 1
    return min(max(weight, 1), MAX_WEIGHT)
