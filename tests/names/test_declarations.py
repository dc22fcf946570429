"""The names that Services and Pods declare for a Consul agent belong to one namespace too."""

import pytest

from adapters.core.informer import Change
from adapters.kube.objects import decode_service
from tests.kube2consul.objects import World, annotations, container, reasons, services_of

DEV = {"namespace": "dev"}
ALLOW_DEV = {"svcmirror/allow-namespaces": "dev"}


def declaring(name, port=80):
    return container(port, NAME=name, TAGS="protocol:REST")


def names(desired):
    return sorted(service.name for service in services_of(desired))


@pytest.fixture
def world():
    world = World()
    world.view.observe({})
    assert names(world.pod("pay-0", declaring("pay"))) == ["pay"]
    return world


def test_a_pod_of_another_namespace_loses_only_the_taken_name(world):
    desired = world.pod("test", declaring("PAY"), declaring("other", 81), metadata=DEV)
    assert (names(desired), reasons(desired)) == (["other"], ["NameTaken"])
    assert reasons(world.desired("Pod", "pay-0")) == ["NameWanted"]


def test_a_service_of_another_namespace_is_refused(world):
    desired = world.service("test", annotations(80, NAME="pay"), metadata=DEV)
    assert (names(desired), reasons(desired)) == ([], ["NameTaken"])


def test_the_namespace_attribute_makes_another_name(world):
    apart = container(80, NAME="pay", NAMESPACE="dev", TAGS="protocol:REST")
    assert names(world.pod("test", apart, metadata=DEV)) == ["pay-dev"]


def test_the_name_is_reserved_between_the_holders_pods(world):
    world.put("Pod", "pay-0", None)
    assert reasons(world.pod("test", declaring("pay"), metadata=DEV)) == ["NameReserved"]
    assert names(world.pod("pay-1", declaring("pay"))) == ["pay"]


def test_consent_is_given_and_taken_back(world):
    world.pod("pay-0", declaring("pay"), metadata={"annotations": ALLOW_DEV})
    assert names(world.pod("test", declaring("pay"), metadata=DEV)) == ["pay"]
    world.pod("pay-0", declaring("pay"))
    desired = world.desired("Pod", "test", "dev")
    assert (desired.records, desired.incomplete) == ({}, False)


def test_a_rename_to_a_taken_name_keeps_the_records_in_place(world):
    world.service("test", annotations(80, NAME="test"), metadata=DEV)
    desired = world.service("test", annotations(80, NAME="pay"), metadata=DEV)
    assert (desired.records, desired.incomplete, desired.serving) == ({}, True, {"10.0.0.5"})


def test_a_guests_records_keep_it_a_guest_after_a_restart(world):
    host = world.pod("pay-0", declaring("pay"), metadata={"annotations": ALLOW_DEV})
    guest = world.pod("test", declaring("pay"), declaring("own", 81), metadata=DEV)
    assert {each.name: each.guest_of for each in services_of(guest)} == {"pay": "shop", "own": ""}
    restarted = World()
    restarted.view.observe({**host.records, **guest.records})
    restarted.pod("pay-0", declaring("pay"))
    assert reasons(restarted.pod("test", declaring("pay"), metadata=DEV)) == ["NameTaken"]


@pytest.mark.parametrize("keys", [{"NAEM": "pay"}, {"NAME": "pay", "TASG": "a"}], ids=str)
def test_a_declaration_that_is_misspelled_at_the_start_contests_its_name(keys):
    world = World()
    world.view.observe({})
    metadata = {"namespace": "shop", "name": "pay", "annotations": annotations(80, **keys)}
    service = decode_service({"metadata": metadata, "spec": {"ports": [{"port": 80}]}})
    world.view.apply(Change("Service", ("shop", "pay"), service, announced=False), 0)
    assert reasons(world.pod("test", declaring("pay"), metadata=DEV)) == ["NameContested"]
