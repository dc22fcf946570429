"""Every section of options, in the order of `--help`. A new flow is one more line here."""

from actors.app.flows.consul import ConsulFlowSettings
from actors.app.flows.consul_access import ConsulSettings
from actors.app.flows.eureka import EurekaSettings
from actors.app.flows.export import ExportSettings
from actors.app.flows.imports import ImportSettings
from actors.app.flows.names import NameSettings, holder_memories
from actors.app.flows.servicecomb import ServiceCombSettings
from actors.app.flows.transcoding import TranscodingSettings
from actors.app.flows.wiring import FlowSection, Wiring
from actors.app.settings import ClusterSettings, OutputSettings, ReplicaSettings
from actors.context import Flow
from actors.reconcile.timing import TimingSettings
from adapters.core.errors import BadSetting
from adapters.core.interfaces import Registry
from adapters.core.options import Section

SECTIONS: tuple[type[Section], ...] = (
    EurekaSettings,
    ConsulFlowSettings,
    ConsulSettings,
    ServiceCombSettings,
    ImportSettings,
    TranscodingSettings,
    ClusterSettings,
    ExportSettings,
    NameSettings,
    TimingSettings,
    ReplicaSettings,
    OutputSettings,
)


def build_flows(wiring: Wiring) -> list[Flow]:
    sections = wiring.settings.of_type(FlowSection)
    flows = [flow for section in sections for flow in section.flows(wiring)]
    export = wiring.settings[ExportSettings]
    is_exporting = any(isinstance(flow.target, Registry) for flow in flows)
    limits = {
        "--opt-in": export.opt_in,
        "--selector": export.selector,
        "--metadata-exclude": export.metadata_exclude,
    }
    if flows and not is_exporting and (given := [name for name in limits if limits[name]]):
        raise BadSetting(
            f"{given[0]} would limit none of these flows: it "
            "is for --to-eureka, --to-consul and --to-servicecomb. Drop it"
        )
    if flows and wiring.settings[NameSettings].name_owner and not holder_memories(flows):
        raise BadSetting(
            "--name-owner would decide nothing in these flows: it is for --to-eureka, --to-consul, "
            "--to-servicecomb and --consul-agent. Drop it"
        )
    return flows
