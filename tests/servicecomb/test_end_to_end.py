"""--to-servicecomb, from a real API server, with the daemon as a process."""

import pytest

from tests.harness.support.waiting import eventually, eventually_equal


def endpoints(*pods):
    return {f"rest://{pod.ip}:8080" for pod in pods}


def towards(server):
    return ["--to-servicecomb", server.url, "--servicecomb-project", server.project]


@pytest.fixture
def pods(cluster):
    cluster.service("cart")
    return cluster.pods("cart", 2)


def test_a_services_life_is_mirrored_beside_a_strangers_instance(
    cluster, mirror, service_center, pods
):
    key = {"app": "shop", "environment": "testing"}
    service_center.add("cart", stranger := "rest://10.9.0.1:80", **key)

    def serves(*wanted):
        expected = {stranger, *endpoints(*wanted)}
        eventually_equal(lambda: service_center.endpoints("cart", **key), expected)

    def teams():
        stored = service_center.instances("cart", **key)
        return {found.get("properties", {}).get("team") for found in stored}

    mirror(*towards(service_center), "--servicecomb-app=shop", "--servicecomb-environment=testing")
    serves(*pods)
    cluster.set_ready(pods[0], False)
    serves(pods[1])
    cluster.label("Pod", pods[1].name, {"team": "blue"})
    eventually_equal(teams, {None, "blue"})
    cluster.delete("Service", "cart")
    serves()


def test_heartbeats_are_sent_and_what_the_server_loses_is_restored(
    mirror, servicecomb, pods, tmp_path
):
    servicecomb.accounts["mirror"] = password = "Correct-horse-1"
    (file := tmp_path / "password").write_text(password)
    daemon = mirror(
        *towards(servicecomb), "--servicecomb-user=mirror", f"--servicecomb-password-file={file}"
    )

    eventually(lambda: len(servicecomb.renewed) == len(pods))
    servicecomb.expire_tokens()
    servicecomb.restart_empty()
    eventually_equal(lambda: servicecomb.endpoints("cart"), endpoints(*pods))
    assert password not in daemon.output


def test_a_successor_adopts_what_is_wanted_and_sweeps_the_rest(cluster, mirror, servicecomb, pods):
    first = mirror(*towards(servicecomb))
    eventually_equal(lambda: servicecomb.endpoints("cart"), endpoints(*pods))
    first.kill()
    cluster.remove(pods[0])
    mirror(*towards(servicecomb))
    eventually_equal(lambda: servicecomb.endpoints("cart"), endpoints(pods[1]))
    removals = [call for call, _ in list(servicecomb.requests) if call.startswith("DELETE")]
    assert not any(f"-{pods[1].ip}-" in call for call in removals)


def test_changes_made_during_an_outage_arrive_after_it(cluster, mirror, servicecomb, pods):
    mirror(*towards(servicecomb))
    eventually_equal(lambda: servicecomb.endpoints("cart"), endpoints(*pods))
    servicecomb.fail()
    eventually(lambda: any(status == 500 for _, status in list(servicecomb.requests)))
    successors = cluster.roll("cart")
    servicecomb.heal()
    eventually_equal(lambda: servicecomb.endpoints("cart"), endpoints(*successors))


def test_heartbeats_go_in_batches_and_a_failure_in_one_is_checked_before_it_is_believed(
    cluster, mirror, servicecomb
):
    cluster.service("cart")
    cluster.pods("cart", 60)
    daemon = mirror(*towards(servicecomb))
    eventually_equal(lambda: len(servicecomb.renewed), 60)
    daemon.stop()
    servicecomb.failing_heartbeats = set(sorted(servicecomb.renewed)[:30])
    servicecomb.renewed.clear()
    servicecomb.requests.clear()

    mirror(*towards(servicecomb))  # A start has all heartbeats due at once.
    eventually_equal(lambda: len(servicecomb.renewed), 60)

    endings = [call.rpartition("/")[2] for call, _ in servicecomb.requests]
    assert "heartbeats" in endings
    assert "instances" not in endings  # None was registered again.
