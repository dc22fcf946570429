"""The records that a Service declares in its annotations."""

import contextlib
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from adapters.controllers.kube2consul.checks import host_port
from adapters.controllers.kube2consul.collector import RecordCollector
from adapters.controllers.kube2consul.faults import (
    UI_PREFIX,
    misspellings,
    slot_of,
    stored_substitute,
)
from adapters.controllers.kube2consul.keys import (
    KEY,
    SERVICE_ATTRIBUTES,
    TOO_LARGE,
    Declaration,
    Slot,
    is_too_large,
    read_declarations,
)
from adapters.core.errors import Rejected
from adapters.core.model import OWNER_LABEL, Desired, OwnerMark, Problem, Severity
from adapters.kube.families import family_of, in_families
from adapters.kube.objects import Node, Service
from adapters.registries.consul.agent_service import AgentService, Check

LastGood = dict[Slot, Declaration]
"""The declarations that were last usable, by port and id."""

_CHECK_INTERVAL = "60s"
# Fabio routes only to a service with a passing check. This one dials nothing, and never runs out.
_FABIO_TAG, _FABIO_CHECK = "urlprefix-", Check("TTL", "87600h")
_KEEPS_LAST_GOOD = "the Service keeps its last good settings"
_FOLLOWS_STORED = "the Service follows its stored records"


def declares(service: Service) -> bool:
    imported = OWNER_LABEL in service.labels
    return not imported and any(map(KEY.fullmatch, service.annotations))


@dataclass(frozen=True)
class ServiceRules:
    """Translates a Service's declarations into records."""

    mark: OwnerMark
    tcp_checks: bool = False

    def desired(
        self,
        service: Service,
        nodes: Iterable[Node],
        last_good: LastGood,
        stored: Sequence[Declaration],
    ) -> Desired:
        """Updates `last_good`. A faulty declaration falls back to it, or else to `stored`."""
        collector = RecordCollector(self.mark, service.subject)
        if problem := _why_not(service):
            collector.problems.append(problem)
            return collector.desired()
        hosts, dead = hosts_of(service, nodes)
        if not hosts:
            cause = "no Ready Node has an address in its IP family, so no node port can be dialled"
            collector.problems.append(Problem("NoReadyNode", cause, severity=Severity.NORMAL))

        def add(slot: Slot, declaration: Declaration) -> None:
            collector.add(
                declaration, self._services(service, declaration, hosts, collector.problems)
            )
            last_good[slot] = declaration

        ports = {port.port for port in service.ports}
        earlier = {slot: each for slot, each in last_good.items() if each.port in ports}
        last_good.clear()
        if is_too_large(service.annotations.items()):
            earlier = earlier or {(d.port, d.id): d for d in stored if d.port in ports}
            declarations, faults = {}, dict.fromkeys(earlier, TOO_LARGE)
            if not earlier:
                collector.refuse(TOO_LARGE)
        else:
            faults = misspellings(service.annotations, ports)
            declarations = _read(service, ports, faults, collector.problems)
        for slot, declaration in declarations.items():
            try:
                add(slot, declaration)
            except Rejected as rejection:
                faults[slot] = rejection.problem
        for slot, fault in faults.items():
            taken = [*last_good.values(), *earlier.values()]
            substitute = earlier.get(slot) or stored_substitute(
                stored, slot[0], declarations.get(slot), taken
            )
            if substitute:
                with contextlib.suppress(Rejected):
                    add(slot, substitute)
            if slot not in last_good:
                collector.refuse(fault)
            else:
                effect = _FOLLOWS_STORED if last_good[slot].recovered else _KEEPS_LAST_GOOD
                collector.problems.append(fault.with_effect(effect))
        # The cluster IP serves in any type, so its record outlasts a change to node ports.
        return collector.desired(serving={service.cluster_ip, *hosts.values()} - {""}, dead=dead)

    def _services(
        self,
        service: Service,
        declaration: Declaration,
        hosts: Mapping[str, str],
        problems: list[Problem],
    ) -> list[AgentService]:
        name = _name_of(declaration)
        port = [port for port in service.ports if port.port == declaration.port][-1]
        number = port.node_port if service.has_node_ports else port.port
        # The declaration is valid, so its old records are not kept. With no hosts, nothing is
        # reported: an offline manifest has neither Nodes nor node ports yet.
        if hosts and not number:
            mend = "let Kubernetes allocate one, or make the Service a ClusterIP"
            fault = declaration.fault("NAME", "is for a port that has no node port", mend)
            problems.append(fault.problem)
            return []
        checked = self.tcp_checks and service.has_node_ports and port.protocol == "TCP"
        tags = tuple(declaration["TAGS"].split(","))
        is_routed = any(tag.strip().startswith(_FABIO_TAG) for tag in tags)

        def checks(address: str) -> tuple[Check, ...]:
            if checked:
                return (Check("TCP", host_port(address, number), _CHECK_INTERVAL),)
            return (_FABIO_CHECK,) if is_routed else ()

        return [
            AgentService(
                id=f"{prefix}-{port.port}-{name}",
                name=name,
                address=address,
                port=number,
                tags=tags,
                checks=checks(address),
            )
            for prefix, address in hosts.items()
        ]


