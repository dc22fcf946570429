from concurrent.futures import ThreadPoolExecutor

import pytest

from adapters.core.errors import Rejected, Unavailable
from adapters.core.model import Instance, ObjectRef, OwnerMark
from adapters.registries.consul import transaction
from adapters.registries.consul.catalog import ConsulCatalog
from tests.consul.support import client_of, smallest_token
from tests.harness.contracts.target import RegistryContract


class TestCatalog(RegistryContract):
    keeps_a_trace = True

    @pytest.fixture
    def connect(self, any_consul):
        token = smallest_token(any_consul, "--to-consul")
        return lambda mark, fence: ConsulCatalog(client_of(any_consul.url, token, fence), mark)

    @pytest.fixture
    def connect_nowhere(self, dead_url):
        return lambda mark, fence: ConsulCatalog(client_of(dead_url, fence=fence), mark)


@pytest.fixture
def mark(owner):
    return OwnerMark(owner, "default", "consul")


@pytest.fixture
def catalog(any_consul, mark):
    return ConsulCatalog(client_of(any_consul.url, smallest_token(any_consul, "--to-consul")), mark)


def shaped(catalog, name, number=1, **fields):
    address = f"10.0.{number // 256}.{number % 256}"
    instance = Instance(ObjectRef("Service", "shop", name), name, address, 8080)
    return catalog.shape(instance._replace(**fields))


def with_content(record, **fields):
    return record._replace(content=record.content._replace(**fields))


def test_callers_see_labels_tags_and_weight(any_consul, catalog, name):
    labels = {"app.kubernetes.io/name": "web"}
    catalog.register(shaped(catalog, name, metadata=labels, tags=("blue",), weight=7, secure=True))
    (entry,) = any_consul.get(f"health/service/{name}", passing="true", tag="blue")
    assert entry["Node"]["Node"] == catalog.node
    assert entry["Service"]["Weights"]["Passing"] == 7
    assert entry["Service"]["Meta"]["app_kubernetes_io_name"] == "web"
    assert entry["Service"]["Meta"]["secure"] == "true"


def fabio_sees(consul, name):
    """By its rule: among all checks, the passing ones of a service that has a route's tag."""
    return {
        check["ServiceID"]
        for check in consul.get("health/state/any")
        if (check["ServiceName"], check["Status"]) == (name, "passing")
        and "urlprefix-/shop" in check["ServiceTags"]
    }


def test_a_tagged_record_has_a_passing_check_that_dials_nothing(any_consul, catalog, name):
    tagged = [shaped(catalog, name, n, tags=("urlprefix-/shop",)) for n in range(1, 63)]
    catalog.register(with_content(tagged[0], tags=("urlprefix-/former",)))
    assert not any(catalog.register_all([shaped(catalog, name, 99), *tagged]))
    assert fabio_sees(any_consul, name) == {record.id for record in tagged}
    checks = any_consul.get(f"health/checks/{name}")
    assert len(checks) == len(tagged)
    assert not any(check["Definition"].get(kind) for check in checks for kind in ("HTTP", "TCP"))
    assert all(record in catalog.records() for record in tagged)
    assert not any(catalog.deregister_all(tagged))
    assert not any_consul.get(f"health/checks/{name}")


@pytest.mark.parametrize("verb", ["delete", "set"], ids=["missing", "critical"])
def test_a_check_that_does_not_pass_is_drift(consul, mark, name, verb):
    catalog = ConsulCatalog(client_of(consul.url), mark)
    record = shaped(catalog, name, tags=("urlprefix-/shop",))
    catalog.register(record)
    assert catalog.records() is catalog.records()
    [check] = consul.get(f"health/checks/{name}")
    broken = {key: check[key] for key in ("Node", "CheckID", "ServiceID")} | {"Status": "critical"}
    consul.put("txn", [{"Check": {"Verb": verb, "Check": broken}}])
    [stored] = catalog.records()
    assert not catalog.matches(record, stored)
    catalog.register(stored)
    assert (list(catalog.records()), fabio_sees(consul, name)) == ([record], {record.id})


def test_one_invalid_record_in_a_transaction_is_reported_and_the_others_are_stored(catalog, name):
    first, invalid, last = (shaped(catalog, name, number) for number in (1, 2, 3))
    invalid = with_content(invalid, meta={**invalid.content.meta, "a.b": "c"})
    outcomes = catalog.register_all([first, invalid, last])
    assert [type(outcome) for outcome in outcomes] == [type(None), Rejected, type(None)]
    assert sorted(catalog.records()) == [first, last]


def test_a_record_that_consul_passes_over_is_not_counted_as_stored(consul, catalog_node, name):
    def setting(service_id, meta):
        service = {"ID": service_id, "Service": name, "Meta": meta}
        return transaction.Write({"Verb": "set", "Node": catalog_node, "Service": service})

    operations = [setting("bad", {"a.b": "c"}), setting("good", {})]
    assert list(transaction.commit(client_of(consul.url), operations)) == ["bad"]
    assert [entry["Service"]["ID"] for entry in consul.instances(name)] == ["good"]


