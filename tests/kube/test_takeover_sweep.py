"""A new leader does not wait for quiet watches to time out before it sweeps."""

from tests.harness.support.waiting import eventually, eventually_equal


def test_an_orphan_is_swept_although_no_watch_has_news(cluster, mirror, eureka_fake):
    cluster.service("web")
    dead, alive = cluster.pods("web", 2)
    earlier = mirror("--to-eureka", eureka_fake.url)
    eventually(lambda: len(eureka_fake.addresses()) == 2)
    earlier.kill()
    cluster.remove(dead)
    eventually_equal(lambda: cluster.ready_addresses("web"), {alive.ip})
    lease = {"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": {"name": "ours"}}
    cluster.apply(lease | {"spec": {"holderIdentity": "rival", "leaseDurationSeconds": 3600}})

    election = ["--leader-elect", "--lease-namespace", cluster.namespace, "--lease-name", "ours"]
    daemon = mirror("--to-eureka", eureka_fake.url, *election, "--watch-timeout", "1h")
    daemon.wait_for("state changed", state="standby")
    cluster.patch("Lease", "ours", {"spec": {"holderIdentity": ""}})
    eventually_equal(eureka_fake.addresses, [alive.ip])
    assert daemon.events("source failed") == []
