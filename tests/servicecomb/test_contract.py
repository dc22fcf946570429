"""ServiceComb keeps the promises of every target."""

import pytest

from adapters.registries.servicecomb.registry import ServiceCombRegistry
from tests.harness.contracts.target import RegistryContract
from tests.servicecomb.connecting import client_of


class TestServiceComb(RegistryContract):
    keeps_a_trace = True

    @pytest.fixture
    def connect(self, service_center):
        return lambda mark, fence: ServiceCombRegistry(client_of(service_center, fence=fence), mark)

    @pytest.fixture
    def connect_nowhere(self, servicecomb, dead_url):
        return lambda mark, fence: ServiceCombRegistry(
            client_of(servicecomb, dead_url, fence), mark
        )
