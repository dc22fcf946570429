"""The fields that we use of an Ingress."""

from collections.abc import Iterator
from typing import NamedTuple

from adapters.kube.resource import Json, Resource

_CLASS_ANNOTATION = "kubernetes.io/ingress.class"
_CANARY_ANNOTATION = "nginx.ingress.kubernetes.io/canary"
_ACTION_PORT = "use-annotation"  # With AWS, such a backend is an action, often a redirect to TLS.
_EVERY_PATH = ("", "/", "/*")  # The last is how the controllers of AWS and GCE spell it.


class IngressPath(NamedTuple):
    """One path of one rule, with its backend."""

    host: str  # Empty if the rule takes every host.
    condition: str  # In words. Empty if it takes every request for the host.
    service: str  # Empty if the backend is not a Service.
    port: int | str  # The number or the name of the Service's port.


class Ingress(NamedTuple):
    """The fields that we use of an Ingress."""

    name: str
    created: str
    ingress_class: str
    is_canary: bool  # It takes only some of another Ingress's requests.
    paths: tuple[IngressPath, ...]  # The default backend comes last, as a path for each host.
    tls_hosts: tuple[str, ...]  # "" stands for every host.
    addresses: tuple[str, ...]
    is_manifest: bool  # No cluster has stored it, so no controller can have answered.

    @property
    def index_keys(self) -> set[tuple[str, str]]:
        services = {("service", path.service) for path in self.paths}
        return services | {("host", path.host) for path in self.paths}


def decode_ingress(raw: Json) -> Ingress:
    metadata, spec = raw["metadata"], raw.get("spec") or {}
    balancer = (raw.get("status") or {}).get("loadBalancer") or {}
    addresses = (each.get("ip") or each.get("hostname") for each in balancer.get("ingress") or ())
    annotations = metadata.get("annotations") or {}
    return Ingress(
        name=metadata["name"],
        created=metadata.get("creationTimestamp") or "",
        ingress_class=spec.get("ingressClassName") or annotations.get(_CLASS_ANNOTATION) or "",
        is_canary=annotations.get(_CANARY_ANNOTATION) == "true",
        paths=tuple(_decode_paths(spec)),
        tls_hosts=tuple(host for tls in spec.get("tls") or () for host in tls.get("hosts") or [""]),
        addresses=tuple(filter(None, addresses)),
        is_manifest=not metadata.get("uid"),
    )


def _decode_paths(spec: Json) -> Iterator[IngressPath]:
    rules, whole_hosts = spec.get("rules") or (), set()
    for rule in rules:
        host = rule.get("host") or ""
        for entry in (rule.get("http") or {}).get("paths") or ():
            service, port = _decode_backend(entry["backend"])
            if port == _ACTION_PORT:
                continue
            path, condition = entry.get("path") or "", ""
            if entry.get("pathType") == "Exact":
                condition = f"the exact path {path!r}"
            elif path not in _EVERY_PATH:
                condition = f"the path {path!r}"
            else:
                whole_hosts.add(host)
            yield IngressPath(host, condition, service, port)
    if default := spec.get("defaultBackend"):
        for host in sorted({rule.get("host") or "" for rule in rules or [{}]} - whole_hosts):
            yield IngressPath(host, "", *_decode_backend(default))


def _decode_backend(raw: Json) -> tuple[str, int | str]:
    service = raw.get("service") or {}
    port = service.get("port") or {}
    return service.get("name") or "", port.get("number") or port.get("name") or ""


INGRESSES = Resource("networking.k8s.io/v1", "Ingress", "ingresses", decode_ingress)
