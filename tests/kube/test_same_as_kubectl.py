"""Each kubeconfig is given to kubectl and to us, and the real API server says who came."""

import json

import pytest
import yaml

from tests.kube.kubeconfigs import (
    connect,
    document,
    encoded,
    identity_of,
    issue,
    kubectl_identity,
    plugin,
    plugin_printing,
    refusal,
    write,
)

BAD_TOKEN = "not-a-valid-t0ken"


@pytest.fixture
def server(control_plane):
    return {"server": control_plane.url, "certificate-authority": str(control_plane.ca_file)}


@pytest.fixture
def admin(control_plane):
    return {"token": control_plane.admin_token}


@pytest.fixture
def agreed(control_plane):
    def identity(kubeconfig):
        theirs = kubectl_identity(kubeconfig, control_plane)
        assert identity_of(connect(kubeconfig)) == theirs
        return theirs

    return identity


@pytest.fixture
def beside(control_plane, tmp_path):
    """Files next to the kubeconfig, and so not in the working directory."""
    issued = control_plane.api_server.authority.issue_cert("localhost", common_name="operator")
    issued.cert_chain_pems[0].write_to_path(tmp_path / "crt")
    issued.private_key_pem.write_to_path(tmp_path / "key")
    (tmp_path / "token").write_text(f"{control_plane.admin_token}\r\n")
    issue(tmp_path / "issued", token=control_plane.admin_token)
    (tmp_path / "login").write_text(f"#!/bin/sh\ncat '{tmp_path}/issued'\n")
    (tmp_path / "login").chmod(0o700)
    return tmp_path


def test_impersonation_is_obeyed_in_full(config, server, admin, agreed):
    extra = {"example.test/Scope 100%": ["a,b", "c"]}
    user = {"as": "zoë", "as-uid": "7", "as-groups": ["ops", "cn=a,dc=b"], "as-user-extra": extra}
    assert agreed(write(config, server, admin | user)) == {
        "username": "zoë",
        "uid": "7",
        "groups": ["ops", "cn=a,dc=b", "system:authenticated"],
        "extra": {"example.test/scope 100%": ["a,b", "c"]},
    }


@pytest.mark.parametrize(
    "saved",
    [
        lambda config: json.dumps(config, indent="\t").encode(),
        lambda config: yaml.safe_dump(config).replace("\n", "\r\n").encode("utf-8-sig"),
        lambda config: yaml.safe_dump(config).encode("utf-16"),
        lambda config: f"---\n{yaml.safe_dump(config)}---\n".encode(),
        lambda config: yaml.safe_dump(config).replace(": test", ":\t2026-01-01").encode(),
        lambda config: f"users: []\n{yaml.safe_dump(config)}preferences:\nextensions:".encode(),
    ],
    ids=["json with tabs", "bom and crlf", "utf-16", "separators", "date as name", "repeated key"],
)
def test_a_file_is_read_however_it_was_saved(config, server, admin, agreed, saved):
    config.write_bytes(saved(document(server, admin)))
    assert agreed(config)["username"] == "admin"


@pytest.mark.parametrize(
    ("user", "name"),
    [
        ({"tokenFile": "token", "exec": None, "as": "", "as-groups": None}, "admin"),
        ({"tokenFile": "token", "token": BAD_TOKEN}, "admin"),
        ({"tokenFile": "token", **plugin("raise SystemExit(1)")}, "admin"),
        ({"tokenFile": "token", "unheard-of": 1}, "admin"),
        ({"client-certificate": "crt", "client-key": "./key"}, "operator"),
        (
            {"client-certificate": "crt", "client-key": "key", **plugin("raise SystemExit(1)")},
            "operator",
        ),
        (plugin("", command="./login", args=None, env=None), "admin"),
    ],
)
def test_credentials_are_chosen_alike(config, server, beside, agreed, user, name):
    assert agreed(write(config, server, user))["username"] == name


def test_the_server_is_verified_alike(config, control_plane, admin, agreed):
    lines = encoded(control_plane.ca_file.read_bytes())
    for fields in (
        {"insecure-skip-tls-verify": True, "disable-compression": True},
        {
            "certificate-authority-data": f"{lines[:64]}\n{lines[64:]}",
            "tls-server-name": "localhost",
        },
    ):
        assert agreed(write(config, {"server": f"{control_plane.url}/", **fields}, admin))


