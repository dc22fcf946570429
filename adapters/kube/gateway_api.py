"""The fields that we use of Gateways, HTTPRoutes and GRPCRoutes.

The API server fills in defaults that a manifest lacks, so the decoders apply them too.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from adapters.kube.resource import Json, Resource

GROUP = "gateway.networking.k8s.io"
_MAX_MESSAGE = 200


class Listener(NamedTuple):
    """One entry of a Gateway's `spec.listeners`, with what its status says."""

    name: str
    port: int
    protocol: str
    hostname: str  # Empty if it takes every host.
    kinds: tuple[str, ...]  # Of the routes that it allows. Empty: those that fit its protocol.
    namespaces: str  # "Same", "All" or "Selector".
    selector: Json
    refusal: str  # Why its controller does not serve it. Empty unless it has said so.


class Gateway(NamedTuple):
    """The fields that we use of a Gateway."""

    listeners: tuple[Listener, ...]
    addresses: tuple[str, ...]


class ParentRef(NamedTuple):
    """The Gateway that a route asks for, and optionally which of its listeners."""

    namespace: str
    name: str
    section: str
    port: int


class Parent(NamedTuple):
    """One entry of a route's `spec.parentRefs`, with its controller's answer, if there is one."""

    ref: ParentRef
    accepted: bool
    refusal: str  # Only if it is about the route as it is now.


class RouteRule(NamedTuple):
    """One entry of a route's `spec.rules`."""

    condition: str  # In words. Empty if it takes all that a caller of the service sends.
    takes_all: bool  # It leaves no request to a later rule.
    backends: tuple[tuple[str, int], ...]  # Services of its own namespace that get traffic.


class Route(NamedTuple):
    """The fields that we use of an HTTPRoute or a GRPCRoute."""

    kind: str
    name: str
    created: str
    hostnames: tuple[str, ...]
    parents: tuple[Parent, ...]  # Only Gateways.
    rules: tuple[RouteRule, ...]
    is_manifest: bool  # No cluster has stored it, so no controller can have answered.

    @property
    def index_keys(self) -> set[tuple[str, str]]:
        services = {("service", name) for rule in self.rules for name, _ in rule.backends}
        return services | {("host", host) for host in self.hostnames or [""]}


def decode_gateway(raw: Json) -> Gateway:
    status = raw.get("status") or {}
    statuses = {each["name"]: each for each in status.get("listeners") or ()}
    generation = raw["metadata"].get("generation") or 0
    listeners = []
    for each in raw["spec"]["listeners"]:
        allowed, own = each.get("allowedRoutes") or {}, statuses.get(each["name"], {})
        namespaces = allowed.get("namespaces") or {}
        listeners.append(
            Listener(
                name=each["name"],
                port=each["port"],
                protocol=each["protocol"],
                hostname=each.get("hostname") or "",
                kinds=tuple(kind["kind"] for kind in allowed.get("kinds") or ()),
                namespaces=namespaces.get("from") or "Same",
                selector=namespaces.get("selector") or {},
                refusal=_refusal(own, "Accepted", generation)
                or _refusal(own, "Programmed", generation)
                or _refusal(status, "Accepted", generation),
            )
        )
    addresses = (
        each["value"]
        for each in status.get("addresses") or ()
        if each.get("type") in (None, "IPAddress", "Hostname")
    )
    return Gateway(tuple(listeners), tuple(addresses))


def decode_http_route(raw: Json) -> Route:
    return _decode_route(raw, "HTTPRoute", _http_condition)


def decode_grpc_route(raw: Json) -> Route:
    return _decode_route(raw, "GRPCRoute", _grpc_condition)


