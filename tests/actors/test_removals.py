"""What is removed and when: restarts, takeovers, replacements and doubtful removals."""

import pytest

from actors.messages import Shutdown, Signal
from adapters.core.interfaces import Debounce
from tests.actors.toys import TYPO
from tests.actors.world import World, addresses

FIRST = "web-10.0.0.1"


def writes(world):
    return world.store.sent("register") + world.store.sent("deregister")


@pytest.fixture
def crowd(world):
    """Forty objects of one instance each."""
    for number in range(40):
        world.put(f"app{number}", ready=addresses(1, first=number))
    world.run().store.requests.clear()
    return world


def vanish(world, count):
    for number in range(count):
        world.delete(f"app{number}", announced=False)


def test_a_restart_adopts_what_is_there_and_confirms_it_at_once(web):
    web.start().run()
    assert writes(web) == []
    assert sorted(web.store.sent("renew")) == sorted(web.wanted())
    assert web.stats.registered == 3


def test_a_record_that_only_a_stale_listing_shows_is_registered_at_once(web):
    web.store.stale_listing = dict(web.store.records)
    del web.store.records[FIRST]
    assert web.start().run().store.records == web.wanted()


def test_a_restart_removes_what_went_meanwhile_and_updates_what_changed(web):
    web.put("web", ready=addresses(2, first=1), label="v2", announced=False)
    web.start().run()
    assert web.store.records == web.wanted()
    assert web.store.sent("deregister") == [FIRST]


def test_until_the_source_has_listed_records_are_renewed_and_none_is_removed(web):
    web.start(listed=False).run(600)
    assert writes(web) == []
    assert web.now - min(web.store.renewed_at.values()) <= 30.1
    assert not web.stats.synced
    web.relist()
    assert writes(web.run()) == []
    assert web.stats.synced


def test_a_target_that_cannot_be_listed_is_still_written_to():
    world = World()
    world.store.down = {"list"}
    world.start().put("web", ready=addresses(2))
    assert world.run(21).store.records == world.wanted()
    assert len(world.events("listing failed")) == 1


def test_a_listing_that_hangs_lets_no_lease_lapse(web):
    web.slowness["list"] = 120.0
    started_at = web.now
    assert min(web.start().run(35).store.renewed_at.values()) > started_at


def test_a_slow_listing_is_waited_for_so_that_nothing_is_rewritten(web):
    web.slowness["list"] = 25.0
    assert writes(web.start().run(60)) == []


def test_a_listing_that_trails_our_writes_causes_no_more_of_them():
    world = World(listing_lag=30.0, resync_interval=5.0).start()
    world.put("web", ready=addresses(2))
    world.run(40).store.stale_listing = dict(world.store.records)
    world.put("web", ready=addresses(2, first=1), label="v2")
    world.run().store.requests.clear()
    assert writes(world.run(25)) == []


def test_an_edit_is_repaired_by_the_next_resync(web):
    web.store.records[FIRST] = web.store.records[FIRST]._replace(content="edited")
    assert web.run(61).store.records == web.wanted()
    assert writes(web) == [FIRST]


def test_a_record_that_renews_but_is_missing_from_two_listings_is_written_again(web):
    """As when somebody has stripped it of our mark."""
    web.store.stale_listing = {k: r for k, r in web.store.records.items() if k != FIRST}
    assert writes(web.run(61)) == []
    assert writes(web.run(60)) == [FIRST]


def test_an_old_id_goes_only_once_the_new_one_is_registered(web):
    web.store.rejected = {"shop-10.0.0.1"}
    web.put("web", alias="shop")
    web.run(100)
    assert sorted(web.store.records) == ["shop-10.0.0.2", "shop-10.0.0.3", FIRST]
    assert web.now - web.store.renewed_at[FIRST] <= 30.1
    web.store.rejected = set()
    assert web.run(11).store.records == web.wanted()


def test_an_old_id_does_not_wait_once_its_endpoint_is_dead(web):
    web.store.down = {"register"}
    web.put("web", alias="shop")
    web.run(0.1).put("web", ready=addresses(2, first=1), unready=addresses(1))
    assert FIRST not in web.run(0.1).store.records


def test_an_id_that_two_objects_want_passes_from_one_to_the_other_without_a_gap(web):
    web.put("twin", ready=addresses(3), alias="web")
    web.run()
    assert {problem.reason for _, problem in web.published} == {"IdConflict"}
    web.delete("web")
    assert web.run().store.records == web.wanted()
    assert web.store.sent("deregister") == []


def test_a_conflict_over_many_ids_is_reported_once(web):
    web.put("twin", ready=addresses(3), alias="web")
    assert len(web.run().published) == 1


