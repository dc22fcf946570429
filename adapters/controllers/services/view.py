"""Services, slices, Pods and Nodes as last seen, and the records that follow from them."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from adapters.controllers.services.backends import PodIndex
from adapters.controllers.services.config import ServiceConfig, resolve_config
from adapters.controllers.services.fallback import fallback
from adapters.controllers.services.mirrored_service import MirroredService
from adapters.controllers.services.names import ServiceNames
from adapters.controllers.services.nodes import Nodes
from adapters.controllers.services.other_writers import OtherWriters
from adapters.controllers.services.policy import Policy
from adapters.controllers.services.recovery import Recovery
from adapters.controllers.services.renames import RefusedRename
from adapters.core.informer import Change, Informer
from adapters.core.interfaces import RecordFormat, Unapplied, View
from adapters.core.model import ABSENT, Desired, ObjectRef, Record
from adapters.core.name_memory import HolderMemory
from adapters.core.neighbours import NeighbourInformer
from adapters.kube.objects import (
    ENDPOINT_SLICES,
    NODES,
    PODS,
    SERVICES,
    EndpointSlice,
    Node,
    Service,
)


class ExportView(View):
    def __init__(
        self,
        policy: Policy,
        record_format: RecordFormat[Any],
        node_informers: Sequence[Informer[Node]],
        service_informers: Sequence[Informer[Service]] = (),
        neighbours: NeighbourInformer | None = None,
    ) -> None:
        self._policy = policy
        self._format = record_format
        self._pods = PodIndex()
        self._nodes = Nodes(node_informers)
        self._names = ServiceNames(policy, record_format, service_informers)
        self._neighbours = neighbours or NeighbourInformer(lambda *_: (), None)
        self._other_writers = OtherWriters(self._neighbours, record_format, policy)
        self._services: dict[ObjectRef, MirroredService] = {}
        self._slice_owners: dict[Any, ObjectRef] = {}
        self._on_nodes: set[ObjectRef] = set()
        # The records of Services that are faulty with no good annotations, or are yet to be read.
        self._stored: dict[ObjectRef, list[Record[Any]]] = {}
        self._renames: dict[ObjectRef, RefusedRename] = {}

    def apply(self, change: Change, now: float) -> Iterable[ObjectRef]:
        match change.kind:
            case SERVICES.kind:
                return self._put_service(change, now)
            case HolderMemory.KIND:
                return self._names.index.recall()
            case ENDPOINT_SLICES.kind:
                return self._put_slice(change.key, change.item, now)
            case PODS.kind:
                backends = self._pods.put(change.key, change.item, announced=change.announced)
                for backend in backends:
                    self._services[backend.service].backends.changed.add(backend.endpoint.address)
                return [backend.service for backend in backends]
            case NeighbourInformer.KIND:
                return self._neighbours.watchers(change.key)
            case _:
                self._nodes.put(change.key[1], change.item)
                return list(self._on_nodes) if self._nodes.listed else ()

    def listed(self, informer: Informer[Any]) -> Iterable[ObjectRef]:
        if informer.kind != NODES.kind:
            return self._names.index.listed(informer)
        self._nodes.listed = True
        return list(self._on_nodes)

    def observe(self, stored: Mapping[str, Record[Any]]) -> Iterable[ObjectRef]:
        found = defaultdict(list)
        for record in stored.values():
            mirrored = self._services.get(record.source)
            unread = mirrored is None or mirrored.service is None
            if unread or (
                mirrored and mirrored.config.unresolved and not mirrored.config.last_known_good
            ):
                found[record.source].append(record)
        # Records that have gone with their Pods still show the shape for the next ones.
        earlier = {ref: each for ref, each in self._stored.items() if self._is_unresolved(ref)}
        self._stored = earlier | found
        return [*filter(self._is_unresolved, found), *self._ours(self._names.observe(stored))]

    def refused(self, ref: ObjectRef, leaving: Sequence[Record[Any]]) -> None:
        name = self._name_of(ref)
        if name and (rename := RefusedRename.find(name, leaving, self._format)):
            self._renames.setdefault(ref, rename)

    def accepted(self, ref: ObjectRef) -> None:
        self._renames.pop(ref, None)

    def refresh(self, ref: ObjectRef, now: float) -> None:
        if mirrored := self._services.get(ref):
            if mirrored.service and mirrored.config.unresolved and ref in self._stored:
                self._recover(mirrored, mirrored.service, now)
            mirrored.refresh(now)
            self._names.refresh(ref, now, has_records=mirrored.has_records)
            if mirrored.service is None and not mirrored.backends:
                del self._services[ref]
        name = self._name_of(ref)
        # Nearly always false, which spares us working out the records twice.
        may_yield = mirrored and any(map(mirrored.has_record_at, self._other_writers.hosts(name)))
        self._other_writers.watch(ref, name, self._own_desired(ref, now) if may_yield else ABSENT)

    def desired(self, ref: ObjectRef, now: float) -> Desired:
        return self._other_writers.apply(self._name_of(ref), self._own_desired(ref, now))

    def _name_of(self, ref: ObjectRef) -> str | None:
        template = self._services[ref].config.template if ref in self._services else None
        return template.name if template else None

    def _own_desired(self, ref: ObjectRef, now: float) -> Desired:
        """What the Service would have if the registry had no other writers."""
        mirrored = self._services.get(ref)
        if mirrored is None:
            reason = self._policy.why_out_of_scope(ref)
            return Desired(problems=(reason,)) if reason else ABSENT
        desired = mirrored.desired(now, has_stored=ref in self._stored)
        desired = self._names.apply(ref, desired, now)
        if rename := self._renames.get(ref):
            desired = rename.apply(desired, self._format)
        return desired

    def affected_by(self, change: Change) -> Iterable[ObjectRef]:
        match change.kind:
            case SERVICES.kind:
                return [ObjectRef(SERVICES.kind, *change.key)]
            case ENDPOINT_SLICES.kind:
                owners = (self._slice_owners.get(change.key), change.item and change.item.service)
                return set(filter(None, owners))
            case PODS.kind:
                return {backend.service for backend in self._pods.backends_of(change.key)}
            case _:
                return list(self._on_nodes)

    def fallback(self, ref: ObjectRef, unapplied: Sequence[Unapplied], now: float) -> Desired:
        mirrored = self._services.get(ref) or MirroredService(self._format, self._pods, self._nodes)
        return fallback(ref, mirrored, self._pods, self._nodes, unapplied, now)

    def _ours(self, refs: Iterable[ObjectRef]) -> list[ObjectRef]:
        return [ref for ref in refs if ref in self._services]

    def _is_unresolved(self, ref: ObjectRef) -> bool:
        return ref in self._services and self._services[ref].config.unresolved

    def _recover(self, mirrored: MirroredService, service: Service, now: float) -> None:
        """Lets what the stored records show stand in for the last good annotations."""
        ref = service.ref
        recovery = Recovery(service, self._policy, self._format, mirrored.backends, self._nodes)
        if not self._nodes.listed and recovery.needs_nodes(self._stored[ref]):
            self._set_config(ref, mirrored.config._replace(needs_nodes=True))
        elif good := recovery.annotations(self._stored[ref]):
            config = resolve_config(service, self._policy, self._format.shape, good)
            if config.template:
                self._names.put(ref, service, config, now, is_new=False)
                self._set_config(ref, config)

    def _set_config(self, ref: ObjectRef, config: ServiceConfig) -> None:
        self._services[ref].config = config
        name = config.template and config.template.name
        if ref in self._renames and self._renames[ref].name != name:
            del self._renames[ref]
        if not config.unresolved:
            self._stored.pop(ref, None)
        if config.needs_nodes:
            self._on_nodes.add(ref)
        else:
            self._on_nodes.discard(ref)

    def _put_service(self, change: Change, now: float) -> Iterable[ObjectRef]:
        ref, service = ObjectRef(SERVICES.kind, *change.key), change.item
        scope = self._policy.scope
        if not scope.has_namespace(ref.namespace):
            return ()
        # Another shard's Service is judged for its name alone, which may clash with one of ours.
        mirrored = self._mirrored(ref) if scope.covers(ref) else None
        config = ServiceConfig()
        if service is not None:
            same = mirrored and mirrored.service and mirrored.service.uid == service.uid
            good = mirrored.config.last_known_good if mirrored and same else None
            config = resolve_config(service, self._policy, self._format.shape, good)
        namesakes = self._ours(self._names.put(ref, service, config, now, is_new=change.announced))
        if mirrored is None:
            return namesakes
        # Its last good annotations no longer fit, but its Pods may serve on the same port still.
        if config.unresolved and config.last_known_good and (records := mirrored.pod_records):
            self._stored[ref] = records
        mirrored.service = service
        self._set_config(ref, config)
        return [ref, *namesakes]

    def _put_slice(self, key: Any, new: EndpointSlice | None, now: float) -> Iterable[ObjectRef]:
        affected = []
        owner = self._slice_owners.get(key)
        if owner in self._services and (new is None or new.service != owner):
            self._services[owner].backends.put_slice(key, None, now)
            affected.append(owner)
        self._slice_owners.pop(key, None)
        if new is not None and self._policy.scope.covers(new.service):
            self._slice_owners[key] = new.service
            self._mirrored(new.service).backends.put_slice(key, new, now)
            affected.append(new.service)
        return affected

    def _mirrored(self, ref: ObjectRef) -> MirroredService:
        if ref not in self._services:
            self._services[ref] = MirroredService(self._format, self._pods, self._nodes)
        return self._services[ref]
