"""Addresses that mean nothing off their own machine. Nothing here is dialled or looked up."""

import pytest

from tests.imports.bench import Bench, instance, service

LOCAL = [
    *("127.0.0.1", "127.0.1.1", " 127.0.0.1 ", "::1", "::ffff:127.0.0.1", "0x7f000001", "127.1"),
    *("0.0.0.0", "0.0.0.1", "::", "255.255.255.255", "224.0.0.1", "169.254.7.7", "fe80::1"),
    *("localhost", "LocalHost.", "localhost.localdomain", "localhost6.localdomain6"),
    *("ip6-localhost", "ip6-loopback", "pay.localhost", "host.docker.internal"),
]


@pytest.fixture(params=["entries", "services", "bridge"])
def bench(request):
    return Bench(request.param)


@pytest.mark.parametrize("address", LOCAL)
def test_it_gives_way_to_the_instances_ip(bench, address):
    bench.lists("eureka", service("pay", instance(address, ip="10.0.0.2")))
    assert (bench.addresses(), bench.problems("pay")) == ({"10.0.0.2"}, {})


@pytest.mark.parametrize("address", LOCAL)
def test_without_a_better_one_the_instance_is_skipped(bench, address):
    bench.lists("eureka", service("pay", "10.0.0.1", instance(address, ip="127.0.0.1")))
    assert bench.addresses() == {"10.0.0.1"}
    assert repr(address) in bench.problems("pay")["InstanceSkipped"].cause


@pytest.mark.parametrize(
    "address", ["localhost-db.example.test", "db.corp.local", "vm.ec2.internal", "240.0.0.1"]
)
def test_one_that_only_looks_local_is_imported(address):
    assert Bench().lists("eureka", service("pay", address)).addresses() == {address}


def test_one_that_an_earlier_version_stored_goes_without_a_hold(monkeypatch):
    pay = service("pay", instance("localhost.localdomain", ip="10.0.0.2"), "127.0.0.1")
    with monkeypatch.context() as earlier:
        earlier.setattr(
            "adapters.controllers.imports.discovery.converter.is_local", lambda _: False
        )
        bench = Bench().lists("eureka", pay)
    assert bench.addresses() == {"localhost.localdomain", "127.0.0.1"}
    bench.restart()
    assert bench.lists("eureka", pay).addresses() == {"10.0.0.2"}