def test_an_object_that_inherits_an_id_still_loses_its_held_records_in_time(web):
    web.put("twin", ready=addresses(30, first=3))
    web.run().put("twin", ready=addresses(3), alias="web", announced=False)
    assert web.start().run(5).stats.held == 30
    web.delete("web")
    assert web.run(305).store.records == web.wanted()


def test_after_a_restart_a_faulty_object_keeps_its_records_while_they_are_ready(web):
    web.put("web", faulty=True)
    web.start().run(400)
    assert (len(web.store.records), writes(web)) == (3, [])
    assert {problem for _, problem in web.published} == {TYPO}
    web.put("web", ready=addresses(2, first=1), unready=addresses(1))
    assert writes(web.run()) == [FIRST]


def test_a_bug_in_translating_one_object_harms_no_other(web):
    web.put("web", label="untranslatable")
    web.put("cart", ready=addresses(1))
    assert len(web.run(100).store.records) == 4
    assert web.events("actor crashed") == []


@pytest.mark.parametrize("revealed_by", ["relist", "start"])
def test_an_unannounced_mass_removal_is_held_and_renewed_for_five_minutes(crowd, revealed_by):
    vanish(crowd, 21)
    getattr(crowd, revealed_by)()
    crowd.run(295)
    assert (len(crowd.store.records), crowd.stats.held) == (40, 21)
    assert crowd.now - min(crowd.store.renewed_at.values()) <= 30.1
    crowd.run(10)
    assert (crowd.store.records, crowd.stats.held) == (crowd.wanted(), 0)


def test_a_rollout_while_we_were_away_is_not_held(world):
    world.put("web", ready=addresses(24))
    world.run().put("web", ready=addresses(24, first=24), announced=False)
    world.store.requests.clear()
    assert world.start().run(5).store.records == world.wanted()
    verbs = [request.verb for request in world.store.requests if "register" in request.verb]
    assert verbs == ["register"] * 24 + ["deregister"] * 24
    assert world.events("mass removal held") == []


def test_replaced_records_stay_until_their_replacements_are_registered(web):
    web.slowness["register"] = 105
    web.put("web", ready=addresses(1, first=3), announced=False)
    assert len(web.start().run(100).store.records) == 3
    assert web.run(11).store.records == web.wanted()


def test_a_refused_replacement_keeps_no_missing_record(web):
    web.store.rejected = {"web-10.0.0.4"}
    web.put("web", ready=addresses(2, first=3), announced=False)
    assert list(web.start().run(5).store.records) == ["web-10.0.0.5"]


def test_a_replaced_record_that_turns_out_dead_waits_no_longer(web):
    web.slowness["register"] = 105
    web.put("web", ready=addresses(1, first=3), announced=False)
    web.start().run(5).put("web", unready=addresses(1))
    assert sorted(web.run(11).store.records) == ["web-10.0.0.2", "web-10.0.0.3"]


def test_replaced_records_count_towards_the_size_of_the_source(world):
    world.put("web", ready=addresses(10))
    world.put("gone", ready=addresses(19))
    world.run().put("web", ready=addresses(10, first=10), announced=False)
    world.delete("gone", announced=False)
    assert world.start().run(5).stats.held == 19


def test_exactly_half_is_not_a_mass_removal(crowd):
    vanish(crowd, 20)
    crowd.relist()
    assert crowd.run().store.records == crowd.wanted()


def test_newcomers_do_not_hide_a_mass_removal(crowd):
    vanish(crowd, 30)
    crowd.put("big", ready=addresses(100), announced=False)
    crowd.relist()
    assert crowd.run(5).stats.held == 30


def test_newcomers_do_not_hide_a_mass_removal_from_a_start_that_reads_the_target_last(crowd):
    vanish(crowd, 30)
    crowd.put("big", ready=addresses(100), announced=False)
    crowd.slowness["list"] = 5.0
    assert crowd.start().run(10).stats.held == 30


def test_a_removal_that_joins_a_hold_late_gets_its_own_five_minutes(crowd):
    vanish(crowd, 21)
    crowd.relist()
    vanish(crowd.run(290), 40)
    crowd.relist()
    assert (len(crowd.run(295).store.records), crowd.stats.held) == (19, 19)
    assert (crowd.run(10).store.records, crowd.stats.held) == ({}, 0)


def test_a_hold_does_not_run_out_while_the_source_is_down(crowd):
    vanish(crowd, 40)
    crowd.relist()
    crowd.run(10).informer.error_log.failed("it is down")
    assert len(crowd.run(600).store.records) == 40
    crowd.informer.touch()
    assert crowd.run(5).store.records == {}


def test_small_removals_far_apart_do_not_add_up(crowd):
    for count in (15, 25):
        vanish(crowd.run(100), count)
        crowd.relist()
        assert crowd.run().store.records == crowd.wanted()


