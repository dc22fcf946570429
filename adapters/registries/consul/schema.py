"""The JSON that Consul answers with, reduced to the fields that svcmirror reads.

Go writes an empty list or map as null, hence the many optional fields.
"""

from typing import Any

from msgspec import UNSET, Struct, UnsetType, field


class ConsulStruct(Struct, rename="pascal", frozen=True, gc=False):
    """A JSON object of Consul's, whose keys are in PascalCase. Other keys are skipped."""


class Weights(ConsulStruct, frozen=True):
    """An instance's share of DNS answers, by the status of its checks."""

    passing: int = 1
    warning: int = 1


class Locality(ConsulStruct, frozen=True):
    """Where a node or an instance runs."""

    region: str = ""
    zone: str = ""


class NamedPort(ConsulStruct, frozen=True):
    """One of an instance's several ports, since Consul 1.22."""

    name: str
    port: int
    default: bool = False


class NodeService(ConsulStruct, frozen=True):
    """A service instance, as the agent, catalog, health and transaction APIs all show it."""

    id: str = field(name="ID")
    name: str = field(name="Service", default="")
    kind: str = ""
    address: str = ""
    port: int = 0
    ports: list[NamedPort] | None = None
    tags: tuple[str, ...] | None = None
    meta: dict[str, Any] | None = None
    weights: Weights | None = None
    locality: Locality | None = None


class CatalogNode(ConsulStruct, frozen=True):
    """A machine in the catalog."""

    name: str = field(name="Node")
    id: str = field(name="ID", default="")
    address: str = ""
    create_index: int = 0
    meta: dict[str, Any] | None = None
    locality: Locality | None = None


class HealthCheck(ConsulStruct, frozen=True):
    """The state of one check. Its `modify_index` moves whenever it changes."""

    node: str
    id: str = field(name="CheckID")
    status: str
    service_name: str  # Empty for a check of the whole node.
    modify_index: int
    service_id: str = field(name="ServiceID", default="")


class ServiceEntry(ConsulStruct, frozen=True):
    """An item of /health/service/<name>: an instance, its node, and the checks of both."""

    node: CatalogNode
    service: NodeService
    checks: list[HealthCheck] | None


class CatalogEntry(ConsulStruct, frozen=True):
    """An item of /catalog/service/<name>."""

    node: str
    id: str = field(name="ServiceID")
    tags: tuple[str, ...] | None = field(name="ServiceTags", default=None)
    meta: dict[str, Any] | None = field(name="ServiceMeta", default=None)


class TxnResult(ConsulStruct, frozen=True):
    """What one operation of a transaction read or wrote."""

    service: NodeService | None = None
    node: CatalogNode | None = None


class TxnError(ConsulStruct, frozen=True):
    """Why one operation failed its transaction."""

    op_index: int
    what: str


class TxnResponse(ConsulStruct, frozen=True):
    """The answer of /txn."""

    results: list[TxnResult] | UnsetType | None = UNSET
    errors: list[TxnError] | UnsetType | None = UNSET

    def __post_init__(self) -> None:
        if self.results is UNSET and self.errors is UNSET:
            raise ValueError("Object has neither `Results` nor `Errors`")


class Authorization(ConsulStruct, frozen=True):
    """Whether the token has one right."""

    allow: bool


class AgentConfig(ConsulStruct, frozen=True):
    """An agent's settings."""

    node_name: str


class AgentSelf(ConsulStruct, frozen=True):
    """The answer of /agent/self."""

    config: AgentConfig


class AgentCheck(ConsulStruct, frozen=True):
    """A value of /agent/checks."""

    id: str = field(name="CheckID")
    status: str = "passing"
    service_id: str = field(name="ServiceID", default="")  # Empty for a check of the whole node.


TagsByService = dict[str, list[str] | None]
"""The answer of /catalog/services."""
