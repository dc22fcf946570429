"""The steps of docs/migration.md, under a Spring Cloud caller that never retries.

They dial Pod addresses, so pytest does not collect this file: test_move.py runs it in a network
namespace. Anywhere else the first VM cannot bind its address, and nothing is dialled.
"""

import contextlib
import re

import pytest

from tests.harness.servers.base import direct_session
from tests.harness.servers.eureka import Eureka, SpringClient
from tests.harness.servers.kubernetes import WORKLOAD_CONTROLLERS, ControlPlane
from tests.harness.support.cluster import GATE, Cluster
from tests.harness.support.waiting import TIMEOUT, eventually, eventually_equal
from tests.migration.application import DRAIN, PORT
from tests.migration.caller import Caller
from tests.migration.machines import Machines
from tests.migration.node import Node

NAME, VMS, PODS = "ledger", 9, 4


def test_a_service_moves_from_vms_into_the_cluster_and_no_call_fails(move):
    move.start_svcmirror()
    move.expect_imported(set())
    cluster_ip = move.cluster_ip()

    move.deploy()
    move.expect(pods=0, percent=0)

    move.shift("10%")
    first = move.expect(pods=1, percent=10)

    move.shift("25%")
    assert first < move.expect(pods=3, percent=25)

    move.roll_out("v2")
    move.expect(pods=3, percent=25)

    move.shift("0%")
    move.expect(pods=0, percent=0)

    move.shift("100%")
    old = move.expect(pods=PODS, percent=30.8)

    move.machines.retire(move.machines.addresses[1:])
    move.expect(pods=PODS, percent=80)

    # Without the gate, this rollout would end with only dead Pods in Eureka.
    assert move.daemon.stop() == 0
    move.release("v3")
    eventually(move.pods_at_the_gate)
    move.expect_calls(pods=PODS, percent=80)
    assert move.shop.ready_addresses(NAME) == old
    move.start_svcmirror()
    eventually(lambda: old.isdisjoint(move.node.addresses()), what="the old Pods to stop")
    new = move.expect(pods=PODS, percent=80)
    assert [move.shop.condition(pod)["reason"] for pod in move.node.running] == PODS * [
        "Registered"
    ]

    move.machines.retire(move.machines.addresses)
    assert move.expect(pods=PODS, percent=100) == new

    move.shift(None)
    eventually(lambda: not any("svcmirror-traffic" in i["metadata"] for i in move.records()))
    assert move.expect_calls(pods=PODS, percent=100) == new
    move.expect_imported(new)
    assert move.cluster_ip() == cluster_ip
    assert move.caller.failures == []
    print(f"{len(move.caller.answers)} calls, and none failed")

    # The caller does notice a dead instance, so the empty list above means something.
    next(iter(move.node.running.values())).stop()
    assert "I/O error on GET" in eventually(lambda: move.caller.failures)[0]


@pytest.fixture
def move(svcmirror):
    with contextlib.ExitStack() as running:
        yield Move(svcmirror, running)


