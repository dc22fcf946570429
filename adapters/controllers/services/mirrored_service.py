"""One Service's records, kept in step with its config and its endpoints.

The view sets the Service, its config and its slices. `refresh` updates the records, and `desired`
returns them to the view, with the addresses that are known to serve or to be dead.
"""

from collections.abc import Sequence
from typing import Any

from adapters.controllers.services.address_modes.base import (
    OR_USE_PODS,
    AddressMode,
    ServiceContext,
    SharedAddress,
)
from adapters.controllers.services.backends import GRACE, Backends, PodIndex
from adapters.controllers.services.config import ServiceConfig
from adapters.controllers.services.lazy_cache import LazyCache
from adapters.controllers.services.pod_instances import PodInstances
from adapters.controllers.services.record_index import RecordIndex
from adapters.controllers.services.template import InstanceTemplate
from adapters.core import limits
from adapters.core.interfaces import RecordFormat
from adapters.core.model import Desired, Problem, Record, RegistryName, Severity
from adapters.kube.objects import Service

_SYNC_POLL = 1.0  # A failing informer sends no change, so we check it this often.
_WATCHES_APART = 15.0  # After an outage. Longer than an informer's wait between two attempts.
_ADD_ENDPOINTS = "give it a selector, or an EndpointSlice labelled kubernetes.io/service-name"
_LABELS_LEFT_OUT = Problem(
    "TooManyLabels",
    "some of its Pods have too many labels; they are registered with the shortest ones",
    f"keep a Pod's labels within {limits.LIMIT}",
)


