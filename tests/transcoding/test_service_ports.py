"""A filter works only behind a Service port that Istio takes for HTTP/2."""

import json

import pytest

from adapters.controllers.transcoding.objects import Revision
from adapters.controllers.transcoding.services import SERVICES, deciding_port, problem_with
from adapters.core.model import ObjectRef
from tests.harness.servers.envoy import Envoy
from tests.harness.support.accounts import rule
from tests.harness.support.waiting import eventually, eventually_equal
from tests.transcoding.test_authorization import printed_filter

CART = Revision(
    ObjectRef("Deployment", "shop", "cart"),
    *("uid", "cart-1", "uid-1", 1, {"app": "cart", "tier": "api"}, {}),
    named_ports={"rpc": 9090},
)
RELEASES_RIGHTS = [
    rule("list watch", "deployments replicasets", "apps"),
    rule("list", "pods"),
    rule("get list watch create patch delete", "envoyfilters", "networking.istio.io"),
    rule("create patch", "events"),
]


def service(*ports, name="cart", created="2024", selector=(("app", "cart"),), labels=None):
    metadata = {"namespace": "shop", "name": name, "creationTimestamp": created, "labels": labels}
    spec = {"selector": dict(selector), "ports": [{"port": 9090} | port for port in ports]}
    return SERVICES.decode({"metadata": metadata, "spec": spec})


def reason(*services):
    problem = problem_with(deciding_port(filter(None, services), CART, 9090), 9090)
    return problem and problem.reason


@pytest.mark.parametrize(
    ("port", "expected"),
    [
        ({"name": "grpc"}, None),
        ({"name": "grpc-api"}, None),
        ({"name": "grpc-web"}, None),
        ({"name": "http2"}, None),
        ({"name": "http", "appProtocol": "GRPC"}, None),
        ({"appProtocol": "kubernetes.io/h2c"}, None),
        ({"name": "grpc", "port": 80, "targetPort": 9090}, None),
        ({"name": "grpc", "port": 80, "targetPort": "rpc"}, None),
        ({}, "PortNotHttp2"),
        ({"name": "http"}, "PortNotHttp2"),
        ({"name": "tcp-grpc"}, "PortNotHttp2"),
        ({"name": "grpcapi"}, "PortNotHttp2"),
        ({"name": "grpc", "appProtocol": "http"}, "PortNotHttp2"),
        ({"name": "grpc", "targetPort": 8080}, "NoService"),
        ({"name": "grpc", "targetPort": "web"}, "NoService"),
        ({"name": "grpc", "protocol": "UDP"}, "NoService"),
    ],
)
def test_port_is_read_as_istio_reads_it(port, expected):
    assert reason(service(port)) == expected


@pytest.mark.parametrize(
    "options",
    [
        {"selector": {}},
        {"selector": {"app": "cart", "track": "canary"}},
        {"labels": {"svcmirror/temporary": "true"}},
    ],
    ids=["no selector", "other Pods", "our temporary one"],
)
def test_service_that_does_not_count(options):
    assert reason(service({"name": "grpc"}, **options)) == "NoService"


def test_oldest_service_decides_and_then_the_first_by_name():
    good = service({"name": "grpc"})
    assert reason(good, service({"name": "http"}, name="z", created="2023")) == "PortNotHttp2"
    assert reason(good, service({"name": "http"}, name="a")) == "PortNotHttp2"
    assert reason(good, service({"name": "http"}, name="a", created="2025")) is None


@pytest.mark.server
def test_json_call_fails_without_http2_to_the_server(grpc_server):
    server = grpc_server()
    with Envoy.sidecar(printed_filter(server), server.host, http2=False) as envoy:
        assert envoy.request("POST", "/shop.Cart/Hello", json={}).status_code in (502, 503)


def test_missing_service_and_wrong_port_are_reported_and_the_filter_is_kept(
    cluster, workload, transcode, command
):
    cart = workload("cart")
    server = cart.start()
    transcode()
    cart.warning("NoService", f"targetPort {cart.port}")
    written = eventually(cart.filter)

    cart.expose("http")
    cart.warning("PortNotHttp2", "port 80 of Service cart")
    assert (cart.filter(), server.reflections) == (written, 1)
    assert "is named 'http'" in command("explain", f"{cluster.namespace}/cart").stdout
    plan = command("plan", "--strict", "-o", "json")
    (flow,) = json.loads(plan.stdout)["flows"]
    assert (plan.returncode, [each["reason"] for each in flow["problems"]]) == (1, ["PortNotHttp2"])

    cart.expose("http", appProtocol="grpc")
    assert command("plan", "--strict").returncode == 0


@pytest.mark.parametrize("verbs", ["create", "list create delete"], ids=["no list", "no watch"])
def test_role_that_cannot_watch_services_costs_only_the_check(
    cluster, workload, transcode, command, verbs
):
    cart = workload("cart")
    cart.expose()
    cart.start()
    account = cluster.account(rules=[*RELEASES_RIGHTS, rule(verbs, "services")])
    daemon = transcode(kubeconfig=account.kubeconfig)

    eventually(cart.filter)
    eventually(lambda: daemon.events("source failed"))
    cart.annotate({"http-path-prefix": "/api"})
    eventually_equal(lambda: cart.paths()["Hello"], "/api/shop.Cart/Hello")
    assert daemon.metric("svcmirror_source_up", flow="transcoding", source="Service") == 1
    assert command("plan", "--strict", kubeconfig=account.kubeconfig).returncode == 0
    if "list" not in verbs:
        said = command("explain", f"{cluster.namespace}/cart", kubeconfig=account.kubeconfig)
        assert "grant list and watch on services" in said.stdout
    assert not [each for each in cluster.list("Event") if each["reason"] == "NoService"]

    cluster.grant(account, [rule("list watch", "services")])
    cart.expose("http")
    cart.warning("PortNotHttp2")
