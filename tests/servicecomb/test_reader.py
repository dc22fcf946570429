"""Reading ServiceComb for an import."""

import pytest

from adapters.core.errors import Unavailable
from adapters.core.foreign import ForeignInstance, ForeignPort
from adapters.core.model import Instance, ObjectRef, OwnerMark
from adapters.registries.servicecomb import instance_cache
from adapters.registries.servicecomb.endpoints import parse_endpoint
from adapters.registries.servicecomb.reader import ServiceCombReader
from adapters.registries.servicecomb.registry import ServiceCombRegistry
from tests.harness.contracts.reader import INTERVAL, Follower, ReaderContract
from tests.servicecomb.connecting import client_of


class Programs:
    def __init__(self, server):
        self.port, self._server, self._paths = server.port, server, {}

    def reader(self, url, fence):
        return ServiceCombReader(client_of(self._server, url, fence), INTERVAL)

    def add(self, name, id, address, port, metadata):
        host = f"[{address}]" if ":" in address else address
        self._paths[id] = self._server.add(name, f"rest://{host}:{port}", properties=metadata)

    def remove(self, name, id):
        self._server.remove(self._paths[id])

    def set_health(self, name, id, healthy):
        self._server.set_status(self._paths[id], "UP" if healthy else "OUTOFSERVICE")


class TestServiceComb(ReaderContract):
    @pytest.fixture
    def registry(self, service_center):
        return Programs(service_center)


def follow(server, environment="", url=None):
    return Follower(ServiceCombReader(client_of(server, url), INTERVAL, environment))


def test_every_field_of_an_instance_is_read(service_center):
    service_center.add(
        "Order_API",
        "rest://10.0.0.2:8443?sslEnabled=true",
        "grpc://10.0.0.2:9000",
        "highway://10.0.0.2:7070",
        "rest://[fd00::2]:8444",
        id="a",
        host="vm-1",
        app="shop",
        version="2.1.0",
        properties={"team": "blue"},
        place=("north", "north-1"),
    )
    follower = follow(service_center)
    [found] = follower.until(lambda: follower.instances("Order_API"))
    assert follower.services["Order_API"].app == "shop"
    ports = (ForeignPort(8443, "https"), ForeignPort(9000, "grpc"), ForeignPort(7070, ""))
    assert found == ForeignInstance(
        "a", "10.0.0.2", ports, True, "2.1.0", {"team": "blue"}, "north", "north-1", "vm-1"
    )._replace(status="UP")


def test_versions_are_one_service_and_go_one_by_one(service_center):
    service_center.add("cart", "rest://10.0.0.1:80", id="same", version="1.0.0")
    service_center.add("cart", "rest://10.0.0.2:80", id="same", version="2.0.0")
    follower = follow(service_center)
    follower.sees("cart", "10.0.0.1", "10.0.0.2")
    assert len({found.id for found in follower.instances("cart")}) == 2
    service_center.delete_service("cart", version="1.0.0")
    follower.sees("cart", "10.0.0.2")
    assert [found.version for found in follower.instances("cart")] == ["2.0.0"]


def test_apps_keep_their_own_instances_across_batches(service_center, monkeypatch):
    monkeypatch.setattr(instance_cache, "_BATCH_SIZE", 2)
    wanted = {(f"app{n % 2}", f"cart{n // 2}"): f"10.0.0.{n + 1}" for n in range(5)}
    for (app, name), address in wanted.items():
        service_center.add(name, f"rest://{address}:80", app=app)
    follower = follow(service_center)

    def found():
        listed = follower.reader.read()
        return {(s.app, s.name): i.address for s in listed for i in s.instances}

    follower.until(lambda: found() == wanted)


def test_only_the_chosen_environment_is_read(service_center):
    service_center.add("cart", "rest://10.0.0.1:80")
    service_center.add("till", "rest://10.0.0.2:80", environment="testing")
    service_center.add("cart", "rest://10.0.0.3:80", environment="production")
    follower = follow(service_center, "production")
    follower.sees("cart", "10.0.0.3")
    assert list(follower.services) == ["cart"]


@pytest.mark.parametrize("status", ["DOWN", "STARTING", "TESTING", "OUTOFSERVICE"])
def test_only_up_is_healthy(service_center, status):
    service_center.add("cart", "rest://10.0.0.1:80", status=status)
    follower = follow(service_center)
    [found] = follower.until(lambda: follower.instances("cart"))
    assert not found.healthy


def test_the_registry_and_the_bridges_watcher_are_left_out(servicecomb):
    for name in ("SERVICECENTER", "SERVICE-CENTER", "servicecenter-watcher", "cart"):
        servicecomb.add(name, "rest://10.0.0.1:30100")
    assert list(follow(servicecomb).read()) == ["cart"]


def test_an_odd_instance_harms_only_itself(service_center):
    service_center.add("cart", id="caller")
    service_center.add("cart", "rest://[oops", id="broken")
    service_center.add("cart", "nonsense", "rest://10.0.0.1:80", id="fine")
    follower = follow(service_center)
    follower.until(lambda: len(follower.instances("cart")) >= 2)
    found = [(one.id, one.address, len(one.ports)) for one in follower.instances("cart")]
    assert found == [("broken", "", 0), ("fine", "10.0.0.1", 1)]


def test_an_endpoint_on_loopback_gives_way_to_one_that_others_can_reach(service_center):
    service_center.add("cart", "rest://127.0.0.1:81", "rest://localhost:82", "rest://10.0.0.1:80")
    follower = follow(service_center)
    [found] = follower.until(lambda: follower.instances("cart"))
    assert (found.address, found.ports) == ("10.0.0.1", ((80, "http"),))


