"""Real Spring Cloud clients and real Spring Boot Admin use the records.

They dial what is registered, so the Service is mirrored at node ports of Nodes on loopback.
"""

import contextlib
import json
import threading
from collections import Counter
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from scripts.programs.soak.registries import DEREGISTER, REGISTER, InConsul
from scripts.programs.soak.wire import Tap
from tests.harness.servers.eureka import BootAdmin
from tests.harness.support.ports import LOOPBACK, NODE_PORTS, free_port
from tests.harness.support.waiting import eventually_equal


class Actuator(BaseHTTPRequestHandler):
    """Answers for its health under the context path `/ops`, and nowhere else."""

    def do_GET(self):
        body = json.dumps({"status": "UP"}).encode() if self.path == "/ops/health" else b""
        self.send_response(200 if body else 404)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@contextlib.contextmanager
def actuator():
    with ThreadingHTTPServer((LOOPBACK, free_port(NODE_PORTS)), Actuator) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield server.server_port
        finally:
            server.shutdown()


def on_node_ports(cluster, service, name, weight, management):
    """Returns the node ports for HTTP and for gRPC."""
    http, grpc = free_port(NODE_PORTS), free_port(NODE_PORTS)
    ports = {
        "actuator": {"port": 8081, "nodePort": management},
        "web": {"port": 8080, "nodePort": http},
        "grpc": {"port": 9090, "nodePort": grpc},
    }
    say = {"name": name, "weight": weight, "tags": "v1", "meta.management.context-path": "/ops"}
    annotations = {f"svcmirror/{key}": value for key, value in say.items()}
    cluster.service(service, ports, annotations=annotations, type="NodePort")
    cluster.pod(app=service)
    return http, grpc


@pytest.mark.server
@pytest.mark.parametrize("kind", ["consul", "eureka"])
def test_boot_admin_finds_the_actuator_and_callers_follow_the_weights(
    request, kind, cluster, mirror, owner
):
    registry, name = request.getfixturevalue(kind), owner.replace("owner", "shop")
    with actuator() as first, actuator() as second:
        stable, stable_grpc = on_node_ports(cluster, "stable", name, "9", first)
        canary, canary_grpc = on_node_ports(cluster, "canary", name, "1", second)
        options = ["--address-mode", "node-port", "--metadata-exclude", "app"]
        mirror(f"--to-{kind}", registry.url, *options, "--on-exit", "deregister")
        eventually_equal(lambda: len(registry.addresses(name)), 2)
        with BootAdmin(registry, name) as admin:

            def statuses():
                return {
                    each["registration"]["managementUrl"]: each["statusInfo"]["status"]
                    for each in admin.instances()
                }

            eventually_equal(
                statuses, {f"http://{LOOPBACK}:{n}/ops": "UP" for n in (first, second)}
            )
            metadata = [each["registration"]["metadata"] for each in admin.instances()]
            assert {int(each["gRPC_port"]) for each in metadata} == {stable_grpc, canary_grpc}
            assert not any("app" in each for each in metadata)
            picks = Counter(admin.choose() for _ in range(20))
            assert picks == {f"http://{LOOPBACK}:{stable}": 18, f"http://{LOOPBACK}:{canary}": 2}


def test_a_new_choice_of_port_is_registered_before_the_old_one_goes(cluster, consul, mirror, owner):
    """The annotation makes the records that an earlier release made without it."""
    name, ports = owner.replace("owner", "shop"), {"actuator": 8081, "web": 8080}
    cluster.service(name, ports, annotations={"svcmirror/port": "actuator"})
    pod = cluster.pod(app=name)
    earlier = mirror("--to-consul", consul.url)
    eventually_equal(lambda: consul.addresses(name), {(pod.ip, 8081)})
    earlier.stop()
    cluster.annotate("Service", name, {"svcmirror/port": None})

    writes = []
    with Tap(consul.port, lambda *call: writes.extend(InConsul.writes(*call))) as tap:
        mirror("--to-consul", tap.url)
        eventually_equal(lambda: consul.addresses(name), {(pod.ip, 8080)})
    assert [(verb, id_.split("-")[-2]) for verb, id_ in writes] == [
        (REGISTER, "8080"),
        (DEREGISTER, "8081"),
    ]
