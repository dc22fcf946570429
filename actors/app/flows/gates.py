"""Pod readiness gates: the options, and what joins the controller to the exports."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from actors.app.settings import Settings
from actors.context import Flow
from adapters.controllers.gates.controller import GateController
from adapters.controllers.gates.pods import GATE, with_gates
from adapters.controllers.gates.progress import Progress
from adapters.controllers.gates.unattended import GateFinder, UnattendedGates
from adapters.controllers.gates.writer import ConditionWriter, Publish
from adapters.core.errors import BadSetting
from adapters.core.model import ObjectRef, Problem
from adapters.core.options import DURATION, Parsed, Section, option, switch
from adapters.core.text import parse_duration
from adapters.core.write_fence import WriteFence
from adapters.kube.client import KubeClient
from adapters.kube.objects import Pod
from adapters.kube.resource import Resource
from adapters.registries.descriptor import exporting_registries

_DEFAULT_TIMEOUT = 600.0


@dataclass(frozen=True)
class GateSettings(Section):
    """Whether, and for how long, a Pod's readiness waits for the registries."""

    title = "Rollouts that wait for the registries"

    readiness_gates: bool = switch(
        f"Register a Pod that lists the readiness gate {GATE} once its containers are ready, and "
        "then open the gate."
    )
    readiness_gate_delay: float | None = option(
        "How long a registry must have held the record first. Default: its cache lag.",
        type=Parsed("duration", parse_duration),
    )
    readiness_gate_timeout: float | None = option(
        "Open the gate after this long in any case, with a warning. Default: 10m.", type=DURATION
    )

    def __post_init__(self) -> None:
        delay, timeout = self.readiness_gate_delay, self.readiness_gate_timeout
        if not self.readiness_gates and (delay, timeout) != (None, None):
            given = "timeout" if delay is None else "delay"
            raise BadSetting(f"--readiness-gate-{given} needs --readiness-gates")
        if delay is not None and delay >= self.timeout:
            raise BadSetting(
                f"every gate would time out before --readiness-gate-delay {delay:g}s has passed: "
                "make --readiness-gate-timeout longer than that"
            )

    @property
    def timeout(self) -> float:
        return self.readiness_gate_timeout or _DEFAULT_TIMEOUT

    def pods(self, resource: Resource[Pod]) -> Resource[Pod]:
        """What to watch in place of `resource`. Flows share one watch, so each must ask this."""
        return with_gates(resource) if self.readiness_gates else resource

    def progress(self, target: str, cache_lag: float) -> Progress | None:
        delay = cache_lag if self.readiness_gate_delay is None else self.readiness_gate_delay
        return Progress(target, delay) if self.readiness_gates else None


def gate_workers(
    settings: Settings, flows: Sequence[Flow], kube: KubeClient, fence: WriteFence, publish: Publish
) -> list[GateController | UnattendedGates]:
    """What the daemon runs beside its exports, not yet started. They all share their informers."""
    if not (exports := [flow for flow in flows if _is_export(flow)]):
        return []
    cache_lag = max(flow.target.listing_lag for flow in exports)
    unattended = UnattendedGates(_finder(settings, exports[0], kube), fence, publish, cache_lag)
    if not (targets := [each.observer for each in exports if isinstance(each.observer, Progress)]):
        return [unattended]
    informers, writer = exports[0].informers, ConditionWriter(kube, publish)
    timeout = settings[GateSettings].timeout
    return [unattended, GateController(informers, targets, writer, fence, settings.scope, timeout)]


def unattended_gates(
    settings: Settings, flow: Flow, kube: KubeClient, services: Iterable[ObjectRef]
) -> dict[ObjectRef, list[Problem]]:
    """Why Pods of each Service would never be Ready under these settings. Raises Unavailable."""
    if not _is_export(flow):
        return {service: [] for service in services}
    return _finder(settings, flow, kube).problems_of(services)


def _is_export(flow: Flow) -> bool:
    return any(flow.name == registry.name for registry in exporting_registries())


def _finder(settings: Settings, flow: Flow, kube: KubeClient) -> GateFinder:
    opens_gates = settings[GateSettings].readiness_gates
    return GateFinder(flow.source.informers, kube, opens_gates=opens_gates)
