import pytest
import trustme

from adapters.core.errors import BadSetting, Unavailable
from adapters.http import basic_auth
from adapters.registries.consul.client import ConsulAccess
from tests.consul.support import client_of
from tests.harness.servers.consul import Consul
from tests.harness.support.ports import free_port
from tests.http.scripted import ScriptedServer, answer


@pytest.fixture
def server():
    with ScriptedServer(answer(200, b"{}")) as scripted:
        yield scripted


def sent(server, environ, **options):
    client_of(server.url, access=ConsulAccess.resolve(environ, **options)).get("/agent/self")
    return server.requests[-1]


def test_the_token_comes_from_the_option_then_the_file_variable_then_the_variable(server, tmp_path):
    for name in ("option", "file"):
        (tmp_path / name).write_text(f"{name}\n")
    plain = {"CONSUL_HTTP_TOKEN": " plain "}
    both = {**plain, "CONSUL_HTTP_TOKEN_FILE": str(tmp_path / "file")}
    assert "X-Consul-Token" not in sent(server, {"CONSUL_HTTP_TOKEN": ""}).headers
    assert sent(server, plain).headers["X-Consul-Token"] == "plain"
    assert sent(server, both).headers["X-Consul-Token"] == "file"
    request = sent(server, both, token_file=str(tmp_path / "option"))
    assert (request.headers["X-Consul-Token"], request.target) == ("option", "/v1/agent/self")


def test_a_proxy_gets_its_password(server):
    request = sent(server, {"CONSUL_HTTP_AUTH": "ops:a:b"})
    assert request.headers["Authorization"] == basic_auth("ops", "a:b")


@pytest.mark.parametrize(
    ("written", "environ", "meant"),
    [
        ("127.0.0.1:8500", {}, "http://127.0.0.1:8500"),
        ("127.0.0.1:8501", {"CONSUL_HTTP_SSL": "true"}, "https://127.0.0.1:8501"),
        ("http://127.0.0.1:8500/v1/", {}, "http://127.0.0.1:8500"),
        ("http://127.0.0.1/consul/", {}, "http://127.0.0.1/consul"),
        ("http://v1", {}, "http://v1"),
    ],
)
def test_addresses_are_read_as_people_write_them(written, environ, meant):
    assert str(client_of(written, access=ConsulAccess.resolve(environ)).url) == meant


@pytest.mark.parametrize(
    ("variable", "value", "named"),
    [
        ("CONSUL_HTTP_TOKEN", "hunter2\nmore", "CONSUL_HTTP_TOKEN"),
        ("CONSUL_HTTP_TOKEN_FILE", "/no/such/token", "CONSUL_HTTP_TOKEN_FILE"),
        ("CONSUL_HTTP_SSL", "maybe", "CONSUL_HTTP_SSL"),
        ("CONSUL_CACERT", "/no/such/ca", "/no/such/ca"),
    ],
)
def test_a_bad_variable_is_named_and_a_token_is_not_quoted(variable, value, named):
    with pytest.raises(BadSetting, match=named) as raised:
        client_of("https://127.0.0.1:8501", access=ConsulAccess.resolve({variable: value}))
    assert "hunter2" not in str(raised.value)


def test_an_unknown_token_is_reported_and_a_rotated_one_is_used_at_once(consul_acl, tmp_path):
    file = tmp_path / "token"
    file.write_text("hunter2")
    client = client_of(consul_acl.url, access=ConsulAccess.resolve({}, token_file=str(file)))
    with pytest.raises(Unavailable, match="does not know the ACL token") as raised:
        client.get("/catalog/services")
    assert "hunter2" not in str(raised.value)
    file.write_text(consul_acl.token('service "consul" { policy = "read" }'))
    assert list(client.get("/catalog/services").json()) == ["consul"]


def test_the_datacenter_is_chosen(consul):
    assert "consul" in client_of(consul.url, datacenter="dc1").get("/catalog/services").json()
    with pytest.raises(Unavailable, match="No path to datacenter"):
        client_of(consul.url, datacenter="elsewhere").get("/catalog/services")


def test_a_consul_that_demands_a_client_certificate(real_server, tmp_path):
    authority, port = trustme.CA(), free_port()
    ca, cert, key = (str(tmp_path / name) for name in ("ca", "cert", "key"))
    authority.cert_pem.write_to_path(ca)
    issued = authority.issue_cert("server.dc1.consul")
    issued.cert_chain_pems[0].write_to_path(cert)
    issued.private_key_pem.write_to_path(key)
    config = {"ca_file": ca, "cert_file": cert, "key_file": key, "verify_incoming_https": True}

    def services(**environ):
        client = client_of(f"https://127.0.0.1:{port}", access=ConsulAccess.resolve(environ))
        return client.get("/catalog/services").json()

    with Consul(config={**config, "ports": {"https": port}}):
        trust = {"CONSUL_CACERT": ca}
        name = {"CONSUL_TLS_SERVER_NAME": "server.dc1.consul"}
        identity = {"CONSUL_CLIENT_CERT": cert, "CONSUL_CLIENT_KEY": key}
        assert "consul" in services(**trust, **name, **identity)
        for lacking in (name, trust, trust | {"CONSUL_TLS_SERVER_NAME": "other.consul"}):
            with pytest.raises(Unavailable, match="not trusted"):
                services(**lacking, **identity)
        with pytest.raises(Unavailable):
            services(**trust, **name)
