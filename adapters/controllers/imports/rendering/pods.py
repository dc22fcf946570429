"""This cluster's Pods as endpoints of an imported host. Pure.

The host keeps the ports and the IP family that its callers know. Each Pod is fitted to those.
"""

from collections.abc import Callable, Iterator, Sequence, Set
from typing import NamedTuple

from adapters.controllers.imports.discovery.converter import weight_of
from adapters.controllers.imports.discovery.labels import Labels, label_value
from adapters.controllers.imports.discovery.model import (
    THIS_CLUSTER,
    UNKNOWN,
    DiscoveredEndpoint,
    ProtocolPort,
)
from adapters.controllers.imports.rendering.routing import Routing, with_endpoints
from adapters.core.conventions import PROTOCOLS, family_of
from adapters.core.exported import MESH_LABELS, ExportedPod
from adapters.core.foreign import ForeignInstance, ForeignPort
from adapters.core.model import ObjectRef, Problem, Severity

_UNSTATED = (UNKNOWN, "tcp")
_NEEDS_STATING = ("https", "tls", "udp")  # A port that says nothing is not taken for these.


class HostPods(NamedTuple):
    """The Pods that an imported host leads to, and the Services that they belong to."""

    services: tuple[ObjectRef, ...] = ()
    pods: tuple[ExportedPod, ...] = ()
    kept: tuple[DiscoveredEndpoint, ...] = ()  # As stored, while their Service is being read.
    is_alone: bool = False  # No registry lists a healthy instance.


NO_PODS = HostPods()


def with_pods(
    routing: Routing,
    pods: HostPods,
    families: Sequence[str],
    labels: Callable[[ForeignInstance], Labels],
) -> Routing:
    """`families` are those of the host's cluster IPs, if it has any."""
    if not (pods.services and routing.ports):
        return routing
    protocols = {port.protocol for port in routing.ports}
    fitted = [
        endpoint
        for pod in pods.pods
        for endpoint in _endpoints(pod, protocols, families, labels)
        if endpoint.ports
    ]
    addresses = {endpoint.address for endpoint in fitted}
    endpoints = [*fitted, *(each for each in pods.kept if each.address not in addresses)]
    problems = (*routing.problems, *_problems(pods, routing.ports, endpoints, families))
    return with_endpoints(routing, endpoints)._replace(problems=problems)


def _endpoints(
    pod: ExportedPod,
    protocols: Set[str],
    families: Sequence[str],
    labels: Callable[[ForeignInstance], Labels],
) -> Iterator[DiscoveredEndpoint]:
    instance = ForeignInstance(
        pod.name, "", (), metadata=pod.labels, machine=pod.name, weight=pod.weight
    )
    mesh = {key: label_value(pod.labels[key]) for key in MESH_LABELS if key in pod.labels}
    all_labels = tuple(sorted((dict(labels(instance)) | mesh).items()))
    ports, zone = _ports(pod.ports, protocols), label_value(pod.zone)
    for address in _addresses(pod, families):
        yield DiscoveredEndpoint(
            address, ports, THIS_CLUSTER, all_labels, zone=zone, weight=weight_of(instance)
        )


def _addresses(pod: ExportedPod, families: Sequence[str]) -> Sequence[str]:
    """A cluster IP leads only to its own family, and another family would cost it its address."""
    return [a for a in pod.addresses if family_of(a) in families] if families else pod.addresses[:1]


def _ports(own: Sequence[ForeignPort], protocols: Set[str]) -> tuple[ProtocolPort, ...]:
    """The Pod's ports, each with the host's protocol that it answers."""
    ports = {ProtocolPort(*port) for port in own if port.protocol in protocols}
    number, protocol = own[0]
    if protocol not in protocols and protocol != "udp":
        # One side does not say what it speaks. Both registered it as the name's main port.
        free = set(protocols) - {port.protocol for port in ports}
        possible = free.difference(_NEEDS_STATING) if protocol in _UNSTATED else free & {"tcp"}
        if possible:
            ports.add(ProtocolPort(number, min(possible, key=PROTOCOLS.index)))
    return tuple(sorted(ports))


def _problems(
    pods: HostPods,
    ports: Sequence[ProtocolPort],
    endpoints: Sequence[DiscoveredEndpoint],
    families: Sequence[str],
) -> Iterator[Problem]:
    """No text holds a count, or each change of a Pod would make a new Event."""
    whose = " and ".join(f"Service {ref.namespace}/{ref.name}" for ref in pods.services)
    if not pods.is_alone:
        cause = f"the Pods that svcmirror/traffic chooses of {whose} share its calls"
        yield Problem("PodsIncluded", cause, severity=Severity.NORMAL)
    elif pods.pods or pods.kept:
        cause = f"no other instance is healthy, so it leads to the ready Pods of {whose}"
        yield Problem("ServedByPods", cause, severity=Severity.NORMAL)
    else:
        cause = f"no other instance is healthy, and {whose} has no ready Pod that may take calls"
        mend = "see why its Pods are unready, or raise its svcmirror/traffic above 0%"
        yield Problem("NoReadyPods", cause, mend, Severity.NORMAL)

    answered = {port.protocol for endpoint in endpoints for port in endpoint.ports}
    if pods.pods and not any(_addresses(pod, families) for pod in pods.pods):
        yield Problem(
            "FamilyMismatch",
            f"its cluster IP is {families[0]}, and the Pods of {whose} have no such address",
            f"add {families[0]} to the ipFamilies of that Service",
        )
    elif pods.pods and (unserved := [port for port in ports if port.protocol not in answered]):
        number, protocol = unserved[0]
        yield Problem(
            "PortNotServed",
            f"the Pods of {whose} get no calls to port {number}: they register no {protocol} port",
            f"if they serve it, give that port `appProtocol: {protocol}`, and see svcmirror/port",
        )
