"""Works out a faulty Service's last good annotations from the records that a registry holds.

A record does not say which annotations made it, and only some name their address mode. So each mode
is tried with each port, and the pair that best explains the records is taken. Their Pods may all be
gone.
"""

import contextlib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from adapters.controllers.services.address_modes.base import (
    MODE_KEY,
    AddressMode,
    ServiceContext,
)
from adapters.controllers.services.address_modes.catalog import (
    PodMode,
)
from adapters.controllers.services.address_modes.stated import ExternalNameMode, StatedAddressMode
from adapters.controllers.services.annotations import (
    CONSUL_PREFIX,
    MAX_PATH_LENGTH,
    Annotations,
    PortChoice,
)
from adapters.controllers.services.backends import Backends
from adapters.controllers.services.lazy_cache import Kinds, LazyCache
from adapters.controllers.services.metadata import ZONE_KEY
from adapters.controllers.services.policy import Policy
from adapters.controllers.services.protocol import protocol_of
from adapters.controllers.services.template import (
    PORT_KEY,
    InstanceTemplate,
    build_template,
)
from adapters.core import limits
from adapters.core.annotations import PREFIX
from adapters.core.errors import Rejected
from adapters.core.interfaces import RecordFormat
from adapters.core.model import GRPC_PORT_KEY, PROTOCOL_KEY, Instance, Record
from adapters.core.traffic import TRAFFIC_KEY, marked_percent
from adapters.kube.objects import Service, ServicePort


class _Fit(NamedTuple):
    """How well a mode and a port explain the records. Earlier fields weigh more."""

    address: bool
    number: bool
    protocol: bool
    unlisted: bool  # The records' `port-<name>` entries name every port but this one.
    asked_mode: bool
    asked_port: bool
    renumbered: bool  # It is a named `targetPort`, to which new Pods may give another number.

    @property
    def is_enough(self) -> bool:
        """The mode and the port must each show in the records, or still be asked for."""
        on_port = self.number or self.renumbered
        return (self.address or on_port or self.asked_mode) and (on_port or self.asked_port)


