"""A registry's service, checked and in the cluster's terms: what the later steps work on."""

from collections.abc import Iterable, Set
from typing import NamedTuple

from adapters.controllers.imports.discovery.labels import Labels
from adapters.controllers.imports.naming.names import ServiceKey
from adapters.core.conventions import PROTOCOLS
from adapters.core.model import Problem

UNKNOWN = ""
MAX_PORT = 65535

THIS_CLUSTER = "this-cluster"  # The `registry` of a Pod. No registry's name has a dash.

Socket = tuple[str, int]


class ProtocolPort(NamedTuple):
    """A port number, and the protocol that is spoken on it."""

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
    """A healthy instance that callers can dial. Endpoints are stored in their sort order."""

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
    """One service of one registry, with the endpoints that can be imported."""

    registry: str
    key: ServiceKey
    endpoints: tuple[DiscoveredEndpoint, ...] = ()

    ports: frozenset[ProtocolPort] = frozenset()
    """Those of unhealthy instances too: a port stays callable while its only server is down."""

    listed: frozenset[Socket] = frozenset()
    """Every address and port that the registry lists, healthy or not."""

    problems: tuple[Problem, ...] = ()
    wanted: bool = True  # False if the service is not to be imported at all.
    is_alias: bool = False  # This and the next two are copied from `ForeignService`.
    is_partial: bool = False
    borrows_from: tuple[ServiceKey, ...] = ()
    exporters: frozenset[str] = frozenset()  # If only this cluster serves it: the installations.

    def missing_from(self, later: "DiscoveredService | None") -> "DiscoveredService | None":
        """This service with only the endpoints that a later listing lacks; None if it has all."""
        missing = tuple(e for e in self.endpoints if not (later and e.is_among(later.listed)))
        return self._replace(endpoints=missing, problems=()) if missing else None


def distinct(endpoints: Iterable[DiscoveredEndpoint]) -> tuple[DiscoveredEndpoint, ...]:
    """Sorted, without duplicates: a process registered under two ids gets one share of calls."""
    found: dict[object, DiscoveredEndpoint] = {}
    for endpoint in sorted(endpoints):
        found.setdefault((endpoint.address, endpoint.ports, endpoint.registry), endpoint)
    return tuple(found.values())
