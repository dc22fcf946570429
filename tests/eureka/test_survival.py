"""No live record is lost to a crash, a change of leader or a silent API server."""

import signal
from collections import Counter
from pathlib import Path

from adapters.core.model import INSTALLATION_KEY, OWNER_KEY, SOURCE_KEY
from tests.eureka.watching import ips, renewed, stored
from tests.harness.support.cluster import pod_address
from tests.harness.support.waiting import eventually, eventually_equal

ELECT = "--leader-elect", "--lease-duration", "4s"


def deregistered(fake):
    return {write.id for write in fake.writes("deregister")}


def by_hand(cluster, name, count):
    """A Service with that many endpoints, which needs no Pods."""
    addresses = [pod_address() for _ in range(count)]
    cluster.service(name, selector=None)
    cluster.slice(name, addresses)
    return addresses


def test_after_kill_9_live_records_are_adopted_and_only_our_orphans_swept(
    cluster, eureka, to_eureka, app
):
    closed = f"{app}-closed"
    cluster.service(app)
    cluster.service(closed)
    staying, relabelled, going = cluster.pods(app, 3)
    last = cluster.pod(app=closed)
    daemon = to_eureka(eureka.url)
    for name, pod in [(app, relabelled), (app, going), (closed, last)]:
        stored(eureka, name, pod)
    record = stored(eureka, app, staying)
    daemon.kill()

    foreign = {
        "other-owner": {OWNER_KEY: "other"},
        "other-installation": {INSTALLATION_KEY: "other"},
        "out-of-scope": {SOURCE_KEY: f"Service/elsewhere/{app}"},
    }
    for name, difference in foreign.items():
        eureka.register(app, name, metadata=record["metadata"] | difference)
    eureka.register(app, "unmarked")
    theirs = {name: eureka.instance(app, name) for name in [*foreign, "unmarked"]}
    cluster.remove(going)
    cluster.delete("Service", closed)
    cluster.label("Pod", relabelled.name, {"version": "2"})
    new = cluster.pod(app=app)
    eventually_equal(lambda: eureka.addresses(app).count("10.9.9.9"), len(theirs))

    to_eureka(eureka.url)
    expected = sorted([*ips(staying, relabelled, new), *["10.9.9.9"] * len(theirs)])
    eventually_equal(lambda: eureka.addresses(app), expected)
    eventually_equal(lambda: eureka.addresses(closed), [])
    stored(eureka, app, relabelled, version="2")
    adopted = renewed(eureka, record)
    assert adopted["lastDirtyTimestamp"] == record["lastDirtyTimestamp"]
    assert {name: eureka.instance(app, name) for name in theirs} == theirs


def test_a_restart_whose_first_list_is_slow_removes_nothing(cluster, eureka_fake, proxy, to_eureka):
    for number in range(50):
        by_hand(cluster, f"cart-{number}", 1)
    daemon = to_eureka(eureka_fake.url)
    eventually_equal(lambda: eureka_fake.counts()["instances"], 50)
    daemon.kill()

    wire = proxy(cluster.control_plane.port)
    wire.stall()
    before = eureka_fake.counts()
    kubeconfig = cluster.control_plane.kubeconfig(server=wire.https_url)
    to_eureka(eureka_fake.url, "--resync-interval", "200ms", kubeconfig=kubeconfig)
    eventually(lambda: eureka_fake.counts()["listings"] > before["listings"] + 2)
    wire.heal()

    by_hand(cluster, "sentinel", 1)
    [sentinel] = eventually(lambda: eureka_fake.instances("sentinel"))
    renewed(eureka_fake, sentinel)
    changes = [w for w in eureka_fake.writes(since=before["writes"]) if w.verb != "renew"]
    assert {(write.verb, write.id) for write in changes} == {("register", sentinel["instanceId"])}


def test_a_mass_removal_found_at_start_is_held_and_renewed_until_released(
    cluster, eureka_fake, to_eureka, app
):
    addresses = by_hand(cluster, app, 2) + by_hand(cluster, "gone", 22)
    daemon = to_eureka(eureka_fake.url)
    eventually_equal(lambda: eureka_fake.counts()["instances"], 24)
    daemon.kill()
    cluster.delete("Service", "gone")

    daemon = to_eureka(eureka_fake.url)
    eventually_equal(lambda: daemon.metric("svcmirror_held_removals"), 22)
    renewed(eureka_fake, eureka_fake.instances()[-1])
    assert eureka_fake.addresses() == sorted(addresses)
    daemon.signal(signal.SIGUSR2)
    eventually_equal(eureka_fake.addresses, sorted(addresses[:2]))


def test_records_outlast_a_restart_of_the_api_server(own_cluster, eureka, to_eureka, app):
    kept, gone = by_hand(own_cluster, app, 2)
    to_eureka(eureka.url, on=own_cluster)
    eventually_equal(lambda: eureka.addresses(app), sorted([kept, gone]))
    [record] = [found for found in eureka.instances(app) if found["ipAddr"] == kept]

    own_cluster.control_plane.stop_api_server()
    renewed(eureka, renewed(eureka, record))
    own_cluster.control_plane.start_api_server()

    own_cluster.slice(app, [kept, new := pod_address()])
    eventually_equal(lambda: eureka.addresses(app), sorted([kept, new]))
    assert renewed(eureka, record)["lastDirtyTimestamp"] == record["lastDirtyTimestamp"]


