"""What one registry has for one service, checked and in the cluster's terms."""

from collections.abc import Iterable, Set
from typing import NamedTuple

from adapters.controllers.imports.discovery.labels import Labels
from adapters.controllers.imports.naming.names import ServiceKey
from adapters.core.conventions import PROTOCOLS
from adapters.core.model import Problem

UNKNOWN = ""
MAX_PORT = 65535

Socket = tuple[str, int]


class ProtocolPort(NamedTuple):
    number: int
    protocol: str  # One of PROTOCOLS, or UNKNOWN.

    @classmethod
    def parse(cls, text: str) -> "ProtocolPort":
        protocol, _, number = (part.strip() for part in text.lower().partition("="))
        if protocol in PROTOCOLS and number.isdecimal() and 0 < int(number) <= MAX_PORT:
            return cls(int(number), protocol)
        raise ValueError(
            f"{text!r} is not PROTOCOL=NUMBER: write it like http=80, "
            f"with one of {', '.join(PROTOCOLS)}"
        )


class DiscoveredEndpoint(NamedTuple):
    """A healthy instance. Its natural order is the order in which it is stored."""

    address: str
    ports: tuple[ProtocolPort, ...]  # Those that it serves, in order.
    registry: str
    labels: Labels = ()
    region: str = ""
    zone: str = ""
    weight: int = 1

    def is_among(self, sockets: Set[Socket]) -> bool:
        return any((self.address, port.number) in sockets for port in self.ports)


class DiscoveredService(NamedTuple):
    registry: str
    key: ServiceKey
    endpoints: tuple[DiscoveredEndpoint, ...] = ()

    ports: frozenset[ProtocolPort] = frozenset()
    """Those of unhealthy instances too: a port stays callable while its only server is down."""

    listed: frozenset[Socket] = frozenset()
    """Every address and port that the registry speaks of, whatever it says of them."""

    problems: tuple[Problem, ...] = ()
    wanted: bool = True  # False if the service is not to be imported at all.
    is_alias: bool = False  # These two are those of `ForeignService`.
    is_partial: bool = False

    def missing_from(self, later: "DiscoveredService | None") -> "DiscoveredService | None":
        """The part of this service that a later one passes over in silence."""
        missing = tuple(e for e in self.endpoints if not (later and e.is_among(later.listed)))
        return self._replace(endpoints=missing, problems=()) if missing else None


def distinct(endpoints: Iterable[DiscoveredEndpoint]) -> tuple[DiscoveredEndpoint, ...]:
    """In order. A process that is registered under two ids gets one share of the calls."""
    found: dict[object, DiscoveredEndpoint] = {}
    for endpoint in sorted(endpoints):
        found.setdefault((endpoint.address, endpoint.ports, endpoint.registry), endpoint)
    return tuple(found.values())
