"""Two shards that each see their own namespace ask for a new name first."""

import itertools
import random

import pytest

from adapters.core.scope import Shard, shard_of
from tests.names.site import Site

TOTAL = next(n for n in range(2, 9) if shard_of("dev/web", n) != shard_of("prod/web", n))


class Shards:
    """The shards of prod/web and of dev/web, with one registry. Each has its own watches."""

    def __init__(self):
        self.prod, self.dev = self.both = [
            Site(shard=Shard(shard_of(f"{namespace}/web", TOTAL), TOTAL))
            for namespace in ("prod", "dev")
        ]
        self.store = self.dev.store = self.prod.store
        self.under = self.prod.under
        for site in self.both:
            site.start()
        self.run(5)

    def run(self, seconds):
        for _ in range(int(seconds * 2)):
            for site in self.both:
                site.run(0.5)
        return self

    def see_their_own(self, **say):
        self.prod.deploy("prod", **say)
        self.dev.deploy("dev", **say)
        return self

    def see_the_others(self, **say):
        self.prod.deploy("dev", **say)
        self.dev.deploy("prod", **say)
        return self


@pytest.fixture
def shards():
    return Shards()


def test_neither_registers_if_their_watches_are_a_moment_apart(shards):
    shards.see_their_own().run(1).see_the_others().run(200)
    assert shards.store.sent("register") == []
    assert shards.prod.told("prod") == shards.dev.told("dev") == {"NameContested"}


def test_a_name_with_no_rival_waits_only_that_moment_and_only_once(shards):
    shards.prod.deploy("prod")
    assert shards.run(2.5).under() == ["prod"]
    assert shards.prod.scale("prod", 2).run(0.1).under() == ["prod", "prod"]


def test_without_shards_it_does_not_wait():
    assert Site().start().run(5).deploy("prod").run(0.1).under() == ["prod"]


def test_a_renamed_service_keeps_its_records_while_it_waits(shards):
    shards.prod.deploy("prod").run(5).deploy("prod", name="new").run(1)
    assert (shards.under(), shards.under("new")) == (["prod"], [])
    assert (shards.run(5).under(), shards.under("new")) == ([], ["prod"])


@pytest.mark.parametrize("lag", [10, 200])
def test_if_both_have_registered_they_agree_on_one(shards, lag):
    assert shards.see_their_own().run(5).under() == ["dev", "prod"]
    assert shards.run(lag).see_the_others().run(60).under() == ["dev"]
    assert (shards.prod.told("prod"), shards.dev.told("dev")) == ({"NameTaken"}, {"NameWanted"})
    for site in shards.both:
        site.start()
    assert shards.run(600).under() == ["dev"]


@pytest.mark.parametrize("shown", ["prod", "dev"])
def test_they_agree_though_a_listing_shows_only_one_side(shards, shown):
    records = shards.see_their_own().run(5).see_the_others().store.records
    shards.store.stale_listing = {k: r for k, r in records.items() if r.source.namespace == shown}
    shards.run(60).store.stale_listing = None
    assert shards.run(120).under() == ["dev"]
    assert not any("-10.1.0." in key for key in shards.store.sent("deregister"))


def test_they_agree_though_the_registry_was_down_for_long(shards):
    shards.store.down = {"list", "register"}
    shards.see_their_own().run(5).see_the_others().run(600).store.down = set()
    assert shards.run(120).under() == ["dev"]


def test_namespaces_that_allow_each_other_both_stay(shards):
    both = {"allow_namespaces": "dev,prod"}
    shards.see_their_own(**both).run(5).see_the_others(**both)
    assert shards.run(200).under() == ["dev", "prod"]
    assert shards.store.sent("deregister") == []


def reserved_for_canary(shards):
    for site in shards.both:
        site.deploy("canary")
    shards.run(600)
    for site in shards.both:
        site.undeploy("canary")
    return shards


def test_they_agree_on_a_name_whose_reservation_ends(shards):
    reserved_for_canary(shards).run(100).see_their_own().run(300)
    assert len(shards.store.sent("register")) == 3  # Canary's, and one by each shard.
    assert shards.see_the_others().run(60).under() == ["dev"]


def test_neither_registers_if_they_ask_just_as_a_reservation_ends(shards):
    reserved_for_canary(shards).run(299.5).see_their_own().run(1).see_the_others().run(200)
    assert shards.under() == []


@pytest.mark.parametrize("is_in_the_lease", [False, True])
def test_a_holder_of_some_standing_never_yields(shards, is_in_the_lease):
    """As when a new --name-owner has reached only one shard so far."""
    for site in shards.both:
        site.deploy("prod").run(3)
        if is_in_the_lease:  # Before a listing has shown its record.
            site.memory.recall({site.memory.key: '{"web":["prod"]}'})
        site.run(600).deploy("dev")
    shards.dev.owners = ["web=prod,dev"]
    shards.dev.start()
    assert shards.run(200).under() == ["dev", "prod"]
    assert shards.store.sent("deregister") == []


@pytest.mark.parametrize("seed", range(20))
def test_whatever_the_delays_the_name_ends_with_one_namespace_or_is_contested(shards, seed):
    chance = random.Random(seed)
    shards.prod.slowness["list"], shards.dev.slowness["list"] = chance.sample(range(30), 2)
    sightings = list(itertools.product(shards.both, ("prod", "dev")))
    for site, namespace in chance.sample(sightings, len(sightings)):
        site.deploy(namespace)
        shards.run(chance.choice([0, 1, 3, 50]))
    registered = shards.run(200).under()
    assert len(registered) == min(1, len(shards.store.sent("register")))
