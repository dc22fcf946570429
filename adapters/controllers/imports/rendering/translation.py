"""What one host should be in the cluster, given its services and its stored objects. Pure."""

from collections.abc import Iterable, Mapping, Sequence, Set
from typing import NamedTuple

from adapters.controllers.imports.config import ImportConfig
from adapters.controllers.imports.discovery.model import DiscoveredService, ProtocolPort, Socket
from adapters.controllers.imports.naming.names import ServiceKey
from adapters.controllers.imports.rendering.pods import NO_PODS, HostPods, with_pods
from adapters.controllers.imports.rendering.renderer import Addresses, Host, has_alias, ip_families
from adapters.controllers.imports.rendering.routing import route
from adapters.controllers.imports.writing.target import Objects, host_record
from adapters.core.model import Desired, ObjectRef, Problem, Record, Severity
from adapters.kube.applied import object_record
from adapters.kube.resource import Json


class Served(NamedTuple):
    """All that stands behind one imported name."""

    services: Sequence[DiscoveredService]
    pods: HostPods = NO_PODS
    renamed_since: int | None = None  # An alias has taken the name's place.


def discovered(
    config: ImportConfig,
    name: str,
    served: Served,
    stored: Sequence[Json],
    addresses: Addresses,
) -> Desired:
    """The objects of a host that something serves. `stored` has the main object first."""
    services, pods, since = served
    endpoints = [endpoint for service in services for endpoint in service.endpoints]
    # With no instance left it keeps its ports, so that callers are refused, not sent elsewhere.
    ports = {port for service in services for port in service.ports} or _ports(config, stored)
    if not (ports or config.naming.bridge):
        cause = f"{services[0].key} in {services[0].registry} has no instance with a port yet"
        return Desired(problems=(Problem("NoInstances", cause, "", Severity.NOTE),))
    origins = {service.registry: service.key for service in services}
    routing = route(endpoints, ports, config.fixed_ports)
    main = stored[0] if stored else None
    routing = with_pods(routing, pods, ip_families(main), config.converter.labels)
    namespace, host = config.naming.namespace, config.naming.host(name)
    return _desired(
        config, Host(namespace, name, host, origins, routing, main, since, addresses, pods.services)
    )


def retained(
    config: ImportConfig,
    name: str,
    origins: Mapping[str, ServiceKey],
    since: int,
    stored: Sequence[Json],
    addresses: Addresses,
) -> Desired:
    """The main object alone, with its ports, its addresses and no endpoint."""
    routing = route((), _ports(config, stored), config.fixed_ports)
    namespace, host = config.naming.namespace, config.naming.host(name)
    return _desired(
        config, Host(namespace, name, host, origins, routing, stored[0], since, addresses)
    )


def pruned(config: ImportConfig, ref: ObjectRef, objects: Objects, live: Set[Socket]) -> Desired:
    """The objects as they are, but for the endpoints that are not live."""

    def prune(found: Json) -> Json:
        if (kept := config.renderer.among(found, live)) == config.renderer.written(found):
            return found
        return object_record(config.mark, ref, config.renderer.rewritten(found, kept)).content

    record = Record(ref.name, ref, {id: prune(found) for id, found in objects.items()})
    return Desired({record.id: record} if objects else {})


def _ports(config: ImportConfig, stored: Iterable[Json]) -> set[ProtocolPort]:
    return {port for found in stored for port in config.renderer.ports(found)}


def _desired(config: ImportConfig, host: Host) -> Desired:
    ref = config.ref(host.name)
    was_alias = host.retained_since is not None and has_alias(host.stored)
    is_alias = any(config.naming.alias(*origin) == host.name for origin in host.origins.items())
    manifests = config.renderer.manifests(host._replace(is_alias=is_alias or was_alias))
    record = host_record(ref, (object_record(config.mark, ref, found) for found in manifests))
    problems = (*host.routing.problems, *config.renderer.problems(host, manifests))
    return Desired({record.id: record}, problems=problems)
