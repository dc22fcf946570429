"""Routes on a real API server, with the daemon as a process. The tests play their controllers."""

import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace

import pytest

from tests.harness.servers.envoy import Envoy
from tests.harness.support.accounts import rule as right
from tests.harness.support.gateway_api import GROUP, install_crds
from tests.harness.support.ports import LOOPBACK, free_port
from tests.harness.support.waiting import eventually, eventually_equal
from tests.routes.manifests import (
    BALANCER,
    FROM_ALL,
    HOST,
    HTTP,
    HTTPS,
    answer,
    gateway,
    host_rule,
    ingress,
    route,
    rule,
)
from tests.services.test_faulty_across_a_restart import in_consul, in_eureka, in_servicecomb

GATEWAY_MODE = {"svcmirror/address-mode": "gateway"}


@pytest.fixture(scope="session")
def gateway_api(control_plane):
    install_crds(control_plane.api)


@pytest.fixture
def application():
    """Stands on loopback for the Pods, and answers with the host that it was asked for."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.end_headers()
            self.wfile.write(self.headers["Host"].encode())

    with HTTPServer((LOOPBACK, 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield SimpleNamespace(host=LOOPBACK, port=server.server_port)
        server.shutdown()


def accept(cluster, front):
    stored = cluster.apply(front)
    status = answer(stored, generation=stored["metadata"]["generation"])
    cluster.patch(front["kind"], f"{front['metadata']['name']}/status", {"status": status})


def reported(cluster, service, text):
    return eventually(
        lambda: [e for e in cluster.events(service) if text in e["reason"] + e["message"]]
    )


def test_a_registered_route_is_called_through_envoy_by_its_host_name(
    gateway_api, cluster, eureka, mirror, svcmirror, owner, application
):
    infra, number = cluster.another(), free_port()
    infra.apply(gateway(HTTP | FROM_ALL | {"port": number}))
    parent = {"namespace": infra.namespace}
    cluster.service("web", {"http": 80}, annotations=GATEWAY_MODE | {"svcmirror/name": owner})
    pod = cluster.pod(app="web")
    accept(cluster, route(parent=parent))
    mirror("--to-eureka", eureka.url)

    [record] = eventually(lambda: eureka.instances(owner))
    authority = f"{record['hostName']}:{record['port']['$']}"
    with Envoy.gateway(number, f"{HOST}:{number}", application, http2=False) as envoy:
        assert record["port"]["$"] == envoy.port  # DNS is all that is played here.
        reply = envoy.request("GET", "/", headers={"Host": authority})
        assert (reply.status_code, reply.text) == (200, authority)
        assert envoy.request("GET", "/").status_code == 404  # So the gateway's IP would not do.

    cluster.set_ready(pod, False)
    eventually_equal(lambda: eureka.instances(owner), [])
    cluster.set_ready(pod)
    eventually(lambda: eureka.instances(owner))
    accept(cluster, route(rule({"path": {"value": "/web"}}), parent=parent))
    eventually_equal(lambda: eureka.instances(owner), [])
    reported(cluster, "web", "give it a host name of its own")
    told = svcmirror.run("explain", f"{cluster.namespace}/web", "--kubeconfig", cluster.kubeconfig)
    assert "HTTPRoute front leads to it only for the path '/web'" in told.stdout


@pytest.mark.parametrize("registry", [in_eureka, in_consul, in_servicecomb])
def test_each_kind_of_address_outlasts_a_fault_across_a_restart(
    request, registry, gateway_api, cluster, mirror, owner
):
    says = {
        "ingress": {"svcmirror/address-mode": "ingress"},
        "gateway": GATEWAY_MODE,
        "stated": {"svcmirror/address": "stated.test:8443"},
        "external": {"svcmirror/enabled": "true"},
    }
    readers = {}
    for name, say in says.items():
        towards, readers[name] = registry(request, f"{owner}-{name}")
        external = {"type": "ExternalName", "externalName": "db.test", "selector": None}
        spec = external if name == "external" else {"selector": {"app": "web"}}
        cluster.service(
            name, {"api": 80}, annotations=say | {"svcmirror/name": f"{owner}-{name}"}, **spec
        )
    pod = cluster.pod(app="web")
    cluster.apply(ingress(host_rule(service="ingress"), tls=[{"hosts": [HOST]}]))
    cluster.patch("Ingress", "front/status", {"status": BALANCER})
    cluster.apply(gateway(HTTP | {"port": 9090}))
    accept(cluster, route(rule(service="gateway"), hosts=["grpc.test"], kind="GRPCRoute"))
    daemon = mirror(*towards)

    def stored():
        return {host: record for read in readers.values() for host, record in read().items()}

    eventually_equal(lambda: set(stored()), {HOST, "grpc.test", "stated.test", "db.test"})
    before = stored()
    assert [before[host][1] for host in ("grpc.test", "stated.test", "db.test")] == [9090, 8443, 80]
    daemon.kill()
    for name, say in says.items():
        cluster.annotate("Service", name, dict.fromkeys(say, "a typo"))
    mirror(*towards)
    for name in says:
        reported(cluster, name, "follows its stored records")
    assert stored() == before

    cluster.set_ready(pod, False)
    eventually_equal(lambda: set(stored()), {"db.test"})
    cluster.pod(app="web")
    eventually_equal(stored, before)


def test_a_route_that_moves_to_another_listener_keeps_its_record_until_it_is_accepted(
    gateway_api, cluster, eureka_fake, mirror
):
    cluster.service("web", {"http": 80}, annotations=GATEWAY_MODE)
    cluster.pod(app="web")
    cluster.apply(gateway(HTTP, HTTPS))
    accept(cluster, route(parent={"sectionName": "http"}))
    daemon = mirror("--to-eureka", eureka_fake.url)
    [before] = eventually(eureka_fake.instances)

    moved = route(parent={"sectionName": "https"})
    cluster.apply(moved)
    reported(cluster, "web", "RoutePending")
    daemon.kill()
    since = eureka_fake.counts()["writes"]
    mirror("--to-eureka", eureka_fake.url)
    eventually(lambda: len(eureka_fake.writes("renew", since=since)) > 3)
    assert [each["instanceId"] for each in eureka_fake.instances()] == [before["instanceId"]]

    accept(cluster, moved)
    secure = {"$": 443, "@enabled": "true"}
    eventually_equal(lambda: [each["securePort"] for each in eureka_fake.instances()], [secure])


def test_a_missing_right_is_named_and_holds_up_no_other_service(
    gateway_api, cluster, eureka_fake, mirror
):
    rights = [
        right("list watch", "services pods"),
        right("list watch", "endpointslices", "discovery.k8s.io"),
        right("list watch", "httproutes grpcroutes", GROUP),
        right("create patch", "events"),
    ]
    account = cluster.account(rules=rights)
    cluster.service("web", {"http": 80}, annotations=GATEWAY_MODE)
    cluster.service("plain", selector={"app": "web"})
    pod = cluster.pod(app="web")
    cluster.apply(gateway())
    accept(cluster, route())
    mirror("--to-eureka", eureka_fake.url, kubeconfig=account.kubeconfig)

    reported(cluster, "web", "grant that right in a ClusterRole")
    eventually_equal(eureka_fake.addresses, [pod.ip])
    cluster.grant(account, [right("list watch", "gateways", GROUP)], cluster_wide=True)
    eventually_equal(eureka_fake.addresses, [pod.ip, HOST])


def test_missing_definitions_harm_nothing_and_are_found_once_installed(
    own_cluster, eureka_fake, svcmirror
):
    cluster = own_cluster
    cluster.service("web", {"http": 80})
    cluster.service("plain", selector={"app": "web"}, annotations={"svcmirror/address-mode": "pod"})
    pod = cluster.pod(app="web")
    scope = ["--kubeconfig", cluster.kubeconfig, "--namespace", cluster.namespace]
    svcmirror.start(*scope, "--to-eureka", eureka_fake.url, "--address-mode", "gateway")

    eventually_equal(eureka_fake.addresses, [pod.ip])
    reported(cluster, "web", "NoGatewayApi")
    install_crds(cluster.api, ["Gateway", "HTTPRoute"])  # As before version 1.1: no GRPCRoute.
    cluster.apply(gateway())
    accept(cluster, route())
    eventually_equal(eureka_fake.addresses, [pod.ip, HOST])
