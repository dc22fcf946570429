"""Reads the registries and the cluster for `svcmirror status`, as often as it is asked to.

Each flow gets a dry run, and each registry is listed in full. Both go to `build_report`.
"""

import contextlib
import math
from collections.abc import Iterator

from msgspec.structs import replace

from actors.app.flows.gates import unattended_gates
from actors.app.flows.imports import ImportSettings
from actors.app.registry_servers import RegistryServer, registry_servers
from actors.app.settings import Settings
from actors.cli.dry_run import DryRun, Session, dry_run_anyway, read_shared_names, wait_for_listings
from actors.context import Flow
from actors.reconcile.planner import Planner
from actors.status.build import build_report
from actors.status.pods import ClusterPods
from actors.status.report import Finding, NameRow, Report, object_named, worst_first
from actors.status.state import FlowState, ObjectState, RegistryState, exported_services
from adapters.controllers.imports.discovery.informer import ListingMetadata, RegistryInformer
from adapters.controllers.imports.discovery.own_pods import OwnPods
from adapters.core.errors import BadSetting, MirrorError, Unavailable
from adapters.core.foreign import ForeignService
from adapters.core.model import ObjectRef, OwnerMark
from adapters.core.write_fence import WriteFence


class StatusReader:
    """Makes reports. Its informers run from the first report until `close`."""

    def __init__(self, settings: Settings, fence: WriteFence, opened: Session) -> None:
        self._settings, self._fence, self._flows = settings, fence, opened.flows
        self._kube = opened.kube
        self._us = opened.us
        self._servers = [
            server._replace(listing=server.listing or self._listing(server))
            for server in registry_servers(settings, self._flows)
        ]
        self._listings = [server.listing for server in self._servers if server.listing]
        named = {name for server in self._servers for name in server.flows}
        self._flows = [flow for flow in self._flows if flow.name in named]  # Not transcoding.
        if not self._flows:
            raise BadSetting(
                "status shows registries, and these options name none: use `svcmirror explain`"
            )

    def read(self, asked: str | None = None) -> Report:
        """With a name that was `asked` for, it also says why objects are not mirrored at all."""
        for listing in self._listings:
            listing.start()  # They load while the flows are worked out.
        read_shared_names(self._flows, compares=True)
        runs = [_run(flow, asked) for flow in self._flows]
        states = [_state(*each, asked) for each in zip(self._flows, runs, strict=True)]
        wait_for_listings(self._listings)
        registries = [self._registry(server, states) for server in self._servers]
        unread = [*(error for run in runs for error in run.unread), *self._unread()]
        pods = ClusterPods.of(self._flows)
        report = build_report(self._us, states, registries, pods, dict.fromkeys(unread))
        rows = report.about(asked).names if asked else ()
        if unwritten := {i.source for row in rows for i in row.imported if i.state == "missing"}:
            states = [self._with_holders(state, unwritten) for state in states]
            return build_report(self._us, states, registries, pods, report.unread)
        return report

    def _with_holders(self, state: FlowState, sources: set[str]) -> FlowState:
        """Who else has written these imports. It takes a request for each, so is for a few."""
        holders = {}
        for ref, each in state.objects.items():
            for record in each.wanted.values() if str(ref) in sources else ():
                with contextlib.suppress(MirrorError):  # It is missing under our mark anyway.
                    other = state.flow.target.counterpart(record)
                    if other and other.origin and other.origin != self._us:
                        holders[record.id] = other.origin
        return state._replace(holders=holders)

    def with_gate_problems(self, report: Report) -> Report:
        """Adds why unready Pods would never be Ready. It asks the cluster, so is for a few rows."""
        return replace(report, names=tuple(map(self._with_gate_problems, report.names)))

    def _with_gate_problems(self, row: NameRow) -> NameRow:
        found: list[Finding] = []
        flow = next((each for each in self._flows if each.name == row.registry), None)
        for source in sorted({each.source for each in row.missing}):
            if flow and self._kube:
                with contextlib.suppress(Unavailable):  # The Pods are shown as not ready anyway.
                    ref = ObjectRef(*source.split("/", 2))
                    problems = unattended_gates(self._settings, flow, self._kube, [ref])[ref]
                    found += (Finding.of(source, each) for each in problems)
        return replace(row, problems=worst_first([*row.problems, *found]))

    def close(self) -> None:
        for listing in self._listings:
            listing.stop()

    def _listing(self, server: RegistryServer) -> RegistryInformer | None:
        """None for a kind of registry that cannot be imported."""
        registry = server.registry
        if not registry.import_flag():
            return None
        client = registry.client(server.url, server.flag, self._fence)
        reader = registry.reader(client, self._settings[ImportSettings].import_interval)
        return RegistryInformer(reader, OwnPods(()))

    def _registry(self, server: RegistryServer, states: list[FlowState]) -> RegistryState:
        services = None
        if server.listing is None:
            (export,) = (each for each in states if each.flow.name == server.registry.name)
            exported = exported_services(export, OwnerMark(*self._us, server.registry.name))
            services = None if exported is None else list(exported)  # There may be two reports.
        elif not server.listing.error:
            listed = server.listing.items().values()
            services = [each for each in listed if isinstance(each, ForeignService)]
        return RegistryState(server.registry.name, services, server.flows, server.label)

    def _unread(self) -> Iterator[str]:
        """A watch that fails after it has listed counts too: what it holds may be old."""
        watches = (each for flow in self._flows for each in flow.source.informers)
        for informer in (*self._listings, *watches):
            if informer.error:
                yield f"{informer.name} cannot be read: {informer.error}"
        for listing in self._listings:
            metadata = listing.get(ListingMetadata)
            if isinstance(metadata, ListingMetadata) and metadata.hidden.services:
                yield f"an ACL hides some services of {listing.name}"


def _run(flow: Flow, asked: str | None) -> DryRun:
    """While the cluster is down, the registries still say what callers find."""
    try:
        return dry_run_anyway(flow, compares=True, also=_refs(flow, asked))
    except Unavailable as error:
        return DryRun({}, {}, Planner(math.inf), [str(error)], compared=False)


def _refs(flow: Flow, asked: str | None) -> list[ObjectRef]:
    named = object_named(asked or "")
    return [ObjectRef(kind, *named) for kind in flow.source.kinds] if named else []


def _state(flow: Flow, run: DryRun, asked: str | None) -> FlowState:
    """With the notes that the planner drops: why something is not mirrored at all."""
    state = FlowState.of(flow, run.planner, run.stored if run.compared else None)
    refs = set[ObjectRef]()
    if asked and not flow.in_cluster:  # A bare name may be that of an object in any namespace.
        refs = {ref for ref, desired in run.desired.items() if desired.present}
        if refs.isdisjoint(named := _refs(flow, asked)):
            refs.update(named[:1])
    noted = {
        ref: ObjectState(desired, {}, {}, desired.problems)
        for ref, desired in run.desired.items()
        if desired.problems and (desired.names or ref in refs)
    }
    return state._replace(objects={**noted, **state.objects})
