"""Memory levels off with no full pass of the garbage collector, or else gets one."""

import gc
import weakref

import pytest

from actors.app import garbage
from tests.actors.world import addresses


@pytest.mark.parametrize(
    ("blocks_at", "passes"),
    [
        pytest.param(lambda t: 1000, 0, id="level"),
        pytest.param(lambda t: 9000 if t % 60 < 40 else 1000, 0, id="listings"),
        pytest.param(lambda t: 1000 if t < 1000 else 2000, 1, id="grown"),
        pytest.param(lambda t: 500 if t < 1000 else 1000, 1, id="shrunk, and grown again"),
    ],
)
def test_only_lasting_growth_brings_a_full_pass(monkeypatch, blocks_at, passes):
    made, blocks = [], 0
    monkeypatch.setattr(garbage.sys, "getallocatedblocks", lambda: blocks)
    monkeypatch.setattr(garbage.gc, "collect", lambda: made.append(now))
    schedule = garbage.FullPasses(-200)
    for now in range(-200, 2000):
        blocks = 1000 if now < 0 else blocks_at(now)
        schedule.tick(now)
    assert len(made) == 1 + passes  # The first follows the fill.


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
