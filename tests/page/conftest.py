"""A daemon with its page, on the fakes: the page asks no server, so real ones would add nothing."""

import pytest

from tests.harness.fakes.kubernetes import FakeControlPlane
from tests.harness.fixtures.daemon import BRISK
from tests.harness.servers.chromium import Chromium
from tests.harness.support.cluster import Cluster


@pytest.fixture
def shop():
    with FakeControlPlane() as plane:
        yield Cluster(plane, "shop")


@pytest.fixture
def serve(shop, eureka_fake, svcmirror):
    def start(*args, url=eureka_fake.url):
        scope = ["--kubeconfig", shop.kubeconfig, "--namespace", "shop", "--owner", "west"]
        export = ["--to-eureka", url, "--eureka-cache-lag", "100ms"]
        return svcmirror.start(*scope, *export, "--admin-listen", "127.0.0.1:0", *args, env=BRISK)

    yield start
    svcmirror.close()


@pytest.fixture(scope="module")
def browser(real_server):
    with Chromium() as browser:
        yield browser
