"""What we rely on in the `kubernetes` package. Run these before allowing a newer version."""

import socket
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from kubernetes.client import ApiClient

from adapters.core.errors import Unavailable
from adapters.kube.client import APPLY_PATCH, JSON, MERGE_PATCH
from tests.harness.support.waiting import TIMEOUT
from tests.http.scripted import answer
from tests.kube.kubeconfigs import connect, write


def test_its_api_client_carries_requests_and_watches(scripted, monkeypatch):
    carried, call_api = [], ApiClient.call_api

    def spy(api, method, url, *arguments, **options):
        carried.append(f"{method} {url}")
        return call_api(api, method, url, *arguments, **options)

    monkeypatch.setattr(ApiClient, "call_api", spy)
    server = scripted(answer(200, b"{}\n"))
    client = connect(server=server.url)
    assert client.request("PUT", "/lease", body={}, timeout=TIMEOUT) == {}
    with client.stream("/pods", {"watch": "true"}, accept=JSON, timeout=TIMEOUT) as reply:
        assert list(reply.lines()) == [b"{}"]
    assert carried == [f"PUT {server.url}/lease", f"GET {server.url}/pods?watch=true"]


@pytest.mark.parametrize("content_type", [APPLY_PATCH, MERGE_PATCH])
def test_any_text_is_stored_as_it_is(cluster, client, content_type):
    path = f"/api/v1/namespaces/{cluster.namespace}/configmaps"
    manifest = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "text"}}
    data = {"a": "Zoë 🚀"}
    assert client.request("POST", path, body=manifest | {"data": data})["data"] == data
    patched = client.request(
        "PATCH",
        f"{path}/text",
        query={"fieldManager": "test"},
        body=manifest | {"data": {"b": "🛒"}},
        content_type=content_type,
    )
    assert patched["data"] == data | {"b": "🛒"}


def test_a_repeated_header_stays_apart_through_a_proxy(config):
    def read_head():
        with proxy.accept()[0] as connection:
            head = connection.recv(65536)
            connection.sendall(answer(200, b"{}"))
            return head

    with socket.create_server(("127.0.0.1", 0)) as proxy, ThreadPoolExecutor(1) as threads:
        proxy.settimeout(TIMEOUT)
        head, url = threads.submit(read_head), f"http://127.0.0.1:{proxy.getsockname()[1]}"
        write(config, {"server": url, "proxy-url": url}, {"as": "me", "as-groups": ["a", "b"]})
        connect(config).request("GET", "/version", timeout=TIMEOUT)
    assert b"Impersonate-Group: a\r\nImpersonate-Group: b\r\n" in head.result()


def test_a_dripping_server_meets_the_deadline(scripted):
    def drip(connection):
        connection.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
        while True:
            connection.sendall(b" ")
            time.sleep(0.01)

    with pytest.raises(Unavailable, match="timed out"):
        connect(server=scripted(drip).url).request("GET", "/version", timeout=0.2)
