"""The flow that replaces kube2consul: what Services and Pods declare, onto one Consul agent."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial

from prometheus_client import Metric
from prometheus_client.core import GaugeMetricFamily

from actors.app.flows.names import name_policy
from actors.app.flows.wiring import FlowBuilder, FlowSection, Wiring
from actors.app.settings import Settings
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
from adapters.core.write_fence import WriteFence
from adapters.http import HttpClient
from adapters.registries.consul.agent import ConsulAgent
from adapters.registries.consul.client import ConsulClient
from adapters.registries.consul.descriptor import ConsulDescriptor
from adapters.registries.consul.stranded import StrandedRecords


@dataclass(frozen=True)
class ConsulAgentSettings(FlowSection):
    """The options of --consul-agent. Its token and certificates are ConsulDescriptor's."""

    title = "Declarations onto a Consul agent"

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

    def builders(self, settings: Settings, fence: WriteFence) -> Iterable[FlowBuilder]:
        if not self.consul_agent:
            return []
        consul = settings[ConsulDescriptor]
        client = consul.client(self.consul_agent, "--consul-agent", fence, local=True)
        build = partial(self._flow, client, self._planes(settings, fence))
        return [FlowBuilder(build, obeys_name_owners=True)]

    def _flow(self, client: ConsulClient, planes: pdm.PdmInformer | None, wiring: Wiring) -> Flow:
        settings, mark = wiring.settings, wiring.mark("consul-agent")
        scope, timing = settings.scope, settings[TimingSettings]

        def is_watched(namespace: str) -> bool:
            # Somebody wrote each declaration on purpose, so kube-system is not left out.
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

        stranded = StrandedRecords(client, mark, covers, timing.resync_interval)
        source = declarations_source(
            wiring.watches,
            scope.namespaces,
            ServiceRules(mark, self.consul_service_checks),
            PodRules(mark, self.allow_script_checks),
            planes,
            name_policy=name_policy(wiring, ConsulDescriptor.name),
            is_watched=is_watched,
            covers=covers,
        )
        agent = ConsulAgent(client, mark, allow_scripts=self.allow_script_checks, stranded=stranded)
        return Flow(mark.flow, source, agent, covers, metrics)

    def _planes(self, settings: Settings, fence: WriteFence) -> pdm.PdmInformer | None:
        if not self.pdm_url:
            return None
        client = HttpClient(
            self.pdm_url, option="--pdm-url", fence=fence, connections=pdm.CONNECTIONS
        )
        return pdm.PdmInformer(client, settings[TimingSettings].retry_interval)
