"""One Service's records, kept in step with its config and its backends."""

from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Any

from adapters.controllers.services.annotations import PREFIX
from adapters.controllers.services.backends import GRACE, Backend, Backends, PodIndex
from adapters.controllers.services.config import ServiceConfig
from adapters.controllers.services.nodes import Nodes
from adapters.controllers.services.record_index import RecordIndex
from adapters.controllers.services.template import Dial, InstanceTemplate
from adapters.core import limits
from adapters.core.interfaces import RecordFormat
from adapters.core.model import Desired, Instance, Problem, Record, Severity
from adapters.kube.families import in_families
from adapters.kube.objects import Service

_NODES_POLL = 1.0  # An informer that fails tells nobody.
_HAND_MADE = "give it a selector, or an EndpointSlice labelled kubernetes.io/service-name"
_LABELS_LEFT_OUT = Problem(
    "TooManyLabels",
    "some of its Pods have too many labels; they are registered with the shortest ones",
    f"keep a Pod's labels within {limits.LIMIT}",
)


class MirroredService:
    def __init__(self, record_format: RecordFormat[Any], pods: PodIndex, nodes: Nodes) -> None:
        self.service: Service | None = None
        self.config = ServiceConfig()
        self.backends = Backends(pods)
        self._nodes = nodes
        self._format = record_format
        self._index = RecordIndex(record_format.shape)
        self._basis: tuple[InstanceTemplate | None, str] | None = None  # What the ledger rests on.
        self._fronts: dict[str, str] = {}  # The zone of each dialled address that is not a Pod's.

        # Each address that a slice lists is in at most one of these.
        self._usable: dict[str, str] = {}  # With its Node.
        self._portless: set[str] = set()  # Alive, but not on a port that is mirrored.
        self._dead: set[str] = set()

        self._port_deadlines: dict[str, float] = {}
        self._lacking_labels: set[str] = set()

    @property
    def pod_records(self) -> list[Record[Any]]:
        on_pods = self.config.template and self.config.template.dial is Dial.POD
        return list(self._index.records.values()) if on_pods else []

    @property
    def has_records(self) -> bool:
        return bool(self._index.records)

    def has_record_at(self, address: str) -> bool:
        return address in self._index.by_address

    def refresh(self, now: float) -> None:
        """Update the records of the addresses that have changed, or whose grace has run out."""
        self.backends.expire(now)
        service, config = self.service, self.config
        if service is None or not (config.template or config.unresolved):
            self._rebase(None)
            self.backends.changed.clear()
            return
        template, family = config.template, self._family(service, config.template)
        self._rebase((template, family))
        self.backends.changed.update(
            address for address, deadline in self._port_deadlines.items() if deadline <= now
        )
        for address in self.backends.changed:
            self._follow(address, template, family, now)
        self.backends.changed = set()
        if config.needs_nodes and not self._nodes.listed:
            self._nodes.start()
        elif template and template.dial is not Dial.POD:
            self._follow_fronts(service, template, family)

    def desired(self, now: float, *, has_stored: bool) -> Desired:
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
        if waiting := config.needs_nodes and not self._nodes.listed:
            problems += self._nodes.problems()
            deadlines.append(now + _NODES_POLL)
        elif template := config.template:
            problems += self._shortfall(service, template)
            problems += [*template.problems, *self._format.name_problems(template.name)]
            if self._lacking_labels:
                problems.append(_LABELS_LEFT_OUT)
        problems += sorted(set(self._index.rejections.values()), key=lambda each: each.cause)[:1]

        serving = self._serving(service)
        return Desired(
            records=dict(self._index.records),
            serving=serving,
            dead=self._known_dead(service, serving),
            incomplete=config.unresolved or self._lacks_records(),
            waiting=waiting,
            requeue_at=min((time for time in deadlines if time is not None), default=None),
            problems=tuple(problems),
            subject=service.subject,
        )

    def _family(self, service: Service, template: InstanceTemplate | None) -> str:
        """A dual-stack Pod is in two slices.

        Hand-made slices need not follow the Service, but it forwards only to those that do.
        """
        if service.selector and service.families:
            return service.families[0]
        families = service.families
        if not (families and template and template.dial is not Dial.POD):
            families = (*families, "IPv4", "IPv6")
        return next((each for each in families if self.backends.families[each]), families[0])

    def _rebase(self, basis: tuple[InstanceTemplate | None, str] | None) -> None:
        if basis == self._basis:
            return
        before, after = (
            each[0].dial if each and each[0] else None for each in (self._basis, basis)
        )
        if before is not after:
            self._index.clear()
        if basis is None:
            self._usable, self._portless, self._dead, self._port_deadlines = {}, set(), set(), {}
        self._basis = basis
        self._fronts, self._lacking_labels = {}, set()
        self.backends.changed.update(self.backends.addresses)

    def _follow(
        self, address: str, template: InstanceTemplate | None, family: str, now: float
    ) -> None:
        alive = [
            each for each in self.backends.alive_at(address) if each.family in (family, "FQDN")
        ]
        usable = [each for each in alive if not template or template.pod_numbers(each.ports)]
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
        if template and template.dial is Dial.POD:
            self._index.put(address, _pod_instances(template, usable))
            if any(each.pod and each.pod.lacks_labels for each in usable):
                self._lacking_labels.add(address)
            else:
                self._lacking_labels.discard(address)

    def _follow_fronts(self, service: Service, template: InstanceTemplate, family: str) -> None:
        fronts = self._current_fronts(service, template.dial, family) if self._usable else {}
        for address in {*self._index.by_address, *self._index.rejections} - fronts.keys():
            self._index.put(address, ())
        numbers = template.service_numbers()
        # The selector's labels are the ones that every Pod behind the address has.
        labels = limits.shortest_that_fit(service.selector)
        for address, zone in fronts.items() - self._fronts.items():
            self._index.put(address, template.instances(address, numbers, labels, zone))
        self._fronts = fronts

    def _current_fronts(self, service: Service, dial: Dial, family: str) -> dict[str, str]:
        if dial.is_node:
            return {
                address: self._nodes.zone(node)
                for node in sorted(set(self._usable.values()))
                if (address := self._nodes.address(node, family, dial))
            }
        addresses = dial.addresses_of(service)
        return dict.fromkeys(in_families(addresses, [family]) or addresses, "")

    def _lacks_records(self) -> bool:
        """Those of an earlier address mode then stay, say while a load balancer is being made."""
        template = self.config.template
        needs_front = template is not None and template.dial is not Dial.POD
        return bool(self._index.rejections or (needs_front and self._usable and not self._fronts))

    def _serving(self, service: Service) -> set[str]:
        """In any address mode, since the records in place may have been written in another."""
        serving = (self._usable.keys() - self._index.by_address.keys()) | self._portless
        # Good annotations that no longer fit mean that a port or an address has left the Service.
        outgrown = self.config.unresolved and self.config.last_known_good is not None
        if self._usable and not outgrown:
            serving.update(service.addresses)
            if service.has_node_ports:
                serving.update(self._nodes.addresses(self._usable.values(), ready_only=True))
        return serving

    def _known_dead(self, service: Service, serving: set[str]) -> set[str]:
        dead = set(self._dead)
        if dead and not self._usable:
            dead.update(service.addresses)
        if service.has_node_ports:
            backends = chain.from_iterable(map(self.backends.at, self._dead))
            nodes = chain(self._usable.values(), (each.endpoint.node for each in backends))
            dead.update(self._nodes.addresses(nodes))
        # Even a dead Pod's address serves if it is that of a Node with other Pods on it.
        return {each for each in dead - serving if each not in self._index.by_address}

    def _shortfall(self, service: Service, template: InstanceTemplate) -> list[Problem]:
        """No text here holds a count, or every change would make a new Event."""
        if self._portless:
            names = ", ".join(port.name or str(port.port) for port in template.chosen)
            mend = "make its targetPort, or the port's name in its slices, match what they declare"
            return [Problem("PortNotServed", f"some endpoints do not serve port {names}", mend)]
        if self._index.records or self._index.rejections:
            return []
        if self._usable:
            return [_no_address(template)]
        nothing = f"so nothing is registered as {template.name!r}"
        if self._dead:
            cause = f"none of its endpoints is ready, {nothing}"
            mend = "see why its Pods are unready or terminating"
            return [Problem("NoReadyEndpoints", cause, mend, Severity.NORMAL)]
        if self.backends and not service.selector:
            cause = f"its endpoints are in an IP family that it does not forward, {nothing}"
            mend = f"add that family to its ipFamilies, or set {PREFIX}address-mode to pod"
            return [Problem("FamilyMismatch", cause, mend)]
        mend = "start Pods that match its selector" if service.selector else _HAND_MADE
        return [Problem("NoEndpoints", f"it has no endpoints, {nothing}", mend, Severity.NORMAL)]


def _pod_instances(template: InstanceTemplate, backends: Sequence[Backend]) -> Iterator[Instance]:
    # Pods on the host's network may share an address and a port. Every replica picks the same.
    for backend in sorted(backends, key=lambda each: each.endpoint):
        yield from template.instances(
            backend.endpoint.address,
            template.pod_numbers(backend.ports),
            backend.pod.labels if backend.pod else {},
            backend.endpoint.zone,
        )


def _no_address(template: InstanceTemplate) -> Problem:
    other_mode = f"or set {PREFIX}address-mode to pod"
    if not template.dial.is_node:
        return Problem(
            "AddressPending",
            "it has not been given the address that its address mode needs",
            f"wait for it, {other_mode}",
            Severity.NORMAL,
        )
    if template.service_numbers().keys().isdisjoint(template.chosen):
        return Problem("NoNodePort", "its port has no node port", f"allocate one, {other_mode}")
    return Problem(
        "NoNodeAddress",
        "none of its endpoints is on a ready Node that has an address in its IP family",
        f"check the Nodes and the endpoints' nodeName, {other_mode}",
    )
