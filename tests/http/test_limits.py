"""What a reply may cost, and the last moment at which a write can be fenced."""

import gzip
import json
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import pytest

from adapters.core.errors import Fenced, Unavailable
from adapters.core.write_fence import Access, WriteFence
from adapters.http import MIB, HttpClient, Tls
from adapters.registries.consul.client import ConsulClient
from adapters.registries.servicecomb.client import ServiceCombClient
from tests.harness.support.old_authority import old_authority
from tests.harness.support.waiting import TIMEOUT, eventually
from tests.http.scripted import ScriptedServer, answer

OPTIONS = {"option": "--to-x", "timeout": TIMEOUT}


def packed(body):
    return answer(200, body, Content_Encoding="gzip")


BOMB = packed(gzip.compress(b" " * 64 * MIB) * 22)


def refusal(call):
    """Its text, and the most memory that the call held."""
    tracemalloc.start()
    try:
        with pytest.raises(Unavailable) as failure:
            call()
        return str(failure.value), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("kind", "method", "path", "limit"),
    [
        (ConsulClient, "GET", "/health/state/any", 48),
        (ConsulClient, "GET", "/health/service/cart", 24),
        (ConsulClient, "GET", "/agent/services", 24),
        (ConsulClient, "GET", "/catalog/services", 12),
        (ConsulClient, "PUT", "/txn", 3),
        (ConsulClient, "GET", "/agent/service/cart", 1),
        (ServiceCombClient, "GET", "/microservices", 24),
        (ServiceCombClient, "POST", "/instances/action", 48),
        (ServiceCombClient, "POST", "/microservices", 1),
    ],
)
def test_gzip_that_unpacks_hugely_is_refused_without_being_kept(kind, method, path, limit):
    with ScriptedServer(BOMB) as server:
        access = Access.READ if path == "/instances/action" else None
        client = kind(server.url, fence=WriteFence(), **OPTIONS)
        text, peak = refusal(lambda: client.request(method, path, access=access))
    assert text.endswith(f"answered with more than {limit * MIB:,} bytes")
    assert peak < 8 * MIB


@pytest.mark.parametrize("item", [b"{},", b"[],", b'"a\\\\",', b"0,"])
def test_a_reply_that_is_small_only_until_it_is_parsed_is_refused(item):
    body = gzip.compress(b"[") + gzip.compress(item * (MIB // len(item))) * 40
    with ScriptedServer(packed(body + gzip.compress(b"0]"))) as server:
        consul = ConsulClient(server.url, fence=WriteFence(), **OPTIONS)
        text, peak = refusal(lambda: consul.get("/health/state/any").json())
    assert text.endswith("answered with more than 2,097,152 JSON values")
    assert peak < 64 * MIB


def test_json_within_a_string_is_not_counted_as_values():
    checks = [{"Output": json.dumps([{"a\\": n} for n in range(300)])}] * 150
    with ScriptedServer(answer(200, json.dumps(checks).encode())) as server:
        http = HttpClient(server.url, fence=WriteFence(), **OPTIONS)
        assert http.request("GET", "/", max_bytes=MIB).json() == checks


@pytest.mark.usefixtures("each_transport")
def test_a_reply_without_a_length_is_cut_off_at_the_limit():
    def endless(connection):
        connection.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
        while True:
            connection.sendall(b" " * 65536)

    with ScriptedServer(endless) as server:
        http = HttpClient(server.url, fence=WriteFence(), **OPTIONS)
        text, peak = refusal(lambda: http.request("GET", "/"))
    assert "more than 1,048,576 bytes" in text
    assert peak < 3 * MIB


class WatchedFence(WriteFence):
    def __init__(self):
        super().__init__()
        self.passed = []

    def _require(self, *arguments):
        super()._require(*arguments)
        self.passed.append(threading.current_thread())


@pytest.mark.usefixtures("each_blocking_transport")
def test_a_write_that_waited_for_a_connection_is_fenced_if_the_lease_ran_out_meanwhile():
    fence, released = WatchedFence(), threading.Event()

    def slowly(connection):
        released.wait(TIMEOUT)
        connection.sendall(answer(Connection="close"))

    with ScriptedServer(slowly, answer()) as server, ThreadPoolExecutor(2) as threads:
        http = HttpClient(server.url, fence=fence, connections=1, **OPTIONS)
        threads.submit(http.request, "GET", "/")
        eventually(lambda: server.requests)
        write = threads.submit(http.request, "DELETE", "/")
        eventually(lambda: fence.passed)
        fence.close()
        released.set()
        with pytest.raises(Fenced):
            write.result()
        assert http.request("GET", "/").status == 200
        assert [request.method for request in server.requests] == ["GET", "GET"]


@pytest.mark.usefixtures("each_transport")
def test_a_write_is_fenced_if_the_lease_ran_out_while_it_connected(tmp_path):
    fence, (ca_file, tls) = WriteFence(), old_authority(tmp_path / "ca")
    tls.sni_callback = lambda *_: fence.close()
    with ScriptedServer(answer(), tls=tls) as server:
        http = HttpClient(server.url, fence=fence, tls=Tls(ca_file=str(ca_file)), **OPTIONS)
        with pytest.raises(Fenced):
            http.request("DELETE", "/")
        assert http.request("GET", "/").status == 200
    assert [request.method for request in server.requests] == ["GET"]
