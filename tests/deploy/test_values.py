"""The values that fit the chart to a platform, and those that its schema refuses."""

import json
import shutil
import subprocess

import pytest
import yaml

from scripts.programs.render_deploy import ALERTS, CHART, DASHBOARD, helm, render
from tests.deploy.test_chart import EUREKA, of_kind
from tests.harness.servers.tools import tool

pytestmark = pytest.mark.server

DIGEST = "sha256:" + "ab" * 32
ON = {"enabled": True}
ZONES = {"maxSkew": 1, "topologyKey": "zone", "whenUnsatisfiable": "DoNotSchedule"}
MONITORING = [{"namespaceSelector": {"matchLabels": {"team": "monitoring"}}}]
TO_REGISTRY = {"to": [{"ipBlock": {"cidr": "192.0.2.0/24"}}], "ports": [{"port": 8761}]}
OPENSHIFT = {"podSecurityContext": {"runAsUser": None, "runAsGroup": None}}
RESTRICTED = {"runAsNonRoot": True, "seccompProfile": {"type": "RuntimeDefault"}}

# Every value that the first release described.
FIRST_RELEASE = yaml.safe_load("""
options: {to-eureka: "http://eureka:8761", opt-in: true, namespace: [shop], owner: east}
secret: {name: registry, files: {eureka-ca-file: ca.crt}}
image: {repository: example/svcmirror, tag: 7, pullPolicy: Always, pullSecrets: [{name: pull}]}
replicas: 3
shards: 2
resources: {requests: {cpu: 1, ephemeral-storage: 1Gi}, limits: {memory: null, example.com/x: 1}}
rbac: {create: true, nodes: true}
serviceAccount: {create: true, name: mirror, annotations: {example.com/role: mirror}}
disruptionBudget: false
extraEnv: [{name: NO_PROXY, value: eureka}]
podAnnotations: {sidecar.istio.io/inject: "false"}
podLabels: {team: platform}
priorityClassName: high
nodeSelector: {kubernetes.io/os: linux}
tolerations: [{key: infra, operator: Exists, effect: NoSchedule}]
affinity: {nodeAffinity: {}}
""")


def only(kind, **values):
    (document,) = of_kind(render({"options": EUREKA, **values}), kind)
    return document


def pod(**values):
    return only("Deployment", **values)["spec"]["template"]["spec"]


@pytest.mark.parametrize(
    "path",
    [
        "opt-in",
        "secret.opt-in",
        "image.tags",
        "rbac.node",
        "serviceAccount.annotation",
        "resources.limit",
        "resources.limits.memroy",
        "podMonitor.enable",
        "prometheusRule.enable",
        "dashboard.enable",
        "networkPolicy.enable",
        "podSecurityContext.readOnlyRootFilesystem",
        "securityContext.fsGroup",
        "affinity.podAntiaffinity",
        "podLabels.opt-in",
        "tolerations[0].efect",
        "extraEnv[0].values",
        "extraVolumeMounts[0].path",
        "topologySpreadConstraints[0].skew",
        "networkPolicy.egress[0].to[0].cidr",
        "image.digest",
        "enabled.really",
    ],
)
def test_a_misplaced_value_is_refused_by_name(path):
    result = helm("template", CHART, "--set", f"{path}=true", values={"options": EUREKA})
    assert result.returncode != 0
    assert "schema" in result.stderr
    assert path.removesuffix(".really").rpartition(".")[2] in result.stderr


def test_an_option_that_is_indented_under_another_is_refused():
    result = helm("template", CHART, values={"options": EUREKA | {"selector": {"opt-in": True}}})
    assert result.returncode != 0
    assert "selector" in result.stderr


def test_the_first_releases_values_still_work():
    deployments = of_kind(render(FIRST_RELEASE), "Deployment")
    specs = [deployment["spec"]["template"]["spec"] for deployment in deployments]
    assert [spec["containers"][0]["image"] for spec in specs] == ["example/svcmirror:7"] * 2
    assert specs[0]["securityContext"] == RESTRICTED | {"runAsUser": 65532, "runAsGroup": 65532}


def test_an_upgrade_that_reuses_the_first_releases_values_stays_restricted():
    """Helm then gives the templates none of the newer defaults."""
    newer = yaml.safe_load((CHART / "values.yaml").read_text()).keys() - FIRST_RELEASE.keys()
    spec = pod(**dict.fromkeys(newer))
    assert spec["securityContext"] == RESTRICTED
    assert spec["containers"][0]["securityContext"]["allowPrivilegeEscalation"] is False


