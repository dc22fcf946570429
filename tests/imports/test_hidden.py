"""Stored endpoints that a first listing lacks, where an ACL may be the reason."""

import pytest

from adapters.core.foreign import Hidden
from tests.harness.support.waiting import eventually, eventually_equal
from tests.imports.bench import HOLD, Bench, service
from tests.imports.registries import InConsul

A, B, C = "10.0.0.1", "10.0.0.2", "10.0.0.3"
CART, TILL = service("cart", A, B), service("till", C)
SIGNS = {
    "a marked service": ([service("cart", A)._replace(is_partial=True), TILL], Hidden(), B),
    "few nodes": ([service("cart", A), TILL], Hidden(instances=True), B),
    "few services": ([CART], Hidden(services=True), C),
}


@pytest.fixture
def bench():
    bench = Bench().lists("consul", CART, TILL)
    bench.restart()
    return bench


@pytest.mark.parametrize(("listed", "hidden", "missing"), SIGNS.values(), ids=SIGNS)
class TestWhatMayBeHidden:
    def test_stays_until_full_rights_show_it_gone(self, bench, listed, hidden, missing):
        bench.lists("consul", *listed, hidden=hidden).wait(HOLD).wait(10 * HOLD)
        assert bench.addresses() == {A, B, C}
        assert "ACL" in bench.problems("cart" if missing == B else "till")["RemovalHeld"].cause
        bench.lists("consul", *(found._replace(is_partial=False) for found in listed))
        assert bench.addresses() == {A, B, C} - {missing}

    def test_goes_when_an_operator_says_so(self, bench, listed, hidden, missing):
        bench.lists("consul", *listed, hidden=hidden).release()
        assert bench.addresses() == {A, B, C} - {missing}

    def test_is_not_brought_back_by_a_standby(self, bench, listed, hidden, missing):
        leader = Bench().lists("consul", CART, TILL)
        bench.writing = False
        bench.lists("consul", *listed, hidden=hidden)
        bench.follow(leader.lists("consul", *listed))
        assert bench.take_over().addresses() == {A, B, C} - {missing}


def test_hidden_services_do_not_keep_an_instance_of_one_that_is_seen_whole(bench):
    bench.lists("consul", service("cart", A), TILL, hidden=Hidden(services=True))
    assert bench.addresses() == {A, C}


def test_a_narrow_token_does_not_keep_what_the_reader_saw_go(bench):
    narrow = Hidden(services=True, instances=True)
    bench.lists("consul", CART, TILL, hidden=narrow)
    assert bench.lists("consul", service("cart", A), hidden=narrow).addresses() == {A}


def test_a_restart_with_a_narrower_token_loses_nothing(imports, consul_acl, prefix, tmp_path):
    def register(node, name, address):
        record = {"ID": f"{name}-{address}", "Service": f"{prefix}-{name}", "Port": 80}
        body = {"Node": f"{prefix}-{node}", "Address": "10.0.9.1"}
        consul_acl.put("catalog/register", body | {"Service": record | {"Address": address}})

    def start(nodes):
        rules = {"service": "", "node": nodes}.items()
        policy = "\n".join(f'{kind}_prefix "{name}" {{ policy = "read" }}' for kind, name in rules)
        (token := tmp_path / "token").write_text(consul_acl.token(policy))
        options = ("--consul-token-file", token, "--import-include", f"{prefix}-*")
        return imports.start(*InConsul(consul_acl).option(), *options, "--removal-hold", "1ms")

    def addresses():
        return [imports.addresses(f"{prefix}-{name}") for name in ("cart", "till")]

    for node, name, address in [("seen", "cart", A), ("other", "cart", B), ("other", "till", C)]:
        register(node, name, address)
    first = start("")
    eventually_equal(addresses, [{A, B}, {C}])
    first.stop()
    start(f"{prefix}-seen")
    eventually(lambda: any(e["reason"] == "InstancesHidden" for e in imports.cluster.list("Event")))
    register("seen", "cart", "10.0.0.4")
    eventually_equal(addresses, [{A, B, "10.0.0.4"}, {C}])
