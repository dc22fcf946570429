"""The fields that we use of Services, EndpointSlices, Pods and Nodes.

A change to any other field decodes to an equal value, so it triggers no work. Values that repeat
across objects are shared: treat every mapping here as read-only.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

from msgspec import Struct

from adapters.core import limits
from adapters.core.model import ObjectRef, Subject
from adapters.core.scope import Scope
from adapters.core.sharing import shared, shared_mapping
from adapters.kube.resource import Json, Resource

SERVICE_NAME_LABEL = "kubernetes.io/service-name"
_MAX_PORT = 65535
_ZONE_LABEL = "topology.kubernetes.io/zone"
_USED_ANNOTATIONS = ("svcmirror", "consul.hashicorp.com/service-", "SERVICE_")


class ServicePort(NamedTuple):
    """One entry of a Service's `spec.ports`."""

    name: str  # Empty if it is the only one.
    port: int
    target_port: int | str
    node_port: int = 0
    protocol: str = "TCP"
    app_protocol: str = ""


class Service(NamedTuple):
    """The fields that we use of a Service."""

    namespace: str
    name: str
    uid: str
    labels: Mapping[str, str]
    annotations: Mapping[str, str]  # Only ours, consul-k8s's and kube2consul's.
    type: str
    selector: Mapping[str, str]
    ports: tuple[ServicePort, ...]
    cluster_ip: str  # Empty if it is headless, or only a manifest.
    headless: bool
    families: tuple[str, ...]  # "IPv4" and "IPv6", the primary one first.
    external_ips: tuple[str, ...]
    ingress: tuple[str, ...]  # The load balancer's IP addresses or host names.
    terminating: bool
    second_cluster_ip: str = ""  # In the second family.
    external_name: str = ""

    @property
    def ref(self) -> ObjectRef:
        return ObjectRef("Service", self.namespace, self.name)

    @property
    def subject(self) -> Subject:
        return Subject("v1", "Service", self.namespace, self.name, self.uid)

    @property
    def cluster_ips(self) -> tuple[str, ...]:
        return tuple(filter(None, (self.cluster_ip, self.second_cluster_ip)))

    @property
    def has_node_ports(self) -> bool:
        return self.type in ("NodePort", "LoadBalancer")


class Endpoint(Struct, frozen=True, order=True, gc=False):
    """One endpoint of an EndpointSlice. Each change of a slice makes them all anew."""

    address: str
    ready: bool  # Ready, serving and not terminating.
    pod_name: str = ""
    pod_uid: str = ""
    node: str = ""
    zone: str = ""


SlicePorts = tuple[tuple[str, int], ...]
"""The name of each Service port, with the number on which the endpoints serve it."""


class EndpointSlice(NamedTuple):
    """The fields that we use of an EndpointSlice, with the Service that it belongs to."""

    service: ObjectRef
    family: str  # "IPv4", "IPv6" or "FQDN".
    ports: SlicePorts
    endpoints: tuple[Endpoint, ...]
    service_uid: str = ""  # Of its owner. A slice that was made by hand may have none.


class ReadinessGate(NamedTuple):
    """Our readiness gate on a Pod whose containers are ready, while it is closed or just opened."""

    is_open: bool
    since: float | None  # When it opened, or else the containers became ready, in Unix time.
    other_gates: tuple[str, ...]  # Those that are closed.
    labels: Mapping[str, str]  # All of the Pod's, for selectors to match.
    shards_done: frozenset[str]
    node: str = ""
    is_node_lost: bool = False  # No Pod says so: see `LostNodes`.


class Pod(NamedTuple):
    """The fields that we use of a Pod."""

    uid: str
    labels: Mapping[str, str]
    terminating: bool = False
    lacks_labels: bool = False  # It has more than a record may carry.
    places: tuple[str, ...] = ()  # Its addresses, read only for imports: see `LOCATED_PODS`.
    gate: ReadinessGate | None = None  # Read only with --readiness-gates: see `with_gates`.

    @property
    def has_closed_gate(self) -> bool:
        return self.gate is not None and not self.gate.is_open

    @property
    def is_ready_but_for_gate(self) -> bool:
        return self.gate is not None and not (self.gate.other_gates or self.gate.is_node_lost)


class NodeAddress(NamedTuple):
    """One entry of a Node's `status.addresses`."""

    type: str  # Such as "InternalIP", "ExternalIP" or "Hostname".
    address: str


class Node(NamedTuple):
    """The fields that we use of a Node."""

    name: str
    ready: bool | None  # None until its kubelet has said.
    addresses: tuple[NodeAddress, ...]
    zone: str = ""


