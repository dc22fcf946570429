import contextlib
import gzip
import socket
import ssl
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
import trustme

from adapters.core.errors import BadSetting, Fenced, Unavailable
from adapters.core.write_fence import Access, WriteFence
from adapters.http import HttpClient, SecretFile, Tls
from tests.http.scripted import ScriptedServer, answer

pytestmark = pytest.mark.usefixtures("each_transport")

PATIENT = {"timeout": 60, "deadline": 60}


@pytest.fixture
def serve():
    with contextlib.ExitStack() as stack:
        yield lambda *answers, **options: stack.enter_context(ScriptedServer(*answers, **options))


def client(url, **options):
    return HttpClient(url, **{"option": "--to-x", "fence": WriteFence(), **PATIENT, **options})


def hang_up(connection):
    connection.shutdown(socket.SHUT_RDWR)


def test_a_call_carries_path_query_json_and_the_credentials_of_the_url(serve):
    server = serve(answer(200, b'{"a": 1}', Content_Type="a/b"))
    http = client(server.url.replace("//", "//me:p%40ss@") + "/base/")

    reply = http.request("PUT", "/a%2Fb", query={"q": "x&y"}, json=["é"], headers={"X-Token": "t"})

    assert (reply.status, reply.json(), reply.headers["content-type"]) == (200, {"a": 1}, "a/b")
    [sent] = server.requests
    assert (sent.target, sent.body) == ("/base/a%2Fb?q=x%26y", '["é"]'.encode())
    assert (sent.headers["Authorization"], sent.headers["X-Token"]) == ("Basic bWU6cEBzcw==", "t")
    assert reply.call == f"PUT {server.url}/base/a%2Fb"


@pytest.mark.usefixtures("each_blocking_transport")
def test_many_threads_share_a_bounded_number_of_connections(serve):
    server = serve(answer())
    http = client(server.url, connections=2)
    with ThreadPoolExecutor(6) as threads:
        assert set(threads.map(lambda _: http.request("GET", "/").status, range(30))) == {200}
    assert len({request.client_port for request in server.requests}) <= 2


@pytest.mark.parametrize(
    "url",
    [
        "",
        "eureka:8761",
        "me:hunter2@eureka:8761",
        "ftp://eureka",
        "http://",
        "http://eureka:port",
        "http://eureka:99999",
        "http://eureka:0",
        "http://[::1",
        "http://eu reka",
        "http://eureka/\nx",
        "http://me:hunter2/x@eureka",
        "http://me:12/hunter2@eureka",
        "http://me:hunter2#@eureka",
        "http://eureka?token=hunter2",
        "http://me:x@eureka?token=hunter2",
        "http://eureka?user=me@shop&token=hunter2",
        "http://eureka#token=hunter2",
    ],
)
def test_a_bad_url_names_its_option_and_hides_its_password(url):
    with pytest.raises(BadSetting, match=r"^--to-x [^\n]*$") as failure:
        client(url)
    assert "hunter2" not in str(failure.value)


def test_a_refused_connection_is_one_plain_line():
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        host = f"127.0.0.1:{unheard.getsockname()[1]}"
        with pytest.raises(Unavailable) as failure:
            client(f"http://me:hunter2@{host}").request("GET", "/x", query={"token": "hunter2"})
    assert str(failure.value) == f"GET http://{host}/x failed: Connection refused"


def test_a_token_that_cannot_be_a_header_is_not_quoted(serve):
    http = client(serve(answer()).url, connections=1)
    with pytest.raises(Unavailable, match="forbidden character") as failure:
        http.request("GET", "/", headers={"X-Token": "hunter2\nx"})
    assert "hunter2" not in str(failure.value)
    assert http.request("GET", "/").status == 200


def test_a_connection_closed_under_a_call_is_retried_once(serve):
    server = serve(answer(), hang_up, answer(204), hang_up)
    http = client(server.url)
    assert [http.request("PUT", "/").status for _ in range(2)] == [200, 204]
    with pytest.raises(Unavailable, match="closed connection"):
        http.request("PUT", "/")
    assert len(server.requests) == 5


def test_the_fence_is_asked_again_before_the_retry(serve):
    fence = WriteFence()
    server = serve(answer(), lambda _: fence.close(), answer())
    http = client(server.url, fence=fence)
    http.request("PUT", "/")
    with pytest.raises(Fenced):
        http.request("PUT", "/")
    assert len(server.requests) == 2
    assert http.request("PUT", "/", access=Access.RENEW).status == 200
    assert http.request("GET", "/").status == 200


def test_a_silent_server_times_out(serve):
    http = client(serve(lambda connection: connection.recv(1)).url)
    with pytest.raises(Unavailable, match="timed out"):
        http.request("GET", "/", timeout=0.05)


def test_a_long_timeout_is_not_cut_short_by_the_default_deadline():
    http = HttpClient("http://127.0.0.1", option="--to-x", fence=WriteFence(), timeout=5)
    assert http.prepare("GET", "/", timeout=600).deadline > 600


@pytest.mark.parametrize("start", [b"HTTP/1.1 200 OK\r\nX-Slow: ", b"HTTP/1.1 200 OK\r\n\r\n"])
def test_a_dripping_server_meets_the_deadline(serve, start):
    def drip(connection):
        connection.sendall(start)
        while True:
            connection.sendall(b"x")
            time.sleep(0.01)

    with pytest.raises(Unavailable, match="timed out"):
        client(serve(drip).url).request("GET", "/", deadline=0.1)


