"""Failed reads and mass removals, which are judged for each registry on its own."""

import pytest

from adapters.core.deletion_guard import WINDOW
from adapters.core.scope import Shard
from tests.imports.bench import HOLD, Bench, instance, rules, service

FLEET = [service(f"app-{n}", f"10.0.0.{n + 1}") for n in range(20)]
ADDRESSES = {found.instances[0].address for found in FLEET}


@pytest.fixture(params=["entries", "services"])
def bench(request):
    return Bench(request.param).lists("eureka", *FLEET)


def test_half_of_a_registrys_instances_may_go_at_once(bench):
    bench.lists("eureka", *FLEET[:10])
    assert len(bench.names()) == 10


def test_most_of_a_small_registry_may_go_at_once(bench):
    bench.lists("eureka", *FLEET[:19]).wait(WINDOW).lists("eureka", *FLEET[:1])
    assert bench.names() == {"app-0"}


def test_more_than_half_are_held_and_then_removed(bench):
    bench.lists("eureka", *FLEET[:9]).wait(HOLD - 1)
    assert (bench.addresses(), bench.held("eureka")) == (ADDRESSES, 11)
    bench.wait(1)
    assert (len(bench.names()), bench.held("eureka")) == (9, 0)


def test_endpoints_are_held_inside_a_service_that_stays():
    bench = Bench().lists("eureka", service("web", *ADDRESSES))
    assert bench.lists("eureka", service("web", "10.9.0.1")).addresses() == {*ADDRESSES, "10.9.0.1"}


def test_instances_reported_unhealthy_go_at_once_however_many(bench):
    down = [service(s.name, s.instances[0]._replace(healthy=False)) for s in FLEET]
    assert bench.lists("eureka", *down).addresses() == set()


def test_removals_add_up_over_the_polls_of_a_minute():
    fleet = [service(f"app-{n}", f"10.0.0.{n + 1}") for n in range(100)]
    bench = Bench()
    for count in (100, 75, 50, 25, 1):
        bench.lists("consul", *fleet[:count]).wait(5)
    assert (len(bench.addresses()), bench.held("consul")) == (50, 49)
    assert len(bench.wait(HOLD).addresses()) == 1


def test_deregistrations_that_the_registry_announces_go_at_once_however_many(bench):
    assert bench.lists("eureka", FLEET[0], deregistered=FLEET[1:]).names() == {"app-0"}


def test_an_announcement_ends_the_hold_on_that_instance(bench):
    bench.fails("eureka").lists("eureka").lists("eureka", deregistered=FLEET[:1])
    assert (bench.addresses(), bench.held("eureka")) == (ADDRESSES - {"10.0.0.1"}, 19)


def test_instances_that_were_replaced_while_we_were_away_go_at_once():
    bench, new = Bench().lists("eureka", service("web", *ADDRESSES)), range(1, 21)
    bench.restart()
    bench.lists("eureka", service("web", *(f"10.1.0.{n}" for n in new)))
    assert bench.addresses() == {f"10.1.0.{n}" for n in new}


def test_after_an_outage_even_one_instance_waits_but_a_later_deregistration_does_not(bench):
    bench.lists("consul", service("db", "10.1.0.1", "10.1.0.2", "10.1.0.3")).fails("consul")
    bench.lists("consul", service("db", "10.1.0.1", "10.1.0.2")).wait(5)
    bench.lists("consul", service("db", "10.1.0.1"))
    assert bench.addresses("db") == {"10.1.0.1", "10.1.0.3"}
    assert "1 instance(s) of db" in bench.problems("db")["RemovalHeld"].cause
    assert bench.wait(HOLD).addresses("db") == {"10.1.0.1"}


@pytest.mark.parametrize(("listed", "kept"), [(0, 5), (2, 5), (4, 4)])
def test_a_first_listing_that_lacks_most_of_what_is_stored_is_taken_for_a_restart(listed, kept):
    bench = Bench().lists("consul", *FLEET[:5])
    bench.restart()
    assert len(bench.lists("consul", *FLEET[:listed]).addresses()) == kept


def test_an_outage_does_not_prolong_a_hold_that_is_still_running(bench):
    bench.lists("eureka").wait(HOLD - 1).fails("eureka").lists("eureka")
    assert bench.wait(1).names() == set()


def test_a_registry_that_restarts_empty_and_refills_slowly_causes_no_write(bench):
    bench.writes.clear()
    for count in range(len(FLEET) + 1):
        bench.lists("eureka", *FLEET[:count]).wait(3)
    assert bench.held("eureka") == 0
    bench.wait(HOLD)
    assert bench.writes == []