def service_names(service: Service) -> Iterator[str]:
    """The names that it asks for, whether or not it has an address for them yet."""
    if _why_not(service) or is_too_large(service.annotations.items()):
        return
    for declaration in _read(service, {port.port for port in service.ports}, (), []).values():
        with contextlib.suppress(Rejected):
            yield _name_of(declaration)


def _name_of(declaration: Declaration) -> str:
    is_ui = declaration.tag_values("protocol")[:1] == ["UI"]
    return UI_PREFIX + declaration.name if is_ui else declaration.name


def _read(
    service: Service, ports: Container[int], skipped: Container[Slot], problems: list[Problem]
) -> dict[Slot, Declaration]:
    # Reversed, so that SERVICE_80_TAGS comes after SERVICE_80_TAGSX, and wins.
    pairs = sorted(service.annotations.items(), reverse=True)
    declarations, ignored = read_declarations(
        (pair for pair in pairs if slot_of(pair[0]) not in skipped), ports, SERVICE_ATTRIBUTES
    )
    problems += ignored
    return {(each.port, each.id): each for each in sorted(declarations, key=lambda each: each.id)}


def _why_not(service: Service) -> Problem | None:
    if not declares(service):
        mend = "annotate it with SERVICE_<port>_NAME"
        return Problem("NotDeclared", "it declares no service", mend, Severity.NOTE)
    if service.terminating:
        return Problem("Terminating", "it is being deleted", severity=Severity.NOTE)
    if service.headless or service.type == "ExternalName":
        return Problem(
            "NoClusterIP",
            "a headless or ExternalName Service has no address to register",
            "put the declarations in its Pods' environment",
        )
    if not service.cluster_ip and not service.has_node_ports:
        return Problem("NoClusterIP", "it has no cluster IP yet", severity=Severity.NORMAL)
    return None


def hosts_of(service: Service, nodes: Iterable[Node]) -> tuple[dict[str, str], set[str]]:
    """The addresses to register, by the start of their ids; and those of unready Nodes."""
    if not service.has_node_ports:
        return {service.name: service.cluster_ip}, set()
    hosts, dead = {}, set()
    for node in nodes:
        address = _node_address(node, service.families)
        if address and node.ready:
            hosts[f"{node.name}-{service.name}"] = address
        elif address:
            dead.add(address)
    return hosts, dead


def _node_address(node: Node, families: Sequence[str]) -> str | None:
    """Its first, as in kube2consul, unless that is not in the Service's family."""
    addresses = [each.address for each in node.addresses]
    if in_families(addresses[:1], families[:1]):
        return addresses[0]
    return next((each for one in families for each in addresses if family_of(each) == one), None)
