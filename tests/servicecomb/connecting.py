"""The product's own clients, on a test's server."""

from adapters.core.write_fence import Gate
from adapters.registries.servicecomb.client import ServiceCombClient
from tests.harness.support.waiting import PATIENCE


def client_of(server, url=None, gate=None, **options):
    options = {"project": server.project, "timeout": PATIENCE, "deadline": PATIENCE} | options
    return ServiceCombClient(
        url or server.url, option="--to-servicecomb", gate=gate or Gate(), **options
    )
