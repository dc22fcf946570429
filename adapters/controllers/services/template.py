"""From a Service and its annotations to the instances at any one address. No state, no I/O."""

import enum
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import islice

from adapters.controllers.services.annotations import PREFIX, AddressMode, Annotations, PortChoice
from adapters.controllers.services.metadata import ZONE_KEY, MetadataFilter
from adapters.controllers.services.policy import Policy
from adapters.controllers.services.port_roles import (
    grpc_port,
    likeliest_ports,
    management_port,
    speaks_grpc,
)
from adapters.controllers.services.protocol import HTTP, SECURE, protocol_of
from adapters.core import limits
from adapters.core.errors import Rejected
from adapters.core.model import (
    GRPC_PORT_KEY,
    MANAGEMENT_PORT_KEY,
    MANAGEMENT_SCHEME_KEY,
    PROTOCOL_KEY,
    Instance,
    ObjectRef,
    Problem,
    Severity,
)
from adapters.kube.families import in_families
from adapters.kube.objects import Service, ServicePort, SlicePorts

PORT_KEY = "port-"  # And the port's name.
_SEPARATOR = re.compile(r"[-._]")

Numbers = Mapping[ServicePort, int]
"""The number on which each of a Service's ports is dialled at one address."""


class Dial(enum.Enum):
    """What callers dial: an address mode, once applied to a Service."""

    POD = enum.auto()
    CLUSTER_IP = enum.auto()
    NODE = enum.auto()
    NODE_FROM_OUTSIDE = enum.auto()
    LOAD_BALANCER = enum.auto()
    EXTERNAL_IP = enum.auto()

    @property
    def is_node(self) -> bool:
        return self in (Dial.NODE, Dial.NODE_FROM_OUTSIDE)

    def addresses_of(self, service: Service) -> list[str]:
        """For the ways of dialling the Service itself, and not its Pods or their Nodes."""
        addresses = {
            Dial.CLUSTER_IP: service.cluster_ips,
            # A load balancer may build_template between families. kube-proxy never does.
            Dial.LOAD_BALANCER: service.ingress,
            Dial.EXTERNAL_IP: in_families(service.external_ips, service.families),
        }
        return list(addresses[self])


@dataclass(frozen=True, slots=True)
class InstanceTemplate:
    """All that the instances of one Service have in common."""

    source: ObjectRef
    name: str
    dial: Dial
    chosen: tuple[ServicePort, ...]  # An address has one instance for each.
    ports: tuple[ServicePort, ...]
    selector: Mapping[str, str]
    tags: tuple[str, ...]
    weight: int | None
    health_path: str | None
    meta: Mapping[str, str]
    metadata_filter: MetadataFilter
    management_port: ServicePort | None
    grpc_port: ServicePort | None
    problems: tuple[Problem, ...]  # None of them keeps an instance from being registered.

    def pod_numbers(self, served: SlicePorts) -> Numbers:
        """Empty if the endpoints of such a slice serve none of the chosen ports."""
        by_name = dict(served)
        numbers = {port: by_name[port.name] for port in self.ports if port.name in by_name}
        for port in self.chosen:
            # An undeclared port is in no slice, and a renamed one not yet under its new name.
            if isinstance(port.target_port, int) and (
                port not in self.ports or (self.selector and port.target_port in by_name.values())
            ):
                numbers.setdefault(port, port.target_port)
        return {} if numbers.keys().isdisjoint(self.chosen) else numbers

    def service_numbers(self) -> Numbers:
        """For every way of dialling but POD."""
        ports = self.ports + self.chosen
        if self.dial.is_node:
            return {port: port.node_port for port in ports if port.node_port}
        return {port: port.port for port in ports}

    def client_metadata(self, port: ServicePort, numbers: Numbers) -> dict[str, str]:
        """The ports that Spring Boot Admin and grpc-spring dial, for the instance on `port`."""
        entries = {}
        grpc, management = port if speaks_grpc(port) else self.grpc_port, self.management_port
        if grpc and grpc != port and numbers.get(grpc) == numbers[port]:
            grpc = None  # grpc-spring dials that anyway, and importers would take it for gRPC only.
        if grpc and grpc in numbers and not self._is_annotated(GRPC_PORT_KEY):
            entries[GRPC_PORT_KEY] = str(numbers[grpc])
        is_apart = management != port and management in numbers
        if management and is_apart and not self._is_annotated(MANAGEMENT_PORT_KEY):
            entries[MANAGEMENT_PORT_KEY] = str(numbers[management])
            protocol = protocol_of(management)
            differs = (protocol in SECURE) != (protocol_of(port) in SECURE)
            if (
                protocol in HTTP | SECURE
                and differs
                and not self._is_annotated(MANAGEMENT_SCHEME_KEY)
            ):
                entries[MANAGEMENT_SCHEME_KEY] = "https" if protocol in SECURE else "http"
        return entries

    def _is_annotated(self, key: str) -> bool:
        """In any spelling: those clients also read `gRPC.port` and `management-port`."""
        return _SEPARATOR.split(key) in map(_SEPARATOR.split, self.meta)

    def instances(
        self, address: str, numbers: Numbers, labels: Mapping[str, str], zone: str = ""
    ) -> Iterator[Instance]:
        for port in self.chosen:
            if port not in numbers:
                continue
            metadata = self.metadata_filter.labels(labels)
            for other, number in islice(numbers.items(), limits.MAX_ENTRIES):
                if other.name and other != port:
                    metadata[PORT_KEY + other.name] = str(number)
            metadata.update(self.client_metadata(port, numbers))
            if zone:
                metadata[ZONE_KEY] = zone
            if protocol := protocol_of(port):
                metadata[PROTOCOL_KEY] = protocol
            metadata.update(self.meta)
            yield Instance(
                source=self.source,
                name=self.name,
                address=address,
                port=numbers[port],
                secure=protocol in SECURE,
                protocol=protocol,
                metadata=metadata,
                tags=self.tags,
                weight=self.weight,
                health_path=self.health_path,
            )


