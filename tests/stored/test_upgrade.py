"""Today's daemon takes over what a release left in every target. `record.py` made the files."""

import json
from pathlib import Path

import pytest

from scripts.programs.soak.registries import DEREGISTER, InConsul, InEureka, InServiceComb
from scripts.programs.soak.wire import Tap
from tests.harness.support.waiting import eventually, eventually_equal
from tests.stored import scene
from tests.stored.scene import RETIRED
from tests.stored.stores import stores

# With no hold, a record that is taken for an orphan goes as soon as the retired ones do.
# The heartbeat stays as it was recorded, since ServiceComb's ids cover the lease.
NO_HOLD = {
    "SVCMIRROR_REMOVAL_HOLD": "1ms",
    "SVCMIRROR_RESYNC_INTERVAL": "2s",
    "SVCMIRROR_RETRY_INTERVAL": "500ms",
    "SVCMIRROR_IMPORT_INTERVAL": "500ms",
    "SVCMIRROR_EUREKA_CACHE_LAG": "1s",
}
LEASE = "svcmirror-default-0"


@pytest.fixture
def cluster(real_server):
    with scene.cluster() as cluster:
        yield cluster


@pytest.fixture
def targets(cluster, eureka, own_consul, servicecomb, svcmirror):
    targets = stores(cluster, eureka, own_consul, servicecomb)
    yield targets
    svcmirror.close()
    for id_, instance in targets["eureka"].read().items():
        eureka.evict(instance["app"], id_)


@pytest.fixture
def played(cluster, eureka, own_consul, servicecomb):
    with scene.Scene(cluster, eureka, own_consul, servicecomb) as played:
        played.build()
        yield played


def tapped(played, registry, removed):
    """The origin of a proxy that adds to `removed` what any request asks to remove."""

    def hear(method, path, body):
        for verb, id_ in registry.writes(method, path, body):
            if verb == DEREGISTER or "/deregister" in id_ or id_.startswith("DELETE"):
                removed.add(id_.removeprefix("PUT /v1/agent/service/deregister/"))

    return played.enter_context(Tap(registry.server.port, hear)).url


def identities(targets):
    return {
        (name, id_): store.identity(document)
        for name, store in targets.items()
        for id_, document in store.read().items()
    }


def imported(cluster, name):
    """The addresses in its ServiceEntry, and those behind its Service."""
    entry = cluster.get("ServiceEntry", name)["spec"]["endpoints"]
    return {endpoint["address"] for endpoint in entry}, cluster.ready_addresses(name)


@pytest.mark.parametrize("release", ["3a20d05"])
def test_an_upgrade_removes_only_what_was_retired_meanwhile(
    release, cluster, played, targets, eureka, own_consul, servicecomb, svcmirror
):
    recorded = set()
    for name, store in targets.items():
        documents = json.loads((Path(__file__).parent / release / f"{name}.json").read_text())
        store.load(documents)
        recorded |= {(name, id_) for id_ in documents}
    eventually_equal(lambda: identities(targets).keys(), recorded)
    before, old_filter = identities(targets), played.deployments["orders"].filter()
    retired = {key for key in before if RETIRED in key[1]}
    assert {name for name, _ in retired} == targets.keys()
    played.retire()

    removed = set()
    registries = InEureka(eureka), InConsul(own_consul), InServiceComb(servicecomb)
    origins = {registry.name: tapped(played, registry, removed) for registry in registries}
    daemons = played.start(svcmirror, origins, env=NO_HOLD)

    # Each target has been compared with its source once the retired records are gone from it,
    eventually_equal(lambda: retired & identities(targets).keys(), set())
    # and each import once a new machine is in the objects that the release made.
    for number, source in enumerate(played.sources, 1):
        source.add(f"upgraded-vm-{source.name}", f"10.2.2.{number}")
    for number, source in enumerate(played.sources, 1):
        both = {f"10.2.1.{number}", f"10.2.2.{number}"}
        name = f"upgraded-vm-{source.name}"
        eventually_equal(lambda name=name: imported(cluster, name), (both, both))
    # The filter names a ReplicaSet of the recorded cluster, so it is made again, in place.
    [replica_set] = cluster.list("ReplicaSet", "app=orders")
    orders = played.deployments["orders"]
    eventually(lambda: replica_set["metadata"]["uid"] in str(orders.filter()["metadata"]))
    # The release wrote no check for tagged records in Consul's catalog: they get one in place.
    eventually_equal(lambda: len(own_consul.get("health/checks/upgraded-cart")), 2)
    assert cluster.get("Lease", LEASE)["spec"]["leaseTransitions"] >= 1
    assert [daemon.stop() for daemon in daemons] == [0, 0]

    assert removed == {id_ for name, id_ in retired if name != "kubernetes"}
    assert identities(targets) == {key: kept for key, kept in before.items() if key not in retired}
    machines = {"10.2.0.1", "10.2.0.2", "10.2.0.3"}
    assert imported(cluster, "upgraded-vm") == (machines, machines)
    # The same transcoder for the same Pods, now before authorization and kept to their owner.
    [patch] = old_filter["spec"]["configPatches"]
    patch["patch"]["operation"] = "INSERT_FIRST"
    del patch["match"]["listener"]["filterChain"]["filter"]["subFilter"]
    owner = "kubernetes://apis/apps/v1/namespaces/shop/deployments/orders"
    patch["match"]["proxy"] = {"metadata": {"OWNER": owner}}
    assert orders.spec() == old_filter["spec"]
