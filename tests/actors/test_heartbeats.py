"""The state machine of one record, and how its calls share the target."""

from collections import Counter
from itertools import pairwise

from tests.actors.world import World, addresses

FIRST = "web-10.0.0.1"


def times(world, verb, key):
    return [r.at for r in world.store.requests if (r.verb, r.id) == (verb, key)]


def test_a_registered_record_is_renewed_once_each_interval(web):
    web.run(30).store.requests.clear()
    web.run(300)
    gaps = {round(b - a) for a, b in pairwise(times(web, "renew", FIRST))}
    assert gaps == {30}
    assert web.store.sent("register") == []


def test_a_new_record_is_first_renewed_in_the_second_half_of_the_interval(world):
    world.put("web", ready=addresses(100))
    assert world.run(14.9).store.sent("renew") == []
    assert set(world.run(16).store.sent("renew")) == world.wanted().keys()


def test_an_adopted_record_waits_half_an_interval_for_its_second_heartbeat(world):
    world.put("web", ready=addresses(100))
    world.run().start().run(5).store.requests.clear()
    assert world.run(9.9).store.sent("renew") == []
    assert set(world.run(17).store.sent("renew")) == world.wanted().keys()


def test_processes_on_one_machine_do_not_all_call_at_the_same_moments():
    def moments(started_after):
        world = World()
        world.now += started_after
        world.start().put("web", ready=addresses(20))
        world.run(40).store.requests.clear()
        return {round(r.at, 1) for r in world.run(30).store.requests if r.verb == "renew"}

    assert moments(0).isdisjoint(moments(0.4))


