"""An imported host as Istio's ServiceEntries."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from adapters.controllers.imports.discovery.model import (
    THIS_CLUSTER,
    DiscoveredEndpoint,
    ProtocolPort,
)
from adapters.controllers.imports.rendering.renderer import (
    REGISTRY_LABEL,
    Host,
    Renderer,
    manifest,
    part_name,
    parts,
)
from adapters.controllers.imports.rendering.routing import RoutedEndpoint
from adapters.core.conventions import PROTOCOLS, ip_of
from adapters.core.exported import TLS_MODE_LABEL
from adapters.core.model import Problem, Severity
from adapters.kube.applied import Kind
from adapters.kube.resource import Json

# Every Istio release since 1.5 serves this version; v1 came only with 1.22.
SERVICE_ENTRY = Kind("networking.istio.io/v1beta1", "ServiceEntry", "serviceentries")

INHERITED_ANNOTATION = "svcmirror/istiod-addresses"

# Well within the CRD's 4,096 endpoints, its budget for rules, and etcd's 1.5 MiB.
MAX_ENDPOINTS = 1000
_MAX_BYTES = 512 * 1024

_SIDECAR = (TLS_MODE_LABEL, "istio")
_SPELLINGS = {"grpc-web": "GRPC-Web", "mongo": "Mongo", "mysql": "MySQL", "redis": "Redis"}


@dataclass(frozen=True)
class ServiceEntryRenderer(Renderer):
    """Renders a host as ServiceEntries, all with the same host, addresses and visibility.

    Istio sends every port of an entry to every endpoint of it, whether that lists the port or
    not. So instances that answer different ports get different entries.
    """

    export_to: tuple[str, ...] = ()  # Empty: the mesh's default.
    region: str = ""  # Of instances that state none.

    kinds = (SERVICE_ENTRY,)
    capacity = 2 * MAX_ENDPOINTS
    location = "MESH_EXTERNAL"

    def manifests(self, host: Host) -> list[Json]:
        routes = host.routing.routes
        resolution = "STATIC" if all(ip_of(r.endpoint.address) for r in routes) else "DNS"
        if not routes:
            return [self._entry(host, host.name, resolution, host.routing.ports, [])]

        groups: dict[tuple[ProtocolPort, ...], list[RoutedEndpoint]] = defaultdict(list)
        for route in routes:
            groups[tuple(port for port, _ in route.port_map)].append(route)
        entries: list[Json] = []
        for ports in sorted(groups, key=_protocol_ranks):
            for index, part in parts(groups[ports], _fit_one_entry).items():
                protocols = sorted({port.protocol for port in ports})
                name = part_name(host, protocols, index) if entries else host.name
                entries.append(self._entry(host, name, resolution, ports, part))
        if all(route.endpoint.registry == THIS_CLUSTER for route in routes):
            # The entries are then the only record of the ports that the Pods do not answer.
            answered = {port for ports in groups for port in ports}
            if rest := [port for port in host.routing.ports if port not in answered]:
                entries.append(self._entry(host, part_name(host, "unserved"), resolution, rest, []))
        return entries

    def problems(self, host: Host, manifests: Sequence[Json]) -> Iterable[Problem]:
        if len(manifests) == 1:
            return
        reason, mend = "its endpoints do not fit into one", "register fewer under one name"
        if len({tuple(self.ports(entry)) for entry in manifests}) > 1:
            reason = "its instances do not all speak the same protocols"
            mend = "register those that differ under a name of their own"
        yield Problem(
            "HostSplit",
            f"{host.host} is {len(manifests)} ServiceEntries, since {reason}; sidecars join "
            "them, but ambient mode uses only the oldest",
            f"in ambient mode, {mend}",
            Severity.NORMAL,
        )

    def ports(self, stored: Json) -> Iterable[ProtocolPort]:
        return _ports_by_name(stored).values()

    def endpoints(self, stored: Json) -> Iterable[DiscoveredEndpoint]:
        ports = _ports_by_name(stored)
        for found in stored.get("spec", {}).get("endpoints", ()):
            labels = dict(found.get("labels", {}))
            registry = labels.pop(REGISTRY_LABEL, "")
            own = {
                ProtocolPort(number, ports[name].protocol)
                for name, number in found.get("ports", {}).items()
                if name in ports
            }
            region, _, zone = found.get("locality", "").partition("/")
            if address := found.get("address"):
                pairs = tuple(sorted(labels.items()))
                weight = found.get("weight") or 1
                yield DiscoveredEndpoint(
                    address, tuple(sorted(own)), registry, pairs, region, zone, weight
                )

    def written(self, stored: Json) -> list[Json]:
        return stored.get("spec", {}).get("endpoints") or []

    def rewritten(self, stored: Json, endpoints: list[Json]) -> Json:
        return stored | {"spec": stored.get("spec", {}) | {"endpoints": endpoints}}

    def _entry(
        self,
        host: Host,
        name: str,
        resolution: str,
        ports: Sequence[ProtocolPort],
        routes: Sequence[RoutedEndpoint],
    ) -> Json:
        # Istio uses mutual TLS only within the mesh, and then only for endpoints with that label.
        has_sidecar = any(_SIDECAR in route.endpoint.labels for route in host.routing.routes)
        location = "MESH_INTERNAL" if has_sidecar else self.location
        spec: Json = {"hosts": [host.host], "location": location, "resolution": resolution}
        if host.addresses.all:
            spec["addresses"] = [str(address) for address in host.addresses.all]
        if self.export_to:
            spec["exportTo"] = list(self.export_to)
        if ports:
            spec["ports"] = [self._port(port) for port in ports]
        if routes:
            spec["endpoints"] = [self._endpoint(route) for route in routes]
        entry = manifest(SERVICE_ENTRY, host, name, spec=spec)
        if inherited := ",".join(map(str, host.addresses.inherited)):
            entry["metadata"]["annotations"][INHERITED_ANNOTATION] = inherited
        return entry

    def _endpoint(self, route: RoutedEndpoint) -> Json:
        endpoint = route.endpoint
        written: Json = {
            "address": endpoint.address,
            "ports": {self._port_name(port): number for port, number in route.port_map},
            "labels": {**dict(endpoint.labels), REGISTRY_LABEL: endpoint.registry},
        }
        if region := endpoint.region or self.region:  # Istio compares zones only within a region.
            written["locality"] = f"{region}/{endpoint.zone}".rstrip("/")
        if endpoint.weight != 1:
            written["weight"] = endpoint.weight
        return written

    def _port(self, port: ProtocolPort) -> Json:
        return {"name": self._port_name(port), "number": port.number, "protocol": _spelled(port)}

    def _port_name(self, port: ProtocolPort) -> str:
        return f"{port.protocol}-{port.number}"


class BridgeRenderer(ServiceEntryRenderer):
    """Renders entries as ServiceComb's Istio bridge did: its users' routing rules rely on that."""

    location = "MESH_INTERNAL"

    def takes_over(self, unmarked: Json) -> bool:
        """The bridge left no mark, so its entries are known by having its shape and no more."""
        metadata, spec = unmarked["metadata"], unmarked.get("spec", {})
        return (
            not any(metadata.get(key) for key in ("labels", "annotations", "ownerReferences"))
            and spec.keys() <= {"hosts", "location", "resolution", "ports", "endpoints"}
            and spec.get("hosts") == [metadata["name"]]
            and (spec.get("location"), spec.get("resolution")) == (self.location, "STATIC")
            and all(
                port.get("name") == f"{port.get('protocol')}-{port.get('number')}"
                for port in spec.get("ports", ())
            )
            and all("instanceId" in found.get("labels", ()) for found in spec.get("endpoints", ()))
        )

    def _port(self, port: ProtocolPort) -> Json:
        return super()._port(port) | {"targetPort": port.number}

    def _port_name(self, port: ProtocolPort) -> str:
        return f"{_spelled(port)}-{port.number}"


def _spelled(port: ProtocolPort) -> str:
    return _SPELLINGS.get(port.protocol) or port.protocol.upper()


def _protocol_ranks(ports: Iterable[ProtocolPort]) -> list[int]:
    return sorted({PROTOCOLS.index(port.protocol) for port in ports})


def _fit_one_entry(routes: Sequence[RoutedEndpoint]) -> bool:
    # The `repr` of an endpoint is longer than its JSON, so this is an upper bound.
    return len(routes) <= MAX_ENDPOINTS and sum(len(repr(r)) for r in routes) <= _MAX_BYTES


def _ports_by_name(stored: Json) -> dict[str, ProtocolPort]:
    return {
        port["name"]: ProtocolPort(port["number"], protocol)
        for port in stored.get("spec", {}).get("ports", ())
        if (protocol := port.get("protocol", "").lower()) in PROTOCOLS
    }
