"""The product's own clients, on a test's server."""

from adapters.core.write_fence import WriteFence
from adapters.registries.servicecomb.client import ServiceCombClient
from tests.harness.support.waiting import TIMEOUT


def client_of(server, url=None, fence=None, **options):
    options = {"project": server.project, "timeout": TIMEOUT, "deadline": TIMEOUT} | options
    return ServiceCombClient(
        url or server.url, option="--to-servicecomb", fence=fence or WriteFence(), **options
    )
