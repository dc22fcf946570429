"""transflect's command line, plan, explain and purge, and life without the grpc extra."""

import contextlib

import pytest

from adapters.core.model import OwnerMark
from tests.harness.servers.base import direct_session
from tests.harness.support.ports import LOOPBACK, free_port
from tests.harness.support.waiting import TIMEOUT, eventually, eventually_equal
from tests.transcoding.workloads import TRANSFLECT

LEASE = "transflect-leader"


def get(port, path):
    with direct_session() as session:
        return session.get(f"http://{LOOPBACK}:{port}{path}", timeout=TIMEOUT).text


def holder(cluster):
    lease = cluster.get("Lease", LEASE)
    return lease and lease["spec"].get("holderIdentity")


def test_transflects_flags_and_variables_work(cluster, workload, transcode):
    cart = workload("cart", prefix=TRANSFLECT)
    cart.start()
    probes, metrics = free_port(), free_port()
    variables = {
        "LEASE_NAMESPACE": cluster.namespace,
        "LEASE_ID": "transflect-0",
        "HTTP_PATH_PREFIX": "/api",
        "PROBES_PORT": str(probes),
        "SVCMIRROR_LISTEN": "",
    }
    transcode("--plaintext", "--log-format", "json", "--metrics-port", metrics, env=variables)

    eventually_equal(lambda: cart.paths()["Hello"], "/api/shop.Cart/Hello")
    assert cart.spec()["configPatches"][0]["patch"]["operation"] == "INSERT_FIRST"
    eventually_equal(lambda: holder(cluster), "transflect-0")
    for path in ("/_liveness", "/_readiness"):
        eventually_equal(lambda path=path: get(probes, path).strip(), "OK")
    expected = {
        "transflect_envoyfilters 1.0",
        "transflect_leader 1.0",
        'transflect_operations_total{status="error",type="delete"} 0.0',
        "transflect_preprocess_error_total 0.0",
    }
    eventually(lambda: expected <= set(get(metrics, "/metrics").splitlines()))


def test_replica_that_lost_the_lease_goes_back_to_work_when_it_is_free(
    cluster, workload, transcode
):
    cart = workload("cart")
    cart.start()
    lease = ["--leader-elect", "--lease-name", LEASE, "--lease-namespace", cluster.namespace]
    daemon = transcode(*lease)
    eventually(cart.filter)

    rival = {"holderIdentity": "transflect-1", "leaseDurationSeconds": 3600}
    cluster.patch("Lease", LEASE, {"spec": rival})
    eventually_equal(lambda: daemon.metric("transflect_leader"), 0)
    cart.annotate({"http-path-prefix": "/api"})
    cluster.patch("Lease", LEASE, {"spec": {"holderIdentity": ""}})
    eventually_equal(lambda: cart.paths()["Hello"], "/api/shop.Cart/Hello")


def test_port_that_is_taken_ends_the_process_with_a_failure(transcode, grpc_server):
    assert transcode("--listen", grpc_server().address).wait() != 0


def test_plan_and_explain_reflect_and_write_nothing(cluster, workload, command):
    cart, far = workload("cart"), workload("far")
    cart.start()
    far.run_pod("127.0.0.250")
    workload("plain", {"port": "0"})
    for each in (cart, far):
        each.wait_until_ready_pods(1)
    services = cluster.api.kind("Service").path(cluster.namespace)
    start = cluster.api.request("GET", services)["metadata"]["resourceVersion"]

    assert "cart-transflect" in command("plan").stdout
    assert "this command only reads" in command("explain", f"{cluster.namespace}/far").stdout
    assert "svcmirror/port" in command("explain", f"{cluster.namespace}/plain").stdout

    cluster.service("sentinel")
    with contextlib.closing(cluster.api.watch(services, resourceVersion=start)) as changes:
        assert next(changes)["object"]["metadata"]["name"] == "sentinel"
    assert not cluster.list("EnvoyFilter")


def test_purge_removes_the_filters(workload, transcode, command):
    cart = workload("cart")
    cart.start()
    daemon = transcode()
    eventually(cart.filter)
    assert daemon.stop() == 0
    assert cart.filter()
    assert command("purge", "--yes").returncode == 0
    assert cart.filter() is None


def test_purge_lists_temporary_objects_and_asks_before_it_removes_them(cluster, owner, command):
    labels = OwnerMark(owner, "default", "transcoding").labels() | {"svcmirror/temporary": "true"}
    cluster.service("left", labels=labels)
    declined = command("purge", input="n\n")
    assert cluster.get("Service", "left")
    assert (declined.returncode, "/services/left\n" in declined.stdout) == (1, True)
    assert command("purge", input="y\n").returncode == 0
    assert cluster.get("Service", "left") is None


@pytest.mark.parametrize(
    ("args", "saying"),
    [
        ("--use-ingress", "--use-ingress needs --address"),
        ("--grpc-server-name {pod}", "may hold only the fields"),
    ],
)
def test_bad_setting_is_named(command, args, saying):
    result = command("plan", *args.split())
    assert result.returncode == 2
    assert saying in result.stderr


def test_without_the_extra_only_transcoding_fails_and_says_what_to_install(cluster, svcmirror):
    # The command runs in this folder, so these hide the real packages.
    for package in ("grpc", "grpc_reflection"):
        (svcmirror.home / f"{package}.py").write_text("raise ImportError('not installed')")
    assert svcmirror.run("--help").returncode == 0
    for args in (
        ["--transcode-grpc", "--kubeconfig", cluster.kubeconfig],
        ["grpc-filter", f"{LOOPBACK}:1"],
    ):
        result = svcmirror.run(*args)
        assert result.returncode == 2
        assert "pip install '.[grpc]'" in result.stderr


def test_explain_says_what_differs_under_other_options(cluster, workload, transcode, command):
    cart = workload("cart")
    cart.start()
    transcode("--http-path-prefix", "/api")
    eventually(cart.filter)
    explain = ["explain", f"{cluster.namespace}/cart"]

    assert ": registered\n" in command(*explain, "--http-path-prefix", "/api").stdout
    differs = 'http-path-prefix: "/api" is stored, but these options give ""'
    assert differs in command(*explain).stdout
    other = command(*explain, "--installation", "other").stdout
    assert "registered by installation default" in other
