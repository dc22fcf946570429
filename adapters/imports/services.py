"""An imported host as a Service without a selector, and its EndpointSlices."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from adapters.conventions import PROTOCOLS
from adapters.imports.form import REGISTRY_LABEL, Form, Host, manifest, part_name, parts
from adapters.imports.offer import Endpoint, Port
from adapters.imports.routing import Route
from adapters.kube.applied import Kind
from adapters.kube.resource import Json

SERVICE = Kind("v1", "Service", "services")
ENDPOINT_SLICE = Kind("discovery.k8s.io/v1", "EndpointSlice", "endpointslices")

MOST_ENDPOINTS = 100  # As in the slices that Kubernetes makes: every node is sent each change.


class Services(Form):
    """A slice has one address family and one set of port numbers, and here one registry too."""

    kinds = (SERVICE, ENDPOINT_SLICE)
    capacity = 1000  # The API server's limit.

    def manifests(self, host: Host) -> list[Json]:
        groups: dict[tuple[str, str, tuple[Port, ...]], list[Route]] = defaultdict(list)
        for route in host.routing.routes:
            family = "IPv6" if ":" in route.endpoint.address else "IPv4"
            groups[route.endpoint.registry, family, route.endpoint.ports].append(route)

        ports = [
            _port(port, port.number) | {"targetPort": port.number} for port in host.routing.ports
        ]
        spec: Json = {"type": "ClusterIP", "ports": ports}
        # With no endpoint left it keeps both of its cluster IPs.
        if any(family == "IPv6" for _, family, _ in groups) or (not groups and _is_dual(host)):
            spec["ipFamilyPolicy"] = "PreferDualStack"
        slices = [
            # Named for its instances' ports, so that a new port of the host changes it in place.
            _slice(host, part_name(host, registry, family, own, index), family, part)
            for (registry, family, own), routes in sorted(groups.items())
            for index, part in parts(routes, lambda part: len(part) <= MOST_ENDPOINTS).items()
        ]
        return [manifest(SERVICE, host, host.name, spec=spec), *slices]

    def ports(self, stored: Json) -> Iterable[Port]:
        return _ports(stored.get("spec", {}).get("ports"))

    def endpoints(self, stored: Json) -> Iterable[Endpoint]:
        registry = stored["metadata"]["labels"].get(REGISTRY_LABEL, "")
        own = tuple(sorted(_ports(stored.get("ports"))))
        for found in stored.get("endpoints") or ():
            yield Endpoint(found["addresses"][0], own, registry, zone=found.get("zone", ""))

    def written(self, stored: Json) -> list[Json]:
        return stored.get("endpoints") or []

    def rewritten(self, stored: Json, endpoints: list[Json]) -> Json:
        return stored | {"endpoints": endpoints}


def _is_dual(host: Host) -> bool:
    return bool((host.stored or {}).get("spec", {}).get("ipFamilyPolicy") == "PreferDualStack")


def _slice(host: Host, name: str, family: str, routes: Sequence[Route]) -> Json:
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


def _port(port: Port, number: int) -> Json:
    return {
        "name": f"{port.protocol}-{port.number}",
        "port": number,
        "protocol": "UDP" if port.protocol == "udp" else "TCP",
        "appProtocol": port.protocol,
    }


def _ports(written: Sequence[Json] | None) -> set[Port]:
    return {
        Port(port["port"], port["appProtocol"])
        for port in written or ()
        if port.get("port") and port.get("appProtocol") in PROTOCOLS
    }
