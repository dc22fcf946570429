"""When a gated Pod is registered, and when its gate opens."""

import math

import pytest

from adapters.controllers.gates.pods import GATE, KUBELET_TIMEOUT
from adapters.core.scope import Shard, shard_of
from tests.gates.rollout import DELAY, TIMEOUT, Rollout, at_gate
from tests.services.scene import endpoint
from tests.traffic.scene import vms

OPEN = ("ContainersReady", GATE)
POD = ["10.0.0.1:3000"]


def test_the_delay_counts_from_when_the_registry_last_took_the_record():
    rollout = at_gate()
    assert (rollout.dialled(), rollout.reason(after=2 * DELAY)) == (POD, None)
    rollout.register()
    assert rollout.reason(after=DELAY - 1) is None
    [record] = rollout.desired().records.values()
    rollout.progress.released(record.source, record.id)
    rollout.register()
    assert rollout.reason(after=DELAY - 1) is None
    rollout.register()  # A repeat does not start it again.
    assert rollout.reason(after=1) == "Registered"


def test_a_pod_whose_slice_lags_is_not_taken_for_one_without_a_service():
    rollout = Rollout()
    rollout.service()
    rollout.gated_pod()
    assert rollout.reason(after=DELAY) is None


def test_nor_is_one_whose_service_a_failing_watch_has_yet_to_show():
    rollout = Rollout()
    rollout.services.error_log.failed("refused")
    rollout.gated_pod()
    assert rollout.reason(after=DELAY) is None
    rollout.service()
    rollout.services.touch()
    rollout.list_pods(1)
    assert rollout.reason() is None
    rollout.register()
    assert rollout.reason(after=DELAY) == "Registered"


def test_a_failing_watch_of_the_services_holds_a_registered_pod_until_the_timeout():
    rollout = at_gate()
    rollout.register()
    rollout.services.error_log.failed("refused")
    assert rollout.reason(after=DELAY) is None
    assert rollout.reason(after=TIMEOUT) == "TimedOut"
    assert "watch of the Services" in rollout.written["web-1"].message


def test_the_slice_of_the_other_ip_family_decides_nothing():
    rollout = Rollout()
    rollout.service(ipFamilies=["IPv4", "IPv6"])
    rollout.slice(endpoint("fd00::1", "web-1", ready=False), name="v6", family="IPv6")
    rollout.gated_pod()
    assert rollout.reason(after=DELAY) is None
    rollout.list_pods(1)
    rollout.register()
    assert rollout.reason(after=DELAY) == "Registered"


def test_every_service_that_selects_the_pod_is_waited_for():
    rollout = at_gate()
    rollout.service("admin", selector={"app": "web"})
    rollout.list_pods(1, name="b", service="admin")
    rollout.register()
    assert rollout.reason(after=DELAY) is None
    rollout.service("admin", selector={"app": "other"})
    assert rollout.reason() == "Registered"


@pytest.mark.parametrize(
    "service",
    [
        {"say": {"enabled": "false"}},
        {"say": {"targets": "consul"}},
        {"say": {"traffic": "0%"}},
        {"say": {"address-mode": "cluster-ip"}},
        {"ports": [{"name": "grpc", "port": 9000}]},
    ],
    ids=str,
)
def test_a_pod_that_is_not_meant_to_be_registered_does_not_wait(service):
    rollout = at_gate(**service)
    assert (rollout.dialled(), rollout.reason()) == ([], "NotMirrored")


def test_nor_does_one_whose_name_belongs_to_another_namespace():
    rollout = at_gate("web=prod")
    assert (rollout.dialled(), rollout.reason()) == ([], "NotMirrored")


NO_ADDRESS = [{"ports": [], "clusterIP": "None"}, {"say": {"address-mode": "node-port"}}]


