"""Chooses a Service's name, ports and metadata. No state, no I/O.

A Service and its annotations go in. An InstanceTemplate comes out, which mirrored_service.py fills
in with each address.
"""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import islice

from adapters.controllers.services.address_modes.base import MODE_KEY, AddressMode, SharedAddress
from adapters.controllers.services.annotations import Annotations, PortChoice
from adapters.controllers.services.metadata import ZONE_KEY, MetadataFilter
from adapters.controllers.services.policy import Policy
from adapters.controllers.services.port_roles import (
    grpc_ports,
    likeliest_ports,
    management_port,
    speaks_grpc,
)
from adapters.controllers.services.protocol import HTTP, SECURE, protocol_of
from adapters.core import limits
from adapters.core.annotations import PREFIX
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
from adapters.kube.objects import Service, ServicePort, SlicePorts

PORT_KEY = "port-"  # And the port's name.
_SEPARATOR = re.compile(r"[-._]")

Numbers = Mapping[ServicePort, int]
"""The number on which each of a Service's ports is dialled at one address."""


@dataclass(frozen=True, slots=True)
class InstanceTemplate:
    """All that the instances of one Service have in common: everything but the address."""

    source: ObjectRef
    name: str
    mode: AddressMode  # Already resolved for this Service.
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
        """The numbers at a shared address."""
        ports = self.ports + self.chosen
        return {port: number for port in ports if (number := self.mode.port_number(port))}

    def shared_instances(
        self, address: SharedAddress, labels: Mapping[str, str]
    ) -> Iterator[Instance]:
        if (port := address.port) is None:
            return self.instances(address.host, self.service_numbers(), labels, address.zone)
        behind_proxy = replace(self, chosen=(port,))
        return behind_proxy.instances(address.host, {port: port.port}, labels, address.zone)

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
    mode = _resolved_mode(service, annotations, policy)
    problems: tuple[Problem, ...] = ()
    if annotations.port:
        chosen: tuple[ServicePort, ...] = (_annotated_port(service, annotations.port),)
    elif annotations.address and not service.ports:
        chosen = (ServicePort("", annotations.address.port, annotations.address.port),)
    elif not service.ports:
        raise Rejected(
            "it has no ports", f"give it one, or name a number in {PREFIX}port", "NoPorts"
        )
    elif policy.every_port:
        # TCP first: where two share a number, and so an id, the first one is kept.
        chosen = tuple(sorted(service.ports, key=lambda port: port.protocol != "TCP"))
    else:
        likeliest = likeliest_ports(service)
        chosen = (likeliest[0],)
        problems += _ambiguity(likeliest, "is registered", "port")
    grpc = grpc_ports(service)
    if not (mode.is_proxied or GRPC_PORT_KEY in annotations.meta or any(map(speaks_grpc, chosen))):
        problems += _ambiguity(grpc, f"is the {GRPC_PORT_KEY}", f"meta.{GRPC_PORT_KEY}")
    meta = policy.metadata_filter.meta(annotations.meta)
    if mode.is_named_in_records:
        meta = {**meta, MODE_KEY: mode.name}
    return InstanceTemplate(
        source=service.ref,
        name=policy.name_of(service, annotations),
        mode=mode,
        chosen=chosen,
        ports=service.ports,
        selector=service.selector,
        tags=annotations.tags,
        weight=annotations.weight,
        health_path=annotations.health_path,
        meta=meta,
        metadata_filter=policy.metadata_filter,
        management_port=management_port(service),
        grpc_port=next(iter(grpc), None),
        problems=problems,
    )


def _resolved_mode(service: Service, annotations: Annotations, policy: Policy) -> AddressMode:
    mode = policy.mode_of(service, annotations)
    if mode is None or (service.type == "ExternalName" and not mode.accepts_external_name(service)):
        raise Rejected(
            f"{PREFIX}address-mode needs endpoints, and an ExternalName Service has none",
            "remove it, to register the external name",
            "AddressModeUnfit",
        )
    return mode.resolve(service)


def _ambiguity(ports: list[ServicePort], use: str, annotation: str) -> tuple[Problem, ...]:
    """A problem if the first of these ports was taken, and another leads somewhere else."""
    rival = next((port for port in ports if port.target_port != ports[0].target_port), None)
    if rival is None:
        return ()
    cause = f"port {_described(ports[0])} {use}, but callers may as well want {_described(rival)}"
    mend = f"set {PREFIX}{annotation} to the one that they want"
    return (Problem("PortAmbiguous", cause, mend, Severity.NORMAL),)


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
