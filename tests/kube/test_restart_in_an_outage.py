"""The process starts while the API server is down. It renews what is ours, and removes nothing."""

import pytest

from adapters.core.model import OWNER_KEY
from tests.harness.fixtures.daemon import BRISK
from tests.harness.support.waiting import eventually, eventually_equal

ELECT = "--leader-elect", "--lease-duration", "3s"


@pytest.fixture
def route(cluster, proxy):
    return proxy(cluster.control_plane.port)


@pytest.fixture
def start(cluster, route, svcmirror, eureka_fake):
    """Without --owner."""
    scope = "--kubeconfig", cluster.kubeconfig, "--namespace", cluster.namespace
    options = *scope, "--to-eureka", eureka_fake.url, "--eureka-cache-lag", "100ms"

    def run(*more, server=route.https_url, env=None):
        return svcmirror.start(*options, "--kube-server", server, *more, env=BRISK | (env or {}))

    return run


@pytest.fixture
def web(cluster):
    cluster.service("web")
    return cluster.pods("web", 2)


def wait_for_renewal_of_all(registry):
    since, ids = registry.counts()["writes"], {i["instanceId"] for i in registry.instances()}
    assert ids
    eventually(lambda: ids <= {write.id for write in registry.writes("renew", since=since)})


@pytest.mark.parametrize(
    ("options", "fault"),
    [((), "refuse"), ((), "stall"), (ELECT, "refuse"), ((*ELECT, "--owner", "east"), "stall")],
    ids=["alone", "alone, hanging", "elected", "elected with an owner, hanging"],
)
def test_it_renews_until_the_cluster_is_back(
    cluster, web, start, route, eureka_fake, options, fault
):
    earlier = start(*options)
    eventually(lambda: len(eureka_fake.addresses()) == 2)
    getattr(route, fault)()
    earlier.kill()
    cluster.remove(web[0])

    daemon = start(*options)
    daemon.wait_for("standing in")
    wait_for_renewal_of_all(eureka_fake)
    assert eureka_fake.writes("deregister") == []
    assert (daemon.probe("/healthz"), daemon.probe("/readyz")) == (200, 503)

    route.reset()
    route.heal()
    eventually_equal(eureka_fake.addresses, [web[1].ip])
    assert len(eureka_fake.writes("register")) == 2


def test_a_standby_stands_in_while_cut_off_and_down_when_it_sees_the_leader(
    cluster, web, start, route, eureka_fake
):
    start(*ELECT, server=f"https://127.0.0.1:{cluster.control_plane.port}").wait_for(
        "lease acquired"
    )
    standby = start(*ELECT)
    standby.wait_for("standing by")
    route.refuse()
    eventually(lambda: standby.metric("svcmirror_calls_total", verb="renew", outcome="ok"))
    assert standby.metric("svcmirror_fenced") == 1
    route.heal()
    eventually_equal(lambda: standby.metric("svcmirror_leader"), 0)


def test_another_cluster_at_the_same_address_leaves_the_first_ones_records_alone(
    cluster, web, start, route, svcmirror, eureka_fake
):
    def owners():
        return sorted(instance["metadata"][OWNER_KEY] for instance in eureka_fake.instances())

    identity = cluster.api.request("GET", "/api/v1/namespaces/kube-system")["metadata"]["uid"]
    first = start("--owner", "former")
    eventually_equal(owners, ["former"] * 2)
    first.kill()
    cluster.remove(web[0])
    eventually_equal(lambda: cluster.ready_addresses("web"), {web[1].ip})
    route.refuse()
    daemon = start("--owner-hint", "former")
    wait_for_renewal_of_all(eureka_fake)

    route.heal()

    eventually_equal(owners, sorted([identity, "former", "former"]))
    change = daemon.wait_for("owner changed")
    assert (change["previous"], change["owner"]) == ("former", identity)
    assert daemon.stop() == 0
    assert (len(eureka_fake.writes("register")), eureka_fake.writes("deregister")) == (3, [])
    [file] = (svcmirror.home / ".local/state/svcmirror").iterdir()
    assert file.read_text() == f"{identity}\n"


def test_a_home_that_cannot_be_written_is_only_a_warning(web, start, eureka_fake, tmp_path):
    (not_a_folder := tmp_path / "home").touch()
    daemon = start(env={"HOME": str(not_a_folder)})
    assert "XDG_STATE_HOME" in daemon.wait_for("owner not remembered")["mend"]
    eventually(lambda: len(eureka_fake.addresses()) == 2)
