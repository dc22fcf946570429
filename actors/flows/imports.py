"""Eureka, Consul and ServiceComb to Istio or Kubernetes."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import click

from actors.flow import Flow
from actors.flows.consul_access import ConsulSettings
from actors.flows.eureka import EurekaSettings
from actors.flows.servicecomb import ServiceCombSettings
from actors.flows.wiring import FlowSection, Wiring
from actors.options import DURATION, Parsed, option
from actors.settings import DNS_LABEL, TimingSettings
from adapters.consul.reader import CONNECTIONS, ConsulReader
from adapters.errors import BadSetting
from adapters.eureka.reader import EurekaReader
from adapters.foreign import Reader
from adapters.imports.feed import RegistryFeed
from adapters.imports.names import check_host_template
from adapters.imports.offer import Port, Selection
from adapters.imports.retention import Retention
from adapters.imports.rules import KIND, Rules
from adapters.imports.target import ImportTarget
from adapters.imports.view import ImportView
from adapters.kube.applied import AppliedObjects
from adapters.model import Mark, ObjectRef
from adapters.ports import Debounce, Source
from adapters.servicecomb.reader import ServiceCombReader
from adapters.text import parse_duration

_FLOW = "import"
_BRIDGE = "servicecomb-bridge"
_DEFAULT_HOST = "{name}.svcmirror.internal"
_MOST_FIXED_PORTS = 8


@dataclass(frozen=True)
class ImportSettings(FlowSection):
    title = "Imports"

    from_eureka: str | None = option(
        "Import this Eureka's services. Written like Spring's defaultZone.", metavar="URL"
    )
    from_consul: str | None = option("Import this Consul's services.", metavar="URL")
    from_servicecomb: str | None = option("Import this service-center's services.", metavar="URL")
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
    import_include: tuple[str, ...] = option(
        "Import only names that match, such as 'pay-*'; repeatable.",
        multiple=True,
        metavar="PATTERN",
    )
    import_exclude: tuple[str, ...] = option(
        "Never import names that match; repeatable.", multiple=True, metavar="PATTERN"
    )
    import_port: tuple[Port, ...] = option(
        "One more port for every service of that protocol, such as http=80; repeatable.",
        type=Parsed("PROTOCOL=NUMBER", Port.parse),
        multiple=True,
    )
    import_interval: float = option(
        "Between polls; for Consul, the least time between two reads.", default="5s", type=DURATION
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
        ports = set(self.import_port)
        if len({port.number for port in ports}) < len(ports):
            raise BadSetting("--import-port gives one number two protocols: give each its own")
        if len(ports) > _MOST_FIXED_PORTS:
            raise BadSetting(f"--import-port may be given {_MOST_FIXED_PORTS} times at most")

    def flows(self, wiring: Wiring) -> Iterable[Flow]:
        feeds = [RegistryFeed(reader) for reader in self._readers(wiring)]
        if not feeds:
            return []
        rules = self._rules(wiring.mark(_FLOW))
        objects = AppliedObjects(
            wiring.kube,
            wiring.watches,
            rules.mark,
            rules.form.kinds,
            [self.import_namespace],
            take_over=rules.form.takes_over,
        )
        hold_for = wiring.settings[TimingSettings].removal_hold
        shard = wiring.settings.scope.shard
        source = Source(
            kinds=(KIND,),
            new_view=lambda: ImportView(
                rules,
                [feed.kind for feed in feeds],
                shard,
                Retention(self.import_retain),
                writing_for=lambda: wiring.gate.open_for,
                removal_hold=hold_for,
                poll_interval=self.import_interval,
            ),
            feeds=objects.feeds,
            optional_feeds=feeds,  # One that is down must not hold up the others.
            debounce=Debounce(self.import_debounce, 10 * self.import_debounce, burst=1000),
        )

        def covers(ref: ObjectRef) -> bool:
            return ref == rules.ref(ref.name) and shard.owns(ref.namespace, ref.name)

        return [Flow(_FLOW, source, ImportTarget(objects, rules.form), covers, in_cluster=True)]

    def _readers(self, wiring: Wiring) -> Iterator[Reader]:
        settings, gate, interval = wiring.settings, wiring.gate, self.import_interval
        if self.from_eureka:
            eureka = settings[EurekaSettings].client(self.from_eureka, "--from-eureka", gate)
            yield EurekaReader(eureka, interval)
        if self.from_consul:
            consul = settings[ConsulSettings].client(
                self.from_consul, "--from-consul", gate, connections=CONNECTIONS
            )
            yield ConsulReader(consul, interval)
        if self.from_servicecomb:
            section = settings[ServiceCombSettings]
            center = section.client(self.from_servicecomb, "--from-servicecomb", gate)
            yield ServiceCombReader(center, interval, section.servicecomb_environment)

    def _rules(self, mark: Mark) -> Rules:
        selection = Selection(self.import_include, self.import_exclude)
        common = (mark, self.import_namespace, selection, frozenset(self.import_port))
        if self.import_as == "service":
            return Rules.for_services(*common)
        if self.import_shape == _BRIDGE:
            return Rules.for_bridge(*common, self.import_host_template or "{name}")
        return Rules.for_entries(*common, self.import_host_template or _DEFAULT_HOST)
