"""The Pods behind each mirrored name, for the import of the same registry.

An imported name and its Service may belong to different shards. So this is a view of its own, over
the Services of every shard, which reaches the export's decisions with the export's code.
"""

import functools
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from adapters.controllers.services.backends import Backend
from adapters.controllers.services.mirrored_service import MirroredService
from adapters.controllers.services.protocol import protocol_of
from adapters.controllers.services.template import InstanceTemplate
from adapters.controllers.services.traffic_rules import instances_within_share
from adapters.controllers.services.view import ExportView
from adapters.core.exported import MESH_LABELS, ExportedPod, ExportedService
from adapters.core.foreign import ForeignPort
from adapters.core.informer import Change
from adapters.core.model import Desired, ObjectRef, Record
from adapters.core.sharing import shared_mapping
from adapters.core.traffic import FULL, TrafficShare, choose_addresses
from adapters.kube.objects import SlicePorts

LISTING = "ExportListing"  # The kind of the informer that has the export's latest listing.


class ExportedPodsView(ExportView):
    """A view whose records are `ExportedPod`s. They are written nowhere.

    `listed_as` gives the app and the name under which a reader finds a registered name.
    """

    def __init__(self, *args: Any, listed_as: Callable[[str], tuple[str, str]]) -> None:
        super().__init__(*args)
        self._listed_as = listed_as

    def apply(self, change: Change, now: float) -> Iterable[ObjectRef]:
        return self.observe(change.item) if change.kind == LISTING else super().apply(change, now)

    def desired(self, ref: ObjectRef, now: float) -> Desired:
        desired, name = super().desired(ref, now), self._names.admitted_name(ref, now)
        mirrored = self._services.get(ref)
        records: dict[str, Record[Any]] = {}
        if name and mirrored and (template := mirrored.config.template):
            pods = list(_ready_pods(mirrored, template))
            for pod in _chosen(pods, template, desired) if desired.share else pods:
                id = f"{ref}/{name}/{pod.name}"
                records[id] = Record(id, ref, pod, pod.addresses[0])
        # Every other Pod that is still listed may go at once: the deletion guard is for the rest.
        listed = mirrored.backends.addresses if mirrored and desired.present else ()
        return replace(desired, records=records, incomplete=False, waiting=False, dead=set(listed))

    def service(
        self, ref: ObjectRef, share: TrafficShare | None, now: float
    ) -> ExportedService | None:
        """Without its Pods. None if it is not mirrored, or the name is another namespace's."""
        mirrored, name = self._services.get(ref), self._names.admitted_name(ref, now)
        if mirrored is None:
            return None
        asked = name or self._name_of(ref)
        listed_as = self._listed_as(asked) if asked else None
        is_uncounted = share and share.others is None and share.asked < FULL
        is_vague = name and (mirrored.config.unresolved or is_uncounted)
        if mirrored.config.traffic != 0 and (is_vague or self._names.is_undecided(ref, now)):
            ready = frozenset(each.endpoint.address for each in mirrored.backends if each.is_alive)
            return ExportedService(listed_as, undecided=ready)
        return ExportedService(listed_as) if name else None


def _ready_pods(mirrored: MirroredService, template: InstanceTemplate) -> Iterator[ExportedPod]:
    by_pod: dict[str, list[Backend]] = defaultdict(list)
    for address in mirrored.backends.addresses:
        for backend in mirrored.backends.alive_at(address):
            if backend.endpoint.pod_name and backend.family != "FQDN":
                by_pod[backend.endpoint.pod_name].append(backend)
    families = mirrored.service.families if mirrored.service else ()
    # Most Pods of a Service have the same ports and labels, so those are worked out and held once.
    ports_of = functools.cache(functools.partial(_ports, template))
    published: dict[int, Mapping[str, str]] = {}
    for name, backends in by_pod.items():
        backends.sort(key=lambda each: (each.family not in families[:1], each.endpoint))
        first = backends[0]
        if ports := ports_of(first.ports):
            labels = first.pod.labels if first.pod else None
            if id(labels) not in published:
                published[id(labels)] = _labels(template, labels or {})
            addresses = tuple(dict.fromkeys(each.endpoint.address for each in backends))
            zone = first.endpoint.zone
            yield ExportedPod(name, addresses, ports, published[id(labels)], zone, template.weight)


def _labels(template: InstanceTemplate, labels: Mapping[str, str]) -> Mapping[str, str]:
    mesh = {key: labels[key] for key in MESH_LABELS if key in labels}
    return shared_mapping(template.metadata_filter.labels(labels) | dict(template.meta) | mesh)


def _chosen(
    pods: Sequence[ExportedPod], template: InstanceTemplate, desired: Desired
) -> list[ExportedPod]:
    """The Pods that fit the Service's share: those that are registered, in pod mode."""
    chosen = {record.address for record in desired.records.values()}
    if desired.share and not template.mode.is_per_pod:
        asked, others = desired.share.asked, desired.share.others
        count = instances_within_share(asked, len(pods), {FULL: 1 if others is None else others})
        chosen = choose_addresses((pod.addresses[0] for pod in pods), count)
    return [pod._replace(is_chosen=True) for pod in pods if not chosen.isdisjoint(pod.addresses)]


def _ports(template: InstanceTemplate, served: SlicePorts) -> tuple[ForeignPort, ...]:
    numbers = template.pod_numbers(served)
    ports = [ForeignPort(numbers[p], protocol_of(p)) for p in template.chosen if p in numbers]
    if template.grpc_port and template.grpc_port in numbers:
        ports.append(ForeignPort(numbers[template.grpc_port], "grpc"))
    return tuple(dict.fromkeys(ports))
