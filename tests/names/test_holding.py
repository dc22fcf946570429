"""Who holds a name, through everything that can happen to a cluster, a registry or svcmirror."""

import itertools

import pytest

from adapters.controllers.services.view import ExportView
from adapters.core.scope import Shard, shard_of
from adapters.kube.objects import ENDPOINT_SLICES, SERVICES
from tests.names.site import Site


@pytest.fixture
def site():
    return Site().start().run(5)


@pytest.fixture
def held(site):
    """prod holds `web`, and dev wants it."""
    return site.deploy("prod").run(5).deploy("dev").run(5)


def ever_registered(site, namespace):
    network = {"prod": "-10.0.0.", "dev": "-10.1.0."}[namespace]
    return any(network in key for key in site.store.sent("register"))


def test_the_second_namespace_is_not_registered_and_both_are_told(held):
    assert (held.told("prod"), held.told("dev")) == ({"NameWanted"}, {"NameTaken"})
    assert held.under() == ["prod"]
    assert held.undeploy("dev").told("prod") == set()


@pytest.mark.parametrize("asked", ["payment-service", "PAYMENT-Service"])
def test_an_annotation_joins_no_other_namespace_in_any_letter_case(site, asked):
    site.deploy("prod", "pay", name="Payment-Service").run(5).deploy("dev", "test", name=asked)
    assert site.told("dev", "test") == {"NameTaken"}
    assert site.under("payment-service") == ["prod"]


def restart(site):
    site.start()


def take_over(site):
    site.start(leading=False).run(30).lead(True)


def crash(site):
    site.crash(*site.actors("mirror"))


def empty_the_registry(site):
    site.store.records.clear()


def scale_to_zero(site):
    site.scale("prod", 0).run(3600)


def reinstall(site):
    site.undeploy("prod").run(200).deploy("prod")


UPSETS = (restart, take_over, crash, empty_the_registry, scale_to_zero, reinstall)


@pytest.mark.parametrize("upset", UPSETS)
def test_the_holder_lasts_without_a_lease(held, upset):
    upset(held)
    assert held.run(90).scale("prod", 2).run(90).under() == ["prod", "prod"]
    assert not ever_registered(held, "dev")


@pytest.mark.parametrize(("first", "second"), list(itertools.permutations(UPSETS, 2)))
def test_with_a_lease_it_lasts_through_any_two_upsets_together(held, first, second):
    held.renew_lease()
    first(held)
    second(held)
    assert held.run(90).scale("prod", 2).run(90).under() == ["prod", "prod"]
    assert not ever_registered(held, "dev")


def test_a_service_found_alone_and_scaled_to_zero_holds_its_name(site):
    site.deploy("prod", pods=0).start().run(5).deploy("dev").run(5)
    assert site.scale("prod", 1).run(5).under() == ["prod"]


def test_a_standby_follows_what_the_leader_puts_in_the_lease(held):
    lease, held.lease = held.renew_lease().lease, {}
    held.start(leading=False).run(30).memory.recall(lease)
    held.store.records.clear()
    held.run(5).lead(True)
    assert held.run(5).under() == ["prod"]


def test_the_lease_carries_only_contested_names(held):
    held.deploy("prod", "alone").run(5)
    assert held.renew_lease().lease == {"svcmirror/name-holders.toy": '{"web":["prod"]}'}
    assert held.undeploy("dev").run(5).renew_lease().lease == {}


class TestNoneIsGuessed:
    def test_when_all_is_lost_and_there_is_neither_lease_nor_file(self, held):
        held.store.records.clear()
        held.start()
        assert held.told("prod") == held.told("dev") == {"NameContested"}
        assert held.under() == []
        assert held.undeploy("dev").run(5).under() == ["prod"]

    def test_between_services_that_come_before_their_pods(self, site):
        site.deploy("dev", pods=0).run(1).deploy("prod", pods=0).run(1)
        assert site.scale("dev", 1).run(5).scale("prod", 1).run(5).under() == []

    def test_by_the_order_in_which_namespaces_are_read(self, site):
        site.deploy("dev").deploy("prod").start(listed=False).run(0.1).relist(pause=2)
        assert site.run(60).under() == []
        assert site.store.sent("register") == []

    def test_on_the_word_of_one_side(self, site):
        assert site.deploy("prod").deploy("dev", allow_namespaces="prod").run(5).under() == []
        site.deploy("prod", allow_namespaces="dev")
        assert site.run(5).under() == ["dev", "prod"]


