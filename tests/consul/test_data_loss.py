"""What a cut-off mirror may refill, where another installation shares its node."""

import pytest

from adapters.core.model import Instance, ObjectRef, OwnerMark
from adapters.registries.consul.catalog import ConsulCatalog
from tests.consul.support import client_of


def writer(consul, installation):
    catalog = ConsulCatalog(client_of(consul.url), OwnerMark("east", installation, "consul"))
    return catalog, catalog.shape(Instance(ObjectRef("Service", "shop", "a"), "a", "10.0.0.1", 80))


@pytest.mark.parametrize("lists_first", [True, False])
def test_a_node_that_was_made_again_shows_no_removal_until_it_has_held_the_record(
    own_consul, lists_first
):
    (ours, record), (other, its_record) = writer(own_consul, "a"), writer(own_consul, "b")
    successor, _ = writer(own_consul, "a")
    for _ in range(20):  # As on any server that has run for a while.
        own_consul.put("kv/key", "value")
    ours.register(record)
    if lists_first:
        assert list(ours.records()) == [record]
    own_consul.restart_empty()
    other.register(its_record)
    assert (list(ours.records()), ours.deregistered([record])) == ([], set())
    never_listed = ours.shape(ours.instance_of(record)._replace(address="10.0.0.2"))
    assert ours.deregistered([record, never_listed]) == set()

    if lists_first:
        successor.register(record)
        assert list(ours.records()) == [record]
    else:
        ours.register(record)
    successor.deregister(record)
    assert (list(ours.records()), ours.deregistered([record])) == ([], {record.id})
