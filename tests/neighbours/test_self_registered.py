"""A Pod that registers itself in Eureka, under the name that its Service is mirrored as."""

import json

import pytest

from adapters.core.model import OWNER_KEY
from tests.eureka.watching import ips
from tests.harness.servers.eureka import SpringClient
from tests.harness.support.waiting import eventually, eventually_equal


@pytest.fixture
def ours(owner, app):
    return lambda server: server.addresses(app, owner=owner)


def reasons(cluster, app):
    return {event["reason"]: event["type"] for event in cluster.events(app)}


def test_a_spring_pod_is_found_once_and_ours_returns_when_its_record_goes(
    cluster, eureka, to_eureka, app, ours
):
    spring = SpringClient(eureka.url)
    cluster.service(app, {"http": (80, spring.port)})
    pod, plain = cluster.pods(app, 2)
    spring.properties |= {
        "spring.application.name": app,
        "eureka.client.register-with-eureka": "true",
        "eureka.instance.prefer-ip-address": "true",
        "eureka.instance.ip-address": pod.ip,  # Only looked up, never called.
    }
    to_eureka(eureka.url)
    eventually_equal(lambda: ours(eureka), ips(pod, plain))

    with spring:
        eventually_equal(lambda: ours(eureka), ips(plain))
        expected = sorted(f"http://{ip}:{spring.port}" for ip in ips(pod, plain))
        eventually_equal(lambda: sorted(each["uri"] for each in spring.find(app)), expected)
        eventually(lambda: reasons(cluster, app)["SelfRegistered"] == "Normal")
        assert "NameJoined" not in reasons(cluster, app)
        [own] = [each for each in eureka.instances(app) if OWNER_KEY not in each["metadata"]]
    if eureka.instance(app, own["instanceId"]):  # It was killed before it could say so.
        eureka.evict(app, own["instanceId"])
    eventually_equal(lambda: ours(eureka), ips(pod, plain))


def test_a_restart_writes_nothing_and_ours_returns_without_a_listing(
    cluster, eureka_fake, to_eureka, app, ours
):
    cluster.service(app)
    pod, plain = cluster.pods(app, 2)
    eureka_fake.register(app, "own", pod.ip)
    to_eureka(eureka_fake.url, "--resync-interval", "1h", "--eureka-cache-lag", "1h")
    eventually(lambda: eureka_fake.writes("renew"))
    assert not [write for write in eureka_fake.writes("register") if pod.ip in write.id]

    eureka_fake.evict(app, "own")
    eventually_equal(lambda: ours(eureka_fake), ips(pod, plain))


def test_the_guard_does_not_hold_ours_back_and_plan_shows_it(
    cluster, eureka_fake, to_eureka, svcmirror, owner, app, ours
):
    addresses = sorted(f"10.7.0.{number}" for number in range(1, 31))
    cluster.service(app, selector=None)
    cluster.slice(app, addresses, {"http": 8080})
    daemon = to_eureka(eureka_fake.url)
    eventually_equal(lambda: ours(eureka_fake), addresses)
    daemon.kill()
    for address in addresses:
        eureka_fake.register(app, f"own-{address}", address)

    scope = ["--kubeconfig", cluster.kubeconfig, "--namespace", cluster.namespace, "--owner", owner]
    plan = svcmirror.run("plan", "-o", "json", *scope, "--to-eureka", eureka_fake.url)
    [flow] = json.loads(plan.stdout)["flows"]
    assert [len(flow[action]) for action in ("add", "remove", "hold")] == [0, 30, 0]
    to_eureka(eureka_fake.url)
    eventually_equal(lambda: ours(eureka_fake), [])
    assert eureka_fake.addresses(app) == addresses


def test_only_a_record_that_serves_the_same_callers_stands_for_ours(
    cluster, any_eureka, to_eureka, app, ours
):
    own_records = {
        "up": {},
        "down": {"status": "DOWN"},
        "drained": {"status": "OUT_OF_SERVICE"},
        "starting": {"status": "STARTING"},
        "host-name": {"hostName": "cart-7d9f"},
        "other-port": {"port": 9090},
        "other-vip": {"vipAddress": "canary"},
        "other-mirror": {"metadata": {OWNER_KEY: "west"}},
    }
    cluster.service(app)
    pods = {case: cluster.pod(app=app) for case in own_records}
    to_eureka(any_eureka.url)
    eventually_equal(lambda: ours(any_eureka), ips(*pods.values()))
    for case, fields in reversed(own_records.items()):
        any_eureka.register(app, f"{app}-{case}", pods[case].ip, **fields)

    for case in ("up", "down", "drained"):
        del pods[case]
    eventually_equal(lambda: ours(any_eureka), ips(*pods.values()))
    told = {
        "SelfRegistered": "Normal",
        "SelfRegisteredDown": "Normal",
        "RegisteredTwice": "Warning",
    }
    eventually(lambda: told.items() <= reasons(cluster, app).items())