@pytest.mark.parametrize("service", NO_ADDRESS, ids=str)
def test_nor_does_one_whose_service_has_no_port_or_address_to_register(service):
    rollout = at_gate(**service)
    assert rollout.reason() is None  # The registry may yet show records of it.
    rollout.observe({})
    assert rollout.reason() == "NotMirrored"


def test_a_service_that_has_lost_its_ports_holds_its_pods():
    rollout = at_gate()
    rollout.observe(rollout.desired().records)
    rollout.service(ports=[], clusterIP="None")
    assert rollout.reason(after=DELAY) is None


def test_a_drained_service_holds_no_pod_whatever_its_faults():
    assert at_gate(say={"traffic": "0%", "port": "missing"}).reason() == "NotMirrored"


def test_a_pod_is_not_taken_for_left_out_while_the_share_is_unknown():
    rollout = Rollout()
    rollout.service(say={"traffic": "10%"})
    rollout.list_pods(1, 2, 3)
    rollout.observe({})
    names = [f"web-{number}" for number in (1, 2, 3)]
    for name in names:
        rollout.gated_pod(name)

    def opened():
        return [reason for name in names if (reason := rollout.reason(name))]

    assert opened() == []
    rollout.beside([])
    assert (len(rollout.dialled()), opened()) == (3, [])
    rollout.beside(vms(9))
    assert opened() == ["NotMirrored"] * 2
    rollout.beside(None)  # A chosen Pod that a rollout stops could not be replaced now.
    assert opened() == []


def test_a_faulty_service_holds_its_pods_until_the_timeout():
    rollout = at_gate(say={"port": "missing"})
    assert rollout.reason(after=TIMEOUT - 1) is None
    rollout.gated_pod(labels={"app": "web", "changed": "yes"})
    assert rollout.reason(after=1) == "TimedOut"


@pytest.mark.parametrize(
    ("age", "left"), [(200, TIMEOUT - 200), (9999, DELAY + 60), (-9999, TIMEOUT)]
)
def test_the_timeout_outlasts_a_restart_but_leaves_time_to_register(age, left):
    rollout = Rollout()
    rollout.service()
    rollout.gated_pod(age=age)
    assert [rollout.reason(after=left - 5), rollout.reason(after=5)] == [None, "TimedOut"]


@pytest.mark.parametrize(
    "pod",
    [
        {"true": ()},
        {"deletionTimestamp": "soon"},
        {"gates": (GATE, "example.com/lb")},
        {"gates": ()},
    ],
    ids=str,
)
def test_a_pod_that_is_unready_for_another_reason_has_no_record(pod):
    rollout = at_gate()
    rollout.register()
    rollout.gated_pod(**pod)
    assert (rollout.dialled(), rollout.reason(after=DELAY)) == ([], None)


def test_an_opened_pod_keeps_its_record_only_while_the_kubelet_may_still_answer():
    rollout = at_gate()
    rollout.gated_pod(true=OPEN)
    rollout.wait(KUBELET_TIMEOUT - 5)
    assert rollout.dialled() == POD
    rollout.wait(5)
    assert (rollout.dialled(), rollout.desired().dead) == ([], {"10.0.0.1", "10.96.0.7"})


def test_a_restart_does_not_register_the_pod_of_a_lost_node():
    rollout = Rollout()
    rollout.service()
    rollout.list_pods(1)
    rollout.gated_pod(true=OPEN, age=KUBELET_TIMEOUT)
    assert rollout.dialled() == []


def test_a_pod_that_has_been_ready_follows_its_slice_at_once():
    rollout = at_gate()
    rollout.gated_pod(true=OPEN)
    rollout.list_pods(1, ready=True)
    rollout.list_pods(1, ready=False)
    assert rollout.dialled() == []


def test_a_fenced_replica_writes_nothing_even_after_the_timeout():
    rollout = at_gate()
    rollout.fence.close()
    assert rollout.reason(after=2 * TIMEOUT) is None


