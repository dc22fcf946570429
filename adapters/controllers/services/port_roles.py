"""What each of a Service's ports is for, going by its name and its protocol."""

import enum
from string import digits

from adapters.controllers.services.protocol import HTTP, protocol_of
from adapters.kube.objects import Service, ServicePort

# Not `admin`: that is as often a proxy's port, beside an app whose actuator is on the main one.
_MANAGEMENT = frozenset({"actuator", "actuators", "management", "manage", "mgmt", "mgt"})
_NOT_HTTP = frozenset({"jmx", "jdwp"})
_OPERATIONS = _MANAGEMENT | {
    *("admin", "administration", "ops", "status", "diagnostics"),
    *("health", "healthz", "healthcheck", "probe", "probes"),
    *("liveness", "livez", "readiness", "ready", "readyz"),
    *("debug", "pprof", "jolokia", *_NOT_HTTP),
}
_MAIN = frozenset({"web", "api", "app", "main", "rest"})
_METRICS = frozenset(
    {"metrics", "metric", "prometheus", "prom", "exporter"}
    | {"monitoring", "monitor", "mon", "telemetry", "stats"}
)


class _Audience(enum.IntEnum):
    """Who dials a port. The lowest is registered."""

    CALLERS = enum.auto()
    OPERATORS = enum.auto()
    SCRAPERS = enum.auto()


def likeliest_ports(service: Service) -> list[ServicePort]:
    """The port that callers most likely want, and then any that they may as well want."""
    ranks = {
        port: (port.protocol != "TCP", _audience(service, port), protocol_of(port) not in HTTP)
        for port in service.ports
    }
    best = min(ranks.values())
    tied = [port for port, rank in ranks.items() if rank == best]
    # `http-internal` outranks `web` only because it states its protocol.
    if _words(service, tied[0]) - {*HTTP, *_MAIN, ""}:
        tied += [port for port in service.ports if port.name in _MAIN and port not in tied]
    return tied


def management_port(service: Service) -> ServicePort | None:
    """The port of Spring Boot's actuator, where it has one of its own."""
    named = (port for port in service.ports if _words(service, port) & _MANAGEMENT)
    return next((port for port in named if _may_speak_http(service, port)), None)


def grpc_ports(service: Service) -> list[ServicePort]:
    """The gRPC ports that are meant for callers. The first is published."""
    for_callers = (port for port in service.ports if _audience(service, port) is _Audience.CALLERS)
    return list(filter(speaks_grpc, for_callers))


def speaks_grpc(port: ServicePort) -> bool:
    """The name counts even beside an `appProtocol`, which for gRPC is often `kubernetes.io/h2c`."""
    is_named = "grpc" in port.name.split("-") and "grpc-web" not in port.name
    return protocol_of(port) == "grpc" or (is_named and port.protocol == "TCP")


def _may_speak_http(service: Service, port: ServicePort) -> bool:
    if _words(service, port) & _NOT_HTTP:
        return False
    return protocol_of(port) in {*HTTP, "", "tcp", "tls"} and not speaks_grpc(port)


def _audience(service: Service, port: ServicePort) -> _Audience:
    words = _words(service, port)
    if words & _METRICS:
        return _Audience.SCRAPERS
    return _Audience.OPERATORS if words & _OPERATIONS else _Audience.CALLERS


def _words(service: Service, port: ServicePort) -> set[str]:
    """Without the Service's own name: `http-user-admin` is the main port of `user-admin`."""
    name = f"-{port.name}-".replace(f"-{service.name}-", "-")
    return {word.rstrip(digits) for word in name.split("-")}
