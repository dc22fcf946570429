"""A Pod of this cluster that registers itself is not imported back."""

import pytest

from adapters.controllers.imports.discovery.own_pods import POD_PLACES, OwnPods
from adapters.core.informer import Informer
from tests.harness.support.accounts import rule
from tests.harness.support.waiting import eventually_equal
from tests.imports.bench import instance, service

POD_IP, NODE_IP = "10.1.2.3", "10.0.0.7"
PLAIN = {"status": {"podIPs": [{"ip": POD_IP}, {"ip": "fd00::3"}], "hostIP": NODE_IP}}
FINISHED = {"status": {"podIP": POD_IP, "phase": "Succeeded"}}
ON_HOST = {
    "spec": {"hostNetwork": True, "containers": [{"ports": [{"containerPort": 8080}]}]},
    "status": {"podIP": NODE_IP},
}
HOST_PORT = PLAIN | {"spec": {"containers": [{"ports": [{"containerPort": 80, "hostPort": 8080}]}]}}


@pytest.mark.parametrize(
    ("pod", "registered", "is_ours"),
    [
        (PLAIN, instance(POD_IP), True),
        (PLAIN, instance("fd00:0:0:0:0:0:0:3"), True),
        (PLAIN, instance("web-0.web.shop.svc.cluster.local", ip=POD_IP), True),
        (PLAIN, instance("web-0", ip=POD_IP), True),
        (PLAIN, instance("vm.example.test", ip=POD_IP), False),
        (PLAIN, instance("10.9.9.9", ip=POD_IP), False),
        (PLAIN, instance(NODE_IP), False),
        (FINISHED, instance(POD_IP), False),
        (ON_HOST, instance(NODE_IP), True),
        (ON_HOST, instance(NODE_IP, (5432, "tcp")), False),
        (HOST_PORT, instance(NODE_IP), True),
        (HOST_PORT, instance(NODE_IP, (80, "http")), False),
    ],
)
def test_which_instances_are_a_pods(pod, registered, is_ours):
    pods = Informer("Pod")
    pods.put(("shop", "web-0"), POD_PLACES.decode(pod))
    [marked] = OwnPods([pods]).mark([service("web", registered)])
    assert marked.instances == (registered._replace(is_own_pod=is_ours),)


def test_a_deleted_pods_record_stays_a_pods_until_it_goes():
    pods, listing = Informer("Pod"), [service("web", POD_IP)]
    pods.put(("shop", "web-0"), (POD_IP,))
    own = OwnPods([pods])
    marked = own.mark(listing)
    pods.put(("shop", "web-0"), None)
    assert own.mark(listing) == marked != listing
    own.mark([])
    assert own.mark(listing) == listing


def test_no_registry_brings_a_pod_back(cluster, imports, eureka, consul, registries, prefix):
    first, later = cluster.pod(app="no-service"), "10.9.1.9"
    for registry in registries:
        for address in (first.ip, later, "10.9.1.1"):
            registry.add(f"{prefix}-{registry.name}", address)
        registry.add(f"{prefix}-pods", first.ip)
    options = [word for registry in registries for word in registry.option()]
    imports.start(*options, "--import-include", f"{prefix}-*")

    def imported():
        return [imports.addresses(f"{prefix}-{registry.name}") for registry in registries]

    eventually_equal(imported, [{later, "10.9.1.1"}] * 3)
    cluster.remove(first)
    cluster.pod(app="no-service", ip=later)
    for registry in registries:
        registry.add(f"{prefix}-{registry.name}", "10.9.1.2")
    eventually_equal(imported, [{"10.9.1.1", "10.9.1.2"}] * 3)
    assert imports.main(f"{prefix}-pods") is None


def test_imports_go_on_without_the_right_to_read_pods(cluster, imports, eureka_fake):
    verbs = "get list watch create patch delete"
    account = cluster.account(rules=[rule(verbs, "serviceentries", "networking.istio.io")])
    eureka_fake.register("orders", "vm")
    daemon = imports.start("--from-eureka", eureka_fake.url, kubeconfig=account.kubeconfig)
    eventually_equal(lambda: imports.addresses("orders"), {"10.9.9.9"})
    assert "pods" in daemon.wait_for("source failed")["error"]
