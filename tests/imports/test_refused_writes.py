"""The cluster refuses a write while endpoints move between the objects of a host."""

import contextlib
import random

import pytest

from adapters.controllers.imports.rendering import service_entries, services
from adapters.controllers.imports.writing.update import HostUpdate
from adapters.core.errors import Rejected, Unavailable
from tests.harness.support.waiting import eventually, eventually_equal
from tests.imports.bench import MARK, Bench, instance, service


def test_a_host_that_outgrows_its_quota_keeps_following_the_registry(
    imports, either_form, in_servicecomb, cluster
):
    if imports.form == "service":
        most, counted = services.MAX_ENDPOINTS, "count/endpointslices.discovery.k8s.io"
    else:
        most, counted = service_entries.MAX_ENDPOINTS, "count/serviceentries.networking.istio.io"
    one = {counted: "1"}
    quota = {"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": "one"}}
    cluster.apply(quota | {"spec": {"hard": one}})
    # No quota controller runs here.
    cluster.patch("ResourceQuota", "one/status", {"status": {"hard": one, "used": {counted: "0"}}})
    first, *addresses, extra, late = (f"10.0.{n // 250}.{n % 250 + 1}" for n in range(most + 2))
    for address in (first, *addresses):
        in_servicecomb.add("big", address)
    daemon = imports.start(*in_servicecomb.option())
    eventually_equal(lambda: imports.addresses("big"), {first, *addresses})
    objects = len(imports.objects())
    cluster.patch("ResourceQuota", "one/status", {"status": {"used": one}})

    in_servicecomb.add("big", extra)
    assert "exceeded quota" in daemon.wait_for(reason="ObjectRefused")["cause"]
    eventually_equal(lambda: imports.addresses("big"), {first, *addresses, extra})
    in_servicecomb.add("big", late)
    in_servicecomb.remove("big", first)
    eventually_equal(lambda: imports.addresses("big"), {*addresses, extra, late})

    cluster.delete("ResourceQuota", "one")
    eventually(lambda: len(imports.objects()) > objects)
    assert imports.addresses("big") == {*addresses, extra, late}


class RefusingObjects:
    """Stands for AppliedObjects."""

    mark = MARK

    def __init__(self, stored, refuses, error=None):
        self.stored, self._refuses, self._error = stored, refuses, error

    def matches(self, wanted, stored):
        return wanted == stored

    def register(self, record):
        self._admit("update" if record.id in self.stored else "create", record)
        self.stored[record.id] = record

    def deregister(self, record):
        self._admit("delete", record)
        del self.stored[record.id]

    def _admit(self, verb, record):
        if self._refuses(verb, record.id):
            raise self._error("no")


@pytest.mark.parametrize("shape", ["entries", "services"])
@pytest.mark.parametrize("refused", ["create", "delete", "update", "nothing"])
@pytest.mark.parametrize("error", [Rejected, Unavailable])
def test_no_live_endpoint_is_lost_and_no_dead_one_kept(shape, refused, error, monkeypatch):
    for form in (service_entries, services):
        monkeypatch.setattr(form, "MAX_ENDPOINTS", 3)
    dice = random.Random(7)
    port_sets = [[(80, "http")], [(80, "http")], [(80, "http"), (90, "grpc")]]

    def some_host():
        numbers = dice.sample(range(1, 13), dice.randint(1, 9))
        found = (instance(f"10.0.0.{n}", *dice.choice(port_sets)) for n in numbers)
        return Bench(shape).lists("eureka", service("web", *found))

    def move(host, goal):
        live, locked = host.addresses() & goal.addresses(), dice.choice(list(host.stored))
        before = host.stored[locked]

        def refuses(verb, id):
            return verb == refused and (verb != "update" or id == locked)

        objects = RefusingObjects(host.stored, refuses, error)
        with contextlib.suppress(error):
            HostUpdate(
                objects, host.rules.renderer, dict(host.stored), [*goal.stored.values()]
            ).run()
        assert host.addresses() >= live
        stuck = host.rules.renderer.sockets(before.content) if refused == "update" else ()
        assert host.addresses() <= goal.addresses() | {address for address, _ in stuck}

        refuses_nothing = RefusingObjects(host.stored, lambda *_: False)
        HostUpdate(
            refuses_nothing, host.rules.renderer, dict(host.stored), [*goal.stored.values()]
        ).run()
        assert host.stored == goal.stored

    for _ in range(150):
        move(some_host(), some_host())
