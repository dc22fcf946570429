"""Requests, and what is said when they fail."""

import pytest

from adapters.errors import Fenced, Unavailable
from adapters.gate import Access, Gate
from adapters.kube.client import ApiError, KubeClient, cluster_identity
from tests.http.scripted import answer


def failure(client, path, method="GET", **options):
    with pytest.raises(Unavailable) as raised:
        client.request(method, path, **{"timeout": 60} | options)
    return raised.value


def test_a_cluster_is_known_by_the_uid_of_kube_system(cluster, client):
    assert cluster_identity(client) == cluster.get("Namespace", "kube-system")["metadata"]["uid"]


def test_a_missing_right_is_named_with_the_kind_of_role_that_grants_it(cluster):
    client = KubeClient(Gate(), kubeconfig=str(cluster.account().kubeconfig))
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


def test_the_gate_is_asked_before_each_request(scripted):
    server, gate = scripted(answer(200, b"{}")), Gate()
    client = KubeClient(gate, server=server.url)
    gate.close()
    with pytest.raises(Fenced):
        client.request("DELETE", "/a")
    client.request("GET", "/a", timeout=60)
    client.request("PUT", "/a", timeout=60, access=Access.RENEW)
    assert [request.method for request in server.requests] == ["GET", "PUT"]


def test_a_gate_that_closes_meanwhile_stops_the_retry_after_a_401(scripted):
    gate = Gate()

    def close_and_refuse(connection):
        gate.close()
        connection.sendall(answer(401, Connection="close"))

    server = scripted(close_and_refuse)
    with pytest.raises(Fenced):
        KubeClient(gate, server=server.url).request("DELETE", "/a", timeout=60)
    assert len(server.requests) == 1


def test_requests_share_a_connection_even_after_a_refusal(scripted):
    server = scripted(answer(200, b"{}"), answer(409, b"{}"), answer(200, b"{}"))
    client = KubeClient(Gate(), server=server.url)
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
        (lambda connection: connection.sendall(answer(200, b"{}")[:-1]), "broke the connection"),
        (lambda connection: None, "broke the connection"),
    ],
)
def test_an_unusable_answer_is_one_line_and_is_not_retried(scripted, reply, said):
    server = scripted(reply)
    assert said in str(failure(KubeClient(Gate(), server=server.url), "/a"))
    assert len(server.requests) == 1


def test_throttling_says_how_long_to_wait(scripted):
    error = failure(KubeClient(Gate(), server=scripted(answer(429, Retry_After=7)).url), "/a")
    assert isinstance(error, ApiError)
    assert (error.status, error.retry_after) == (429, 7)


def test_a_silent_server_and_a_dead_one_are_told_apart(scripted, proxy):
    route = proxy(scripted(answer(200, b"{}")).server_address[1])
    client = KubeClient(Gate(), server=route.url)
    route.stall()
    assert "did not answer in time" in str(failure(client, "/a", timeout=0.05))
    route.refuse()
    assert "cannot be reached: Connection refused" in str(failure(client, "/a"))
