"""Readiness gates on a real API server. The tests play the kubelet."""

import pytest

from adapters.controllers.gates.rules import Condition
from adapters.controllers.gates.writer import ConditionWriter
from adapters.core.model import Subject
from adapters.core.scope import shard_of
from adapters.core.write_fence import WriteFence
from adapters.kube.client import KubeClient
from tests.harness.support.accounts import rule
from tests.harness.support.cluster import GATE
from tests.harness.support.waiting import eventually, eventually_equal


@pytest.fixture
def start(mirror, eureka_fake):
    options = "--to-eureka", eureka_fake.url, "--eureka-cache-lag", "100ms", "--readiness-gates"
    return lambda *more, **where: mirror(*options, *more, **where)


def reason(cluster, pod):
    return (cluster.condition(pod) or {}).get("reason")


def warnings(cluster, pod):
    return [event["reason"] for event in cluster.events(pod.name) if event["type"] == "Warning"]


def test_a_pod_is_registered_before_it_is_ready_and_stays_so(cluster, start, eureka_fake):
    cluster.service("web")
    start()
    pod, alone = cluster.gated_pod(app="web"), cluster.gated_pod(app="batch")
    eventually_equal(lambda: reason(cluster, pod), "Registered")
    assert eureka_fake.addresses() == [pod.ip]
    assert cluster.ready_addresses("web") == set()
    assert cluster.condition(pod, "ContainersReady")["status"] == "True"
    eventually_equal(lambda: reason(cluster, alone), "NotMirrored")

    cluster.pass_gate(pod)
    eventually(lambda: cluster.ready_addresses("web"))
    later = cluster.pod(app="web")
    eventually_equal(eureka_fake.addresses, sorted([pod.ip, later.ip]))
    assert len(eureka_fake.writes("register")) == 2

    # As for a lost Node, whose Pods go on saying that their containers are ready.
    cluster.set_condition(pod, "Ready", False)
    eventually_equal(eureka_fake.addresses, [later.ip], timeout=15)
    assert cluster.condition(pod)["status"] == "True"


def test_a_pod_at_its_gate_goes_with_its_node(cluster, start, eureka_fake):
    cluster.service("web")
    start("--readiness-gate-delay", "9m")
    node = cluster.node(f"lost-{cluster.namespace}")
    pod = cluster.gated_pod(app="web", node=node)
    eventually_equal(eureka_fake.addresses, [pod.ip])
    cluster.node(node, ready=False)
    eventually_equal(eureka_fake.addresses, [])
    cluster.node(node)
    eventually_equal(eureka_fake.addresses, [pod.ip])


def test_the_gate_waits_for_every_registry_and_never_closes(
    cluster, start, eureka_fake, consul, servicecomb
):
    name = f"web-{cluster.namespace}"
    cluster.service(name)
    eureka_fake.fail(503)
    others = "--to-consul", consul.url, "--to-servicecomb", servicecomb.url
    start(*others, "--readiness-gate-delay", "0s")
    pod = cluster.gated_pod(app=name)
    eventually_equal(lambda: list(consul.addresses(name)), [(pod.ip, 8080)])
    eventually_equal(lambda: servicecomb.endpoints(name), {f"rest://{pod.ip}:8080"})
    cluster.pass_gate(cluster.gated_pod(app="batch"))  # So a round has passed since.
    assert cluster.condition(pod) is None

    eureka_fake.heal()
    cluster.pass_gate(pod)
    opened = cluster.condition(pod)
    assert opened["message"] == "Registered in consul, eureka, servicecomb"

    cluster.kubelet(pod, containers_ready=False)
    eventually_equal(eureka_fake.addresses, [])
    assert cluster.condition(pod) == opened


def test_a_gate_times_out_with_a_warning(cluster, start, eureka_fake):
    cluster.service("web")
    eureka_fake.fail(503)
    daemon = start("--readiness-gate-timeout", "3s")
    pod = cluster.gated_pod(app="web")
    eventually_equal(lambda: warnings(cluster, pod), ["ReadinessGateTimeout"])
    assert "eureka does not hold" in cluster.events(pod.name)[0]["message"]
    assert cluster.kubelet(pod)
    assert daemon.wait_for("readiness gate opened")["level"] == "warning"


def test_a_pod_behind_two_shards_waits_for_both(cluster, start, eureka_fake):
    def owned_by(shard, prefix):
        names = (f"{prefix}-{number}" for number in range(99))
        return next(name for name in names if shard_of(f"{cluster.namespace}/{name}", 2) == shard)

    for shard in (0, 1):
        cluster.service(owned_by(shard, "web"), selector={"app": "web"})
    pod = cluster.gated_pod(app="web")
    alone = [cluster.gated_pod(owned_by(shard, "batch")) for shard in (0, 1)]

    start("--shards", 2, "--shard", 0)
    eventually(lambda: cluster.condition(pod, "svcmirror/shard-0-of-2"))
    cluster.pass_gate(alone[0])
    assert (cluster.condition(pod), cluster.condition(alone[1])) == (None, None)

    start("--shards", 2, "--shard", 1)
    cluster.pass_gate(pod)
    assert eureka_fake.addresses() == [pod.ip, pod.ip]
    cluster.pass_gate(alone[1])