class MirroredService:
    """One Service with its endpoints and its records.

    A change costs work only for the addresses that it touches, however many the Service has.
    """

    def __init__(
        self,
        record_format: RecordFormat[Any],
        pods: PodIndex,
        cache: LazyCache,
        modes: Sequence[AddressMode],
    ) -> None:
        self.service: Service | None = None
        self.config = ServiceConfig()
        self.backends = Backends(pods)
        self._cache = cache
        self._modes = modes
        self._former_mode: AddressMode | None = None
        self._format = record_format
        self._index = RecordIndex(record_format.shape)
        # The template and the IP family from which the records were made.
        self._basis: tuple[InstanceTemplate | None, str] | None = None
        self._shared: dict[str, SharedAddress] = {}  # By host. Empty in pod mode.
        self._doubts_until = 0.0  # Until then, a host that it has lost may only seem to be gone.

        # Each address that a slice lists is in at most one of these.
        self._usable: dict[str, str] = {}  # With its Node.
        self._portless: set[str] = set()  # Alive, but not on a port that is mirrored.
        self._dead: set[str] = set()

        self._port_deadlines: dict[str, float] = {}
        self._lacking_labels: set[str] = set()

    @property
    def pod_records(self) -> list[Record[Any]]:
        on_pods = self.config.template and self.config.template.mode.is_per_pod
        return list(self._index.records.values()) if on_pods else []

    @property
    def modes(self) -> Sequence[AddressMode]:
        """Those that may have written its records. A stated address is a mode of its own."""
        own = self.config.template and self.config.template.mode
        return (*self._modes, *(m for m in (own, self._former_mode) if m and m not in self._modes))

    @property
    def has_records(self) -> bool:
        return bool(self._index.records)

    def has_record_at(self, address: str) -> bool:
        return address in self._index.by_address

    def has_endpoint_at(self, address: str) -> bool:
        """A live one, in the IP family that is registered."""
        return address in self._usable or address in self._portless

    def refresh(self, now: float) -> None:
        """Update the records of the addresses that have changed, or whose grace has run out."""
        self.backends.expire(now)
        service, config = self.service, self.config
        if service is None or not (config.template or config.unresolved):
            self._set_basis(None)
            self.backends.changed.clear()
            return
        template, family = config.template, self._family(service, config.template)
        self._set_basis((template, family))
        self.backends.changed.update(
            address for address, deadline in self._port_deadlines.items() if deadline <= now
        )
        instances = PodInstances(template) if template else None
        for address in self.backends.changed:
            self._update_endpoint(address, instances, family, now)
        self.backends.changed = set()
        if not self._cache.has_synced(config.kinds, service.namespace):
            self._cache.start(config.kinds, service.namespace)
        elif template and not template.mode.is_per_pod:
            self._update_shared(service, template, family, now)

    def desired(self, now: float, names: tuple[RegistryName, ...], *, has_stored: bool) -> Desired:
        service, config = self.service, self.config
        problems = list(config.report(has_records=has_stored))
        if service is None or not (config.template or config.unresolved):
            return Desired(
                dead=frozenset() if service else self.backends.dead(),
                present=service is not None,
                requeue_at=self.backends.next_expiry,
                problems=tuple(problems),
                subject=service.subject if service else None,
            )

        deadlines = [self.backends.next_expiry, min(self._port_deadlines.values(), default=None)]
        if waiting := not self._cache.has_synced(config.kinds, service.namespace):
            problems += self._cache.problems(config.kinds, service.namespace)
            deadlines.append(now + _SYNC_POLL)
        elif template := config.template:
            problems += template.mode.problems(self._context(service))
            problems += self._why_missing(service, template)
            problems += [*template.problems, *self._format.name_problems(template.name)]
            if self._lacking_labels:
                problems.append(_LABELS_LEFT_OUT)
        if now < self._doubts_until:
            waiting = True
            deadlines.append(now + _SYNC_POLL)
        if self._index.rejections:
            problems.append(min(self._index.rejections.values(), key=lambda each: each.cause))

        context = self._context(service)
        # A mode that reads other objects knows no address while there are none.
        modes = [mode for mode in self.modes if not (mode.kinds and self._cache.is_empty)]
        serving = self._serving(context, modes)
        return Desired(
            records=dict(self._index.records),
            serving=serving,
            dead=self._known_dead(context, modes, serving),
            incomplete=config.unresolved or self._lacks_records(),
            pending=self._pending(context),
            waiting=waiting,
            has_instances=None
            if waiting
            else self.has_records or bool(self._usable and not config.template),
            requeue_at=min((time for time in deadlines if time is not None), default=None),
            problems=tuple(problems),
            subject=service.subject,
            names=names,
        )

    def _family(self, service: Service, template: InstanceTemplate | None) -> str:
        """The one IP family to register: a dual-stack Pod is in a slice of each.

        A hand-made slice may be in any family, but the Service forwards only to its own.
        """
        if service.selector and service.families:
            return service.families[0]
        families = service.families
        if not (families and template and not template.mode.is_per_pod):
            families = (*families, "IPv4", "IPv6")
        return next((each for each in families if self.backends.families[each]), families[0])

    def _set_basis(self, basis: tuple[InstanceTemplate | None, str] | None) -> None:
        """If the template or the family has changed, have every record made again."""
        if basis == self._basis:
            return
        before, after = (
            each[0].mode if each and each[0] else None for each in (self._basis, basis)
        )
        if before != after:
            self._index.clear()
            self._doubts_until = 0.0
            # One stated address replaces another at once. Before any other mode, it still serves.
            self._former_mode = before if after and type(after) is not type(before) else None
        if basis is None:
            self._usable, self._portless, self._dead, self._port_deadlines = {}, set(), set(), {}
        self._basis = basis
        self._shared, self._lacking_labels = {}, set()
        self.backends.changed.update(self.backends.addresses)

    def _update_endpoint(
        self, address: str, instances: PodInstances | None, family: str, now: float
    ) -> None:
        """Sort one endpoint address into usable, portless or dead, and update its records."""
        alive = [
            each for each in self.backends.alive_at(address) if each.family in (family, "FQDN")
        ]
        if instances and not instances.are_registered:  # No proxy sends to a Pod at its gate.
            alive = [each for each in alive if each.endpoint.ready]
        usable = [each for each in alive if not instances or instances.numbers(each)]
        # A Service and its slices do not learn of a changed port at the same moment.
        lost_port = alive and not usable and address in self._usable
        if lost_port and now < self._port_deadlines.setdefault(address, now + GRACE):
            return
        self._port_deadlines.pop(address, None)
        self._usable.pop(address, None)
        self._portless.discard(address)
        self._dead.discard(address)
        if usable:
            self._usable[address] = usable[0].endpoint.node
        elif alive:
            self._portless.add(address)
        elif (listed := self.backends.at(address)) and not any(each.is_alive for each in listed):
            self._dead.add(address)
        if instances and instances.are_registered:
            self._index.put(address, instances.of(usable))
            if any(each.pod and each.pod.lacks_labels for each in usable):
                self._lacking_labels.add(address)
            else:
                self._lacking_labels.discard(address)

    def _update_shared(
        self, service: Service, template: InstanceTemplate, family: str, now: float
    ) -> None:
        is_up = self._usable or not template.mode.needs_endpoints(service)
        found = template.mode.addresses(self._context(service), family) if is_up else ()
        shared = {address.host: address for address in found}
        lost = {*self._index.by_address, *self._index.rejections} - shared.keys()
        for host in lost:
            self._index.put(host, ())
        # A route is joined from several watches. While one is behind, we may see half a change.
        kinds = template.mode.kinds if template.mode.is_proxied else ()
        may_doubt = is_up and kinds and (lost or now < self._doubts_until)
        if not (may_doubt and self._cache.is_behind(kinds, service.namespace)):
            self._doubts_until = 0.0
        elif now >= self._doubts_until:  # A further loss does not prolong it.
            self._doubts_until = now + _WATCHES_APART
        # The selector's labels are the ones that every Pod behind the address has.
        labels = limits.shortest_that_fit(service.selector)
        for host, address in shared.items() - self._shared.items():
            self._index.put(host, template.shared_instances(address, labels))
        self._shared = shared

    def _context(self, service: Service) -> ServiceContext:
        ports = self.config.template.chosen if self.config.template else ()
        return ServiceContext(service, self._cache, self._usable.values(), ports)

    def _pending(self, context: ServiceContext) -> frozenset[str]:
        template = self.config.template
        return frozenset(template.mode.pending(context) if template else ()).difference(
            self._shared
        )

    def _lacks_records(self) -> bool:
        """If so, the records of an earlier mode stay, say while a load balancer is being made."""
        template = self.config.template
        awaits_address = template and not (template.mode.is_per_pod or self._shared)
        return bool(self._index.rejections or (awaits_address and self._usable))

    def _serving(self, context: ServiceContext, modes: Sequence[AddressMode]) -> set[str]:
        """In any address mode, since the records in place may have been written in another."""
        serving = (self._usable.keys() - self._index.by_address.keys()) | self._portless
        # If the last good annotations no longer fit, the Service has lost a port or an address.
        has_shrunk = self.config.unresolved and self.config.last_known_good is not None
        if self._usable and not has_shrunk:
            for mode in modes:
                serving.update(mode.serving(context))
        return serving

    def _known_dead(
        self, context: ServiceContext, modes: Sequence[AddressMode], serving: set[str]
    ) -> set[str]:
        dead = set(self._dead)
        dead_on = {each.endpoint.node for address in dead for each in self.backends.at(address)}
        for mode in modes:
            dead.update(mode.dead(context, dead_on))
        # Even a dead Pod's address serves if it is that of a Node with other Pods on it.
        return {each for each in dead - serving if each not in self._index.by_address}

    def _why_missing(self, service: Service, template: InstanceTemplate) -> list[Problem]:
        """Why records are missing. No text holds a count, or each change would make a new Event."""
        if self._portless:
            names = ", ".join(port.name or str(port.port) for port in template.chosen)
            mend = "make its targetPort, or the port's name in its slices, match what they declare"
            return [Problem("PortNotServed", f"some endpoints do not serve port {names}", mend)]
        if self._index.records or self._index.rejections:
            return []
        if self._usable:
            problem = template.mode.why_no_address(self._context(service), template.chosen)
            return [problem] if problem else []
        nothing = f"so nothing is registered as {template.name!r}"
        if self._dead:
            cause = f"none of its endpoints is ready, {nothing}"
            mend = "see why its Pods are unready or terminating"
            return [Problem("NoReadyEndpoints", cause, mend, Severity.NORMAL)]
        if self.backends and not service.selector:
            cause = f"its endpoints are in an IP family that it does not forward, {nothing}"
            mend = f"add that family to its ipFamilies, {OR_USE_PODS}"
            return [Problem("FamilyMismatch", cause, mend)]
        mend = "start Pods that match its selector" if service.selector else _ADD_ENDPOINTS
        return [Problem("NoEndpoints", f"it has no endpoints, {nothing}", mend, Severity.NORMAL)]
