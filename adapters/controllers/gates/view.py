"""An export's view that also says which records each Pod at its gate needs."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from adapters.controllers.gates.pods import GATE
from adapters.controllers.gates.progress import Needs, Progress
from adapters.controllers.services.config import ServiceConfig
from adapters.controllers.services.view import ExportView
from adapters.core.model import Desired, ObjectRef, Problem, Record, Severity
from adapters.kube.objects import Endpoint

_MAX_PODS_NAMED = 5
# Such Services are common and sound, like a StatefulSet's headless one. No Pod would change that.
_NOTHING_TO_REGISTER = frozenset({"NoPorts", "AddressModeUnfit"})
_SHARE_UNKNOWN = frozenset({"TrafficPending", "TrafficUnknown"})


class GatedView(ExportView):
    """An ExportView that keeps `Progress.needs` up to date.

    It reads the finished `Desired`, so every reason to leave a Pod out opens that Pod's gate.
    """

    def __init__(self, progress: Progress, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self._progress = progress
        progress.needs = {}  # What a crashed view has left may be out of date.
        # For a Service whose mode is not per Pod: the addresses at which it may still have records.
        self._earlier: dict[ObjectRef, set[str]] = {}

    def observe(self, stored: Mapping[str, Record[Any]]) -> Iterable[ObjectRef]:
        before, self._earlier = self._earlier, {}
        for record in stored.values():
            if not self._is_per_pod(record.source):
                self._earlier.setdefault(record.source, set()).add(record.address)
        changed = before.keys() ^ self._earlier.keys()
        if not self._has_listing:
            changed = {ref for ref in self._services if not self._is_per_pod(ref)}
        return [*super().observe(stored), *self._ours(changed)]

    def refresh(self, ref: ObjectRef, now: float) -> None:
        super().refresh(ref, now)
        mirrored = self._services.get(ref)
        if mirrored is None or mirrored.service is None:
            self._progress.needs.pop(ref, None)
        elif self._registers_pods(ref):
            self._progress.needs[ref] = self._needs(ref, now)
        else:
            self._progress.needs[ref] = {} if self._relies_on_pod_records(ref, now) else None

    def desired(self, ref: ObjectRef, now: float) -> Desired:
        desired = super().desired(ref, now)
        if names := sorted({endpoint.pod_name for endpoint in self._at_gate(ref)}):
            return replace(desired, problems=(*desired.problems, _waiting_note(names)))
        return desired

    def _set_config(self, ref: ObjectRef, config: ServiceConfig) -> None:
        records = self._services[ref].pod_records if not _has_pod_mode(config) else ()
        if records and config.template:
            self._earlier[ref] = {record.address for record in records}
        super()._set_config(ref, config)

    def _is_per_pod(self, ref: ObjectRef) -> bool:
        return ref in self._services and _has_pod_mode(self._services[ref].config)

    def _relies_on_pod_records(self, ref: ObjectRef, now: float) -> bool:
        """Until a new mode has an address, a rollout would end the only records that it has."""
        mirrored = self._services[ref]
        if mirrored.has_records or mirrored.config.traffic == 0 or not mirrored.config.template:
            return False
        earlier = self._earlier.get(ref, ())
        may_have_some = not self._has_listing or any(map(mirrored.has_endpoint_at, earlier))
        return may_have_some and self._own_desired(ref, now).incomplete

    def _registers_pods(self, ref: ObjectRef) -> bool:
        """A faulty Service may be meant to. A shared address leads only to Pods that are Ready."""
        config = self._services[ref].config
        if config.traffic == 0:
            return False
        if config.template:
            return config.template.mode.is_per_pod
        may_have_records = ref in self._stored or not self._has_listing
        reasons = {fault.reason for fault in config.faults}
        return config.unresolved and (may_have_records or not reasons <= _NOTHING_TO_REGISTER)

    def _at_gate(self, ref: ObjectRef) -> list[Endpoint]:
        if ref not in self._services or not self._registers_pods(ref):
            return []
        return [each.endpoint for each in self._services[ref].backends if each.is_at_gate]

    def _needs(self, ref: ObjectRef, now: float) -> Needs:
        if not (endpoints := self._at_gate(ref)):
            return {}
        desired, mirrored = super().desired(ref, now), self._services[ref]
        ids_at = defaultdict(set)
        for record in desired.records.values():
            ids_at[record.address].add(record.id)
        # The slice of a dual-stack Pod's other family may come first, and says nothing.
        decided = {each.pod_uid for each in endpoints if mirrored.has_endpoint_at(each.address)}
        needs: dict[str, set[str]] = {uid: set() for uid in decided}
        for endpoint in endpoints:
            if endpoint.pod_uid in decided:
                needs[endpoint.pod_uid] |= ids_at[endpoint.address]
        is_share_unknown = any(each.reason in _SHARE_UNKNOWN for each in desired.problems)
        may_lack_records = desired.waiting or desired.incomplete or is_share_unknown
        return {uid: ids for uid, ids in needs.items() if ids or not may_lack_records}


def _has_pod_mode(config: ServiceConfig) -> bool:
    return config.template is not None and config.template.mode.is_per_pod


def _waiting_note(names: list[str]) -> Problem:
    more = f" and {len(names) - _MAX_PODS_NAMED} more" if len(names) > _MAX_PODS_NAMED else ""
    return Problem(
        "ReadinessGateClosed",
        f"the gate {GATE} keeps {', '.join(names[:_MAX_PODS_NAMED])}{more} from being Ready",
        "wait: it opens once every registry has held the Pod's records for --readiness-gate-delay",
        Severity.NOTE,
    )
