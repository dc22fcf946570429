"""Reading Eureka for an import."""

import itertools
import json

import pytest

from adapters.core.errors import Unavailable
from adapters.core.foreign import ForeignPort
from adapters.core.write_fence import WriteFence
from adapters.registries.eureka.client import EurekaClient
from adapters.registries.eureka.reader import EurekaReader
from tests.harness.contracts.reader import INTERVAL, Follower, ReaderContract, unique
from tests.harness.fakes.eureka import FakeEureka
from tests.harness.servers.eureka import Eureka
from tests.harness.support.waiting import TIMEOUT, eventually
from tests.http.scripted import ScriptedServer, answer


def reader_of(origin, fence=None):
    url, fence = f"{origin}/eureka", fence or WriteFence()
    return EurekaReader(
        EurekaClient(url, option="--from-eureka", fence=fence, timeout=TIMEOUT), INTERVAL
    )


class Programs:
    reader = staticmethod(reader_of)

    def __init__(self, server):
        self.port, self._server = server.port, server
        self.remove = server.evict

    def add(self, name, id, address, port, metadata):
        self._server.register(name, id, address, port, metadata=metadata)

    def set_health(self, name, id, healthy):
        self._server.set_status(name, id, "UP" if healthy else "OUT_OF_SERVICE")


class TestEureka(ReaderContract):
    @pytest.fixture
    def registry(self, any_eureka):
        return Programs(any_eureka)


def test_a_real_servers_deltas_suffice_for_each_kind_of_change(eureka, proxy):
    link, cart = proxy(eureka.port), unique("cart")
    follower, serials = Follower(reader_of(link.url)), itertools.count()
    follower.read()

    def followed_without_a_full_read():
        """Another test's lease may run out at a bad moment, so this may take several tries."""
        link.requests.clear()
        eureka.register(cart, instance := f"{cart}-{next(serials)}", "10.0.0.1")
        follower.sees(cart, "10.0.0.1")
        eureka.set_status(cart, instance, "OUT_OF_SERVICE")
        follower.sees(cart)
        eureka.evict(cart, instance)
        follower.until(lambda: cart not in follower.services)
        assert instance in follower.until(lambda: follower.deregistered().get(cart))
        return set(link.requests) == {"GET /eureka/apps/delta"}

    eventually(followed_without_a_full_read)


@pytest.mark.parametrize(
    "server",
    [pytest.param(Eureka, marks=pytest.mark.server), FakeEureka],
    ids=["deltas", "none"],
)
def test_a_restart_between_two_polls_is_noticed_though_others_have_registered_again(
    request, server
):
    if server is Eureka:
        request.getfixturevalue("real_server")
    with server() as eureka:
        eureka.register("export", "export", "10.0.0.1")
        eureka.register("cart", "cart", "10.0.0.2")
        eventually(lambda: len(eureka.instances()) == 2)
        follower = Follower(reader_of(eureka.origin))
        follower.sees("cart", "10.0.0.2")
        eureka.restart()
        eureka.register("export", "export", "10.0.0.1")
        eventually(eureka.instances)
        assert (follower.read().keys(), follower.reader.outages) == ({"export"}, 1)


def test_instances_on_one_host_that_have_no_id_are_told_apart_by_amazons(eureka):
    cart, amazon = unique("cart"), {"@class": "com.netflix.appinfo.AmazonInfo", "name": "Amazon"}
    for port in (8080, 8081):
        data_center = amazon | {"metadata": {"instance-id": f"i-{port}"}}
        eureka.register(cart, None, "10.0.0.1", port, dataCenterInfo=data_center)
    follower = Follower(reader_of(eureka.origin))

    def ports():
        return {found.id: found.ports[0].number for found in follower.instances(cart)}

    follower.until(lambda: ports() == {"i-8080": 8080, "i-8081": 8081})
    eureka.evict(cart, "i-8080")
    follower.until(lambda: ports() == {"i-8081": 8081})


