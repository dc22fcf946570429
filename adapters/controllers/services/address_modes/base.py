"""What an address mode must do.

A Service and the Nodes of its ready endpoints go in. The addresses that callers dial come out, and
mirrored_service.py makes a record for each. To add a mode, subclass `AddressMode` and list it in
catalog.py.
"""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

from adapters.controllers.services.lazy_cache import Kinds, LazyCache
from adapters.core.annotations import PREFIX
from adapters.core.errors import Rejected
from adapters.core.model import Instance, Problem, Severity
from adapters.kube.families import in_families
from adapters.kube.objects import Service, ServicePort

OR_USE_PODS = f"or set {PREFIX}address-mode to pod"
MODE_KEY = "svcmirror-via"  # Valid in every registry's metadata. Stored records depend on it.


class ServiceContext(NamedTuple):
    """All that a mode may read to find a Service's addresses."""

    service: Service
    cache: LazyCache
    nodes: Collection[str] = ()  # The Node's name, or "", for each ready endpoint.
    ports: Sequence[ServicePort] = ()  # Those to mirror. Empty if that is not known.


class SharedAddress(NamedTuple):
    """An address that leads to several endpoints, such as a load balancer's."""

    host: str
    zone: str = ""
    port: ServicePort | None = None  # Dialled in place of the Service's ports, as with a proxy.


def proxy_port(number: int, *, secure: bool, grpc: bool) -> ServicePort:
    """A proxy's port, described as a Service would describe its own."""
    protocol = "https" if secure else "grpc" if grpc else "http"
    return ServicePort("grpc" if grpc else "", number, number, app_protocol=protocol)


@dataclass(frozen=True)
class AddressMode:
    """A way in which callers reach a Service. It keeps no state and does no I/O.

    Most modes need only a `name` and `hosts`. A Service without a ready endpoint has no record,
    unless `needs_endpoints` says otherwise.
    """

    name: ClassVar[str]
    """As the annotation and `--address-mode` spell it."""

    kinds: ClassVar[Kinds] = ()
    """What it reads from `ServiceContext.cache`. A Service waits until these are listed."""

    is_per_pod: ClassVar[bool] = False
    """Each endpoint is registered at its own address, so there are no shared addresses."""

    may_equal_pod_address: ClassVar[bool] = False
    """A Pod can have one of its addresses too, so only a record's port shows the mode."""

    is_proxied: ClassVar[bool] = False
    """Its addresses bring a port of their own, so a record shows nothing of the Service's ports."""

    is_named_in_records: ClassVar[bool] = False
    """Its records hold its name under MODE_KEY, since the Service alone cannot explain them."""

    # Choosing the mode.

    def fits(self, service: Service) -> bool:
        return True

    def accepts_external_name(self, service: Service) -> bool:
        """Whether it mirrors this ExternalName Service, even if that has not opted in."""
        return False

    def resolve(self, service: Service) -> "AddressMode":
        """The mode that finds this Service's addresses: usually this one. Raises Rejected."""
        if self.fits(service):
            return self
        kind = "headless" if service.headless else service.type
        raise Rejected(
            f"address mode {self.name} does not fit a {kind} Service",
            f"change its type, {OR_USE_PODS}",
            "AddressModeUnfit",
        )

    def kinds_for(self, service: Service) -> Kinds:
        """The kinds that it needs for this Service."""
        return self.kinds if self.fits(service) else ()

    # Making records.

    def needs_endpoints(self, service: Service) -> bool:
        """False if the Service is registered although it has none."""
        return True

    def hosts(self, context: ServiceContext) -> Sequence[str]:
        """Every address that it could register for the Service, in any IP family."""
        return ()

    def addresses(self, context: ServiceContext, family: str) -> Iterable[SharedAddress]:
        """The addresses to register. Those in the endpoints' IP family are preferred."""
        hosts = self.hosts(context)
        return map(SharedAddress, in_families(hosts, [family]) or hosts)

    def port_number(self, port: ServicePort) -> int | None:
        """The number on which a Service's port is dialled. None if it cannot be."""
        return port.port

    def pending(self, context: ServiceContext) -> Iterable[str]:
        """Those of its `hosts` that keep the records they have, although `addresses` lacks them."""
        return ()

    def problems(self, context: ServiceContext) -> Sequence[Problem]:
        """What is wrong with the objects that it reads, whatever the endpoints."""
        return ()

    def why_no_address(
        self, context: ServiceContext, ports: Sequence[ServicePort]
    ) -> Problem | None:
        """Why ready endpoints on these ports have no record. None if `problems` says it."""
        return Problem(
            "AddressPending",
            "it has not been given the address that its address mode needs",
            f"wait for it, {OR_USE_PODS}",
            Severity.NORMAL,
        )

    # Judging the records in place. Every mode is asked, since any of them may have written those.

    def serving(self, context: ServiceContext) -> Iterable[str]:
        """Its addresses that lead to a ready endpoint. Asked only if there is such an endpoint."""
        return self.hosts(context)

    def dead(self, context: ServiceContext, dead_on: Collection[str]) -> Iterable[str]:
        """Its addresses that are known to be dead, unless they are `serving`.

        `dead_on` has the Node's name, or "", for each unready or terminating endpoint.
        """
        return self.serving(context) if dead_on and not context.nodes else ()

    def may_have_written(self, service: Service, instance: Instance) -> bool:
        """Whether its kinds must be listed to tell if a faulty Service's record is of this mode."""
        return False