def test_standbys_take_over_after_sigterm_and_sigkill_without_a_deregistration(
    cluster, eureka_fake, to_eureka, app
):
    cluster.service(app)
    pods = [cluster.pod(app=app)]
    leader = to_eureka(eureka_fake.url, *ELECT)
    record = stored(eureka_fake, app, pods[0])

    for stop in (signal.SIGTERM, signal.SIGKILL):
        standby = to_eureka(eureka_fake.url, *ELECT)
        standby.wait_ready()
        leader.signal(stop)
        leader.wait()
        pods.append(cluster.pod(app=app))
        eventually_equal(eureka_fake.addresses, ips(*pods))
        renewed(eureka_fake, record)
        leader = standby

    assert deregistered(eureka_fake) == set()
    assert renewed(eureka_fake, record)["lastDirtyTimestamp"] == record["lastDirtyTimestamp"]


def test_with_two_replicas_and_no_api_server_heartbeats_go_on(
    cluster, eureka_fake, proxy, to_eureka, app
):
    cluster.service(app)
    old = cluster.pod(app=app)
    wire = proxy(cluster.control_plane.port)
    kubeconfig = cluster.control_plane.kubeconfig(
        server=wire.https_url, namespace=cluster.namespace
    )
    options = *ELECT, "--heartbeat-interval", "500ms", "--eureka-lease", "2s"
    for replica in [to_eureka(eureka_fake.url, *options, kubeconfig=kubeconfig) for _ in "ab"]:
        replica.wait_ready()
    record = stored(eureka_fake, app, old)

    wire.refuse()
    start = renewed(eureka_fake, record)["leaseInfo"]["lastRenewalTimestamp"]
    # Past both the election's Lease and Eureka's.
    while renewed(eureka_fake, record)["leaseInfo"]["lastRenewalTimestamp"] < start + 5000:
        pass
    assert deregistered(eureka_fake) == set()

    wire.heal()
    [new] = cluster.roll(app)
    eventually_equal(eureka_fake.addresses, ips(new))


def test_a_leader_that_is_cut_off_does_not_undo_its_successors_work(
    cluster, eureka_fake, proxy, to_eureka, app
):
    cluster.service(app)
    staying, going = cluster.pods(app, 2)
    kube, own_wire = proxy(cluster.control_plane.port), proxy(eureka_fake.port)
    kubeconfig = cluster.control_plane.kubeconfig(
        server=kube.https_url, namespace=cluster.namespace
    )
    brisk = "--eureka-cache-lag", "100ms", "--resync-interval", "200ms"
    to_eureka(f"{own_wire.url}/eureka", *ELECT, *brisk, kubeconfig=kubeconfig)
    kept = stored(eureka_fake, app, staying)
    stored(eureka_fake, app, going)

    kube.stall()
    to_eureka(eureka_fake.url, *ELECT)
    cluster.remove(going)
    new = cluster.pod(app=app)
    eventually_equal(eureka_fake.addresses, ips(staying, new))

    # It still renews, and sees a registry that differs from all it knows.
    seen = len(own_wire.requests)
    renewal = f"PUT /eureka/apps/{app.upper()}/{kept['instanceId']}"
    eventually(lambda: own_wire.requests[seen:].count(renewal) >= 2)
    assert {request.split()[0] for request in own_wire.requests[seen:]} <= {"GET", "PUT"}
    assert eureka_fake.addresses() == ips(staying, new)


def test_two_installations_both_lead_and_leave_each_other_alone(cluster, eureka_fake, to_eureka):
    pods = {}
    for team in ("red", "blue"):
        cluster.service(team, labels={"team": team})
        pods[team] = cluster.pod(app=team)
        scope = "--installation", team, "--selector", f"team={team}"
        to_eureka(eureka_fake.url, *ELECT, *scope, "--resync-interval", "200ms")
    records = [stored(eureka_fake, team, pod) for team, pod in pods.items()]

    # Each sweeps an orphan of its own, from a listing that holds the other's record too.
    for record in records:
        eureka_fake.store(record | {"instanceId": f"{record['app']}-old", "ipAddr": "10.9.9.9"})
    eventually_equal(eureka_fake.addresses, ips(*pods.values()))
    assert deregistered(eureka_fake) == {"RED-old", "BLUE-old"}


def test_2000_instances_need_no_more_threads_than_200(cluster, eureka_fake, to_eureka):
    def threads_at(count):
        eventually_equal(lambda: eureka_fake.counts()["instances"], count)
        return len(list(Path(f"/proc/{daemon.pid}/task").iterdir()))

    by_hand(cluster, "few", 200)
    daemon = to_eureka(eureka_fake.url, "--heartbeat-interval", "30s", "--eureka-workers", "8")
    few = threads_at(200)
    for name in ("many", "more"):
        by_hand(cluster, name, 900)
    assert threads_at(2000) <= few + 2  # Some may have been about to start.
    assert set(Counter(write.id for write in eureka_fake.writes("register")).values()) == {1}
