"""Two replicas on a real API server, each with a route of its own to every registry."""

import json

import pytest

from adapters.kube.election.handover import UNREACHABLE
from tests.harness.support.waiting import eventually, eventually_equal

FAULTS = {
    "refused": lambda route: route.refuse(),
    "black hole": lambda route: route.stall(),
    "403": lambda route: route.answer(403),
}


@pytest.fixture
def replica(mirror):
    def start(name, *options, joins="standing by"):
        elect = "--leader-elect", "--lease-duration", "4s", "--lease-identity", name
        daemon = mirror(*elect, *options)
        daemon.wait_for(joins)
        return daemon

    return start


@pytest.fixture
def lease(cluster):
    return lambda: cluster.get("Lease", "svcmirror-default-0")


def unreachable(lease):
    text = lease["metadata"].get("annotations", {}).get(UNREACHABLE)
    return json.loads(text)["routes"] if text else []


def wait_for_renewal(registry):
    since = registry.counts()["writes"]
    eventually(lambda: registry.writes("renew", since=since))


@pytest.mark.parametrize("fault", FAULTS)
def test_the_standby_takes_over_even_with_no_instance(cluster, replica, proxy, eureka_fake, fault):
    route = proxy(eureka_fake.port)
    leader = replica("a", "--to-eureka", f"{route.url}/eureka", joins="lease acquired")
    standby = replica("b", "--to-eureka", eureka_fake.url)

    FAULTS[fault](route)

    assert leader.wait_for("handing over")["unreachable"] == "eureka"
    standby.wait_for("lease acquired")
    leader.wait_for("lease lost", holder="b")
    cluster.service("web")
    pod = cluster.pod(app="web")
    eventually_equal(eureka_fake.addresses, [pod.ip])


def test_so_it_does_for_a_registry_that_is_imported_from(cluster, replica, proxy, consul):
    imports = "--import-as", "service", "--import-namespace", cluster.namespace
    imports += "--import-include", "nothing"
    route = proxy(consul.port)
    leader = replica("a", *imports, "--from-consul", route.url, joins="lease acquired")
    standby = replica("b", *imports, "--from-consul", consul.url)
    eventually(lambda: any("wait=" in request for request in route.requests))

    route.stall()  # The blocking queries will not notice for a minute.

    assert leader.wait_for("handing over")["unreachable"] == "import/consul"
    standby.wait_for("lease acquired")
    leader.wait_for("lease lost", holder="b")
    assert leader.events("source failed") == []


def test_where_each_reaches_one_registry_the_standby_renews_and_changes_nothing(
    cluster, replica, lease, proxy, eureka_fake, consul
):
    name = f"web-{cluster.namespace}"
    cluster.service(name)
    first = cluster.pod(app=name)
    to_eureka, to_consul = proxy(eureka_fake.port), proxy(consul.port)
    to_consul.refuse()
    leader_routes = "--to-eureka", f"{to_eureka.url}/eureka", "--to-consul", consul.url
    replica("a", *leader_routes, joins="lease acquired")
    standby = replica("b", "--to-eureka", eureka_fake.url, "--to-consul", to_consul.url)
    eventually_equal(eureka_fake.addresses, [first.ip])

    to_eureka.refuse()

    assert standby.wait_for("standing in")["flows"] == ["eureka"]
    second = cluster.pod(app=name)
    eventually(lambda: len(consul.addresses(name)) == 2)
    eventually_equal(lambda: standby.metric("svcmirror_records_wanted", flow="eureka"), 2)
    wait_for_renewal(eureka_fake)
    assert eureka_fake.addresses() == [first.ip]
    assert unreachable(lease()) == ["eureka"]

    to_eureka.heal()
    eventually_equal(eureka_fake.addresses, sorted([first.ip, second.ip]))
    eventually_equal(lambda: standby.metric("svcmirror_leader"), 0)
    assert lease()["spec"]["leaseTransitions"] == 0
