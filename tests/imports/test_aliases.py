"""`--import-alias`: a readable name, and no gap for the callers of the former one."""

import pytest

from adapters.controllers.imports.naming.aliases import Alias, by_service
from adapters.core.scope import shard_of
from tests.imports.bench import RETAIN, Bench, instance, service
from tests.imports.moving import Move

VM, OTHER = "192.0.2.1", "192.0.2.2"
ORDERS = service("order_service", VM)
[HASHED] = Bench().lists("eureka", ORDERS).names()
ALIAS = "ORDER_SERVICE=orders"


@pytest.fixture(params=["entries", "services"])
def form(request):
    return request.param


def aliased(bench, *aliases):
    bench.rules = bench.rules.with_aliases(by_service(map(Alias.parse, aliases)))
    bench.restart()
    return bench


def leads(bench):
    return {name: bench.addresses(name) for name in bench.names()}


@pytest.mark.parametrize("text", [ALIAS, ' "order_service" = Orders ', f"'default/{ALIAS}'"])
def test_an_alias_takes_the_place_of_the_hashed_name(form, text):
    assert leads(aliased(Bench(form), text).lists("eureka", ORDERS)) == {"orders": {VM}}


def test_an_alias_names_one_app():
    apps = [service("pay", VM, app="default"), service("pay", OTHER, app="Shop")]
    bench = aliased(Bench(), "shop/pay=till").lists("servicecomb", *apps)
    assert leads(bench) == {"pay": {VM}, "till": {OTHER}}


@pytest.mark.parametrize(
    ("before", "after", "old", "new"),
    [
        ([], [ALIAS], HASHED, "orders"),
        ([ALIAS], [], "orders", HASHED),
        ([ALIAS], ["order_service=sales"], "orders", "sales"),
    ],
)
def test_the_former_name_follows_the_instances_until_retention_ends(form, before, after, old, new):
    bench = aliased(Bench(form, retain=RETAIN), *before).lists("eureka", ORDERS)
    address = bench.spec(old).get("addresses")

    aliased(bench, *after)
    assert leads(bench) == {old: {VM}, new: {VM}}  # Even before the registry has answered.
    assert bench.spec(old).get("addresses") == address
    assert new in bench.problems(old)["Renamed"].cause

    bench.lists("eureka", ORDERS).wait(RETAIN - 1).restart()
    bench.lists("eureka", service("order_service", instance(VM, healthy=False), OTHER))
    assert leads(bench) == {old: {OTHER}, new: {OTHER}}
    assert leads(bench.wait(1)) == {new: {OTHER}}


def test_the_former_name_waits_for_another_shard_to_write_the_new_one():
    total = next(
        n for n in range(2, 9) if len({shard_of(f"mesh/{x}", n) for x in (HASHED, "orders")}) > 1
    )
    old, new = (Bench(shard=(shard_of(f"mesh/{x}", total), total)) for x in (HASHED, "orders"))
    aliased(old.lists("eureka", ORDERS), ALIAS).fails("eureka").lists("eureka")
    assert leads(old) == {HASHED: {VM}}  # Held, although the new name is not this shard's.

    new.stored = dict(old.stored)
    aliased(new, ALIAS)
    old.wait(60).follow(new)
    assert leads(old) == {"orders": {VM}}


def test_a_name_that_only_pods_serve_can_get_an_alias(form):
    move = Move(form, retain=RETAIN)
    move.cluster.service("ledger", say={"name": "ORDER_SERVICE"})
    move.cluster.pods("10.0.0.1")
    move.lists("eureka", ORDERS).lists("eureka", deregistered=[ORDERS])

    aliased(move, ALIAS).lists("eureka").cluster.lists()
    move.cluster.pods("10.0.0.1", "10.0.0.2", unready=["10.0.0.1"])

    assert move.calls(HASHED) == move.calls("orders") == {(8080, "http", "10.0.0.2", 3000)}
    assert leads(move.wait(RETAIN)) == {"orders": {"10.0.0.2"}}


def test_an_alias_never_takes_the_calls_of_a_service_that_has_the_name(form):
    listing = [ORDERS, service("orders", OTHER)]
    bench = aliased(Bench(form).lists("eureka", *listing), ALIAS).lists("eureka", *listing)
    assert (leads(bench), bench.writes) == ({HASHED: {VM}, "orders": {OTHER}}, [])
    assert list(bench.problems(HASHED)) == ["AliasTaken"]


def test_a_later_service_does_not_take_an_alias():
    bench = aliased(Bench(), ALIAS).lists("eureka", ORDERS)
    bench.lists("eureka", ORDERS, service("orders", OTHER))
    [other] = bench.names() - {"orders"}
    assert leads(bench) == {"orders": {VM}, other: {OTHER}}
    assert "NameTaken" in bench.problems(other)


def test_both_names_go_when_the_service_has_gone():
    bench = aliased(Bench(retain=RETAIN).lists("eureka", ORDERS), ALIAS).lists("eureka", ORDERS)
    bench.lists("eureka", deregistered=[ORDERS])
    assert leads(bench) == {HASHED: set(), "orders": set()}
    assert bench.wait(RETAIN).names() == set()


def test_lookalikes_that_match_one_alias_never_get_each_others_calls():
    listing = [service("pay", VM, app="default"), service("Pay", OTHER, app="default")]
    bench = Bench(retain=RETAIN).lists("servicecomb", *listing)
    before = leads(bench)
    for _ in range(2):
        assert leads(aliased(bench, "pay=till")) == before | {"till": {VM}}
        assert leads(bench.lists("servicecomb", *listing)) == before | {"till": {VM}}


def test_the_former_name_gets_no_instances_of_the_new_names_other_registries():
    bench = Bench(retain=RETAIN).lists("eureka", ORDERS).lists("consul", service("orders", OTHER))
    assert leads(aliased(bench, ALIAS)) == {HASHED: {VM}, "orders": {OTHER, VM}}
    bench.lists("eureka", ORDERS).lists("consul", service("orders", OTHER))
    assert leads(bench) == {HASHED: {VM}, "orders": {OTHER, VM}}