def instance(id="a", app="CART", **fields):
    return {
        "instanceId": id,
        "app": app,
        "hostName": "10.0.0.1",
        "ipAddr": "10.0.0.1",
        "status": "UP",
        "port": {"$": 8080, "@enabled": "true"},
        "securePort": {"$": 443, "@enabled": "false"},
        "dataCenterInfo": {"name": "MyOwn"},
        **fields,
    }


def listing(hash_code, *instances):
    apps = [{"name": one["app"], "instance": [one]} for one in instances]
    body = {"applications": {"apps__hashcode": hash_code, "application": apps}}
    return answer(200, json.dumps(body).encode())


def reads(*answers, count):
    """The ids in each read's result, and what was asked for."""
    with ScriptedServer(*answers) as server:
        reader = reader_of(server.url)
        ids = [[i.id for service in reader.read() for i in service.instances] for _ in range(count)]
        return ids, [request.target.removeprefix("/eureka") for request in server.requests]


def test_a_delta_that_matches_its_hash_code_is_applied_in_order():
    changes = [
        instance("a", actionType="DELETED"),
        instance("b", actionType="DELETED"),
        instance("b", actionType="ADDED"),
        instance("c", actionType="MODIFIED", status="DOWN"),
    ]
    ids, asked = reads(listing("UP_1_", instance("a")), listing("DOWN_1_UP_1_", *changes), count=3)
    assert ids == [["a"], ["b", "c"], ["b", "c"]]
    assert asked == ["/apps", "/apps/delta", "/apps/delta"]


@pytest.mark.parametrize(
    "delta",
    [listing("UP_2_", instance("a", actionType="DELETED")), answer(403), answer(200, b"{}")],
    ids=["another hash code", "deltas are off", "garbage"],
)
def test_a_delta_that_cannot_be_trusted_leads_to_a_full_read(delta):
    first, second = listing("UP_1_", instance("a")), listing("UP_2_", instance("a"), instance("b"))
    ids, asked = reads(first, delta, second, count=2)
    assert (ids, asked) == ([["a"], ["a", "b"]], ["/apps", "/apps/delta", "/apps"])


def test_only_an_instances_last_entry_in_a_delta_announces_its_removal():
    changes = [instance(id, actionType="DELETED") for id in "ab"] + [instance("b")]
    with ScriptedServer(listing("UP_1_", instance("a")), listing("UP_1_", *changes)) as server:
        follower = Follower(reader_of(server.url))
        assert follower.until(follower.deregistered) == {"cart": ["a"]}


@pytest.mark.parametrize(
    ("changes", "outages"), [([], 1), ([instance("b", actionType="DELETED")], 0)]
)
def test_a_loss_is_an_outage_unless_the_delta_explains_it(changes, outages):
    first, last = listing("UP_2_", instance("a"), instance("b")), listing("UP_1_", instance("a"))
    with ScriptedServer(first, listing("UP_7_", *changes), last) as server:
        reader = reader_of(server.url)
        assert [len(reader.read()[0].instances) for _ in range(2)] == [2, 1]
        assert reader.outages == outages


def test_a_delta_that_empties_the_registry_announces_its_last_instance():
    only, deleted = (
        listing("UP_1_", instance("a")),
        listing("", instance("a", actionType="DELETED")),
    )
    with ScriptedServer(only, deleted) as server:
        follower = Follower(reader_of(server.url))
        assert follower.until(follower.deregistered) == {"cart": ["a"]}
        assert (follower.services, follower.reader.outages) == ({}, 0)


