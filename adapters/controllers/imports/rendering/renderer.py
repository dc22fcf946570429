"""What an imported host becomes in the cluster, and how to read it back from there."""

import abc
import itertools
import json
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence, Set
from typing import NamedTuple

from adapters.controllers.imports.discovery.model import (
    DiscoveredEndpoint,
    DiscoveredService,
    ProtocolPort,
    Socket,
    distinct,
)
from adapters.controllers.imports.merging.retention import (
    RETAINED_ANNOTATION,
    retained_since,
    timestamp,
)
from adapters.controllers.imports.naming.names import ServiceKey, digest
from adapters.controllers.imports.rendering.routing import RoutedEndpoint, Routing
from adapters.core.conventions import IpAddress
from adapters.core.model import ObjectRef, Problem
from adapters.kube.applied import Kind
from adapters.kube.resource import Json

REGISTRY_LABEL = "svcmirror/registry"
ORIGINS_ANNOTATION = "svcmirror/origins"
SERVICES_ANNOTATION = "svcmirror/served-by"
ALIAS_ANNOTATION = "svcmirror/is-alias"


class Addresses(NamedTuple):
    """The virtual IPs of a ServiceEntry's host. A Service gets its own from the cluster."""

    all: tuple[IpAddress, ...] = ()
    inherited: tuple[IpAddress, ...] = ()  # Those of them that istiod had given it.


class Host(NamedTuple):
    """A renderer's input: everything that the objects of one imported name are made from."""

    namespace: str
    name: str
    host: str
    origins: Mapping[str, ServiceKey]  # By registry.
    routing: Routing
    stored: Json | None = None  # Its main object, if it has one yet.
    retained_since: int | None = None
    addresses: Addresses = Addresses()
    services: Sequence[ObjectRef] = ()  # Those whose Pods it leads to.
    is_alias: bool = False  # Its name is, or was, an `--import-alias`.


class Renderer(abc.ABC):
    """One way to write a host as Kubernetes objects, and to read those back."""

    kinds: tuple[Kind, ...]
    """The first is that of the main object, which bears the host's own name."""

    capacity: int
    """The most endpoints that one object takes when the cluster refuses a second object."""

    @abc.abstractmethod
    def manifests(self, host: Host) -> list[Json]:
        """The main object first. Equal hosts give equal manifests."""

    @abc.abstractmethod
    def ports(self, stored: Json) -> Iterable[ProtocolPort]: ...

    @abc.abstractmethod
    def endpoints(self, stored: Json) -> Iterable[DiscoveredEndpoint]:
        """A stored object's endpoints, complete enough to render it again. It may be edited."""

    @abc.abstractmethod
    def written(self, stored: Json) -> list[Json]:
        """The object's endpoints, as raw JSON."""

    @abc.abstractmethod
    def rewritten(self, stored: Json, endpoints: list[Json]) -> Json:
        """The object with these endpoints in place of its own."""

    def problems(self, host: Host, manifests: Sequence[Json]) -> Iterable[Problem]:
        """The ways in which these objects may route calls differently from the registry."""
        return ()

    def must_recreate(self, stored: Json, wanted: Json) -> bool:
        """Whether the main object serves nobody, and cannot be changed into the wanted one."""
        return False

    def sockets(self, stored: Json) -> set[Socket]:
        return {(e.address, port.number) for e in self.endpoints(stored) for port in e.ports}

    def among(self, stored: Json, sockets: Set[Socket]) -> list[Json]:
        """The object's raw endpoints that lead to any of the sockets."""
        return [
            endpoint
            for endpoint in self.written(stored)
            if not sockets.isdisjoint(self.sockets(self.rewritten(stored, [endpoint])))
        ]

    def takes_over(self, unmarked: Json) -> bool:
        """Whether an object that svcmirror did not write may be overwritten."""
        return False

    def services(self, stored: Sequence[Json]) -> dict[str, DiscoveredService]:
        """The services that one host's stored objects were rendered from, by registry."""
        ports = frozenset(port for found in stored for port in self.ports(found))
        endpoints = distinct(e for found in stored for e in self.endpoints(found) if e.ports)
        wanted = bool(endpoints) or all(retained_since(found) is None for found in stored)
        return {
            registry: DiscoveredService(
                registry,
                key,
                tuple(e for e in endpoints if e.registry == registry),
                ports,
                wanted=wanted,
            )
            for found in stored
            for registry, key in origins_of(found).items()
        }


def manifest(kind: Kind, host: Host, name: str, labels: Json | None = None, **body: object) -> Json:
    origins = {registry: key._asdict() for registry, key in host.origins.items()}
    annotations = {ORIGINS_ANNOTATION: json.dumps(origins, sort_keys=True)}
    if host.retained_since is not None:
        annotations[RETAINED_ANNOTATION] = timestamp(host.retained_since)
    if host.services and name == host.name:
        annotations[SERVICES_ANNOTATION] = ",".join(
            f"{s.namespace}/{s.name}" for s in host.services
        )
    if host.is_alias:
        annotations[ALIAS_ANNOTATION] = "true"
    metadata = {
        "namespace": host.namespace,
        "name": name,
        "labels": labels or {},
        "annotations": annotations,
    }
    return {"apiVersion": kind.api_version, "kind": kind.kind, "metadata": metadata, **body}


def part_name(host: Host, *identity: object) -> str:
    """The name of an object beside the main one. It never collides with a service's name."""
    return f"{host.name[:200].rstrip('.-')}-{digest(host.name, *identity)}"


def parts(
    routes: Sequence[RoutedEndpoint], fits: Callable[[Sequence[RoutedEndpoint]], bool]
) -> dict[int, list[RoutedEndpoint]]:
    """Split by a hash, so that one instance's coming or going changes one part."""
    if fits(routes):
        return {0: list(routes)}
    hashes = [int(digest(route.endpoint.address, route.endpoint.ports), 16) for route in routes]
    for doublings in itertools.count(1):
        found: dict[int, list[RoutedEndpoint]] = defaultdict(list)
        for route, hashed in zip(routes, hashes, strict=True):
            found[hashed % 2**doublings].append(route)
        if all(map(fits, found.values())) or len(found) == len(set(hashes)):
            break
    return dict(sorted(found.items()))


def ip_families(stored: Json | None) -> list[str]:
    """The IP families of a Service's cluster IPs. The first can never change."""
    return list((stored or {}).get("spec", {}).get("ipFamilies") or ())


def services_of(stored: Json) -> list[ObjectRef]:
    """The Services whose Pods a main object was written with."""
    written = stored["metadata"].get("annotations", {}).get(SERVICES_ANNOTATION, "")
    names = (each.partition("/") for each in written.split(","))
    return [ObjectRef("Service", namespace, name) for namespace, _, name in names if name]


def has_alias(stored: Json | None) -> bool:
    return bool(stored and ALIAS_ANNOTATION in stored["metadata"].get("annotations", {}))


def origins_of(stored: Json) -> dict[str, ServiceKey]:
    try:
        origins = json.loads(stored["metadata"]["annotations"][ORIGINS_ANNOTATION])
        return {
            registry: ServiceKey(str(key["app"]), str(key["name"]))
            for registry, key in origins.items()
        }
    except (AttributeError, KeyError, TypeError, ValueError):
        return {}
