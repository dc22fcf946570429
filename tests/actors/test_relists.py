"""Informers that relist one after the other are counted together."""

import pytest

from adapters.kube.objects import ENDPOINT_SLICES, SERVICES
from tests.actors.test_real_view import cluster_of


def relist(cluster, namespace):
    for kind in (SERVICES.kind, ENDPOINT_SLICES.kind):
        informer = cluster.informers[kind, namespace]
        informer.is_silent = False
        informer.replace(dict(cluster.objects[kind, namespace]))
    return cluster


@pytest.fixture
def cut_off():
    """Two namespaces of 15 records, whose watches have died unnoticed."""
    cluster = cluster_of(15, "shop", "pay")
    for informer in cluster.informers.values():
        informer.is_silent = True
    return cluster


@pytest.mark.parametrize("lost", [SERVICES, ENDPOINT_SLICES], ids=lambda each: each.kind)
@pytest.mark.parametrize("apart", [0.5, 4, 5.3, 55])
def test_nothing_goes_when_both_come_back_empty(cut_off, lost, apart):
    cut_off.lose(lost)
    relist(relist(cut_off, "shop").run(apart), "pay").run(200)
    assert (cut_off.store.sent("deregister"), cut_off.stats.held) == ([], 30)


def test_half_goes_as_soon_as_the_other_half_is_known_to_be_there(cut_off):
    cut_off.objects[SERVICES.kind, "shop"].clear()
    assert len(relist(cut_off, "shop").run(10).store.records) == 30
    assert len(relist(cut_off, "pay").run(4).store.records) == 15


def test_a_feed_that_never_relists_is_waited_for_a_minute(cut_off):
    cut_off.objects[SERVICES.kind, "shop"].clear()
    assert len(relist(cut_off, "shop").run(59).store.records) == 30
    assert len(cut_off.run(3).store.records) == 15
