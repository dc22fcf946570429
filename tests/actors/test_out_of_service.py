"""An operator's status on one of our records: the tree shows it, and writes nothing over it."""

import pytest

from tests.actors.world import World, addresses


def set_status(world, status):
    ((key, record),) = world.store.records.items()
    world.store.records[key] = record._replace(out_of_service=status)


def shown(world):
    (instance,) = world.actors("instance")
    return instance.state, instance.error


@pytest.mark.parametrize("leased", [True, False])
def test_it_outlasts_heartbeats_and_a_restart_until_it_is_lifted(leased):
    world = World(leased=leased)
    world.put("web", announced=False, ready=addresses(1))
    world.start().run(5)
    set_status(world, "DRAINED")
    state, error = shown(world.run(200))
    assert (state, "takes no traffic: the registry has it as DRAINED" in error) == (
        "registered",
        True,
    )
    assert shown(world.start().run(2)) == (state, error)

    set_status(world, "")
    assert shown(world.run(70)) == ("registered", None)
    assert len(world.store.sent("register")) == 1
