"""A gateway before a real Consul refuses every transaction that names one service."""

from tests.harness.support.cluster import pod_address
from tests.harness.support.waiting import eventually, eventually_equal


def test_only_the_refused_service_suffers_and_it_gets_an_event(
    cluster, consul, proxy, mirror, name
):
    (gateway := proxy(consul.port)).answer(500, containing=b'"Service":"refused"')
    cluster.service("refused", selector=None)
    cluster.slice("refused", [pod_address() for _ in range(200)])
    cluster.service(name)
    first = cluster.pod(app=name)
    mirror("--to-consul", gateway.url)

    [event] = eventually(lambda: cluster.events("refused"))
    assert event["reason"] == "CallsRefused"
    second = cluster.pod(app=name)
    eventually_equal(lambda: consul.srv(name), {(first.ip, 8080), (second.ip, 8080)})
    assert (consul.instances("refused"), cluster.events(name)) == ([], [])
