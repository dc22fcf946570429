"""An object outlives the service that it was imported for."""

import pytest

from tests.imports.bench import RETAIN, Bench, instance, rules, service

WEB, DB = service("web", "10.0.0.1"), service("db", "10.0.0.2")


@pytest.fixture(params=["entries", "bridge", "services"])
def shape(request):
    return request.param


@pytest.fixture
def bench(shape):
    """The only instance of `web` has just deregistered."""
    return Bench(shape, retain=RETAIN).lists("eureka", WEB, DB).lists("eureka", DB)


def test_the_endpoints_go_at_once_and_the_object_when_its_time_is_up(shape, bench):
    ports = Bench(shape).lists("eureka", WEB).spec("web")["ports"]
    assert (bench.addresses("web"), bench.spec("web")["ports"]) == (set(), ports)
    assert "until 2027-01-16T08:00:00Z" in bench.problems("web")["Retained"].cause
    assert bench.wait(RETAIN - 1).names() == {"web", "db"}
    assert bench.wait(1).names() == {"db"}


def test_a_service_that_returns_is_as_before_and_its_time_starts_anew(shape, bench):
    bench.wait(RETAIN - 1).lists("eureka", WEB, DB)
    assert bench.objects("web") == Bench(shape).lists("eureka", WEB).objects("web")
    assert "web" in bench.lists("eureka", DB).wait(RETAIN - 1).names()


def test_our_restart_neither_rewrites_it_nor_resets_its_time(bench):
    bench.wait(RETAIN - 10).restart()
    assert bench.lists("eureka", DB).wait(9).writes == []
    assert bench.wait(1).names() == {"db"}


def test_a_standby_goes_by_the_leaders_time(shape, bench):
    standby = Bench(shape, retain=RETAIN)
    standby.writing = False
    standby.lists("eureka", WEB, DB).wait(100).lists("eureka", DB).follow(bench)
    assert standby.take_over().writes == []
    assert standby.wait(RETAIN - 100).names() == {"db"}


def test_it_is_not_deleted_while_the_registry_cannot_say_whether_it_is_back(bench):
    assert "web" in bench.fails("eureka").wait(2 * RETAIN).names()
    bench.restart()
    assert "web" in bench.wait(RETAIN).names()
    assert bench.lists("eureka", DB).names() == {"db"}


def test_what_an_option_excludes_goes_at_once_even_while_the_registry_is_down(shape, bench):
    bench.rules = rules(shape, exclude=("web", "db"))
    bench.restart()
    assert bench.names() == set()


def test_it_is_retained_while_only_our_own_exports_have_its_name(bench):
    pod = instance("10.1.0.1", metadata={"svcmirror-owner": "east"})
    bench.lists("eureka", WEB, DB).lists("eureka", service("web", pod), DB)
    assert (bench.names(), bench.addresses("web")) == ({"web", "db"}, set())


def test_its_name_does_not_pass_to_a_lookalike_until_it_is_deleted(bench):
    bench.lists("eureka", DB, service("Web", "10.6.6.6"))
    assert bench.addresses("web") == set()
    bench.lists("eureka", DB).wait(RETAIN).wait(1).lists("eureka", DB, service("Web", "10.6.6.6"))
    assert bench.addresses("web") == {"10.6.6.6"}


def test_a_dual_stack_service_keeps_both_addresses():
    bench = Bench("services", retain=RETAIN).lists("eureka", service("web", "10.0.0.1", "fd00::1"))
    assert bench.lists("eureka").spec("web")["ipFamilyPolicy"] == "PreferDualStack"


@pytest.mark.parametrize("written", ["soon", "2999-01-01T00:00:00Z"])
def test_a_time_that_cannot_be_right_is_replaced(bench, written):
    [retained] = bench.objects("web")
    retained["metadata"]["annotations"]["svcmirror/retained-since"] = written
    bench.restart()
    assert "web" in bench.lists("eureka", DB).wait(RETAIN - 1).names()
    assert "web" not in bench.wait(1).names()
