"""Connects the Lease election to the flows, so that a replica which reaches them leads."""

import secrets
import socket
from collections.abc import Callable, Sequence

from actors.app.flows.names import holder_memories
from actors.app.reachability import pings_for
from actors.app.settings import ReplicaSettings, Settings
from actors.context import Flow
from adapters.core.reachability import Pinger
from adapters.core.write_fence import WriteFence
from adapters.kube.client import KubeClient
from adapters.kube.election.lease import Elector, pace_of


class Election:
    """This replica's Elector, and the Pinger that tells it which servers the replica reaches.

    Making one closes the write fence. `on_change` and `drain` are passed to the Elector.
    """

    def __init__(
        self,
        settings: Settings,
        kube: KubeClient,
        fence: WriteFence,
        flows: Sequence[Flow],
        *,
        on_change: Callable[[bool], None],
        drain: Callable[[float], None],
    ) -> None:
        replicas = settings[ReplicaSettings]
        self._pinger = Pinger(pings_for(settings, flows), pace_of(replicas.lease_duration))
        self.elector = Elector(
            kube,
            fence,
            namespace=replicas.lease_namespace or kube.namespace,
            name=settings.lease_name,
            identity=replicas.lease_identity or f"{socket.gethostname()}_{secrets.token_hex(4)}",
            duration=replicas.lease_duration,
            on_change=on_change,
            routes=self._pinger.routes,
            drain=drain,
            memories=holder_memories(flows),
        )

    def start(self) -> None:
        self._pinger.start()
        self.elector.start()

    def stop(self, *, release: bool) -> None:
        self._pinger.stop()
        self.elector.stop(release=release)

    def unattended(self, flows: frozenset[str]) -> frozenset[str]:
        """The flows, among these, whose records possibly no other replica is renewing."""
        if self.elector.may_be_leaderless():
            return flows
        return flows & self.elector.neglected_routes()