def test_only_the_leader_opens_and_its_successor_carries_on(cluster, start, eureka_fake):
    cluster.service("web")
    elect = "--leader-elect", "--lease-duration", "3s"
    leader = start(*elect, "--readiness-gate-delay", "5m")
    leader.wait_for("lease acquired")
    standby = start(*elect)
    standby.wait_ready()
    pod, alone = cluster.gated_pod(app="web"), cluster.gated_pod(app="batch")
    eventually_equal(eureka_fake.addresses, [pod.ip])
    cluster.pass_gate(alone)
    assert (cluster.condition(pod), standby.events("readiness gate opened")) == (None, [])

    leader.kill()
    cluster.pass_gate(pod)
    assert reason(cluster, pod) == "Registered"
    assert len(eureka_fake.writes("register")) == 1


def test_a_missing_right_is_reported_and_retried(cluster, start):
    account = cluster.account(
        rules=[
            rule("list watch", "services pods"),
            rule("list watch", "endpointslices", "discovery.k8s.io"),
            rule("create patch", "events"),
        ]
    )
    cluster.service("web")
    pod = cluster.gated_pod(app="web")
    start(kubeconfig=cluster.control_plane.kubeconfig(token=account.token))
    eventually_equal(lambda: warnings(cluster, pod), ["ReadinessGateForbidden"])
    cluster.grant(account, [rule("patch", "pods/status")])
    cluster.pass_gate(pod)


def test_a_patch_for_one_pod_misses_its_namesake(cluster, caplog):
    pod = cluster.gated_pod("web-0")
    writer = ConditionWriter(KubeClient(WriteFence(), kubeconfig=str(cluster.kubeconfig)), print)
    earlier = Subject("v1", "Pod", cluster.namespace, pod.name, "the-earlier-uid")
    writer.start()
    try:
        writer.want(earlier, Condition(GATE, "Stale", ""))
        eventually(lambda: "readiness gate not written" in caplog.text)
    finally:
        writer.stop()
    assert cluster.condition(pod) is None


def test_a_gate_that_nobody_would_open_is_reported(cluster, mirror, eureka_fake):
    cluster.service("web")
    pod, sick = cluster.gated_pod(app="web"), cluster.pod(app="web", ready=False)
    misspelt = cluster.gated_pod(app="web", gates=["svcmirror/registred"])
    mirror("--to-eureka", eureka_fake.url, "--eureka-cache-lag", "100ms")
    eventually_equal(lambda: warnings(cluster, pod), ["ReadinessGateUnattended"])
    eventually_equal(lambda: warnings(cluster, misspelt), ["ReadinessGateUnknown"])
    assert (warnings(cluster, sick), eureka_fake.addresses()) == ([], [])


def test_plan_and_explain_know_of_gates_and_open_none(cluster, svcmirror, eureka_fake):
    cluster.service("web")
    pod = cluster.gated_pod(app="web")
    eventually(lambda: pod.ip in str(cluster.list("EndpointSlice")))
    where = "--kubeconfig", cluster.kubeconfig, "--namespace", cluster.namespace

    def run(*words):
        return svcmirror.run(*words, *where, "--to-eureka", eureka_fake.url).stdout

    name = f"{cluster.namespace}/web"
    # An import shares the watch of the Pods, and needs other fields of them.
    importing = "--from-eureka", eureka_fake.url, "--import-as", "service"
    importing += "--import-namespace", cluster.namespace
    assert f"+ web-{pod.ip}" in run("plan", "--readiness-gates", *importing)
    assert f"keeps {pod.name} from being Ready" in run("explain", name, "--readiness-gates")
    assert "runs without --readiness-gates" in run("explain", name)
    assert cluster.condition(pod) is None


def test_a_real_eureka_lists_the_pod_by_the_time_its_gate_opens(cluster, mirror, eureka, owner):
    name = f"web-{cluster.namespace}"
    cluster.service(name)
    mirror("--to-eureka", eureka.url, "--readiness-gates", "--eureka-cache-lag", "2s")
    pod = cluster.gated_pod(app=name)
    cluster.pass_gate(pod)
    assert eureka.addresses(name, owner=owner) == [pod.ip]


def test_the_pods_that_a_traffic_share_leaves_out_do_not_wait(cluster, start, eureka_fake):
    for number in range(9):
        eureka_fake.register("web", f"vm-{number}", ip=f"10.9.9.{number + 1}")
    cluster.service("web", annotations={"svcmirror/traffic": "10%"})
    pods = [cluster.gated_pod(app="web") for _ in range(3)]
    eventually(lambda: all(pod.ip in str(cluster.list("EndpointSlice")) for pod in pods))
    start()
    for pod in pods:
        cluster.pass_gate(pod)
    listed = eureka_fake.addresses()
    outcomes = sorted((pod.ip in listed, reason(cluster, pod)) for pod in pods)
    assert outcomes == [(False, "NotMirrored"), (False, "NotMirrored"), (True, "Registered")]
