"""A policy judges a JSON call as it does a gRPC call. Real Envoy, with Istio's order of filters."""

import json
import struct
from pathlib import Path

import pytest
import yaml

from tests.harness.servers.envoy import Envoy
from tests.harness.support.waiting import eventually
from tests.transcoding import mesh
from tests.transcoding.test_grpc_filter import run
from tests.transcoding.test_whole_path import call_natively
from tests.transcoding.workloads import TRANSFLECT, by_the_router, config_of

pytestmark = pytest.mark.server

WIPE, HELLO = "/api/shop.Admin/Wipe", "/api/shop.Cart/Hello"
RELEASE = Path(__file__).parents[1] / "stored" / "3a20d05" / "kubernetes.json"


def printed_filter(server, *options):
    return yaml.safe_load(run(server.address, *options).stdout)


def status(envoy, path, **options):
    return envoy.request("POST", path, json={}, **options).status_code


def is_first(workload):
    return workload.spec()["configPatches"][0]["patch"]["operation"] == "INSERT_FIRST"


@pytest.mark.parametrize(
    "policy", [[mesh.deny("/shop.Admin/")], mesh.custom("/shop.Admin/")], ids=["DENY", "CUSTOM"]
)
def test_policy_on_a_grpc_path_stops_the_json_call_that_once_passed_it(grpc_server, policy):
    server = grpc_server()
    printed = printed_filter(server, "--http-path-prefix", "/api")
    with Envoy.sidecar(printed, server.host, policy) as envoy:
        assert (status(envoy, WIPE), status(envoy, HELLO)) == (403, 200)
        assert call_natively(envoy, server) == "Hello bo 2"

    (patch,) = printed["spec"]["configPatches"]
    old = {"spec": {"configPatches": [by_the_router(patch["patch"]["value"], server.port)]}}
    with Envoy.sidecar(old, server.host, policy) as envoy:
        assert status(envoy, WIPE) == 200


def test_policy_sees_neither_the_prefix_nor_a_methods_own_path(grpc_server):
    server = grpc_server()
    policies = [mesh.deny(path) for path in ("/api/", "/v1/", "/shop.Cart/Count")]
    printed = printed_filter(server, "--http-path-prefix", "/api")
    with Envoy.sidecar(printed, server.host, policies) as envoy:
        assert status(envoy, WIPE) == envoy.request("GET", "/v1/shelves/7").status_code == 200
        assert status(envoy, "/api/shop.Cart/Count") == 403


def test_token_counts_in_a_header_and_not_in_the_query(grpc_server):
    server = grpc_server()
    options = "--http-path-prefix /api --ignore-unknown-query-parameters"
    printed, token = printed_filter(server, *options.split()), mesh.token()
    with Envoy.sidecar(printed, server.host, mesh.allow_with_token("/shop.Cart/")) as envoy:
        bearer = {"Authorization": f"Bearer {token}"}
        assert status(envoy, HELLO, headers=bearer) == 200
        assert status(envoy, WIPE, headers=bearer) == 403
        assert status(envoy, HELLO) == 403
        assert status(envoy, HELLO, headers={"Authorization": "Bearer expired"}) == 401
        assert status(envoy, HELLO, params={"access_token": token}) == 403


def test_grpc_web_still_works_on_a_port_named_for_it(workload, transcode):
    cart = workload("cart")
    cart.expose("grpc-web")
    server = cart.start()
    transcode()
    query = server.message("shop.Query")(user_name="bo").SerializeToString()
    call = {
        "data": struct.pack(">BI", 0, len(query)) + query,
        "headers": {"Content-Type": "application/grpc-web+proto"},
    }
    found = eventually(cart.filter)
    with Envoy.sidecar(found, server.host, [mesh.grpc_web()]) as envoy:
        assert b"Hello bo" in envoy.request("POST", "/shop.Cart/Hello", **call).content
        assert status(envoy, "/shop.Cart/Hello") == 200

    del found["spec"]["configPatches"][1:]
    with Envoy.sidecar(found, server.host, [mesh.grpc_web()]) as envoy:
        assert envoy.request("POST", "/shop.Cart/Hello", **call).status_code == 400


def test_filters_that_cannot_be_made_anew_are_moved_all_the_same(workload, transcode):
    silent, idle = (workload(name, prefix=TRANSFLECT) for name in ("silent", "idle"))
    faulty = workload("faulty", {"json-errors": "perhaps"})
    silent_server = silent.start(versions=())
    config = config_of(printed_filter(faulty.start(), "--http-path-prefix", "/api"))
    left = {each: each.filter_by_transflect(config) for each in (silent, idle, faulty)}
    transcode()

    for each, old in left.items():
        eventually(lambda each=each: is_first(each))
        assert each.filter()["metadata"]["uid"] == old["metadata"]["uid"]
        assert config_of(each.filter()) == config
    silent.warning("NoReflection")
    with Envoy.sidecar(silent.filter(), silent_server.host, [mesh.deny("/shop.Admin/")]) as envoy:
        assert (status(envoy, WIPE), status(envoy, HELLO)) == (403, 200)


def test_releases_filter_is_moved_without_a_pod_and_made_anew_once_there_is_one(
    cluster, owner, workload, transcode
):
    orders = workload("orders")
    old = json.loads(RELEASE.read_text())["EnvoyFilter/orders-transflect"]
    metadata = {key: old["metadata"][key] for key in ("name", "labels", "annotations")}
    metadata["labels"]["svcmirror/owner"] = owner
    metadata["annotations"]["svcmirror/source"] = f"Deployment/{cluster.namespace}/orders"
    cluster.apply(old | {"metadata": metadata})
    transcode()

    eventually(lambda: is_first(orders))
    assert config_of(orders.filter()) == config_of(old)
    pod = eventually(lambda: orders.pods("v1"))[0]
    assert mesh.filters_for(pod, [orders.filter()]) == {orders.filter_name}

    moved = orders.spec()
    cluster.patch("EnvoyFilter", orders.filter_name, {"spec": {"priority": 9, **old["spec"]}})
    sentinel = workload("sentinel")
    sentinel.start()
    eventually(sentinel.filter)
    eventually(lambda: orders.spec() == moved)

    orders.start()
    eventually(lambda: "Hello" in orders.paths())
