"""Many coroutines on one thread."""

import contextlib
import math
import queue
import threading

import pycurl
import pytest

from adapters.core.coroutines import gather
from adapters.core.errors import Fenced, MirrorError
from adapters.core.write_fence import WriteFence, exempt_until
from adapters.http import HttpClient
from adapters.http.multiplexer import CurlMultiplexer
from tests.harness.support.waiting import TIMEOUT
from tests.http.scripted import ScriptedServer, answer


@pytest.fixture
def multiplexer():
    with contextlib.closing(CurlMultiplexer()) as multiplexer:
        yield multiplexer


def client(server, fence=None):
    return HttpClient(server.url, option="--x", fence=fence or WriteFence(), timeout=TIMEOUT)


async def outcome(http, method, path, **options):
    try:
        return path, (await http.prepare(method, path, per_record=True, **options)).body
    except MirrorError as error:
        return path, type(error)


def test_all_are_in_flight_at_once_and_each_gets_its_own_reply(multiplexer):
    together = threading.Barrier(40)

    def echo(connection):
        together.wait(TIMEOUT)
        port = connection.getpeername()[1]
        (target,) = [sent.target for sent in server.requests if sent.client_port == port]
        connection.sendall(answer(200, target.encode()))

    with ScriptedServer(echo) as server:
        http = client(server)
        results = gather(multiplexer, [outcome(http, "PUT", f"/{n}") for n in range(40)])
    assert dict(results) == {f"/{n}": f"/{n}".encode() for n in range(40)}


def test_nothing_of_one_request_is_left_in_the_next_on_its_connection(multiplexer):
    steps = [
        ("POST", {"json": [1], "headers": {"X-Token": "t"}}),
        ("DELETE", {}),
        ("POST", {"json": [22]}),
        ("POST", {"json": [3]}),
        ("PUT", {}),
        ("GET", {}),
    ]
    with ScriptedServer(answer(200, b"first"), answer()) as server:
        http = client(server)
        bodies = [gather(multiplexer, [outcome(http, m, "/", **more)])[0][1] for m, more in steps]
    assert bodies == [b"first", *[b""] * 5]
    assert [(sent.method, sent.body, "X-Token" in sent.headers) for sent in server.requests] == [
        ("POST", b"[1]", True),
        ("DELETE", b"", False),
        ("POST", b"[22]", False),
        ("POST", b"[3]", False),
        ("PUT", b"", False),
        ("GET", b"", False),
    ]
    assert len({sent.client_port for sent in server.requests}) == 1


def test_one_coroutines_exemption_from_the_fence_is_not_anothers(multiplexer):
    async def exempt():
        with exempt_until(math.inf):
            await outcome(http, "PUT", "/exempt")
            return await outcome(http, "PUT", "/exempt")

    (fence := WriteFence()).close()
    with ScriptedServer(answer()) as server:
        http = client(server, fence)
        results = gather(multiplexer, [exempt(), outcome(http, "PUT", "/other")])
    assert dict(results) == {"/exempt": b"", "/other": Fenced}
    assert [sent.target for sent in server.requests] == ["/exempt"] * 2


def test_a_write_is_fenced_if_the_lease_ran_out_before_it_had_a_connection(multiplexer):
    async def close_fence():
        fence.close()
        return "closed", True

    fence = WriteFence()
    with ScriptedServer(answer()) as server:
        write = outcome(client(server, fence), "DELETE", "/")
        assert dict(gather(multiplexer, [write, close_fence()]))["/"] is Fenced
    assert server.requests == []


def test_fenced_writes_share_one_handle(multiplexer, monkeypatch):
    made, make = [], pycurl.Curl
    monkeypatch.setattr(pycurl, "Curl", lambda: made.append(None) or make())
    (fence := WriteFence()).close()
    with ScriptedServer(answer()) as server:
        http = client(server, fence)
        results = gather(multiplexer, [outcome(http, "PUT", "/") for _ in range(50)])
    assert (set(results), len(made)) == ({("/", Fenced)}, 1)


def test_connections_are_closed_once_there_is_nothing_to_send(multiplexer, monkeypatch):
    def answer_and_wait(connection):
        connection.sendall(answer())
        ends.put(connection.recv(1))

    ends = queue.SimpleQueue()
    monkeypatch.setattr("adapters.http.multiplexer.MAX_IDLE_SECONDS", 0)
    with ScriptedServer(answer_and_wait) as server:
        for _ in range(2):
            assert gather(multiplexer, [outcome(client(server), "PUT", "/")]) == [("/", b"")]
            multiplexer.poll(TIMEOUT)
            assert ends.get(timeout=TIMEOUT) == b""
