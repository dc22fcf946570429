"""Whether and how one Service is mirrored, whatever its endpoints."""

from dataclasses import replace
from typing import NamedTuple

from adapters.controllers.services.annotations import (
    PREFIX,
    AddressMode,
    Annotations,
    PortChoice,
    read_annotations,
)
from adapters.controllers.services.policy import Policy
from adapters.controllers.services.record_index import Shape
from adapters.controllers.services.template import InstanceTemplate, build_template
from adapters.core.errors import Rejected
from adapters.core.model import Problem, Severity
from adapters.kube.objects import Service

_SAMPLE_ADDRESS = "192.0.2.1"
_NODE_MODES = (AddressMode.NODE_PORT, AddressMode.BY_TYPE)
_EXTERNAL_NAME = Problem(
    "ExternalName",
    "an ExternalName Service has no endpoints",
    "use a Service without a selector, and an EndpointSlice that lists the addresses",
    Severity.NOTE,
)


class ServiceConfig(NamedTuple):
    template: InstanceTemplate | None = None
    problems: tuple[Problem, ...] = ()

    unresolved: bool = False
    """It is faulty, and no earlier annotations can stand in: nobody knows what it should have."""

    last_known_good: Annotations | None = None
    """The latest annotations that could be used. None if there have been none since the start."""

    needs_nodes: bool = False

    faults: tuple[Problem, ...] = ()
    """Why its own annotations are not used."""

    def report(self, *, has_records: bool) -> tuple[Problem, ...]:
        """All its problems, each fault with what it does to the Service."""
        if self.last_known_good and not self.unresolved:
            recovered = self.last_known_good.recovered
            effect = "follows its stored records" if recovered else "keeps its last good settings"
        elif has_records:
            effect = "keeps its records while their endpoints are ready, but gets no new one"
        else:
            effect = "is not registered"
        faults = (fault.with_effect(f"the Service {effect}") for fault in self.faults)
        return (*faults, *self.problems)


def resolve_config(
    service: Service, policy: Policy, shape: Shape, good: Annotations | None
) -> ServiceConfig:
    """`good` is that of the same Service's previous config."""
    if reason := policy.why_not_selected(service):
        return ServiceConfig(problems=(reason,))
    annotations = read_annotations(service.annotations, consul=policy.consul_annotations)
    faults = tuple(annotations.faults.values())
    try:
        config = _apply(service, annotations, policy, shape)
    except Rejected as rejection:
        faults = faults or (rejection.problem,)
    else:
        if config.template is None:
            return config._replace(last_known_good=good if faults else annotations)
        if not faults:
            return config._replace(problems=annotations.ignored)

    unresolved = ServiceConfig(
        None, annotations.ignored, unresolved=True, last_known_good=good, faults=faults
    )
    if good is None:
        # Its stored records may be at Nodes' addresses, and only the Nodes tell whose those are.
        mode = annotations.address_mode or policy.address_mode
        on_nodes = mode in _NODE_MODES or "address_mode" in annotations.faults
        return unresolved._replace(needs_nodes=on_nodes and service.has_node_ports)
    try:
        return _apply(service, good, policy, shape)._replace(
            problems=annotations.ignored, faults=faults
        )
    except Rejected:
        return unresolved


def _apply(
    service: Service, annotations: Annotations, policy: Policy, shape: Shape
) -> ServiceConfig:
    if reason := policy.why_not_wanted(service, annotations):
        return ServiceConfig(problems=(reason,), last_known_good=annotations)
    mode = annotations.address_mode or policy.address_mode
    if service.type == "ExternalName" and not (
        mode is AddressMode.BY_TYPE and service.external_ips
    ):
        return ServiceConfig(problems=(_EXTERNAL_NAME,), last_known_good=annotations)
    template = build_template(service, annotations, policy)

    # What the registry refuses of every endpoint is a fault of the Service, even while it has none.
    numbers = {port: port.port for port in (*template.ports, *template.chosen)}
    for instance in template.instances(_SAMPLE_ADDRESS, numbers, labels={}):
        shape(instance)

    if annotations.port and template.chosen[0] in service.ports:
        # By its number, the port is found again should it be renamed under the annotation.
        by_number = PortChoice(f"{PREFIX}port", template.chosen[0].port)
        annotations = replace(annotations, port=by_number)
    return ServiceConfig(template, last_known_good=annotations, needs_nodes=template.dial.is_node)