def test_a_replica_that_could_not_write_gets_time_to_register_before_the_timeout():
    rollout = at_gate()
    rollout.fence.close()
    rollout.wait(2 * TIMEOUT)
    rollout.fence.open_until(math.inf)
    assert [rollout.reason(after=DELAY + 55), rollout.reason(after=5)] == [None, "TimedOut"]


def test_a_namespace_that_is_not_mirrored_is_left_alone_and_logged(caplog):
    rollout = Rollout(excluded=frozenset({"shop"}))
    rollout.gated_pod()
    assert rollout.reason(after=2 * TIMEOUT) is None
    assert caplog.messages == ["readiness gate unattended"]


def test_another_shard_opens_the_gate_only_when_the_services_shard_never_does():
    theirs = shard_of("shop/web", 2)
    rollout = Rollout(shard=Shard(1 - theirs, 2))
    rollout.service()
    rollout.gated_pod()
    assert [rollout.reason(after=TIMEOUT), rollout.reason(after=30)] == [None, "TimedOut"]
    assert f"shard {theirs}" in rollout.written["web-1"].warning.cause


@pytest.mark.parametrize("restart", [False, True])
def test_a_rollout_waits_while_pod_records_stand_in_for_a_pending_address(restart):
    def balanced(rollout, **status):
        rollout.service(say={"address-mode": "load-balancer"}, type="LoadBalancer", **status)
        rollout.slice(endpoint("10.0.0.9", "old"), endpoint("10.0.0.1", "web-1", ready=False))

    rollout = Rollout()
    rollout.service()
    rollout.slice(endpoint("10.0.0.9", "old"))
    stored = rollout.desired().records
    rollout.observe(stored)
    if restart:
        rollout = Rollout()
        rollout.observe(stored)
    balanced(rollout)
    rollout.gated_pod()
    assert rollout.reason(after=2 * DELAY) is None
    balanced(rollout, ingress=[{"ip": "10.8.0.1"}])
    assert rollout.reason() == "NotMirrored"


def test_a_pending_address_holds_no_gate_where_no_pod_has_a_record():
    rollout = Rollout()
    rollout.service(say={"address-mode": "load-balancer"}, type="LoadBalancer")
    rollout.slice(endpoint("10.0.0.9", "old"), endpoint("10.0.0.1", "web-1", ready=False))
    rollout.gated_pod()
    assert rollout.reason() is None
    rollout.observe({})
    assert rollout.reason() == "NotMirrored"


@pytest.mark.parametrize("lost", ["Unknown", "False", None], ids=["silent", "unready", "deleted"])
@pytest.mark.parametrize("true", [("ContainersReady",), OPEN], ids=["closed", "just opened"])
def test_a_pod_at_its_gate_is_withdrawn_with_its_node_and_returns_with_it(lost, true):
    rollout = at_gate()
    rollout.gated_pod(true=true)
    rollout.set_node("True")
    rollout.register()
    rollout.set_node(lost)
    assert rollout.dialled() == []
    assert "10.0.0.1" in rollout.desired().dead
    rollout.set_node("True")
    assert rollout.dialled() == POD


def test_no_gate_opens_on_a_lost_node():
    rollout = at_gate()
    rollout.register()
    rollout.set_node("Unknown")
    assert rollout.reason(after=2 * TIMEOUT) is None
    rollout.set_node("True")
    assert rollout.reason() == "Registered"


def test_a_pod_that_is_about_to_be_evicted_from_a_lost_node_is_not_registered_again():
    rollout = at_gate()
    rollout.gated_pod(true=("ContainersReady", "DisruptionTarget"))
    assert rollout.dialled() == []


def test_nodes_are_watched_only_once_a_pod_is_at_its_gate():
    rollout = Rollout()
    rollout.service()
    rollout.gated_pod(gates=())
    assert not rollout.nodes.was_started
    rollout.gated_pod()
    assert rollout.nodes.was_started
