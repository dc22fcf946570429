"""An imported host as a Service without a selector, and its EndpointSlices."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from adapters.controllers.imports.discovery.model import DiscoveredEndpoint, ProtocolPort
from adapters.controllers.imports.rendering.renderer import (
    REGISTRY_LABEL,
    Host,
    Renderer,
    ip_families,
    manifest,
    part_name,
    parts,
)
from adapters.controllers.imports.rendering.routing import RoutedEndpoint
from adapters.core.conventions import PROTOCOLS, family_of
from adapters.core.model import Problem
from adapters.kube.applied import Kind
from adapters.kube.resource import Json

SERVICE = Kind("v1", "Service", "services")
ENDPOINT_SLICE = Kind("discovery.k8s.io/v1", "EndpointSlice", "endpointslices")

MAX_ENDPOINTS = 100  # As in the slices that Kubernetes makes: every node is sent each change.


class ServiceRenderer(Renderer):
    """Renders a host as a Service without a selector, and its EndpointSlices.

    A slice has one address family, one set of port numbers and one registry.
    """

    kinds = (SERVICE, ENDPOINT_SLICE)
    capacity = 1000  # The API server's limit.

    def manifests(self, host: Host) -> list[Json]:
        groups: dict[tuple[str, str, tuple[ProtocolPort, ...]], list[RoutedEndpoint]] = defaultdict(
            list
        )
        for route in host.routing.routes:
            groups[route.endpoint.registry, _family(route), route.endpoint.ports].append(route)

        ports = [
            _port(port, port.number) | {"targetPort": port.number} for port in host.routing.ports
        ]
        spec: Json = {"type": "ClusterIP", "ports": ports, **_stack(host)}
        slices = [
            # Named for its instances' ports, so that a new port of the host changes it in place.
            _slice(host, part_name(host, registry, family, own, index), family, part)
            for (registry, family, own), routes in sorted(groups.items())
            for index, part in parts(routes, lambda part: len(part) <= MAX_ENDPOINTS).items()
        ]
        return [manifest(SERVICE, host, host.name, spec=spec), *slices]

    def problems(self, host: Host, manifests: Sequence[Json]) -> Iterable[Problem]:
        routes = host.routing.routes
        if len({route.endpoint.weight for route in routes}) > 1:
            yield Problem(
                "WeightsIgnored",
                "its instances have different weights, but a Service gives each the same share",
                "to obey weights, import it with --import-as service-entry",
            )
        served, allocated = set(map(_family, routes)), ip_families(host.stored)
        if served and allocated and allocated[0] not in served and _is_dual(host.stored):
            yield Problem(
                "ClusterIPUnserved",
                f"its first cluster IP is {allocated[0]}, and no healthy instance is; calls to "
                "that address are refused",
                f"if no {allocated[0]} instance will return, delete the Service: it is made anew",
            )

    def must_recreate(self, stored: Json, wanted: Json) -> bool:
        allocated, needed = ip_families(stored), ip_families(wanted)
        return bool(allocated and needed) and needed != allocated and not _is_dual(stored)

    def ports(self, stored: Json) -> Iterable[ProtocolPort]:
        return _ports(stored.get("spec", {}).get("ports"))

    def endpoints(self, stored: Json) -> Iterable[DiscoveredEndpoint]:
        registry = stored["metadata"]["labels"].get(REGISTRY_LABEL, "")
        own = tuple(sorted(_ports(stored.get("ports"))))
        for found in stored.get("endpoints") or ():
            yield DiscoveredEndpoint(
                found["addresses"][0], own, registry, zone=found.get("zone", "")
            )

    def written(self, stored: Json) -> list[Json]:
        return stored.get("endpoints") or []

    def rewritten(self, stored: Json, endpoints: list[Json]) -> Json:
        return stored | {"endpoints": endpoints}


def _family(route: RoutedEndpoint) -> str:
    return family_of(route.endpoint.address)


def _stack(host: Host) -> Json:
    """The families of its cluster IPs: kube-proxy leads each only to endpoints of its own."""
    served, allocated = sorted(set(map(_family, host.routing.routes))), ip_families(host.stored)
    # Only the second cluster IP can be given up, and with no endpoint left both stay.
    is_first_enough = bool(served) and served == allocated[:1]
    if len(served) > 1 or (_is_dual(host.stored) and not is_first_enough):
        return {"ipFamilyPolicy": "PreferDualStack"}
    if families := served or allocated[:1]:
        return {"ipFamilyPolicy": "SingleStack", "ipFamilies": families}
    return {}


def _is_dual(stored: Json | None) -> bool:
    return bool((stored or {}).get("spec", {}).get("ipFamilyPolicy") == "PreferDualStack")


def _slice(host: Host, name: str, family: str, routes: Sequence[RoutedEndpoint]) -> Json:
    labels = {
        "kubernetes.io/service-name": host.name,
        "endpointslice.kubernetes.io/managed-by": "svcmirror",
        REGISTRY_LABEL: routes[0].endpoint.registry,
    }
    endpoints = [
        {"addresses": [endpoint.address], "conditions": {"ready": True}}
        | ({"zone": endpoint.zone} if endpoint.zone else {})
        for endpoint, _ in routes
    ]
    ports = [_port(port, number) for port, number in routes[0].port_map]
    return manifest(
        ENDPOINT_SLICE, host, name, labels, addressType=family, ports=ports, endpoints=endpoints
    )


def _port(port: ProtocolPort, number: int) -> Json:
    return {
        "name": f"{port.protocol}-{port.number}",
        "port": number,
        "protocol": "UDP" if port.protocol == "udp" else "TCP",
        "appProtocol": port.protocol,
    }


def _ports(written: Sequence[Json] | None) -> set[ProtocolPort]:
    return {
        ProtocolPort(port["port"], port["appProtocol"])
        for port in written or ()
        if port.get("port") and port.get("appProtocol") in PROTOCOLS
    }
