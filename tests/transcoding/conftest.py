import functools

import pytest

from tests.harness.servers.grpc_server import GrpcServer
from tests.harness.servers.kubernetes import WORKLOAD_CONTROLLERS, ControlPlane
from tests.harness.support.cluster import Cluster
from tests.harness.support.istio import install_crds
from tests.transcoding.workloads import Workload


@pytest.fixture
def grpc_server():
    """Starts a GrpcServer, and stops it after the test."""
    servers = []

    def start(*args, **options):
        servers.append(GrpcServer(*args, **options))
        return servers[-1]

    yield start
    for server in servers:
        server.stop()


@pytest.fixture(scope="package")
def workload_plane(real_server):
    """It runs Deployments. Its cluster IPs are on loopback, since the daemon dials them."""
    with ControlPlane(WORKLOAD_CONTROLLERS, service_cidr="127.77.0.0/16") as plane:
        install_crds(plane.api)
        yield plane


@pytest.fixture
def cluster(workload_plane):
    with Cluster(workload_plane) as cluster:
        yield cluster
        for kind in ("Deployment", "ReplicaSet"):  # Before their Pods, which they would replace.
            cluster.api.delete(kind, None, cluster.namespace)


@pytest.fixture
def workload(cluster, grpc_server):
    return functools.partial(Workload, cluster, grpc_server)


@pytest.fixture
def route():
    """After one slow request, `auto` would spend its whole deadline on a Service to nowhere."""
    return "direct"


@pytest.fixture
def transcode(mirror, route):
    """Starts the daemon. No reflection meets its deadline unless the test shortens it."""

    def start(*args, env=None, **options):
        patient = {"SVCMIRROR_GRPC_TIMEOUT": "5m", "SVCMIRROR_GRPC_RETRY_INTERVAL": "500ms"}
        settings = patient | {"SVCMIRROR_GRPC_ROUTE": route} | (env or {})
        return mirror("--transcode-grpc", *args, env=settings, **options)

    return start


@pytest.fixture
def command(cluster, owner, svcmirror):
    """Runs a subcommand with the daemon's scope."""

    def run(name, *args, kubeconfig=cluster.kubeconfig, **options):
        scope = ["--kubeconfig", kubeconfig, "--namespace", cluster.namespace]
        flow = ["--transcode-grpc", "--grpc-timeout", "5m"]
        return svcmirror.run(name, *args, *scope, "--owner", owner, *flow, **options)

    return run
