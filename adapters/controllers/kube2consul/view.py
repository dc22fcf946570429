"""Decides the Consul records of the Services and Pods that have kube2consul's SERVICE_ keys.

Changes to Services, Pods, Nodes and PDM lookups enter through `apply`. services.py and pods.py
translate them, names.py checks their names, and the mirror actor reads the result with `desired`.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from adapters.controllers.kube2consul.faults import stored_declarations
from adapters.controllers.kube2consul.keys import Declaration
from adapters.controllers.kube2consul.names import DeclaredNames
from adapters.controllers.kube2consul.pdm import PdmInformer, PodAddresses
from adapters.controllers.kube2consul.pods import DECLARING_PODS, DeclaringPod, PodRules
from adapters.controllers.kube2consul.services import LastGood, ServiceRules, declares, hosts_of
from adapters.controllers.names.policy import NamePolicy
from adapters.core.informer import Change, Informer
from adapters.core.interfaces import Source, Unapplied, View
from adapters.core.model import ABSENT, Desired, ObjectRef, Problem, Record, RegistryName, Severity
from adapters.core.name_memory import HolderMemory
from adapters.kube.objects import NODES, SERVICES, Node, Service
from adapters.kube.resource import Watches

_NODES_POLL = 2.0  # An informer wakes nobody when it fails, so its error is polled.
_UNKNOWN = Desired(
    present=False,
    problems=(
        Problem(
            "NotDeclared",
            "no Service in scope has that name, nor does any Pod that declares a service",
            "set SERVICE_<port>_NAME in a Service's annotations or a container's environment",
            Severity.NOTE,
        ),
    ),
)


def declarations_source(
    watches: Watches,
    namespaces: tuple[str, ...],
    service_rules: ServiceRules,
    pod_rules: PodRules,
    planes: PdmInformer | None,
    *,
    name_policy: NamePolicy,
    is_watched: Callable[[str], bool],
    covers: Callable[[ObjectRef], bool],
) -> Source:
    (nodes,) = watches.informers(NODES)
    informers: list[Informer[Any]] = [
        *watches.informers(SERVICES, namespaces),
        *watches.informers(DECLARING_PODS, namespaces),
    ]

    def new_view() -> View:
        names = DeclaredNames(name_policy, informers, is_watched, covers)
        return DeclarationsView(service_rules, pod_rules, nodes, planes, names)

    return Source(
        kinds=("Service", "Pod"),
        new_view=new_view,
        informers=informers,
        optional_informers=[planes] if planes else [],
        # The Nodes are lazy so that a namespace without node ports needs only a Role.
        lazy_informers=[nodes, name_policy.memory],
    )


class DeclarationsView(View):
    """Joins declaring Services with Nodes, and declaring Pods with their PDM addresses."""

    def __init__(
        self,
        service_rules: ServiceRules,
        pod_rules: PodRules,
        node_informer: Informer[Node],
        planes: PdmInformer | None,
        names: DeclaredNames,
    ) -> None:
        self._names = names
        self._service_rules = service_rules
        self._pod_rules = pod_rules
        self._node_informer = node_informer
        self._pdm = planes
        self._services: dict[ObjectRef, Service] = {}
        self._last_good: dict[ObjectRef, LastGood] = {}
        self._complete: set[ObjectRef] = set()  # Services with no faulty declaration.
        self._stored: dict[ObjectRef, list[Declaration]] = {}
        self._on_nodes: set[ObjectRef] = set()
        self._nodes: dict[str, Node] = {}
        self._nodes_listed = False
        self._desired: dict[ObjectRef, Desired] = {}  # As of each one's last `refresh`.
        self._pods: dict[ObjectRef, DeclaringPod] = {}
        self._lookups: dict[ObjectRef, PodAddresses] = {}
        self._resolved: dict[ObjectRef, PodAddresses] = {}  # Each Pod's last good lookup.

    def apply(self, change: Change, now: float) -> Iterable[ObjectRef]:
        if change.kind == "Node":
            _store(self._nodes, change.key[1], change.item)
            return tuple(self._on_nodes)
        if change.kind == HolderMemory.KIND:
            return self._names.index.recall()
        ref = _ref_of(change)
        if change.kind == "Service":
            self._apply_service(ref, change.item)
        elif change.kind == "Pod":
            _store(self._pods, ref, change.item)
        else:
            _store(self._lookups, ref, change.item)
            return (ref,)
        return {ref, *self._names.put(ref, change.item, now, is_new=change.announced)}

    def listed(self, informer: Informer[Any]) -> Iterable[ObjectRef]:
        if informer is not self._node_informer:
            return self._names.index.listed(informer)
        self._nodes_listed = True
        return tuple(self._on_nodes)

    def observe(self, stored: Mapping[str, Record[Any]]) -> Iterable[ObjectRef]:
        found = defaultdict(list)
        for record in stored.values():
            if record.source.kind == "Service" and record.source not in self._complete:
                found[record.source].append(record)
        self._stored = {ref: stored_declarations(records) for ref, records in found.items()}
        return [*(ref for ref in found if ref in self._services), *self._names.observe(stored)]

    def refresh(self, ref: ObjectRef, now: float) -> None:
        if (desired := self._evaluate(ref, now)).present:
            self._desired[ref] = desired
        else:
            self._desired.pop(ref, None)

    def desired(self, ref: ObjectRef, now: float) -> Desired:
        return self._desired.get(ref, _UNKNOWN if ref.kind == "Service" else ABSENT)

    def _evaluate(self, ref: ObjectRef, now: float) -> Desired:
        declared = self._declared_by(ref, now)
        desired = self._names.apply(ref, declared, now)
        names = {record.content.name.lower() for record in declared.records.values()}
        if not names:
            return desired
        return replace(desired, names=tuple(RegistryName("consul", "", each) for each in names))

    def _declared_by(self, ref: ObjectRef, now: float) -> Desired:
        if ref.kind == "Service":
            return self._desired_of_service(ref, now)
        if self._pdm:
            return self._desired_on_planes(ref, self._pdm)
        pod = self._pods.get(ref)
        return self._pod_rules.desired(pod) if pod else ABSENT

    def affected_by(self, change: Change) -> Iterable[ObjectRef]:
        if change.kind == HolderMemory.KIND:
            return ()
        return tuple(self._on_nodes) if change.kind == "Node" else (_ref_of(change),)

    def fallback(self, ref: ObjectRef, unapplied: Sequence[Unapplied], now: float) -> Desired:
        latest: Any = self._services.get(ref) or self._pods.get(ref)
        nodes = dict(self._nodes)
        for change, _ in unapplied:
            if change.kind == ref.kind:
                latest = change.item
            elif change.kind == "Node":
                _store(nodes, change.key[1], change.item)
        if latest is None:
            return ABSENT
        known = Desired(incomplete=True, subject=latest.subject)
        if isinstance(latest, Service):
            hosts, dead = hosts_of(latest, nodes.values())
            waiting = latest.has_node_ports and not self._nodes_listed
            serving = {latest.cluster_ip, *hosts.values()}
            return replace(known, serving=serving, dead=dead - serving, waiting=waiting)
        if not latest.ready:
            return replace(known, dead={latest.ip})
        return replace(known, serving={latest.ip}, waiting=self._pdm is not None)

    def _apply_service(self, ref: ObjectRef, service: Service | None) -> None:
        previous = self._services.get(ref)
        if not (service and previous and service.uid == previous.uid and declares(service)):
            self._last_good.pop(ref, None)
            self._complete.discard(ref)
        _store(self._services, ref, service)
        if service and service.has_node_ports and declares(service):
            self._on_nodes.add(ref)
        else:
            self._on_nodes.discard(ref)

    def _desired_of_service(self, ref: ObjectRef, now: float) -> Desired:
        service = self._services.get(ref)
        if service is None:
            return _UNKNOWN
        if ref in self._on_nodes and not self._nodes_listed:
            return self._awaiting_nodes(service, now)
        last_good = self._last_good.setdefault(ref, {}) if declares(service) else {}
        stored = self._stored.get(ref, ())
        desired = self._service_rules.desired(service, self._nodes.values(), last_good, stored)
        if desired.incomplete:
            self._complete.discard(ref)
        else:
            self._complete.add(ref)
            self._stored.pop(ref, None)
        return desired

    def _awaiting_nodes(self, service: Service, now: float) -> Desired:
        self._node_informer.start()
        waiting = Desired(waiting=True, requeue_at=now + _NODES_POLL, subject=service.subject)
        if not (error := self._node_informer.error):
            return waiting
        cause = f"its node ports need the Nodes, which cannot be read: {error}"
        problem = Problem("NodesUnreadable", cause, "let svcmirror list and watch nodes")
        return replace(waiting, problems=(problem,))

    def _desired_on_planes(self, ref: ObjectRef, planes: PdmInformer) -> Desired:
        key = ref.namespace, ref.name
        pod = self._pods.get(ref)
        if pod is None:
            planes.forget(key)
            self._resolved.pop(ref, None)
            return ABSENT
        resolved = self._resolved.get(ref)
        former = frozenset(resolved.planes.values() if resolved else ())
        if not pod.ready:
            planes.forget(key)
            return self._pod_rules.desired(pod, {}, former)
        incarnation = pod.subject.uid, pod.ip
        planes.want(key, incarnation)
        lookup = self._lookups.get(ref)
        if lookup and lookup.incarnation != incarnation:
            lookup = None
        if lookup and not lookup.error:
            resolved = self._resolved[ref] = lookup
        if resolved and resolved.incarnation == incarnation:
            return self._pod_rules.desired(pod, resolved.planes)
        # Records from before a restart stay meanwhile; those of an earlier Pod of this name go.
        waiting = Desired(waiting=True, dead=former, subject=pod.subject)
        if lookup is None:
            return waiting
        problem = Problem("PdmFailed", lookup.error, "check the PDM controller at --pdm-url")
        return replace(waiting, problems=(problem,))


def _ref_of(change: Change) -> ObjectRef:
    return ObjectRef("Service" if change.kind == "Service" else "Pod", *change.key)


def _store(items: dict[Any, Any], key: object, item: object) -> None:
    if item is None:
        items.pop(key, None)
    else:
        items[key] = item
