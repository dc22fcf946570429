"""`svcmirror grpc-filter`, which needs no cluster."""

import json

import pytest
import yaml
from click.testing import CliRunner

from actors.cli.grpc_filter import grpc_filter
from tests.harness.servers.envoy import Envoy
from tests.harness.support.ports import LOOPBACK, free_port
from tests.transcoding.workloads import config_of, routes_in


def run(*args):
    return CliRunner().invoke(grpc_filter, args, default_map={"grpc_timeout": "60s"})


def test_filter_is_for_the_named_workload(grpc_server):
    options = "--app cart --namespace shop --port 9090 --exclude-grpc-services shop.Admin"
    printed = yaml.safe_load(run(grpc_server().address, *options.split()).stdout)
    assert printed["metadata"] == {"name": "cart-transflect", "namespace": "shop"}
    assert printed["spec"]["workloadSelector"] == {"labels": {"app": "cart"}}
    assert printed["spec"]["configPatches"][0]["match"]["listener"]["portNumber"] == 9090
    assert config_of(printed)["services"] == ["shop.Cart"]


def test_filter_can_be_kept_to_one_deployments_pods(grpc_server):
    options = "--app cart --namespace shop --deployment --grpc-web"
    printed = yaml.safe_load(run(grpc_server().address, *options.split()).stdout)
    owner = "kubernetes://apis/apps/v1/namespaces/shop/deployments/cart"
    proxies = [patch["match"]["proxy"] for patch in printed["spec"]["configPatches"]]
    assert proxies == [{"metadata": {"OWNER": owner}}] * 2


def test_api_server_accepts_the_printed_filter(grpc_server, cluster):
    printed = json.loads(run(grpc_server().address, "--selector", "a=b,c=d", "-o", "json").stdout)
    assert cluster.apply(printed)["spec"] == printed["spec"]
    assert printed["spec"]["workloadSelector"] == {"labels": {"a": "b", "c": "d"}}


@pytest.mark.server
def test_envoy_serves_json_from_the_printed_configuration(grpc_server):
    options = ["--format", "envoy", "--listen", f"{LOOPBACK}:{free_port()}"]
    printed = run(grpc_server().address, *options, "--http-path-prefix", "api").stdout
    with Envoy(yaml.safe_load(printed)) as envoy:
        reply = envoy.request("POST", "/api/shop.Cart/Hello", json={"userName": "ann"})
    assert reply.json()["reply_text"] == "Hello ann 0"


def test_descriptor_set_is_printed_as_bytes(grpc_server):
    printed = run(grpc_server().address, "--format", "protoset").stdout_bytes
    assert routes_in(printed)["Wipe"] == ("post", "/shop.Admin/Wipe", "*")


def test_server_without_reflection_fails_with_the_mend(grpc_server):
    result = run(grpc_server(versions=()).address)
    assert (result.exit_code, result.stdout) == (1, "")
    assert "register the reflection service" in result.stderr


@pytest.mark.parametrize(
    ("args", "saying"),
    [
        ("127.0.0.1", "is not HOST:PORT"),
        ("127.0.0.1:1 --http-path-prefix /{", "is not a path prefix"),
        ("127.0.0.1:1 -p --grpc-tls", "--grpc-plaintext excludes"),
        ("127.0.0.1:1 --grpc-ca-file missing.pem", "--grpc-ca-file 'missing.pem' cannot be used"),
        ("127.0.0.1:1 --format envoy --grpc-tls", "proxies in plaintext"),
        ("127.0.0.1:1 --include-grpc-services A --exclude-grpc-services B", "not both"),
        ("127.0.0.1:1 --deployment", "--deployment needs --namespace"),
        ("127.0.0.1:1 --any-types shop/Coupon", "is not a message's full name"),
        ("127.0.0.1:1 --selector app", "is not a list of labels"),
    ],
)
def test_bad_option_is_named(args, saying):
    result = run(*args.split())
    assert result.exit_code == 2
    assert saying in result.stderr
