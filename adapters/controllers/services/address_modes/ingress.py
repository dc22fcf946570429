"""The address mode in which callers dial the host of an Ingress."""

from collections.abc import Iterator

from adapters.controllers.services.address_modes.base import ServiceContext
from adapters.controllers.services.address_modes.routes import (
    Finding,
    Pending,
    RouteMode,
    backend_port,
    entrance,
    is_undialable,
    partial_route,
    shadowed,
    undialable_host,
)
from adapters.core.model import Problem
from adapters.kube.ingresses import INGRESSES, Ingress, IngressPath

_HTTP, _HTTPS = 80, 443  # An Ingress cannot name others.


class IngressMode(RouteMode):
    """Registers the hosts of the Ingresses that lead to the Service."""

    name = "ingress"
    kinds = (INGRESSES,)
    route_kinds = "Ingress"

    def findings(self, context: ServiceContext) -> Iterator[Finding]:
        service = context.service
        for ingress in context.cache.lookup(INGRESSES, service.namespace, "service", service.name):
            own = [path for path in ingress.paths if path.service == service.name]
            whole = {path.host for path in own if not path.condition}
            for path in own:
                if not (path.condition and path.host in whole):
                    yield from _follow(context, ingress, path)


def _follow(context: ServiceContext, ingress: Ingress, path: IngressPath) -> Iterator[Finding]:
    route, host = f"Ingress {ingress.name}", path.host
    port = backend_port(context, route, path.port)
    if isinstance(port, Problem):
        yield port
    elif path.condition:
        yield partial_route(route, path.condition)
    elif is_undialable(host):
        yield undialable_host(route, host)
    elif winner := _shadowing(context, ingress, path):
        yield shadowed(route, host, f"Ingress {winner}")
    elif not (ingress.addresses or (host and ingress.is_manifest)):
        yield Pending([host] if host else [], f"{route} has no address in its status yet")
    elif host:
        secure = not {"", host, f"*.{host.partition('.')[2]}"}.isdisjoint(ingress.tls_hosts)
        yield entrance(host, _HTTPS if secure else _HTTP, port, secure=secure)
    else:
        for address in ingress.addresses:  # Without TLS: no certificate is made out to these.
            yield entrance(address, _HTTP, port, secure=False)._replace(is_named=False)


def _shadowing(context: ServiceContext, ingress: Ingress, path: IngressPath) -> str | None:
    """The Ingress that sends this host's requests elsewhere. At one proxy, the oldest wins."""
    rivals = [
        each
        for each in context.cache.lookup(INGRESSES, context.service.namespace, "host", path.host)
        if each is ingress
        or (
            each.ingress_class == ingress.ingress_class
            and (each.is_manifest or set(each.addresses) & set(ingress.addresses))
        )
    ]
    for rival in sorted(rivals, key=lambda each: (each.is_canary, each.created, each.name)):
        for other in rival.paths:
            if other.host == path.host and not other.condition:
                return None if other.service == path.service else rival.name
    return None
