"""What other tests take for granted about the real control plane and the real Consul."""

import pytest

from tests.harness.servers.base import direct_session
from tests.harness.support.accounts import rule
from tests.harness.support.cluster import Cluster
from tests.harness.support.kube_api import ApiError, KubeApi
from tests.harness.support.waiting import eventually_equal


def test_a_dual_stack_pod_is_in_a_slice_of_each_family(cluster):
    cluster.service("web", ipFamilyPolicy="RequireDualStack")
    cluster.pod(app="web", ip=["10.1.0.1", "fd00:1::1"])
    eventually_equal(lambda: cluster.ready_addresses("web"), {"10.1.0.1", "fd00:1::1"})


@pytest.mark.parametrize("cluster_wide", [False, True])
def test_an_account_may_do_only_what_it_was_granted(cluster, control_plane, cluster_wide):
    account = cluster.account(rules=[rule("list", "services")], cluster_wide=cluster_wide)
    api = KubeApi(control_plane.url, account.token, control_plane.ca_file)
    cluster.service("web")

    assert len(api.list("Service", None if cluster_wide else cluster.namespace)) >= 1
    with pytest.raises(ApiError) as refusal:
        api.list("Pod", cluster.namespace)
    assert refusal.value.status == 403

    cluster.grant(account, [rule("list", "pods")])
    assert api.list("Pod", cluster.namespace) == []


def test_a_closed_cluster_leaves_no_node_pod_or_service(control_plane):
    with Cluster(control_plane) as cluster:
        other, node = cluster.another(), cluster.node()
        for namespace in (cluster, other):
            namespace.service("web")
            namespace.terminate(namespace.pod(app="web"))
    assert cluster.get("Node", node) is None
    assert [c.list(kind) for c in (cluster, other) for kind in ("Service", "Pod")] == [[]] * 4


def test_consul_answers_over_http_and_dns(consul, owner):
    service = {"Service": owner, "Address": "10.1.0.1", "Port": 8080}
    consul.put("catalog/register", {"Node": owner, "Address": "127.0.0.1", "Service": service})
    assert consul.addresses(owner) == {("10.1.0.1", 8080)}
    eventually_equal(lambda: consul.srv(owner), {("10.1.0.1", 8080)})
    consul.put("catalog/deregister", {"Node": owner})


def test_consul_with_acls_hides_services_from_a_token_without_rights(consul_acl):
    def visible(rules):
        headers = {"X-Consul-Token": consul_acl.token(rules)}
        with direct_session() as session:
            return session.get(f"{consul_acl.url}/v1/catalog/services", headers=headers).json()

    assert visible('key_prefix "" { policy = "read" }') == {}
    assert "consul" in visible('service_prefix "" { policy = "read" }')
