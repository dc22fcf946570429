"""Error details, other values in an `Any`, and `+` in a query, as a real Envoy gives them."""

import pytest
from google.protobuf.timestamp_pb2 import Timestamp
from google.rpc.error_details_pb2 import RetryInfo

from adapters.controllers.transcoding import envoy
from adapters.controllers.transcoding.annotations import Exposure, read_exposure
from adapters.core.errors import Rejected
from adapters.core.redaction import register_secret
from tests.harness.servers.envoy import Envoy, refusal
from tests.harness.servers.grpc_server import shop
from tests.transcoding.test_authorization import printed_filter
from tests.transcoding.test_descriptors import files_of, problem_of, reflect

URL = "type.googleapis.com/"
WITH_COUPONS = shop(
    "rpc Peek(Query) returns (Box);",
    'import "google/protobuf/any.proto"; message Box { google.protobuf.Any extra = 1; }',
) | {
    "promo.proto": """
        syntax = "proto3";
        package promo;
        import "google/protobuf/duration.proto";
        message Offer { message Coupon { string code = 1; google.protobuf.Duration lasts = 2; } }
    """
}


def sidecar(server, options):
    return Envoy.sidecar(printed_filter(server, *options.split()), server.host)


def fail(proxy):
    return proxy.request("POST", "/shop.Cart/Hello", json={"user_name": "invalid"})


@pytest.mark.server
def test_json_error_has_googles_details_though_the_server_imports_none(grpc_server):
    server = grpc_server()
    server.details.append(RetryInfo(retry_delay={"seconds": 3}))
    with sidecar(server, "--json-errors") as proxy:
        reply = fail(proxy)
    violations, retry = reply.json()["details"]
    assert (reply.status_code, reply.json()["message"]) == (400, "bad name")
    assert violations["field_violations"][0]["field"] == "user_name"
    assert retry == {"@type": f"{URL}google.rpc.RetryInfo", "retry_delay": "3s"}


@pytest.mark.server
def test_named_types_are_printed_in_replies_and_in_errors(grpc_server):
    server = grpc_server(WITH_COUPONS)
    server.details += [server.message("promo.Offer.Coupon")(code="HALF"), Timestamp(seconds=0)]
    coupon = {"@type": f"{URL}promo.Offer.Coupon", "code": "HALF"}
    with sidecar(server, "--json-errors") as proxy:
        assert proxy.request("POST", "/shop.Cart/Peek", json={}).status_code == 502
    types = "promo.Offer.Coupon,google.protobuf.Timestamp"
    with sidecar(server, f"--json-errors --any-types {types}") as proxy:
        assert proxy.request("POST", "/shop.Cart/Peek", json={}).json() == {"extra": coupon}
        _, own, time = fail(proxy).json()["details"]
    assert (own, time["value"]) == (coupon, "1970-01-01T00:00:00Z")


@pytest.mark.server
@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("google/rpc/error_details.proto", "package google.rpc; message BadRequest {}"),
        ("vendor/error_details.proto", "package google.rpc; message BadRequest {}"),
        ("vendor/duration.proto", "package google.protobuf; message Duration {}"),
    ],
)
def test_servers_own_copy_of_googles_types_does_not_clash(grpc_server, tmp_path, name, text):
    server = grpc_server(shop(more=f'import "{name}";') | {name: f'syntax = "proto3"; {text}'})
    api = reflect(server, json_errors=True)
    assert refusal(envoy.transcoder(api, Exposure(1, json_errors=True)), tmp_path) == ""


def test_descriptors_are_printed_whole_even_if_a_secret_is_a_word_in_them(grpc_server):
    server = grpc_server()
    before = printed_filter(server)
    register_secret("user_name")
    assert printed_filter(server) == before


def test_details_cost_nothing_without_json_errors(grpc_server):
    assert not [file for file in files_of(reflect(grpc_server())) if "rpc" in file.name]


@pytest.mark.parametrize("name", ["promo.Cupon", "shop.Cart", "google.rpc.Nothing"])
def test_name_of_no_message_is_reported(grpc_server, name):
    problem = problem_of(grpc_server(), any_types=(name,))
    assert (problem.reason, name in problem.cause) == ("UnknownMessageType", True)


@pytest.mark.server
@pytest.mark.parametrize(
    ("options", "name"), [("", "a+b+"), ("--query-param-unescape-plus", "a b+")]
)
def test_plus_in_a_query_value(grpc_server, options, name):
    with sidecar(grpc_server(), options) as proxy:
        reply = proxy.request("GET", "/v1/shelves/7?user_name=a+b%2B")
    assert reply.json()["reply_text"] == f"Shelf {name} 7"


def exposure(settings):
    given = {"port": "9090"} | settings
    return read_exposure({f"svcmirror/{key}": value for key, value in given.items()}, "")


def test_annotations_are_read_as_people_type_them():
    found = exposure({"any-types": f" b.B, {URL}a.A\n", "query-param-unescape-plus": "'True'"})
    assert (found.any_types, found.query_param_unescape_plus) == (("a.A", "b.B"), True)


@pytest.mark.parametrize(
    ("settings", "saying"),
    [
        ({"any-types": "promo.*"}, "not a message's full name"),
        ({"any-types": ",".join(f"T{n}" for n in range(201))}, "over the limit of 200"),
        ({"any-type": "a.A"}, "is not one that svcmirror knows"),
    ],
)
def test_bad_annotation_is_named(settings, saying):
    with pytest.raises(Rejected, match=saying):
        exposure(settings)
