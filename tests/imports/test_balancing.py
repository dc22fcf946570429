"""Weights and localities, by which Istio shares calls among a host's endpoints."""

import pytest

from tests.harness.support.waiting import eventually_equal
from tests.imports.bench import Bench, instance, service


def written(field, one, **options):
    bench = Bench(**options).lists("eureka", service("pay", one))
    bench.restart()  # While the registry is unread, endpoints are read back from the entry.
    assert bench.lists("consul").writes == []
    return bench.spec("pay")["endpoints"][0].get(field)


@pytest.mark.parametrize(
    ("stated", "weight"),
    [
        ("90", 90),
        (" 10 ", 10),
        ("1", None),
        ("0", None),
        ("-5", None),
        ("x", None),
        ("9" * 12, 65535),
    ],
)
def test_a_weight_is_one_that_istio_takes(stated, weight):
    assert written("weight", instance("10.0.0.1", metadata={"weight": stated})) == weight


@pytest.mark.parametrize(
    ("place", "option", "locality"),
    [
        ({"zone": "us-east-1a"}, "", None),
        ({"zone": "us-east-1a"}, "us-east-1", "us-east-1/us-east-1a"),
        ({"region": "eu", "zone": "a"}, "us-east-1", "eu/a"),
        ({}, "us-east-1", "us-east-1"),
    ],
)
def test_a_locality_always_has_a_region(place, option, locality):
    assert written("locality", instance("10.0.0.1", **place), region=option) == locality


def test_a_service_cannot_obey_weights_and_says_so():
    heavy, light = instance("10.0.0.1", weight=90), instance("10.0.0.2", weight=10)
    bench = Bench("services").lists("consul", service("pay", heavy))
    assert not bench.problems("pay")
    assert "WeightsIgnored" in bench.lists("consul", service("pay", heavy, light)).problems("pay")


def test_every_registrys_weights_reach_the_entry(imports, registries, consul, prefix):
    for n, registry in enumerate(registries, 1):
        registry.add(prefix, f"10.0.0.{n}", weight=str(10 * n))
    for address, status in [("10.0.1.1", "passing"), ("10.0.1.2", "warning")]:
        registries[1].add(prefix, address)  # So that it is removed afterwards.
        fields = {"ID": f"{prefix}-{address}", "Name": prefix, "Address": address, "Port": 8080}
        fields |= {"Weights": {"Passing": 90, "Warning": 5}, "Meta": {"weight": "7"}}
        consul.put(f"agent/service/deregister/{fields['ID']}")
        consul.put("agent/service/register", fields | {"Check": {"TTL": "1h", "Status": status}})
    imports.start(*(word for r in registries for word in r.option()), "--import-include", prefix)
    eventually_equal(
        lambda: {
            endpoint["address"]: endpoint.get("weight")
            for entry in imports.objects()
            for endpoint in entry["spec"].get("endpoints", ())
        },
        {"10.0.0.1": 10, "10.0.0.2": 20, "10.0.0.3": 30, "10.0.1.1": 90, "10.0.1.2": 5},
    )
