"""What ServiceComb stores about an endpoint, and how its quirks are met."""

import pytest

from adapters.core.coroutines import run_sync
from adapters.core.errors import Rejected, Unavailable
from adapters.core.model import OMITTED_KEY, OWNER_KEY, Instance, ObjectRef, OwnerMark
from adapters.http import SecretFile
from adapters.registries.servicecomb import client
from adapters.registries.servicecomb.client import Account
from adapters.registries.servicecomb.registry import ServiceCombRegistry
from tests.harness.contracts.target import settles_on
from tests.harness.support.waiting import eventually
from tests.servicecomb.connecting import client_of

MARK = OwnerMark("east", "default", "servicecomb")
CART = Instance(ObjectRef("Service", "shop", "cart"), "cart", "10.0.0.1", 8080, protocol="http")


def registry_on(server, url=None, **options):
    return ServiceCombRegistry(client_of(server, url), MARK, **options)


def registered(registry, instance=CART):
    registry.register(record := registry.shape(instance))
    return record


def test_callers_find_it_under_the_app_environment_and_version(service_center):
    key = {"app": "shop", "environment": "testing"}
    registry = registry_on(service_center, **key, version="2.1", heartbeat=10)
    record = registered(registry, CART._replace(metadata={"a/b": "c"}, tags=("x", "y"), weight=3))
    [stored] = service_center.instances("cart", **key)
    assert (stored["instanceId"], stored["version"], stored["status"]) == (record.id, "2.1", "UP")
    assert stored["healthCheck"] == {"mode": "push", "interval": 10, "times": 3}
    expected = {"a/b": "c", "tags": "x,y", "weight": "3", OWNER_KEY: "east"}
    assert stored["properties"].items() >= expected.items()


@pytest.mark.parametrize(
    ("fields", "endpoint"),
    [
        ({}, "rest://10.0.0.1:8080"),
        ({"protocol": ""}, "rest://10.0.0.1:8080"),
        ({"protocol": "https", "secure": True}, "rest://10.0.0.1:8080?sslEnabled=true"),
        ({"protocol": "http2"}, "rest://10.0.0.1:8080?protocol=http2"),
        ({"protocol": "grpc", "address": "fd00::1"}, "grpc://[fd00::1]:8080"),
    ],
)
def test_the_endpoint_names_the_protocol(servicecomb, fields, endpoint):
    registered(registry_on(servicecomb), CART._replace(**fields))
    assert servicecomb.endpoints("cart") == {endpoint}


def test_whatever_the_server_cannot_change_gives_another_id(servicecomb):
    settings = [{}, {"app": "a"}, {"environment": "testing"}, {"version": "2"}, {"heartbeat": 60}]
    ids = [registry_on(servicecomb, **options).shape(CART).id for options in settings]
    ids.append(registry_on(servicecomb).shape(CART._replace(secure=True)).id)
    assert len(set(ids)) == len(ids)


def test_what_was_written_under_earlier_settings_is_found_and_removed(service_center):
    key = {"app": "shop", "environment": "testing"}
    old = registered(registry_on(service_center, **key, version="2", heartbeat=10))
    registry = registry_on(service_center, heartbeat=300)
    stored = settles_on(registry, old)[old.id]
    assert registry.renewal_interval(stored, 300) == 10
    registry.deregister(stored)
    settles_on(registry)


def test_a_service_that_others_defined_is_shared(service_center):
    service_center.define("cart", version="0.0.1", serviceId="their-own-id")
    service_center.add("cart", "rest://10.9.0.1:80", version="0.0.1")
    record = registered(registry_on(service_center))
    successor = registry_on(service_center)
    assert successor.renew(record)
    successor.deregister(record)
    settles_on(successor)
    assert service_center.endpoints("cart") == {"rest://10.9.0.1:80"}


def test_a_deleted_service_is_defined_again(service_center):
    record = registered(registry := registry_on(service_center))
    service_center.delete_service("cart", version="0.0.1")
    registry.register(record)
    assert service_center.endpoints("cart") == {"rest://10.0.0.1:8080"}
    settles_on(registry, record)


def test_with_a_login_a_deleted_service_is_not_taken_for_a_bad_token(servicecomb, tmp_path):
    servicecomb.accounts["mirror"] = "secret"
    (file := tmp_path / "password").write_text("secret")
    client = client_of(servicecomb, account=Account("mirror", SecretFile(str(file), "--file")))
    registry = ServiceCombRegistry(client, MARK)
    for verb in (registry.renew, registry.deregister, registry.register):
        record = registered(registry)
        servicecomb.delete_service("cart", version="0.0.1")
        assert not verb(record)
    assert servicecomb.endpoints("cart") == {"rest://10.0.0.1:8080"}


