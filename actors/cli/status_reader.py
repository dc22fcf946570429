"""Reads the registries and the cluster for `svcmirror status`, as often as it is asked to.

Each flow gets a dry run, and each registry is listed in full. Both go to `build_report`.
"""

import contextlib
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

from msgspec.structs import replace

from actors.app.flows.gates import unattended_gates
from actors.app.flows.imports import ImportSettings
from actors.app.flows.kube2consul import ConsulAgentSettings
from actors.app.settings import Settings
from actors.cli.dry_run import DryRun, Session, dry_run_anyway, read_shared_names, wait_for_listings
from actors.context import Flow
from actors.reconcile.planner import Planner
from actors.status.build import build_report
from actors.status.pods import ClusterPods
from actors.status.report import Finding, NameRow, Report, worst_first
from actors.status.state import FlowState, ObjectState, RegistryState, exported_services
from adapters.controllers.imports.discovery.informer import ListingMetadata, RegistryInformer
from adapters.controllers.imports.discovery.own_pods import OwnPods
from adapters.core.errors import BadSetting, Unavailable
from adapters.core.foreign import ForeignService
from adapters.core.model import ObjectRef, OwnerMark
from adapters.core.write_fence import WriteFence
from adapters.registries.consul.descriptor import ConsulDescriptor
from adapters.registries.descriptor import RegistryDescriptor


class _Server(NamedTuple):
    """One registry's server, and the flows that name it."""

    registry: str
    label: str
    flows: list[str]
    listing: RegistryInformer | None  # None for a kind of registry that cannot be imported.


class StatusReader:
    """Makes reports. Its informers run from the first report until `close`."""

    def __init__(self, settings: Settings, fence: WriteFence, opened: Session) -> None:
        self._settings, self._fence, self._flows = settings, fence, opened.flows
        self._kube = opened.kube
        self._us = opened.us
        self._servers = [server for each in settings.registries for server in self._find(each)]
        self._listings = [server.listing for server in self._servers if server.listing]
        named = {name for server in self._servers for name in server.flows}
        self._flows = [flow for flow in self._flows if flow.name in named]  # Not transcoding.
        if not self._flows:
            raise BadSetting(
                "status shows registries, and these options name none: use `svcmirror explain`"
            )

    def read(self, asked: tuple[str, str] | None = None) -> Report:
        """`asked` is a namespace and a name to report on, even if nothing of it is mirrored."""
        for listing in self._listings:
            listing.start()  # They load while the flows are worked out.
        read_shared_names(self._flows, compares=True)
        runs = [_run(flow, asked) for flow in self._flows]
        states = [_state(*each, asked) for each in zip(self._flows, runs, strict=True)]
        wait_for_listings(self._listings)
        registries = [self._registry(server, states) for server in self._servers]
        unread = [*(error for run in runs for error in run.unread), *self._unread()]
        pods = ClusterPods.of(self._flows)
        return build_report(self._us, states, registries, pods, dict.fromkeys(unread))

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
                    problems = unattended_gates(self._settings, flow, self._kube, ref)
                    found += (Finding.of(source, each) for each in problems)
        return replace(row, problems=worst_first([*row.problems, *found]))

    def close(self) -> None:
        for listing in self._listings:
            listing.stop()

    def _find(self, registry: RegistryDescriptor[Any]) -> Iterator[_Server]:
        """Flows that give the same URL share a server, and the import's listing of it."""
        named = [(registry.name, registry.export_flag(), registry.export_url)]
        if isinstance(registry, ConsulDescriptor):
            agent = self._settings[ConsulAgentSettings].consul_agent
            named.append(("consul-agent", "--consul-agent", agent))
        listings: dict[str, RegistryInformer] = {}
        for flow in self._flows:
            for informer in flow.informers:
                if isinstance(informer, RegistryInformer) and informer.kind == registry.name:
                    named.append((flow.name, registry.import_flag(), registry.import_url))
                    listings[_plain(str(registry.import_url))] = informer
        servers: dict[str, _Server] = {}
        for name, flag, url in named:
            if url and (key := _plain(url)) not in servers:
                label = f"{registry.name} ({flag})" if servers else registry.name
                listing = listings.get(key) or self._listing(registry, url, str(flag))
                servers[key] = _Server(registry.name, label, [], listing)
            if url:
                servers[key].flows.append(name)
        yield from servers.values()

    def _listing(
        self, registry: RegistryDescriptor[Any], url: str, flag: str
    ) -> RegistryInformer | None:
        if not registry.import_flag():
            return None
        client = registry.client(url, flag, self._fence)
        reader = registry.reader(client, self._settings[ImportSettings].import_interval)
        return RegistryInformer(reader, OwnPods(()))

    def _registry(self, server: _Server, states: list[FlowState]) -> RegistryState:
        services = None
        if server.listing is None:
            (export,) = (each for each in states if each.flow.name == server.registry)
            services = exported_services(export, OwnerMark(*self._us, server.registry))
        elif not server.listing.error:
            listed = server.listing.items().values()
            services = [each for each in listed if isinstance(each, ForeignService)]
        return RegistryState(server.registry, services, server.flows, server.label)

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


def _plain(url: str) -> str:
    return url.strip().rstrip("/").removesuffix("/eureka")


def _run(flow: Flow, asked: tuple[str, str] | None) -> DryRun:
    """While the cluster is down, the registries still say what callers find."""
    try:
        return dry_run_anyway(flow, compares=True, also=_refs(flow, asked))
    except Unavailable as error:
        return DryRun({}, {}, Planner(math.inf), [str(error)], compared=False)


def _refs(flow: Flow, asked: tuple[str, str] | None) -> list[ObjectRef]:
    return [ObjectRef(kind, *asked) for kind in flow.source.kinds] if asked else []


def _state(flow: Flow, run: DryRun, asked: tuple[str, str] | None) -> FlowState:
    """With the notes that the planner drops: why something is not mirrored at all."""
    state = FlowState.of(flow, run.planner, run.stored if run.compared else None)
    refs = [ref for ref in _refs(flow, asked) if ref in run.desired]
    refs = [ref for ref in refs if run.desired[ref].present] or refs[:1]
    noted = {
        ref: ObjectState(desired, {}, {}, desired.problems)
        for ref, desired in run.desired.items()
        if desired.problems and (desired.names or (ref in refs and not flow.in_cluster))
    }
    return state._replace(objects={**noted, **state.objects})
