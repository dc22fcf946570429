"""The one flow from every --from-<registry> into Istio or Kubernetes."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from typing import Any

import click

from actors.app.flows.exported import ExportsInformer
from actors.app.flows.gates import GateSettings
from actors.app.flows.wiring import FlowBuilder, FlowSection, Wiring
from actors.app.settings import DNS_LABEL, ReplicaSettings, Settings
from actors.context import Flow
from actors.reconcile.timing import TimingSettings
from adapters.controllers.imports.config import KIND, EntryOptions, ImportConfig
from adapters.controllers.imports.discovery.converter import Selection
from adapters.controllers.imports.discovery.informer import RegistryInformer
from adapters.controllers.imports.discovery.labels import label_value
from adapters.controllers.imports.discovery.model import ProtocolPort
from adapters.controllers.imports.discovery.own_pods import LOCATED_PODS, POD_PLACES, OwnPods
from adapters.controllers.imports.merging.retention import Retention
from adapters.controllers.imports.naming.address_pool import (
    DEFAULT_RANGES,
    AddressRanges,
    Range,
    parse_range,
)
from adapters.controllers.imports.naming.addresses import claims
from adapters.controllers.imports.naming.aliases import Alias, by_service
from adapters.controllers.imports.naming.names import check_host_template
from adapters.controllers.imports.view import ImportView
from adapters.controllers.imports.writing.target import ImportTarget
from adapters.core.errors import BadSetting
from adapters.core.foreign import Reader
from adapters.core.informer import Informer
from adapters.core.interfaces import Debounce, Source
from adapters.core.model import ObjectRef
from adapters.core.options import DURATION, Parsed, option
from adapters.core.text import parse_duration
from adapters.core.write_fence import WriteFence
from adapters.kube.applied import AppliedObjects

_FLOW = "import"
_BRIDGE = "servicecomb-bridge"
_DEFAULT_HOST = "{name}.svcmirror.internal"
_MAX_FIXED_PORTS = 8
_ENTRY_OPTIONS = ("import_address_range", "import_export_to", "import_region")


def _visibility(text: str) -> list[str]:
    names = [name.strip().lower() for name in text.split(",")]
    return [name if name in (".", "*") else DNS_LABEL.convert(name, None, None) for name in names]


def _region(text: str) -> str:
    if not text or label_value(text) != text:
        raise ValueError(
            f"{text!r} is not a region: write the value of the Nodes' label "
            "topology.kubernetes.io/region, such as us-east-1"
        )
    return text


@dataclass(frozen=True)
class ImportSettings(FlowSection):
    """The options that every import shares, whatever its registry."""

    title = "Imports"

    import_as: str = option(
        "service gives a Service with EndpointSlices, for a cluster without Istio.",
        default="service-entry",
        type=click.Choice(["service-entry", "service"], case_sensitive=False),
    )
    import_namespace: str = option(
        "Where the objects go, whatever --namespace says.", default="istio-system", type=DNS_LABEL
    )
    import_host_template: str | None = option(
        "A ServiceEntry's host, from {name}, {registry} and {namespace}. "
        f"Default: {_DEFAULT_HOST}.",
        type=Parsed("template", check_host_template),
    )
    import_address_range: tuple[Range, ...] = option(
        "Unused addresses, of which each ServiceEntry's host gets one; once for each IP family. "
        f"Default: {DEFAULT_RANGES[0]}.",
        type=Parsed("CIDR", parse_range),
        multiple=True,
    )
    import_export_to: tuple[list[str], ...] = option(
        "Only this namespace sees the ServiceEntries; '.' is their own, '*' is all; repeatable.",
        type=Parsed("namespace", _visibility),
        multiple=True,
    )
    import_region: str | None = option(
        "The region of instances that state none. Without one, an endpoint has no locality.",
        type=Parsed("region", _region),
    )
    import_include: tuple[str, ...] = option(
        "Import only names that match, such as 'pay-*'; repeatable.",
        multiple=True,
        metavar="PATTERN",
    )
    import_exclude: tuple[str, ...] = option(
        "Never import names that match; repeatable.", multiple=True, metavar="PATTERN"
    )
    import_alias: tuple[Alias, ...] = option(
        "A readable name for a service, such as ORDER_SERVICE=order-service; repeatable.",
        type=Parsed("NAME=ALIAS", Alias.parse),
        multiple=True,
    )
    import_port: tuple[ProtocolPort, ...] = option(
        "One more port for every service of that protocol, such as http=80; repeatable.",
        type=Parsed("PROTOCOL=NUMBER", ProtocolPort.parse),
        multiple=True,
    )
    import_interval: float = option(
        "Between polls; for a registry that is watched, the least time between two reads.",
        default="5s",
        type=DURATION,
    )
    import_debounce: float = option(
        "Changes are written after this much quiet, or at the latest after ten times as long.",
        default="1s",
        type=DURATION,
    )
    import_retain: float = option(
        "An object and its cluster IP stay this long, without endpoints, after the service has "
        "left its registry; 0s deletes it at once.",
        default="24h",
        type=Parsed("duration", parse_duration),
    )
    import_shape: str = option(
        f"{_BRIDGE} keeps that tool's names, hosts and port names, and takes over its entries.",
        default="standard",
        type=click.Choice(["standard", _BRIDGE], case_sensitive=False),
    )

    def __post_init__(self) -> None:
        if self.import_as == "service" and self.import_shape == _BRIDGE:
            raise BadSetting(f"--import-shape {_BRIDGE} writes ServiceEntries: drop --import-as")
        if self.import_as == "service" and self.import_host_template:
            raise BadSetting(
                "a Service's host is given by the cluster: "
                "drop --import-host-template or --import-as service"
            )
        for name in _ENTRY_OPTIONS:
            if self.import_as == "service" and getattr(self, name):
                flag = f"--{name.replace('_', '-')}"
                raise BadSetting(f"{flag} is for ServiceEntries: drop it or --import-as service")
        ranges = set(self.import_address_range)
        if len({network.version for network in ranges}) < len(ranges):
            raise BadSetting("--import-address-range takes one range for each IP family")
        if "*" in self._export_to and len(self._export_to) > 1:
            raise BadSetting("--import-export-to '*' means every namespace: give it alone")
        try:
            by_service(self.import_alias)
        except ValueError as error:
            raise BadSetting(f"--import-alias {error}") from None
        ports = set(self.import_port)
        if len({port.number for port in ports}) < len(ports):
            raise BadSetting("--import-port gives one number two protocols: give each its own")
        if len(ports) > _MAX_FIXED_PORTS:
            raise BadSetting(f"--import-port may be given {_MAX_FIXED_PORTS} times at most")

    @property
    def _export_to(self) -> tuple[str, ...]:
        """Istio refuses a namespace that is named twice, even if once as `.`."""
        names = {name for listed in self.import_export_to for name in listed}
        return tuple(sorted({"." if name == self.import_namespace else name for name in names}))

    def builders(self, settings: Settings, fence: WriteFence) -> Iterable[FlowBuilder]:
        readers = [
            each.reader(each.client(url, str(each.import_flag()), fence), self.import_interval)
            for each in settings.registries
            if (url := each.import_url)
        ]
        return [FlowBuilder(partial(self._flow, readers), in_cluster=True)] if readers else []

    def _flow(self, readers: list[Reader], wiring: Wiring) -> Flow:
        located = wiring.settings[GateSettings].pods(LOCATED_PODS)
        is_exporting = any(each.export_url for each in wiring.settings.registries)
        resource = located if is_exporting else POD_PLACES
        pods = wiring.watches.informers(resource, wiring.settings.scope.namespaces)
        informers = [RegistryInformer(reader, OwnPods(pods)) for reader in readers]
        config = self._config(wiring).with_aliases(by_service(self.import_alias))
        objects = AppliedObjects(
            wiring.kube,
            wiring.watches,
            config.mark,
            config.renderer.kinds,
            [self.import_namespace],
            take_over=config.renderer.takes_over,
        )
        cluster_informers: list[Informer[Any]] = [*objects.informers]
        if config.address_ranges.networks:
            cluster_informers += wiring.watches.informers(claims(config), [self.import_namespace])
        hold_for = wiring.settings[TimingSettings].removal_hold
        exports = {
            each.kind: ExportsInformer(
                export,
                each,
                partial(export.source, wiring.watches, located),
                wiring.owner,
                hold_for,
            )
            for each in informers
            if (export := wiring.exports.get(each.kind))
        }
        shard = wiring.settings.scope.shard
        source = Source(
            kinds=(KIND,),
            new_view=lambda: ImportView(
                config,
                [informer.kind for informer in informers],
                shard,
                Retention(self.import_retain),
                writing_for=lambda: wiring.fence.open_for,
                removal_hold=hold_for,
                poll_interval=self.import_interval,
                exports={registry: informer.guard for registry, informer in exports.items()},
            ),
            informers=cluster_informers,
            # One that is down must not hold up the others.
            optional_informers=[*informers, *exports.values()],
            # A dead Pod goes at once, and no write may lag behind what is stored.
            urgent_informers=[*exports.values(), *objects.informers],
            debounce=Debounce(self.import_debounce, 10 * self.import_debounce, burst=1000),
            warnings=OwnPods(pods).warnings,
        )

        def covers(ref: ObjectRef) -> bool:
            return ref == config.ref(ref.name) and shard.owns(ref.namespace, ref.name)

        is_elected = wiring.settings[ReplicaSettings].leader_elect
        leading_for = (lambda: wiring.fence.open_for) if is_elected else None
        target = ImportTarget(objects, config.renderer, leading_for)
        return Flow(_FLOW, source, target, covers, in_cluster=True)

    def _config(self, wiring: Wiring) -> ImportConfig:
        selection = Selection(self.import_include, self.import_exclude)
        common = (wiring.mark(_FLOW), self.import_namespace, selection, frozenset(self.import_port))
        if self.import_as == "service":
            return ImportConfig.for_services(*common)
        ranges = AddressRanges.default(wiring.kube.server if wiring.kube else "")
        if self.import_address_range:
            ranges = AddressRanges.of(self.import_address_range)
        is_bridge = self.import_shape == _BRIDGE
        host = self.import_host_template or ("{name}" if is_bridge else _DEFAULT_HOST)
        options = EntryOptions(host, ranges, self._export_to, self.import_region or "")
        return (ImportConfig.for_bridge if is_bridge else ImportConfig.for_entries)(
            *common, options
        )
