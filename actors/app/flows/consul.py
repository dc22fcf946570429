"""Kubernetes to Consul: endpoints into the catalog, and declarations onto an agent."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from prometheus_client import Metric
from prometheus_client.core import GaugeMetricFamily

from actors.app.flows.consul_access import ConsulSettings
from actors.app.flows.export import export_flow
from actors.app.flows.imports import ImportSettings
from actors.app.flows.names import name_policy
from actors.app.flows.wiring import FlowSection, Wiring
from actors.context import Flow
from actors.reconcile.timing import TimingSettings
from actors.telemetry.stats import FlowStats
from adapters.controllers.kube2consul import pdm
from adapters.controllers.kube2consul.pods import PodRules
from adapters.controllers.kube2consul.services import ServiceRules
from adapters.controllers.kube2consul.view import declarations_source
from adapters.core.errors import BadSetting
from adapters.core.model import ObjectRef
from adapters.core.options import option, switch
from adapters.http import HttpClient
from adapters.registries.consul.agent import ConsulAgent
from adapters.registries.consul.catalog import ConsulCatalog
from adapters.registries.consul.stranded import StrandedRecords


@dataclass(frozen=True)
class ConsulFlowSettings(FlowSection):
    title = "Kubernetes to Consul"

    to_consul: str | None = option("Mirror endpoints into this Consul's catalog.", metavar="URL")
    consul_agent: str | None = option(
        "Register what Services and Pods declare in SERVICE_<port>_NAME with this agent.",
        metavar="URL",
    )
    consul_service_checks: bool = switch("Have that agent check each declared node port by TCP.")
    pdm_url: str | None = option(
        "Register declaring Pods on the network planes that this PDM controller reports.",
        metavar="URL",
    )
    allow_script_checks: bool = switch(
        "Pass on declared script checks. Whoever can create a Pod can then run commands on the "
        "agent's host."
    )

    def __post_init__(self) -> None:
        for name in ("consul_service_checks", "pdm_url", "allow_script_checks"):
            if getattr(self, name) and not self.consul_agent:
                raise BadSetting(f"--{name.replace('_', '-')} needs --consul-agent URL too")

    def flows(self, wiring: Wiring) -> Iterable[Flow]:
        uses_catalog = self.to_consul or wiring.settings[ImportSettings].from_consul
        if wiring.settings[ConsulSettings].consul_datacenter and not uses_catalog:
            raise BadSetting(
                "--consul-datacenter needs --to-consul or --from-consul: "
                "--consul-agent registers in the agent's own datacenter"
            )
        if self.to_consul:
            yield self._catalog_flow(wiring, self.to_consul)
        if self.consul_agent:
            yield self._agent_flow(wiring, self.consul_agent)

    def _catalog_flow(self, wiring: Wiring, url: str) -> Flow:
        client = wiring.settings[ConsulSettings].client(url, "--to-consul", wiring.fence)
        resync = wiring.settings[TimingSettings].resync_interval
        catalog = ConsulCatalog(client, wiring.mark("consul"), resync)
        return export_flow(wiring, "consul", catalog, consul_annotations=True)

    def _agent_flow(self, wiring: Wiring, url: str) -> Flow:
        settings, mark = wiring.settings, wiring.mark("consul-agent")
        scope, timing = settings.scope, settings[TimingSettings]

        def is_watched(namespace: str) -> bool:
            # A declaration is an explicit wish, so kube-system's count too.
            named = not scope.namespaces or namespace in scope.namespaces
            return named and namespace not in scope.excluded

        def covers(ref: ObjectRef) -> bool:
            return is_watched(ref.namespace) and scope.shard.owns(ref.namespace, ref.name)

        def metrics(_: FlowStats) -> Iterator[Metric]:
            yield GaugeMetricFamily(
                "svcmirror_consul_stranded_records",
                "Records of ours on a Consul agent other than --consul-agent.",
                stranded.count,
            )

        client = settings[ConsulSettings].client(url, "--consul-agent", wiring.fence, local=True)
        stranded = StrandedRecords(client, mark, covers, timing.resync_interval)
        source = declarations_source(
            wiring.watches,
            scope.namespaces,
            ServiceRules(mark, self.consul_service_checks),
            PodRules(mark, self.allow_script_checks),
            self._planes(wiring),
            name_policy=name_policy(settings, mark.flow),
            is_watched=is_watched,
            covers=covers,
        )
        agent = ConsulAgent(client, mark, allow_scripts=self.allow_script_checks, stranded=stranded)
        return Flow(mark.flow, source, agent, covers, metrics)

    def _planes(self, wiring: Wiring) -> pdm.Planes | None:
        if not self.pdm_url:
            return None
        client = HttpClient(
            self.pdm_url, option="--pdm-url", fence=wiring.fence, connections=pdm.CONNECTIONS
        )
        return pdm.Planes(client, wiring.settings[TimingSettings].retry_interval)
