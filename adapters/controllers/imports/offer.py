"""What one registry has for one service, checked and in the cluster's terms."""

import fnmatch
from collections.abc import Callable, Iterable, Set
from dataclasses import dataclass
from typing import NamedTuple

from adapters.controllers.imports.labels import Labels, label_value
from adapters.controllers.imports.names import ServiceKey, is_host_name
from adapters.controllers.imports.weights import weight_of
from adapters.core.conventions import PROTOCOLS, canonical, ip_of, is_local
from adapters.core.foreign import ForeignInstance, ForeignService
from adapters.core.model import OWNER_KEY, Problem, Severity
from adapters.core.text import printable

UNKNOWN = ""
MAX_PORT = 65535

Socket = tuple[str, int]


class Port(NamedTuple):
    number: int
    protocol: str  # One of PROTOCOLS, or UNKNOWN.

    @classmethod
    def parse(cls, text: str) -> "Port":
        protocol, _, number = (part.strip() for part in text.lower().partition("="))
        if protocol in PROTOCOLS and number.isdecimal() and 0 < int(number) <= MAX_PORT:
            return cls(int(number), protocol)
        raise ValueError(
            f"{text!r} is not PROTOCOL=NUMBER: write it like http=80, "
            f"with one of {', '.join(PROTOCOLS)}"
        )


class Endpoint(NamedTuple):
    """A healthy instance. Its natural order is the order in which it is stored."""

    address: str
    ports: tuple[Port, ...]  # Those that it serves, in order.
    registry: str
    labels: Labels = ()
    region: str = ""
    zone: str = ""
    weight: int = 1

    def is_among(self, sockets: Set[Socket]) -> bool:
        return any((self.address, port.number) in sockets for port in self.ports)


class Offer(NamedTuple):
    registry: str
    key: ServiceKey
    endpoints: tuple[Endpoint, ...] = ()

    ports: frozenset[Port] = frozenset()
    """Those of unhealthy instances too: a port stays callable while its only server is down."""

    listed: frozenset[Socket] = frozenset()
    """Every address and port that the registry speaks of, whatever it says of them."""

    problems: tuple[Problem, ...] = ()
    wanted: bool = True  # False if the service is not to be imported at all.
    is_alias: bool = False  # These two are those of `ForeignService`.
    is_partial: bool = False

    def missing_from(self, later: "Offer | None") -> "Offer | None":
        """The part of this offer that a later one passes over in silence."""
        missing = tuple(e for e in self.endpoints if not (later and e.is_among(later.listed)))
        return self._replace(endpoints=missing, problems=()) if missing else None


@dataclass(frozen=True)
class Selection:
    """Shell patterns, matched without regard to case against `name` and `app/name`."""

    include: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()

    def objection(self, key: ServiceKey) -> tuple[str, str] | None:
        """Why the service is left out, and the mend."""
        names = {key.name.lower(), f"{key.app}/{key.name}".lower() if key.app else key.name.lower()}
        for pattern in self.exclude:
            if fnmatch.filter(names, pattern.lower()):
                return f"matches --import-exclude {pattern}", "narrow or drop that pattern"
        if self.include and not any(fnmatch.filter(names, p.lower()) for p in self.include):
            return "matches no --import-include", "add a pattern that matches it"
        return None


@dataclass(frozen=True)
class Intake:
    """Decides which of a registry's services and instances are imported, and as what."""

    owner: str
    selection: Selection
    labels: Callable[[ForeignInstance], Labels]
    routable_ips_only: bool = False  # All that an EndpointSlice can hold.
    unknown_protocol: str = UNKNOWN

    def offer(self, registry: str, service: ForeignService) -> Offer:
        offer = self._offer(registry, service)
        if offer.wanted and service.is_partial:
            offer = offer._replace(problems=(*offer.problems, _hidden(offer)))
        return offer._replace(is_alias=service.is_alias, is_partial=service.is_partial)

    def _offer(self, registry: str, service: ForeignService) -> Offer:
        key = ServiceKey(service.app, service.name)
        located = [(instance, self._address(instance)) for instance in service.instances]
        listed = frozenset(
            (spelling, port.number)
            for instance, address in located
            # A stored endpoint whose address is passed over must not count as missing.
            for spelling in {address, canonical(instance.address)}
            for port in instance.ports
        )
        # What any installation of ours exported leads to a Pod of this cluster too.
        foreign = [
            (instance, address)
            for instance, address in located
            if not instance.is_own_pod and instance.metadata.get(OWNER_KEY) != self.owner
        ]
        objection = self.selection.objection(key)
        if located and not foreign:
            objection = objection or ("has only instances that this cluster exported or runs", "")
        if objection:
            cause, mend = objection
            note = Problem("NotImported", f"{key} in {registry} {cause}", mend, Severity.NOTE)
            return Offer(registry, key, listed=listed, problems=(note,), wanted=False)

        endpoints: list[Endpoint] = []
        all_ports: set[Port] = set()
        unusable: list[ForeignInstance] = []
        for instance, address in foreign:
            ports = self._ports(instance)
            all_ports.update(ports)
            if instance.healthy and address and ports:
                region, zone = label_value(instance.region), label_value(instance.zone)
                labels, weight = self.labels(instance), weight_of(instance)
                endpoints.append(Endpoint(address, ports, registry, labels, region, zone, weight))
            elif instance.healthy:
                unusable.append(instance)
        problems = (self._unusable(registry, key, unusable),) if unusable else ()
        return Offer(registry, key, distinct(endpoints), frozenset(all_ports), listed, problems)

    def sockets(self, instances: Iterable[ForeignInstance]) -> frozenset[Socket]:
        return frozenset(
            (self._address(instance), port.number)
            for instance in instances
            for port in instance.ports
        )

    def _address(self, instance: ForeignInstance) -> str:
        """Empty if it has none that can be used."""
        for address in map(canonical, (instance.address, instance.ip)):
            is_valid = ip_of(address) or (not self.routable_ips_only and is_host_name(address))
            if is_valid and not is_local(address):
                return address
        return ""

    def _ports(self, instance: ForeignInstance) -> tuple[Port, ...]:
        ports = {
            Port(number, protocol if protocol in PROTOCOLS else self.unknown_protocol)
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


def _hidden(offer: Offer) -> Problem:
    return Problem(
        "InstancesHidden",
        f"an ACL hides instances of {offer.key} in {offer.registry}: new ones are not imported, "
        "and the health of those that were is not followed",
        "let the token read the service and all its nodes",
    )


def distinct(endpoints: Iterable[Endpoint]) -> tuple[Endpoint, ...]:
    """In order. A process that is registered under two ids gets one share of the calls."""
    found: dict[object, Endpoint] = {}
    for endpoint in sorted(endpoints):
        found.setdefault((endpoint.address, endpoint.ports, endpoint.registry), endpoint)
    return tuple(found.values())
