"""Services that had instances and have none, in the metric and in the tree."""

import pytest

from adapters.kube.objects import SERVICES
from tests.actors.test_real_view import Cluster, cluster_of
from tests.actors.world import addresses

PODS = addresses(2)


def emptied(cluster):
    """The metric, which the leader's tree must agree with."""
    count = cluster.run(5).stats.emptied_services
    assert count == sum(actor.state == "emptied" for actor in cluster.actors("endpoint"))
    return count


@pytest.fixture
def shop():
    cluster = cluster_of(2, "shop")
    assert emptied(cluster) == 0
    return cluster


@pytest.mark.parametrize("unready", [PODS, ()], ids=["crash loop", "scaled to zero"])
def test_a_service_is_emptied_until_an_instance_is_back(shop, unready):
    shop.slice("shop", "web", (), unready)
    assert emptied(shop.run(3600)) == 1
    shop.slice("shop", "web", addresses(1))
    assert emptied(shop) == 0


def test_a_new_service_whose_pods_are_starting_has_lost_nothing(shop):
    shop.service("shop", "new")
    assert emptied(shop) == 0
    shop.slice("shop", "new", (), addresses(2, first=10))
    assert emptied(shop) == 0


@pytest.mark.parametrize(
    "on_purpose", [{"svcmirror/traffic": "0%"}, {"svcmirror/enabled": "false"}]
)
def test_a_service_that_is_meant_to_take_no_calls_is_not_counted(shop, on_purpose):
    shop.service("shop", "web", annotations=on_purpose)
    assert (emptied(shop), len(shop.store.records)) == (0, 0)
    shop.service("shop", "web")
    assert (emptied(shop), len(shop.store.records)) == (0, 2)

    shop.slice("shop", "web", ())
    assert emptied(shop) == 1
    shop.service("shop", "web", annotations=on_purpose)
    assert emptied(shop) == 0


def test_a_deleted_service_is_forgotten(shop):
    shop.slice("shop", "web", ())
    assert emptied(shop) == 1
    shop.informers[SERVICES.kind, "shop"].put(("shop", "web"), None)
    assert emptied(shop) == 0
    shop.service("shop", "web")
    assert emptied(shop) == 0


def test_held_records_still_count_as_instances():
    shop = cluster_of(40, "shop")
    shop.slice("shop", "web", (), announced=False)
    assert (emptied(shop.relist()), len(shop.store.records)) == (0, 40)
    assert (emptied(shop.run(300)), len(shop.store.records)) == (1, 0)


def test_a_standby_remembers_for_when_it_leads():
    shop = Cluster("shop").start(leading=False).run()
    shop.service("shop", "web")
    shop.slice("shop", "web", PODS)
    shop.run(5).slice("shop", "web", ())
    assert shop.run(600).stats.emptied_services == 1
    shop.lead(True)
    assert emptied(shop) == 1


@pytest.mark.parametrize(
    ("unready", "has_records", "count"), [(PODS, False, 1), ((), True, 1), ((), False, 0)]
)
def test_a_new_process_goes_by_unready_pods_and_stored_records(shop, unready, has_records, count):
    new = Cluster("shop")
    new.store.records.update(shop.store.records if has_records else {})
    new.service("shop", "web", announced=False)
    new.slice("shop", "web", (), unready, announced=False)
    assert emptied(new.start(listed=False).relist().run(10)) == count
