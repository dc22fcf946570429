"""A mirror that cannot know the cluster refills an emptied target, but undoes no withdrawal."""

import math

import pytest

from tests.actors.world import World, addresses

FIRST = "web-10.0.0.1"


@pytest.fixture(params=[True, False], ids=["leased", "unleased"])
def fenced(request):
    world = World(leased=request.param, listing_lag=30.0).start()
    world.put("web", ready=addresses(3))
    world.run(100).fence.close()
    world.run(5).store.requests.clear()
    return world


def test_a_fenced_leader_refills_a_target_that_lost_its_data_each_time(fenced):
    for _ in range(2):
        fenced.store.lose_data()
        assert fenced.run(105).store.records == fenced.wanted()
        assert fenced.stats.registered == 3
        fenced.run(100)
    assert len(fenced.events("refilling an emptied target")) == 2


@pytest.mark.parametrize("is_fenced", [True, False])
def test_so_does_a_process_that_has_never_reached_the_cluster(fenced, is_fenced):
    fenced.start(listed=False)
    if is_fenced:
        fenced.fence.close()
    fenced.run(5).store.lose_data()
    assert fenced.run(105).store.records == fenced.wanted()


@pytest.mark.parametrize("traces", [True, False], ids=["traces", "no traces"])
@pytest.mark.parametrize("count", [1, 3])
def test_what_a_successor_withdrew_stays_away(fenced, count, traces):
    fenced.store.deregistered = set() if traces else None
    fenced.store.withdraw(*sorted(fenced.store.records)[:count])
    assert len(fenced.run(600).store.records) == 3 - count


@pytest.mark.parametrize("count", [1, 3])
def test_it_stays_away_even_after_the_target_has_lost_its_data(fenced, count):
    fenced.store.withdraw(*sorted(fenced.store.records)[:count])
    fenced.run(35).store.lose_data()
    assert sorted(fenced.run(600).store.records) == sorted(fenced.wanted())[count:]


def test_a_successor_is_left_the_time_to_refill_by_itself(fenced):
    fenced.store.lose_data()
    fenced.run(59).store.records[FIRST] = fenced.wanted()[FIRST]
    assert list(fenced.run(600).store.records) == [FIRST]


def test_without_traces_an_outage_explains_one_loss_but_not_the_next(fenced):
    fenced.store.deregistered, fenced.store.down = None, {"list", "renew", "register"}
    fenced.run(35).store.lose_data()
    fenced.store.down = set()
    assert fenced.run(85).store.records == fenced.wanted()
    fenced.store.withdraw(*fenced.wanted())
    assert fenced.run(600).store.records == {}


def test_a_refill_opens_the_fence_for_nothing_else(fenced):
    fenced.store.lose_data()
    fenced.run(105).put("web", ready=addresses(3, first=1))
    assert len(fenced.run(200).store.sent("register")) == 3
    assert fenced.store.sent("deregister") == []


def test_a_refill_that_failed_is_tried_again(fenced):
    fenced.store.lose_data()
    fenced.store.down = {"register"}
    fenced.run(150).store.down = set()
    assert fenced.run(150).store.records == fenced.wanted()


def test_records_that_the_leader_withdrew_leave_a_cut_off_standby(fenced):
    fenced.start(listed=False).fence.close()
    fenced.run(5).store.withdraw(FIRST)
    assert len(fenced.run(65).actors("instance")) == 2


def test_when_the_fence_opens_what_another_leader_left_is_removed_without_waiting_a_resync():
    world = World(resync_interval=3600.0, heartbeat_interval=3600.0).start()
    world.put("web", ready=addresses(1))
    world.run(5).fence.close()
    world.store.records["left"] = world.wanted()[FIRST]._replace(id="left", address="10.9.9.9")
    world.run(5).fence.open_until(math.inf)
    assert world.run(6).store.records == world.wanted()


def until_refill_begins(world):
    """Returns the id of a record that it has written."""
    return next(key for _ in range(200) for key in world.run(1).store.records)


def test_a_refill_waits_for_its_last_record(fenced):
    fenced.store.lose_data()
    fenced.store.chokes_on.add(FIRST)
    until_refill_begins(fenced)
    fenced.run(25).store.chokes_on.clear()
    assert fenced.run(60).store.records == fenced.wanted()


def test_a_refill_goes_on_while_a_slow_target_takes_it_and_writes_nothing_twice():
    world = World(listing_lag=30.0).start()
    world.put("web", ready=addresses(200))
    world.run(100).fence.close()
    world.slowness["register"] = 1.0
    world.run(5).store.lose_data()
    written = until_refill_begins(world)
    world.store.withdraw(written)
    assert world.run(200).store.records.keys() == world.wanted().keys() - {written}


def standing_in(*, watch_fails_first):
    """A standby in an API outage, whose leader has withdrawn FIRST and whose target is empty."""
    world = World(listing_lag=30.0).start(leading=False)
    world.put("web", ready=addresses(3))
    world.run(5).fence.cede()
    world.informer.error_log.failed("refused")
    if watch_fails_first:
        world.run(5).fence.cede()
    world.run(15).lead(True)
    return world.run(30)  # Until its first look for lost records.


def test_a_standby_whose_watch_was_behind_leaves_the_refill_to_its_leader():
    world = standing_in(watch_fails_first=True)
    live = {key: record for key, record in world.wanted().items() if key != FIRST}
    # The leader at its slowest: a heartbeat interval to look, its wait, and one more look.
    world.run(30 + 60 + 10).store.stale_listing = {}
    world.store.records.update(live)
    world.run(30).store.stale_listing = None
    assert world.run(600).store.records == live


@pytest.mark.parametrize(("watch_fails_first", "seconds"), [(False, 75), (True, 145)])
def test_a_standby_refills_if_its_leader_does_not(watch_fails_first, seconds):
    world = standing_in(watch_fails_first=watch_fails_first)
    assert world.run(seconds).store.records == world.wanted()


def test_a_replica_that_has_led_since_waits_for_no_leader():
    world = standing_in(watch_fails_first=True)
    world.fence.open_until(world.now)
    assert world.run(75).store.records == world.wanted()
