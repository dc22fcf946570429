"""Asking by the name at hand in an incident. The fakes suffice: only words are at stake."""

import pytest

from tests.harness.fakes.kubernetes import FakeControlPlane
from tests.harness.support.cluster import Cluster


@pytest.fixture
def cluster():
    with FakeControlPlane() as plane:
        yield Cluster(plane, "shop")


@pytest.fixture
def ask(cluster, svcmirror, eureka_fake):
    """With an export and an import, as in a migration."""
    options = ["--kubeconfig", cluster.kubeconfig, "--to-eureka", eureka_fake.url]
    options += ["--from-eureka", eureka_fake.url, "--import-as", "service"]
    return lambda *words: svcmirror.run(*words, *options, "--import-namespace", "legacy")


def flows(result):
    return [line.partition(":")[0] for line in result.stdout.splitlines() if line[0] != " "]


def test_explain_leaves_out_a_flow_that_knows_nothing_of_what_another_has(
    cluster, ask, eureka_fake
):
    cluster.service("ledger")
    eureka_fake.register("billing", "vm")
    assert flows(ask("explain", "shop/ledger")) == ["eureka"]
    assert flows(ask("explain", "legacy/billing")) == ["import"]
    assert ask("explain", "shop/absent").stdout.count("no such object") == 2


def test_explain_takes_a_name_in_any_case(cluster, ask):
    cluster.service("ledger")
    assert "it has no endpoints" in ask("explain", "Shop / Ledger").stdout
