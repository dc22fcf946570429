import pytest

from tests.actors.world import World, addresses


@pytest.fixture
def world():
    return World().start().run()


@pytest.fixture
def web(world):
    """A world in which `web` has three registered instances, and no request has been noted."""
    world.put("web", ready=addresses(3))
    world.run()
    world.store.requests.clear()
    return world
