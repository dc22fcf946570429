"""The daemon, between a real API server and a real Eureka."""

import signal

import pytest

from adapters.core.model import SOURCE_KEY
from tests.eureka.watching import ips, renewed, stored
from tests.harness.servers.eureka import SpringClient
from tests.harness.support.ports import NODE_PORTS, free_port
from tests.harness.support.waiting import eventually, eventually_equal
from tests.http.scripted import ScriptedServer, answer


def test_a_record_is_registered_renewed_changed_in_place_and_withdrawn(
    cluster, eureka, proxy, to_eureka, app
):
    cluster.service(app, {"metrics": 9090, "http": (80, 3000)})
    pod, other = cluster.pods(app, 2, labels={"version": "1"})
    wire = proxy(eureka.port)
    to_eureka(wire.url)  # The base path is found.

    record = stored(eureka, app, pod, version="1")
    assert record["instanceId"].startswith(f"{app}-{pod.ip}-3000-")
    assert (record["hostName"], record["port"]["$"]) == (pod.ip, 3000)
    assert record["metadata"][SOURCE_KEY] == f"Service/{cluster.namespace}/{app}"
    eventually_equal(lambda: eureka.addresses(app), ips(pod, other))
    renewed(eureka, record)

    cluster.label("Pod", pod.name, {"version": "2"})
    assert stored(eureka, app, pod, version="2")["instanceId"] == record["instanceId"]
    assert not [request for request in wire.requests if request.startswith("DELETE")]

    cluster.set_ready(pod, False)
    eventually_equal(lambda: eureka.addresses(app), ips(other))
    cluster.delete("Service", app)
    eventually_equal(lambda: eureka.addresses(app), [])


def test_a_spring_client_finds_a_service_and_calls_it(cluster, eureka, to_eureka, app):
    port = free_port(NODE_PORTS)
    cluster.service(app, {"http": {"port": 80, "nodePort": port}}, type="NodePort")
    pod = cluster.pod(app=app)
    cluster.annotate("Service", app, {"svcmirror/meta.team": "shop"})
    to_eureka(eureka.url, "--address-mode", "node-port")

    with ScriptedServer(answer(200, b"a full cart"), port=port), SpringClient(eureka.url) as caller:
        [found] = eventually(lambda: caller.find(app))
        assert (found["uri"], found["metadata"]["team"]) == (f"http://127.0.0.1:{port}", "shop")
        eventually_equal(lambda: caller.call(app), "a full cart")

        cluster.set_ready(pod, False)
        eventually_equal(lambda: caller.find(app), [])


def test_eurekamirrors_command_line_gives_its_records_and_takes_over_those_it_left(
    cluster, eureka, svcmirror, proxy, app
):
    cluster.service(app, {"http-web": (80, 3000), "admin": 9000})
    pod = cluster.pod(app=app, labels={"version": "1"})
    eureka.register(app, f"{app}-{pod.ip}-3000", pod.ip, lastDirtyTimestamp="7258118400000")
    eventually(lambda: eureka.instances(app))
    wire = proxy(eureka.port)
    svcmirror.start(
        *("-url", wire.url, f"-kubeconfig={cluster.kubeconfig}"),
        env={"POD_NAMESPACE": cluster.namespace},
    )

    def shapes():
        return {
            record["instanceId"]: (
                record["hostName"],
                record["ipAddr"],
                record.get("vipAddress"),
                record["metadata"]["istio.protocol"],
                record["metadata"]["version"],
            )
            for record in eureka.instances(app)
        }

    host = f"{app}.{cluster.namespace}.svc.cluster.local"
    expected = {
        f"{app}-{pod.ip}-3000": (host, pod.ip, None, "http", "1"),
        f"{app}-{pod.ip}-9000": (host, pod.ip, None, "tcp", "1"),
    }
    eventually_equal(shapes, expected)
    assert all(" /eureka/v2/apps" in request for request in wire.requests)
    cluster.terminate(pod)
    eventually_equal(shapes, {})


