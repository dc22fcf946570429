"""The view of the flows from Kubernetes into a registry.

Changes of Services, EndpointSlices and Pods come in from the work queue, and each Service's
`Desired` goes back to it. On the way:

1. config.py reads the annotations, and decides whether and how the Service is mirrored;
2. mirrored_service.py makes a record for each address that its address mode gives;
3. names.py takes the records away if the name belongs to another namespace;
4. renames.py keeps the former name while the registry refuses a new one;
5. other_writers.py leaves out the records that Pods have written themselves;
6. traffic.py leaves out those beyond the share of traffic that the Service asks for.
"""

from collections.abc import Iterable, Mapping, Sequence
from itertools import filterfalse
from typing import Any, cast

from adapters.controllers.services.backends import PodIndex
from adapters.controllers.services.config import ServiceConfig, resolve_config
from adapters.controllers.services.fallback import fallback
from adapters.controllers.services.lazy_cache import Kinds, LazyCache, concerns, kind_of
from adapters.controllers.services.mirrored_service import MirroredService
from adapters.controllers.services.names import ServiceNames
from adapters.controllers.services.omissions import without_faults
from adapters.controllers.services.other_writers import OtherWriters
from adapters.controllers.services.policy import Policy
from adapters.controllers.services.recovery import Recovery
from adapters.controllers.services.renames import RefusedRename
from adapters.controllers.services.traffic import TrafficCaps
from adapters.core.indexer import Indexer
from adapters.core.informer import Change, Informer
from adapters.core.interfaces import RecordFormat, Unapplied, View
from adapters.core.listing import ListedRecords
from adapters.core.model import ABSENT, Desired, ObjectRef, Record, RegistryName
from adapters.core.name_memory import HolderMemory
from adapters.core.neighbours import NeighbourInformer
from adapters.kube.objects import (
    ENDPOINT_SLICES,
    PODS,
    SERVICES,
    EndpointSlice,
    Service,
)


