"""An imported Service's cluster IPs are of the families that its instances have."""

import pytest

from tests.harness.servers.kubernetes import ControlPlane
from tests.harness.support.cluster import Cluster
from tests.harness.support.waiting import eventually, eventually_equal
from tests.imports.conftest import Imports
from tests.imports.registries import InServiceComb

V4, V6 = "10.0.0.1", "[fd00::1]"


def families(imports, name):
    cluster_ips = (imports.main(name) or {}).get("spec", {}).get("clusterIPs", ())
    return ["IPv6" if ":" in ip else "IPv4" for ip in cluster_ips]


def services_on(cluster, svcmirror, owner):
    def mirror(*args, on, env):
        return svcmirror.start("--kubeconfig", on.kubeconfig, "--owner", owner, *args, env=env)

    imports = Imports(cluster, mirror, svcmirror, owner)
    imports.form = "service"
    return imports


@pytest.fixture
def ipv6_first(real_server):
    with ControlPlane(controllers=(), service_cidr="fd00:96::/112,10.96.0.0/16") as plane:
        yield Cluster(plane)


def test_on_a_cluster_whose_first_family_is_ipv6(ipv6_first, servicecomb, svcmirror, owner):
    imports, registry = services_on(ipv6_first, svcmirror, owner), InServiceComb(servicecomb)
    wanted = {"four": ["IPv4"], "six": ["IPv6"], "both": ["IPv6", "IPv4"], "old": ["IPv4"]}
    for name, address in [("four", V4), ("six", V6), ("both", V4), ("both", V6), ("old", V4)]:
        registry.add(name, address)
    daemon = imports.start(*registry.option())
    eventually_equal(lambda: {name: families(imports, name) for name in wanted}, wanted)
    eventually(lambda: all(map(imports.addresses, wanted)))
    daemon.stop()

    # As the release wrote it: with no family, so that the cluster gave it its first.
    old = imports.main("old")
    ipv6_first.delete("Service", "old")
    metadata = {key: old["metadata"][key] for key in ("name", "namespace", "labels", "annotations")}
    manifest = {"apiVersion": "v1", "kind": "Service", "metadata": metadata}
    spec = {"type": "ClusterIP", "ports": old["spec"]["ports"]}
    ipv6_first.api.apply(manifest | {"spec": spec}, manager="svcmirror")
    assert families(imports, "old") == ["IPv6"]
    before = imports.versions()
    daemon = imports.start(*registry.option())
    eventually_equal(lambda: families(imports, "old"), ["IPv4"])
    assert {name for name, _ in imports.versions().items() ^ before.items()} == {"old"}

    # A cluster IP that callers use never changes.

    four, both = (imports.main(name)["spec"]["clusterIPs"] for name in ("four", "both"))
    registry.add("four", V6)
    registry.make_unhealthy("both", V6)
    eventually_equal(lambda: families(imports, "four"), ["IPv4", "IPv6"])
    assert "IPv6" in daemon.wait_for(reason="ClusterIPUnserved")["cause"]
    registry.make_unhealthy("four", V6)
    eventually_equal(lambda: imports.main("four")["spec"]["clusterIPs"], four)
    assert imports.main("both")["spec"]["clusterIPs"] == both

    registry.make_unhealthy("four", V4)
    eventually_equal(lambda: imports.addresses("four"), set())
    assert imports.main("four")["spec"]["clusterIPs"] == four
    assert daemon.events(reason="ObjectRefused") == []


def test_on_a_cluster_without_ipv6(real_server, servicecomb, svcmirror, owner):
    with ControlPlane(controllers=(), service_cidr="10.96.0.0/16") as plane:
        imports, registry = (
            services_on(Cluster(plane), svcmirror, owner),
            InServiceComb(servicecomb),
        )
        for name, address in [("six", V6), ("both", V4), ("both", V6)]:
            registry.add(name, address)
        daemon = imports.start(*registry.option())
        assert "not configured on this cluster" in daemon.wait_for(reason="ObjectRefused")["cause"]
        assert (imports.main("six"), imports.addresses("six")) == (None, set())

        both = eventually(lambda: imports.main("both"))
        registry.make_unhealthy("both", V4)
        daemon.wait_for(reason="ClusterIPUnserved")
        eventually_equal(lambda: imports.addresses("both"), {"fd00::1"})
        assert imports.main("both")["spec"]["clusterIPs"] == both["spec"]["clusterIPs"]


def test_a_service_is_not_deleted_for_a_family_that_the_cluster_lacks(
    real_server, servicecomb, svcmirror, owner
):
    with ControlPlane(controllers=(), service_cidr="10.96.0.0/16") as plane:
        imports = services_on(Cluster(plane), svcmirror, owner)
        registry = InServiceComb(servicecomb)
        registry.add("moved", V4)
        daemon = imports.start(*registry.option())
        eventually_equal(lambda: imports.addresses("moved"), {V4})
        before = imports.main("moved")
        daemon.stop()  # So that no listing has healthy instances of both families, or of none.

        registry.make_unhealthy("moved", V4)
        registry.add("moved", V6)
        daemon = imports.start(*registry.option())
        assert "not configured on this cluster" in daemon.wait_for(reason="ObjectRefused")["cause"]
        assert imports.main("moved") == before
        eventually(lambda: V4 not in imports.addresses("moved"))

        registry.add("moved", "10.0.0.2")
        eventually(lambda: "10.0.0.2" in imports.addresses("moved"))
        assert imports.main("moved")["spec"]["clusterIPs"] == before["spec"]["clusterIPs"]
