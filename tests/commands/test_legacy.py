"""The command lines of the tools that svcmirror replaces."""

import shlex

import pytest

from actors import cli, legacy

VALUED = {name: not p.is_flag for p in cli.daemon.params for name in p.opts}


def parsed(line, **environment):
    rest, defaults = legacy.expand(shlex.split(line), environment, VALUED)
    return cli.daemon.make_context("svcmirror", rest, default_map=defaults).params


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


def test_a_value_is_never_taken_for_a_flag():
    assert parsed("--lease-identity -url")["lease_identity"] == "-url"


@pytest.mark.parametrize(("text", "on"), [("True", True), (' "yes" ', True), ("off", False)])
def test_a_switch_in_the_environment_is_read_as_people_type_it(monkeypatch, text, on):
    monkeypatch.setenv("SVCMIRROR_OPT_IN", text)
    assert parsed("")["opt_in"] is on
