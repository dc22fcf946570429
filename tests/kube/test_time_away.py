"""The daemon after, and during, a time in which it could not see the real API server."""

from collections.abc import Callable
from typing import NamedTuple

import pytest

from tests.harness.fakes.servicecomb import FakeServiceComb
from tests.harness.servers.eureka import Eureka
from tests.harness.servers.kubernetes import ControlPlane
from tests.harness.support.cluster import Cluster, pod_address
from tests.harness.support.waiting import eventually, eventually_equal
from tests.kube.test_daemon import serve, wait_for_renewal_of_all, written

NO_LAG = "--eureka-cache-lag", "100ms"


def test_a_rollout_while_it_was_dead_leaves_no_dead_record(cluster, mirror, eureka_fake):
    old = serve(cluster, "web", 24)
    daemon = mirror("--to-eureka", eureka_fake.url, *NO_LAG)
    eventually_equal(eureka_fake.addresses, sorted(old))
    daemon.kill()

    cluster.slice("web", new := [pod_address() for _ in old])
    daemon = mirror("--to-eureka", eureka_fake.url, *NO_LAG)

    eventually_equal(eureka_fake.addresses, sorted(new))
    assert daemon.events("mass removal held") == []


def test_two_namespaces_that_come_back_empty_lose_no_record(
    real_server, mirror, eureka_fake, proxy
):
    with ControlPlane(controllers=()) as plane:
        first, route = Cluster(plane), proxy(plane.port)
        second = first.another()
        serve(first, "web", 15)
        serve(second, "cart", 15)
        options = "--to-eureka", eureka_fake.url, *NO_LAG, "--namespace", second.namespace
        daemon = mirror(*options, on=first, kubeconfig=plane.kubeconfig(server=route.https_url))
        eventually_equal(lambda: eureka_fake.counts()["instances"], 30)

        route.refuse()
        for cluster, name in ((first, "web"), (second, "cart")):
            cluster.delete("Service", name)
            cluster.delete("EndpointSlice", name)
        plane.restart_api_server()  # The deletions can then no longer be replayed.
        route.heal()

        eventually_equal(lambda: daemon.metric("svcmirror_held_removals"), 30)
        wait_for_renewal_of_all(eureka_fake)
        assert written(eureka_fake, "deregister") == set()


class Registry(NamedTuple):
    options: tuple
    size: Callable[[], int]
    restart_empty: Callable[[], None]


@pytest.fixture(params=["eureka", "consul", "servicecomb"])
def registry(request, real_server):
    if request.param == "eureka":
        with Eureka() as eureka:
            options = "--to-eureka", eureka.url, "--eureka-cache-lag", "1s"
            yield Registry(options, lambda: len(eureka.instances("web")), eureka.restart)
    elif request.param == "consul":
        consul = request.getfixturevalue("own_consul")
        options = "--to-consul", consul.url
        yield Registry(options, lambda: len(consul.instances("web")), consul.restart_empty)
    else:
        with FakeServiceComb() as fake:
            options = "--to-servicecomb", fake.url
            yield Registry(options, lambda: len(fake.instances("web")), fake.restart_empty)


def test_a_cut_off_leader_refills_an_emptied_registry_but_undoes_no_withdrawal(
    cluster, control_plane, mirror, proxy, registry
):
    def wait_for_listings(count):
        before = leader.metric("svcmirror_calls_total", verb="list", outcome="ok")
        eventually(
            lambda: (
                leader.metric("svcmirror_calls_total", verb="list", outcome="ok") >= before + count
            )
        )

    options = *registry.options, "--leader-elect", "--lease-duration", "3s"
    route = proxy(control_plane.port)
    serve(cluster, "web", 3)
    leader = mirror(*options, kubeconfig=control_plane.kubeconfig(server=route.https_url))
    eventually_equal(registry.size, 3)
    route.refuse()
    eventually_equal(lambda: leader.metric("svcmirror_fenced"), 1)

    registry.restart_empty()
    eventually_equal(registry.size, 3)
    refills = eventually(lambda: leader.events("refilling an emptied target"))

    successor = mirror(*options)
    eventually_equal(lambda: successor.metric("svcmirror_records_registered"), 3)
    cluster.delete("Service", "web")
    eventually_equal(registry.size, 0)
    assert successor.stop() == 0
    wait_for_listings(8)  # A refill would have come within six.
    assert (registry.size(), leader.events("refilling an emptied target")) == (0, refills)
