"""Which ports a host has, and where each of them leads on each instance."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence, Set
from typing import NamedTuple

from adapters.controllers.imports.discovery.model import (
    UNKNOWN,
    DiscoveredEndpoint,
    ProtocolPort,
    distinct,
)
from adapters.core.conventions import PROTOCOLS
from adapters.core.model import Problem

# Every endpoint maps every port, so with random ports an object would grow quadratically.
MAX_PORTS = 32

PortMap = tuple[tuple[ProtocolPort, int], ...]
"""For each port of the host that an instance can answer, the instance's own number."""


class RoutedEndpoint(NamedTuple):
    """An endpoint, and the port of it to which each port of its host leads."""

    endpoint: DiscoveredEndpoint  # With only those of its ports that the map leads to.
    port_map: PortMap


class Routing(NamedTuple):
    """A host's ports, and the endpoints behind them."""

    ports: tuple[ProtocolPort, ...]
    routes: tuple[RoutedEndpoint, ...]
    problems: tuple[Problem, ...] = ()


def route(
    endpoints: Sequence[DiscoveredEndpoint], declared: Set[ProtocolPort], fixed: Set[ProtocolPort]
) -> Routing:
    """`declared` ports may have no healthy server; `fixed` ones are wanted on every host."""
    port_sets = {endpoint.ports for endpoint in endpoints}
    known = _known_protocols(set(fixed).union(*port_sets))

    def resolved(ports: Iterable[ProtocolPort]) -> list[ProtocolPort]:
        """A port with no stated protocol gets the one that others state for it, or else TCP."""
        return sorted({ProtocolPort(n, protocol or known.get(n, "tcp")) for n, protocol in ports})

    own_ports = {ports: resolved(ports) for ports in port_sets}
    sockets = {(e.registry, e.address, port) for e in endpoints for port in own_ports[e.ports]}
    servers = Counter(port for _, _, port in sockets)
    candidates = {*servers, *resolved(declared)}
    protocols = {port.protocol for port in servers or candidates}
    ranked = sorted(
        (port for port in candidates | fixed if port.protocol in protocols),
        key=lambda port: (port not in fixed, -servers[port], _rank(port.protocol), port.number),
    )
    by_number = {port.number: port for port in reversed(ranked)}
    usable = [port for port in ranked if by_number[port.number] == port]
    ports = tuple(sorted(_most_used(usable)))

    maps = {key: _port_map(ports, own) for key, own in own_ports.items()}
    reached = {key: _reached(port_map) for key, port_map in maps.items()}
    maps = {reached[key]: port_map for key, port_map in maps.items()}
    dialled = distinct(e._replace(ports=reached[e.ports]) for e in endpoints if reached[e.ports])
    routes = tuple(RoutedEndpoint(endpoint, maps[endpoint.ports]) for endpoint in dialled)

    spoken = {port.protocol for port in ports}
    cut_off = [port for port in ranked if port.protocol not in spoken and servers[port]]
    return Routing(ports, routes, tuple(_problems(cut_off, by_number, len(usable))))


def with_endpoints(routing: Routing, endpoints: Iterable[DiscoveredEndpoint]) -> Routing:
    """More endpoints behind the same ports. Those that answer none of them are left out."""
    taken = {(r.endpoint.address, port.number) for r in routing.routes for port in r.endpoint.ports}
    maps = ((e, _port_map(routing.ports, e.ports)) for e in distinct(endpoints))
    added = (
        RoutedEndpoint(endpoint._replace(ports=_reached(port_map)), port_map)
        for endpoint, port_map in maps
        if port_map and not endpoint.is_among(taken)
    )
    return routing._replace(routes=(*routing.routes, *added))


def _known_protocols(ports: Set[ProtocolPort]) -> dict[int, str]:
    stated = sorted(
        (port for port in ports if port.protocol not in (UNKNOWN, "udp")),
        key=lambda port: _rank(port.protocol),
        reverse=True,
    )
    return dict(stated)


def _rank(protocol: str) -> int:
    return PROTOCOLS.index(protocol)


def _most_used(ranked: Sequence[ProtocolPort]) -> list[ProtocolPort]:
    """Each protocol keeps a port, so that the limit cuts off no instance."""
    best = {port.protocol: port for port in reversed(ranked)}
    return sorted(ranked, key=lambda port: best[port.protocol] != port)[:MAX_PORTS]


def _port_map(ports: Iterable[ProtocolPort], own: Sequence[ProtocolPort]) -> PortMap:
    lowest = {port.protocol: port.number for port in reversed(own)}
    return tuple(
        (port, port.number if port in own else lowest[port.protocol])
        for port in ports
        if port.protocol in lowest
    )


def _reached(port_map: PortMap) -> tuple[ProtocolPort, ...]:
    return tuple(sorted({ProtocolPort(number, port.protocol) for port, number in port_map}))


def _problems(
    cut_off: Sequence[ProtocolPort], by_number: Mapping[int, ProtocolPort], usable: int
) -> Iterable[Problem]:
    if cut_off:
        number, protocol = cut_off[0]
        yield Problem(
            "ProtocolClash",
            f"instances speak both {by_number[number].protocol} and {protocol} on port {number}; "
            f"callers of that port reach only the {by_number[number].protocol} ones",
            f"give {protocol} a port of its own with --import-port {protocol}=NUMBER",
        )
    if usable > MAX_PORTS:
        yield Problem(
            "TooManyPorts",
            f"its instances use more than {MAX_PORTS} ports; it has only the most used of them",
            "give callers one port that stays, as with --import-port http=80",
        )
