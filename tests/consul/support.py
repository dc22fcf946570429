"""What the Consul tests share."""

import contextlib
import re

from adapters.core.text import path_segment
from adapters.core.write_fence import WriteFence
from adapters.registries.consul.client import ConsulAccess, ConsulClient
from tests.harness.servers.tools import ROOT
from tests.harness.support.waiting import TIMEOUT


def documented_policy(option):
    page = (ROOT / "docs" / "consul.md").read_text()
    return re.search(rf"smallest policy for `{option}`\s+```hcl\n(.*?)```", page, re.DOTALL)[1]


def smallest_token(consul, option):
    """None where ACLs are off."""
    return consul.root_token and consul.token(documented_policy(option))


def token_environment(consul, option):
    token = smallest_token(consul, option)
    return {"CONSUL_HTTP_TOKEN": token} if token else {}


def client_of(url, token=None, fence=None, **options):
    options.setdefault("access", ConsulAccess(token=token))
    return ConsulClient(
        url, option="--to-consul", fence=fence or WriteFence(), timeout=TIMEOUT, **options
    )


@contextlib.contextmanager
def tidied(consul):
    """Afterwards removes the agent's new services, so that none of their checks runs on."""
    before = consul.get("agent/services").keys()
    try:
        yield consul
    finally:
        for service_id in consul.get("agent/services").keys() - before:
            consul.put(f"agent/service/deregister/{path_segment(service_id)}")