def test_an_instance_is_removed_even_if_its_service_has_a_new_id(servicecomb):
    record = registered(registry := registry_on(servicecomb))
    servicecomb.restart_empty()
    assert registry.renew(record) is False
    registry.register(record)
    servicecomb.restart_empty()
    servicecomb.define("cart", version="0.0.1", serviceId="new")
    registered(registry_on(servicecomb))
    registry.deregister(record)
    assert servicecomb.instances("cart") == []


def test_an_operators_status_stands(service_center):
    registered(registry := registry_on(service_center))
    [stored] = service_center.instances("cart")
    service_center.set_status(service_center.path_of(stored), "OUTOFSERVICE")
    changed = registered(registry, CART._replace(metadata={"team": "blue"}))
    settles_on(registry, changed)
    assert [found["status"] for found in service_center.instances("cart")] == ["OUTOFSERVICE"]


def test_callers_lose_an_instance_even_if_the_server_keeps_listing_it(servicecomb):
    record = registered(registry := registry_on(servicecomb))
    servicecomb.self_preservation = True
    registry.deregister(record)
    assert servicecomb.instances("cart") and not servicecomb.endpoints("cart")


def test_a_removal_that_broke_off_is_undone_by_a_successor(service_center, proxy):
    link = proxy(service_center.port)
    record = registered(registry := registry_on(service_center, link.url))
    link.answer(503, matching="^DELETE")
    with pytest.raises(Unavailable):
        registry.deregister(record)
    successor = registry_on(service_center)
    eventually(lambda: not successor.matches(record, successor.records()[0]))
    successor.register(record)
    assert service_center.endpoints("cart") == {"rest://10.0.0.1:8080"}
    settles_on(successor, record)


def test_properties_that_the_server_adds_are_not_drift(servicecomb):
    servicecomb.added_properties = {"engineID": "e1"}
    registry = registry_on(servicecomb)
    record = registered(registry, CART._replace(metadata={"team": "blue"}))
    stored = settles_on(registry, record)[record.id]
    assert not registry.matches(registry.shape(CART), stored)


def test_labels_beyond_the_size_limit_are_left_out_longest_first(service_center):
    labels = {f"label-{n:02}": "é" * 30 for n in range(60)} | {"long": "x" * 4000, "team": "blue"}
    record = registered(registry := registry_on(service_center), CART._replace(metadata=labels))
    stored = settles_on(registry, record)[record.id].content.properties
    assert stored["team"] == "blue" and "long" not in stored
    assert int(stored[OMITTED_KEY]) == len(labels.keys() - stored.keys()) < 30


@pytest.mark.parametrize("name", ["a b", "-cart", "cart.", "a/b", "x" * 129, "cart\n"])
def test_a_name_that_the_server_would_refuse_is_rejected_unsent(servicecomb, name):
    with pytest.raises(Rejected) as rejection:
        registry_on(servicecomb).shape(CART._replace(name=name))
    assert "svcmirror/name" in rejection.value.problem.mend


def test_a_full_quota_rejects_the_record_and_is_no_outage(servicecomb):
    servicecomb.quota = 0
    with pytest.raises(Rejected, match="quota"):
        registered(registry_on(servicecomb))


@pytest.mark.parametrize(
    ("status", "body"),
    [(500, None), (200, b"<html>Sign in</html>"), (400, b"Bad Request"), (404, b""), (403, b"")],
)
def test_another_servers_answer_is_neither_success_nor_absence(servicecomb, status, body):
    record = registered(registry := registry_on(servicecomb))
    servicecomb.fail(status, body)
    for verb in (registry.register, registry.renew, registry.deregister):
        with pytest.raises(Unavailable):
            verb(record)


def test_one_request_renews_many_and_names_only_those_that_it_renewed(service_center):
    registry = registry_on(service_center)
    records = [registered(registry, CART._replace(port=port)) for port in (1, 2, 3)]
    registry.deregister(records[1])
    undefined = registry.shape(CART._replace(name="other"))
    renewed = run_sync(registry.arenew_all([*records, undefined]))
    assert renewed == {records[0].id, records[2].id}
    assert run_sync(registry.arenew_all([undefined])) == set()


def test_instances_that_do_not_fit_in_one_reply_are_listed_in_parts(servicecomb, monkeypatch):
    registry = registry_on(servicecomb)
    ours = [registered(registry, CART._replace(name=f"cart-{n}")) for n in range(7)]
    monkeypatch.setitem(client._MAX_LISTING_BYTES, ("POST", "/instances/action"), 2000)
    registry.reuse_records({record.id: record for record in ours}.get)
    assert set(map(id, registry.records())) == set(map(id, ours))

    monkeypatch.setitem(client._MAX_LISTING_BYTES, ("POST", "/instances/action"), 200)
    with pytest.raises(Unavailable, match="more than"):
        registry_on(servicecomb).records()
