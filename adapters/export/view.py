"""Services, slices, Pods and Nodes as last seen, and the records that follow from them."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

from adapters.export.backends import Pods
from adapters.export.export import Export
from adapters.export.ledger import Shape
from adapters.export.names import Names
from adapters.export.nodes import Nodes
from adapters.export.policy import Policy
from adapters.export.verdict import Verdict, judge
from adapters.feed import Change, Feed
from adapters.kube.objects import (
    ENDPOINT_SLICES,
    NODES,
    PODS,
    SERVICES,
    EndpointSlice,
    Node,
    Service,
)
from adapters.model import ABSENT, Desired, ObjectRef
from adapters.ports import View


class ExportView(View):
    def __init__(self, policy: Policy, shape: Shape, node_feeds: Sequence[Feed[Node]]) -> None:
        self._policy = policy
        self._shape = shape
        self._pods = Pods()
        self._nodes = Nodes(node_feeds)
        self._names = Names()
        self._exports: dict[ObjectRef, Export] = {}
        self._slice_owners: dict[Any, ObjectRef] = {}
        self._on_nodes: set[ObjectRef] = set()

    def apply(self, change: Change, now: float) -> Iterable[ObjectRef]:
        match change.kind:
            case SERVICES.kind:
                return self._put_service(ObjectRef(SERVICES.kind, *change.key), change.item)
            case ENDPOINT_SLICES.kind:
                return self._put_slice(change.key, change.item, now)
            case PODS.kind:
                backends = self._pods.put(change.key, change.item, announced=change.announced)
                for backend in backends:
                    self._exports[backend.service].backends.changed.add(backend.endpoint.address)
                return [backend.service for backend in backends]
            case _:
                self._nodes.put(change.key[1], change.item)
                return list(self._on_nodes) if self._nodes.listed else ()

    def listed(self, feed: Feed[Any]) -> Iterable[ObjectRef]:
        if feed.kind != NODES.kind:
            return ()
        self._nodes.listed = True
        return list(self._on_nodes)

    def desired(self, ref: ObjectRef, now: float) -> Desired:
        export = self._exports.get(ref)
        if export is None:
            reason = self._policy.why_out_of_scope(ref)
            return Desired(problems=(reason,)) if reason else ABSENT
        desired = export.desired(now)
        if export.service is None and not export.backends:
            del self._exports[ref]
        if clash := self._names.clash(ref):
            return replace(desired, problems=(*desired.problems, clash))
        return desired

    def _put_service(self, ref: ObjectRef, service: Service | None) -> Iterable[ObjectRef]:
        scope = self._policy.scope
        if not scope.has_namespace(ref.namespace):
            return ()
        # Another shard's Service is judged for its name alone, which may clash with one of ours.
        export = self._export(ref) if scope.covers(ref) else None
        verdict = Verdict()
        if service is not None:
            same = export and export.service and export.service.uid == service.uid
            good = export.verdict.good if export and same else None
            verdict = judge(service, self._policy, self._shape, good)
        namesakes = [each for each in self._names.put(ref, verdict) if each in self._exports]
        if export is None:
            return namesakes
        export.service, export.verdict = service, verdict
        if verdict.needs_nodes:
            self._on_nodes.add(ref)
        else:
            self._on_nodes.discard(ref)
        return {ref, *namesakes}

    def _put_slice(self, key: Any, new: EndpointSlice | None, now: float) -> Iterable[ObjectRef]:
        affected = []
        owner = self._slice_owners.pop(key, None)
        if owner in self._exports and (new is None or new.service != owner):
            self._exports[owner].backends.put_slice(key, None, now)
            affected.append(owner)
        if new is not None and self._policy.scope.covers(new.service):
            self._slice_owners[key] = new.service
            self._export(new.service).backends.put_slice(key, new, now)
            affected.append(new.service)
        return affected

    def _export(self, ref: ObjectRef) -> Export:
        if ref not in self._exports:
            self._exports[ref] = Export(self._shape, self._pods, self._nodes)
        return self._exports[ref]
