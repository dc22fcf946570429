"""Reaching a revision whose Pods cannot be dialled. The tests play kube-proxy and the gateway."""

import itertools

import pytest
import trustme

from adapters.core.model import OwnerMark
from adapters.core.scope import Shard
from tests.harness.servers.envoy import Envoy
from tests.harness.support.accounts import rule
from tests.harness.support.ports import LOOPBACK, free_port
from tests.harness.support.waiting import eventually, eventually_equal

CLOSED = "127.0.0.250"  # Nothing listens here, so it fails as a Pod under strict mTLS does.
TEMPORARY = "svcmirror/temporary=true"


@pytest.fixture
def route():
    return "auto"


def temporary(cluster, kind):
    return [each["metadata"]["name"] for each in cluster.list(kind, TEMPORARY)]


def test_temporary_service_is_owned_and_replaces_nothing(cluster, workload, transcode, grpc_server):
    cart = workload("cart")
    cart.run_pod(CLOSED)
    (replica_set,) = cluster.list("ReplicaSet")
    users = cluster.service(replica_set["metadata"]["name"], selector=None)
    transcode()

    (service,) = eventually(lambda: cluster.list("Service", TEMPORARY))
    assert service["spec"]["selector"] == replica_set["spec"]["template"]["metadata"]["labels"]
    assert [(port["name"], port["port"]) for port in service["spec"]["ports"]] == [
        ("grpc", cart.port)
    ]
    assert service["metadata"]["ownerReferences"][0]["uid"] == replica_set["metadata"]["uid"]

    grpc_server(host=service["spec"]["clusterIP"], port=cart.port)
    eventually(lambda: "Hello" in cart.paths())
    eventually(lambda: not temporary(cluster, "Service"))
    assert cluster.get("Service", users["metadata"]["name"]) == users


def test_gateway_is_dialled_with_the_host_that_the_ingress_names(cluster, workload, transcode):
    cart, gateway_port = workload("cart"), free_port()
    cart.run_pod(CLOSED)
    transcode("--use-ingress", "--address", f"{LOOPBACK}:{gateway_port}")

    (ingress,) = eventually(lambda: cluster.list("Ingress"))
    (route,) = ingress["spec"]["rules"]
    (service,) = temporary(cluster, "Service")
    assert ingress["metadata"]["annotations"]["kubernetes.io/ingress.class"] == "istio"
    for path in route["http"]["paths"]:
        assert path["path"].startswith("/grpc.reflection.")
        assert path["backend"]["service"] == {"name": service, "port": {"number": cart.port}}

    with Envoy.gateway(gateway_port, route["host"], cart.serve()):
        eventually(lambda: "Hello" in cart.paths())
    eventually(lambda: not cluster.list("Ingress") and not cluster.list("Service"))


def test_temporary_objects_outlive_neither_a_crash_nor_a_stop(cluster, workload, transcode):
    cart = workload("cart")
    cart.start()
    options = ("--grpc-route", "indirect", "--use-ingress", "--address", f"{CLOSED}:{free_port()}")
    daemon = transcode(*options)
    (left,) = eventually(lambda: temporary(cluster, "Ingress"))
    daemon.kill()
    assert temporary(cluster, "Service") == [left]

    daemon = transcode(*options)
    (fresh,) = eventually(lambda: set(temporary(cluster, "Ingress")) - {left})
    for kind in ("Service", "Ingress"):
        eventually_equal(lambda kind=kind: temporary(cluster, kind), [fresh])

    assert daemon.stop() == 0
    assert temporary(cluster, "Service") == temporary(cluster, "Ingress") == []


def test_both_failed_routes_are_reported(cluster, workload, transcode):
    cart = workload("cart")
    cart.run_pod(CLOSED)
    account = cluster.account(
        rules=[
            rule("list watch", "deployments replicasets", "apps"),
            rule("list watch", "envoyfilters", "networking.istio.io"),
            rule("list", "pods"),
            rule("create patch", "events"),
        ]
    )
    transcode("--grpc-plaintext", kubeconfig=account.kubeconfig)
    message = cart.warning("ReflectionUnreachable", 'cannot create resource "services"')
    assert f"directly (in plaintext, {CLOSED}:{cart.port}" in message


def test_tls_is_checked_against_the_deployments_name_on_either_route(
    cluster, workload, transcode, grpc_server, tmp_path
):
    authority = trustme.CA()
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    near, far = workload("near"), workload("far")
    near.start(tls=authority.issue_cert(f"near.{cluster.namespace}.svc"))
    far.run_pod(CLOSED)
    transcode("--grpc-ca-file", tmp_path / "ca.pem")

    (service,) = eventually(lambda: cluster.list("Service", TEMPORARY))
    assert service["spec"]["ports"][0]["name"] == "tls"
    certificate = authority.issue_cert(f"far.{cluster.namespace}.svc")
    grpc_server(host=service["spec"]["clusterIP"], port=far.port, tls=certificate)
    eventually(lambda: "Hello" in near.paths() and "Hello" in far.paths())


def test_sweep_spares_what_other_installations_and_shards_are_using(cluster, owner, transcode):
    def leave(name, shard, installation="default"):
        sources = (f"app-{number}" for number in itertools.count())
        source = next(s for s in sources if Shard(shard, 2).owns(cluster.namespace, s))
        labels = OwnerMark(owner, installation, "transcoding").labels() | {
            "svcmirror/temporary": "true"
        }
        annotations = {"svcmirror/source": f"Deployment/{cluster.namespace}/{source}"}
        cluster.service(name, labels=labels, annotations=annotations)

    leave("installation", 0, installation="other")
    leave("shard", 1)
    leave("swept-last", 0)  # A listing is in the order of names.
    transcode("--shards", "2", "--shard", "0")
    eventually_equal(lambda: temporary(cluster, "Service"), ["installation", "shard"])
