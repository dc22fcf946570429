"""The daemon, on the slices that the real controller-manager writes."""

import pytest

from tests.harness.support.accounts import rule
from tests.harness.support.cluster import pod_address
from tests.harness.support.waiting import eventually, eventually_equal


@pytest.fixture
def registry(eureka_fake):
    return eureka_fake


@pytest.fixture
def start(mirror, registry):
    return lambda *options, **more: mirror("--to-eureka", registry.url, *options, **more)


def dialled(registry, app):
    return sorted((each["hostName"], each["port"]["$"]) for each in registry.instances(app))


def versions(registry, app):
    return [each["metadata"].get("version") for each in registry.instances(app)]


def test_each_kind_of_service_is_dialled_where_it_serves(cluster, registry, start):
    ports = {"metrics": 9090, "http": (80, 3000)}
    cluster.service("idle")
    cluster.service("pods", ports, selector={"app": "web"})
    virtual = cluster.service(
        "virtual",
        ports,
        selector={"app": "web"},
        annotations={"svcmirror/address-mode": "cluster-ip"},
    )
    nodes = cluster.service(
        "nodes",
        ports,
        selector={"app": "web"},
        type="NodePort",
        annotations={"svcmirror/address-mode": "node-port"},
    )
    cluster.service("named", {"http": (80, "web")}, selector={"app": "web"})
    both = {"clusterIP": "None", "ipFamilyPolicy": "RequireDualStack"}
    cluster.service("database", selector=None, **both)
    cluster.slice("database", ["fd00::5"])
    cluster.service("legacy", selector=None)
    subset = {"addresses": [{"ip": "10.7.0.1"}], "ports": [{"name": "http", "port": 8081}]}
    cluster.apply(
        {
            "apiVersion": "v1",
            "kind": "Endpoints",
            "metadata": {"name": "legacy"},
            "subsets": [subset],
        }
    )
    node = cluster.node(zone="eu-1a")
    declared = [{"ports": [{"name": "web", "containerPort": 4000}]}]
    pod = cluster.pod(app="web", node=node, ip=[pod_address(), "fd00::1"], containers=declared)
    daemon = start()

    expected = {
        "pods": [(pod.ip, 3000)],
        "virtual": [(virtual["spec"]["clusterIP"], 80)],
        "nodes": [("127.0.0.1", nodes["spec"]["ports"][1]["nodePort"])],
        "named": [(pod.ip, 4000)],
        "legacy": [("10.7.0.1", 8081)],
        "idle": [],
    }
    eventually_equal(lambda: {app: dialled(registry, app) for app in expected}, expected)
    eventually_equal(lambda: registry.addresses("database"), ["fd00::5"])
    metadata = {"app": "web", "zone": "eu-1a", "istio.protocol": "http", "port-metrics": "9090"}
    eventually(lambda: metadata.items() <= registry.instances("pods")[0]["metadata"].items())
    assert not daemon.events(level="error")

    cluster.set_ready(pod, False)
    eventually(lambda: not any(registry.instances(app) for app in ("pods", "virtual", "nodes")))


def test_publishing_unready_addresses_keeps_no_unready_or_terminating_pod(cluster, registry, start):
    cluster.service("web", publishNotReadyAddresses=True)
    staying, failing, leaving = cluster.pods("web", 3)
    start()
    eventually(lambda: len(registry.addresses("web")) == 3)
    cluster.set_ready(failing, False)
    cluster.terminate(leaving)
    eventually_equal(lambda: registry.addresses("web"), [staying.ip])


def test_a_reused_address_is_registered_throughout(cluster, registry, start):
    cluster.service("web")
    old = cluster.pod(app="web", labels={"version": "v1"})
    start()
    eventually_equal(lambda: versions(registry, "web"), ["v1"])
    cluster.pod("web-successor", app="web", ip=old.ip, labels={"version": "v2"})
    sentinel = cluster.pod(app="web", labels={"version": "v2"})
    eventually(lambda: sentinel.ip in registry.addresses("web"))

    cluster.terminate(old)
    eventually_equal(lambda: versions(registry, "web"), ["v2", "v2"])
    cluster.remove(old)
    cluster.pod(app="web", labels={"version": "v2"})
    eventually_equal(lambda: versions(registry, "web"), ["v2"] * 3)
    assert not registry.writes("deregister")


