"""A Pod of this cluster that registers itself is not imported back."""

import pytest

from adapters.controllers.imports.discovery.own_pods import LOCATED_PODS, OwnPods
from adapters.core.informer import Informer
from adapters.kube.cluster_watches import ClusterWatches
from adapters.kube.objects import PODS
from tests.harness.support.accounts import rule
from tests.harness.support.waiting import eventually, eventually_equal
from tests.imports.bench import instance, service

POD_IP, NODE_IP = "10.1.2.3", "10.0.0.7"
PLAIN = {"status": {"podIPs": [{"ip": POD_IP}, {"ip": "fd00::3"}], "hostIP": NODE_IP}}
FINISHED = {"status": {"podIP": POD_IP, "phase": "Succeeded"}}
ON_HOST = {
    "spec": {"hostNetwork": True, "containers": [{"ports": [{"containerPort": 8080}]}]},
    "status": {"podIP": NODE_IP},
}
HOST_PORT = PLAIN | {"spec": {"containers": [{"ports": [{"containerPort": 80, "hostPort": 8080}]}]}}


def located(pod):
    return LOCATED_PODS.decode({"metadata": {}} | pod)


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
    pods.put(("shop", "web-0"), located(pod))
    [marked] = OwnPods([pods]).mark([service("web", registered)])
    assert marked.instances == (registered._replace(is_own_pod=is_ours),)


def test_a_deleted_pods_record_stays_a_pods_until_it_goes():
    pods, listing = Informer("Pod"), [service("web", POD_IP)]
    pods.put(("shop", "web-0"), located(PLAIN))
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


@pytest.mark.parametrize("may_list_pods", [False, True])
def test_plan_and_explain_say_when_pods_are_not_left_out(
    cluster, istio, svcmirror, owner, eureka_fake, may_list_pods
):
    rules = [rule("get list watch", "serviceentries", "networking.istio.io")]
    account = cluster.account(rules=rules + [rule("list watch", "pods")] * may_list_pods)
    eureka_fake.register("orders", "vm")
    options = ["--kubeconfig", account.kubeconfig, "--owner", owner]
    options += ["--namespace", cluster.namespace, "--import-namespace", cluster.namespace]
    options += ["--from-eureka", eureka_fake.url]

    plan = svcmirror.run("plan", *options)
    explanation = svcmirror.run("explain", f"{cluster.namespace}/orders", *options)

    warning = "Pods that register themselves are imported too"
    assert (plan.returncode, "1 to add" in plan.stdout) == (0, True)
    assert [warning in plan.stderr, warning in explanation.stdout] == [not may_list_pods] * 2


@pytest.mark.parametrize("namespaces", [(), ("shop", "bank")])
@pytest.mark.parametrize("order", [1, -1], ids=["exports first", "imports first"])
def test_exports_and_imports_ask_for_the_same_informers(order, namespaces):
    watches = ClusterWatches(client=None, watch_timeout=10)
    first, second = (watches.informers(each, namespaces) for each in [PODS, LOCATED_PODS][::order])
    assert first == second


def test_the_shared_watch_serves_both(cluster, imports, eureka_fake, in_servicecomb):
    cluster.service("web", ports={"http": 8080})
    pod = cluster.pod(app="web")
    name = cluster.namespace
    for address in (pod.ip, "10.9.1.1"):
        in_servicecomb.add(name, address)
    imports.start(
        *in_servicecomb.option(), "--import-include", name, "--to-eureka", eureka_fake.url
    )

    eventually_equal(lambda: imports.addresses(name), {"10.9.1.1"})
    eventually(lambda: "web" in [each["metadata"].get("app") for each in eureka_fake.instances()])
