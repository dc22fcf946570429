"""Each fault of the proxy is the one that its name promises."""

import http.client
import socket
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.harness.support.ports import LOOPBACK
from tests.harness.support.waiting import TIMEOUT, eventually_equal


class Echo(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_PUT(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        self.server.paths.append(self.path)
        self.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%b" % (len(body), body))


@pytest.fixture
def server():
    with ThreadingHTTPServer((LOOPBACK, 0), Echo) as server:
        server.paths = []
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


@pytest.fixture
def faulty(proxy, server):
    return proxy(server.server_port)


def send(faulty, path="/", body=b"hello"):
    connection = http.client.HTTPConnection(LOOPBACK, faulty.port, timeout=TIMEOUT)
    connection.request("PUT", path, body)
    return connection


def reply(connection):
    try:
        response = connection.getresponse()
        return response.status, response.read()
    finally:
        connection.close()


def test_a_large_exchange_passes_unchanged(faulty):
    body = bytes(range(256)) * 4096
    assert reply(send(faulty, "/big?x=1", body)) == (200, body)
    assert (faulty.requests, faulty.connections) == (["PUT /big?x=1"], 1)


def test_a_stalled_request_reaches_the_server_only_after_healing(faulty, server):
    faulty.stall()
    waiting = send(faulty)
    eventually_equal(lambda: faulty.requests, ["PUT /"])
    assert server.paths == []
    faulty.heal()
    assert reply(waiting) == (200, b"hello")


@pytest.mark.parametrize("fault", [lambda p: p.stall_replies(), lambda p: p.delay(3600)])
def test_a_held_reply_is_of_a_request_that_the_server_acted_on(faulty, server, fault):
    fault(faulty)
    waiting = send(faulty)
    eventually_equal(lambda: server.paths, ["/"])
    waiting.sock.settimeout(0.05)
    with pytest.raises(TimeoutError):
        waiting.sock.recv(1, socket.MSG_PEEK)
    waiting.sock.settimeout(TIMEOUT)
    faulty.heal()
    assert reply(waiting) == (200, b"hello")


def test_a_reset_drops_what_a_stall_held(faulty, server):
    faulty.stall()
    waiting = send(faulty, "/lost")
    eventually_equal(lambda: faulty.requests, ["PUT /lost"])
    faulty.reset()
    with pytest.raises(ConnectionError):
        reply(waiting)
    faulty.heal()
    reply(send(faulty, "/next"))
    assert server.paths == ["/next"]


def test_refusing_lasts_until_healing(faulty):
    faulty.refuse()
    with pytest.raises(ConnectionRefusedError):
        send(faulty)
    faulty.heal()
    assert reply(send(faulty)) == (200, b"hello")


@pytest.mark.parametrize("after", [0, 45])
def test_a_cut_reply_fails_although_the_server_acted(faulty, server, after):
    faulty.cut_replies(after)
    with pytest.raises((ConnectionError, http.client.IncompleteRead)):
        reply(send(faulty, body=b"x" * 100))
    assert server.paths == ["/"]


def test_an_injected_answer_takes_only_matching_requests_and_runs_out(faulty, server):
    faulty.answer(429, "slow down", matching="^PUT /apps", times=1)
    assert reply(send(faulty, "/other")) == (200, b"hello")
    assert reply(send(faulty, "/apps/first", b"x" * 300_000)) == (429, b"slow down")
    assert reply(send(faulty, "/apps/second")) == (200, b"hello")
    assert server.paths == ["/other", "/apps/second"]
