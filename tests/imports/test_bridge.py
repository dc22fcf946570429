"""Taking the place of ServiceComb's Istio bridge, with its command line."""

from tests.harness.fakes.servicecomb import FakeServiceComb
from tests.harness.support.waiting import eventually, eventually_equal
from tests.imports.istio_rules import calls


def left_by_the_bridge(cluster, name, address, port):
    port_name = f"HTTP-{port}"
    labels = {"name": "old", "instanceId": "old"}
    spec = {
        "hosts": [name],
        "location": "MESH_INTERNAL",
        "resolution": "STATIC",
        "ports": [{"name": port_name, "number": port, "protocol": "HTTP", "targetPort": port}],
        "endpoints": [{"address": address, "ports": {port_name: port}, "labels": labels}],
    }
    metadata = {"name": name, "namespace": cluster.namespace}
    entry = {"apiVersion": "networking.istio.io/v1alpha3", "kind": "ServiceEntry"}
    return cluster.api.create(entry | {"metadata": metadata, "spec": spec})


def test_its_entries_are_taken_over_in_place_and_no_others(istio, cluster, svcmirror, owner):
    mesh = cluster.another("istio-system")
    stale = left_by_the_bridge(mesh, "orders", "10.0.0.9", 9999)
    orphan = left_by_the_bridge(mesh, "gone", "10.0.0.8", 8080)
    by_hand = mesh.apply(
        {
            "apiVersion": "networking.istio.io/v1alpha3",
            "kind": "ServiceEntry",
            "metadata": {"name": "cart"},
            "spec": {"hosts": ["cart"], "resolution": "DNS"},
        }
    )
    with FakeServiceComb("shop") as center:
        center.add("Orders", "rest://10.0.0.1:8080", id="i1", host="vm1", app="a")
        center.add("Orders", "rest://10.0.0.2:8080", status="DOWN", app="a")
        center.add("Orders", "rest://10.0.0.3:8080", app="b")
        center.add("Cart", "rest://10.0.0.4:8080")
        for skipped in ("SERVICECENTER", "servicecenter-watcher"):
            center.add(skipped, "rest://10.0.0.5:30100")
        daemon = svcmirror.start(
            *("--sc-addr", f"127.0.0.1:{center.port}", "--ha", "--kube-config", mesh.kubeconfig),
            env={
                "CSE_PROJECT_ID": "shop",
                "SVCMIRROR_OWNER": owner,
                "SVCMIRROR_IMPORT_INTERVAL": "100ms",
            },
        )

        def imported():
            found = mesh.list("ServiceEntry", f"svcmirror/owner={owner}")
            return sorted(sorted(calls([entry | {"kind": "ServiceEntry"}])) for entry in found)

        eventually_equal(imported, [[(8080, "http", f"10.0.0.{n}", 8080)] for n in (1, 3)])
        orders = mesh.get("ServiceEntry", "orders")
        assert orders["metadata"]["uid"] == stale["metadata"]["uid"]
        assert [port["name"] for port in orders["spec"]["ports"]] == ["HTTP-8080"]
        assert orders["spec"]["endpoints"][0]["labels"]["instanceId"] == "i1"
        assert mesh.get("Lease", "servicecenter2mesh")["spec"]["holderIdentity"]
        daemon.wait_for("object has a problem", reason="ObjectNotOurs")

        center.delete_service("Orders", app="a")
        eventually(lambda: "endpoints" not in mesh.get("ServiceEntry", "orders")["spec"])
        assert sorted(imported()) == [[], [(8080, "http", "10.0.0.3", 8080)]]
        for untouched in (orphan, by_hand):
            now = mesh.get("ServiceEntry", untouched["metadata"]["name"])
            assert now["metadata"]["resourceVersion"] == untouched["metadata"]["resourceVersion"]
        daemon.stop()
