"""What an import relies on in the reader of every registry, real or fake.

A test class inherits `ReaderContract` and supplies the fixture `registry`, an object with:

- `port`, where it listens on loopback, and `reader(url, gate)`;
- `add(name, id, address, port, metadata)`, `remove(name, id)`, `set_health(name, id, healthy)`.

Other tests may be using the same server.
"""

import secrets
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from adapters.core.errors import Unavailable
from adapters.core.model import ObjectRef, OwnerMark
from adapters.core.write_fence import WriteFence
from adapters.http import HttpClient
from tests.harness.support.ports import LOOPBACK
from tests.harness.support.waiting import TIMEOUT, eventually

INTERVAL = 0.01

GARBAGE = {
    "nothing": b"",
    "page": b"<html><body>Please sign in</body></html>",
    "half": b'{"applications": {"application": [{"name": "A", "inst',
    "null": b"null",
    "other object": b'{"message": "hello"}',
    "other list": b'[{"message": "hello"}]',
    "wrong types": b'{"applications": 1, "services": 1}',
    "nesting": b"[" * 100_000,
}


class Follower:
    """Calls `read` as an import does, but only while a test waits for something."""

    def __init__(self, reader):
        self.reader = reader
        self.services = None

    def read(self):
        listed = self.reader.read()
        self.services = {service.name: service for service in listed}
        assert len({(service.app, service.name) for service in listed}) == len(listed)
        return self.services

    def until(self, condition):
        """Reads until `condition()` holds, and returns what it gave."""
        __tracebackhide__ = True

        def holds():
            try:
                self.read()
            except Unavailable as error:
                raise AssertionError(error) from None
            return condition()

        return (self.services is not None and condition()) or eventually(holds)

    def instances(self, name):
        service = self.services.get(name)
        return service.instances if service else ()

    def serving(self, name):
        return {found.address for found in self.instances(name) if found.healthy}

    def deregistered(self):
        return {found.name: [i.id for i in found.instances] for found in self.reader.deregistered}

    def sees(self, name, *addresses):
        __tracebackhide__ = True
        self.until(lambda: self.serving(name) == set(addresses))


def unique(name):
    return f"{name}-{secrets.token_hex(4)}"


