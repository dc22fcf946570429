"""The cluster's Nodes, which are read only once some Service is dialled through them."""

from collections.abc import Iterable, Sequence

from adapters.controllers.services.template import Dial
from adapters.core.informer import Informer
from adapters.core.model import Problem
from adapters.kube.families import in_families
from adapters.kube.objects import Node


class Nodes:
    def __init__(self, informers: Sequence[Informer[Node]]) -> None:
        self.listed = False
        self._informers = informers
        self._nodes: dict[str, Node] = {}

    def put(self, name: str, node: Node | None) -> None:
        if node is None:
            self._nodes.pop(name, None)
        else:
            self._nodes[name] = node

    def start(self) -> None:
        for informer in self._informers:
            informer.start()

    def address(self, name: str, family: str, dial: Dial) -> str | None:
        """None if the Node is unknown, is not ready, or has no address in that family."""
        node = self._nodes.get(name)
        if node is None or node.ready is False:
            return None
        types = ("InternalIP", "ExternalIP")
        for wanted in reversed(types) if dial is Dial.NODE_FROM_OUTSIDE else types:
            for kind, address in node.addresses:
                if kind == wanted and in_families([address], [family]):
                    return address
        return None

    def dialled(self, dial: Dial) -> list[str]:
        """The address of every ready Node, in each family."""
        found = (
            self.address(name, each, dial) for name in self._nodes for each in ("IPv4", "IPv6")
        )
        return list(filter(None, found))

    def addresses(self, names: Iterable[str], *, ready_only: bool = False) -> list[str]:
        """Of every type and family."""
        nodes = (self._nodes[name] for name in self._nodes.keys() & names) if self._nodes else ()
        return [
            entry.address
            for node in nodes
            if not (ready_only and node.ready is False)
            for entry in node.addresses
        ]

    def zone(self, name: str) -> str:
        return self._nodes[name].zone

    def problems(self) -> list[Problem]:
        return [
            Problem(
                "NodesUnreadable",
                f"its address mode needs the Nodes, which cannot be read: {informer.error}",
                "let svcmirror list and watch nodes, or use another address mode",
            )
            for informer in self._informers
            if informer.error
        ]
