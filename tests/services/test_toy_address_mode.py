"""An address mode is one class: this one is added from outside, with a kind of its own."""

from typing import NamedTuple

import pytest

from adapters.controllers.services.address_modes.base import AddressMode, SharedAddress
from adapters.controllers.services.address_modes.catalog import ADDRESS_MODES
from adapters.controllers.services.policy import Policy
from adapters.controllers.services.source import services_source
from adapters.core.informer import Change
from adapters.core.interfaces import Unapplied
from adapters.core.model import ObjectRef
from adapters.core.neighbours import NeighbourInformer
from adapters.core.scope import Scope
from adapters.kube.objects import SERVICES, ServicePort
from adapters.kube.resource import Resource
from tests.services.scene import LazyInformer, Scene, endpoint


class Tunnel(NamedTuple):
    service: str
    host: str


TUNNELS = Resource("toys.test/v1", "Tunnel", "tunnels", lambda raw: Tunnel(**raw["spec"]))


class TunnelMode(AddressMode):
    name = "tunnel"
    kinds = (TUNNELS,)

    def hosts(self, context):
        tunnels = context.cache.objects(TUNNELS, context.service.namespace).values()
        return [each.host for each in tunnels if each.service == context.service.name]

    def addresses(self, context, family):
        https = ServicePort("https", 443, 443)
        return [SharedAddress(host, port=https) for host in self.hosts(context)]


class TunnelScene(Scene):
    """Its view and informers are chosen by the daemon's own code, for two namespaces."""

    def __init__(self, **policy):
        super().__init__()
        self.made = {}
        modes = (*ADDRESS_MODES, TunnelMode())
        policy = Policy("eureka", Scope(("shop", "bank")), address_modes=modes, **policy)
        self.source = services_source(self, policy, self, NeighbourInformer(lambda *_: (), None))
        self.view = self.source.new_view()
        for informer in self.informers(SERVICES, policy.scope.namespaces):
            self.view.listed(informer)

    def informers(self, resource, namespaces=()):
        keys = [(resource.kind, namespace) for namespace in namespaces or [None]]
        return [self.made.setdefault(key, LazyInformer(*key)) for key in keys]

    def started(self):
        return [key for key, informer in self.made.items() if informer.was_started]

    def tunnel(self, host):
        self._put(TUNNELS, "shop", "front", {}, {"spec": {"service": "web", "host": host}})

    def list_tunnels(self):
        self._ask(self.view.listed(self.made["Tunnel", "shop"]))


def tunnelled(**say):
    scene = TunnelScene()
    scene.service(say={"address-mode": "Tunnel", **say})
    scene.slice("10.0.0.1")
    scene.tunnel("web.shop.test")
    scene.list_tunnels()
    return scene


def test_its_kind_is_watched_only_where_and_when_a_service_needs_it():
    scene = TunnelScene()
    scene.service()
    scene.slice("10.0.0.1")
    assert (scene.dialled(), scene.started()) == (["10.0.0.1:3000"], [])
    assert scene.made["Tunnel", "shop"] in scene.source.lazy_informers

    scene.service(say={"address-mode": "tunnel"})
    assert (scene.desired().waiting, scene.started()) == (True, [("Tunnel", "shop")])
    scene.list_tunnels()
    assert (scene.desired().waiting, scene.reasons()) == (False, ["AddressPending"])


def test_as_the_default_mode_its_kind_is_waited_for_from_the_start():
    scene = TunnelScene(address_mode=TunnelMode())
    assert scene.made["Tunnel", "shop"] in scene.source.informers
    assert scene.made["Node", None] in scene.source.lazy_informers


def test_an_unreadable_kind_is_reported_and_holds_up_no_other_service():
    scene = tunnelled()
    scene.made["Tunnel", "bank"].error_log.failed("404 Not Found")
    scene.service("loans", "bank", say={"address-mode": "tunnel"})
    assert scene.reasons("loans", "bank") == ["TunnelsUnreadable"]
    scene.slice("10.0.0.2")
    assert (scene.desired().waiting, scene.dialled()) == (False, ["web.shop.test:443"])


def test_the_record_follows_its_object_with_its_port_and_tls():
    scene = tunnelled()
    assert (scene.dialled(), scene.only().secure) == (["web.shop.test:443"], True)
    scene.tunnel("www.shop.test")
    assert scene.dialled() == ["www.shop.test:443"]
    scene.delete("Tunnel", "front")
    assert scene.dialled() == []


def test_without_a_ready_endpoint_its_address_is_dead():
    scene = tunnelled()
    scene.slice(endpoint("10.0.0.1", ready=False))
    assert scene.dialled() == []
    assert scene.desired().dead == {"10.0.0.1", "10.96.0.7", "web.shop.test"}


def test_after_a_change_of_mode_its_address_serves_until_it_is_replaced():
    scene = tunnelled()
    scene.service()
    assert scene.dialled() == ["10.0.0.1:3000"]
    assert "web.shop.test" in scene.desired().serving


@pytest.mark.parametrize("fault", [{"weight": "heavy"}, {"address-mode": "tunel"}])
def test_a_service_that_is_faulty_at_a_restart_is_recovered_in_it(fault):
    stored = tunnelled().desired().records
    scene = tunnelled(**fault)
    assert not scene.desired().records
    scene.observe(stored)
    assert scene.desired().records == stored


def test_the_fallback_sees_its_objects_that_could_not_be_applied():
    change = Change("Tunnel", ("shop", "front"), Tunnel("web", "www.shop.test"), announced=True)
    scene = tunnelled()
    ref = ObjectRef("Service", "shop", "web")
    known = scene.view.fallback(ref, [Unapplied(change, scene.now)], scene.now)
    assert known.serving == {"10.0.0.1", "10.96.0.7", "www.shop.test"}
    assert "web.shop.test" in scene.view.fallback(ref, [], scene.now).serving
