"""The flows from Kubernetes into registries: one for each --to-<registry> that is given."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

import click

from actors.app.flows.exported import Export
from actors.app.flows.gates import GateSettings
from actors.app.flows.names import name_policy
from actors.app.flows.wiring import FlowBuilder, FlowSection, Wiring
from actors.app.settings import Settings
from actors.context import Flow
from actors.reconcile.timing import TimingSettings
from adapters.controllers.gates.view import GatedView
from adapters.controllers.services.address_modes.catalog import (
    ADDRESS_MODES,
    parse_address_mode,
)
from adapters.controllers.services.metadata import MetadataFilter, parse_pattern
from adapters.controllers.services.policy import NameTemplate, Policy
from adapters.controllers.services.source import services_source
from adapters.controllers.services.view import ExportView
from adapters.core.options import Parsed, option, switch
from adapters.core.write_fence import WriteFence
from adapters.kube.objects import PODS
from adapters.kube.selector import Selector
from adapters.registries.descriptor import ClientT, Intervals, RegistryDescriptor


@dataclass(frozen=True)
class ExportSettings(FlowSection):
    """The options that every export shares, whatever its registry."""

    title = "Which Services are mirrored, and how"

    selector: Selector | None = option(  # noqa: RUF009
        "Only Services with these labels, such as 'team=shop,tier!=db'.",
        type=Parsed("selector", Selector.parse),
    )
    opt_in: bool = switch('Only Services annotated svcmirror/enabled: "true".')
    name_template: NameTemplate = option(  # noqa: RUF009
        "A Service's name in the registry, from {name} and {namespace}.",
        default="{name}",
        type=Parsed("template", NameTemplate.parse),
    )
    address_mode: str = option(
        "What callers dial, unless a Service's svcmirror/address-mode says otherwise.",
        default="pod",
        type=click.Choice([mode.name for mode in ADDRESS_MODES], case_sensitive=False),
    )
    metadata_exclude: tuple[str, ...] = option(
        "Do not publish the labels and svcmirror/meta entries whose key matches, such as "
        "'pod-template-hash' or '*.istio.io/*'. Repeatable.",
        type=Parsed("pattern", parse_pattern),
        multiple=True,
    )

    def builders(self, settings: Settings, fence: WriteFence) -> Iterator[FlowBuilder]:
        timing = settings[TimingSettings]
        intervals = Intervals(timing.heartbeat_interval, timing.resync_interval)
        for descriptor in settings.registries:
            if url := descriptor.export_url:
                client = descriptor.client(url, str(descriptor.export_flag()), fence)
                descriptor.check_export(intervals)
                build = partial(_export_flow, descriptor, client, intervals)
                yield FlowBuilder(build, obeys_name_owners=True)


def _export_flow(
    descriptor: RegistryDescriptor[ClientT], client: ClientT, intervals: Intervals, wiring: Wiring
) -> Flow:
    name = descriptor.name
    registry = descriptor.target(client, wiring.mark(name), intervals)
    settings, scope = wiring.settings[ExportSettings], wiring.settings.scope
    policy = Policy(
        target=name,
        scope=scope,
        selector=settings.selector or Selector(),
        opt_in=settings.opt_in,
        name_template=settings.name_template,
        address_mode=parse_address_mode(settings.address_mode),
        every_port=descriptor.every_port,
        consul_annotations=descriptor.consul_annotations,
        names=name_policy(wiring, name),
        metadata_filter=MetadataFilter(settings.metadata_exclude),
    )
    gates = wiring.settings[GateSettings]
    progress = gates.progress(name, registry.listing_lag)
    source = services_source(
        wiring.watches,
        policy,
        registry,
        registry.neighbours,
        pods=gates.pods(PODS),
        view=partial(GatedView, progress) if progress else ExportView,
    )
    if descriptor.import_url:
        export = wiring.exports[name] = Export(policy, registry, descriptor.listed_as)
        source = replace(source, on_listing=export.take_listing)
    return Flow(name, source, registry, scope.covers, observer=progress)