@pytest.fixture
def catalog_node(consul, owner):
    consul.put("catalog/register", {"Node": owner, "Address": "127.0.0.1"})
    yield owner
    consul.put("catalog/deregister", {"Node": owner})


def test_a_denied_name_does_not_undo_the_rest_of_its_transaction(consul_acl, mark, name):
    rules = f'service "{name}" {{ policy = "write" }} service "consul" {{ policy = "read" }}'
    token = consul_acl.token(rules + ' node_prefix "svcmirror-" { policy = "write" }')
    catalog = ConsulCatalog(client_of(consul_acl.url, token), mark)
    assert not catalog.records()
    allowed, denied = (shaped(catalog, each, tags=("v1",)) for each in (name, "payroll"))
    refusal, outcome = catalog.register_all([denied, allowed])
    assert (refusal.problem.reason, outcome) == ("PermissionDenied", None)
    assert "'payroll'" in str(refusal)
    assert list(catalog.records()) == [allowed]


@pytest.mark.parametrize(
    ("rules", "missing"),
    [
        ('key "other" { policy = "read" }', "every service"),
        ('node_prefix "svcmirror-" { policy = "write" }', "every service"),
        ('service_prefix "" { policy = "write" }', "the node svcmirror-"),
    ],
    ids=["no rights", "node only", "services only"],
)
def test_a_token_without_read_rights_does_not_see_an_empty_registry(
    consul_acl, mark, name, rules, missing
):
    writer = ConsulCatalog(client_of(consul_acl.url, consul_acl.root_token), mark)
    writer.register(shaped(writer, name))
    blind = ConsulCatalog(client_of(consul_acl.url, consul_acl.token(rules)), mark)
    with pytest.raises(Unavailable, match=missing):
        blind.records()


def test_a_token_that_may_not_write_the_node_is_told_the_rule(consul_acl, mark, name):
    token = consul_acl.token('service_prefix "" { policy = "write" }')
    catalog = ConsulCatalog(client_of(consul_acl.url, token), mark)
    with pytest.raises(Unavailable, match='node_prefix "svcmirror-"'):
        catalog.register(shaped(catalog, name))


def test_an_empty_id_is_never_sent(consul, proxy, mark, name):
    link = proxy(consul.port)
    catalog = ConsulCatalog(client_of(link.url), mark)
    nameless = shaped(catalog, name)._replace(id="")
    for verb in (catalog.register, catalog.deregister):
        with pytest.raises(Rejected, match="empty service id"):
            verb(nameless)
    assert not link.requests


def test_a_node_that_was_removed_is_made_again(any_consul, catalog, name):
    record = shaped(catalog, name)
    catalog.register(record)
    assert list(catalog.records()) == [record]
    any_consul.put("catalog/deregister", {"Node": catalog.node})
    assert not catalog.records()
    catalog.register(record)
    assert any_consul.addresses(name) == {("10.0.0.1", 8080)}


def test_a_thousand_instances_take_few_calls_and_connections(consul, proxy, mark, name):
    link = proxy(consul.port)
    catalog = ConsulCatalog(client_of(link.url), mark)
    records = [shaped(catalog, name, number) for number in range(1000)]
    size = catalog.batch_size
    batches = [records[start : start + size] for start in range(0, len(records), size)]
    with ThreadPoolExecutor(len(batches)) as workers:
        assert not any(map(any, workers.map(catalog.register_all, batches)))
    assert len(link.requests) == 16
    assert link.connections <= 8
    assert len(consul.addresses(name)) == 1000
    consul.put("catalog/deregister", {"Node": catalog.node})


def test_a_listing_has_new_objects_only_for_the_records_that_changed(consul, mark, name):
    catalog = ConsulCatalog(client_of(consul.url), mark)
    kept, edited = shaped(catalog, name, 1), shaped(catalog, name, 2)
    catalog.register_all([kept, edited])
    assert catalog.records() is catalog.records()
    ConsulCatalog(client_of(consul.url), mark).register(with_content(edited, port=9))
    listed = {record.id: record for record in catalog.records()}
    assert listed[kept.id] is kept
    assert listed[edited.id].content.port == 9


def test_large_records_are_split_over_transactions_and_a_huge_one_fails_alone(consul, mark, name):
    catalog = ConsulCatalog(client_of(consul.url), mark)
    large = [shaped(catalog, name, number, tags=("x" * 200_000,)) for number in (1, 2, 3)]
    huge = shaped(catalog, name, 4, tags=("x" * 600_000,))
    refusal, *outcomes = catalog.register_all([huge, *large])
    assert "too large" in str(refusal)
    assert outcomes == [None] * 3
    assert sorted(catalog.records()) == large
    catalog.deregister_all(large)


@pytest.mark.parametrize(
    "fields", [{"name": "Consul"}, {"name": ""}, {"address": ""}, {"weight": 0}, {"weight": 65536}]
)
def test_what_consul_would_misread_is_refused_before_any_call(mark, fields):
    catalog = ConsulCatalog(client_of("http://127.0.0.1:8500"), mark)
    instance = Instance(ObjectRef("Service", "shop", "web"), "web", "10.0.0.1", 80)
    with pytest.raises(Rejected):
        catalog.shape(instance._replace(**fields))