@pytest.mark.parametrize(
    ("status", "outages"),
    [
        (answer(200, b"<server-uptime>00:02</server-uptime>"), 0),
        (answer(200, b"<server-uptime>3 days 00:00</server-uptime>"), 0),
        (answer(200, b"<server-uptime>00:00</server-uptime>"), 1),
        (answer(404), 1),
    ],
    ids=["minutes", "days", "just started", "no status"],
)
def test_without_deltas_uptime_tells_the_last_instance_leaving_from_a_restart(status, outages):
    with ScriptedServer(
        listing("UP_1_", instance("a")), answer(403), listing(""), status
    ) as server:
        reader = reader_of(server.url)
        assert [len(reader.read()) for _ in range(2)] == [1, 0]
        assert reader.outages == outages


def test_after_a_gap_longer_than_deltas_are_kept_everything_is_read(monkeypatch):
    monkeypatch.setattr("adapters.registries.eureka.reader._MAX_GAP", 0)
    ids, asked = reads(listing("UP_1_", instance("a")), listing("UP_1_", instance("b")), count=2)
    assert (ids, asked) == ([["a"], ["b"]], ["/apps", "/apps", "/status"])


def read_one(*instances):
    with ScriptedServer(listing(f"UP_{len(instances)}_", *instances)) as server:
        return reader_of(server.url).read()


def test_the_registry_itself_is_left_out():
    flagged = instance(app="DISCOVERY", isCoordinatingDiscoveryServer="true")
    services = read_one(flagged, instance(app="EUREKA"), instance(app="Order_API"))
    assert [service.name for service in services] == ["order_api"]


ON_8443 = {"$": 8443, "@enabled": "true"}


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({}, {"ports": (ForeignPort(8080, "http"),), "metadata": {}, "healthy": True}),
        ({"securePort": ON_8443}, {"ports": ((8080, "http"), (8443, "https"))}),
        ({"port": ON_8443, "securePort": ON_8443}, {"ports": ((8443, "https"),)}),
        ({"port": {"$": "80", "@enabled": "false"}}, {"ports": ()}),
        ({"metadata": {"istio.protocol": "GRPC"}}, {"ports": ((8080, "grpc"),)}),
        ({"metadata": {"gRPC_port": "9090"}}, {"ports": ((8080, "http"), (9090, "grpc"))}),
        ({"metadata": {"gRPC_port": "-1"}}, {"ports": ((8080, "http"),)}),
        ({"metadata": {"@class": "java.util.Collections$EmptyMap"}}, {"metadata": {}}),
        ({"metadata": {"version": "2", "zone": "a"}}, {"version": "2", "zone": "a"}),
        ({"dataCenterInfo": {"metadata": {"availability-zone": "eu-1a"}}}, {"zone": "eu-1a"}),
        ({"hostName": "vm.example.test"}, {"address": "vm.example.test", "ip": "10.0.0.1"}),
        ({"hostName": "3f2a9c"}, {"address": "10.0.0.1", "machine": "3f2a9c"}),
        ({"hostName": "[fd00::1]"}, {"address": "fd00::1"}),
        ({"status": "STARTING"}, {"healthy": False}),
    ],
)
def test_an_instance_is_read_as_eurekas_callers_would(fields, expected):
    [service] = read_one(instance(**fields))
    assert {name: getattr(service.instances[0], name) for name in expected} == expected


@pytest.mark.parametrize(
    "body",
    [
        {"applications": {}},
        {"applications": {"apps__hashcode": "UP_1_", "application": [{"instance": [{"a": 1}]}]}},
    ],
)
def test_a_listing_with_parts_missing_is_not_an_empty_registry(body):
    with ScriptedServer(answer(200, json.dumps(body).encode())) as server:
        reader = reader_of(server.url)
        with pytest.raises(Unavailable):
            reader.read()


def test_an_instance_without_a_data_center_does_not_fail_the_whole_read():
    [service] = read_one(instance("a"), instance("b", dataCenterInfo=None))
    assert [found.id for found in service.instances] == ["a", "b"]


def test_something_else_in_an_instances_place_is_not_taken_for_an_unhealthy_one():
    with pytest.raises(Unavailable, match="no instance"):
        read_one({"app": "CART", "message": "hello"})