def build_template(service: Service, annotations: Annotations, policy: Policy) -> InstanceTemplate:
    """Raises Rejected where the annotations do not fit the Service."""
    dial = _choose_dial(service, annotations.address_mode or policy.address_mode)
    problems: tuple[Problem, ...] = ()
    if annotations.port:
        chosen: tuple[ServicePort, ...] = (_annotated_port(service, annotations.port),)
    elif not service.ports:
        raise Rejected(
            "it has no ports", f"give it one, or name a number in {PREFIX}port", "NoPorts"
        )
    elif policy.every_port:
        # TCP first: where two share a number, and so an id, the first one is kept.
        chosen = tuple(sorted(service.ports, key=lambda port: port.protocol != "TCP"))
    else:
        first, *others = likeliest_ports(service)
        chosen = (first,)
        if rivals := [port for port in others if port.target_port != first.target_port]:
            problems = (_ambiguous_port(first, rivals[0]),)
    return InstanceTemplate(
        source=service.ref,
        name=policy.name_of(service, annotations),
        dial=dial,
        chosen=chosen,
        ports=service.ports,
        selector=service.selector,
        tags=annotations.tags,
        weight=annotations.weight,
        health_path=annotations.health_path,
        meta=policy.metadata_filter.meta(annotations.meta),
        metadata_filter=policy.metadata_filter,
        management_port=management_port(service),
        grpc_port=grpc_port(service),
        problems=problems,
    )


def _choose_dial(service: Service, mode: AddressMode) -> Dial:
    match mode:
        case AddressMode.POD:
            return Dial.POD
        case AddressMode.CLUSTER_IP if not service.headless:
            return Dial.CLUSTER_IP
        case AddressMode.NODE_PORT if service.has_node_ports:
            return Dial.NODE
        case AddressMode.LOAD_BALANCER if service.type == "LoadBalancer":
            return Dial.LOAD_BALANCER
        case AddressMode.BY_TYPE if Dial.EXTERNAL_IP.addresses_of(service):
            return Dial.EXTERNAL_IP
        case AddressMode.BY_TYPE:
            by_type = {"NodePort": Dial.NODE_FROM_OUTSIDE, "LoadBalancer": Dial.LOAD_BALANCER}
            return by_type.get(service.type, Dial.POD)
    raise Rejected(
        f"address mode {mode} does not fit a {'headless' if service.headless else service.type} "
        "Service",
        f"change its type, or set {PREFIX}address-mode to pod",
        "AddressModeUnfit",
    )


def _ambiguous_port(chosen: ServicePort, rival: ServicePort) -> Problem:
    return Problem(
        "PortAmbiguous",
        f"port {_described(chosen)} is registered because it comes first, "
        f"but callers may as well want {_described(rival)}",
        f"set {PREFIX}port to the one that they want",
        Severity.NORMAL,
    )


def _described(port: ServicePort) -> str:
    return f"{port.name} ({port.port})" if port.name else str(port.port)


def _annotated_port(service: Service, choice: PortChoice) -> ServicePort:
    fields = ["name", "port", "target_port", "node_port"]
    if choice.may_be_undeclared:
        fields = ["name", "target_port", "node_port", "port"]  # There a number is what is dialled.
    for name in fields:
        if matching := [port for port in service.ports if getattr(port, name) == choice.value]:
            return min(matching, key=lambda port: port.protocol != "TCP")
    if isinstance(choice.value, int) and (choice.may_be_undeclared or not service.ports):
        return ServicePort("", choice.value, choice.value, choice.value)
    known = ", ".join(map(_described, service.ports))
    raise Rejected(
        f"{choice.key} is {choice.value!r}, but the Service has no such port",
        f"write one of {known}" if known else "write a number",
        "PortNotFound",
    )