def decode_service(raw: Json) -> Service:
    metadata, spec = raw["metadata"], raw.get("spec") or {}
    balancer = (raw.get("status") or {}).get("loadBalancer") or {}
    ingress = (entry.get("ip") or entry.get("hostname") for entry in balancer.get("ingress") or ())
    cluster_ip = spec.get("clusterIP") or ""
    return Service(
        namespace=shared(metadata["namespace"]),
        name=metadata["name"],
        uid=metadata.get("uid") or "",
        labels=shared_mapping(metadata.get("labels") or {}),
        annotations={
            key: value
            for key, value in (metadata.get("annotations") or {}).items()
            if key.startswith(_USED_ANNOTATIONS)
        },
        type=shared(spec.get("type") or "ClusterIP"),
        selector=shared_mapping(spec.get("selector") or {}),
        ports=shared(tuple(map(_decode_service_port, spec.get("ports") or ()))),
        cluster_ip="" if cluster_ip == "None" else cluster_ip,
        headless=cluster_ip == "None",
        families=shared(tuple(spec.get("ipFamilies") or ())),
        external_ips=tuple(spec.get("externalIPs") or ()),
        ingress=tuple(filter(None, ingress)),
        second_cluster_ip=next(iter((spec.get("clusterIPs") or ())[1:]), ""),
        terminating=bool(metadata.get("deletionTimestamp")),
        external_name=spec.get("externalName") or "",
    )


def _decode_service_port(raw: Json) -> ServicePort:
    return ServicePort(
        name=raw.get("name") or "",
        port=raw["port"],
        target_port=raw.get("targetPort") or raw["port"],
        node_port=raw.get("nodePort") or 0,
        protocol=raw.get("protocol") or "TCP",
        app_protocol=raw.get("appProtocol") or "",
    )


@dataclass(frozen=True)
class _SliceDecoder:
    """Decodes slices. Unlike closures, two with one scope are equal, so flows share a watch."""

    scope: Scope | None = None

    def __call__(self, raw: Json) -> EndpointSlice | None:
        metadata = raw["metadata"]
        name = (metadata.get("labels") or {}).get(SERVICE_NAME_LABEL)
        service = ObjectRef("Service", metadata["namespace"], name or "")
        if not name or (self.scope and not self.scope.covers(service)):
            return None
        ports = tuple(
            (port.get("name") or "", port["port"])
            for port in raw.get("ports") or ()
            if 0 < (port.get("port") or 0) <= _MAX_PORT  # The API server takes any number here.
        )
        endpoints = tuple(
            _decode_endpoint(endpoint, service.namespace)
            for endpoint in raw.get("endpoints") or ()
            if endpoint.get("addresses")
        )
        owners = metadata.get("ownerReferences") or ()
        uid = next((each.get("uid") or "" for each in owners if each.get("kind") == "Service"), "")
        family = shared(raw["addressType"])
        return EndpointSlice(shared(service), family, shared(ports), endpoints, uid)


def _decode_endpoint(raw: Json, namespace: str) -> Endpoint:
    conditions = raw.get("conditions") or {}
    target = raw.get("targetRef") or {}
    if target.get("kind") != "Pod" or (target.get("namespace") or namespace) != namespace:
        target = {}
    # publishNotReadyAddresses forces `ready`, so it does not suffice.
    is_ready = (
        conditions.get("ready") is not False
        and conditions.get("serving") is not False
        and not conditions.get("terminating")
    )
    address = raw["addresses"][0]  # Kubernetes gives the others no meaning.
    node, zone = shared(raw.get("nodeName") or ""), shared(raw.get("zone") or "")
    return Endpoint(
        address, is_ready, target.get("name") or "", target.get("uid") or "", node, zone
    )


def decode_pod(raw: Json) -> Pod:
    metadata = raw["metadata"]
    labels = metadata.get("labels") or {}
    kept = limits.shortest_that_fit(labels)
    return Pod(
        uid=metadata.get("uid") or "",
        labels=shared_mapping(kept),
        terminating=bool(metadata.get("deletionTimestamp")),
        lacks_labels=len(kept) < len(labels),
    )


def decode_node(raw: Json) -> Node:
    metadata, status = raw["metadata"], raw.get("status") or {}
    conditions = {entry["type"]: entry["status"] for entry in status.get("conditions") or ()}
    return Node(
        name=metadata["name"],
        ready=conditions["Ready"] == "True" if "Ready" in conditions else None,
        addresses=tuple(
            NodeAddress(shared(entry["type"]), entry["address"])
            for entry in status.get("addresses") or ()
        ),
        zone=shared((metadata.get("labels") or {}).get(_ZONE_LABEL, "")),
    )


_METADATA = ("metadata.uid", "metadata.labels", "metadata.deletionTimestamp")
_SERVICE_FIELDS = (*_METADATA, "metadata.annotations", "spec", "status.loadBalancer")
_SLICE_FIELDS = ("metadata.labels", "metadata.ownerReferences", "addressType", "ports", "endpoints")
_NODE_FIELDS = ("metadata.labels", "status.addresses", "status.conditions")

SERVICES = Resource("v1", "Service", "services", decode_service, _SERVICE_FIELDS)
ENDPOINT_SLICES = Resource(
    "discovery.k8s.io/v1", "EndpointSlice", "endpointslices", _SliceDecoder(), _SLICE_FIELDS
)
PODS = Resource("v1", "Pod", "pods", decode_pod, _METADATA, metadata_only=True)
NODES = Resource("v1", "Node", "nodes", decode_node, _NODE_FIELDS, namespaced=False)


def slices_within(scope: Scope) -> Resource[EndpointSlice]:
    """The API cannot select by shard, so the slices of others are dropped as they are read."""
    return replace(ENDPOINT_SLICES, decode=_SliceDecoder(scope))