def test_an_announced_mass_removal_is_not_held(crowd):
    for name in list(crowd.apps):
        crowd.delete(name)
    assert crowd.run().store.records == {}


def test_endpoints_known_to_be_dead_are_never_held(crowd):
    for name, app in list(crowd.apps.items()):
        crowd.put(name, ready=frozenset(), unready=app.ready, announced=False)
    assert crowd.start().run().store.records == {}


def test_held_records_that_come_back_are_not_touched(crowd):
    apps = dict(crowd.apps)
    vanish(crowd, 40)
    crowd.relist()
    crowd.run(60).apps = apps
    crowd.relist()
    assert crowd.run().stats.held == 0
    assert writes(crowd.run(400)) == []


def test_a_hold_can_be_released_and_does_not_delay_announced_removals(crowd):
    vanish(crowd, 30)
    crowd.relist()
    crowd.run().delete("app39")
    assert crowd.run().store.sent("deregister") == ["app39-10.0.0.40"]
    crowd.tell(Signal.RELEASE_HOLDS)
    assert crowd.run().store.records == crowd.wanted()


def test_a_standby_sends_nothing_and_takes_over_without_a_write(web):
    web.start(leading=False).run(200)
    assert (web.store.requests, web.stats.synced) == ([], True)
    web.lead(True)
    assert writes(web.run()) == []
    assert web.stats.registered == 3


def test_a_new_leader_at_once_removes_what_it_saw_die_while_it_stood_by(web):
    web.start(leading=False).run().put("web", ready=addresses(2, first=1))
    web.run(15).lead(True)
    assert writes(web.run()) == [FIRST]


def test_a_new_leader_whose_watch_is_behind_keeps_what_it_has_not_heard_of(web):
    del web.apps["web"]
    web.start(leading=False).run(5).informer.is_silent = True
    web.lead(True)
    assert writes(web.run(100)) == []
    web.informer.touch()
    assert web.run(3).store.records == {}


@pytest.mark.parametrize("is_real", [True, False])
def test_a_record_that_another_process_wrote_is_judged_only_by_a_current_watch(web, is_real):
    web.informer.is_silent = True
    web.put("web", ready=addresses(4), announced=False)
    web.store.records.update(web.wanted())
    assert writes(web.run(100)) == []
    web.put("web", ready=addresses(4 if is_real else 3))
    web.informer.touch()
    assert web.run(5).store.records == web.wanted()


def test_an_orphan_that_appears_later_goes_with_the_next_resync(web):
    web.store.records["stray"] = web.store.records[FIRST]._replace(id="stray", address="10.9.9.9")
    assert web.run(65).store.records == web.wanted()


def test_a_leader_that_sees_its_successor_lets_go_of_everything(web):
    web.lead(False)
    assert web.run(200).store.requests == []
    assert web.stats.registered == 0


@pytest.mark.parametrize(
    ("deregister", "leased", "left"),
    [
        (False, True, 3),
        (False, False, 3),
        (True, True, 0),
        (True, False, 0),
    ],
)
def test_a_stop_removes_only_what_it_is_told_to(deregister, leased, left):
    world = World(leased=leased).start()
    world.put("web", ready=addresses(3))
    world.run().tell(Shutdown(deregister))
    assert len(world.run(0.5).store.records) == left
    roles = [event["role"] for event in world.events("actor stopped")]
    assert roles == [*["instance"] * 3, "endpoint", "mirror", "root"]


def test_a_stop_leaves_an_old_id_whose_successor_is_not_registered_yet(web):
    web.store.down = {"register"}
    web.put("web", alias="shop", ready=addresses(2), unready=addresses(1, first=2))
    web.run(0).tell(Shutdown(deregister=False))
    assert sorted(web.run(2).store.records) == [FIRST, "web-10.0.0.2"]


def test_a_stop_does_not_wait_forever_for_a_dead_target(web):
    web.store.down = {"deregister"}
    web.tell(Shutdown(deregister=True))
    assert web.run(21).actors() == []


def test_debounced_changes_wait_for_quiet_but_not_forever():
    world = World(debounce=Debounce(quiet=1, longest=10, burst=1000)).start().run()
    for number in range(19):
        world.put("web", ready=addresses(1), label=f"v{number}")
        assert writes(world.run(0.5)) == []
    world.put("web", label="last")
    assert writes(world.run(0.6)) == [FIRST]


def test_a_burst_is_not_debounced():
    world = World(debounce=Debounce(quiet=1, longest=10, burst=5)).start().run()
    for number in range(6):
        world.put(f"app{number}", ready=addresses(1))
    assert len(world.run(0.2).store.records) == 6
