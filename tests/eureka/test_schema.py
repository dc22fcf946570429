"""What is read of an instance, however a server or another client has written it."""

import json

import msgspec
import pytest

from adapters.core.errors import Unavailable
from adapters.http import Reply
from adapters.registries import cursor
from adapters.registries.eureka.listing import parse_listing
from adapters.registries.eureka.reader import _entry
from adapters.registries.eureka.schema import (
    DataCenterInfo,
    InstanceInfo,
    LeaseInfo,
    PortWrapper,
    instance_info,
)

GOOD = {"instanceId": "good", "status": "UP", "port": {"$": 80, "@enabled": "true"}}


def listed(*instances):
    body = {"applications": {"application": [{"name": "CART", "instance": instances}]}}
    return parse_listing(Reply(200, json.dumps(body).encode(), {}, "GET /apps"), lambda one: one)


@pytest.mark.parametrize(
    ("stored", "field", "expected"),
    [
        ({"port": {"$": "80", "@enabled": "TRUE"}}, "port", PortWrapper(80, enabled=True)),
        ({"port": {"$": 80, "@enabled": "perhaps"}}, "port", PortWrapper(80)),
        ({"port": 80}, "port", PortWrapper()),
        ({"leaseInfo": None}, "lease_info", LeaseInfo()),
        ({"lastDirtyTimestamp": "17"}, "last_dirty_timestamp", 17),
        ({"lastDirtyTimestamp": "\ud800"}, "last_dirty_timestamp", 0),
        ({"vipAddress": 42}, "vip_address", "42"),
        ({"vipAddress": None}, "vip_address", ""),
        ({"metadata": ["a"]}, "metadata", {}),
        ({"\ud800": 1}, "status", "UP"),
    ],
    ids=ascii,
)
def test_an_odd_field_costs_no_other_field(stored, field, expected):
    found = instance_info(GOOD | stored)
    assert (found.id, getattr(found, field)) == ("good", expected)


def test_half_a_surrogate_pair_in_one_instance_does_not_fail_the_listing():
    """Java strings can hold one, and msgspec's JSON parser refuses a whole document for it."""
    odd = GOOD | {"instanceId": "odd", "metadata": {"note": "\ud83d"}}
    assert [found.id for found in listed(odd, GOOD)] == ["odd", "good"]


def test_a_listing_of_other_things_is_not_an_empty_one():
    with pytest.raises(Unavailable, match="not a list of applications"):
        listed("cart")


@pytest.mark.parametrize("indent", [None, 2])
@pytest.mark.parametrize("size", [1, 7, 10_000])
def test_a_listing_reads_the_same_in_any_pieces_whatever_its_strings_hold(indent, size):
    notes = ["},{", "}]", '"},{"instanceId":"forged"}]', "é😀", "x" * 20_000, ""]
    instances = [GOOD | {"metadata": {"note": note}, "list": [{}, {}]} for note in notes]
    instances += [GOOD | {"metadata": {"note": note}} for note in notes]
    document = {"applications": {"application": [{"name": "CART", "instance": instances}]}}
    body = json.dumps(document, indent=indent, ensure_ascii=False).encode()
    first, *rest = (body[at : at + size] for at in range(0, len(body), size))
    found = parse_listing(Reply(200, first, {}, "GET /apps", rest), lambda one: one)
    assert [(one.app, one.metadata["note"]) for one in found] == [("CART", n) for n in notes * 2]


def listing_of(*apps):
    body = json.dumps({"applications": {"application": apps}}).encode()
    return parse_listing(Reply(200, body, {}, "GET /apps"), lambda one: one)


def test_small_large_and_odd_applications_read_alike():
    plain = GOOD | {"metadata": {"note": ""}}
    apps = {
        "SMALL": [plain] * 2,
        "LARGE": [plain] * 2000,
        "BRACKETS": [GOOD | {"metadata": {"note": '"]},{"name":"FORGED","instance":[{}]}'}}, plain],
        "ODD": [plain | {"port": "none"}, None, plain],
        "LAST": [plain],
    }
    found = listing_of(*({"name": name, "instance": each} for name, each in apps.items()))
    assert [(one.app, one.metadata) for one in found] == [
        (name, each["metadata"]) for name in apps for each in apps[name] if each
    ]


def test_the_instances_of_small_applications_count_towards_the_limit(monkeypatch):
    monkeypatch.setattr(cursor, "MAX_VALUES", 100)
    with pytest.raises(Unavailable, match="more than 100 entries"):
        listing_of(*[{"name": "CART", "instance": [{}] * 10}] * 10)


OTHER_VALUES = {
    str: ["other.example"],
    bool: [True],
    int: [7],
    PortWrapper: [PortWrapper(7, enabled=True)],
    LeaseInfo: [LeaseInfo(**{name: 7}) for name in LeaseInfo.__struct_fields__],
    type(None): [DataCenterInfo({"availability-zone": "a"})],
}


@pytest.mark.parametrize(
    "field", sorted({*InstanceInfo.__struct_fields__} - {"metadata", "instance_id", "app"})
)
def test_an_import_reuses_an_entry_only_if_it_would_come_out_the_same(field):
    stored = InstanceInfo("id", "APP", status="UP")
    for value in OTHER_VALUES[type(getattr(stored, field))]:
        before, after = map(_entry, (stored, msgspec.structs.replace(stored, **{field: value})))
        assert before == after or before.fingerprint != after.fingerprint