def test_a_namespace_that_cannot_be_read_keeps_its_names_and_delays_others_briefly(held):
    held.deploy("dev", "other").start(listed=False)
    for kind, namespace in itertools.product((SERVICES, ENDPOINT_SLICES), ("dev", "canary")):
        held.informers[kind.kind, namespace].replace(dict(held.objects[kind.kind, namespace]))
    assert held.run(20).under("other") == ["dev"]
    held.store.records.clear()
    assert "dev" not in held.run(3600).under()


class TestReservation:
    @pytest.mark.parametrize(
        "give_up",
        [
            lambda site: site.undeploy("prod"),
            lambda site: site.deploy("prod", enabled="false"),
            lambda site: site.deploy("prod", name="other"),
        ],
        ids=["deleted", "disabled", "renamed"],
    )
    def test_it_lasts_for_the_removal_hold(self, held, give_up):
        assert give_up(held).told("dev") == {"NameReserved"}
        assert held.run(230).under() == []
        assert held.run(15).under() == ["dev"]
        assert held.deploy("prod").told("prod") == {"NameTaken"}

    def test_it_covers_a_rival_that_comes_later(self, site):
        site.deploy("prod").run(5).undeploy("prod").run(100).deploy("dev")
        assert site.run(190).under() == []
        assert site.run(20).under() == ["dev"]

    def test_it_covers_a_name_given_up_while_svcmirror_was_away(self, held):
        held.undeploy("prod").start()
        assert held.run(290).under() == []
        assert held.run(90).under() == ["dev"]

    def test_it_lasts_through_a_restart_with_a_lease(self, held):
        held.undeploy("prod").run(100).renew_lease().start()
        assert held.run(190).under() == []
        assert held.run(120).under() == ["dev"]


class TestConsent:
    @pytest.fixture
    def hosting(self, held):
        return held.deploy("prod", allow_namespaces=" Canary, dev ").run(5)

    def test_it_admits_the_guest_without_a_warning(self, hosting):
        assert hosting.under() == ["dev", "prod"]
        assert hosting.told("prod") == hosting.told("dev") == set()

    @pytest.mark.parametrize("upset", [lambda _: None, restart, take_over])
    def test_it_can_be_taken_back(self, hosting, upset):
        upset(hosting)
        assert hosting.run(90).deploy("prod").run(1).under() == ["prod"]
        assert hosting.run(600).under() == ["prod"]

    def test_a_listing_that_lags_does_not_bring_the_guest_back(self, hosting):
        before = dict(hosting.store.records)
        hosting.deploy("prod").run(1).store.records.update(before)
        assert hosting.run(600).under() == ["prod"]

    def test_a_guest_cannot_invite_another(self, held):
        held.deploy("prod", allow_namespaces="dev").deploy("dev", allow_namespaces="canary")
        assert held.deploy("canary").run(5).under() == ["dev", "prod"]

    def test_a_typo_in_it_evicts_nobody(self, hosting):
        hosting.deploy("prod", allow_namespaces="dev/web")
        assert hosting.run(90).under() == ["dev", "prod"]
        assert hosting.start().run(90).under() == ["dev", "prod"]
        assert hosting.store.sent("deregister") == []

    def test_the_guest_outlasts_its_host(self, hosting):
        assert hosting.undeploy("prod").run(100).under() == ["dev"]
        assert hosting.run(300).deploy("prod").told("prod") == {"NameTaken"}
        assert hosting.under() == ["dev"]


class TestNameOwner:
    def test_it_wins_over_the_holder_and_its_consent(self, held):
        held.deploy("prod", allow_namespaces="canary").deploy("canary").run(5)
        held.owners = ["W*=dev"]
        assert held.start().told("prod") == held.told("canary") == {"NameTaken"}
        assert held.under() == ["dev"]

    def test_it_keeps_a_name_for_a_namespace_that_has_yet_to_want_it(self):
        site = Site("web=prod").start().deploy("dev").deploy("dev", "other").run(5)
        assert (site.under(), site.under("other")) == ([], ["dev"])

    def test_its_namespaces_share_without_a_warning(self):
        site = Site("web=prod,dev").start().deploy("dev").deploy("prod")
        assert site.told("prod") == set()
        assert site.under() == ["dev", "prod"]


