"""What the API server requires of the fields that svcmirror reads.

A schema is a type, a Rule, a list that holds its items' schema, or a dict of its fields' schemas.
"""

import ipaddress
import re
from collections.abc import Callable
from typing import Any, NamedTuple

from adapters.kube.gateway_api import GROUP as GATEWAY_GROUP
from adapters.kube.resource import Json


class Rule(NamedTuple):
    """A schema with a further condition on the value, and the words that state it."""

    schema: Any  # Checked first.
    holds: Callable[[Any], object]
    must: str  # Follows "<field> must".


def _all(schema: Any, *rules: tuple[Callable[[Any], object], str]) -> Any:
    for holds, must in rules:
        schema = Rule(schema, holds, must)
    return schema


def _needs(fields: Json, *required: str) -> Any:
    def has(field: str) -> Callable[[Json], object]:
        return lambda value: value.get(field)

    return _all(fields, *((has(field), f"have a value for {field}") for field in required))


def _one_of(*words: str) -> Rule:
    return Rule(str, lambda text: text in words, f"be one of {', '.join(words)}")


def _matching(pattern: str, must: str) -> Rule:
    return Rule(str, re.compile(pattern).fullmatch, must)


def _ip(text: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return None if "%" in text else ipaddress.ip_address(text)
    except ValueError:
        return None


def _is_routable(text: str) -> bool:
    ip = _ip(text)
    return not (ip and (ip.is_unspecified or ip.is_loopback or ip.is_link_local))


def _distinct(values: list[Any]) -> bool:
    return len(set(values)) == len(values)


_WORD = r"[a-z0-9](?:[-a-z0-9]*[a-z0-9])?"
_DOMAIN = rf"(?=[^/]{{1,253}}(?:/|\Z)){_WORD}(?:\.{_WORD})*"
_LABEL_PART = r"[A-Za-z0-9](?:[-_.A-Za-z0-9]{0,61}[A-Za-z0-9])?"
_LABEL_PART_IS = "up to 63 letters, digits and inner '-', '_' or '.'"

_DNS_LABEL = _matching(
    rf"(?=.{{1,63}}\Z){_WORD}", "be up to 63 lower-case letters, digits and inner hyphens"
)
_DNS_NAME = _matching(_DOMAIN, "be lower-case letters, digits and inner hyphens or dots")
LABEL_KEY = _matching(rf"(?:{_DOMAIN}/)?{_LABEL_PART}", f"be [domain/] and {_LABEL_PART_IS}")
LABEL_VALUE = _matching(_LABEL_PART, f"be {_LABEL_PART_IS}")
MAX_ANNOTATION_BYTES = 256 * 1024

_IP = Rule(str, _ip, "be an IP address")
_ROUTABLE = (_is_routable, "not be a loopback, link-local or unspecified address")
_PORT_NUMBER = Rule(int, lambda number: 0 <= number <= 65535, "be from 1 to 65535")  # 0 is unset.
_PORT_NAME = re.compile(r"(?=.{1,15}\Z)(?=.*[a-z])[a-z0-9]+(-[a-z0-9]+)*")
_TARGET_PORT = Rule(
    object,
    lambda port: _PORT_NAME.fullmatch(port) if isinstance(port, str) else _is_port(port),
    "be a number from 1 to 65535, or a port's name of up to 15 characters",
)
_PORT = {
    "name": _DNS_LABEL,
    "port": _PORT_NUMBER,
    "protocol": _one_of("TCP", "UDP", "SCTP"),
    "appProtocol": LABEL_KEY,
}
_NAMES_DIFFER = (
    lambda ports: _distinct([port.get("name") or "" for port in ports]),
    "each have a name of their own",
)
_ALL_NAMED = (
    lambda ports: len(ports) < 2 or all(port.get("name") for port in ports),
    "each have a name, since there are several",
)
_CONDITIONS = [_needs({"type": str, "status": str}, "type")]


def _is_port(value: object) -> bool:
    return type(value) is int and bool(_PORT_NUMBER.holds(value))


def _numbers_differ(field: str) -> tuple[Callable[[list[Json]], bool], str]:
    def differ(ports: list[Json]) -> bool:
        return _distinct([(p[field], p.get("protocol") or "TCP") for p in ports if p.get(field)])

    return differ, f"not repeat a {field} with one protocol"


def _is_headless(spec: Json) -> bool:
    return "None" in (spec.get("clusterIP"), *(spec.get("clusterIPs") or ()))


def _has_node_ports(spec: Json) -> bool:
    return spec.get("type") in ("NodePort", "LoadBalancer")


_SERVICE_SPEC = _all(
    {
        "type": _one_of("ClusterIP", "NodePort", "LoadBalancer", "ExternalName"),
        "selector": dict,
        "ports": _all(
            [_needs({**_PORT, "nodePort": _PORT_NUMBER, "targetPort": _TARGET_PORT}, "port")],
            _ALL_NAMED,
            _NAMES_DIFFER,
            _numbers_differ("port"),
            _numbers_differ("nodePort"),
        ),
        "clusterIP": Rule(
            str, lambda text: text == "None" or _ip(text), "be an IP address or None"
        ),
        "clusterIPs": [str],
        "externalName": str,
        "ipFamilies": Rule([_one_of("IPv4", "IPv6")], _distinct, "not repeat a family"),
        "externalIPs": [_all(_IP, _ROUTABLE)],
    },
    (
        lambda spec: spec.get("ports") or _is_headless(spec) or spec.get("type") == "ExternalName",
        "have ports, unless clusterIP is None",
    ),
    (
        lambda spec: not (_has_node_ports(spec) and _is_headless(spec)),
        "not have both node ports and clusterIP None",
    ),
    (
        lambda spec: (
            (spec.get("type") or "ClusterIP") != "ClusterIP"
            or not any(port.get("nodePort") for port in spec.get("ports") or ())
        ),
        "have the type NodePort or LoadBalancer, since it has a nodePort",
    ),
)
_INGRESS = {"ip": _IP, "hostname": Rule(_DNS_NAME, lambda text: not _ip(text), "be no IP address")}


def _slice(address: Any) -> Any:
    addresses = Rule([address], lambda each: len(each) <= 100, "hold at most 100")
    endpoint = {
        "addresses": addresses,
        "conditions": {"ready": bool, "serving": bool, "terminating": bool},
        "targetRef": {"kind": str, "namespace": str, "name": str, "uid": str},
        "nodeName": _DNS_NAME,
        "zone": str,
    }
    endpoints = [_needs(endpoint, "addresses")]
    fields = {
        "addressType": _one_of("IPv4", "IPv6", "FQDN"),
        "ports": _all([_PORT], _NAMES_DIFFER),
        "endpoints": Rule(endpoints, lambda each: len(each) <= 1000, "hold at most 1,000"),
    }
    return _needs(fields, "addressType")


def _ip_of(version: int) -> Any:
    def fits(text: str) -> bool:
        return (ip := _ip(text)) is not None and ip.version == version

    return _all(str, (fits, f"be an IPv{version} address"), _ROUTABLE)


_SLICES = {
    "IPv4": _slice(_ip_of(4)),
    "IPv6": _slice(_ip_of(6)),
    "FQDN": _slice(_matching(rf"(?=.*\..){_DOMAIN}\.?", "be a full domain name in lower case")),
}
_SUBSET = {
    "addresses": [_needs({"ip": _all(_IP, _ROUTABLE), "nodeName": _DNS_NAME}, "ip")],
    "ports": _all([_needs(_PORT, "port")], _ALL_NAMED),
}
_CONTAINER = {
    "name": _DNS_LABEL,
    "ports": [_needs({"containerPort": _PORT_NUMBER}, "containerPort")],
    "env": [_needs({"name": str, "value": str}, "name")],
}
_HOST = _matching(rf"(?:\*\.)?{_DOMAIN}", "be a host name in lower case, with no scheme or port")
_BACKEND = {
    "service": _needs({"name": str, "port": {"name": str, "number": _PORT_NUMBER}}, "name", "port")
}
_PATH = {
    "path": str,
    "pathType": _one_of("Exact", "Prefix", "ImplementationSpecific"),
    "backend": _BACKEND,
}
_INGRESS_SPEC = {
    "ingressClassName": str,
    "defaultBackend": _BACKEND,
    "rules": [{"host": _HOST, "http": {"paths": [_needs(_PATH, "pathType", "backend")]}}],
    "tls": [{"hosts": [_HOST]}],
}
_REFERENCE = {"group": str, "kind": str, "namespace": str, "name": str, "port": _PORT_NUMBER}
_LISTENER = {
    "name": str,
    "port": _PORT_NUMBER,
    "protocol": str,
    "hostname": _HOST,
    "allowedRoutes": {
        "namespaces": {
            "from": _one_of("Same", "All", "Selector"),
            "selector": {
                "matchLabels": dict,
                "matchExpressions": [
                    _needs({"key": str, "operator": str, "values": [str]}, "key", "operator")
                ],
            },
        },
        "kinds": [_needs({"kind": str}, "kind")],
    },
}


def _route(match: Json) -> Any:
    backend = _needs({**_REFERENCE, "weight": int}, "name")
    spec = {
        "hostnames": [_HOST],
        "parentRefs": [_needs({**_REFERENCE, "sectionName": str}, "name")],
        "rules": [{"matches": [match], "backendRefs": [backend]}],
    }
    return _needs({"spec": spec}, "spec")


_BODIES: dict[tuple[str, str], Any] = {
    ("", "Service"): _needs(
        {"spec": _SERVICE_SPEC, "status": {"loadBalancer": {"ingress": [_INGRESS]}}}, "spec"
    ),
    ("", "Endpoints"): {"subsets": [_SUBSET]},
    ("discovery.k8s.io", "EndpointSlice"): _slice(str),
    ("", "Pod"): {
        "spec": {"containers": [_CONTAINER]},
        "status": {"podIP": _IP, "conditions": _CONDITIONS},
    },
    ("", "Node"): {
        "status": {"addresses": [{"type": str, "address": str}], "conditions": _CONDITIONS}
    },
    ("networking.k8s.io", "Ingress"): {
        "spec": _INGRESS_SPEC,
        "status": {"loadBalancer": {"ingress": [_INGRESS]}},
    },
    (GATEWAY_GROUP, "Gateway"): {
        "spec": _needs({"listeners": [_needs(_LISTENER, "name", "port", "protocol")]}, "listeners")
    },
    (GATEWAY_GROUP, "HTTPRoute"): _route(
        {"path": {"type": _one_of("Exact", "PathPrefix", "RegularExpression"), "value": str}}
    ),
    (GATEWAY_GROUP, "GRPCRoute"): _route({"method": {"service": str, "method": str}}),
    ("apps", "Deployment"): {},
    ("apps", "ReplicaSet"): {"status": {"readyReplicas": int}},
}


def schemas_for(group: str, kind: str, raw: Json) -> list[Any]:
    """Empty for a kind that svcmirror does not read."""
    if (body := _BODIES.get((group, kind))) is None:
        return []
    if kind == "EndpointSlice":
        body = _SLICES.get(str(raw.get("addressType")), body)
    name = _DNS_LABEL if kind == "Service" else _DNS_NAME
    return [{"metadata": _needs({"name": name, "namespace": _DNS_LABEL}, "name")}, body]
