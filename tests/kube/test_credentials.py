"""Finding the cluster, and proving who we are."""

import base64
import json
import os
from datetime import UTC, datetime, timedelta

import pytest

from adapters.core.errors import Unavailable
from adapters.core.redaction import redacted
from adapters.kube.auth import credentials, exec_plugin
from adapters.kube.auth.kubeconfig_file import MAX_FILE_BYTES
from adapters.kube.client import ApiError, cluster_identity
from tests.harness.support.kube_api import write_kubeconfig
from tests.harness.support.waiting import eventually
from tests.http.scripted import answer
from tests.kube.kubeconfigs import (
    OK,
    SECRET,
    UNUSED,
    connect,
    document,
    issue,
    plugin,
    plugin_printing,
    refusal,
    token_sent,
    user_of,
)


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("", "empty"),
        (f"users:\n- user: {{token: {SECRET}\n  name: [", "not valid YAML"),
        (SECRET, "not laid out as a kubeconfig"),
        ("- a list", "not laid out as a kubeconfig"),
        ("kind: Config", "no current context"),
        ("current-context: a\ncontexts: [{name: a, context: {cluster: gone}}]", "gone"),
        (
            "current-context: a\ncontexts: [{name: a, context: {cluster: c, user: u}}]\n"
            f"users: [{{name: u, token: {SECRET}}}]",
            "indented under `user:`",
        ),
        (
            "current-context: a\ncontexts: [{name: a, context: {cluster: c}}]\n"
            "clusters: [{name: c, cluster: {}}]",
            "has no server",
        ),
    ],
)
def test_a_broken_kubeconfig_is_named_in_one_line_without_its_secrets(config, text, said):
    config.write_text(text)
    message = refusal(config)
    assert str(config) in message
    assert said in message


@pytest.mark.parametrize(
    ("user", "ca_file", "said"),
    [
        ({}, "absent.crt", "absent.crt"),
        ({}, "config", "certificate-authority"),
        ({"client-certificate": "absent.crt", "client-key": "config"}, None, "absent.crt"),
        ({"client-certificate": "config", "client-key": "config"}, None, "client-key"),
        ({"tokenFile": "absent.token"}, None, "absent.token"),
        ({"token": f"{SECRET}\nmore"}, None, "line break"),
    ],
)
def test_a_bad_certificate_or_token_is_found_before_any_request(config, user, ca_file, said):
    assert said in refusal(write_kubeconfig(config, UNUSED, user, ca_file))


def test_a_path_that_is_no_file_is_refused(config, tmp_path):
    assert f"--kubeconfig '{config}' does not exist" in refusal(config)
    assert "directory" in refusal(tmp_path)


def test_without_any_configuration_the_option_is_named():
    assert "--kubeconfig" in refusal()


def test_an_unknown_context_is_told_the_known_ones(config):
    message = refusal(write_kubeconfig(config, UNUSED, {}), context="prod")
    assert "no context 'prod' (--context may be: test)" in message


@pytest.mark.parametrize(
    "url",
    [
        "127.0.0.1:1",
        "ftp://127.0.0.1",
        "http://a:{}@127.0.0.1",
        "a:{}@127.0.0.1:1",
        "https://localhost:1/{}@127.0.0.1",
        "https://localhost:1#{}@127.0.0.1",
        "https://127.0.0.1:1?token={}",
    ],
)
def test_a_bad_server_is_refused(url, config):
    url = url.format("unregistered")
    named, written = refusal(server=url), refusal(write_kubeconfig(config, url, {}))
    assert "--kube-server" in named
    assert "its server" in written
    assert "unregistered" not in named + written


def test_a_server_alone_needs_no_kubeconfig(scripted):
    server = scripted(OK)
    client = connect(server=f"{server.url}/")
    assert (client.namespace, server.requests) == ("default", [])
    assert token_sent(client, server) is None
    assert server.requests[0].target == "/version"


def test_a_server_keeps_the_credentials_of_the_kubeconfig(scripted, config):
    server = scripted(OK)
    client = connect(write_kubeconfig(config, UNUSED, {"token": SECRET}), server=server.url)
    assert [token_sent(client, server) for _ in range(2)] == [f"Bearer {SECRET}"] * 2


