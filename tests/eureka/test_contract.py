import pytest

from adapters.registries.eureka import shapes
from adapters.registries.eureka.client import EurekaClient
from adapters.registries.eureka.registry import EurekaRegistry
from tests.harness.contracts.target import RegistryContract
from tests.harness.support.waiting import TIMEOUT


class TestEureka(RegistryContract):
    shape = staticmethod(shapes.standard)

    def connector(self, url):
        def connect(mark, fence):
            client = EurekaClient(url, option="--to-eureka", fence=fence, timeout=TIMEOUT)
            return EurekaRegistry(client, mark, shape=self.shape)

        return connect

    @pytest.fixture
    def connect(self, any_eureka):
        return self.connector(any_eureka.url)

    @pytest.fixture
    def connect_nowhere(self, dead_url):
        return self.connector(f"{dead_url}/eureka")


class TestEurekamirrorShape(TestEureka):
    shape = staticmethod(shapes.eurekamirror)

    @pytest.fixture
    def connect(self, any_eureka):
        return self.connector(f"{any_eureka.url}/v2")
