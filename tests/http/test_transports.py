"""What we rely on in requests, urllib3 and libcurl. Run these before allowing a newer version."""

import gzip
import socket
import ssl
import threading
from concurrent.futures import ThreadPoolExecutor

import pycurl
import pytest
import requests
import trustme

from adapters.core.errors import Unavailable
from adapters.core.write_fence import Access, WriteFence
from adapters.http import MIB, HttpClient, Tls
from adapters.http.curl import CurlHandle
from tests.harness.support.old_authority import old_authority
from tests.harness.support.waiting import TIMEOUT, eventually
from tests.http.scripted import ScriptedServer, answer

on_each_transport = pytest.mark.usefixtures("each_transport")


def client(url, **options):
    return HttpClient(url, **{"option": "--x", "fence": WriteFence(), "timeout": TIMEOUT} | options)


def failure(http):
    try:
        http.request("GET", "/")
    except Unavailable as error:
        return str(error)


def test_requests_carries_all_but_the_calls_for_each_record(monkeypatch):
    carried, send = [], requests.Session.send

    def spy(session, request, **options):
        carried.append(request.path_url)
        return send(session, request, **options)

    monkeypatch.setattr(requests.Session, "send", spy)
    with ScriptedServer(answer()) as server:
        http = client(server.url)
        http.request("GET", "/listing")
        http.request("POST", "/login", json={}, access=Access.READ)
        http.request("GET", "/record", per_record=True)
        http.request("PUT", "/heartbeat", access=Access.RENEW)
        http.request("DELETE", "/record")
    assert carried == ["/listing", "/login"]
    assert len({sent.client_port for sent in server.requests}) == 2


@on_each_transport
@pytest.mark.parametrize("path", ["/a/../b", "/a/%2E%2E/b", "/a//b", "/%7Ea%2Fb"])
def test_a_path_is_sent_as_it_is(path):
    with ScriptedServer(answer()) as server:
        client(server.url).request("GET", path)
    assert server.requests[0].target == path


@on_each_transport
def test_neither_cookies_nor_netrc_add_credentials(tmp_path, monkeypatch):
    (tmp_path / "netrc").write_text("default login me password other")
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    with ScriptedServer(answer(Set_Cookie="session=1")) as server:
        http = client(server.url)
        for _ in range(2):
            http.request("GET", "/")
    assert server.requests[1].headers.keys().isdisjoint({"Cookie", "Authorization"})


@on_each_transport
def test_the_body_of_a_redirect_has_the_same_limit():
    moved = answer(302, gzip.compress(bytes(2 * MIB)), Location="/b", Content_Encoding="gzip")
    with ScriptedServer(moved) as server, pytest.raises(Unavailable, match="more than 1,048,576"):
        client(server.url).request("GET", "/a")


@on_each_transport
@pytest.mark.parametrize("size", [2 * MIB - 1, 2 * MIB, 2 * MIB + 1])
def test_gzip_is_unpacked_whole_whether_or_not_it_is_measured_first(size):
    with ScriptedServer(answer(200, gzip.compress(bytes(size)), Content_Encoding="gzip")) as server:
        assert client(server.url).request("GET", "/", max_bytes=size).body == bytes(size)


@pytest.mark.usefixtures("each_blocking_transport")
def test_the_wait_for_a_free_connection_ends():
    released = threading.Event()
    with ScriptedServer(lambda _: released.wait(TIMEOUT), answer()) as server:
        http = client(server.url, connections=1, timeout=0.3)
        with ThreadPoolExecutor(1) as threads:
            threads.submit(http.request, "GET", "/", timeout=TIMEOUT)
            eventually(lambda: server.requests)
            with pytest.raises(Unavailable, match="every connection is busy"):
                http.request("GET", "/")
            released.set()


@on_each_transport
def test_a_ca_that_was_rotated_out_is_no_longer_trusted(tmp_path):
    (ca_file, tls), (other, _) = old_authority(tmp_path / "a"), old_authority(tmp_path / "b")
    with ScriptedServer(answer(Connection="close"), tls=tls) as server:
        http = client(server.url, tls=Tls(ca_file=str(ca_file)))
        assert http.request("GET", "/").status == 200
        other.replace(ca_file)
        assert "not trusted" in eventually(lambda: failure(http))


@on_each_transport
def test_a_proxy_that_speaks_tls_is_verified_before_it_gets_its_login(tmp_path, monkeypatch):
    authority, tls = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    authority.cert_pem.write_to_path(tmp_path / "ca")
    with ScriptedServer(answer(204), tls=tls) as proxy, ScriptedServer(answer()) as server:
        monkeypatch.setenv("http_proxy", proxy.url.replace("//", "//me:p%40ss@"))
        for name in ("no_proxy", "NO_PROXY"):
            monkeypatch.setenv(name, "")
        with pytest.raises(Unavailable, match="not trusted"):
            client(server.url).request("GET", "/x")
        monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(tmp_path / "ca"))
        assert client(server.url).request("GET", "/x").status == 204
    [sent] = proxy.requests
    assert sent.target == f"{server.url}/x"
    assert sent.headers["Proxy-Authorization"] == "Basic bWU6cEBzcw=="


@on_each_transport
@pytest.mark.parametrize("name", ["server.dc1.consul", "fd00::2"])
def test_the_certificate_may_name_another_host_than_the_url(tmp_path, name):
    authority, tls = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert(name).configure_cert(tls)
    authority.cert_pem.write_to_path(ca_file := str(tmp_path / "ca"))
    with ScriptedServer(answer(), tls=tls) as server:
        assert failure(client(server.url, tls=Tls(ca_file=ca_file, server_name=name))) is None
        assert "not trusted" in failure(client(server.url, tls=Tls(ca_file=ca_file)))
    assert server.requests[0].headers["Host"] == server.url.removeprefix("https://")


@on_each_transport
def test_a_long_timeout_for_the_reply_does_not_apply_to_connecting():
    with socket.create_server(("127.0.0.1", 0)) as silent:
        http = client(f"https://127.0.0.1:{silent.getsockname()[1]}", timeout=0.05)
        with pytest.raises(Unavailable, match="timed out"):
            http.request("GET", "/", timeout=3600)


def test_after_a_slow_lookup_of_the_name_a_call_gets_its_whole_deadline():
    def late(connection):
        threading.Event().wait(0.2)  # Stands for the lookup, which a test cannot slow down.
        connection.sendall(answer(204))

    with ScriptedServer(late) as server:
        request = client(server.url, timeout=0.02, deadline=TIMEOUT).prepare("PUT", "/")
        handle = CurlHandle(request.transport.route)
        handle.begin(request)
        error = handle.error(pycurl.E_OPERATION_TIMEDOUT, "Resolving timed out after 20 ms")
        assert str(error).endswith("looking up the host timed out")
        handle.begin(request)
        handle.curl.perform()
        assert handle.reply().status == 204
