"""The flow that turns what gRPC reflection reports into Istio EnvoyFilters."""

import functools
import threading
from collections.abc import Iterable
from dataclasses import dataclass

import click
from prometheus_client import Metric
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily

from actors.app.flows.wiring import FlowBuilder, FlowSection, Wiring
from actors.app.settings import Settings
from actors.context import Flow
from actors.reconcile.timing import TimingSettings
from actors.telemetry.stats import FlowStats
from adapters.controllers.transcoding import require_extra
from adapters.controllers.transcoding.annotations import parse_prefix
from adapters.controllers.transcoding.channel import Address, Security
from adapters.controllers.transcoding.filters import FilterInputs, filter_record
from adapters.controllers.transcoding.objects import DEPLOYMENTS, KIND, REPLICA_SETS
from adapters.controllers.transcoding.reflection_pool import ReflectionPool
from adapters.controllers.transcoding.routes import ReflectionRoutes
from adapters.controllers.transcoding.service_informer import ServiceInformer
from adapters.controllers.transcoding.services import SERVICES
from adapters.controllers.transcoding.target import EnvoyFilters
from adapters.controllers.transcoding.temporary import TemporaryObjects
from adapters.controllers.transcoding.view import SkipCounts, TranscodingView
from adapters.core.errors import BadSetting, Rejected
from adapters.core.interfaces import Source
from adapters.core.model import Record
from adapters.core.options import DURATION, Parsed, option, switch
from adapters.core.write_fence import WriteFence
from adapters.kube.client import KubeClient
from adapters.kube.resource import Json

NAME = "transcoding"


def _parse_server_name(text: str) -> str:
    rest = text.replace("{name}", "").replace("{namespace}", "")
    if "{" in rest or "}" in rest:
        raise ValueError(f"{text!r} may hold only the fields {{name}} and {{namespace}}")
    return text


