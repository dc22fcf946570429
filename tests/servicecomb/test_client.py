"""Logging in, TLS, tenants, and the options that set them."""

import ssl
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import click
import pytest
import trustme

from adapters.core.errors import BadSetting, Unavailable
from adapters.core.write_fence import WriteFence
from adapters.http import SecretFile, Tls
from adapters.registries.servicecomb.client import Account, ServiceCombClient
from adapters.registries.servicecomb.descriptor import ServiceCombDescriptor
from tests.harness.fakes.servicecomb import FakeServiceComb
from tests.servicecomb.connecting import client_of

PASSWORD = "Correct-horse-1"


@pytest.fixture
def password_file(tmp_path):
    (file := tmp_path / "password").write_text(f"{PASSWORD}\n")
    return file


@pytest.fixture
def client(servicecomb, password_file):
    servicecomb.accounts["mirror"] = PASSWORD
    account = Account("mirror", SecretFile(str(password_file), "--servicecomb-password-file"))
    return client_of(servicecomb, fence=WriteFence(read_only=True), account=account)


def services(client):
    return client.request("GET", "/microservices").json()


def logins(server):
    return [status for request, status in server.requests if request == "POST /v4/token"]


def test_all_threads_share_one_login_and_one_renewal_of_it(servicecomb, client):
    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(services, [client] * 8)) == [{}] * 8
        servicecomb.expire_tokens()
        assert list(threads.map(services, [client] * 8)) == [{}] * 8
    assert logins(servicecomb) == [200, 200]


def test_a_wrong_password_is_never_tried_often_enough_to_block_the_account(
    servicecomb, client, password_file, monkeypatch
):
    clock = SimpleNamespace(monotonic=lambda: minute * 60.0)
    monkeypatch.setattr("adapters.registries.servicecomb.client.time", clock)
    servicecomb.accounts["mirror"] = "Another-password-2"
    for minute in range(15):  # noqa: B007 (the clock reads it)
        with pytest.raises(Unavailable, match="--servicecomb-password-file"):
            services(client)
    assert logins(servicecomb) == [401, 401]
    password_file.write_text("Another-password-2")
    assert services(client) == {}


@pytest.mark.parametrize("status", [200, 400, 500])
def test_a_failed_login_quotes_no_secret(servicecomb, client, status):
    servicecomb.fail(status, {"detail": f"{PASSWORD} is not valid"})
    with pytest.raises(Unavailable) as failure:
        services(client)
    assert PASSWORD not in str(failure.value)


def test_a_missing_or_needless_login_is_named(servicecomb, client):
    with pytest.raises(Unavailable, match="check --servicecomb-user"):
        services(client_of(servicecomb))
    servicecomb.accounts.clear()
    with pytest.raises(Unavailable, match="drop --servicecomb-user"):
        services(client)


def test_a_wrong_path_is_named(service_center):
    with pytest.raises(Unavailable, match="the server's own address"):
        services(client_of(service_center, f"{service_center.url}/dashboard"))


def test_projects_and_domains_are_apart():
    with FakeServiceComb("shop", domain="acme") as server:
        server.define("cart")
        assert services(client_of(server, domain="acme"))
        assert not services(client_of(server))
        assert not services(client_of(server, domain="acme", project="default"))


def test_a_private_ca_and_a_client_certificate_are_used(tmp_path):
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.configure_trust(context)
    context.verify_mode = ssl.CERT_REQUIRED
    ca, cert = str(tmp_path / "ca.pem"), str(tmp_path / "client.pem")
    authority.cert_pem.write_to_path(ca)
    authority.issue_cert("mirror").private_key_and_cert_chain_pem.write_to_path(cert)
    with FakeServiceComb(tls=context) as server:
        assert services(client_of(server, tls=Tls("--servicecomb", ca, cert))) == {}
        with pytest.raises(Unavailable, match="not trusted"):
            services(client_of(server))


def parsed(*arguments):
    command = click.Command("svcmirror", params=ServiceCombDescriptor.options())
    return ServiceCombDescriptor(**command.make_context("svcmirror", list(arguments)).params)


@pytest.mark.parametrize(
    "argument",
    [
        "--servicecomb-environment=staging",
        "--servicecomb-version=1.x",
        "--servicecomb-version=32768",
        "--servicecomb-app=my shop",
        "--servicecomb-project=../a",
        "--servicecomb-domain=a\nb",
    ],
)
def test_a_value_that_the_server_would_refuse_is_a_bad_option(argument):
    with pytest.raises(click.BadParameter) as failure:
        parsed(argument)
    assert argument.partition("=")[0] in failure.value.format_message()


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        (["--servicecomb-user=a"], "need each other"),
        (["--servicecomb-user=a", "--servicecomb-password-file=absent"], "cannot be read"),
        (["--servicecomb-ca-file=no.pem"], "--servicecomb-ca-file 'no.pem' cannot be read"),
    ],
)
def test_unusable_credentials_are_found_before_any_call(servicecomb, arguments, complaint):
    with pytest.raises(BadSetting, match=complaint):
        parsed(*arguments).client(servicecomb.url, "--to-servicecomb", WriteFence())


def test_a_listing_gets_more_time_than_a_write():
    client = ServiceCombClient("http://127.0.0.1:1", option="--x", fence=WriteFence())
    calls = [("GET", "/microservices"), ("POST", "/instances/action"), ("POST", "/microservices")]
    requests = [client.arequest(*call).send(None) for call in calls]
    assert [(each.read_timeout, each.deadline) for each in requests] == [
        (30, 120),
        (30, 120),
        (5, 15),
    ]
