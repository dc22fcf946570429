"""Every section of options, and the checks that involve several of them."""

from collections.abc import Collection, Iterable

from actors.app.flows.export import ExportSettings
from actors.app.flows.gates import GateSettings
from actors.app.flows.imports import ImportSettings
from actors.app.flows.kube2consul import ConsulAgentSettings
from actors.app.flows.names import NameSettings
from actors.app.flows.transcoding import TranscodingSettings
from actors.app.flows.wiring import FlowBuilder
from actors.app.settings import ClusterSettings, OutputSettings, ReplicaSettings, Settings
from actors.reconcile.timing import TimingSettings
from adapters.core.errors import BadSetting
from adapters.core.options import Section
from adapters.core.write_fence import WriteFence
from adapters.registries.descriptor import all_registries, exporting_registries

# In the order of `--help`.
SECTIONS: tuple[type[Section], ...] = (
    *all_registries(),
    ConsulAgentSettings,
    ImportSettings,
    TranscodingSettings,
    ClusterSettings,
    ExportSettings,
    NameSettings,
    GateSettings,
    TimingSettings,
    ReplicaSettings,
    OutputSettings,
)

# In the order in which logs and `plan` list the flows.
_FLOW_SECTIONS = (ExportSettings, ConsulAgentSettings, ImportSettings, TranscodingSettings)

# These describe a server, and not what to do with it. One shell may hold those of every registry.
_CONNECTION_OPTIONS = ("-file", "-user", "-timeout", "-workers", "-cache-lag")


def flow_builders(
    settings: Settings, fence: WriteFence, *, also_obeyed: Collection[str] = ()
) -> list[FlowBuilder]:
    """Checks every setting without the cluster, and raises BadSetting. The list may be empty.

    `also_obeyed` names the options that the command itself uses, with or without their flow.
    """
    builders = [
        builder for kind in _FLOW_SECTIONS for builder in settings[kind].builders(settings, fence)
    ]
    if builders:
        _refuse_options_without_effect(settings, builders)
        _refuse_options_of_absent_flows(settings, also_obeyed)
    return builders


def nothing_to_do() -> BadSetting:
    """The error for a command line that names no flow."""
    registries = all_registries()
    exports = [flag for registry in registries if (flag := registry.export_flag())]
    imports = [flag for registry in registries if (flag := registry.import_flag())]
    examples = [f"{flag} URL" for flag in (*exports[:2], *imports[:1])]
    return BadSetting(
        f"nothing to do: name a flow, such as {', '.join(examples)} or --transcode-grpc. "
        "See --help."
    )


def _refuse_options_without_effect(settings: Settings, builders: list[FlowBuilder]) -> None:
    export = settings[ExportSettings]
    flags = [str(registry.export_flag()) for registry in exporting_registries()]
    limits = {
        "--opt-in": export.opt_in,
        "--selector": export.selector,
        "--metadata-exclude": export.metadata_exclude,
        "--readiness-gates": settings[GateSettings].readiness_gates,
    }
    is_exporting = any(registry.export_url for registry in settings.registries)
    if not is_exporting and (given := [name for name in limits if limits[name]]):
        raise BadSetting(
            f"{given[0]} would limit none of these flows: it is for {_listed(flags)}. Drop it"
        )
    if settings[NameSettings].name_owner and not any(b.obeys_name_owners for b in builders):
        raise BadSetting(
            "--name-owner would decide nothing in these flows: it is for "
            f"{_listed([*flags, '--consul-agent'])}. Drop it"
        )


def _refuse_options_of_absent_flows(settings: Settings, also_obeyed: Collection[str]) -> None:
    registries = settings.registries
    given = {flag for registry in registries for flag in registry.changed()}

    def refuse(options: list[str], flows: Iterable[str | None]) -> None:
        flags = list(filter(None, flows))
        unused = [option for option in options if option not in also_obeyed]
        if unused and given.isdisjoint(flags):
            raise BadSetting(f"{unused[0]} needs {_listed(flags, 'or')}: add one, or drop it")

    refuse(settings[ImportSettings].changed(), (each.import_flag() for each in registries))
    refuse(settings[ExportSettings].changed(), (each.export_flag() for each in registries))
    for each in registries:
        options = [flag for flag in each.changed() if not flag.endswith(_CONNECTION_OPTIONS)]
        refuse(options, (each.export_flag(), each.import_flag()))


def _listed(words: list[str], conjunction: str = "and") -> str:
    return f" {conjunction} ".join(filter(None, (", ".join(words[:-1]), words[-1])))
