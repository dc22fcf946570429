"""A listing of many records holds up no change, and leaves no second copy of a record."""

import gc

import pytest

from actors.calls.call import take_listing
from actors.runtime.pooled import tell
from adapters.core.model import Record
from tests.actors.toys import ToyTarget
from tests.actors.world import World, addresses


def filled(apps):
    world = World()
    for number in range(apps):
        world.put(f"app-{number}", ready=addresses(2, 2 * number), announced=False)
    return world.start().run(20)


def test_a_listing_reaches_every_endpoint_without_filling_the_queue():
    world = filled(400)
    [mirror] = world.actors("mirror")
    listing = take_listing(world.target, (), world.now)
    reached, backlog = [], 0
    for endpoint in world.actors("endpoint"):
        endpoint.receive = reached.append
    tell(mirror.actor_ref, listing)
    while world.dispatcher.turn():
        backlog = max(backlog, world.dispatcher.backlog())
    assert [message.stored for message in reached] == [listing.records] * 400
    assert backlog < 100


@pytest.mark.parametrize("source_first", [True, False])
def test_the_listed_copies_are_dropped_once_they_are_adopted(monkeypatch, source_first):
    world = filled(10)
    copies = [Record(*record) for record in world.target.records()]
    monkeypatch.setattr(ToyTarget, "records", lambda _: list(copies))
    world.start(listed=source_first).run(2)
    world.relist()
    assert world.run(5).stats.registered == 20
    gc.collect()
    holders = [type(each).__name__ for n in range(20) for each in gc.get_referrers(copies[n])]
    assert holders == ["list"] * 20
