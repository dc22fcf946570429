"""Readiness gates on a real API server. The tests play the kubelet."""

import pytest

from tests.harness.support.waiting import eventually, eventually_equal


@pytest.fixture
def start(mirror, eureka_fake):
    options = "--to-eureka", eureka_fake.url, "--eureka-cache-lag", "100ms", "--readiness-gates"
    return lambda *more, **where: mirror(*options, *more, **where)


def reason(cluster, pod):
    return (cluster.condition(pod) or {}).get("reason")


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
