"""What the modes `ingress` and `gateway` share: callers dial a proxy, by a route's host name.

A subclass says what each route to a Service comes to. The usable ones become its addresses, and
the others its problems.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import ClassVar, NamedTuple

from adapters.controllers.services.address_modes.base import (
    OR_USE_PODS,
    AddressMode,
    ServiceContext,
    SharedAddress,
    proxy_port,
)
from adapters.controllers.services.lazy_cache import Kinds
from adapters.controllers.services.port_roles import speaks_grpc
from adapters.core.annotations import PREFIX
from adapters.core.conventions import is_local
from adapters.core.model import Problem, Severity
from adapters.kube.families import in_families
from adapters.kube.objects import Service, ServicePort

OR_STATE_IT = f"or use {PREFIX}address in place of this address mode"
_MAX_PROBLEMS = 5  # Each is an Event.


class Entrance(NamedTuple):
    """A host and a port on which a proxy passes every request on to the Service."""

    host: str
    port: int
    secure: bool
    grpc: bool
    is_named: bool = True  # False for the proxy's own address, which serves a route with no host.


class Pending(NamedTuple):
    """A route whose controller has yet to answer. It keeps its records, but gets no new one."""

    hosts: Sequence[str]
    cause: str


Finding = Entrance | Pending | Problem


class RouteMode(AddressMode):
    """Registers each host name that leads to the Service, with the proxy's port and TLS."""

    is_proxied = True
    is_named_in_records = True

    route_kinds: ClassVar[str]
    """What its routes are called, for messages."""

    def findings(self, context: ServiceContext) -> Iterable[Finding]:
        """What each route to the Service comes to."""
        raise NotImplementedError

    def kinds_for(self, service: Service) -> Kinds:
        return ()  # Its records name it, so routes are never watched on a guess.

    def hosts(self, context: ServiceContext) -> Sequence[str]:
        usable = (each.host for each in self.findings(context) if isinstance(each, Entrance))
        return [*usable, *self.pending(context)]

    def addresses(self, context: ServiceContext, family: str) -> Iterator[SharedAddress]:
        found = [each for each in self.findings(context) if isinstance(each, Entrance)]
        found = [each for each in found if each.is_named] or found
        # Of one host's entrances the last wins: TLS before none, then the lowest port.
        found.sort(key=lambda each: (each.secure, -each.port, not each.grpc))
        best = {each.host: each for each in found}
        for host in in_families(best, [family]) or best:
            _, port, secure, grpc, _ = best[host]
            yield SharedAddress(host, port=proxy_port(port, secure=secure, grpc=grpc))

    def pending(self, context: ServiceContext) -> Iterable[str]:
        waiting = (each for each in self.findings(context) if isinstance(each, Pending))
        return (host for each in waiting for host in each.hosts)

    def problems(self, context: ServiceContext) -> Sequence[Problem]:
        findings = list(self.findings(context))
        problems = {each for each in findings if isinstance(each, Problem)}
        if not all(isinstance(each, Problem) for each in findings):
            # Beside a route that works, the others are probably meant for other callers.
            problems = {each._replace(severity=Severity.NORMAL) for each in problems}
        mend = f"wait for its controller, or see that one runs and writes a status, {OR_STATE_IT}"
        problems.update(
            Problem("RoutePending", each.cause, mend, Severity.NORMAL)
            for each in findings
            if isinstance(each, Pending)
        )
        return sorted(problems, key=lambda each: each[:3])[:_MAX_PROBLEMS]

    def why_no_address(
        self, context: ServiceContext, ports: Sequence[ServicePort]
    ) -> Problem | None:
        if any(self.findings(context)):
            return None
        return Problem(
            "NoRoute",
            f"no {self.route_kinds} in its namespace sends traffic to it",
            f"add one with a host name and the path /, {OR_USE_PODS}",
        )


def backend_port(context: ServiceContext, route: str, named: int | str) -> ServicePort | Problem:
    """The Service's port that a route names, if that is one to mirror."""
    ports = [each for each in context.service.ports if each.protocol == "TCP"]
    port = next((each for each in ports if named in (each.port, each.name)), None)
    if port is None:
        cause = f"{route} leads to port {named}, which the Service does not have"
        return Problem("RouteToOtherPort", cause, "name one of the Service's ports in the route")
    if context.ports and port not in context.ports:
        return Problem(
            "RouteToOtherPort",
            f"{route} leads to port {named}, which is not the one that is mirrored",
            f"if callers want that one, set {PREFIX}port to {port.name or port.port}",
        )
    return port


def entrance(host: str, number: int, backend: ServicePort, *, secure: bool) -> Entrance:
    return Entrance(host, number, secure, speaks_grpc(backend))


def partial_route(route: str, condition: str) -> Problem:
    return Problem(
        "RoutePartial",
        f"{route} leads to it only for {condition}, and a record can hold only a host and a port",
        "give it a host name of its own, with a rule that takes every request",
    )


def is_undialable(host: str) -> bool:
    return host.startswith("*") or is_local(host)


def undialable_host(route: str, host: str) -> Problem:
    if is_local(host):
        cause = f"{route} has the host {host}, at which a caller would reach its own machine"
        return Problem(
            "RouteHostLocal", cause, f"give it a name that callers resolve, {OR_STATE_IT}"
        )
    return Problem(
        "RouteWildcard",
        f"{route} has the wildcard host {host}, which callers cannot dial",
        f"add a full host name to it, {OR_STATE_IT}",
    )


def shadowed(route: str, host: str, winner: str) -> Problem:
    by = "an earlier rule of its own" if winner == route else winner
    return Problem(
        "RouteShadowed",
        f"{route} gets no request for {host or 'any host'}: {by} sends them elsewhere",
        "give the Service a host name of its own",
    )