@pytest.mark.parametrize(
    ("bad", "complaint"),
    [
        (answer(200, b"x" * 2000), "more than 1,000 bytes"),
        (answer(200, gzip.compress(b"x" * 2000), Content_Encoding="gzip"), "more than 1,000 bytes"),
        (answer(200, gzip.compress(b"[1]")[:12], Content_Encoding="gzip"), "broken gzip"),
        (answer(200, b"<html>\n\x1b[2J"), r"not JSON: <html> \\x1b\[2J$"),
        (lambda connection: connection.sendall(answer(200, b"[1, 2]")[:-2]), "IncompleteRead"),
        (lambda connection: connection.sendall(b"SSH-2.0\r\n"), "SSH-2.0|not HTTP"),
    ],
    ids=["long", "long unpacked", "cut gzip", "not JSON", "cut", "not HTTP"],
)
def test_a_bad_reply_is_an_outage_that_costs_no_connection(serve, bad, complaint):
    server = serve(bad, answer(200, gzip.compress(b"[1]"), Content_Encoding="gzip"))
    http = client(server.url, max_reply_bytes=1000, connections=1)
    with pytest.raises(Unavailable, match=complaint):
        http.request("GET", "/").json()
    assert http.request("GET", "/").json() == [1]


def test_a_charset_given_as_the_encoding_is_ignored_and_a_header_may_be_latin_1(serve):
    server = serve(answer(200, b"[1]", Content_Encoding="UTF-8"))
    assert client(server.url).request("GET", "/", headers={"X-Domain": "é"}).json() == [1]
    assert server.requests[0].headers["X-Domain"] == "é"


def test_a_redirect_is_not_followed(serve):
    elsewhere = serve(answer())
    reply = client(serve(answer(307, Location=f"{elsewhere.url}/new")).url).request("GET", "/old")
    assert (reply.status, reply.headers["location"]) == (307, f"{elsewhere.url}/new")
    assert elsewhere.requests == []


def test_the_proxy_of_the_environment_is_used(serve, monkeypatch):
    proxy, server = serve(answer(204)), serve(answer())
    monkeypatch.setenv("http_proxy", proxy.url)
    monkeypatch.setenv("no_proxy", "")
    monkeypatch.setenv("NO_PROXY", "")
    assert client(server.url).request("GET", "/x").status == 204
    assert proxy.requests[0].target == f"{server.url}/x"


@pytest.fixture(scope="module")
def pem(tmp_path_factory):
    folder, authority = tmp_path_factory.mktemp("pem"), trustme.CA()
    ours = authority.issue_cert("client.test")
    blobs = {
        "ca": authority.cert_pem,
        "cert": ours.cert_chain_pems[0],
        "key": ours.private_key_pem,
        "server": authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem,
    }
    for name, blob in blobs.items():
        blob.write_to_path(folder / name)
    return {name: str(folder / name) for name in [*blobs, "missing"]}


def test_a_base_path_that_is_not_ascii_is_percent_encoded(serve):
    server = serve(answer())
    client(f"{server.url}/é%2F").request("PUT", "/x")
    assert server.requests[0].target == "/%C3%A9%2F/x"


def test_a_private_ca_and_a_client_certificate(serve, pem):
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=pem["ca"])
    context.load_cert_chain(pem["server"])
    context.verify_mode = ssl.CERT_REQUIRED
    url = serve(answer(), tls=context).url

    mutual = Tls("--x", pem["ca"], pem["cert"], pem["key"])
    assert client(url, tls=mutual).request("GET", "/").status == 200
    with pytest.raises(Unavailable):
        client(url, tls=Tls("--x", pem["ca"])).request("GET", "/")
    with pytest.raises(Unavailable, match="certificate is not trusted"):
        client(url).request("GET", "/")


@pytest.mark.parametrize(
    ("files", "complaint"),
    [
        ({"ca_file": "missing"}, "--x-ca-file .* No such file"),
        ({"ca_file": "key"}, "--x-ca-file .* no PEM certificate"),
        ({"key_file": "key"}, "--x-key-file needs --x-cert-file"),
        ({"cert_file": "cert"}, "--x-cert-file .* as --x-key-file"),
        ({"cert_file": "cert", "key_file": "missing"}, "--x-key-file .* No such file"),
        ({"cert_file": "cert", "key_file": "server"}, "--x-key-file .* own key"),
    ],
)
def test_a_bad_certificate_file_names_its_option(pem, files, complaint):
    with pytest.raises(BadSetting, match=complaint):
        client("https://127.0.0.1", tls=Tls("--x", **{k: pem[v] for k, v in files.items()}))


def test_a_secret_follows_its_file_and_outlasts_a_rotation(tmp_path):
    path = tmp_path / "token"
    path.write_bytes(b"\xef\xbb\xbffirst\r\n")
    secret = SecretFile(str(path), "--token-file")
    path.unlink()
    assert secret.read() == "first"
    path.write_text("")
    assert secret.read() == "first"
    path.write_text("second\n")
    assert secret.read() == "second"


@pytest.mark.parametrize(
    "content", [None, b"", b"hunter2\nmore", b"\xff", b"x" * 70_000], ids=range(5)
)
def test_a_bad_secret_file_names_its_option(tmp_path, content):
    path = tmp_path / "token"
    if content is not None:
        path.write_bytes(content)
    with pytest.raises(BadSetting, match=r"^--token-file ") as failure:
        SecretFile(str(path), "--token-file")
    assert "hunter2" not in str(failure.value)
