import pytest

from tests.harness.fakes.pdm import Pdm


@pytest.fixture
def pdm():
    with Pdm() as server:
        yield server
