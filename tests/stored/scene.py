"""A small installation that uses every target. A release is recorded, and upgraded, in it.

The recordings depend on every name and address here: add to them, but change none.
"""

import contextlib
import random
from collections.abc import Iterator, Mapping

from tests.harness.servers.grpc_server import BARE, GrpcServer
from tests.harness.servers.kubernetes import WORKLOAD_CONTROLLERS, ControlPlane
from tests.harness.support.cluster import Cluster
from tests.harness.support.daemon import Daemon, Svcmirror
from tests.harness.support.istio import install_crds
from tests.harness.support.waiting import eventually
from tests.imports.registries import InConsul, InEureka, InServiceComb
from tests.kube2consul.objects import annotations, container
from tests.transcoding.workloads import Workload

OWNER = "upgraded"
RETIRED = "retired"
"""The name of a Service and a Deployment that go away between the two releases."""

_GRPC_PORT = 9090
_CART = {
    "svcmirror/name": "upgraded-cart",
    "svcmirror/port": "http",
    "svcmirror/tags": "blue,v2",
    "svcmirror/weight": "5",
    "svcmirror/meta.team": "checkout",
    **annotations(8080, NAME="cart.api", TAGS="protocol:REST,url:/v1"),
}


@contextlib.contextmanager
def cluster() -> Iterator[Cluster]:
    """On a control plane of its own, where the recorded cluster IPs are free."""
    with ControlPlane(WORKLOAD_CONTROLLERS) as plane:
        install_crds(plane.api)
        yield Cluster(plane, "shop")


class Scene(contextlib.ExitStack):
    def __init__(self, cluster: Cluster, eureka, consul, servicecomb) -> None:
        super().__init__()
        self.cluster = cluster
        self.sources = InEureka(eureka), InConsul(consul), InServiceComb(servicecomb)
        self.deployments: dict[str, Workload] = {}

    def build(self) -> None:
        cluster = self.cluster
        cluster.node(zone="east-1a")
        self._service("cart", 1, {"http": 8080, "metrics": 9102}, _CART)
        self._service("pay", 2, {"https": 8443}, {"svcmirror/name": "upgraded-pay"})
        declared = annotations(8080, NAME=RETIRED) | {"svcmirror/name": f"upgraded-{RETIRED}"}
        self._service(RETIRED, 3, {"http": 8080}, declared)
        cat = container(80, NAME="cat", TAGS="protocol:REST", CHECK_TTL="1h")
        cluster.pod("cat-0", ip="10.1.4.1", containers=[cat])
        for number, source in enumerate(self.sources, 1):
            self.callback(source.close)
            source.add("upgraded-vm", f"10.2.0.{number}", version="v1")
            source.add(f"upgraded-vm-{source.name}", f"10.2.1.{number}")
        # The port is recorded, so it is the address that keeps two runs on one machine apart.
        server = GrpcServer(BARE, host=f"127.90.{random.randrange(256)}.1", port=_GRPC_PORT)
        self.callback(server.stop)
        for name in ("orders", RETIRED):
            self.deployments[name] = Workload(cluster, None, name, port=_GRPC_PORT)
        self.deployments["orders"].run_pod(server.host)
        self.deployments[RETIRED].run_pod(server.host)

    def start(self, svcmirror: Svcmirror, origins: Mapping[str, str], env=None) -> list[Daemon]:
        """Two installations, since each has one shape for Eureka and one for imports."""
        eureka, consul, servicecomb = (origins[source.name] for source in self.sources)
        common = [
            *("--kubeconfig", self.cluster.kubeconfig, "--namespace", "shop", "--owner", OWNER),
            *("--to-eureka", f"{eureka}/eureka"),
            *(word for source in self.sources for word in source.option(origins[source.name])),
            *("--import-namespace", "shop", "--import-include", "upgraded-vm*"),
        ]
        first = [
            *("--to-consul", consul, "--consul-agent", consul, "--to-servicecomb", servicecomb),
            *("--transcode-grpc", "--grpc-route", "direct"),
            *("--leader-elect", "--lease-duration", "6s"),
        ]
        second = [
            *("--installation", "second"),
            *("--eureka-shape", "eurekamirror", "--import-as", "service"),
        ]
        return [svcmirror.start(*common, *own, env=env) for own in (first, second)]

    def retire(self) -> None:
        self.cluster.delete("Service", RETIRED)
        self.deployments[RETIRED].annotate({"port": None})

    def _service(self, name: str, number: int, ports, annotations) -> None:
        selector = {"service": name}
        self.cluster.service(
            name, ports, selector=selector, annotations=annotations, clusterIP=f"10.96.0.{number}0"
        )
        for pod in (1, 2):
            labels = selector | {"version": "v1"}
            self.cluster.pod(f"{name}-{pod}", ip=f"10.1.{number}.{pod}", labels=labels)
        eventually(lambda: len(self.cluster.ready_addresses(name)) == 2)
