"""Every node in the URL list is compared and repaired."""

import contextlib

import pytest

from tests.eureka.watching import ips, renewed, stored
from tests.harness.fakes.eureka import FakeEureka
from tests.harness.servers.eureka import Eureka
from tests.harness.support.ports import free_port
from tests.harness.support.waiting import eventually, eventually_equal

SPLIT, HEALED = "eureka nodes are not replicating", "eureka nodes are replicating again"


@pytest.fixture
def strangers(eureka_fake):
    """Two nodes that forward nothing."""
    with FakeEureka() as other:
        yield eureka_fake, other


def urls(*nodes):
    return ",".join(node.url for node in nodes)


def test_peers_that_were_partitioned_during_a_rollout_agree(
    real_server, cluster, proxy, to_eureka, app
):
    properties = {
        "eureka.server.enable-self-preservation": "true",
        "eureka.server.renewal-percent-threshold": "0.85",
    }
    with contextlib.ExitStack() as stack:
        first, second = nodes = [Eureka(properties=dict(properties)) for _ in range(2)]
        wires = proxy(second.port), proxy(first.port)
        for node, wire in zip(nodes, wires, strict=True):
            node.forward_to(f"{wire.url}/eureka")
            stack.callback(node.close)
            node.launch()
        cluster.service(app)
        old = cluster.pods(app, 4)
        direct = proxy(second.port)
        for node in nodes:
            node.start()
        # Eureka never forwards a record's renewals if they come under half a second apart.
        timing = "--heartbeat-interval", "1s", "--eureka-cache-lag", "1s"
        daemon = to_eureka(f"{first.url},{direct.url}/eureka", *timing)

        def renewals_repeated(pods):
            records = [stored(second, app, pod) for pod in pods]
            direct.requests.clear()
            for record in records:
                renewed(second, record)
            return [request for request in direct.requests if request.startswith("PUT")]

        eventually_equal(lambda: renewals_repeated(old), [])

        for wire in wires:
            wire.refuse()
        eventually(lambda: SPLIT in daemon.output)
        direct.refuse()  # Now only a listing can tell what it misses.
        new = cluster.roll(app)
        eventually_equal(lambda: first.addresses(app), ips(*new))
        eventually(lambda: "eureka node unavailable" in daemon.output)
        direct.heal()
        eventually_equal(lambda: second.addresses(app), ips(*new))
        assert renewals_repeated(new)

        before = daemon.output.count(HEALED)
        for wire in wires:
            wire.heal()
        eventually(lambda: daemon.output.count(HEALED) > before)
        eventually_equal(lambda: renewals_repeated(new), [])
        assert first.addresses(app) == second.addresses(app) == ips(*new)


def test_nodes_that_are_no_peers_are_reported_and_each_is_kept(cluster, strangers, to_eureka, app):
    first, second = strangers
    cluster.service(app)
    staying, going = cluster.pods(app, 2)
    daemon = to_eureka(urls(*strangers), "--resync-interval", "1h")
    eventually_equal(lambda: second.addresses(app), ips(staying, going))
    eventually(lambda: SPLIT in daemon.output)

    cluster.remove(going)
    new = cluster.pod(app=app)
    cluster.label("Pod", staying.name, {"version": "2"})
    eventually_equal(lambda: second.addresses(app), ips(staying, new))
    renewed(second, stored(second, app, staying, version="2"))
    renewed(second, stored(second, app, new))

    second.restart()
    eventually_equal(lambda: second.addresses(app), ips(staying, new))
    assert first.addresses(app) == ips(staying, new)
    assert daemon.output.count(SPLIT) == 1


def test_a_silent_node_delays_no_write_and_catches_up(cluster, strangers, proxy, to_eureka, app):
    first, second = strangers
    wire = proxy(second.port)
    cluster.service(app)
    old = cluster.pod(app=app)
    to_eureka(f"{first.url},{wire.url}/eureka")  # Its timeout is as long as any wait here.
    stored(second, app, old)

    wire.stall()
    for _ in range(2):
        [new] = cluster.roll(app)
        eventually_equal(lambda: first.addresses(app), ips(new))
    wire.refuse()
    wire.heal()
    eventually_equal(lambda: second.addresses(app), ips(new))


def test_a_record_on_any_node_is_listed_and_removed(strangers, registry, instance):
    """`plan` and `purge` do no more than this."""
    target = registry(urls(*strangers))
    records = [target.shape(instance._replace(port=port)) for port in (1, 2, 3)]
    for node, held in zip(strangers, (records[:2], records[1:]), strict=True):
        for record in held:
            registry(node.url).register(record)
    assert target.records() == records

    target.deregister_all(records)
    assert target.flush() == []
    assert [node.instances() for node in strangers] == [[], []]


def test_purge_cleans_every_node(strangers, registry, instance, svcmirror, owner):
    for port, node in enumerate(strangers, 1):
        target = registry(node.url)
        target.register(target.shape(instance._replace(port=port)))
    svcmirror.run("purge", "--yes", "--owner", owner, "--to-eureka", urls(*strangers))
    assert [node.instances() for node in strangers] == [[], []]


def test_an_edit_on_another_node_is_undone_after_a_listing(strangers, registry, instance):
    target = registry(urls(*strangers))
    target.register(record := target.shape(instance))
    target.flush()
    strangers[1].set_metadata(instance.name, record.id, weight="0")
    assert target.records() == [record]

    target.renew(record)
    target.flush()
    assert registry(strangers[1].url).records() == [record]


def test_a_silent_first_node_is_left_out_of_the_listing_and_the_writes(
    strangers, proxy, registry, instance
):
    (wire := proxy(strangers[0].port)).stall()
    target = registry(f"{wire.url}/eureka,{strangers[1].url}", timeout=5)
    assert target.records() == []
    assert wire.requests == ["GET /eureka/vips/svcmirror-probe"]

    target.register(target.shape(instance))
    wire.refuse()
    assert len(strangers[1].instances()) == 1
    assert not any(request.startswith("POST") for request in wire.requests)
    [gap] = target.flush()
    assert wire.url in gap


def test_a_cancel_that_a_node_is_owed_never_undoes_a_later_write_to_it(
    strangers, registry, instance
):
    first, second = strangers
    target = registry(urls(first, second))
    target.deregister(record := target.shape(instance))
    first.fail(503)
    target.register(record)
    target.flush()
    assert second.instance(instance.name, record.id)


def test_a_withdrawal_on_any_node_is_seen(strangers, registry, instance):
    other = registry(strangers[1].url)
    other.register(record := other.shape(instance))
    other.deregister(record)
    assert registry(urls(*strangers)).deregistered([record]) == {record.id}


def test_purge_fails_and_names_a_node_that_is_down(eureka_fake, svcmirror, owner):
    dead_url = f"http://127.0.0.1:{free_port()}"
    nodes = f"{eureka_fake.url},{dead_url}/eureka"
    result = svcmirror.run("purge", "--yes", "--owner", owner, "--to-eureka", nodes)
    assert result.returncode == 1
    assert f"may still have records: GET {dead_url}" in result.stdout