def test_a_label_changes_after_a_record_stamped_later(cluster, eureka, to_eureka, app):
    cluster.service(app)
    pod = cluster.pod(app=app, labels={"version": "1"})
    to_eureka(eureka.url, "--resync-interval", "1h")
    eureka.store(stored(eureka, app, pod, version="1") | {"lastDirtyTimestamp": "7258118400000"})
    cluster.label("Pod", pod.name, {"version": "2"})
    stored(eureka, app, pod, version="2")


def test_drift_is_repaired_but_an_operators_override_stands(cluster, eureka, to_eureka, app):
    cluster.service(app)
    pods = cluster.pods(app, 3, labels={"version": "1"})
    first = to_eureka(eureka.url)
    drained, edited, evicted = (stored(eureka, app, pod, version="1") for pod in pods)
    first.kill()
    eureka.set_status(app, drained["instanceId"], "OUT_OF_SERVICE")
    eventually(lambda: stored(eureka, app, pods[0])["status"] == "OUT_OF_SERVICE")
    to_eureka(eureka.url, "--eureka-cache-lag", "200ms", "--resync-interval", "300ms")

    for _ in range(2):
        eureka.set_metadata(app, edited["instanceId"], version="0", stray="yes")
        eventually(lambda: "stray" not in eureka.instance(app, edited["instanceId"])["metadata"])
    eureka.evict(app, evicted["instanceId"])
    eventually(lambda: eureka.instance(app, evicted["instanceId"]))
    eureka.store(evicted | {"instanceId": "left-behind", "ipAddr": "10.9.9.9"})
    eventually(lambda: not eureka.instance(app, "left-behind"))

    after = renewed(eureka, drained)
    assert after["status"] == "OUT_OF_SERVICE"
    assert after["lastDirtyTimestamp"] == drained["lastDirtyTimestamp"]


@pytest.mark.parametrize(
    ("options", "stop", "kept"),
    [
        ([], signal.SIGINT, True),
        ([], signal.SIGTERM, True),
        (["--leader-elect"], signal.SIGTERM, True),
        (["--leader-elect", "--on-exit", "deregister"], signal.SIGTERM, False),
    ],
    ids=["a run by hand", "a restart by systemd", "a replica", "deregister"],
)
def test_what_a_clean_stop_leaves(cluster, eureka, to_eureka, app, options, stop, kept):
    cluster.service(app)
    pod = cluster.pod(app=app)
    daemon = to_eureka(eureka.url, *options)
    record = renewed(eureka, stored(eureka, app, pod))
    daemon.signal(stop)
    assert daemon.wait() == 0
    assert bool(eureka.instance(app, record["instanceId"])) == kept


def test_leaving_eurekamirrors_shape_leaves_no_gap(cluster, eureka_fake, to_eureka, app):
    cluster.service(app)
    pod = cluster.pod(app=app)
    daemon = to_eureka(eureka_fake.url, "--eureka-shape", "eurekamirror")
    old = stored(eureka_fake, app, pod)["instanceId"]
    daemon.kill()

    to_eureka(eureka_fake.url)
    eventually_equal(lambda: [found["hostName"] for found in eureka_fake.instances()], [pod.ip])
    changes = [(w.verb, w.id == old) for w in eureka_fake.writes() if w.verb != "renew"]
    assert changes == [("register", True), ("register", False), ("deregister", True)]


def test_text_that_eureka_cannot_hold_harms_only_its_service(cluster, eureka_fake, to_eureka):
    cluster.service("cart", annotations={"svcmirror/meta.note": "good"})
    cluster.service("till", annotations={"svcmirror/meta.note": "bell\a"})
    cluster.pod(app="cart")
    till = cluster.pod(app="till")
    daemon = to_eureka(eureka_fake.url)
    eventually(lambda: eureka_fake.instances("cart"))

    cluster.annotate("Service", "cart", {"svcmirror/meta.note": "bell\a"})
    path = f"eureka/{cluster.namespace}/cart"
    problem = daemon.wait_for("object has a problem", path=path, reason="RecordRejected")
    assert "control character" in problem["cause"]
    [new] = cluster.roll("cart")
    eventually_equal(eureka_fake.addresses, ips(new, till))
    assert stored(eureka_fake, "cart", new)["metadata"]["note"] == "good"
    assert "note" not in stored(eureka_fake, "till", till)["metadata"]
