"""`plan -f` on manifests, which have no status and none of the server's defaults."""

import json

import pytest
import yaml

from tests.routes.manifests import HOST, HTTPS, gateway, host_rule, ingress, manifest, route, rule

SLICE = {
    "apiVersion": "discovery.k8s.io/v1",
    "kind": "EndpointSlice",
    "metadata": {"name": "web-1", "labels": {"kubernetes.io/service-name": "web"}},
    "addressType": "IPv4",
    "ports": [{"port": 80}],
    "endpoints": [{"addresses": ["10.0.0.1"]}],
}


@pytest.fixture
def plan(svcmirror):
    def run(mode, *objects):
        text = yaml.safe_dump_all(
            [manifest("v1", "Service", "web", ports=[{"port": 80}]), *objects]
        )
        options = ["--address-mode", mode, "--namespace", "shop", "--strict", "--output", "json"]
        return svcmirror.run("plan", "-f", "-", *options, input=text)

    return run


@pytest.mark.parametrize(
    ("mode", "objects", "status", "hosts", "reasons"),
    [
        ("ingress", [SLICE, ingress(host_rule())], 0, [HOST], []),
        ("gateway", [SLICE, gateway(HTTPS), route()], 0, [HOST], []),
        ("gateway", [SLICE, route()], 0, [], ["RoutePending"]),
        (
            "gateway",
            [route(rule({"path": {"value": "/a"}}))],
            1,
            [],
            ["RoutePartial", "NoEndpoints"],
        ),
    ],
)
def test_routes_are_checked_without_a_cluster(plan, mode, objects, status, hosts, reasons):
    result = plan(mode, *objects)
    assert result.returncode == status, result.stderr
    [flow] = json.loads(result.stdout)["flows"]
    assert [each["address"] for each in flow["add"]] == hosts
    assert [each["reason"] for each in flow["problems"]] == reasons


def test_what_a_cluster_would_refuse_is_named(plan):
    result = plan("gateway", route(hosts=[f"https://{HOST}"]))
    assert result.returncode == 2
    assert "HTTPRoute front: spec.hostnames[0] must be a host name" in result.stderr
