"""What a flow is built from."""

from collections.abc import Iterable
from dataclasses import dataclass

from actors.app.settings import ClusterSettings, Settings
from actors.context import Flow
from adapters.core.model import OwnerMark
from adapters.core.options import Section
from adapters.core.write_fence import WriteFence
from adapters.kube.client import KubeClient
from adapters.kube.resource import Watches


@dataclass(frozen=True)
class Wiring:
    settings: Settings
    fence: WriteFence
    watches: Watches
    kube: KubeClient | None  # None when manifests stand for the cluster.
    owner: str

    def mark(self, flow: str) -> OwnerMark:
        return OwnerMark(self.owner, self.settings[ClusterSettings].installation, flow)


@dataclass(frozen=True)
class FlowSection(Section):
    """Options that may ask for flows."""

    def flows(self, wiring: Wiring) -> Iterable[Flow]:
        """Those that were asked for. Starts no thread and sends nothing; raises BadSetting."""
        raise NotImplementedError
