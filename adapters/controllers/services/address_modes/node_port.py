"""The address mode in which callers dial a node port on the Nodes of the ready endpoints."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain

from adapters.controllers.services.address_modes.base import (
    OR_USE_PODS,
    AddressMode,
    ServiceContext,
    SharedAddress,
)
from adapters.core.model import Instance, Problem
from adapters.kube.families import in_families
from adapters.kube.objects import NODES, Node, Service, ServicePort


@dataclass(frozen=True)
class NodePortMode(AddressMode):
    """Registers each ready Node that has a ready endpoint on it."""

    name = "node-port"
    kinds = (NODES,)
    may_equal_pod_address = True  # A Pod on the host's network has its Node's address.

    address_types: tuple[str, ...] = ("InternalIP", "ExternalIP")  # The preferred one first.

    def fits(self, service: Service) -> bool:
        return service.has_node_ports

    def hosts(self, context: ServiceContext) -> Sequence[str]:
        nodes = context.cache.objects(NODES).values()
        found = (self._address(node, family) for node in nodes for family in ("IPv4", "IPv6"))
        return list(filter(None, found))

    def addresses(self, context: ServiceContext, family: str) -> Iterator[SharedAddress]:
        for node in _nodes_named(context, context.nodes):
            if address := self._address(node, family):
                yield SharedAddress(address, node.zone)

    def port_number(self, port: ServicePort) -> int | None:
        return port.node_port or None

    def why_no_address(self, context: ServiceContext, ports: Sequence[ServicePort]) -> Problem:
        if not any(port.node_port for port in ports):
            return Problem(
                "NoNodePort", "its port has no node port", f"allocate one, {OR_USE_PODS}"
            )
        return Problem(
            "NoNodeAddress",
            "none of its endpoints is on a ready Node that has an address in its IP family",
            f"check the Nodes and the endpoints' nodeName, {OR_USE_PODS}",
        )

    def serving(self, context: ServiceContext) -> Iterable[str]:
        nodes = _nodes_named(context, context.nodes)
        return [
            each.address for node in nodes if node.ready is not False for each in node.addresses
        ]

    def dead(self, context: ServiceContext, dead_on: Collection[str]) -> Iterable[str]:
        """A Node that is not ready is dead, even with a ready endpoint on it."""
        nodes = _nodes_named(context, chain(context.nodes, dead_on))
        return [each.address for node in nodes for each in node.addresses]

    def may_have_written(self, service: Service, instance: Instance) -> bool:
        return any(port.node_port == instance.port for port in service.ports)

    def _address(self, node: Node, family: str) -> str | None:
        """None if the Node is not ready, or has no address in that family."""
        if node.ready is False:
            return None
        for wanted in self.address_types:
            for kind, address in node.addresses:
                if kind == wanted and in_families([address], [family]):
                    return address
        return None


def _nodes_named(context: ServiceContext, names: Iterable[str]) -> list[Node]:
    """Sorted by name, so that every replica agrees. Empty if the Service has no node ports."""
    if not (context.service.has_node_ports and (nodes := context.cache.objects(NODES))):
        return []
    return [nodes[name] for name in sorted(nodes.keys() & names)]
