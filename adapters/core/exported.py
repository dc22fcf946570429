"""What an export tells the import of the same registry: which Pods stand behind each name.

controllers/services makes these values, and controllers/imports reads them.
"""

from collections.abc import Mapping, Set
from types import MappingProxyType
from typing import NamedTuple

from adapters.core.foreign import ForeignPort

TLS_MODE_LABEL = "security.istio.io/tlsMode"
MESH_LABELS = (TLS_MODE_LABEL, "topology.istio.io/network")
"""They tell a sidecar how to dial a Pod, so no filter of labels drops them."""


class ExportedPod(NamedTuple):
    """A ready Pod of a mirrored Service, whatever address the registry has for it."""

    name: str
    addresses: tuple[str, ...]  # One for each IP family.
    ports: tuple[ForeignPort, ...]  # Its own numbers for the ports that are registered.
    labels: Mapping[str, str] = MappingProxyType({})
    zone: str = ""
    weight: int | None = None
    is_chosen: bool = False  # `svcmirror/traffic` gives it calls beside the other instances.


class ExportedService(NamedTuple):
    """A Service that is mirrored, or may turn out to be. It may have no ready Pod."""

    listed_as: tuple[str, str] | None  # Its app and name, as the registry's `Reader` gives them.
    pods: tuple[ExportedPod, ...] = ()

    undecided: Set[str] | None = None
    """The addresses of its ready Pods, while it is not known whether they may use the name."""


class Unread(NamedTuple):
    """The namespaces whose Services are not known yet. None stands for all."""

    namespaces: frozenset[str | None] = frozenset({None})

    def covers(self, namespace: str) -> bool:
        return not self.namespaces.isdisjoint((None, namespace))


def exports_kind(registry: str) -> str:
    """The kind of the informer that has each `ExportedService` by its ref, and one `Unread`."""
    return f"{registry}-exports"
