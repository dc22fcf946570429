"""TLS and proxies between us and the API server."""

import socket
import ssl
import threading

import pytest
import trustme
from urllib3.util import parse_url

from adapters.core.errors import Unavailable
from adapters.core.redaction import redacted
from adapters.kube.auth import credentials
from adapters.kube.proxy import proxy_for
from tests.harness.support.old_authority import old_authority
from tests.harness.support.waiting import eventually
from tests.kube.kubeconfigs import OK, SECRET, UNUSED, connect, encoded, refusal, token_sent, write


@pytest.fixture(autouse=True)
def no_ambient_proxy(monkeypatch):
    for name in ("http_proxy", "https_proxy", "no_proxy"):
        monkeypatch.delenv(name, raising=False)
        monkeypatch.delenv(name.upper(), raising=False)


def version(config, server, ca_file, **fields):
    write(config, {"server": server.url, "certificate-authority": str(ca_file), **fields}, {})
    return connect(config).request("GET", "/version", timeout=60)


def test_an_authority_without_key_identifiers_is_trusted_and_verified(scripted, config, tmp_path):
    ca_file, tls = old_authority(tmp_path / "ours")
    other_ca_file, _ = old_authority(tmp_path / "other")
    server = scripted(OK, tls=tls)
    assert version(config, server, ca_file) == {}
    with pytest.raises(Unavailable, match="certificate is not trusted"):
        version(config, server, other_ca_file)
    with pytest.raises(Unavailable, match="mismatch"):
        version(config, server, ca_file, **{"tls-server-name": "server"})  # Only its common name.
    assert len(server.requests) == 1


def test_an_intermediate_authority_is_enough(scripted, config, tmp_path):
    authority, tls = trustme.CA().create_child_ca(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    (tmp_path / "ca").write_bytes("\ufeff# Zoë's\n".encode() + authority.cert_pem.bytes())
    assert version(config, scripted(OK, tls=tls), tmp_path / "ca") == {}


def test_a_rotated_authority_needs_no_restart(scripted, config, tmp_path, monkeypatch):
    monkeypatch.setattr(credentials, "_RETRY_SECONDS", 0)
    (old, _), (new, tls) = old_authority(tmp_path / "old"), old_authority(tmp_path / "new")
    server = scripted(OK, tls=tls)
    client = connect(write(config, {"server": server.url, "certificate-authority": str(old)}, {}))

    def connects():
        try:
            return client.request("GET", "/version", timeout=60) == {}
        except Unavailable:
            return False

    assert not connects()
    new.replace(old)
    eventually(connects)


def test_a_proxy_url_is_used_with_its_login_whatever_no_proxy_says(scripted, config, monkeypatch):
    monkeypatch.setenv("NO_PROXY", "*")
    proxy = scripted(OK)
    url = proxy.url.replace("//", "//me:pr0xy%23pass@")
    cluster = {"server": "http://127.0.0.1:1/prefix", "proxy-url": url, "disable-compression": True}
    client = connect(write(config, cluster, {"username": "me", "password": "pässw0rd"}))
    assert token_sent(client, proxy) == f"Basic {encoded('me:pässw0rd'.encode())}"
    [request] = proxy.requests
    assert request.target == "http://127.0.0.1:1/prefix/version"
    assert request.headers["Proxy-Authorization"] == f"Basic {encoded(b'me:pr0xy#pass')}"
    assert request.headers["Accept-Encoding"] == "identity"
    held = ["pr0xy#pass", "pr0xy%23pass", "pässw0rd", encoded(b"me:pr0xy#pass")]
    assert {redacted(secret) for secret in held} == {"***"}


@pytest.mark.parametrize(
    ("scheme", "dialogue", "asked"),
    [
        ("socks5", [b"\5\0", b"\5\0\0\1" + bytes(6)], b"\x09localhost\0\1"),
        ("http", [b"HTTP/1.1 200 OK\r\n\r\n"], b"CONNECT localhost:1 "),
    ],
)
def test_tls_runs_through_a_tunnel(config, scheme, dialogue, asked):
    authority, tls, heard = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), []
    authority.issue_cert("localhost").configure_cert(tls)

    def serve():
        with listener.accept()[0] as connection:
            for reply in dialogue:
                heard.append(connection.recv(65536))
                connection.sendall(reply)
            with tls.wrap_socket(connection, server_side=True) as inner:
                inner.recv(65536)
                inner.sendall(OK)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=serve, daemon=True).start()
        cluster = {
            "server": "https://localhost:1",
            "certificate-authority-data": encoded(authority.cert_pem.bytes()),
            "proxy-url": f"{scheme}://127.0.0.1:{listener.getsockname()[1]}",
        }
        assert connect(write(config, cluster, {})).request("GET", "/", timeout=60) == {}
    assert asked in heard[-1]


@pytest.mark.parametrize("password", ["left#right", "12#right", "12/right", "left?right"])
def test_a_broken_proxy_password_is_not_shown(config, monkeypatch, password):
    url = f"http://me:{password}@127.0.0.1:1"
    written = refusal(write(config, {"server": UNUSED, "proxy-url": url}, {})).split("used:")[1]
    monkeypatch.setenv("HTTPS_PROXY", url)
    inherited = refusal(server="https://api.invalid")
    assert "proxy-url" in written
    assert "HTTPS_PROXY" in inherited
    assert not any(part in written + inherited for part in ("left", "right", "12"))


@pytest.mark.parametrize(
    ("host", "exempting", "other"),
    [
        ("api.example.test", "a, example.test", "ample.test"),
        ("api.example.test", "*.example.test", ".api.example.test"),
        ("api.example.test:6443", "api.example.test:6443", "api.example.test:443"),
        ("10.96.0.1", "10.96.0.0/12", "10.0.0.0/16"),
        ("[fd00::1]", "fd00::/8", "10.0.0.0/8"),
        ("api.example.test", "*", ""),
    ],
)
def test_no_proxy_is_read_as_go_reads_it(monkeypatch, host, exempting, other):
    server = parse_url(f"https://{host}")
    monkeypatch.setenv("https_proxy", "127.0.0.1:1")
    monkeypatch.setenv("NO_PROXY", exempting)
    assert proxy_for(server, "") is None
    monkeypatch.setenv("NO_PROXY", other)
    assert proxy_for(server, "").url.url == "http://127.0.0.1:1"


def test_credentials_do_not_cross_a_network_unencrypted(scripted, config, logged):
    proxy = scripted(OK)
    cluster = {"server": "http://api.invalid", "proxy-url": proxy.url}
    assert token_sent(connect(write(config, cluster, {"token": SECRET, "as": "me"})), proxy) is None
    assert proxy.requests[0].headers["Impersonate-User"] == "me"
    assert logged("credentials not sent over http")
