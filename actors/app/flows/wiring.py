"""The two steps in which a flow is made.

At the start, a FlowSection checks its options and returns a FlowBuilder for each flow that they
ask for. That needs no cluster, so a bad setting shows even while the cluster is down. Once the
owner is known, each builder is given a Wiring and makes its Flow.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from actors.app.flows.exported import Export
from actors.app.settings import ClusterSettings, Settings
from actors.context import Flow
from adapters.controllers.names.policy import NamePolicy
from adapters.core.model import OwnerMark
from adapters.core.options import Section
from adapters.core.write_fence import WriteFence
from adapters.kube.client import KubeClient
from adapters.kube.resource import Watches


@dataclass(frozen=True)
class Wiring:
    """What every flow is connected to: the settings, the write fence, the cluster and the owner."""

    settings: Settings
    fence: WriteFence
    watches: Watches
    kube: KubeClient | None  # None when manifests are read in place of a cluster.
    owner: str
    exports: dict[str, Export] = field(default_factory=dict)  # By registry, for the import.
    name_policies: dict[str, NamePolicy] = field(default_factory=dict)  # By registry.

    def mark(self, flow: str) -> OwnerMark:
        return OwnerMark(self.owner, self.settings[ClusterSettings].installation, flow)


@dataclass(frozen=True)
class FlowBuilder:
    """A flow whose settings are checked and whose clients are made.

    Call `build` only once: the flow closes those clients. It starts no thread and sends nothing.
    """

    build: Callable[[Wiring], Flow]
    in_cluster: bool = False  # The flow's records are Kubernetes objects.
    obeys_name_owners: bool = False


@dataclass(frozen=True)
class FlowSection(Section):
    """Options that may ask for flows."""

    def builders(self, settings: Settings, fence: WriteFence) -> Iterable[FlowBuilder]:
        """One for each flow that was asked for. Sends nothing; raises BadSetting."""
        raise NotImplementedError
