"""A registry restarts empty between two reads, so that no read fails."""

import contextlib

import pytest

from adapters.core.model import Instance, ObjectRef, OwnerMark
from adapters.core.write_fence import WriteFence
from adapters.registries.consul.catalog import ConsulCatalog
from adapters.registries.eureka.client import EurekaClient
from adapters.registries.eureka.registry import EurekaRegistry
from adapters.registries.servicecomb.registry import ServiceCombRegistry
from tests.consul.support import client_of as consul_client
from tests.harness.fakes.eureka import FakeEureka
from tests.harness.support.waiting import TIMEOUT, eventually
from tests.imports.registries import InConsul, InEureka, InServiceComb
from tests.servicecomb.connecting import client_of as servicecomb_client
from tests.traffic.scene import ALWAYS

MARK, WEB = OwnerMark("east", "default", "flow"), ObjectRef("Service", "shop", "web")
VMS = ["10.9.0.1", "10.9.0.2"]


@pytest.fixture(params=["eureka", "servicecomb", pytest.param("consul", marks=pytest.mark.server)])
def registry(request):
    """Our target, the VMs' way to it, and how to make it lose its data."""
    with contextlib.ExitStack() as stack:
        if request.param == "eureka":
            server = stack.enter_context(FakeEureka())
            client = EurekaClient(server.url, option="--to", fence=WriteFence(), timeout=TIMEOUT)
            parts = EurekaRegistry(client, MARK), InEureka(server), server.restart
        elif request.param == "consul":
            server = request.getfixturevalue("own_consul")
            target = ConsulCatalog(consul_client(server.url), MARK)
            parts = target, InConsul(server), server.restart_empty
        else:
            server = request.getfixturevalue("servicecomb")
            target = ServiceCombRegistry(servicecomb_client(server), MARK)
            parts = target, InServiceComb(server), server.restart_empty
        stack.callback(parts[0].close)
        yield parts


def counted(target):
    assert target.neighbours.catch_up() == []
    return [each.host for each in target.neighbours.of("web") if each.healthy]


def join(target, vms):
    for address in VMS:
        vms.add("web", address)
    target.register(target.shape(Instance(WEB, "web", "10.0.0.1", 8080, protocol="http")))
    target.neighbours.count(WEB, "web", ALWAYS)
    eventually(lambda: sorted(counted(target)) == VMS)


def test_the_vms_count_until_they_are_back(registry):
    target, vms, restart_empty = registry
    join(target, vms)
    restart_empty()
    assert sorted(counted(target)) == VMS
    vms.add("web", VMS[0])
    assert sorted(counted(target)) == VMS


def test_vms_that_leave_a_running_registry_stop_counting_at_once(registry):
    target, vms, _ = registry
    join(target, vms)
    for address in VMS:
        vms.remove("web", address)
    assert counted(target) == []