@dataclass(frozen=True)
class TranscodingSettings(FlowSection):
    """The options of --transcode-grpc."""

    title = "gRPC transcoding"

    transcode_grpc: bool = switch("Give annotated Deployments an HTTP/JSON API through Istio.")
    http_path_prefix: str = option(
        "Put before the path of each method that has no HTTP rule, like /api.",
        default="",
        type=Parsed("path", parse_prefix),
    )
    grpc_plaintext: bool = switch("Reflect in plaintext only. Default: plaintext, then TLS.")
    grpc_tls: bool = switch("Reflect over TLS only.")
    grpc_ca_file: str | None = option(
        "Trust these authorities, not the public ones; implies --grpc-tls.", metavar="FILE"
    )
    grpc_server_name: str = option(
        "What a Deployment's certificate must name.",
        default="{name}.{namespace}.svc",
        type=Parsed("template", _parse_server_name),
    )
    grpc_route: str = option(
        "Dial a Pod (direct), go through temporary objects (indirect), or try both in that order.",
        default="auto",
        type=click.Choice(["auto", "direct", "indirect"], case_sensitive=False),
    )
    use_ingress: bool = switch("Go through a temporary Ingress where a Pod cannot be dialled.")
    address: Address | None = option(  # noqa: RUF009 (it is immutable)
        "The ingress gateway, for --use-ingress.", type=Parsed("HOST:PORT", Address.parse)
    )
    grpc_timeout: float = option(
        "For one reflection, and for a temporary route to start working.",
        default="10s",
        type=DURATION,
    )
    grpc_retry_interval: float = option(
        "The longest wait before a failed reflection is retried.", default="2m", type=DURATION
    )
    grpc_workers: int = option(
        "Deployments reflected on at once.", default=16, type=click.IntRange(min=1), metavar="N"
    )

    def __post_init__(self) -> None:
        if not self.transcode_grpc and (changed := self.changed()):
            raise BadSetting(f"{changed[0]} needs --transcode-grpc too")
        if self.address and not self.use_ingress:
            raise BadSetting("--address needs --use-ingress too: add that, or drop the address")

    def builders(self, settings: Settings, fence: WriteFence) -> Iterable[FlowBuilder]:
        if not self.transcode_grpc:
            return ()
        require_extra("--transcode-grpc")
        if self.use_ingress and not self.address:
            raise BadSetting("--use-ingress needs --address: give the ingress gateway's HOST:PORT")
        if self.use_ingress and self.grpc_route == "direct":
            raise BadSetting("--grpc-route direct never uses an Ingress: drop it or --use-ingress")
        security = Security.of(
            plaintext=self.grpc_plaintext, tls=self.grpc_tls, ca_file=self.grpc_ca_file
        )
        return [FlowBuilder(functools.partial(self._flow, security), in_cluster=True)]

    def _flow(self, security: Security, wiring: Wiring) -> Flow:
        mark, scope = wiring.mark(NAME), wiring.settings.scope
        routes = self._routes(wiring, wiring.kube, security) if wiring.kube else None

        def make_filter(inputs: FilterInputs, abandoned: threading.Event) -> Record[Json]:
            if routes is None:
                raise Rejected("manifests have no Pod to reflect on", "use a cluster", "NoCluster")
            return filter_record(mark, inputs, routes.reflect(inputs, abandoned))

        reflections = ReflectionPool(
            make_filter,
            wiring.fence,
            workers=self.grpc_workers,
            max_wait=self.grpc_retry_interval,
        )
        temporary = routes.temporary if routes else None
        target = EnvoyFilters(wiring.kube, wiring.watches, mark, scope.namespaces, temporary)
        skipped = SkipCounts()
        source = Source(
            kinds=(KIND,),
            new_view=lambda: TranscodingView(
                mark, self.http_path_prefix, reflections, target.filter_of, skipped
            ),
            informers=[
                *wiring.watches.informers(DEPLOYMENTS, scope.namespaces),
                *wiring.watches.informers(REPLICA_SETS, scope.namespaces),
                ServiceInformer(wiring.watches.informers(SERVICES, scope.namespaces)),
                *target.informers,
            ],
            optional_informers=[reflections],
        )
        metrics = functools.partial(_transflect_metrics, reflections, skipped)
        return Flow(NAME, source, target, scope.covers, metrics, in_cluster=True)

    def _routes(self, wiring: Wiring, client: KubeClient, security: Security) -> ReflectionRoutes:
        from adapters.controllers.transcoding.descriptors import describe_api  # It needs the extra.

        temporary = TemporaryObjects(
            client,
            wiring.fence,
            wiring.mark(NAME),
            wiring.settings.scope,
            sweep_interval=wiring.settings[TimingSettings].resync_interval,
            with_ingresses=self.use_ingress,
        )
        return ReflectionRoutes(
            client=client,
            describe_api=describe_api,
            security=security,
            server_name=self.grpc_server_name,
            timeout=self.grpc_timeout,
            direct=self.grpc_route != "indirect",
            temporary=None if self.grpc_route == "direct" else temporary,
            gateway=self.address if self.use_ingress else None,
        )


def _transflect_metrics(
    reflections: ReflectionPool, skipped: SkipCounts, stats: FlowStats
) -> Iterable[Metric]:
    """Under transflect's names, so that its dashboards and alerts keep working."""
    yield GaugeMetricFamily("transflect_envoyfilters", "EnvoyFilters in place.", stats.registered)
    yield GaugeMetricFamily("transflect_leader", "1 while this replica leads.", stats.leading)
    operations = CounterMetricFamily(
        "transflect_operations",
        "Attempts to write or delete a filter. A failed reflection is a failed upsert.",
        labels=["status", "type"],
    )
    for verb, kind, failed_sooner in (
        ("register", "upsert", reflections.failures),
        ("deregister", "delete", 0),
    ):
        failed = stats.calls[verb, "rejected"] + stats.calls[verb, "unavailable"]
        operations.add_metric(["success", kind], stats.calls[verb, "ok"])
        operations.add_metric(["error", kind], failed + failed_sooner)
    yield operations
    yield CounterMetricFamily(
        "transflect_preprocess_error",
        "Evaluations of a Deployment that ended at a faulty annotation or template.",
        skipped.refused,
    )
    yield CounterMetricFamily(
        "transflect_ignored",
        "Evaluations of a Deployment that wants no filter, or has the right one already.",
        skipped.not_needed,
    )
