"""The process: signals, probes, metrics, and finding out which cluster it is in."""

import contextlib
import io
import os
import signal
import subprocess

import pytest

from actors.app.flows.namespaces import missing_namespaces
from actors.app.settings import ClusterSettings, Settings
from adapters.core.model import OWNER_KEY
from adapters.core.write_fence import WriteFence
from adapters.kube.client import KubeClient
from tests.harness.servers.tools import ROOT, tool
from tests.harness.support.accounts import rule
from tests.harness.support.daemon import FROM_CHECKOUT, Svcmirror
from tests.harness.support.ports import free_port
from tests.harness.support.waiting import eventually, eventually_equal

READER = [
    rule("list watch", "services pods"),
    rule("list watch", "endpointslices", "discovery.k8s.io"),
]


@pytest.fixture
def web(cluster):
    cluster.service("web", ports={"http": 8080})
    return cluster.pods("web", 2)


@pytest.mark.server
@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_without_a_cluster_it_is_live_but_not_ready_and_stops_cleanly(svcmirror, number):
    nowhere = f"http://127.0.0.1:{free_port()}"
    daemon = svcmirror.start("--to-eureka", nowhere, "--kube-server", nowhere)
    assert nowhere in daemon.wait_for("cluster unreachable")["error"]
    assert (daemon.probe("/healthz"), daemon.probe("/readyz")) == (200, 503)
    daemon.signal(number)
    assert daemon.wait() == 0
    assert "Traceback" not in daemon.output


def test_metrics_follow_the_records_and_name_no_instance(cluster, web, mirror, eureka_fake):
    daemon = mirror("--to-eureka", eureka_fake.url)
    eventually_equal(lambda: daemon.metric("svcmirror_records_registered", flow="eureka"), 2)
    daemon.wait_ready()
    cluster.set_ready(web[0], ready=False)
    eventually_equal(lambda: daemon.metric("svcmirror_records_wanted"), 1)
    eventually(lambda: daemon.metric("svcmirror_calls_total", verb="deregister", outcome="ok"))
    eventually(lambda: daemon.metric("svcmirror_change_delay_seconds_count"))
    eventually(lambda: daemon.metric("svcmirror_heartbeat_lateness_seconds_count"))
    assert daemon.metric("svcmirror_leader") == 1
    assert daemon.metric("svcmirror_source_contact_age_seconds") > 0
    assert web[1].ip not in daemon.get("/metrics").text
    assert daemon.events("heartbeat") == []


def test_a_registry_that_is_down_fails_neither_probe(web, mirror, eureka_fake):
    eureka_fake.fail(503)
    daemon = mirror("--to-eureka", eureka_fake.url)
    assert "503" in daemon.wait_for("listing failed")["error"]
    eventually_equal(lambda: daemon.metric("svcmirror_target_up"), 0)
    daemon.wait_ready()
    assert daemon.probe("/healthz") == 200
    eureka_fake.heal()
    eventually_equal(eureka_fake.addresses, sorted(pod.ip for pod in web))


def test_a_stop_ends_even_while_the_registry_hangs(web, mirror, eureka_fake):
    daemon = mirror("--to-eureka", eureka_fake.url, "--on-exit=keep", "--eureka-timeout=1h")
    eventually(lambda: len(eureka_fake.addresses()) == 2)
    eureka_fake.freeze()
    daemon.signal(signal.SIGINT)
    assert daemon.wait() == 0
    assert daemon.events("actor stopped")[-1]["role"] == "root"


def test_a_kubeconfigs_embedded_files_are_not_left_on_disk(cluster, mirror, tmp_path):
    flatten = [tool("kubectl"), "config", "view", "--flatten", "--kubeconfig", cluster.kubeconfig]
    (kubeconfig := tmp_path / "kubeconfig").write_bytes(subprocess.check_output(flatten))
    (temporary := tmp_path / "temporary").mkdir()
    nowhere = f"http://127.0.0.1:{free_port()}"
    daemon = mirror("--to-eureka", nowhere, kubeconfig=kubeconfig, env={"TMPDIR": str(temporary)})
    daemon.wait_ready()
    assert list(temporary.iterdir()) == []
    assert (daemon.stop(), list(temporary.iterdir())) == (0, [])