def test_the_empty_service_that_an_export_leaves_is_not_imported(service_center):
    service_center.define("idle")
    registry = ServiceCombRegistry(
        client_of(service_center), OwnerMark("east", "default", "export")
    )
    record = registry.shape(Instance(ObjectRef("Service", "shop", "cart"), "cart", "10.0.0.1", 80))
    registry.register(record)
    follower = follow(service_center)
    follower.sees("cart", "10.0.0.1")
    registry.deregister(record)
    follower.until(lambda: list(follower.services) == ["idle"])


@pytest.mark.parametrize(
    ("endpoint", "parsed"),
    [
        ("rest://10.0.0.1:80/?urlPrefix=%2Fapi", ("10.0.0.1", (80, "http"))),
        ("REST://VM.example.test:80?sslEnabled=false", ("vm.example.test", (80, "http"))),
        ("http://[fd00::1]:443?a=b&sslEnabled=true", ("fd00::1", (443, "https"))),
        ("rest://10.0.0.1:80?protocol=http2", ("10.0.0.1", (80, "http2"))),
        ("redis://10.0.0.1:6379", ("10.0.0.1", (6379, "redis"))),
        ("10.0.0.1:80", ("10.0.0.1", (80, ""))),
        ("rest://10.0.0.1", None),
        ("rest://10.0.0.1:0", None),
        ("rest://10.0.0.1:70000", None),
        ("rest://:80", None),
    ],
)
def test_endpoints_are_parsed(endpoint, parsed):
    assert parse_endpoint(endpoint) == parsed


def test_a_poll_is_two_calls_and_decodes_only_what_changed(servicecomb):
    paths = [servicecomb.add(f"cart{n}", "rest://10.0.0.1:80") for n in range(1000)]
    decoded = []
    listing = instance_cache.InstanceCache(
        client_of(servicecomb), lambda key, *_: decoded.append(key.name)
    )
    assert len(listing.read()) == 1000
    decoded.clear()
    servicecomb.requests.clear()
    servicecomb.set_status(paths[7], "DOWN")
    assert len(listing.read()) == 1000
    assert (decoded, len(servicecomb.requests)) == (["cart7"], 2)


def test_revisions_from_before_a_failure_are_not_trusted(servicecomb):
    servicecomb.add("cart", "rest://10.0.0.1:80")
    follower = follow(servicecomb)
    follower.read()
    servicecomb.fail()
    with pytest.raises(Unavailable, match="500011"):
        follower.read()
    servicecomb.restart_empty()  # Its revisions start over, and so repeat.
    servicecomb.add("cart", "rest://10.0.0.2:80")
    servicecomb.heal()
    follower.read()
    assert follower.serving("cart") == {"10.0.0.2"}


def test_a_restart_between_two_polls_is_mended_by_the_periodic_full_read(servicecomb, monkeypatch):
    monkeypatch.setattr("adapters.registries.polling.FULL_READ_INTERVAL", 0.1)
    servicecomb.add("cart", "rest://10.0.0.1:80")
    follower = follow(servicecomb)
    follower.read()
    servicecomb.restart_empty()
    servicecomb.add("cart", "rest://10.0.0.2:80")
    follower.sees("cart", "10.0.0.2")


def test_a_failure_inside_the_batch_fails_the_read_unless_the_service_is_gone(servicecomb):
    for name in ("cart", "till"):
        servicecomb.add(name, "rest://10.0.0.1:80")
    servicecomb.failing_queries["cart"] = 500003
    with pytest.raises(Unavailable, match="500003"):
        follow(servicecomb).read()
    servicecomb.failing_queries["cart"] = 400012
    assert list(follow(servicecomb).read()) == ["till"]


@pytest.mark.parametrize(
    "answer",
    [
        "{}",
        '{"services": {}}',
        '{"services": {"notModified": [0]}}',
        '{"services": {"updated": [{"index": 1, "rev": "1"}]}}',
        '{"services": {"updated": [{"index": 0, "rev": "1", "instances": "none"}]}}',
        '{"services": {"updated": [{"index": 0, "rev": "1", "instances": [{}]}]}}',
    ],
)
def test_a_batch_answer_that_does_not_fit_the_question_fails(servicecomb, proxy, answer):
    servicecomb.add("cart", "rest://10.0.0.1:80")
    link = proxy(servicecomb.port)
    link.answer(200, answer, matching="instances/action")
    with pytest.raises(Unavailable):
        follow(servicecomb, url=link.url).read()


def test_a_restart_between_two_polls_is_told_from_the_last_instance_leaving(servicecomb):
    only, follower = servicecomb.add("cart", "rest://10.0.0.1:8080"), follow(servicecomb)
    follower.sees("cart", "10.0.0.1")
    servicecomb.remove(only)
    follower.sees("cart")
    assert follower.reader.outages == 0

    for name in ("cart", "till"):
        servicecomb.add(name, "rest://10.0.0.1:8080")
    follower.sees("till", "10.0.0.1")
    servicecomb.restart_empty()
    servicecomb.add("cart", "rest://10.0.0.1:8080")
    assert (follower.read().keys(), follower.reader.outages) == ({"cart"}, 1)


def test_a_restart_is_noticed_though_every_definition_is_back_under_its_id(servicecomb):
    servicecomb.clock = lambda: 1000
    servicecomb.add("cart", "rest://10.0.0.1:8080")
    follower, service_id = follow(servicecomb), servicecomb.define("cart")
    follower.sees("cart", "10.0.0.1")
    servicecomb.restart_empty()
    servicecomb.clock = lambda: 1003
    assert servicecomb.define("cart") == service_id
    follower.read()
    assert (follower.serving("cart"), follower.reader.outages) == (set(), 1)