class TestUpgrade:
    @pytest.fixture
    def upgraded(self):
        site = Site("*=prod,dev").start().deploy("dev").deploy("prod").run(5)
        site.owners = ()
        return site

    @pytest.mark.parametrize("upgrade", [restart, take_over])
    def test_a_shared_name_stays_shared_with_a_warning(self, upgraded, upgrade):
        upgrade(upgraded)
        assert upgraded.told("prod") == upgraded.told("dev") == {"NameShared"}
        upgraded.scale("dev", 2).deploy("canary").run(5)
        assert upgraded.under() == ["dev", "dev", "prod"]
        assert upgraded.store.sent("deregister") == []

    def test_neither_side_can_evict_the_other(self, upgraded):
        upgraded.start().run(5).deploy("dev", allow_namespaces="prod").run(90).deploy("dev")
        assert upgraded.run(90).under() == ["dev", "prod"]

    def test_no_record_goes_while_the_registry_cannot_be_listed_yet(self, upgraded):
        upgraded.slowness["list"] = 45
        assert upgraded.start().run(200).under() == ["dev", "prod"]
        assert upgraded.store.sent("deregister") == []


class TestOneBadObject:
    @pytest.mark.parametrize("upset", [lambda _: None, restart, take_over])
    def test_a_rename_to_a_taken_name_leaves_it_under_its_former_one(self, site, upset):
        site.deploy("prod").deploy("dev", "test").run(5).deploy("dev", "test", name="web").run(5)
        upset(site)
        site.run(5).scale("dev", 2, "test").run(600)
        assert (site.under(), site.under("test")) == (["prod"], ["dev", "dev"])
        site.deploy("prod", allow_namespaces="dev").run(5)
        assert (site.under(), site.under("test")) == (["dev", "dev", "prod"], [])
        assert site.deploy("canary", "test").run(400).under("test") == ["canary"]

    @pytest.mark.parametrize("upset", [lambda _: None, restart])
    def test_a_holder_with_a_typo_keeps_its_name(self, site, upset):
        site.deploy("prod", "front", name="web").run(5).deploy("dev").run(5)
        site.deploy("prod", "front", nmae="web").run(5)
        upset(site)
        assert site.run(5).scale("prod", 0, "front").run(3600).under() == []
        assert site.scale("prod", 1, "front").run(5).under() == ["prod"]

    def test_a_service_that_can_register_nothing_contests_no_name(self, site):
        assert site.deploy("dev", port="none").deploy("prod").run(5).under() == ["prod"]

    def test_a_bug_in_its_translation_lets_no_rival_in(self, held, monkeypatch):
        monkeypatch.setattr(ExportView, "desired", lambda *_: 1 / 0)
        assert held.scale("dev", 2).run(90).under() == ["prod"]


def test_two_services_of_one_namespace_share_a_name(site):
    site.deploy("prod").deploy("prod", "web-v2", name="web")
    assert (site.told("prod"), site.told("prod", "web-v2")) == ({"NameShared"}, set())
    assert site.under() == ["prod", "prod"]
    assert site.undeploy("prod", "web-v2").told("prod") == set()


class TestAnotherShardsHolder:
    @pytest.fixture
    def site(self):
        """The shard of dev/web, which is not that of prod/web."""
        total = next(n for n in range(2, 9) if shard_of("dev/web", n) != shard_of("prod/web", n))
        return Site(shard=Shard(shard_of("dev/web", total), total)).start().run(5)

    def test_it_counts_before_any_listing_shows_its_records(self, held):
        assert held.told("dev") == {"NameTaken"}
        assert held.deploy("prod", allow_namespaces="dev").run(1).under() == ["dev"]

    def test_its_reservation_runs_though_this_shard_had_nothing_to_do(self, site):
        site.deploy("prod").run(5).undeploy("prod").run(100).deploy("dev")
        assert site.run(190).under() == []
        assert site.run(20).under() == ["dev"]