def test_the_owner_is_the_clusters_identity(cluster, web, svcmirror, eureka_fake):
    scope = ["--kubeconfig", cluster.kubeconfig, "--namespace", cluster.namespace]
    svcmirror.start("--to-eureka", eureka_fake.url, *scope)
    instance = eventually(eureka_fake.instances)[0]
    system = cluster.api.request("GET", "/api/v1/namespaces/kube-system")
    assert instance["metadata"][OWNER_KEY] == system["metadata"]["uid"]


def test_where_the_identity_cannot_be_read_an_owner_is_required(cluster, svcmirror):
    account = cluster.account("narrow", READER)
    result = svcmirror.run("--to-eureka", "http://127.0.0.1:1", "--kubeconfig", account.kubeconfig)
    assert (result.returncode, result.stderr.count("\n")) == (2, 1)
    assert "--owner" in result.stderr


def test_namespaces_that_do_not_exist_are_named_and_all_else_goes_on(
    cluster, web, mirror, eureka_fake
):
    typos = "--namespace", "prdo", "--exclude-namespace", "dve", "--import-namespace", "imprts"
    imports = "--from-eureka", eureka_fake.url, "--import-as", "service"
    daemon = mirror("--to-eureka", eureka_fake.url, *imports, *typos)
    assert "--import-namespace" in daemon.wait_for(namespace="imprts")["error"]
    named = [event["namespace"] for event in daemon.events("namespace not found")]
    assert named == ["prdo", "dve", "imprts"]
    eventually_equal(eureka_fake.addresses, sorted(pod.ip for pod in web))


def test_plan_names_a_missing_namespace(cluster, svcmirror, eureka_fake):
    options = "--kubeconfig", cluster.kubeconfig, "--to-eureka", eureka_fake.url
    done = svcmirror.run("plan", "--strict", *options, "--namespace", "prdo")
    assert (done.returncode, "prdo" in done.stderr) == (1, True)


def test_without_the_right_to_read_a_namespace_it_is_not_called_missing(cluster):
    settings = Settings([ClusterSettings(namespace=("prdo", cluster.namespace))])

    def missing(kubeconfig):
        kube = KubeClient(WriteFence(read_only=True), kubeconfig=str(kubeconfig))
        return [each.name for each in missing_namespaces(settings, kube)]

    assert missing(cluster.kubeconfig) == ["prdo"]
    assert missing(cluster.account("narrow", READER).kubeconfig) == []


def test_a_stop_on_a_terminal_says_how_to_remove_the_records(cluster, web, svcmirror, eureka_fake):
    screen, terminal = os.openpty()
    to_terminal = ["/bin/sh", "-c", f'exec "$@" 2>{os.ttyname(terminal)}', "sh", *FROM_CHECKOUT]
    runner = Svcmirror(svcmirror.home, to_terminal)
    url = eureka_fake.url.replace("://", "://admin:hunter2@")
    scope = "--kubeconfig", cluster.kubeconfig, "--namespace", cluster.namespace
    with contextlib.closing(runner), io.FileIO(screen) as shown, io.FileIO(terminal, "w") as end:
        daemon = runner.start("--to-eureka", url, *scope, env={"PYTHONPATH": str(ROOT)})
        eventually(lambda: len(eureka_fake.addresses()) == 2)
        assert daemon.stop() == 0
        end.write(b"\n")  # So that the read returns even if nothing was said.
        said = shown.read(4096).decode()
    assert "svcmirror purge" in said
    assert "hunter2" not in said
    assert len(eureka_fake.addresses()) == 2