class ReaderContract:
    """Nothing may dial these addresses: they are not on loopback."""

    @pytest.fixture
    def follow(self, registry):
        followers = []

        def follow(port=registry.port):
            # Reading must work for `plan`, and on a replica that does not lead.
            reader = registry.reader(f"http://{LOOPBACK}:{port}", WriteFence(read_only=True))
            followers.append(Follower(reader))
            return followers[-1]

        yield follow
        for follower in followers:
            follower.reader.stop()

    @pytest.fixture
    def cart(self, registry):
        registry.add(name := unique("cart"), f"{name}-1", "10.0.0.1", 8080, {})
        return name

    @pytest.fixture
    def link(self, registry, proxy):
        return proxy(registry.port)

    def test_an_instance_is_reported_with_its_port_and_metadata(self, registry, follow):
        mark = OwnerMark("east", "default", "export").metadata(ObjectRef("Service", "shop", "till"))
        metadata = {"team": "é 日本 \"<a>&' %2F", **mark}
        registry.add(till := unique("till"), till, "10.0.0.7", 9000, metadata)
        follower = follow()
        [found] = follower.until(lambda: follower.instances(till))
        assert (found.address, found.healthy, found.metadata) == ("10.0.0.7", True, metadata)
        assert [port.number for port in found.ports] == [9000]

    @pytest.mark.parametrize("address", ["fd00::7", "vm7.example.test"])
    def test_an_address_need_not_be_ipv4(self, registry, follow, address):
        registry.add(till := unique("till"), till, address, 9000, {})
        follow().sees(till, address)

    @pytest.mark.parametrize(
        ("metadata", "ports"),
        [
            ({"secure": "false"}, {(8080, "http")}),
            ({"secure": " False", "gRPC_port": " 9090 "}, {(8080, "http"), (9090, "grpc")}),
            ({"secure": "false", "grpc_port": "8080"}, {(8080, "grpc")}),
            ({"secure": "false", "gRPC_port": "-1"}, {(8080, "http")}),
            ({"secure": "false", "protocol": "'HTTP2'"}, {(8080, "http2")}),
            ({"protocol": "tcp", "istio_protocol": "grpc"}, {(8080, "grpc")}),
        ],
    )
    def test_metadata_means_the_same_in_every_registry(self, registry, follow, metadata, ports):
        registry.add(till := unique("till"), till, "10.0.0.7", 8080, metadata)
        follower = follow()
        [found] = follower.until(lambda: follower.instances(till))
        assert set(found.ports) == ports

    def test_instances_and_services_are_followed_as_they_come_and_go(self, registry, follow, cart):
        follower = follow()
        follower.sees(cart, "10.0.0.1")
        registry.add(cart, f"{cart}-2", "10.0.0.2", 8080, {})
        follower.sees(cart, "10.0.0.1", "10.0.0.2")
        registry.add(till := unique("till"), till, "10.0.0.3", 8080, {})
        follower.sees(till, "10.0.0.3")
        registry.remove(cart, f"{cart}-1")
        follower.sees(cart, "10.0.0.2")
        registry.remove(cart, f"{cart}-2")
        follower.until(lambda: not follower.instances(cart))
        assert follower.serving(till) == {"10.0.0.3"}

    def test_a_deregistration_is_not_taken_for_a_restart(self, registry, follow, cart):
        registry.add(cart, f"{cart}-2", "10.0.0.2", 8080, {})
        follower = follow()
        follower.sees(cart, "10.0.0.1", "10.0.0.2")
        registry.remove(cart, f"{cart}-1")
        follower.sees(cart, "10.0.0.2")
        # Eureka's delta may come a moment after its listing, and then it still counts.
        follower.until(lambda: not follower.reader.outages or cart in follower.deregistered())

    def test_a_replacement_that_keeps_the_count_is_noticed(self, registry, follow, cart):
        follower = follow()
        follower.sees(cart, "10.0.0.1")
        registry.remove(cart, f"{cart}-1")
        registry.add(cart, f"{cart}-2", "10.0.0.2", 8080, {})
        follower.sees(cart, "10.0.0.2")

    def test_an_unhealthy_instance_is_reported_as_such(self, registry, follow, cart):
        follower = follow()
        for healthy in (False, True, False):
            registry.set_health(cart, f"{cart}-1", healthy)
            follower.until(lambda up=healthy: [i.healthy for i in follower.instances(cart)] == [up])

    def test_an_unchanged_service_is_the_same_object(self, registry, follow, cart):
        follower = follow()
        follower.sees(cart, "10.0.0.1")
        before = follower.services[cart]
        registry.add(till := unique("till"), till, "10.0.0.3", 8080, {})
        follower.sees(till, "10.0.0.3")
        assert follower.services[cart] is before

    def test_what_changed_during_an_outage_is_seen_after_it(self, registry, follow, cart, link):
        registry.add(till := unique("till"), till, "10.0.0.3", 8080, {})
        follower = follow(link.port)
        follower.sees(till, "10.0.0.3")
        follower.sees(cart, "10.0.0.1")
        before = follower.services[till]
        self.breaks(follower, link, link.refuse, till)
        registry.remove(cart, f"{cart}-1")
        link.heal()
        follower.sees(cart)
        assert follower.reader.outages
        # Not the same object: Eureka's cache may serve one whole listing from before it came.
        follower.until(lambda: follower.services.get(till) == before)

    @pytest.mark.parametrize("body", GARBAGE.values(), ids=GARBAGE)
    def test_garbage_is_not_an_empty_registry(self, follow, cart, link, body):
        follower = follow(link.port)
        follower.sees(cart, "10.0.0.1")
        index = {"X-Consul-Index": 9}
        self.breaks(follower, link, lambda: link.answer(200, body, headers=index), cart)

    @pytest.mark.parametrize("status", [204, 302, 401, 403, 404, 429, 500, 503])
    def test_a_refusal_is_not_an_empty_registry(self, follow, link, status):
        link.answer(status, b"" if status == 204 else b"{}")
        with pytest.raises(Unavailable):
            follow(link.port).read()

    def test_a_reply_that_is_cut_short_fails(self, follow, link):
        link.cut_replies(after=40)
        with pytest.raises(Unavailable):
            follow(link.port).read()

    def test_an_oversized_reply_fails(self, follow, cart, monkeypatch):
        monkeypatch.setitem(HttpClient.__init__.__kwdefaults__, "max_reply_bytes", 20)
        with pytest.raises(Unavailable, match="more than 20 bytes"):
            follow().read()

    def test_a_server_that_never_answers_fails(self, follow, link, monkeypatch):
        prepare = HttpClient.prepare
        hurried = {"deadline": 0.05}
        monkeypatch.setattr(HttpClient, "prepare", lambda *a, **k: prepare(*a, **k | hurried))
        link.stall_replies()
        with pytest.raises(Unavailable, match="timed out"):
            follow(link.port).read()

    def test_stopping_ends_the_reading(self, follow, cart):
        follower, has_read = follow(), threading.Event()

        def read_on():
            while True:
                follower.read()
                has_read.set()

        with ThreadPoolExecutor(1) as thread:
            reading = thread.submit(read_on)
            has_read.wait(TIMEOUT)
            follower.reader.stop()
            with pytest.raises(Unavailable, match="stopped"):
                reading.result(TIMEOUT)

    @staticmethod
    def breaks(follower, link, fault, name):
        """An answer from before the fault may still arrive, but the service must stay."""
        before = follower.services[name]
        fault()
        link.reset()
        with pytest.raises(Unavailable):
            for _ in range(10):
                assert follower.read().get(name) is before
        with pytest.raises(Unavailable):  # Now on the path that reads everything afresh.
            follower.read()
