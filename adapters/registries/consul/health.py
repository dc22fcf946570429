"""Turns an entry of Consul's health API into a ForeignInstance."""

from collections.abc import Container, Iterable

from adapters.core.conventions import first_protocol, main_protocol, with_grpc_port
from adapters.core.foreign import ForeignInstance, ForeignPort
from adapters.registries.consul.schema import (
    AgentCheck,
    HealthCheck,
    Locality,
    NodeService,
    ServiceEntry,
    Weights,
)
from adapters.registries.decoding import strings_only

_SERVING = {"passing", "warning"}  # As in Consul's DNS.
_MAINTENANCE = ("_node_maintenance", "_service_maintenance:")  # The ids of `consul maint`'s checks.
_MESH_ONLY = ("connect-proxy", "mesh-gateway", "terminating-gateway")
_DEFAULT_WEIGHTS = Weights()


def instance_of(entry: ServiceEntry) -> ForeignInstance | None:
    """None for a proxy or gateway that only members of Consul's own mesh can call."""
    node, service = entry.node, entry.service
    if service.kind in _MESH_ONLY:
        return None
    tags = service.tags or ()
    pairs = (tag.split("=", 1) for tag in tags if "=" in tag)  # The custom before Consul had Meta.
    metadata = dict(pairs) | strings_only(service.meta)
    locality = service.locality or node.locality or Locality()
    place = strings_only(node.meta) | metadata
    statuses = {check.status for check in entry.checks or ()}
    return ForeignInstance(
        id=f"{node.name}/{service.id}",
        address=(service.address or node.address).strip("[]"),
        ports=with_grpc_port(_ports(service, main_protocol(metadata, *tags)), metadata),
        healthy=statuses <= _SERVING,
        version=metadata.get("version", ""),
        metadata=metadata,
        region=locality.region or place.get("region", ""),
        zone=locality.zone or place.get("zone", ""),
        machine=node.name,
        weight=_weight(service.weights, is_passing=statuses <= {"passing"}),
        status=status_of(entry.checks or ()),
    )


def status_of(checks: Iterable[HealthCheck | AgentCheck]) -> str:
    """The worst of an instance's checks and its node's, as Consul's own API sums them up."""
    found = {"maintenance" if c.id.startswith(_MAINTENANCE) else c.status for c in checks}
    if failing := found - _SERVING:
        return "maintenance" if "maintenance" in failing else "critical"
    return "warning" if "warning" in found else "passing"


class FailingChecks:
    """The checks of one node that keep callers away from its services."""

    def __init__(self, checks: Iterable[HealthCheck | AgentCheck]) -> None:
        self._by_service: dict[str, list[HealthCheck | AgentCheck]] = {}
        for check in checks:
            if check.status not in _SERVING:
                self._by_service.setdefault(check.service_id, []).append(check)

    def status(self, service_id: str, *, ours: Container[str] = ()) -> str:
        """Empty unless a check that somebody else added fails. `ours` are the ids that we write."""
        checks = (*self._by_service.get("", ()), *self._by_service.get(service_id, ()))
        failing = [check for check in checks if check.id not in ours]
        return status_of(failing) if failing else ""


def _weight(weights: Weights | None, *, is_passing: bool) -> int | None:
    """As in Consul's DNS. None for Consul's default, so that Spring's Meta `weight` counts."""
    if weights is None or weights == _DEFAULT_WEIGHTS:
        return None
    return weights.passing if is_passing else weights.warning


def _ports(service: NodeService, protocol: str) -> tuple[ForeignPort, ...]:
    if service.ports:
        return tuple(
            ForeignPort(each.port, first_protocol(each.name) or (protocol if each.default else ""))
            for each in service.ports
        )
    return (ForeignPort(service.port, protocol),) if service.port else ()
