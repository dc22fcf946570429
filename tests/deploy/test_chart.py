"""What the chart renders, and the files that are derived from it."""

import subprocess

import pytest
import yaml

from actors import VERSION
from adapters.controllers.names.owners import OwnerRule
from scripts.programs import render_deploy
from scripts.programs.render_deploy import CHART, helm, render
from tests.harness.servers.tools import tool

pytestmark = pytest.mark.server

EUREKA = {"to-eureka": "http://eureka:8761"}


def of_kind(documents, *kinds):
    return [document for document in documents if document["kind"] in kinds]


def granted(options, *kinds):
    roles = of_kind(render({"options": options}), *kinds or ("Role", "ClusterRole"))
    return {name for role in roles for rule in role["rules"] for name in rule["resources"]}


def test_the_derived_files_are_up_to_date():
    for path, text in render_deploy.derived_files():
        assert path.read_text() == text, "run scripts/render-deploy"
    assert yaml.safe_load((CHART / "Chart.yaml").read_text())["appVersion"] == VERSION


def test_name_owners_reach_the_daemon_as_separate_rules():
    rules = ["payment-*=prod", "web=prod,canary", "db=data"]
    (deployment,) = of_kind(render({"options": EUREKA | {"name-owner": rules}}), "Deployment")
    variables = deployment["spec"]["template"]["spec"]["containers"][0]["env"]
    (value,) = (each["value"] for each in variables if each["name"] == "SVCMIRROR_NAME_OWNER")
    assert OwnerRule.split(value) == rules


def test_of_the_routes_rights_only_that_to_gateways_is_cluster_wide():
    options = EUREKA | {"namespace": ["shop"], "owner": "east"}
    documents = render({"options": options, "rbac": {"ingresses": True, "gateways": True}})
    (wide,) = of_kind(documents, "ClusterRole")
    assert [rule["resources"] for rule in wide["rules"]] == [["gateways"]]
    local = {
        name
        for role in of_kind(documents, "Role")
        for rule in role["rules"]
        for name in rule["resources"]
    }
    assert {"ingresses", "httproutes", "grpcroutes"} <= local


def test_kustomize_builds_the_plain_manifests():
    built = subprocess.check_output([tool("kubectl"), "kustomize", render_deploy.PLAIN.parent])
    (deployment,) = of_kind(yaml.safe_load_all(built), "Deployment")
    assert deployment["spec"]["replicas"] == 2


@pytest.mark.parametrize(
    ("options", "resources"),
    [
        (EUREKA, "services pods endpointslices"),
        (EUREKA | {"address-mode": "node-port"}, "services pods endpointslices nodes"),
        (EUREKA | {"address-mode": "Ingress"}, "services pods endpointslices ingresses"),
        (
            EUREKA | {"address-mode": "gateway"},
            "services pods endpointslices httproutes grpcroutes gateways",
        ),
        (EUREKA | {"readiness-gates": True}, "services pods pods/status endpointslices nodes"),
        ({"consul-agent": "http://consul:8500"}, "services pods nodes"),
        ({"from-eureka": "http://eureka:8761"}, "serviceentries pods"),
        (
            {"from-consul": "http://consul:8500", "import-as": "service"},
            "services endpointslices pods",
        ),
        (
            {"transcode-grpc": True, "grpc-route": "direct"},
            "deployments deployments/finalizers replicasets envoyfilters pods services",
        ),
    ],
)
def test_only_what_the_flows_need_is_granted(options, resources):
    assert granted(options) == {*resources.split(), "events", "leases", "namespaces"}


@pytest.mark.parametrize(
    ("options", "is_granted"),
    [
        ({}, True),
        ({"owner": "east"}, True),  # It watches the Pods of every namespace.
        ({"owner": "east", "namespace": ["shop"]}, False),
        ({"import-as": "service"}, False),
    ],
)
def test_an_import_reads_all_entries_if_it_has_a_cluster_role_anyway(options, is_granted):
    resources = granted({"from-eureka": "http://eureka:8761"} | options, "ClusterRole")
    assert ("serviceentries" in resources) == is_granted


def test_one_namespace_needs_no_cluster_role():
    assert granted(EUREKA | {"namespace": ["shop"], "owner": "east"}, "ClusterRole") == set()


@pytest.mark.parametrize(
    ("options", "names"),
    [
        (EUREKA, ["kube-system"]),
        (EUREKA | {"owner": "east"}, []),
        (EUREKA | {"owner": "east", "exclude-namespace": ["dev", "2024"]}, ["dev", "2024"]),
        ({"from-eureka": "http://eureka:8761"}, ["kube-system", "istio-system"]),
        ({"from-eureka": "http://eureka:8761", "owner": "east"}, ["istio-system"]),
        ({"from-eureka": "http://eureka:8761", "owner": "east", "namespace": ["shop"]}, []),
    ],
)
def test_only_the_namespaces_that_are_named_may_be_read(options, names):
    roles = of_kind(render({"options": options}), "ClusterRole")
    rules = [rule for role in roles for rule in role["rules"] if "namespaces" in rule["resources"]]
    assert [rule["resourceNames"] for rule in rules] == ([names] if names else [])


def test_each_shard_has_its_own_deployment_budget_and_lease():
    documents = render({"options": EUREKA, "shards": 3}, release="prod")
    for kind in ("Deployment", "PodDisruptionBudget"):
        names = [document["metadata"]["name"] for document in of_kind(documents, kind)]
        assert sorted(names) == ["prod-svcmirror", "prod-svcmirror-1", "prod-svcmirror-2"]
    (role,) = of_kind(documents, "Role")
    assert role["rules"][1]["resourceNames"] == [f"svcmirror-prod-{n}" for n in range(3)]


@pytest.mark.parametrize(
    ("values", "named"),
    [
        ({}, "name a flow"),
        ({"options": EUREKA, "injectReadinessGate": True}, "options.readiness-gates"),
        (
            {"options": EUREKA | {"readiness-gates": True}, "injectReadinessGate": True},
            "MutatingAdmissionPolicy",
        ),
        ({"options": EUREKA | {"opt_in": True}}, "opt_in"),
        ({"options": EUREKA | {"namespace": ["shop"]}}, "options.owner"),
        ({"options": {"to-eureka": "http://admin:hunter2@eureka"}}, "secret.files"),
        ({"options": {"consul-agent": "http://$(HOST_IP):8500"}}, "same agent"),
        ({"options": EUREKA, "secret": {"files": {"eureka-ca-file": "ca"}}}, "secret.name"),
    ],
)
def test_bad_values_are_refused_with_the_reason(values, named):
    result = helm("template", "svcmirror", CHART, values=values)
    assert result.returncode != 0
    assert named in result.stderr


@pytest.mark.parametrize(
    ("page", "addresses"),
    [({}, ["127.0.0.1:8081"]), ({"port": 9000}, ["127.0.0.1:9000"]), ({"enabled": False}, [])],
)
def test_the_status_page_is_only_ever_on_loopback(page, addresses):
    (deployment,) = of_kind(render({"options": EUREKA, "statusPage": page}), "Deployment")
    variables = deployment["spec"]["template"]["spec"]["containers"][0]["env"]
    assert [v["value"] for v in variables if v["name"] == "SVCMIRROR_ADMIN_LISTEN"] == addresses