def test_changing_the_target_port_moves_every_record(cluster, registry, start):
    cluster.service("web", {"http": (80, 3000)})
    addresses = sorted(pod.ip for pod in cluster.pods("web", 3))
    start()
    eventually_equal(lambda: dialled(registry, "web"), [(each, 3000) for each in addresses])
    cluster.service("web", {"http": (80, 4000)})
    eventually_equal(lambda: dialled(registry, "web"), [(each, 4000) for each in addresses])


def test_a_deleted_pod_goes_though_a_slice_without_a_selector_still_lists_it(
    cluster, registry, start
):
    cluster.service("web", selector=None)
    pod = cluster.pod(app="web", labels={"version": "v1"})
    target = {"kind": "Pod", "name": pod.name, "uid": pod.uid}
    cluster.slice("web", [{"addresses": [pod.ip], "targetRef": target}])
    start()
    eventually_equal(lambda: versions(registry, "web"), ["v1"])
    cluster.remove(pod)
    eventually_equal(lambda: registry.addresses("web"), [])


def test_deleting_one_of_two_namesakes_leaves_the_others_records(cluster, registry, start):
    other = cluster.another()
    for each, guest in ((cluster, other), (other, cluster)):
        each.service("web", annotations={"svcmirror/allow-namespaces": guest.namespace})
    staying, _ = cluster.pod(app="web"), other.pod(app="web")
    start("--namespace", other.namespace)
    eventually(lambda: len(registry.addresses("web")) == 2)
    other.delete("Service", "web")
    eventually_equal(lambda: registry.addresses("web"), [staying.ip])


def test_a_typo_is_reported_and_neither_a_rollout_nor_a_restart_loses_the_service(
    cluster, registry, start
):
    cluster.service("web", annotations={"svcmirror/name": "front", "svcmirror/port": "http"})
    cluster.pods("web", 2)
    daemon = start()
    eventually(lambda: len(registry.addresses("front")) == 2)

    cluster.annotate("Service", "web", {"svcmirror/port": "htpp"})
    eventually(lambda: any("htpp" in event["message"] for event in cluster.list("Event")))
    staying, failing = cluster.roll("web")
    eventually_equal(lambda: set(registry.addresses("front")), {staying.ip, failing.ip})

    daemon.kill()
    cluster.set_ready(failing, False)
    start()
    eventually_equal(lambda: registry.addresses("front"), [staying.ip])


def test_with_a_role_only_the_service_that_needs_nodes_waits_for_them(cluster, registry, start):
    slices = rule("list watch", "endpointslices", "discovery.k8s.io")
    account = cluster.account(rules=[rule("list watch", "services pods"), slices])
    cluster.service("web")
    on_nodes = {"svcmirror/address-mode": "node-port"}
    cluster.service("nodes", selector={"app": "web"}, type="NodePort", annotations=on_nodes)
    pod = cluster.pod(app="web")
    daemon = start(kubeconfig=account.kubeconfig)
    eventually_equal(lambda: registry.addresses("web"), [pod.ip])
    daemon.wait_for("object has a problem", reason="NodesUnreadable")
    cluster.grant(account, [rule("list watch", "nodes")], cluster_wide=True)
    eventually_equal(lambda: registry.addresses("nodes"), ["127.0.0.1"])


def test_pods_stay_registered_until_the_load_balancer_that_replaces_them_exists(
    cluster, registry, start
):
    cluster.service("web", type="LoadBalancer")
    staying, failing = cluster.pods("web", 2)
    daemon = start()
    eventually(lambda: len(registry.addresses("web")) == 2)
    cluster.annotate("Service", "web", {"svcmirror/address-mode": "load-balancer"})
    daemon.wait_for("object has a problem", reason="AddressPending")
    cluster.set_ready(failing, False)
    eventually_equal(lambda: registry.addresses("web"), [staying.ip])

    balancer = {"loadBalancer": {"ingress": [{"ip": "10.200.0.1"}]}}
    cluster.patch("Service", "web/status", {"status": balancer})
    eventually_equal(lambda: registry.addresses("web"), ["10.200.0.1"])
    order = [(write.verb, write.id.split("-")[1]) for write in registry.writes()]
    assert order.index(("register", "10.200.0.1")) < order.index(("deregister", staying.ip))
