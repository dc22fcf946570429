"""What is stored, and Eureka's rules for timestamps and status."""

import time
from xml.etree import ElementTree

import pytest

from adapters.core.errors import Rejected
from tests.harness.contracts.target import settles_on
from tests.harness.support.waiting import eventually
from tests.http.scripted import answer

YEAR_2200 = "7258118400000"


@pytest.fixture
def target(any_eureka, registry):
    target = registry(any_eureka.url)
    settles_on(target)
    return target


@pytest.fixture
def store(any_eureka, target):
    def store(instance):
        record = target.shape(instance)
        target.register(record)
        return any_eureka.instance(instance.name, record.id)

    return store


def fields(stored, expected):
    return {key: stored.get(key) for key in expected}


def test_a_record_has_what_spring_callers_read(store, instance, app):
    stored = store(instance._replace(weight=3, tags=("a", "b"), metadata={"zone": "west"}))
    expected = {
        "app": app.upper(),
        "vipAddress": app,
        "secureVipAddress": app,
        "hostName": "10.0.0.1",
        "status": "UP",
        "port": {"$": 8080, "@enabled": "true"},
        "securePort": {"$": 0, "@enabled": "false"},
        "homePageUrl": "http://10.0.0.1:8080/",
        "healthCheckUrl": "http://10.0.0.1:8080/actuator/health",
    }
    assert fields(stored, expected) == expected
    metadata = {"weight": "3", "tags": "a,b", "zone": "west", "istio.protocol": "http"}
    assert fields(stored["metadata"], metadata) == metadata


def test_a_tls_endpoint_enables_only_the_secure_port_but_fills_both(store, instance):
    stored = store(instance._replace(secure=True, port=8443, health_path="/healthz"))
    expected = {
        "port": {"$": 8443, "@enabled": "false"},
        "securePort": {"$": 8443, "@enabled": "true"},
        "healthCheckUrl": None,
        "secureHealthCheckUrl": "https://10.0.0.1:8443/healthz",
    }
    assert fields(stored, expected) == expected


@pytest.mark.parametrize(
    ("secure", "metadata", "url"),
    [
        (False, {"management.context-path": "ops/"}, "http://10.0.0.1:8080/ops/health"),
        (False, {"management.context-path": "/"}, "http://10.0.0.1:8080/health"),
        (False, {"management.context-path": "/a b"}, "http://10.0.0.1:8080/a%20b/health"),
        (True, {"management.scheme": "http"}, "http://10.0.0.1:8080/actuator/health"),
    ],
)
def test_health_follows_the_actuators_scheme_and_path(store, instance, secure, metadata, url):
    stored = store(instance._replace(secure=secure, metadata=metadata))
    assert (stored["healthCheckUrl"], stored.get("secureHealthCheckUrl")) == (url, None)


def test_an_ipv6_host_has_brackets_and_health_follows_the_management_port(store, instance):
    stored = store(instance._replace(address="fd00::1", metadata={"management.port": "9001"}))
    assert (stored["hostName"], stored["ipAddr"]) == ("[fd00::1]", "fd00::1")
    assert stored["healthCheckUrl"] == "http://[fd00::1]:9001/actuator/health"


@pytest.mark.parametrize(
    "fields",
    [
        {"name": "cart,till"},
        {"name": ".."},
        {"name": "a/b"},
        {"metadata": {"note": "bell\a"}},
        {"metadata": {"note": "\ud800"}},
        {"metadata": {"a:b": "c"}},
        {"metadata": {"": "c"}},
        {"metadata": {"@class": "c"}},
        {"tags": ("\x00",)},
        {"health_path": "/\x1b"},
    ],
    ids=ascii,
)
def test_what_would_harm_other_applications_is_rejected(registry, instance, fields):
    with pytest.raises(Rejected) as rejection:
        registry("http://127.0.0.1/eureka").shape(instance._replace(**fields))
    assert rejection.value.problem.mend
    assert str(rejection.value).isprintable()


def test_labels_leave_the_xml_listing_readable(eureka, registry, instance):
    target = registry(eureka.url)
    labels = {"app.kubernetes.io/name": "<a>&\n\x7f😀", "1_st": ""}
    record = target.shape(instance._replace(metadata=labels))
    target.register(record)

    def listed_ids():
        path = f"/apps/{record.content.app}"
        listing = eureka.request("GET", path, headers={"Accept": "application/xml"})
        listing.raise_for_status()
        return [node.text for node in ElementTree.fromstring(listing.content).iter("instanceId")]

    eventually(lambda: record.id in listed_ids())


@pytest.mark.parametrize("writer", ["the same", "a successor", "a successor that has listed"])
def test_a_change_overtakes_a_record_stamped_later(
    any_eureka, registry, target, store, instance, writer
):
    any_eureka.store(store(instance) | {"lastDirtyTimestamp": YEAR_2200})
    if writer != "the same":
        target = registry(any_eureka.url)
    if writer.endswith("listed"):
        settles_on(target, target.shape(instance))
    for version in ("2", "3"):
        record = target.shape(instance._replace(metadata={"version": version}))
        target.register(record)
        assert any_eureka.instance(instance.name, record.id)["metadata"]["version"] == version


def test_a_new_or_forgotten_record_takes_one_request(serve, registry, instance):
    server = serve(
        answer(200, b'{"applications":{"apps__hashcode":""}}'),
        answer(204),
        answer(404),
        answer(204),
    )
    target = registry(f"{server.url}/eureka")
    record = target.shape(instance)
    target.records()
    target.register(record)
    assert not target.renew(record)
    target.register(record)
    assert [request.method for request in server.requests] == ["GET", "POST", "PUT", "POST"]


@pytest.mark.parametrize("status", ["OUT_OF_SERVICE", "DOWN"])
def test_an_operators_override_is_no_drift_and_outlasts_a_change(
    any_eureka, target, instance, app, status
):
    record, changed = target.shape(instance), target.shape(instance._replace(weight=2))
    target.register(record)
    any_eureka.set_status(app, record.id, status)
    eventually(lambda: any_eureka.instances(app)[0]["status"] == status)
    settles_on(target, record)
    assert target.renew(record)
    target.register(changed)
    assert any_eureka.instance(app, record.id)["status"] == status


def test_an_override_cleared_without_a_value_ends_in_up(any_eureka, target, instance, app):
    record = target.shape(instance)
    target.register(record)
    any_eureka.set_status(app, record.id, "OUT_OF_SERVICE")
    any_eureka.clear_status(app, record.id)
    assert not target.renew(record)
    target.register(record)
    assert any_eureka.instance(app, record.id)["status"] == "UP"


def test_a_status_that_nobody_overrode_is_drift(any_eureka, target, store, instance, app):
    record = target.shape(instance)
    any_eureka.store(store(instance) | {"status": "DOWN"})
    eventually(lambda: not target.matches(record, target.records()[0]))
    target.register(record)
    assert any_eureka.instance(app, record.id)["status"] == "UP"


def test_a_successor_learns_from_its_first_listing_whose_lease_is_oldest(
    eureka, registry, instance
):
    former = registry(eureka.url)
    records = [former.shape(instance._replace(port=port)) for port in (3, 1, 2)]

    def stamp(record):
        return eureka.instance(instance.name, record.id)["leaseInfo"]["lastRenewalTimestamp"]

    for record in records:
        former.register(record)
        eventually(lambda record=record: time.time() * 1000 > stamp(record) + 1)
    settles_on(successor := registry(eureka.url), *records)

    oldest, middle, newest = map(successor.renewed_at, records)
    assert oldest < middle < newest