def test_the_environment_comes_before_the_home_directory(tmp_path, config, monkeypatch):
    (tmp_path / ".kube").mkdir()
    write_kubeconfig(tmp_path / ".kube" / "config", UNUSED, {}, namespace="home")
    assert connect().namespace == "home"
    write_kubeconfig(config, UNUSED, {}, namespace="named")
    monkeypatch.setenv("KUBECONFIG", f"{tmp_path / 'absent'}:{config}")
    assert connect().namespace == "named"


def test_of_several_files_the_first_chooses_the_context(tmp_path, config):
    later = tmp_path / "later"
    write_kubeconfig(config, UNUSED, {}, namespace="first")
    later.write_text(config.read_text().replace('"test"', '"other"').replace("first", "second"))
    assert connect(f"{config}:{later}").namespace == "first"
    assert connect(f"{config}:{later}", context="other").namespace == "second"


def test_a_proxy_in_the_environment_is_not_used_for_loopback(scripted, monkeypatch):
    server, web_proxy = scripted(OK), scripted(answer(502))
    monkeypatch.setenv("http_proxy", web_proxy.url)
    monkeypatch.setenv("no_proxy", "")
    assert connect(server=server.url).request("GET", "/version", timeout=60) == {}


def test_a_running_client_never_moves_to_another_cluster(scripted, config):
    first, second = scripted(OK, answer(401)), scripted(OK)
    client = connect(write_kubeconfig(config, first.url, {"token": "first-t0ken"}))
    token_sent(client, first)
    write_kubeconfig(config, second.url, {"token": "second-t0ken"})
    with pytest.raises(Unavailable, match="only a restart"):
        token_sent(client, first)
    assert {request.headers["Authorization"] for request in first.requests} == {
        "Bearer first-t0ken"
    }
    assert second.requests == []


def test_a_plugin_runs_on_first_use_and_again_after_a_401(scripted, config, tmp_path):
    server, issued = scripted(OK, OK, answer(401), OK), tmp_path / "issued"
    client = connect(write_kubeconfig(config, server.url, plugin_printing(issued)))
    issue(issued, token="first-t0ken")
    assert token_sent(client, server) == "Bearer first-t0ken"
    issue(issued, token="second-t0ken")
    assert token_sent(client, server) == "Bearer first-t0ken"
    assert token_sent(client, server) == "Bearer second-t0ken"


def test_a_token_about_to_expire_is_replaced_without_a_401(scripted, config, tmp_path, monkeypatch):
    monkeypatch.setattr(credentials, "_RETRY_SECONDS", 0)
    server, issued = scripted(OK), tmp_path / "issued"
    client = connect(write_kubeconfig(config, server.url, plugin_printing(issued)))
    soon = (datetime.now(UTC) + timedelta(seconds=5)).strftime("%Y-%m-%dT%H:%M:%SZ")
    issue(issued, token="first-t0ken", expirationTimestamp=soon)
    assert token_sent(client, server) == "Bearer first-t0ken"
    issue(issued, token="second-t0ken")
    eventually(lambda: token_sent(client, server) == "Bearer second-t0ken")


def test_a_failed_plugin_sends_nothing_anonymously_and_is_tried_again(scripted, config, tmp_path):
    server, issued = scripted(OK), tmp_path / "issued"
    client = connect(write_kubeconfig(config, server.url, plugin_printing(issued)))
    with pytest.raises(Unavailable, match="credential plugin failed"):
        token_sent(client, server)
    assert server.requests == []
    issue(issued, token="late-t0ken")
    assert token_sent(client, server) == "Bearer late-t0ken"


def test_a_hung_plugin_does_not_hang_the_request(config, tmp_path):
    held = tmp_path / "held"
    held.touch()
    script = f"import os, time\nwhile os.path.exists({str(held)!r}): time.sleep(0.05)"
    client = connect(write_kubeconfig(config, UNUSED, plugin(script)))
    try:
        with pytest.raises(Unavailable, match="does not answer"):
            client.request("GET", "/version", timeout=0.05)
    finally:
        held.unlink()


