"""Finding the cluster, and proving who we are."""

import base64
import json
import sys
from datetime import UTC, datetime, timedelta

import pytest

from adapters.errors import BadSetting, Unavailable
from adapters.gate import Gate
from adapters.kube import credentials
from adapters.kube.client import ApiError, KubeClient, cluster_identity
from tests.http.scripted import answer
from tests.support.kube_api import write_kubeconfig
from tests.support.waiting import eventually

SECRET = "s3cr3t-t0ken"
UNUSED = "https://127.0.0.1:1"
OK = answer(200, b"{}")


def connect(kubeconfig=None, **options):
    return KubeClient(Gate(), kubeconfig=kubeconfig and str(kubeconfig), **options)


def user_of(client):
    path = "/apis/authentication.k8s.io/v1/selfsubjectreviews"
    return client.request("POST", path, body={}, timeout=60)["status"]["userInfo"]["username"]


def token_sent(client, server):
    client.request("GET", "/version", timeout=60)
    return server.requests[-1].headers.get("Authorization")


def refusal(kubeconfig=None, **options):
    with pytest.raises(BadSetting) as raised:
        connect(kubeconfig, **options)
    message = str(raised.value)
    assert "\n" not in message
    assert SECRET not in message
    return message


def plugin(script):
    command = {"command": sys.executable, "args": ["-S", "-c", script]}
    return {"exec": {"apiVersion": "client.authentication.k8s.io/v1", **command}}


def plugin_printing(path):
    return plugin(f"print(open({str(path)!r}).read())")


def issue(path, **status):
    kind = {"apiVersion": "client.authentication.k8s.io/v1", "kind": "ExecCredential"}
    draft = path.with_suffix(".new")
    draft.write_text(json.dumps({**kind, "status": status}))
    draft.replace(path)


@pytest.fixture
def config(tmp_path):
    return tmp_path / "config"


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
            "Expected key user",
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
    assert f"--kubeconfig {config} does not exist" in refusal(config)
    assert "directory" in refusal(tmp_path)


def test_without_any_configuration_the_option_is_named():
    assert "--kubeconfig" in refusal()


def test_an_unknown_context_is_told_the_known_ones(config):
    message = refusal(write_kubeconfig(config, UNUSED, {}), context="prod")
    assert "no context 'prod' (--context may be: test)" in message


@pytest.mark.parametrize("url", ["127.0.0.1:1", "ftp://127.0.0.1", f"http://a:{SECRET}@127.0.0.1"])
def test_a_bad_server_is_refused(url):
    assert "--kube-server" in refusal(server=url)


def test_a_server_alone_needs_no_kubeconfig(scripted):
    server = scripted(OK)
    client = connect(server=f"{server.url}/")
    assert (client.in_cluster, client.namespace, server.requests) == (False, "default", [])
    assert token_sent(client, server) is None
    assert server.requests[0].target == "/version"


def test_a_server_keeps_the_credentials_of_the_kubeconfig(scripted, config):
    server = scripted(OK)
    client = connect(write_kubeconfig(config, UNUSED, {"token": "t"}), server=server.url)
    assert [token_sent(client, server) for _ in range(2)] == ["Bearer t"] * 2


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
    client = connect(write_kubeconfig(config, first.url, {"token": "first"}))
    token_sent(client, first)
    write_kubeconfig(config, second.url, {"token": "second"})
    with pytest.raises(Unavailable, match="only a restart"):
        token_sent(client, first)
    assert {request.headers["Authorization"] for request in first.requests} == {"Bearer first"}
    assert second.requests == []


def test_a_plugin_runs_on_first_use_and_again_after_a_401(scripted, config, tmp_path):
    server, issued = scripted(OK, OK, answer(401), OK), tmp_path / "issued"
    client = connect(write_kubeconfig(config, server.url, plugin_printing(issued)))
    issue(issued, token="first")
    assert token_sent(client, server) == "Bearer first"
    issue(issued, token="second")
    assert token_sent(client, server) == "Bearer first"
    assert token_sent(client, server) == "Bearer second"


def test_a_token_about_to_expire_is_replaced_without_a_401(scripted, config, tmp_path, monkeypatch):
    monkeypatch.setattr(credentials, "_RETRY_SECONDS", 0)
    server, issued = scripted(OK), tmp_path / "issued"
    client = connect(write_kubeconfig(config, server.url, plugin_printing(issued)))
    soon = (datetime.now(UTC) + timedelta(seconds=5)).strftime("%Y-%m-%dT%H:%M:%SZ")
    issue(issued, token="first", expirationTimestamp=soon)
    assert token_sent(client, server) == "Bearer first"
    issue(issued, token="second")
    eventually(lambda: token_sent(client, server) == "Bearer second")


def test_a_failed_plugin_sends_nothing_anonymously_and_is_tried_again(scripted, config, tmp_path):
    server, issued = scripted(OK), tmp_path / "issued"
    client = connect(write_kubeconfig(config, server.url, plugin_printing(issued)))
    with pytest.raises(Unavailable, match="credential plugin failed"):
        token_sent(client, server)
    assert server.requests == []
    issue(issued, token="late")
    assert token_sent(client, server) == "Bearer late"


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
    (mounted / "token").write_text("expired")
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", str(plane.port))
    client = connect()
    assert (client.in_cluster, client.namespace) == (True, cluster.namespace)
    with pytest.raises(ApiError, match="refused our credentials"):
        user_of(client)
    account = cluster.account()
    (mounted / "token").write_text(f"{account.token}\n")
    assert user_of(client) == account.user
    assert not connect(cluster.kubeconfig).in_cluster


def test_a_client_certificate_in_the_kubeconfig_names_the_user(control_plane):
    issued = control_plane.api_server.authority.issue_cert("localhost", common_name="operator")
    user = {
        "client-certificate-data": base64.b64encode(issued.cert_chain_pems[0].bytes()).decode(),
        "client-key-data": base64.b64encode(issued.private_key_pem.bytes()).decode(),
    }
    assert user_of(connect(control_plane.kubeconfig(user=user))) == "operator"


def test_a_server_with_an_unknown_authority_is_not_trusted(control_plane):
    with pytest.raises(Unavailable, match="certificate verify failed"):
        cluster_identity(connect(server=control_plane.url))
