"""The command lines of the tools that svcmirror replaces."""

import os
import shlex
from unittest import mock

import pytest

from actors.cli import commands, replaced_tools


def parsed(line, **environment):
    with mock.patch.dict(os.environ, environment, clear=True):
        expanded = replaced_tools.expand(shlex.split(line), environment, commands.daemon.valued)
        return commands.daemon.make_context("svcmirror", expanded.arguments, obj=expanded).params


def assert_gives(settings, **expected):
    assert {name: settings[name] for name in expected} == expected


@pytest.mark.parametrize(
    "line",
    [
        "-url http://e:8080 -namespace shop -kubeconfig /k",
        "--url=http://e:8080/ --namespace=shop -kubeconfig=/k -logtostderr -v 2",
    ],
)
def test_eurekamirror(line):
    assert_gives(
        parsed(line, POD_NAMESPACE="other"),
        to_eureka="http://e:8080/eureka/v2",
        eureka_shape="eurekamirror",
        namespace=("shop",),
        kubeconfig="/k",
    )


def test_the_pods_namespace_narrows_only_eurekamirrors_command_line():
    assert parsed("-url http://e -namespace ''", POD_NAMESPACE="shop")["namespace"] == ("shop",)
    assert parsed("--to-eureka http://e", POD_NAMESPACE="shop")["namespace"] == ()


def test_kube2consul():
    line = "-consul-agent http://c:8500 -kube_master_url 'http://${HOST}:$PORT' -checks=true"
    assert_gives(
        parsed(f"{line} -pdm_controller_url=", HOST="api", PORT="8080"),
        consul_agent="http://c:8500",
        kube_server="http://api:8080",
        consul_service_checks=True,
        pdm_url=None,
    )


def test_kube2consul_defaults_to_the_local_agent():
    assert_gives(
        parsed("-checks=false"), consul_agent="http://127.0.0.1:8500", consul_service_checks=False
    )


def test_the_bridge():
    assert_gives(
        parsed("--sc-addr sc:30100 --ha --kube-config /k --log_caller all", CSE_PROJECT_ID="p"),
        from_servicecomb="http://sc:30100",
        import_shape="servicecomb-bridge",
        servicecomb_project="p",
        kubeconfig="/k",
        leader_elect=True,
        lease_namespace="istio-system",
        lease_name="servicecenter2mesh",
    )
    assert not parsed("--sc-addr sc:30100 --ha=false")["leader_elect"]


def test_transflect():
    line = "--transcode-grpc -ip -a gateway:80 --probes-port 81 --log-format std"
    assert_gives(
        parsed(line, LEASE_ID="me", HTTP_PATH_PREFIX="/api"),
        use_ingress=True,
        grpc_plaintext=True,
        address=("gateway", 80),
        listen=(("", 81), ("", 9090)),
        log_format="text",
        http_path_prefix="/api",
        leader_elect=True,
        lease_name="transflect-leader",
        lease_namespace="transflect",
        lease_identity="me",
    )


def test_transcoding_alone_brings_none_of_transflects_defaults():
    assert_gives(parsed("--transcode-grpc"), leader_elect=False, listen=(), lease_name=None)


def test_an_ordinary_option_wins_over_a_tools_default():
    assert parsed("--ha --lease-name ours")["lease_name"] == "ours"


def test_a_value_that_looks_like_a_flag_follows_an_equals_sign():
    assert parsed("--leader-elect --lease-identity=-url")["lease_identity"] == "-url"


@pytest.mark.parametrize(("text", "on"), [("True", True), (' "yes" ', True), ("off", False)])
def test_a_switch_in_the_environment_is_read_as_people_type_it(text, on):
    assert parsed("", SVCMIRROR_OPT_IN=text)["opt_in"] is on


def test_a_switch_that_is_turned_off_wins_over_a_variable_and_a_tools_default():
    assert parsed("--opt-in=false", SVCMIRROR_OPT_IN="true")["opt_in"] is False
    assert parsed("--transcode-grpc -p --leader-elect=false")["leader_elect"] is False


def test_saying_the_same_twice_is_no_fault():
    assert_gives(
        parsed("--owner a --owner=a --ha --leader-elect --opt-in --opt-in -v 1 -v 2"),
        owner="a",
        leader_elect=True,
        opt_in=True,
    )


def test_go_logging_flags_are_accepted_beside_kube2consuls_spelling_of_our_option():
    assert parsed("-consul-agent http://c -v 2")["consul_agent"] == "http://c"


def service_links(service):
    """What the kubelet sets for a Service with the port `http`."""
    name, url = service.upper().replace("-", "_"), "tcp://10.96.0.9:80"
    links = {"SERVICE_HOST": "10.96.0.9", "SERVICE_PORT": "80", "SERVICE_PORT_HTTP": "80"}
    links |= {"PORT": url, "PORT_80_TCP": url, "PORT_80_TCP_PROTO": "tcp"}
    links |= {"PORT_80_TCP_PORT": "80", "PORT_80_TCP_ADDR": "10.96.0.9"}
    return {f"{name}_{suffix}": value for suffix, value in links.items()}


@pytest.mark.parametrize(
    "service", ["svcmirror", "svcmirror-import", "svcmirror-shard", "metrics", "probes"]
)
@pytest.mark.parametrize("line", ["--transcode-grpc", "--transcode-grpc -p"])
def test_service_links_change_nothing(service, line):
    assert parsed(line, **service_links(service)) == parsed(line)


def test_a_scripts_own_variables_change_nothing():
    names = ("VERSION", "IMAGE", "HOME", "URL", "PYTHON", "TEST_CACHE", "TEST_ISTIO_CRDS")
    names += ("TEST_GATEWAY_CRDS",)
    assert parsed("", **{f"SVCMIRROR_{name}": "x" for name in names}) == parsed("")
