"""The tree and the real view of Services together, in virtual time."""

from functools import partial

import pytest

from actors.messages import Signal
from adapters.controllers.services.policy import NameTemplate, Policy
from adapters.controllers.services.view import ExportView
from adapters.core.interfaces import Source
from adapters.kube.objects import ENDPOINT_SLICES, NODES, SERVICES
from tests.actors.toys import AppInformer
from tests.actors.world import World, addresses
from tests.services.scene import PlainFormat, endpoint


class Cluster(World):
    """Each namespace has feeds of its own. The Nodes are never listed."""

    def __init__(self, *namespaces):
        super().__init__()
        self.template = NameTemplate("{name}-{namespace}" if namespaces[1:] else "{name}")
        kinds = (SERVICES.kind, ENDPOINT_SLICES.kind)
        self.objects = {(kind, namespace): {} for namespace in namespaces for kind in kinds}

    def new_source(self):
        self.informers = {key: AppInformer(self.clock, *key) for key in self.objects}
        nodes = [AppInformer(self.clock, NODES.kind)]
        view = partial(ExportView, Policy("toy", name_template=self.template), PlainFormat(), nodes)
        return Source((SERVICES.kind,), view, list(self.informers.values()), lazy_informers=nodes)

    def relist(self, *, pause=None):
        for key, informer in self.informers.items():
            informer.replace(dict(self.objects[key]))
            if pause is not None:
                self.run(pause)
        return self

    def lose(self, resource):
        for (kind, _), objects in self.objects.items():
            if kind == resource.kind:
                objects.clear()

    def service(self, namespace, name, *, on_nodes=False, annotations=None, announced=True):
        ports = [{"name": "http", "port": 80, "nodePort": 30080 * on_nodes}]
        spec = {"type": "NodePort" if on_nodes else "ClusterIP", "ports": ports}
        annotations = {"svcmirror/address-mode": "node-port"} if on_nodes else annotations
        self._put(
            SERVICES,
            namespace,
            name,
            {"annotations": annotations},
            {"spec": spec},
            announced=announced,
        )

    def slice(self, namespace, name, ready, unready=(), *, announced=True):
        entries = [endpoint(each, ready=each in ready) for each in sorted({*ready, *unready})]
        body = {
            "addressType": "IPv4",
            "endpoints": entries,
            "ports": [{"name": "http", "port": 80}],
        }
        labels = {"kubernetes.io/service-name": name}
        self._put(ENDPOINT_SLICES, namespace, name, {"labels": labels}, body, announced=announced)

    def _put(self, resource, namespace, name, metadata, body, *, announced=True):
        item = resource.decode(
            {"metadata": {"namespace": namespace, "name": name, **metadata}, **body}
        )
        self.objects[resource.kind, namespace][namespace, name] = item
        if announced:
            self.informers[resource.kind, namespace].put((namespace, name), item)


def cluster_of(size, *namespaces):
    """Each namespace has the Service `web`, with that many registered endpoints."""
    cluster = Cluster(*namespaces).start().run()
    for namespace in namespaces:
        cluster.service(namespace, "web")
        cluster.slice(namespace, "web", addresses(size))
    assert len(cluster.run(5).store.records) == size * len(namespaces)
    return cluster


@pytest.fixture
def shop():
    return cluster_of(40, "shop")


@pytest.fixture
def ten_namespaces():
    return cluster_of(10, *(f"team{number}" for number in range(10)))


@pytest.mark.parametrize("resource", [SERVICES, ENDPOINT_SLICES], ids=lambda each: each.kind)
def test_an_empty_listing_is_held_for_five_minutes(shop, resource):
    shop.lose(resource)
    assert len(shop.relist().run(295).store.records) == 40
    assert shop.run(15).store.records == {}


def test_news_of_a_held_services_slice_removes_only_the_endpoint_that_died(shop):
    shop.lose(SERVICES)
    shop.relist().run(10).slice("shop", "web", addresses(39), unready=addresses(1, first=39))
    assert {record.address for record in shop.run().store.records.values()} == addresses(39)


def test_endpoints_that_a_relist_shows_replaced_are_not_held(shop):
    shop.slice("shop", "web", addresses(100, first=40), announced=False)
    assert shop.relist().run(10).stats.held == 0
    assert {record.address for record in shop.store.records.values()} == addresses(100, first=40)


@pytest.mark.parametrize("released", [False, True])
def test_a_service_that_waits_for_the_nodes_neither_prevents_nor_prolongs_a_hold(shop, released):
    shop.service("shop", "outside", on_nodes=True)
    shop.start().run(60).lose(ENDPOINT_SLICES)
    assert shop.relist().run(10).stats.held == 40
    if released:
        shop.tell(Signal.RELEASE_HOLDS)
    assert shop.run(5 if released else 305).store.records == {}


def test_at_a_start_namespaces_that_list_in_turn_are_judged_together(ten_namespaces):
    ten_namespaces.lose(SERVICES)
    ten_namespaces.start(listed=False).run(0.1).relist(pause=0.1)
    assert len(ten_namespaces.run(60).store.records) == 100


def test_namespaces_that_relist_in_turn_cannot_empty_the_registry_bit_by_bit(ten_namespaces):
    ten_namespaces.lose(SERVICES)
    assert len(ten_namespaces.relist(pause=2).run(60).store.records) == 50
    assert ten_namespaces.run(300).store.records == {}


def test_a_namespace_that_cannot_be_read_delays_no_other_for_long():
    cluster = cluster_of(3, "shop", "closed")
    cluster.lose(SERVICES)
    cluster.start(listed=False)
    for kind in (SERVICES.kind, ENDPOINT_SLICES.kind):
        cluster.informers[kind, "shop"].replace({})
    for seconds in (5, 600):
        left = cluster.run(seconds).store.records.values()
        assert [record.source.namespace for record in left] == ["closed"] * 3


def test_a_standby_that_never_saw_a_service_sound_follows_it_after_a_takeover():
    cluster = Cluster("shop").start().run()
    cluster.service("shop", "web", annotations={"svcmirror/name": "front"})
    cluster.slice("shop", "web", addresses(3))
    kept = {key for key in cluster.run(5).store.records if "10.0.0.3" in key}
    cluster.service("shop", "web", annotations={"svcmirror/nmae": "front"})
    cluster.start(leading=False).run(5).slice("shop", "web", addresses(3, first=2))
    cluster.run(5).lead(True)

    def stored():
        return {(each.content.name, each.address) for each in cluster.store.records.values()}

    cluster.run(10)
    assert stored() == {("front", address) for address in addresses(3, first=2)}
    assert len(kept) == 1
    assert kept.isdisjoint(cluster.store.sent("deregister"))

    cluster.slice("shop", "web", [])
    assert cluster.run(600).store.records == {}
    cluster.slice("shop", "web", ["10.0.9.9"])
    cluster.run()
    assert stored() == {("front", "10.0.9.9")}