def test_during_a_hold_the_registrys_word_still_counts(bench):
    down = service("app-0", instance("10.0.0.1", healthy=False))
    bench.lists("eureka").lists("eureka", down, FLEET[1])
    bench.lists("eureka", down, deregistered=[FLEET[1]])
    assert bench.addresses() == ADDRESSES - {"10.0.0.1", "10.0.0.2"}


def test_one_registrys_hold_does_not_freeze_another_in_the_same_entry(bench):
    bench.lists("consul", service("app-0", "10.1.0.1")).lists("eureka")
    bench.lists("consul", service("app-0", "10.1.0.2"))
    assert bench.addresses("app-0") == {"10.0.0.1", "10.1.0.2"}


def test_a_large_registry_does_not_hide_a_small_ones_mass_removal(bench):
    bench.lists("consul", service("big", *(f"10.1.0.{n + 1}" for n in range(100))))
    assert bench.lists("eureka", FLEET[0]).addresses() >= ADDRESSES


def test_a_later_mass_removal_gets_a_whole_hold_of_its_own(bench):
    bench.lists("eureka").wait(HOLD - 1)
    bench.lists("eureka", service("late", "10.2.0.1")).lists("eureka").wait(1)
    assert (bench.names(), bench.held("eureka")) == ({"late"}, 1)
    bench.wait(HOLD - 1)
    assert bench.names() == set()


def test_a_hold_does_not_run_out_while_the_registry_is_failing(bench):
    bench.lists("eureka").fails("eureka").wait(HOLD)
    assert (bench.addresses(), bench.held("eureka")) == (ADDRESSES, 20)
    assert bench.lists("eureka").wait(HOLD - 1).addresses() == ADDRESSES
    assert bench.wait(1).names() == set()


def test_a_release_ends_this_hold_but_not_the_next(bench):
    bench.lists("eureka").release()
    assert bench.names() == set()
    assert bench.lists("eureka", *FLEET).lists("eureka").addresses() == ADDRESSES


def test_after_a_restart_a_silent_registry_keeps_its_endpoints_while_others_change(bench):
    bench.lists("consul", service("app-0", "10.1.0.1"), service("db", "10.1.0.9"))
    bench.restart()
    bench.lists("consul", service("app-0", instance("10.1.0.2", (9000, "grpc")))).wait(10 * HOLD)
    assert bench.addresses() == {*ADDRESSES, "10.1.0.2"}

    bench.lists("eureka", *FLEET[1:])
    assert bench.addresses("app-0") == {"10.1.0.2"}


def test_a_mass_removal_is_doubted_across_a_restart(bench):
    bench.restart()
    assert bench.lists("eureka", FLEET[0]).addresses() == ADDRESSES
    bench.wait(HOLD)
    assert bench.names() == {"app-0"}


def test_a_standby_that_cannot_read_a_registry_takes_over_what_the_leader_last_wrote():
    leader = Bench().lists("eureka", service("web", "10.0.0.1"))
    standby = Bench()
    standby.stored, standby.writing = dict(leader.stored), False
    standby.restart()
    [newer] = leader.lists("eureka", service("web", "10.0.0.2")).stored.values()
    standby.store(newer)

    standby.writing = True
    standby.lists("consul", service("web", "10.1.0.1"))
    assert standby.addresses() == {"10.0.0.2", "10.1.0.1"}


def test_new_naming_options_remove_nothing_before_the_registry_has_listed():
    bench = Bench().lists("eureka", FLEET[0])
    bench.rules = rules(host="{name}.{registry}")
    bench.restart()
    assert bench.names() == {"app-0"}
    assert bench.lists("eureka", FLEET[0]).names() == {"app-0.eureka"}


def test_a_shard_judges_each_listing_though_only_another_shards_service_changes():
    assert Shard(0, 2).owns("mesh", "web") and not Shard(0, 2).owns("mesh", "cart")
    bench, addresses = Bench(shard=(0, 2)), [f"10.1.0.{n + 1}" for n in range(40)]
    for count in (40, 30, 20, 12):
        bench.lists("eureka", service("web", "10.0.0.1"), service("cart", *addresses[:count]))
        bench.wait(5)
    bench.lists("eureka", service("web", "10.0.0.2"), service("cart", *addresses[:12]))
    assert bench.addresses() == {"10.0.0.2"}
