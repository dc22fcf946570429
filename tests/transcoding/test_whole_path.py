"""From an annotation to a curl call: real controllers, a real gRPC server and a real Envoy."""

import grpc

from tests.harness.servers.envoy import Envoy
from tests.harness.servers.grpc_server import shop
from tests.harness.support.accounts import rule
from tests.harness.support.waiting import TIMEOUT, eventually, eventually_equal
from tests.transcoding.workloads import REVISION, TRANSFLECT, config_of

WITH_CHECKOUT = shop("rpc Checkout(Query) returns (Answer);")

DOCUMENTED_RIGHTS = [
    rule("list watch", "deployments replicasets", "apps"),
    rule("list", "pods"),
    rule("get list watch create patch delete", "envoyfilters", "networking.istio.io"),
    rule("list watch create delete", "services"),
    rule("create patch", "events"),
]


def call_natively(envoy, server):
    query, answer = server.message("shop.Query"), server.message("shop.Answer")
    with grpc.insecure_channel(envoy.address, [("grpc.enable_http_proxy", 0)]) as channel:
        hello = channel.unary_unary("/shop.Cart/Hello", query.SerializeToString, answer.FromString)
        return hello(query(user_name="bo", id=2), timeout=TIMEOUT).reply_text


def test_annotated_deployment_answers_json_and_follows_a_rollout(cluster, workload, transcode):
    cart = workload("cart", {"http-path-prefix": "api/"})
    first = cart.start()
    transcode(kubeconfig=cluster.account(rules=DOCUMENTED_RIGHTS).kubeconfig)

    with Envoy.sidecar(eventually(cart.filter), first.host) as envoy:
        unary = envoy.request("POST", "/api/shop.Cart/Hello", json={"user_name": "ann"})
        assert unary.json() == {"reply_text": "Hello ann 0", "count": 0}
        stream = envoy.request("POST", "/api/shop.Cart/Count", json={"user_name": "ann"})
        assert stream.json() == [{"reply_text": "ann", "count": count} for count in range(3)]
        assert envoy.request("GET", "/v1/shelves/7").json()["reply_text"] == "Shelf  7"
        assert call_natively(envoy, first) == "Hello bo 2"
        assert not envoy.request("POST", "/api/shop.Cart/Checkout", json={}).ok

    cart.release("v2")
    second = cart.start(WITH_CHECKOUT, image="v2")
    eventually(lambda: "Checkout" in cart.paths())
    with Envoy.sidecar(cart.filter(), second.host) as envoy:
        added = envoy.request("POST", "/api/shop.Cart/Checkout", json={"id": 5})
        assert added.json()["reply_text"] == "Checkout  5"


def test_error_bodies_and_unknown_query_parameters_follow_their_annotations(workload, transcode):
    cart = workload("cart")
    server = cart.start()
    transcode()
    with Envoy.sidecar(eventually(cart.filter), server.host) as envoy:
        missing = envoy.request("POST", "/shop.Cart/Hello", json={"user_name": "nobody"})
        assert (missing.status_code, missing.text) == (404, "")
        assert not envoy.request("GET", "/v1/shelves/7?utm_source=mail").ok

    cart.annotate({"json-errors": "true", "ignore-unknown-query-parameters": "true"})
    eventually(lambda: "convert_grpc_status" in config_of(cart.filter()))
    with Envoy.sidecar(cart.filter(), server.host) as envoy:
        missing = envoy.request("POST", "/shop.Cart/Hello", json={"user_name": "nobody"})
        assert (missing.status_code, missing.json()["message"]) == (404, "no such user")
        assert envoy.request("GET", "/v1/shelves/7?utm_source=mail").ok


def test_filter_has_transflects_shape_and_goes_with_its_deployment(cluster, workload, transcode):
    cart = workload("cart", {"exclude-grpc-services": " shop.Admin ,"}, prefix=TRANSFLECT)
    cart.start()
    daemon = transcode()
    found = eventually(cart.filter)

    (replica_set,) = cluster.list("ReplicaSet")
    metadata = found["metadata"]
    assert metadata["labels"]["app"] == "transflect"
    assert metadata["ownerReferences"] == replica_set["metadata"]["ownerReferences"]
    assert metadata["annotations"].items() >= {
        (f"{TRANSFLECT}replicaset", replica_set["metadata"]["name"]),
        (f"{TRANSFLECT}deployment", f"{cluster.namespace}/cart"),
        (f"{TRANSFLECT}port", str(cart.port)),
        (REVISION, "1"),
    }
    manager = {"name": "envoy.filters.network.http_connection_manager"}
    owner = f"kubernetes://apis/apps/v1/namespaces/{cluster.namespace}/deployments/cart"
    config = {
        "@type": "type.googleapis.com/"
        "envoy.extensions.filters.http.grpc_json_transcoder.v3.GrpcJsonTranscoder",
        "proto_descriptor_bin": config_of(found)["proto_descriptor_bin"],
        "services": ["shop.Cart"],
        "print_options": {
            "add_whitespace": False,
            "always_print_enums_as_ints": False,
            "always_print_primitive_fields": True,
            "preserve_proto_field_names": True,
        },
    }
    value = {"name": "envoy.filters.http.grpc_json_transcoder", "typed_config": config}
    assert found["spec"] == {
        "workloadSelector": {"labels": {"app": "cart"}},
        "configPatches": [
            {
                "applyTo": "HTTP_FILTER",
                "match": {
                    "context": "SIDECAR_INBOUND",
                    "listener": {"portNumber": cart.port, "filterChain": {"filter": manager}},
                    "proxy": {"metadata": {"OWNER": owner}},
                },
                "patch": {"operation": "INSERT_FIRST", "value": value},
            }
        ],
    }

    eventually_equal(lambda: daemon.metric("transflect_envoyfilters"), 1)
    cluster.delete("Deployment", "cart")
    eventually(lambda: cart.filter() is None)
    eventually_equal(lambda: daemon.metric("transflect_envoyfilters"), 0)


def test_release_counts_once_a_pod_is_ready_and_a_rollback_undoes_it(workload, transcode):
    cart = workload("cart")
    first = cart.start()
    transcode()
    eventually(cart.filter)

    cart.release("v2")
    second = cart.serve(WITH_CHECKOUT)
    eventually(lambda: cart.pods("v2"))
    cart.annotate({"http-path-prefix": "/later"})
    eventually_equal(lambda: cart.paths()["Hello"], "/later/shop.Cart/Hello")
    assert "Checkout" not in cart.paths()

    cart.run_pod(second.host, "v2")
    eventually(lambda: "Checkout" in cart.paths() and not cart.pods("v1"))
    cart.wait_until_ready_pods(1)

    cart.release("v1")
    cart.run_pod(first.host, "v1")
    eventually_equal(lambda: cart.filter()["metadata"]["annotations"][REVISION], "3")
    assert "Checkout" not in cart.paths()