def test_the_first_file_to_define_a_name_wins(tmp_path, server, admin, beside, agreed):
    (tmp_path / "elsewhere").mkdir()
    empty, first, second = tmp_path / "empty", tmp_path / "first", tmp_path / "elsewhere/second"
    empty.touch()
    users = [{"name": "test", "user": {"tokenFile": "token"}}]
    first.write_text(json.dumps({"users": users, "clusters": None, "current-context": ""}))
    write(second, server, admin | {"as": "second"})
    assert agreed(f"{empty}::{tmp_path}/absent:{first}:{second}:{first}")["username"] == "admin"
    assert agreed(f"{second}:{first}")["username"] == "second"


def test_a_plugin_is_told_the_same_and_may_give_a_certificate(
    config, control_plane, server, beside
):
    pair = {"clientCertificateData": "crt", "clientKeyData": "key"}
    issue(beside / "issued", **{key: (beside / name).read_text() for key, name in pair.items()})
    told = beside / "told"
    script = "import os; open(os.environ['TOLD'], 'w').write(os.environ['KUBERNETES_EXEC_INFO']);"
    script += plugin_printing(beside / "issued")["exec"]["args"][-1]
    user = plugin(script, provideClusterInfo=True, env=[{"name": "TOLD", "value": str(told)}])
    extension = {"name": "client.authentication.k8s.io/exec", "extension": {"audience": 7}}
    write(config, server | {"extensions": [extension], "tls-server-name": "localhost"}, user)

    assert kubectl_identity(config, control_plane)["username"] == "operator"
    theirs = json.loads(told.read_text())
    told.unlink()
    assert identity_of(connect(config))["username"] == "operator"
    assert json.loads(told.read_text()) == theirs


@pytest.mark.parametrize(
    ("cluster_fields", "user", "said"),
    [
        ({"insecure-skip-tls-verify": True}, {"tokenFile": "token"}, "both a certificate-auth"),
        ({"insecure-skip-tls-verify": "false"}, {"tokenFile": "token"}, "true or false"),
        ({"certificate-authority-data": "YQ=="}, {"tokenFile": "token"}, "has both"),
        ({"proxy-url": "ftp://127.0.0.1:1"}, {"tokenFile": "token"}, "proxy-url"),
        ({}, {"tokenFile": "token", "as-groups": ["ops"]}, "without `as`"),
        ({}, {"tokenFile": "token", "as": "a", "as-groups": "ops"}, "must be a list"),
        ({}, {"tokenFile": "token", "as": "a", "as-uid": 7}, "put it in quotes"),
        ({}, {"tokenFile": "token", "as": "a\nb"}, "line break"),
        ({}, {"tokenFile": "token", "username": "someone"}, "both a token and"),
        ({}, {"client-certificate": "crt"}, "client-key"),
        ({}, {"client-certificate-data": "?", "client-key": "key"}, "not base64"),
        ({}, {"auth-provider": {"name": "gcp"}}, "gke-gcloud-auth-plugin"),
        ({}, {"auth-provider": {"name": "oidc"}}, "idp-issuer-url"),
        ({}, {"auth-provider": {"name": "oidc"}, **plugin("")}, "both exec and auth-provider"),
        ({}, plugin("", apiVersion="client.authentication.k8s.io/v1alpha1"), "apiVersion"),
        ({}, plugin("", command="./absent", installHint="Ask\nops"), "not installed (Ask ops)"),
        ({}, plugin("", command="./login", interactiveMode="Always"), "no terminal"),
    ],
)
def test_what_kubectl_refuses_is_refused(
    config, control_plane, server, beside, cluster_fields, user, said
):
    write(config, server | cluster_fields, user)
    assert kubectl_identity(config, control_plane) is None
    assert said in refusal(config)


def test_a_name_that_one_file_defines_twice_is_refused(config, control_plane, server, admin):
    twice = document(server, admin)
    twice["users"] *= 2
    config.write_text(json.dumps(twice))
    assert kubectl_identity(config, control_plane) is None
    assert "two of the users" in refusal(config)
