"""The daemon on a real API server: shards, the least rights, and what a relist reveals."""

import signal

import pytest

from adapters.core.scope import shard_of
from tests.harness.servers.kubernetes import ControlPlane
from tests.harness.support.accounts import rule
from tests.harness.support.cluster import Cluster, pod_address
from tests.harness.support.waiting import eventually, eventually_equal


@pytest.fixture
def registry(eureka_fake):
    return eureka_fake


@pytest.fixture
def start(mirror, registry):
    options = "--to-eureka", registry.url, "--eureka-cache-lag", "100ms"
    return lambda *more, **where: mirror(*options, *more, **where)


def serve(cluster, name, count=1):
    addresses = [pod_address() for _ in range(count)]
    cluster.service(name, selector=None)
    cluster.slice(name, addresses)
    return addresses


def ids(registry, app=None):
    return {instance["instanceId"] for instance in registry.instances(app)}


def written(registry, verb, since=0):
    return {write.id for write in registry.writes(verb, since=since)}


def wait_for_renewal_of_all(registry):
    since = registry.counts()["writes"]
    eventually(lambda: ids(registry) <= written(registry, "renew", since))


def test_changing_the_number_of_shards_deregisters_only_orphans(cluster, registry, start):
    def shard(name, total):
        return shard_of(f"{cluster.namespace}/{name}", total)

    def run_shards(total):
        elect = "--leader-elect", "--lease-duration", "1h"
        return [start(*elect, "--shards", total, "--shard", number) for number in range(total)]

    # Two Services for each way in which one can fare when the third shard goes.
    by_move = {(0, 0): [], (1, 1): [], (2, 0): [], (2, 1): []}
    for name in (f"web-{number}" for number in range(500)):
        by_move[shard(name, 3), shard(name, 2)].append(name)
    kept, closed = ([names[index] for names in by_move.values()] for index in (0, 1))
    addresses = {name: serve(cluster, name)[0] for name in kept + closed}

    shards = run_shards(3)
    eventually_equal(registry.addresses, sorted(addresses.values()))
    eventually_equal(lambda: [one.metric("svcmirror_records_wanted") for one in shards], [2, 2, 4])
    leases = {lease["metadata"]["name"] for lease in cluster.list("Lease")}
    assert leases == {f"svcmirror-default-{number}" for number in range(3)}
    orphans = {record for name in closed for record in ids(registry, name)}

    assert [one.stop() for one in shards] == [0, 0, 0]
    for lease in leases:  # A release is only attempted, and these would last an hour.
        cluster.patch("Lease", lease, {"spec": {"holderIdentity": ""}})
    for name in closed:
        cluster.delete("Service", name)
        cluster.delete("EndpointSlice", name)
    since = registry.counts()["writes"]
    run_shards(2)
    eventually_equal(registry.addresses, sorted(addresses[name] for name in kept))
    wait_for_renewal_of_all(registry)

    # While N grows, the new shard and the old ones answer for the same Services.
    newcomer = start("--leader-elect", "--shards", 3, "--shard", 2)
    eventually_equal(lambda: newcomer.metric("svcmirror_records_registered"), 2)
    wait_for_renewal_of_all(registry)
    assert written(registry, "deregister") == orphans
    assert written(registry, "register", since) == set()


def test_with_only_a_role_a_leader_mirrors_reports_and_hands_over(cluster, registry, start):
    leases = "coordination.k8s.io"
    rules = [
        rule("list watch", "services pods"),
        rule("list watch", "endpointslices", "discovery.k8s.io"),
        rule("create patch", "events"),
        rule("create", "leases", leases),
        rule("get update", "leases", leases) | {"resourceNames": ["svcmirror-default-0"]},
    ]
    kubeconfig = cluster.account(rules=rules).kubeconfig
    elect = "--leader-elect", "--lease-duration", "1h"  # So only a release can end it.
    cluster.service("web")
    cluster.service("typo", annotations={"svcmirror/port": "htpp"})
    old = cluster.pod(app="web")
    leader = start(*elect, kubeconfig=kubeconfig)
    eventually_equal(registry.addresses, [old.ip])
    [event] = eventually(lambda: cluster.events("typo"))
    assert event["type"] == "Warning"
    assert "htpp" in event["message"]

    name, long_ago = event["metadata"]["name"], "2001-01-01T00:00:00Z"
    cluster.patch("Event", name, {"lastTimestamp": long_ago})
    standby = start(*elect, kubeconfig=kubeconfig)
    standby.wait_for("standing by")
    assert leader.stop() == 0
    new = cluster.pod(app="web")
    eventually_equal(registry.addresses, sorted([old.ip, new.ip]))
    eventually(lambda: cluster.get("Event", name)["lastTimestamp"] != long_ago)
    assert len(cluster.events("typo")) == 1
    assert written(registry, "deregister") == set()
    assert "forbidden" not in leader.output + standby.output


def test_what_a_relist_reveals_is_removed_unless_it_is_most_of_all(registry, start, proxy):
    with ControlPlane(controllers=()) as plane:
        cluster, route = Cluster(plane), proxy(plane.port)

        def delete_unseen(service):
            route.refuse()
            cluster.delete("Service", service)
            cluster.delete("EndpointSlice", service)
            plane.restart_api_server()  # The deletion can then no longer be replayed.
            route.heal()

        kept, many = serve(cluster, "kept", 2), serve(cluster, "many", 22)
        serve(cluster, "one")
        daemon = start(on=cluster, kubeconfig=plane.kubeconfig(server=route.https_url))
        eventually_equal(lambda: registry.counts()["instances"], 25)

        delete_unseen("one")
        eventually_equal(registry.addresses, sorted(kept + many))

        delete_unseen("many")
        eventually_equal(lambda: daemon.metric("svcmirror_held_removals"), 22)
        wait_for_renewal_of_all(registry)
        assert registry.addresses() == sorted(kept + many)
        daemon.signal(signal.SIGUSR2)
        eventually_equal(registry.addresses, sorted(kept))