def test_it_works_as_a_subchart(tmp_path):
    shutil.copytree(CHART, tmp_path / "charts/svcmirror")
    dependency = {"name": "svcmirror", "version": "*", "condition": "svcmirror.enabled"}
    parent = {"apiVersion": "v2", "name": "all", "version": "1.0.0", "dependencies": [dependency]}
    (tmp_path / "Chart.yaml").write_text(json.dumps(parent))

    def rendered(**ours):
        values = {"global": {"region": "east"}, "svcmirror": {"options": EUREKA, **ours}}
        result = helm("template", tmp_path, values=values)
        assert result.returncode == 0, result.stderr
        return list(filter(None, yaml.safe_load_all(result.stdout)))

    documents = rendered(enabled=True, prometheusRule=ON, **OPENSHIFT)
    assert of_kind(documents, "PrometheusRule")[0]["spec"]["groups"]
    (deployment,) = of_kind(documents, "Deployment")
    assert deployment["spec"]["template"]["spec"]["securityContext"] == RESTRICTED
    assert rendered(enabled=False) == []
    alone = helm("template", CHART, values={"options": EUREKA, "enabled": False})
    assert "only in a parent chart" in alone.stderr


def test_security_contexts_can_be_overridden_field_by_field():
    spec = pod(**OPENSHIFT, securityContext={"readOnlyRootFilesystem": False})
    assert spec["securityContext"] == RESTRICTED
    assert spec["containers"][0]["securityContext"] == {
        "allowPrivilegeEscalation": False,
        "readOnlyRootFilesystem": False,
        "capabilities": {"drop": ["ALL"]},
    }


def test_a_digest_and_extra_volumes_reach_the_pod():
    volume, mount = {"name": "ca", "configMap": {"name": "ca"}}, {"name": "ca", "mountPath": "/ca"}
    spec = pod(
        image={"tag": "1.0.0", "digest": DIGEST},
        secret={"name": "registry"},
        extraVolumes=[volume],
        extraVolumeMounts=[mount],
    )
    (container,) = spec["containers"]
    assert container["image"] == f"svcmirror:1.0.0@{DIGEST}"
    assert (spec["volumes"][2:], container["volumeMounts"][2:]) == ([volume], [mount])


def test_each_shard_is_spread_by_itself_unless_a_selector_is_given():
    own = ZONES | {"topologyKey": "rack", "labelSelector": {"matchLabels": {"team": "platform"}}}
    values = {"options": EUREKA, "shards": 2, "topologySpreadConstraints": [ZONES, own]}
    first, second = (each["spec"] for each in of_kind(render(values), "Deployment"))
    for spec in (first, second):
        constraints = spec["template"]["spec"]["topologySpreadConstraints"]
        assert constraints == [ZONES | {"labelSelector": spec["selector"]}, own]


def test_a_network_policy_limits_egress_only_when_told_where_to():
    plain = only("NetworkPolicy", networkPolicy=ON)["spec"]
    assert plain["policyTypes"] == ["Ingress"]
    assert plain["ingress"] == [{"ports": [{"port": "http", "protocol": "TCP"}]}]

    values = ON | {"metricsFrom": MONITORING, "egress": [TO_REGISTRY]}
    strict = only("NetworkPolicy", networkPolicy=values)["spec"]
    assert strict["policyTypes"] == ["Ingress", "Egress"]
    assert strict["ingress"][0]["from"] == MONITORING
    dns, registry = strict["egress"]
    assert {"port": 53, "protocol": "UDP"} in dns["ports"]
    assert registry == TO_REGISTRY


def test_the_rules_and_the_dashboard_are_the_shipped_files():
    rule = only("PrometheusRule", prometheusRule=ON | {"labels": {"release": "prometheus"}})
    assert rule["spec"] == yaml.safe_load(ALERTS.read_text())
    assert rule["metadata"]["labels"]["release"] == "prometheus"
    dashboard = only("ConfigMap", dashboard=ON)
    assert dashboard["data"] == {"svcmirror.json": DASHBOARD.read_text()}
    assert dashboard["metadata"]["labels"]["grafana_dashboard"] == "1"


def test_with_the_pod_monitor_each_shard_of_this_release_alone_is_alerted_on(tmp_path):
    documents = render({"options": EUREKA, "podMonitor": ON, "prometheusRule": ON})
    (monitor,), (rule,) = of_kind(documents, "PodMonitor"), of_kind(documents, "PrometheusRule")
    labels = of_kind(documents, "Deployment")[0]["spec"]["template"]["metadata"]["labels"]
    assert monitor["spec"]["selector"]["matchLabels"].items() < labels.items()
    job = monitor["spec"]["podMetricsEndpoints"][0]["relabelings"][0]["replacement"]

    def series(name, namespace, shard):
        return f'{name}{{namespace="{namespace}",job="{job.replace("$1", shard)}"}}'

    leaders = {("svcmirror", "0"): "1x5", ("svcmirror", "1"): "0x5", ("other", "0"): "0x5"}
    test = {
        "input_series": [
            {"series": series("svcmirror_leader", *where), "values": values}
            for where, values in leaders.items()
        ],
        "promql_expr_test": [
            {
                "expr": "count by (namespace, job) (ALERTS)",
                "eval_time": "4m",
                "exp_samples": [{"labels": series("", "svcmirror", "1"), "value": 1}],
            }
        ],
        "interval": "1m",
    }
    (tmp_path / "rules").write_text(yaml.safe_dump(rule["spec"]))
    (tmp_path / "cases").write_text(yaml.safe_dump({"rule_files": ["rules"], "tests": [test]}))
    command = [tool("promtool"), "test", "rules", tmp_path / "cases"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
