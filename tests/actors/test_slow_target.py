"""A registry that answers slowly gets as many calls at once as it needs, and as it can bear."""

import pytest

from actors.calls.concurrency import ConcurrencyLimit
from tests.actors.toys import ToyTarget
from tests.actors.world import World, addresses

LEASE = 90


def slow_world(instances, *, max_workers, latency=0.2):
    world = World()
    world.latency, world.max_workers = lambda: latency, max_workers
    for number in range(instances // 50):
        world.put(f"app-{number}", announced=False, ready=addresses(50, first=50 * number))
    return world.start()


def longest_unrenewed(world):
    last, longest = {}, 0.0
    for request in world.store.requests:
        if request.verb != "list":
            longest = max(longest, request.at - last.get(request.id, request.at))
            last[request.id] = request.at
    return max(longest, world.now - min(last.values()))


def test_5000_instances_at_200_ms_fill_within_a_minute_and_none_lapses_through_a_restart(caplog):
    world = slow_world(5000, max_workers=128)
    assert len(world.run(60).store.records) == 5000
    world.run(40).start().run(60)
    assert longest_unrenewed(world) < LEASE / 2
    assert (world.stats.registered, world.stats.lapsed, caplog.messages) == (5000, 0, [])


def test_a_target_that_cannot_keep_up_is_reported_and_lapsed_records_are_not_counted(caplog):
    caplog.set_level("INFO")
    world = slow_world(300, max_workers=2, latency=0.01).run(30)
    world.latency = lambda: 1.0
    world.run(300)
    renewed = sum(world.now - at < LEASE for at in world.store.renewed_at.values())
    assert renewed < 200
    assert world.stats.registered - world.stats.lapsed <= renewed
    assert world.stats.overloaded

    world.latency = lambda: 0.01
    assert (world.run(60).stats.overloaded, world.stats.lapsed) == (False, 0)
    assert caplog.messages == ["target cannot keep up", "target keeps up again"]


def test_heartbeats_that_hang_let_no_other_lease_lapse_and_are_not_counted():
    world = World()
    for number in range(50):
        world.put(f"app-{number}", announced=False, ready=addresses(2, first=2 * number))
    store = world.start().run(40).store
    store.chokes_on = hanging = set(sorted(store.records)[:20:2])
    world.on_call = lambda call: world.slowness.update(
        renew=5 * (call.record.id in store.chokes_on)
    )
    world.run(3 * LEASE)
    assert {key for key, at in store.renewed_at.items() if world.now - at > LEASE} == hanging
    assert world.stats.registered - world.stats.lapsed == 90

    store.chokes_on = set()
    assert world.run(60).stats.registered - world.stats.lapsed == 100


@pytest.mark.parametrize("then", ["deleted", "standby"])
def test_records_whose_heartbeats_are_refused_are_not_counted_and_then_forgotten(then):
    world = slow_world(100, max_workers=0, latency=0.01).run(40)
    world.store.chokes_on = {r.id for r in world.wanted().values() if r.source.name == "app-0"}
    assert world.run(LEASE / 2).stats.lapsed == 0
    assert world.run(LEASE).stats.registered - world.stats.lapsed == 50

    if then == "standby":
        world.lead(False)
        world.run()
    world.store.chokes_on = set()
    world.delete("app-0")
    world.lead(True)
    assert world.run(LEASE).stats.registered - world.stats.lapsed == 50


def limits(limit, rounds, latency, *, demand=1000, failing=False):
    """The limit after each round of calls. `latency` is given the number in flight."""
    now, seen = getattr(limit, "now", 0.0), []
    for _ in range(rounds):
        in_flight = min(demand, limit.limit)
        started_at, now = now, now + latency(in_flight)
        for _ in range(in_flight):
            limit.observe(started_at, now, in_flight=in_flight, failed=failing)
        seen.append(limit.limit)
    limit.now = now
    return seen


def test_the_limit_stays_near_what_the_server_can_bear():
    seen = limits(ConcurrencyLimit(8, 128), 200, lambda calls: 0.2 * max(1, calls / 20))
    assert 20 <= min(seen[20:]) <= max(seen) <= 4 * 20


def test_it_does_not_grow_for_a_fast_server():
    assert set(limits(ConcurrencyLimit(8, 128), 5000, lambda _: 0.0003)) == {8}


@pytest.mark.parametrize("then", [{"failing": True}, {"demand": 2}], ids=["errors", "idle"])
def test_it_returns_to_the_minimum(then):
    limit = ConcurrencyLimit(8, 128)
    assert limits(limit, 30, lambda _: 0.3)[-1] == 128
    assert limits(limit, 30, lambda _: 0.3, **then)[-1] == 8


def test_it_grows_again_once_a_slower_server_is_the_new_normal():
    limit = ConcurrencyLimit(8, 128)
    limits(limit, 30, lambda _: 0.1)
    assert limits(limit, 40, lambda _: 1.0)[-1] == 128


def test_after_a_restart_the_oldest_leases_are_renewed_first(monkeypatch):
    world = slow_world(200, max_workers=0, latency=0.1).run(100)
    renewed_at, before = dict(world.store.renewed_at), len(world.store.requests)
    monkeypatch.setattr(ToyTarget, "renewed_at", lambda _, record: renewed_at[record.id])
    world.start().run(4)
    order = [renewed_at[each.id] for each in world.store.requests[before:] if each.verb == "renew"]
    assert len(order) > 50
    assert order == sorted(renewed_at.values())[: len(order)]
