"""Follows the Nodes of the Pods that are at their gates.

The Pods of a lost Node go on saying that their containers are ready, and a closed gate has made
them unready in their slices already. So only the Node shows that they are dead.
"""

from adapters.controllers.services.backends import PodKey
from adapters.core.informer import Informer
from adapters.kube.objects import Node, Pod


class LostNodes:
    """Keeps `is_node_lost` up to date in the Pods' informers, where every view reads it.

    Nodes are not watched until a Pod is at its gate. One that cannot be read is not lost.
    """

    def __init__(self, nodes: Informer[Node]) -> None:
        self._nodes = nodes
        self._pods: dict[PodKey, tuple[Informer[Pod], Pod]] = {}
        self._seen: set[str] = set()  # A Node that we never saw may be one that is yet to come.

    def put(self, informer: Informer[Pod], key: PodKey, pod: Pod | None) -> None:
        if pod and pod.gate and pod.gate.node:
            self._pods[key] = informer, pod
            self._nodes.start()
        else:
            self._pods.pop(key, None)

    def mark_pods(self) -> bool:
        """True if any has changed."""
        seen_before, self._seen, has_changed = self._seen, set(), False
        for key, (informer, pod) in self._pods.items():
            if gate := pod.gate:
                node = self._nodes.get(("", gate.node))
                if node or gate.node in seen_before:
                    self._seen.add(gate.node)
                is_lost = node.ready is False if node else gate.node in seen_before
                if is_lost != gate.is_node_lost:
                    informer.amend(key, pod, pod._replace(gate=gate._replace(is_node_lost=is_lost)))
                    has_changed = True
        return has_changed
