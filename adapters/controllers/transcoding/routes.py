"""The ways to a revision's Pods: directly, through a Service, or through an Ingress."""

import contextlib
import random
import threading
from collections.abc import Callable
from dataclasses import dataclass

import tenacity

from adapters.controllers.transcoding.annotations import Exposure
from adapters.controllers.transcoding.channel import (
    Address,
    ChannelConfig,
    NoReflection,
    Security,
    Unreachable,
)
from adapters.controllers.transcoding.envoy import Api
from adapters.controllers.transcoding.filters import FilterInputs
from adapters.controllers.transcoding.objects import ready_addresses
from adapters.controllers.transcoding.temporary import RANDOM_PART, TemporaryObjects
from adapters.core import backoff
from adapters.core.errors import MirrorError, Rejected
from adapters.kube.client import KubeClient
from adapters.kube.resource import Json, Resource

_PODS: Resource[Json] = Resource("v1", "Pod", "pods", dict)
_MAX_PAUSE = 1.0


@dataclass(frozen=True)
class ReflectionRoutes:
    """Reflects on a revision's Pods, by each allowed route in turn."""

    client: KubeClient
    describe_api: Callable[[ChannelConfig, Exposure, float], Api]
    security: Security
    server_name: str  # May hold {name} and {namespace}.
    timeout: float
    direct: bool
    temporary: TemporaryObjects | None  # None: only Pods are dialled.
    gateway: Address | None

    def reflect(self, inputs: FilterInputs, abandoned: threading.Event) -> Api:
        """Blocks. A server's answer is final. The next route is tried only if none came."""
        routes: dict[str, Callable[[], Api]] = {}
        if self.direct:
            routes["directly"] = lambda: self._directly(inputs)
        if temporary := self.temporary:
            way = f"through a temporary {'Ingress' if self.gateway else 'Service'}"
            routes[way] = lambda: self._indirectly(temporary, inputs, abandoned)
        failures = []
        for way, route in routes.items():
            try:
                return route()
            except MirrorError as error:
                if isinstance(error, Rejected) and not isinstance(error, Unreachable):
                    raise
                failures.append(f"{way} ({RANDOM_PART.sub('<random>', str(error))})")
            if abandoned.is_set():
                break
        raise Unreachable(f"{inputs.revision.name} cannot be reached {' or '.join(failures)}")

    def _directly(self, inputs: FilterInputs) -> Api:
        revision = inputs.revision
        selector = ",".join(f"{key}={value}" for key, value in revision.pod_labels.items())
        pods = self.client.request(
            "GET", _PODS.path(revision.deployment.namespace), query={"labelSelector": selector}
        )
        if not (addresses := ready_addresses(revision, pods.get("items") or ())):
            raise Unreachable("none of its Pods is ready")
        # At random, so that one broken Pod cannot fail every attempt.
        address = Address(random.choice(addresses), inputs.exposure.port)
        config = ChannelConfig(address, self.security, server_name=self._server_name(inputs))
        try:
            return self.describe_api(config, inputs.exposure, self.timeout)
        except Rejected as error:
            if len(addresses) == 1:
                raise
            raise _without(address.host, "<Pod IP>", error) from None

    def _indirectly(
        self, temporary: TemporaryObjects, inputs: FilterInputs, abandoned: threading.Event
    ) -> Api:
        revision, port = inputs.revision, inputs.exposure.port
        # Istio reads the protocol from the port's name. A gateway ends our TLS; a Service does not.
        protocol = "grpc" if self.gateway or self.security.plaintext else "tls"
        with contextlib.ExitStack() as stack:
            service = stack.enter_context(temporary.service(revision, port, protocol))
            name, cluster_ip = service["metadata"]["name"], service["spec"]["clusterIP"]
            host = f"{name}.{revision.deployment.namespace}"
            if self.gateway:
                config = ChannelConfig(self.gateway, self.security, f"{host}.local")
                stack.enter_context(temporary.ingress(revision, service, config.authority))
            else:
                # By address, since a resolver would cache that the new name does not exist yet.
                # With a port in it, gRPC would hold the authority against the certificate too.
                address, authority = Address(cluster_ip, port), f"{host}.svc"
                config = ChannelConfig(address, self.security, authority, self._server_name(inputs))
            try:
                return self._once_routed(config, inputs.exposure, abandoned)
            except NoReflection as error:  # That may be a proxy's answer, not the server's.
                raise _without(cluster_ip, "<cluster IP>", Unreachable(str(error))) from None
            except Rejected as error:
                raise _without(cluster_ip, "<cluster IP>", error) from None

    def _once_routed(
        self, config: ChannelConfig, exposure: Exposure, abandoned: threading.Event
    ) -> Api:
        """Proxies learn of a new route late. Until then they refuse, or answer UNIMPLEMENTED."""
        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception_type((Unreachable, NoReflection)),
            wait=backoff.policy(_MAX_PAUSE),
            stop=tenacity.stop_before_delay(self.timeout) | tenacity.stop_when_event_set(abandoned),
            reraise=True,
        )
        return retrying(self.describe_api, config, exposure, self.timeout)

    def _server_name(self, inputs: FilterInputs) -> str:
        _, namespace, name = inputs.revision.deployment
        return self.server_name.format(name=name, namespace=namespace)


def _without(address: str, placeholder: str, error: Rejected) -> Rejected:
    """Each attempt has another address, which must not make the same fault look new."""
    cause = error.problem.cause.replace(address, placeholder)
    if isinstance(error, Unreachable):
        return Unreachable(cause)
    return Rejected(cause, error.problem.mend, error.problem.reason)
