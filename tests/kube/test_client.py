"""Requests, and what is said when they fail."""

import gzip
import tracemalloc

import pytest
import urllib3

from adapters.core.errors import Fenced, Unavailable
from adapters.core.write_fence import Access, WriteFence
from adapters.kube.client import LIMITS, ApiError, KubeClient, cluster_identity
from tests.harness.support.kube_api import write_kubeconfig
from tests.http.scripted import answer
from tests.kube.kubeconfigs import connect


def failure(client, path, method="GET", **options):
    with pytest.raises(Unavailable) as raised:
        client.request(method, path, **{"timeout": 60} | options)
    return raised.value


def test_a_cluster_is_known_by_the_uid_of_kube_system(cluster, client):
    assert cluster_identity(client) == cluster.get("Namespace", "kube-system")["metadata"]["uid"]


def test_a_missing_right_is_named_with_the_kind_of_role_that_grants_it(cluster):
    client = KubeClient(WriteFence(), kubeconfig=str(cluster.account().kubeconfig))
    here = failure(client, f"/api/v1/namespaces/{cluster.namespace}/pods")
    assert here.status == 403
    assert 'cannot list resource "pods"' in str(here)
    assert str(here).endswith("in a Role")
    assert str(failure(client, "/api/v1/pods")).endswith("in a ClusterRole")


@pytest.mark.parametrize(
    ("path", "named"),
    [
        ("/apis/example.test/v1/namespaces/a/widgets", "widgets.example.test"),
        ("/apis/example.test/v1/namespaces/a/widgets/b", "widgets.example.test"),
        ("/apis/apps/v1/widgets", "widgets.apps"),
    ],
)
def test_a_missing_definition_is_named(client, path, named):
    assert f"{named} at v1: install that CustomResourceDefinition" in str(failure(client, path))


def test_a_missing_object_is_not_taken_for_a_missing_definition(client):
    error = failure(client, "/apis/apps/v1/namespaces/default/deployments/absent")
    assert (error.status, error.kind_is_missing) == (404, False)


def test_the_fence_is_asked_before_each_request(scripted):
    server, fence = scripted(answer(200, b"{}")), WriteFence()
    client = KubeClient(fence, server=server.url)
    fence.close()
    with pytest.raises(Fenced):
        client.request("DELETE", "/a")
    client.request("GET", "/a", timeout=60)
    client.request("PUT", "/a", timeout=60, access=Access.RENEW)
    assert [request.method for request in server.requests] == ["GET", "PUT"]


def test_a_fence_that_closes_meanwhile_stops_the_retry_after_a_401(scripted):
    fence = WriteFence()

    def close_and_refuse(connection):
        fence.close()
        connection.sendall(answer(401, Connection="close"))

    server = scripted(close_and_refuse)
    with pytest.raises(Fenced):
        KubeClient(fence, server=server.url).request("DELETE", "/a", timeout=60)
    assert len(server.requests) == 1


def test_requests_share_a_connection_even_after_a_refusal(scripted):
    server = scripted(answer(200, b"{}"), answer(409, b"{}"), answer(200, b"{}"))
    client = KubeClient(WriteFence(), server=server.url)
    client.request("GET", "/a", timeout=60)
    failure(client, "/a")
    client.request("GET", "/a", timeout=60)
    assert len({request.client_port for request in server.requests}) == 1


@pytest.mark.parametrize(
    ("reply", "said"),
    [
        (answer(200, b"<html>"), "is it an API server?"),
        (answer(200, b"[]"), "is it an API server?"),
        (answer(302, Location="/login"), "answered 302"),
        (answer(500, b'{"message": "a\\nb"}'), "answered 500: a\\nb"),
        (answer(503, b'{"details": "a gateway\'s own"}'), "answered 503"),
        (lambda connection: connection.sendall(answer(200, b"{}")[:-1]), "reply was cut short"),
        (lambda connection: None, "closed connection without response"),
    ],
)
def test_an_unusable_answer_is_one_line_and_is_not_retried(scripted, reply, said):
    server = scripted(reply)
    assert said in str(failure(KubeClient(WriteFence(), server=server.url), "/a"))
    assert len(server.requests) == 1


def test_throttling_says_how_long_to_wait(scripted):
    error = failure(KubeClient(WriteFence(), server=scripted(answer(429, Retry_After=7)).url), "/a")
    assert isinstance(error, ApiError)
    assert (error.status, error.retry_after) == (429, 7)


def test_a_silent_server_and_a_dead_one_are_told_apart(scripted, proxy):
    route = proxy(scripted(answer(200, b"{}")).server_address[1])
    client = KubeClient(WriteFence(), server=route.url)
    route.stall()
    assert "failed: timed out" in str(failure(client, "/a", timeout=0.05))
    route.refuse()
    assert "failed: Connection refused" in str(failure(client, "/a"))


def test_a_fence_that_closes_while_connecting_stops_the_write(scripted, monkeypatch):
    server, fence = scripted(answer(200, b"{}")), WriteFence()
    create_connection = urllib3.util.connection.create_connection

    def slowly(*arguments, **options):
        fence.close()
        return create_connection(*arguments, **options)

    monkeypatch.setattr(urllib3.util.connection, "create_connection", slowly)
    client = KubeClient(fence, server=server.url)
    with pytest.raises(Fenced):
        client.request("DELETE", "/a", timeout=60)
    client.request("GET", "/a", timeout=60)
    assert [request.method for request in server.requests] == ["GET"]


def test_an_answer_that_echoes_our_token_does_not_show_it(scripted, config):
    server = scripted(answer(502, b'{"message": "bad header Bearer ech0ed-t0ken"}'))
    client = connect(write_kubeconfig(config, server.url, {"token": "ech0ed-t0ken"}))
    assert str(failure(client, "/a")).endswith("Bearer ***")


@pytest.mark.parametrize(
    ("status", "watch", "said"),
    [
        (200, False, "answered with more than 16,777,216 bytes"),
        (200, True, "a line of more than 16,777,216 bytes"),
        (500, False, "answered 500"),
        (401, False, "refused our credentials"),
    ],
)
def test_gzip_that_unpacks_hugely_is_refused_in_little_memory(scripted, status, watch, said):
    packed = gzip.compress(b" " * LIMITS.max_bytes) * 16
    client = connect(server=scripted(answer(status, packed, Content_Encoding="gzip")).url)
    tracemalloc.start()
    try:
        with (
            pytest.raises(Unavailable, match=said),
            client.stream("/a", {}, accept="*/*", timeout=60) as reply,
        ):
            list(reply.lines()) if watch else reply.read()
        assert tracemalloc.get_traced_memory()[1] < 2 * LIMITS.max_bytes
    finally:
        tracemalloc.stop()


def test_the_limit_of_a_watch_is_on_each_event(scripted):
    line = b"x" * (LIMITS.max_bytes // 2)
    client = connect(server=scripted(answer(200, (line + b"\n") * 3)).url)
    with client.stream("/a", {}, accept="*/*", timeout=60) as reply:
        assert [found == line for found in reply.lines()] == [True] * 3


def test_a_small_reply_of_countless_values_is_not_parsed(scripted):
    server = scripted(answer(200, b'{"items": [' + b"{}," * LIMITS.max_values + b"{}]}"))
    assert "JSON values" in str(failure(connect(server=server.url), "/a"))
