"""Decides each Deployment's EnvoyFilter.

Changes to Deployments, ReplicaSets, Services and stored filters enter through `apply`. The view
asks reflection_pool.py for descriptors, and gives the mirror actor each filter through `desired`.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace

from adapters.controllers.transcoding import envoy, filters, services
from adapters.controllers.transcoding.annotations import read_exposure
from adapters.controllers.transcoding.filters import FilterInputs
from adapters.controllers.transcoding.objects import (
    DEPLOYMENTS,
    REPLICA_SETS,
    Deployment,
    Revision,
    newest,
)
from adapters.controllers.transcoding.reflection_pool import ReflectionPool
from adapters.controllers.transcoding.services import SERVICES, SelectingService
from adapters.core.annotations import PREFIX
from adapters.core.errors import Rejected
from adapters.core.indexer import Indexer
from adapters.core.informer import Change
from adapters.core.interfaces import Unapplied, View
from adapters.core.model import (
    ABSENT,
    WAITING,
    Desired,
    ObjectRef,
    OwnerMark,
    Problem,
    Record,
    Severity,
)
from adapters.kube.resource import Json

_NOT_ASKED = Problem(
    "NotTranscoded",
    "it names no gRPC port",
    f"annotate the Deployment itself, not its Pod template, with {PREFIX}port",
    Severity.NOTE,
)
_NONE_READY = Problem(
    "NoReadyPod",
    "no revision has a ready Pod to reflect on, so any filter stays as it is",
    "wait for a Pod to be ready",
    Severity.NOTE,
)


@dataclass
class SkipCounts:
    """Counts the evaluations that started no reflection, for metrics. It outlives a view."""

    refused: int = 0
    not_needed: int = 0


class TranscodingView(View):
    """Joins Deployments with their ReplicaSets, Services, reflections and stored filters."""

    def __init__(
        self,
        mark: OwnerMark,
        default_prefix: str,
        reflections: ReflectionPool,
        filter_of: Callable[[ObjectRef], Record[Json] | None],
        skipped: SkipCounts,
    ) -> None:
        self._mark = mark
        self._default_prefix = default_prefix
        self._reflections = reflections
        self._filter_of = filter_of
        self._skipped = skipped
        self._desired: dict[ObjectRef, Desired] = {}  # As of each one's last `refresh`.
        self._deployments: Indexer[ObjectRef, Deployment] = Indexer(lambda each: [each.ref])
        self._revisions: Indexer[ObjectRef, Revision] = Indexer(lambda each: [each.deployment])
        self._owners: dict[ObjectRef, str | None] = {}  # Of each filter, as it was last seen.
        self._services: Indexer[str, SelectingService] = Indexer(lambda each: [each.namespace])
        self._service_errors: dict[str | None, str | None] = {}  # By their watch's namespace.
        self._annotated: Indexer[str, ObjectRef] = Indexer(lambda ref: [ref.namespace])
        self._seen_first: set[ObjectRef] = set()  # Their filter was seen before authorization.

    def apply(self, change: Change, now: float) -> Iterable[ObjectRef]:
        match change.kind:
            case DEPLOYMENTS.kind:
                annotated = change.item and change.item.annotations
                self._annotated.put(change.key, change.item.ref if annotated else None)
                return self._deployments.put(change.key, change.item)
            case REPLICA_SETS.kind:
                return self._revisions.put(change.key, change.item)
            case SERVICES.kind if isinstance(change.key, tuple):
                return self._apply_service(change.key, change.item)
            case SERVICES.kind:
                self._service_errors[change.key] = change.item
                refs = self._annotated.items.values()
                return [ref for ref in refs if change.key in (None, ref.namespace)]
            case envoy.KIND:
                return [filters.source_by_name(*change.key)]
            case _:
                return [change.key]

    def refresh(self, ref: ObjectRef, now: float) -> None:
        if (desired := self._evaluate(ref, now)).present:
            self._desired[ref] = desired
        else:
            self._desired.pop(ref, None)

    def desired(self, ref: ObjectRef, now: float) -> Desired:
        return self._desired.get(ref, ABSENT)

    def _evaluate(self, ref: ObjectRef, now: float) -> Desired:
        deployment = self._deployments.items.get((ref.namespace, ref.name))
        if deployment is None or deployment.ref != ref:
            self._reflections.forget(ref)
            self._owners.pop(ref, None)
            self._seen_first.discard(ref)
            return ABSENT
        if stored := self._filter_of(ref):
            self._owners[ref] = filters.owner_uid(stored)
        try:
            desired = self._decide(deployment)
        except Rejected as rejection:
            self._skipped.refused += 1
            effect = "it keeps its last good filter" if stored else "it gets no filter"
            fault = rejection.problem.with_effect(effect)
            desired = self._without_reflection(ref, fault, keep_filter=True)
        if self._owners.get(ref) not in (None, deployment.uid):
            # The filter belongs to a deleted Deployment of the same name. Do not keep it, since
            # the garbage collector would undo each repair.
            desired = replace(desired, incomplete=False)
        if stored:
            desired = self._move_before_authorization(deployment, stored, desired)
        return replace(desired, subject=deployment.subject)

    def affected_by(self, change: Change) -> Iterable[ObjectRef]:
        if change.kind == DEPLOYMENTS.kind:
            return [ObjectRef(DEPLOYMENTS.kind, *change.key)]
        if change.kind == REPLICA_SETS.kind:
            revisions = (self._revisions.items.get(change.key), change.item)
            return {revision.deployment for revision in revisions if revision}
        return ()

    def fallback(self, ref: ObjectRef, unapplied: Sequence[Unapplied], now: float) -> Desired:
        deployment = self._deployments.items.get((ref.namespace, ref.name))
        for change, _ in unapplied:
            if change.kind == DEPLOYMENTS.kind:
                deployment = change.item
        return replace(WAITING, subject=deployment.subject) if deployment else ABSENT

    def _decide(self, deployment: Deployment) -> Desired:
        ref = deployment.ref
        if (exposure := read_exposure(deployment.annotations, self._default_prefix)) is None:
            self._skipped.not_needed += 1
            return self._without_reflection(ref, _NOT_ASKED, keep_filter=False)
        if (revision := newest(deployment, self._revisions.group(ref).values())) is None:
            return self._without_reflection(ref, _NONE_READY, keep_filter=True)
        inputs = FilterInputs.of(deployment, revision, exposure)
        grpc_web, problems = self._check_port(revision, inputs.exposure.port)
        inputs = inputs._replace(grpc_web=grpc_web)
        self._reuse_stored(ref, inputs)
        if (outcome := self._reflections.want(ref, inputs)) is None:
            return WAITING
        if isinstance(outcome.result, Problem):
            return Desired(incomplete=True, problems=(outcome.result, *problems))
        return Desired(records={outcome.result.id: outcome.result}, problems=problems)

    def _apply_service(
        self, key: tuple[str, str], service: SelectingService | None
    ) -> list[ObjectRef]:
        selectors = [each.selector for each in (self._services.items.get(key), service) if each]
        self._services.put(key, service)
        return [
            ref
            for ref in self._annotated.group(key[0]).values()
            for revision in self._revisions.group(ref).values()
            if any(selector <= revision.pod_labels.items() for selector in selectors)
        ]

    def _check_port(self, revision: Revision, port: int) -> tuple[bool, tuple[Problem, ...]]:
        """Whether Istio serves gRPC-Web on it, and what keeps JSON calls from working."""
        ref = revision.deployment
        deciding = services.deciding_port(
            self._services.group(ref.namespace).values(), revision, port
        )
        grpc_web = bool(deciding and deciding.is_grpc_web)
        if error := self._service_errors.get(None) or self._service_errors.get(ref.namespace):
            stored = self._filter_of(ref)
            had_it = bool(stored and envoy.has_grpc_web(stored.content.get("spec", {})))
            cause = f"its Service's port is not checked: {error}"
            note = Problem(
                "ServicesUnread", cause, "grant list and watch on services", Severity.NOTE
            )
            return grpc_web or had_it, (note,)
        problem = services.problem_with(deciding, port)
        return grpc_web, (problem,) if problem else ()

    def _move_before_authorization(
        self, deployment: Deployment, stored: Record[Json], desired: Desired
    ) -> Desired:
        """A filter that cannot be regenerated must still not let calls bypass a policy."""
        ref = deployment.ref
        if (port := envoy.port_behind_authorization(stored.content.get("spec", {}))) is None:
            self._seen_first.add(ref)  # If it moves back, that is an edit, which the tree undoes.
        if port is None or ref in self._seen_first or not desired.incomplete:
            return desired
        sidecars = envoy.Sidecars(envoy.sidecar_owner(ref.namespace, ref.name))
        if revision := newest(deployment, self._revisions.group(ref).values()):
            grpc_web, _ = self._check_port(revision, port)
            sidecars = envoy.Sidecars(revision.sidecar_owner, grpc_web)
        record = filters.moved_first(self._mark, stored, port, sidecars)
        return replace(desired, records={record.id: record})

    def _reuse_stored(self, ref: ObjectRef, inputs: FilterInputs) -> None:
        """Skips the reflection if the stored filter was made from the same inputs."""
        known = self._reflections.get(ref)
        if known and known.inputs == inputs and not isinstance(known.result, Problem):
            return
        stored = self._filter_of(ref)
        if stored and (record := filters.recovered(self._mark, inputs, stored)):
            self._skipped.not_needed += 1
            self._reflections.put_filter(ref, inputs, record)

    def _without_reflection(self, ref: ObjectRef, why: Problem, *, keep_filter: bool) -> Desired:
        self._reflections.forget(ref)
        return Desired(incomplete=keep_filter, problems=(why,))
