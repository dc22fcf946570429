"""What a flow's observer is told of the records that the target holds."""

import pytest

from adapters.core.interfaces import RecordObserver
from tests.actors.world import World, addresses

FIRST, SECOND = "web-10.0.0.1", "web-10.0.0.2"


class Held(RecordObserver):
    def __init__(self):
        self.ids = set()

    def held(self, source, record_id, now):
        self.ids.add(record_id)

    def released(self, source, record_id):
        self.ids.discard(record_id)


@pytest.fixture
def observed():
    world = World()
    world.observer = Held()
    world.start().put("web", ready=addresses(2))
    return world


def test_a_record_is_held_from_its_write_until_its_withdrawal(observed):
    observed.store.chokes_on = {SECOND}
    assert observed.run().observer.ids == {FIRST}
    observed.store.chokes_on = set()
    assert observed.run(30).observer.ids == {FIRST, SECOND}
    observed.put("web", ready=addresses(1))
    assert observed.run().observer.ids == {FIRST}


def test_a_standby_holds_nothing_and_a_new_leader_what_it_adopts(observed):
    observed.run().lead(False)
    assert observed.run().observer.ids == set()
    observed.lead(True)
    assert observed.run().observer.ids == {FIRST, SECOND}


def test_a_crashed_endpoint_leaves_nothing_behind(observed):
    observed.run().store.chokes_on = {SECOND}
    observed.crash(*observed.actors("endpoint"))
    assert observed.run(5).observer.ids == {FIRST}
