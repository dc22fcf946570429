"""The address mode in which callers dial the host of an HTTPRoute or a GRPCRoute.

A route is followed from its rules to its parents, from each parent to the Gateway's listeners
that take it, and from each listener to the host names that both serve.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from adapters.controllers.services.address_modes.base import OR_USE_PODS, ServiceContext
from adapters.controllers.services.address_modes.listeners import (
    hosts_on,
    listener_for,
    listeners_of,
    wildcards_over,
)
from adapters.controllers.services.address_modes.routes import (
    OR_STATE_IT,
    Entrance,
    Finding,
    Pending,
    RouteMode,
    backend_port,
    is_undialable,
    partial_route,
    shadowed,
    undialable_host,
)
from adapters.controllers.services.port_roles import speaks_grpc
from adapters.core.errors import Rejected
from adapters.core.model import Problem
from adapters.kube.gateway_api import (
    GATEWAYS,
    GRPC_ROUTES,
    HTTP_ROUTES,
    Gateway,
    Listener,
    Parent,
    Route,
    RouteRule,
)
from adapters.kube.objects import ServicePort

_RESOURCES = {each.kind: each for each in (HTTP_ROUTES, GRPC_ROUTES)}


class GatewayMode(RouteMode):
    """Registers the hosts of the accepted HTTPRoutes and GRPCRoutes that lead to the Service."""

    name = "gateway"
    kinds = (HTTP_ROUTES, GRPC_ROUTES, GATEWAYS)
    route_kinds = "HTTPRoute or GRPCRoute"

    def findings(self, context: ServiceContext) -> Iterator[Finding]:
        namespace, name = context.service.namespace, context.service.name
        for resource in _RESOURCES.values():
            for route in context.cache.lookup(resource, namespace, "service", name):
                yield from _follow(context, route)

    def why_no_address(
        self, context: ServiceContext, ports: Sequence[ServicePort]
    ) -> Problem | None:
        if context.cache.is_served(GATEWAYS):
            return super().why_no_address(context, ports)
        return Problem(
            "NoGatewayApi",
            f"the cluster does not serve {GATEWAYS.api_version}",
            f"install the Gateway API's CustomResourceDefinitions, {OR_USE_PODS}",
        )


def _follow(context: ServiceContext, route: Route) -> Iterator[Finding]:
    title = f"{route.kind} {route.name}"
    faults: list[Problem] = []
    for rule in route.rules:
        for number in (port for name, port in rule.backends if name == context.service.name):
            port = backend_port(context, title, number)
            if isinstance(port, Problem):
                faults.append(port)
            elif rule.condition:
                faults.append(partial_route(title, rule.condition))
            else:
                grpc = route.kind == GRPC_ROUTES.kind or speaks_grpc(port)
                yield from _WholeRule(context, route, rule, title, grpc).findings()
                return
    yield from faults


@dataclass(frozen=True)
class _WholeRule:
    """A route's rule that sends a caller's every request to the Service's mirrored port."""

    context: ServiceContext
    route: Route
    rule: RouteRule
    title: str
    grpc: bool

    def findings(self) -> Iterator[Finding]:
        if not self.route.parents:
            cause = f"{self.title} names no Gateway in its parentRefs"
            yield Problem("RouteNotAccepted", cause, f"name one, {OR_STATE_IT}")
        for parent in self.route.parents:
            try:
                yield from self._through(parent)
            except Rejected as rejection:
                yield rejection.problem

    def _through(self, parent: Parent) -> Iterator[Finding]:
        route, ref = self.route, parent.ref
        name = f"Gateway {ref.namespace}/{ref.name}"
        gateway = self.context.cache.objects(GATEWAYS, ref.namespace).get(ref.name)
        if parent.refusal:
            raise Rejected(
                f"{name} has not accepted {self.title} ({parent.refusal})",
                "make the route's parentRefs and hostnames fit a listener that allows it",
                "RouteNotAccepted",
            )
        if gateway is None and route.is_manifest:
            if route.hostnames and all(map(is_undialable, route.hostnames)):
                yield undialable_host(self.title, route.hostnames[0])
            else:
                yield Pending((), f"{self.title} names {name}, which is not among the manifests")
            return
        if gateway is None:
            cause = f"{self.title} names {name}, which does not exist"
            raise Rejected(cause, "correct its parentRefs", "RouteNotAccepted")
        found = [
            finding
            for listener in listeners_of(gateway, ref, route, self.context.service.namespace)
            for host in hosts_on(listener, route)
            for finding in self._at(host, listener, gateway, parent)
        ]
        entrances = [each for each in found if isinstance(each, Entrance)]
        if entrances and not (parent.accepted or route.is_manifest):
            hosts = [each.host for each in entrances]
            yield Pending(hosts, f"{name} has yet to accept {self.title}")
        else:
            yield from entrances or found

    def _at(
        self, host: str, listener: Listener, gateway: Gateway, parent: Parent
    ) -> Iterator[Finding]:
        secure = listener.protocol == "HTTPS"
        if is_undialable(host):
            yield undialable_host(self.title, host)
        elif (closest := listener_for(gateway, listener.port, host)).hostname != listener.hostname:
            yield Problem(
                "RouteShadowed",
                f"{self.title} gets no request for {host}: the listener {closest.name} takes them",
                "attach the route to that listener",
            )
        elif winner := self._shadowing(host, listener, parent):
            yield shadowed(self.title, host, f"{winner.kind} {winner.name}")
        elif host:
            yield Entrance(host, listener.port, secure, self.grpc)
        elif secure:
            cause = f"{self.title} names no host, so callers could not check the certificate"
            yield Problem("RouteWildcard", cause, f"add a full host name to it, {OR_STATE_IT}")
        elif not gateway.addresses:
            yield Pending((), f"{self.title} names no host, and its Gateway has no address yet")
        else:
            for address in gateway.addresses:
                yield Entrance(address, listener.port, secure, self.grpc, is_named=False)

    def _shadowing(self, host: str, listener: Listener, parent: Parent) -> Route | None:
        """The route that sends this host's requests elsewhere.

        The one that names the host most closely wins, then the oldest, then its first rule.
        """
        if not self.rule.takes_all:
            return None  # It names a gRPC service, and so comes before the rules that do not.
        service, resource = self.context.service, _RESOURCES[self.route.kind]
        for pattern in (host, *wildcards_over(host)):
            routes = self.context.cache.lookup(resource, service.namespace, "host", pattern)
            for route in sorted(routes, key=lambda each: (each.created, each.name)):
                rule = next((each for each in route.rules if each.takes_all), None)
                if rule and (route is self.route or _is_on(route, listener, parent)):
                    return None if service.name in dict(rule.backends) else route
        return None


def _is_on(route: Route, listener: Listener, beside: Parent) -> bool:
    return any(
        (each.accepted or route.is_manifest)
        and (each.ref.namespace, each.ref.name) == (beside.ref.namespace, beside.ref.name)
        and each.ref.section in ("", listener.name)
        and each.ref.port in (0, listener.port)
        for each in route.parents
    )
