"""An app's instances are imported apart where Spring's callers see them apart."""

import pytest

from adapters.core.model import ObjectRef, OwnerMark
from adapters.registries.eureka.vips import AppInstance, VipGrouping, parse_vips
from tests.eureka.test_reader import instance as stored
from tests.eureka.test_reader import read_one, reader_of
from tests.harness.contracts.reader import Follower, unique
from tests.harness.servers.eureka import SpringClient
from tests.harness.support.waiting import eventually_equal
from tests.imports.bench import Bench, instance, service

A, B, C = "10.0.0.1", "10.0.0.2", "10.0.0.3"
POD = "10.1.0.1"  # Another cluster exports it.
MARK = OwnerMark("west", "default", "eureka").metadata(ObjectRef("Service", "shop", "cart"))


class Import:
    """Of the app `billing`, whose instances are given as vips by address."""

    def __init__(self, **options):
        self.bench, self.grouping = Bench(**options), VipGrouping()

    def restart(self):
        self.bench.restart()
        self.grouping = VipGrouping()

    def of(self, vips, **other_apps):
        apps = {
            app: [
                AppInstance(instance(at, metadata=MARK if at == POD else {}), parse_vips(text))
                for at, text in found.items()
            ]
            for app, found in {"billing": vips, **other_apps}.items()
        }
        self.grouping.regroup(apps)
        self.bench.lists("eureka", *self.grouping.services.values())
        return {name: self.bench.addresses(name) for name in self.bench.names()}


@pytest.mark.parametrize(
    ("vips", "imported"),
    [
        ({A: "billing", B: " BILLING"}, {"billing": {A, B}}),
        ({A: "pay", B: "pay", C: ""}, {"billing": {A, B, C}}),
        ({A: "pay,billing", B: "billing, pay,"}, {"billing": {A, B}}),
        ({A: "billing", B: "billing-canary", C: ""}, {"billing": {A, C}, "billing-canary": {B}}),
        ({A: "billing", B: "billing,canary"}, {"billing": {A, B}, "canary": {B}}),
        ({A: "blue", B: "green"}, {"billing": {A, B}, "blue": {A}, "green": {B}}),
        ({B: "billing-prod"}, {"billing": {B}}),
        ({B: "billing-canary"}, {"billing-canary": {B}}),
        ({POD: "billing", B: "billing-canary"}, {"billing": {POD}, "billing-canary": {B}}),
        ({A: "pay", B: "Canary-pay"}, {"billing": {A}, "pay": {A}, "canary-pay": {B}}),
    ],
)
def test_an_app_is_split_only_if_its_instances_disagree(vips, imported):
    assert Import().of(vips) == imported


def test_an_app_that_agrees_on_anothers_name_does_not_join_it():
    assert Import().of({A: "billing"}, copy={B: "billing"}) == {"billing": {A}, "copy": {B}}


def test_a_canary_that_is_left_alone_keeps_its_name_and_gets_no_other():
    imported = Import(retain=60)
    imported.of({A: "billing", B: "canary"})
    assert imported.of({B: "canary"}) == {"billing": set(), "canary": {B}}


@pytest.mark.parametrize("first", [A, POD])
def test_a_vip_that_comes_after_the_apps_own_stays_apart_across_restarts(first):
    imported = Import(retain=60)
    imported.of({first: "billing"})
    assert imported.of({POD: "billing", B: "next"}) == {"billing": {POD}, "next": {B}}
    imported.restart()
    assert imported.of({POD: "billing", B: "next"}) == {"billing": {POD}, "next": {B}}
    assert imported.of({C: "next", B: "next"}) == {"billing": set(), "next": {B, C}}
    imported.restart()
    assert imported.of({B: "next"}) == {"billing": set(), "next": {B}}
    assert imported.of({A: "billing", B: "next,billing"}) == {"billing": {A, B}, "next": {B}}


def test_vms_with_a_vip_of_their_own_keep_the_apps_name_when_they_return_after_the_pods():
    imported = Import()
    imported.of({A: "pay"})
    imported.of({})
    imported.of({POD: "billing"})
    assert imported.of({POD: "billing", A: "pay"}) == {"billing": {POD, A}}
    imported.restart()
    assert imported.of({POD: "billing", A: "pay"}) == {"billing": {POD, A}}


def test_an_app_that_is_a_canary_by_name_keeps_it():
    assert Import().of({}, **{"web-canary": {A: "canary"}}) == {"web-canary": {A}}


def test_a_vip_that_was_imported_stays_when_the_app_agrees_again_and_after_a_restart():
    imported = Import()
    assert imported.of({A: "blue"}) == {"billing": {A}}
    imported.of({A: "blue", B: "green"})
    assert imported.of({B: "green"}) == {"billing": {B}, "green": {B}}
    imported.restart()
    assert imported.of({B: "green", C: "green"}) == {"billing": {B, C}, "green": {B, C}}


def test_an_app_that_was_stored_merged_is_split_in_place():
    imported = Import()
    imported.bench.lists("eureka", service("billing", A, B))
    imported.restart()
    assert imported.of({A: "billing", B: "canary"}) == {"billing": {A}, "canary": {B}}
    assert len(imported.bench.writes) == 2  # One for each, so `billing` was never without A.


def test_an_export_that_joins_an_app_does_not_take_its_name_from_the_others():
    services = read_one(
        stored("vm", vipAddress="x"), stored("pod", vipAddress="cart", metadata=MARK)
    )
    named = {one.name: [i.id for i in one.instances] for one in services if not one.is_alias}
    assert named == {"cart": ["pod", "vm"]}


def test_a_canary_beside_an_export_is_read_apart():
    services = read_one(
        stored("vm", vipAddress="cart-canary"), stored("pod", vipAddress="cart", metadata=MARK)
    )
    named = {one.name: [i.id for i in one.instances] for one in services if not one.is_alias}
    assert named == {"cart": ["pod"], "cart-canary": ["vm"]}


def test_the_services_are_those_that_a_spring_caller_finds(eureka):
    app = unique("billing")
    canary = f"{app}-canary"
    for address, vip in {A: app, B: canary.upper(), C: f"{app},{canary}"}.items():
        eureka.register(app, f"{app}-{address}", address, vipAddress=vip)
    follower = Follower(reader_of(eureka.origin))
    follower.sees(app, A, C)
    follower.sees(canary, B, C)
    with SpringClient(eureka.url) as spring:
        eventually_equal(
            lambda: [{found["id"] for found in spring.find(name)} for name in (app, canary)],
            [{found.id for found in follower.instances(name)} for name in (app, canary)],
        )
    eureka.evict(app, f"{app}-{B}")
    follower.until(lambda: follower.deregistered().get(canary) == [f"{app}-{B}"])