def test_a_pod_uses_its_service_account_and_follows_its_rotation(cluster, monkeypatch):
    plane, mounted = cluster.control_plane, credentials.SERVICE_ACCOUNT
    mounted.mkdir()
    (mounted / "ca.crt").write_bytes(plane.ca_file.read_bytes())
    (mounted / "namespace").write_text(cluster.namespace)
    (mounted / "token").write_text("expired-t0ken")
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", str(plane.port))
    client = connect()
    assert client.namespace == cluster.namespace
    with pytest.raises(ApiError, match="refused our credentials"):
        user_of(client)
    account = cluster.account()
    (mounted / "token").write_text(f"{account.token}\n")
    assert user_of(client) == account.user
    assert user_of(connect(cluster.kubeconfig)) == "admin"
    monkeypatch.setenv("KUBECONFIG", str(cluster.kubeconfig))
    assert user_of(connect()) == "admin"


def test_a_client_certificate_in_the_kubeconfig_names_the_user(control_plane):
    issued = control_plane.api_server.authority.issue_cert("localhost", common_name="operator")
    user = {
        "client-certificate-data": base64.b64encode(issued.cert_chain_pems[0].bytes()).decode(),
        "client-key-data": base64.b64encode(issued.private_key_pem.bytes()).decode(),
    }
    assert user_of(connect(control_plane.kubeconfig(user=user))) == "operator"


def test_a_server_with_an_unknown_authority_is_not_trusted(control_plane):
    with pytest.raises(Unavailable, match="certificate is not trusted"):
        cluster_identity(connect(server=control_plane.url))


@pytest.mark.parametrize(
    ("script", "said"),
    [
        ("raise SystemExit('log in first')", "failed with status 1: log in first"),
        (f"print('{SECRET}')", "did not print an ExecCredential"),
        ("print('{\"status\": {}}')", "gave no token"),
        ('print(\'{"apiVersion": "v2"}\')', "did not answer in client.authentication.k8s.io/v1"),
        ("while True: print('x' * 9999)", "more than 1 MiB"),
    ],
)
def test_a_faulty_plugin_is_explained(config, script, said):
    client = connect(write_kubeconfig(config, UNUSED, plugin(script)))
    with pytest.raises(Unavailable, match=said):
        client.request("GET", "/version", timeout=60)


def test_a_plugin_that_never_ends_is_ended(config, monkeypatch):
    monkeypatch.setattr(exec_plugin, "TIMEOUT", 0.05)
    client = connect(write_kubeconfig(config, UNUSED, plugin("import signal; signal.pause()")))
    with pytest.raises(Unavailable, match="did not end"):
        client.request("GET", "/version", timeout=60)


def test_a_rotated_token_file_is_followed_without_a_401(scripted, config, tmp_path, monkeypatch):
    monkeypatch.setattr(credentials, "_RETRY_SECONDS", 0)
    monkeypatch.setattr(credentials, "_REFRESH_SECONDS", 0)
    server, token = scripted(OK), tmp_path / "token"
    token.write_text("first-t0ken")
    client = connect(write_kubeconfig(config, server.url, {"tokenFile": "token"}))
    assert token_sent(client, server) == "Bearer first-t0ken"
    token.write_text("rotated-t0ken")
    eventually(lambda: token_sent(client, server) == "Bearer rotated-t0ken")
    assert redacted("rotated-t0ken") == "***"


def test_a_kubeconfig_may_come_through_a_pipe(scripted, config):
    server, (reading, writing) = scripted(OK), os.pipe()
    with os.fdopen(reading), os.fdopen(writing, "wb") as pipe:
        pipe.write(write_kubeconfig(config, server.url, {"token": SECRET}).read_bytes())
        pipe.close()
        assert token_sent(connect(f"/dev/fd/{reading}"), server) == f"Bearer {SECRET}"


def test_a_misspelt_field_is_reported(config, logged):
    connect(write_kubeconfig(config, UNUSED, {"as-group": ["ops"], "token:abc": None}))
    fields = [record.field for record in logged("kubeconfig field unknown")]
    assert fields == ["as-group of user 'test'", "token of user 'test'"]


def test_an_undefined_user_is_not_taken_for_an_anonymous_one(config):
    config.write_text(json.dumps(document({"server": UNUSED}, {}) | {"users": None}))
    assert "the user 'test' is not defined" in refusal(config)


def test_an_absurd_file_is_refused(config):
    config.write_text("[" * 200_000)
    assert "not valid YAML" in refusal(config)
    config.write_bytes(b"#" * (MAX_FILE_BYTES + 1))
    assert "larger than 16 MiB" in refusal(config)
    pasted = refusal("users:\n- user: {token: unregistered}")
    assert "must be a file's path" in pasted
    assert "unregistered" not in pasted