@dataclass(frozen=True)
class Recovery:
    """The search for the annotations that made one Service's stored records."""

    service: Service
    policy: Policy
    record_format: RecordFormat[Any]
    backends: Backends
    cache: LazyCache

    def kinds(self, records: Iterable[Record[Any]]) -> Kinds:
        """The lazily watched kinds without which the records' address mode cannot be told."""
        instances = [self.record_format.instance_of(record) for record in records]
        return tuple(
            kind
            for mode in self.policy.address_modes
            if any(
                each.metadata.get(MODE_KEY) == mode.name
                or mode.may_have_written(self.service, each)
                for each in instances
            )
            for kind in mode.kinds
        )

    def annotations(self, records: Iterable[Record[Any]]) -> Annotations | None:
        """None if nothing in the Service as it is now could have made these records."""
        stored = self._commonest(records)
        asked = self.policy.annotations_of(self.service)
        candidates = [each for each in self._candidates(stored, asked) if each[0].is_enough]
        if not candidates:
            return None
        _, found, template = max(candidates, key=lambda candidate: candidate[0])
        first = stored[0]
        has_many_ports = len({each.port for each in stored if each.address == first.address}) > 1
        is_named = first.name != self.policy.name_of(self.service, Annotations())
        shares = (marked_percent(each.metadata) for each in stored)
        return replace(
            found,
            enabled=True,
            name=first.name if is_named else None,
            port=None if self.policy.every_port and has_many_ports else found.port,
            # An earlier release had no limits.
            health_path=first.health_path
            if len(first.health_path or "") <= MAX_PATH_LENGTH
            else None,
            tags=tuple(limits.shortest_that_fit(dict.fromkeys(first.tags, ""))),
            weight=first.weight,
            traffic=min(filter(None, shares), default=None),
            meta=limits.shortest_that_fit(self._meta(stored, asked, template)),
            recovered=True,
        )

    def _commonest(self, records: Iterable[Record[Any]]) -> list[Instance]:
        """The largest group of like records: a stop in mid-update leaves old and new ones."""
        shapes: dict[object, list[Instance]] = defaultdict(list)
        for record in sorted(records, key=lambda record: record.id):
            each = self.record_format.instance_of(record)
            mode = each.metadata.get(MODE_KEY)
            shapes[each.name, each.tags, each.weight, each.health_path, mode].append(each)

        def support(instances: list[Instance]) -> tuple[int, int]:
            alive = sum(bool(self.backends.alive_at(each.address)) for each in instances)
            return alive, len(instances)

        return max(shapes.values(), key=support)  # Sorted above, so every replica agrees.

    def _candidates(
        self, stored: Sequence[Instance], asked: Annotations
    ) -> Iterator[tuple[_Fit, Annotations, InstanceTemplate]]:
        asked_ports = self._asked_ports(asked)
        asked_mode = asked.address_mode or self.policy.address_mode
        choices = [
            PortChoice(f"{PREFIX}port", port.name or port.port) for port in self.service.ports
        ]
        if asked_ports and asked.port:
            choices.append(asked.port)
        elif not choices or f"{CONSUL_PREFIX}port" in self.service.annotations:
            choices.append(PortChoice(f"{CONSUL_PREFIX}port", stored[0].port))  # May be undeclared.
        addresses, numbers = {each.address for each in stored}, {each.port for each in stored}
        listed = {key for key in stored[0].metadata if key.startswith(PORT_KEY)}
        for mode in self._modes(stored[0]):
            for choice in choices:
                candidate = Annotations(enabled=True, address_mode=mode, port=choice)
                try:
                    template = build_template(self.service, candidate, self.policy)
                except Rejected:
                    continue
                (port,), resolved = template.chosen, template.mode
                others = {PORT_KEY + each.name for each in self.service.ports if each != port}
                on_number = not numbers.isdisjoint(self._numbers(template, port))
                pods_choose = resolved.is_per_pod and isinstance(port.target_port, str)
                at_address = not addresses.isdisjoint(self._addresses(resolved, port))
                # Behind a proxy, the record's number says nothing of the Service's port.
                on_number = at_address if resolved.is_proxied else on_number
                fit = _Fit(
                    address=at_address and (on_number or not resolved.may_equal_pod_address),
                    number=on_number,
                    protocol=stored[0].protocol in map(protocol_of, self._dialled(resolved, port)),
                    unlisted=not resolved.is_proxied and listed == others,
                    asked_mode=mode == asked_mode and "address_mode" not in asked.faults,
                    asked_port=port in asked_ports,
                    renumbered=pods_choose and listed == others,
                )
                yield fit, candidate, template

    def _modes(self, stored: Instance) -> list[AddressMode]:
        """The one that the record names, or else all that would not have named themselves."""
        protocol = stored.metadata.get(self.record_format.metadata_key(PROTOCOL_KEY), "")
        modes = (
            *self.policy.address_modes,
            StatedAddressMode.of(stored, protocol),
            ExternalNameMode(),
        )
        named = [
            m for m in modes if m.is_named_in_records and m.name == stored.metadata.get(MODE_KEY)
        ]
        return named or [mode for mode in modes if not mode.is_named_in_records]

    def _asked_ports(self, asked: Annotations) -> Sequence[ServicePort]:
        if "port" not in asked.faults:
            with contextlib.suppress(Rejected):
                only_port = Annotations(address_mode=PodMode(), port=asked.port)
                service = self.service._replace(type="ClusterIP")  # Which that mode always fits.
                return build_template(service, only_port, self.policy).chosen
        return ()

    def _numbers(self, template: InstanceTemplate, port: ServicePort) -> Set[object]:
        if not template.mode.is_per_pod:
            return {template.service_numbers().get(port)}
        served = {backend.ports for backend in self.backends}
        return {port.target_port, *(template.pod_numbers(each).get(port) for each in served)}

    def _dialled(self, mode: AddressMode, port: ServicePort) -> list[ServicePort]:
        """The Service's port, or the ports of the proxies that stand before it."""
        if not mode.is_proxied:
            return [port]
        found = mode.addresses(ServiceContext(self.service, self.cache, ports=[port]), "IPv4")
        return [each.port for each in found if each.port]

    def _addresses(self, mode: AddressMode, port: ServicePort) -> Iterable[str]:
        if mode.is_per_pod:
            return self.backends.addresses
        return mode.hosts(ServiceContext(self.service, self.cache, ports=[port]))

    def _meta(
        self, stored: Sequence[Instance], asked: Annotations, template: InstanceTemplate
    ) -> dict[str, str]:
        """What came from `meta.<key>`. An old Pod's labels must not pass to its successors."""
        stored_key, is_per_pod = self.record_format.metadata_key, template.mode.is_per_pod
        first, *others = (each.metadata for each in stored)
        shared = {k: v for k, v in first.items() if all(each.get(k) == v for each in others)}
        pods = [backend for backend in self.backends if backend.pod]
        label_sets: list[Mapping[str, str]] = [self.service.selector]
        if is_per_pod:
            label_sets += [backend.pod.labels for backend in pods if backend.pod]
        labels = {(stored_key(k), v) for each in label_sets for k, v in each.items()}

        meta = {}
        for key, value in asked.meta.items():
            was = first.get(stored_key(key))
            shared.pop(stored_key(key), None)
            if was is not None and (was == value or (stored_key(key), was) not in labels):
                meta[key] = was
        # A key whose annotation is gone looks like a label, unless its record's Pod is still there.
        addresses = {each.address for each in stored}
        if not is_per_pod or any(each.endpoint.address in addresses for each in pods):
            numbers = {port: port.port for port in template.ports}
            derived = {ZONE_KEY, TRAFFIC_KEY, MODE_KEY, stored_key(PROTOCOL_KEY)}
            derived.update(key for key, _ in labels)
            if template.mode.is_proxied:
                derived.add(GRPC_PORT_KEY)
            for port in template.ports:
                derived.update(map(stored_key, template.client_metadata(port, numbers)))
            for key in sorted(shared.keys() - derived):
                if not key.startswith(PORT_KEY):
                    meta[key] = shared[key]
        return meta
