"""The records that a Service declares in its annotations."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from adapters.consul.agent_service import AgentService, Check
from adapters.declarations.checks import host_port
from adapters.declarations.entries import Entries
from adapters.declarations.keys import KEY, SERVICE_ATTRIBUTES, Declaration, read_declarations
from adapters.errors import Rejected
from adapters.kube.objects import Node, Service
from adapters.model import OWNER_LABEL, Desired, Mark, Problem, Severity

LastGood = dict[tuple[int, str], Declaration]
"""The declarations that were last usable, by port and id."""

_CHECK_INTERVAL = "60s"


def declares(service: Service) -> bool:
    imported = OWNER_LABEL in service.labels
    return not imported and any(map(KEY.fullmatch, service.annotations))


@dataclass(frozen=True)
class ServiceRules:
    mark: Mark
    tcp_checks: bool = False

    def desired(self, service: Service, nodes: Iterable[Node], last_good: LastGood) -> Desired:
        """Brings `last_good` up to date, and uses it in place of a faulty declaration."""
        entries = Entries(self.mark, service.subject)
        if problem := _why_not(service):
            entries.problems.append(problem)
            return entries.desired()
        hosts, dead = _hosts(service, nodes)
        if not hosts:
            cause = "no Node is Ready, so no node port can be dialled"
            entries.problems.append(Problem("NoReadyNode", cause, severity=Severity.NORMAL))
        # Reversed, so that SERVICE_80_TAGS comes after SERVICE_80_TAGSX, and wins.
        annotations = sorted(service.annotations.items(), reverse=True)
        ports = {port.port for port in service.ports}
        declarations, problems = read_declarations(annotations, ports, SERVICE_ATTRIBUTES)
        entries.problems += problems
        earlier = dict(last_good)
        last_good.clear()
        for declaration in sorted(declarations, key=lambda declaration: declaration.id):
            slot = declaration.port, declaration.id
            for candidate in filter(None, (declaration, earlier.get(slot))):
                try:
                    entries.add(
                        candidate, self._services(service, candidate, hosts, entries.problems)
                    )
                except Rejected as rejection:
                    entries.problems.append(rejection.problem)
                else:
                    last_good[slot] = candidate
                    break
            else:
                entries.incomplete = True
        # The cluster IP serves in any type, so its record outlasts a change to node ports.
        return entries.desired(serving={service.cluster_ip, *hosts.values()} - {""}, dead=dead)

    def _services(
        self,
        service: Service,
        declaration: Declaration,
        hosts: Mapping[str, str],
        problems: list[Problem],
    ) -> list[AgentService]:
        is_ui = declaration.tag_values("protocol")[:1] == ["UI"]
        name = f"IUI_{declaration.name}" if is_ui else declaration.name
        port = [port for port in service.ports if port.port == declaration.port][-1]
        number = port.node_port if service.has_node_ports else port.port
        # No typo, so no reason to keep records. A manifest has neither Nodes nor node ports yet.
        if hosts and not number:
            mend = "let Kubernetes allocate one, or make the Service a ClusterIP"
            fault = declaration.fault("NAME", "is for a port that has no node port", mend)
            problems.append(fault.problem)
            return []
        checked = self.tcp_checks and service.has_node_ports and port.protocol == "TCP"
        tags = tuple(declaration["TAGS"].split(","))
        return [
            AgentService(
                id=f"{prefix}-{port.port}-{name}",
                name=name,
                address=address,
                port=number,
                tags=tags,
                checks=(Check("TCP", host_port(address, number), _CHECK_INTERVAL),) * checked,
            )
            for prefix, address in hosts.items()
        ]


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


def _hosts(service: Service, nodes: Iterable[Node]) -> tuple[dict[str, str], set[str]]:
    """The addresses to register, by the start of their ids; and those of unready Nodes."""
    if not service.has_node_ports:
        return {service.name: service.cluster_ip}, set()
    hosts, dead = {}, set()
    for node in nodes:
        if node.addresses and node.ready:
            hosts[f"{node.name}-{service.name}"] = node.addresses[0].address
        elif node.addresses:
            dead.add(node.addresses[0].address)
    return hosts, dead