def test_heartbeats_are_spread_over_the_interval(world):
    world.latency = lambda: 0.0001
    world.put("web", ready=addresses(600))
    world.run(31).store.requests.clear()
    world.run(30)
    per_tenth = Counter(r.at // 3 for r in world.store.requests if r.verb == "renew")
    assert sum(per_tenth.values()) == 600
    assert max(per_tenth.values()) < 90


def test_a_forgotten_record_is_registered_as_soon_as_its_renewal_says_so(web):
    del web.store.records[FIRST]
    web.run(30)
    assert 0 < times(web, "register", FIRST)[0] - times(web, "renew", FIRST)[0] < 0.1
    assert web.store.records == web.wanted()


def test_a_failed_heartbeat_is_retried_and_never_turns_into_a_registration(web):
    web.store.chokes_on = {FIRST}
    web.run(120)
    assert max(b - a for a, b in pairwise(times(web, "renew", FIRST))) <= 10.1
    assert web.store.sent("register") == []


def test_a_failed_registration_backs_off_up_to_the_retry_interval(world):
    world.store.rejected = {FIRST}
    world.put("web", ready=addresses(1))
    world.run(120)
    gaps = [b - a for a, b in pairwise(times(world, "register", FIRST))]
    assert gaps[0] < 0.5
    assert 5 <= gaps[-1] <= 10.1


def test_a_change_is_written_in_place(web):
    web.put("web", label="v2")
    web.run()
    assert web.store.records == web.wanted()
    assert web.store.sent("deregister") == []


def test_one_changed_endpoint_is_one_write(web):
    web.put("web", ready=addresses(4))
    web.run()
    assert web.store.sent("register") == ["web-10.0.0.4"]
    assert web.stats.change_delay.buckets()[-1] == ("+Inf", 4)


def test_a_rejected_change_keeps_the_old_record_alive_and_tells_its_owner(web):
    web.store.rejected = {FIRST}
    web.put("web", label="v2")
    web.run(200)
    assert web.store.records[FIRST].content == "v1"
    assert web.now - web.store.renewed_at[FIRST] <= 30.1
    assert {problem.cause for _, problem in web.published} == {"it is invalid"}
    assert web.stats.faulty_objects == 1

    web.store.rejected = set()
    web.run(11)
    assert (web.store.records, web.stats.faulty_objects) == (web.wanted(), 0)


def test_a_withdrawal_is_retried_until_the_record_is_gone(web):
    web.store.down = {"deregister"}
    web.delete("web")
    web.run(100)
    assert web.store.sent("renew") == []
    web.store.down = set()
    web.run(21)
    assert web.store.records == {}
    assert [actor.role for actor in web.actors()] == ["root", "mirror"]


def test_a_registration_that_timed_out_is_still_withdrawn(world):
    world.store.loses_replies = True
    world.put("web", ready=addresses(1))
    world.run(0.1).store.loses_replies = False
    assert FIRST in world.store.records
    world.delete("web")
    assert world.run().store.records == {}


def test_a_slow_deregistration_cannot_undo_the_next_registration(web):
    web.latency = lambda: 5.0
    web.put("web", ready=addresses(2, first=1))
    web.run().latency = lambda: 0.01
    web.put("web", ready=addresses(3))
    web.run(5)
    assert [r.verb for r in web.store.requests if r.id == FIRST][:2] == ["deregister", "register"]
    assert web.store.records == web.wanted()


def test_an_outage_costs_a_few_probes_and_log_lines(world):
    world.put("web", ready=addresses(500))
    world.run(10).store.requests.clear()
    world.store.down = {"register", "renew", "deregister", "list"}
    world.run(120)
    assert len(world.store.requests) < 60
    assert len([e for e in world.events("state changed") if e["level"] == "warning"]) < 10
    assert not world.stats.target_up

    world.store.down = set()
    recovered_at = world.now
    world.run(25)
    assert min(world.store.renewed_at.values()) > recovered_at
    assert world.stats.target_up


def test_renewals_go_on_while_the_target_fails_every_write(world):
    world.put("web", ready=addresses(30))
    world.run().store.down = {"register"}
    world.put("cart", ready=addresses(300))
    world.run(300)
    assert world.now - min(world.store.renewed_at.values()) < 60


def test_one_record_that_the_target_chokes_on_does_not_look_like_an_outage(world):
    world.store.chokes_on = {FIRST}
    world.put("web", ready=addresses(1))
    world.run(100)
    assert world.stats.target_up
    world.put("cart", ready=addresses(1))
    assert "cart-10.0.0.1" in world.run(0.1).store.records


def test_a_withdrawal_overtakes_a_backlog_and_heartbeats_are_not_starved(web):
    web.latency = lambda: 0.2
    web.put("cart", ready=addresses(1000))
    web.run().put("web", ready=addresses(2, first=1))
    assert FIRST not in web.run(0.7).store.records
    web.run(35)
    assert web.stats.queued_calls > 0
    assert {"web-10.0.0.2", "web-10.0.0.3"} <= set(web.store.sent("renew"))


def test_slow_writes_leave_renewals_their_share_of_the_workers(world):
    world.put("web", ready=addresses(200))
    world.run(5).slowness["register"] = 2.0
    world.put("cart", ready=addresses(200))
    world.run(100)
    assert world.now - min(world.store.renewed_at[key] for key in world.store.records) < 35


def test_a_record_is_renewed_while_its_change_waits_in_a_long_backlog(world):
    world.put("web", ready=addresses(150))
    world.run(5).slowness["register"] = 2.0
    world.put("web", label="v2")
    for _ in range(8):
        assert world.run(30).now - min(world.store.renewed_at.values()) < 60
    assert world.store.records == world.wanted()
    assert len(world.store.sent("register")) == 300


def test_a_record_without_a_lease_is_never_renewed_even_when_it_is_wanted_again():
    world = World(leased=False).start()
    world.put("web", ready=addresses(1))
    world.run().store.down = {"register", "deregister"}
    world.put("web", ready=frozenset())
    world.run().put("web", ready=addresses(1))
    assert world.run(10).store.sent("renew") == []


def test_a_record_that_asks_for_no_pause_between_renewals_neither_spins_nor_crashes(web):
    web.target.renewal_interval = lambda record, heartbeat: 0 if record.id == FIRST else heartbeat
    web.run(40)
    assert web.events("actor crashed") == []
    assert 0 < len(times(web, "renew", FIRST)) <= 40 * 4


def test_a_registry_that_lost_everything_is_refilled_at_a_bounded_rate():
    world = World(leased=False, refill_rate=20).start()
    world.put("web", ready=addresses(200))
    world.run(5).store.records.clear()
    world.store.requests.clear()
    world.run(60)
    per_second = Counter(int(r.at) for r in world.store.requests if r.verb == "register")
    assert max(per_second.values()) <= 23
    assert world.store.records == world.wanted()


def test_records_without_a_lease_share_one_listing_for_their_heartbeat():
    world = World(leased=False).start()
    world.put("web", ready=addresses(50))
    world.run(5).store.requests.clear()
    world.run(120)
    assert [request.verb for request in world.store.requests] == ["list"] * 4


def test_a_fenced_leader_changes_nothing_but_goes_on_renewing(web):
    before = dict(web.store.records)
    web.fence.close()
    web.put("web", ready=addresses(3, first=1), label="v2")
    web.run(200)
    assert web.store.records == before
    assert web.now - web.store.renewed_at["web-10.0.0.2"] <= 30.1
    assert FIRST not in web.store.sent("renew")

    web.fence.open_until(float("inf"))
    assert web.run(2.5).store.records == web.wanted()
