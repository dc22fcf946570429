"""The address modes that users can choose, and the classes of those that read only the Service."""

import re
from collections.abc import Iterable, Sequence

from adapters.controllers.services.address_modes.base import AddressMode, ServiceContext
from adapters.controllers.services.address_modes.gateway import GatewayMode
from adapters.controllers.services.address_modes.ingress import IngressMode
from adapters.controllers.services.address_modes.node_port import NodePortMode
from adapters.controllers.services.lazy_cache import Kinds
from adapters.kube.families import in_families
from adapters.kube.objects import Service


class PodMode(AddressMode):
    """Registers each ready endpoint at its own address and port."""

    name = "pod"
    is_per_pod = True


class ClusterIpMode(AddressMode):
    """Registers the Service's cluster IP."""

    name = "cluster-ip"

    def fits(self, service: Service) -> bool:
        return not service.headless

    def hosts(self, context: ServiceContext) -> Sequence[str]:
        return context.service.cluster_ips


class LoadBalancerMode(AddressMode):
    """Registers the IP addresses or host names of the Service's load balancer."""

    name = "load-balancer"

    def fits(self, service: Service) -> bool:
        return service.type == "LoadBalancer"

    def hosts(self, context: ServiceContext) -> Sequence[str]:
        # In any IP family: a load balancer may translate between them.
        return context.service.ingress


class ByTypeMode(AddressMode):
    """Registers a Service's external IPs, or else picks a mode by its type, as consul-k8s does."""

    name = "by-type"

    def accepts_external_name(self, service: Service) -> bool:
        return bool(service.external_ips)

    def resolve(self, service: Service) -> AddressMode:
        if _forwarded_external_ips(service):
            return self
        if service.type == "NodePort":
            return NodePortMode(address_types=("ExternalIP", "InternalIP"))
        return LoadBalancerMode() if service.type == "LoadBalancer" else PodMode()

    def kinds_for(self, service: Service) -> Kinds:
        return NodePortMode().kinds_for(service)

    def hosts(self, context: ServiceContext) -> Sequence[str]:
        return _forwarded_external_ips(context.service)

    def serving(self, context: ServiceContext) -> Iterable[str]:
        return context.service.external_ips


def _forwarded_external_ips(service: Service) -> Sequence[str]:
    """kube-proxy forwards only those in the Service's own IP families."""
    return in_families(service.external_ips, service.families)


ADDRESS_MODES: tuple[AddressMode, ...] = (
    PodMode(),
    ClusterIpMode(),
    NodePortMode(),
    LoadBalancerMode(),
    ByTypeMode(),
    IngressMode(),
    GatewayMode(),
)


def parse_address_mode(text: str, modes: Sequence[AddressMode] = ADDRESS_MODES) -> AddressMode:
    """Also takes the spelling of a Service's type: `NodePort`, `ClusterIP`."""
    for mode in modes:
        if re.sub(r"[-_ ]", "", text.lower()) == mode.name.replace("-", ""):
            return mode
    raise ValueError(f"write one of {', '.join(mode.name for mode in modes)}")


def kinds_for_any(modes: Iterable[AddressMode], service: Service) -> Kinds:
    """The kinds that any of these modes needs for the Service."""
    return tuple(dict.fromkeys(kind for mode in modes for kind in mode.kinds_for(service)))
