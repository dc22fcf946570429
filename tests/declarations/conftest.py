import pytest

from tests.standins.pdm import Pdm


@pytest.fixture
def pdm():
    with Pdm() as server:
        yield server
