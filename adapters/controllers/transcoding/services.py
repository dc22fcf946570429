"""Which protocol Istio gives a Pod's port. It takes that from the Services that select the Pod."""

from collections.abc import Iterable
from typing import NamedTuple

from adapters.controllers.transcoding.objects import Revision
from adapters.controllers.transcoding.temporary import TEMPORARY_LABEL
from adapters.core.model import Problem
from adapters.kube.resource import Json, Resource

_GRPC_WEB = "grpc-web"
_HTTP2 = ("grpc", _GRPC_WEB, "http2", "kubernetes.io/h2c")


class TcpPort(NamedTuple):
    """One TCP port of a Service."""

    service: str
    number: int
    name: str
    app_protocol: str | None
    target: int | str

    @property
    def protocol(self) -> str:
        """As Istio reads it: `appProtocol` or else the name, up to the first dash."""
        word = (self.name if self.app_protocol is None else self.app_protocol).lower()
        return _GRPC_WEB if word.startswith(_GRPC_WEB) else word.partition("-")[0]

    @property
    def is_grpc_web(self) -> bool:
        return self.protocol == _GRPC_WEB


class SelectingService(NamedTuple):
    """A Service that selects Pods. Sorts oldest first, as Istio does."""

    created: str
    host: str
    namespace: str
    selector: frozenset[tuple[str, str]]
    ports: tuple[TcpPort, ...]


def deciding_port(
    services: Iterable[SelectingService], revision: Revision, port: int
) -> TcpPort | None:
    """Of several that lead to one port of a Pod, the first of the oldest Service counts."""
    labels = set(revision.pod_labels.items())
    for service in sorted(each for each in services if each.selector <= labels):
        for each in service.ports:
            if port in (each.target, revision.named_ports.get(str(each.target))):
                return each
    return None


def problem_with(deciding: TcpPort | None, port: int) -> Problem | None:
    if deciding is None:
        return Problem(
            "NoService",
            f"no Service leads to port {port} of its Pods, so Istio has no listener to put the "
            "filter in, and JSON calls fail",
            f"select the Pods with a Service whose port is named grpc and has targetPort {port}",
        )
    if deciding.protocol in _HTTP2:
        return None
    if deciding.app_protocol is not None:
        found, mend = f"has appProtocol {deciding.app_protocol!r}", "set its appProtocol to grpc"
    else:
        found = f"is named {deciding.name!r}" if deciding.name else "has no name"
        mend = "name that port grpc, or give it appProtocol: grpc"
    return Problem(
        "PortNotHttp2",
        f"port {deciding.number} of Service {deciding.service}, the oldest that leads to port "
        f"{port}, {found}, so the sidecar does not use HTTP/2 for JSON calls, and they fail",
        mend,
    )


def _service(raw: Json) -> SelectingService | None:
    metadata, spec = raw["metadata"], raw.get("spec") or {}
    if not spec.get("selector") or TEMPORARY_LABEL in (metadata.get("labels") or {}):
        return None
    ports = tuple(
        TcpPort(
            service=metadata["name"],
            number=port["port"],
            name=port.get("name") or "",
            app_protocol=port.get("appProtocol"),
            target=port.get("targetPort") or port["port"],
        )
        for port in spec.get("ports") or ()
        if port.get("protocol", "TCP") == "TCP"
    )
    return SelectingService(
        created=str(metadata.get("creationTimestamp", "")),
        host=f"{metadata['name']}.{metadata['namespace']}",
        namespace=metadata["namespace"],
        selector=frozenset(spec["selector"].items()),
        ports=ports,
    )


SERVICES = Resource("v1", "Service", "services", _service)
