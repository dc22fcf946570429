"""`plan` reports a gate that nobody would open."""

import json

import pytest

from tests.harness.fakes.kubernetes import FakeControlPlane
from tests.harness.support.cluster import GATE, Cluster


@pytest.mark.parametrize(
    ("gate", "options", "reasons"),
    [
        (GATE, [], ["ReadinessGateUnattended"]),
        ("svcmirror/registred", ["--readiness-gates"], ["ReadinessGateUnknown"]),
        (GATE, ["--readiness-gates"], []),
    ],
)
def test_a_gate_that_would_stay_closed_is_a_warning(svcmirror, eureka_fake, gate, options, reasons):
    with FakeControlPlane() as plane:
        cluster = Cluster(plane)
        cluster.service("web")
        cluster.pod(app="web")
        cluster.gated_pod(app="web", gates=[gate])
        where = "--kubeconfig", cluster.kubeconfig, "--to-eureka", eureka_fake.url
        result = svcmirror.run("plan", "--strict", "-o", "json", *where, *options)
    [planned] = json.loads(result.stdout)["flows"]
    assert [problem["reason"] for problem in planned["problems"]] == reasons
    assert result.returncode == len(reasons)