def _decode_route(raw: Json, kind: str, condition_of: Callable[[Json], str]) -> Route:
    metadata, spec = raw["metadata"], raw.get("spec") or {}
    rules = []
    for rule in spec.get("rules") or ():
        matches = rule.get("matches") or [{}]
        whole = [match for match in matches if not condition_of(match)]
        rules.append(
            RouteRule(
                condition="" if whole else condition_of(matches[0]),
                takes_all=any(not match.get("method") for match in whole),
                backends=tuple(_decode_backends(rule, metadata["namespace"])),
            )
        )
    return Route(
        kind=kind,
        name=metadata["name"],
        created=metadata.get("creationTimestamp") or "",
        hostnames=tuple(spec.get("hostnames") or ()),
        parents=tuple(_decode_parents(raw)),
        rules=tuple(rules),
        is_manifest=not metadata.get("uid"),
    )


def _http_condition(match: Json) -> str:
    path = match.get("path") or {}
    kind, value = path.get("type") or "PathPrefix", path.get("value") or "/"
    if (kind, value) != ("PathPrefix", "/"):
        return f"the {'exact ' if kind == 'Exact' else ''}path {value!r}"
    narrowed = [field for field in ("headers", "queryParams", "method") if match.get(field)]
    return f"requests with certain {' and '.join(narrowed)}" if narrowed else ""


def _grpc_condition(match: Json) -> str:
    """Naming the gRPC service is no condition: its callers send that name anyway."""
    if method := (match.get("method") or {}).get("method"):
        return f"the method {method!r}"
    return "requests with certain headers" if match.get("headers") else ""


def _decode_backends(rule: Json, namespace: str) -> Iterator[tuple[str, int]]:
    for each in rule.get("backendRefs") or ():
        is_service = not each.get("group") and (each.get("kind") or "Service") == "Service"
        is_local = (each.get("namespace") or namespace) == namespace
        if is_service and is_local and each.get("weight") != 0:
            yield each["name"], each["port"]


def _decode_parents(raw: Json) -> Iterator[Parent]:
    """A status may outlive its entry in the spec, so the spec says which parents there are."""
    namespace, generation = raw["metadata"]["namespace"], raw["metadata"].get("generation") or 0
    statuses = (raw.get("status") or {}).get("parents") or ()
    for entry in (raw.get("spec") or {}).get("parentRefs") or ():
        if ref := _decode_parent_ref(entry, namespace):
            own = [s for s in statuses if _decode_parent_ref(s["parentRef"], namespace) == ref]
            refusal = next(filter(None, (_refusal(s, "Accepted", generation) for s in own)), "")
            accepted = any(_condition(s, "Accepted").get("status") == "True" for s in own)
            yield Parent(ref, accepted and not refusal, refusal)


def _decode_parent_ref(raw: Json, namespace: str) -> ParentRef | None:
    if (raw.get("group", GROUP), raw.get("kind") or "Gateway") != (GROUP, "Gateway"):
        return None
    return ParentRef(
        raw.get("namespace") or namespace,
        raw["name"],
        raw.get("sectionName") or "",
        raw.get("port") or 0,
    )


def _condition(status: Json, name: str) -> Json:
    return next((each for each in status.get("conditions") or () if each["type"] == name), {})


def _refusal(status: Json, name: str, generation: int) -> str:
    """Why a condition is False. Empty if it is not, or if its controller has yet to decide."""
    condition = _condition(status, name)
    lags = (condition.get("observedGeneration") or generation) < generation
    if condition.get("status") != "False" or condition.get("reason") == "Pending" or lags:
        return ""
    message = (condition.get("message") or "")[:_MAX_MESSAGE]
    return f"{condition.get('reason') or f'not {name}'}{f': {message!r}' if message else ''}"


_V1 = f"{GROUP}/v1"
GATEWAYS = Resource(_V1, "Gateway", "gateways", decode_gateway, optional=True, shared=True)
HTTP_ROUTES = Resource(_V1, "HTTPRoute", "httproutes", decode_http_route, optional=True)
GRPC_ROUTES = Resource(_V1, "GRPCRoute", "grpcroutes", decode_grpc_route, optional=True)
