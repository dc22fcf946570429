"""Memory levels off with no full pass of the garbage collector, or else gets one."""

import gc
import weakref
from collections import Counter

import pytest

from actors.app import garbage
from tests.actors.world import addresses


def level(_):
    return 1000


def doubling(t):
    return 1000 if t < 1000 else 2000


def breathing(t):
    return 500 if 500 < t < 1000 else 1000


@pytest.mark.parametrize(
    ("blocks_at", "records_at", "passes"),
    [
        pytest.param(level, level, 0, id="level after the fill"),
        pytest.param(lambda t: 9000 if t % 60 < 40 else 1000, level, 0, id="listings"),
        pytest.param(doubling, level, 1, id="grown"),
        pytest.param(doubling, doubling, 0, id="grown with the cluster"),
        pytest.param(breathing, breathing, 1, id="shrunk, and grown again"),
    ],
)
@pytest.mark.parametrize("fill", [45, 200])
def test_only_lasting_growth_brings_a_full_pass(monkeypatch, blocks_at, records_at, passes, fill):
    made, blocks = [], 0
    monkeypatch.setattr(garbage.sys, "getallocatedblocks", lambda: blocks)
    monkeypatch.setattr(garbage.gc, "collect", lambda: made.append(now))
    schedule = garbage.FullPasses(0)
    for now in range(2000):
        is_full = now > fill
        blocks = blocks_at(now) if is_full else 10
        schedule.tick(now, records_at(now) if is_full else 0)
    assert len(made) == passes


def test_stopped_actors_are_freed_without_the_collector(world):
    gc.disable()
    try:
        world.put("web", ready=addresses(10))
        world.run()
        actors = list(map(weakref.ref, [*world.actors("endpoint"), *world.actors("instance")]))
        world.delete("web")
        world.run(120)
        assert [each() for each in actors] == 11 * [None]
    finally:
        gc.enable()


def test_rollouts_and_takeovers_leave_no_cycles_and_nothing_that_grows(world):
    def churn(rounds):
        for number in rounds:
            world.put(f"web-{number}", ready=addresses(5, first=10 * number))
            world.run()
            world.put(f"web-{number}", ready=addresses(5, first=10 * number + 5))
            for leading in (False, True):
                world.run()
                world.lead(leading)
            world.run(40)
            world.delete(f"web-{number}")
        world.run(600)
        ours = (type(each) for each in gc.get_objects())
        return Counter(kind for kind in ours if str(kind.__module__).startswith("actors."))

    gc.collect()
    gc.disable()
    try:
        before = churn(range(3))
        assert not churn(range(3, 13)) - before
    finally:
        gc.enable()