class Move:
    """The servers, the service's VMs and Pods, and what an operator does to them and checks."""

    def __init__(self, svcmirror, running: contextlib.ExitStack) -> None:
        self.svcmirror, self.eureka = svcmirror, Eureka()
        client = SpringClient(self.eureka.url)
        client.properties["spring.cloud.loadbalancer.cache.enabled"] = "true"
        client.properties["spring.cloud.loadbalancer.cache.ttl"] = "1s"
        for server in (self.eureka, client):
            running.callback(server.launch().close)
        self.shop = Cluster(running.enter_context(ControlPlane(WORKLOAD_CONTROLLERS)), "shop")
        self.legacy = self.shop.another("legacy")
        self.node = running.enter_context(Node(self.shop))
        self.machines = Machines(self.eureka.start(), NAME, VMS)
        client.start()
        eventually_equal(lambda: len(client.find(NAME)), VMS)
        self.caller = running.enter_context(Caller(client, NAME))
        self._options = [
            *("--kubeconfig", self.shop.kubeconfig, "--namespace", "shop"),
            *("--to-eureka", self.eureka.url, "--eureka-cache-lag", "1s"),
            *("--from-eureka", self.eureka.url, "--import-interval", "1s"),
            *("--import-as", "service", "--import-namespace", "legacy"),
            *("--readiness-gates", "--readiness-gate-delay", "3s"),
        ]

    def start_svcmirror(self) -> None:
        self.daemon = self.svcmirror.start(*self._options)
        self.daemon.wait_ready()

    def deploy(self) -> None:
        self.shop.service(NAME, {"http": PORT}, annotations={"svcmirror/traffic": "0%"})
        self.roll_out("v1")

    def roll_out(self, image: str) -> None:
        old = self.shop.ready_addresses(NAME)
        self.release(image)
        eventually(lambda: len(now := self.shop.ready_addresses(NAME)) == len(now - old) == PODS)

    def release(self, image: str) -> None:
        container = {"name": "app", "image": image}
        pod = {
            "nodeName": self.node.name,
            "readinessGates": [{"conditionType": GATE}],
            "containers": [container | {"lifecycle": {"preStop": {"sleep": {"seconds": DRAIN}}}}],
        }
        spec = {
            "replicas": PODS,
            "strategy": {"rollingUpdate": {"maxSurge": 2, "maxUnavailable": 0}},
            "selector": {"matchLabels": {"app": NAME}},
            "template": {"metadata": {"labels": {"app": NAME}}, "spec": pod},
        }
        self.shop.apply(
            {
                "apiVersion": "apps/v1",
                "kind": "Deployment",
                "metadata": {"name": NAME},
                "spec": spec,
            }
        )

    def shift(self, share: str | None) -> None:
        self.shop.annotate("Service", NAME, {"svcmirror/traffic": share})

    def expect(self, pods: int, percent: float) -> set[str]:
        """Calls, `explain` and the imported name agree. Returns the Pods that get calls."""
        called = self.expect_calls(pods, percent)
        explained = self.svcmirror.run("explain", f"shop/{NAME}", *self._options)
        stated = re.findall(r"reached ([\d.]+)%", explained.stdout)
        assert stated == [f"{percent:g}"], explained.stdout + explained.stderr
        print(f"{percent:g}% of the calls go to {sorted(called)}")
        self.expect_imported(called)
        return called

    def expect_calls(self, pods: int, percent: float) -> set[str]:
        """Once the caller's caches have caught up, it calls every VM and so many Pods in turn."""
        vms = set(self.machines.addresses)
        calls = 4 * (len(vms) + pods)

        def measured():
            sample = self.caller.sample(calls)
            called = sample.keys() - vms
            assert called <= self.shop.ready_addresses(NAME), sample
            assert vms <= sample.keys() and len(called) == pods, sample
            assert round(100 * sum(sample[ip] for ip in called) / calls, 1) == percent, sample
            return sample

        called = eventually(measured).keys() - vms
        assert self.caller.failures == []
        return called

    def expect_imported(self, pods: set[str]) -> None:
        """There is no kube-proxy, so this dials what it would: the slices' addresses and ports."""
        wanted = pods.union(self.machines.addresses)
        eventually_equal(lambda: self.legacy.ready_addresses(NAME), wanted)
        urls = [
            f"http://{endpoint['addresses'][0]}:{port['port']}"
            for found in self.legacy.list("EndpointSlice", f"kubernetes.io/service-name={NAME}")
            for endpoint in found.get("endpoints") or ()
            for port in found["ports"]
        ]
        with direct_session() as session:
            assert {session.get(url, timeout=TIMEOUT).text for url in urls} == wanted

    def cluster_ip(self) -> str:
        return eventually(lambda: self.legacy.get("Service", NAME))["spec"]["clusterIP"]

    def records(self) -> list[dict]:
        return self.eureka.instances(NAME)

    def pods_at_the_gate(self) -> list[dict]:
        def waits(pod):
            states = {each["type"]: each["status"] for each in pod["status"].get("conditions", ())}
            return (states.get("ContainersReady"), states.get("Ready")) == ("True", "False")

        return list(filter(waits, self.shop.list("Pod")))
