import contextlib

import pytest

from adapters.core.model import Instance, ObjectRef, OwnerMark
from adapters.core.write_fence import WriteFence
from adapters.registries.eureka.client import EurekaClient
from adapters.registries.eureka.registry import EurekaRegistry
from tests.harness.support.waiting import TIMEOUT
from tests.http.scripted import ScriptedServer


@pytest.fixture
def app(owner):
    """A Service's name that no other test on the same Eureka uses."""
    return owner.replace("owner", "cart")


@pytest.fixture
def instance(app):
    return Instance(ObjectRef("Service", "shop", app), app, "10.0.0.1", 8080, protocol="http")


@pytest.fixture
def registry(owner):
    """`registry(urls, **client_options)` is the target, for this test's owner."""
    with contextlib.ExitStack() as stack:

        def connect(urls, **options):
            options = {"fence": WriteFence(), "timeout": TIMEOUT, **options}
            client = EurekaClient(urls, option="--to-eureka", **options)
            target = EurekaRegistry(client, OwnerMark(owner, "default", "eureka"))
            stack.callback(target.close)
            return target

        yield connect


@pytest.fixture
def serve():
    with contextlib.ExitStack() as stack:
        yield lambda *answers, **options: stack.enter_context(ScriptedServer(*answers, **options))


@pytest.fixture
def to_eureka(mirror):
    """Starts a daemon that repeats no call merely because the machine is slow."""

    def start(urls, *args, **options):
        env = {
            "SVCMIRROR_EUREKA_TIMEOUT": f"{TIMEOUT:g}s",
            "SVCMIRROR_HEARTBEAT_INTERVAL": "300ms",
        }
        return mirror("--to-eureka", urls, *args, env=env, **options)

    return start