class ExportView(View):
    """Services and their endpoints as last seen, and the records that follow from them.

    `mode_informers` are for the kinds that address modes read.
    """

    def __init__(
        self,
        policy: Policy,
        record_format: RecordFormat[Any],
        mode_informers: Sequence[Informer[Any]],
        service_informers: Sequence[Informer[Service]] = (),
        neighbours: NeighbourInformer | None = None,
    ) -> None:
        self._policy = policy
        self._format = record_format
        self._pods = PodIndex()
        self._cache = LazyCache(mode_informers, service_informers)
        self._names = ServiceNames(policy, record_format, service_informers)
        self._neighbours = neighbours or NeighbourInformer(lambda *_: (), None)
        self._other_writers = OtherWriters(self._neighbours, record_format, policy)
        self._traffic = TrafficCaps(
            self._neighbours, record_format, self._uncapped, self._names.index.claimants
        )
        self._services: dict[ObjectRef, MirroredService] = {}
        self._slice_owners: dict[Any, ObjectRef] = {}
        # The Services that read each lazily watched kind.
        self._readers: Indexer[str, Kinds] = Indexer(lambda kinds: set(map(kind_of, kinds)))
        # The records of Services that are faulty with no good annotations, or are yet to be read.
        self._stored: dict[ObjectRef, list[Record[Any]]] = {}
        self._late_deletions: dict[ObjectRef, Change] = {}
        self._has_listing = False
        self._renames: dict[ObjectRef, RefusedRename] = {}

    def apply(self, change: Change, now: float) -> Iterable[ObjectRef]:
        affected = list(self._put(change, now))
        if not self._traffic:
            return affected
        names = dict.fromkeys(map(self._name_of, affected))
        sharing = [ref for name in names for ref in self._traffic.sharing(name)]
        return affected + [ref for ref in sharing if ref not in affected]

    def _put(self, change: Change, now: float) -> Iterable[ObjectRef]:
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
                self._cache.put(change)
                return self._readers_of(change)

    def listed(self, informer: Informer[Any]) -> Iterable[ObjectRef]:
        if not self._cache.holds(informer.kind):
            return self._names.index.listed(informer)
        self._cache.mark_listed(informer)
        return list(self._readers_of_kind(informer.kind))

    def observe(self, stored: Mapping[str, Record[Any]]) -> Iterable[ObjectRef]:
        listed = ListedRecords.of(stored)
        found = {ref: each for ref, each in listed.by_source.items() if self._needs_stored(ref)}
        # Keep records that went with their Pods: they show how to register the next Pods.
        earlier = {ref: each for ref, each in self._stored.items() if self._is_unresolved(ref)}
        self._stored = earlier | found
        concerned = found.keys() if self._has_listing else self._services.keys()
        self._has_listing = True
        return [
            *filter(self._is_unresolved, concerned),
            *self._ours(self._names.observe(listed.samples)),
            *self._traffic.observe(listed.by_source, filterfalse(self._is_read, found)),
        ]

    def refused(self, ref: ObjectRef, leaving: Sequence[Record[Any]]) -> None:
        name = self._name_of(ref)
        if name and (rename := RefusedRename.find(name, leaving, self._format)):
            self._renames.setdefault(ref, rename)

    def accepted(self, ref: ObjectRef) -> None:
        self._renames.pop(ref, None)

    def refresh(self, ref: ObjectRef, now: float) -> None:
        self._refresh_one(ref, now)
        if self._traffic:  # Its share depends on its siblings'.
            for sibling in self._ours(self._traffic.siblings(ref)):
                self._refresh_one(sibling, now)

    def _refresh_one(self, ref: ObjectRef, now: float) -> None:
        if mirrored := self._services.get(ref):
            if mirrored.service and mirrored.config.unresolved and ref in self._stored:
                self._recover(mirrored, mirrored.service, now)
            elif mirrored.service and mirrored.config.unresolved and self._has_listing:
                self._omit_faults(mirrored, mirrored.service, now)
            mirrored.refresh(now)
            self._names.refresh(ref, now, self._registers_itself, has_records=mirrored.has_records)
            if mirrored.service is None and not mirrored.backends:
                del self._services[ref]
        name = self._name_of(ref)
        # Nearly always false, so the records are seldom worked out twice.
        overlaps = mirrored and any(map(mirrored.has_record_at, self._other_writers.hosts(name)))
        self._other_writers.watch(ref, name, self._own_desired(ref, now) if overlaps else ABSENT)
        self._traffic.refresh(ref, name, now)

    def desired(self, ref: ObjectRef, now: float) -> Desired:
        return self._traffic.apply(ref, self._uncapped(ref, now), now)

    def _uncapped(self, ref: ObjectRef, now: float) -> Desired:
        return self._other_writers.apply(self._name_of(ref), self._own_desired(ref, now))

    def _name_of(self, ref: ObjectRef) -> str | None:
        template = self._services[ref].config.template if ref in self._services else None
        return template.name if template else None

    def _registers_itself(self, ref: ObjectRef, name: str) -> bool:
        mirrored = self._services.get(ref)
        hosts = self._other_writers.hosts(name)
        return mirrored is not None and any(map(mirrored.backends.alive_at, hosts))

    def _own_desired(self, ref: ObjectRef, now: float) -> Desired:
        """What the Service would have if the registry had no other writers."""
        mirrored = self._services.get(ref)
        if mirrored is None:
            reason = self._policy.why_out_of_scope(ref)
            return Desired(problems=(reason,)) if reason else ABSENT
        name, target = self._name_of(ref), self._policy.target
        names = () if name is None else (RegistryName(target, *self._format.listed_as(name)),)
        desired = mirrored.desired(now, names, has_stored=ref in self._stored)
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
                return list(self._readers_of_kind(change.kind))

    def fallback(self, ref: ObjectRef, unapplied: Sequence[Unapplied], now: float) -> Desired:
        mirrored = self._services.get(ref) or self._new_service()
        return fallback(ref, mirrored, self._pods, self._cache, mirrored.modes, unapplied, now)

    def _readers_of(self, change: Change) -> list[ObjectRef]:
        """The Services that read the changed object's kind, and no longer wait for a listing."""
        readers = self._readers_of_kind(change.kind)
        return [
            ref
            for ref, kinds in readers.items()
            if concerns(change, kinds, ref.namespace)
            and self._cache.has_synced(kinds, ref.namespace)
        ]

    def _readers_of_kind(self, kind: str) -> Mapping[ObjectRef, Kinds]:
        return cast("Mapping[ObjectRef, Kinds]", self._readers.group(kind))

    def _ours(self, refs: Iterable[ObjectRef]) -> list[ObjectRef]:
        return [ref for ref in refs if ref in self._services]

    def _is_read(self, ref: ObjectRef) -> bool:
        return ref in self._services and self._services[ref].service is not None

    def _needs_stored(self, ref: ObjectRef) -> bool:
        """Whether only its stored records may be able to tell how a Service is mirrored."""
        mirrored = self._services.get(ref)
        if mirrored is None or mirrored.service is None:
            return True
        return mirrored.config.unresolved and not mirrored.config.last_known_good

    def _is_unresolved(self, ref: ObjectRef) -> bool:
        return ref in self._services and self._services[ref].config.unresolved

    def _recover(self, mirrored: MirroredService, service: Service, now: float) -> None:
        """Work out the last good annotations from the stored records, and use them."""
        ref = service.ref
        recovery = Recovery(service, self._policy, self._format, mirrored.backends, self._cache)
        kinds = recovery.kinds(self._stored[ref])
        if not self._cache.has_synced(kinds, ref.namespace):
            self._set_config(ref, mirrored.config._replace(kinds=kinds))
        elif good := recovery.annotations(self._stored[ref]):
            config = resolve_config(service, self._policy, self._format.shape, good)
            if config.template:
                self._names.put(ref, service, config, now, is_new=False)
                self._set_config(ref, config)

    def _omit_faults(self, mirrored: MirroredService, service: Service, now: float) -> None:
        if mirrored.config.last_known_good is None and (
            config := without_faults(service, self._policy, self._format.shape)
        ):
            self._names.put(service.ref, service, config, now, is_new=False)
            self._set_config(service.ref, config)

    def _set_config(self, ref: ObjectRef, config: ServiceConfig) -> None:
        self._services[ref].config = config
        name = config.template.name if config.template else None
        self._traffic.put(ref, config.traffic, name)
        if ref in self._renames and self._renames[ref].name != name:
            del self._renames[ref]
        if not config.unresolved:
            self._stored.pop(ref, None)
        self._readers.put(ref, config.kinds or None)

    def _put_service(self, change: Change, now: float) -> Iterable[ObjectRef]:
        ref, service = ObjectRef(SERVICES.kind, *change.key), change.item
        scope = self._policy.scope
        if not scope.has_namespace(ref.namespace):
            return ()
        # Of another shard's Service we need only the name, which may clash with one of ours.
        mirrored = self._mirrored(ref) if scope.covers(ref) else None
        self._late_deletions.pop(ref, None)
        known = mirrored and mirrored.service
        if mirrored and known and not service and mirrored.backends.has_slice_of_another(known.uid):
            # It has been made again, and the watch of slices is ahead of this one.
            self._late_deletions[ref] = change
            return ()
        config = ServiceConfig()
        if service is not None:
            same = known and known.uid == service.uid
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
        for ref in self._late_deletions.keys() & affected:
            affected += self._put_service(self._late_deletions[ref], now)
        return affected

    def _mirrored(self, ref: ObjectRef) -> MirroredService:
        if ref not in self._services:
            self._services[ref] = self._new_service()
        return self._services[ref]

    def _new_service(self) -> MirroredService:
        return MirroredService(self._format, self._pods, self._cache, self._policy.address_modes)
