"""Fills in a Service's template for its Pods."""

from collections.abc import Iterator, Sequence
from operator import attrgetter

from adapters.controllers.services.backends import Backend
from adapters.controllers.services.template import InstanceTemplate, Numbers
from adapters.core.model import Instance
from adapters.kube.objects import SlicePorts


class PodInstances:
    """The instances of a Service's Pods, for the length of one refresh.

    Pods with the same ports, labels and zone differ only in their address, so the rest is worked
    out once for them all.
    """

    def __init__(self, template: InstanceTemplate) -> None:
        self.are_registered = template.mode.is_per_pod
        self._template = template
        self._numbers: dict[SlicePorts, Numbers] = {}
        self._alike: dict[tuple[SlicePorts, int, str], list[Instance]] = {}

    def numbers(self, backend: Backend) -> Numbers:
        """Empty if it serves none of the chosen ports."""
        if (numbers := self._numbers.get(backend.ports)) is None:
            numbers = self._numbers[backend.ports] = self._template.pod_numbers(backend.ports)
        return numbers

    def of(self, backends: Sequence[Backend]) -> Iterator[Instance]:
        # Pods on the host's network may share an address and a port. Every replica picks the same.
        for backend in sorted(backends, key=attrgetter("endpoint")):
            address, zone = backend.endpoint.address, backend.endpoint.zone
            labels = backend.pod.labels if backend.pod else None
            key = backend.ports, id(labels), zone  # Equal labels are one object, which Pods keep.
            if alike := self._alike.get(key):
                yield from (instance._replace(address=address) for instance in alike)
            else:
                made = self._template.instances(address, self.numbers(backend), labels or {}, zone)
                yield from self._alike.setdefault(key, list(made))
