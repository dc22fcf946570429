"""Runs the image that scripts/check-image has built. Not collected with the other tests."""

import json
import os
import signal
import subprocess
from pathlib import Path

import pytest

from tests.commands.test_daemon import READER
from tests.harness.support.daemon import Daemon
from tests.harness.support.waiting import eventually_equal

IMAGE = "localhost/svcmirror"


def buildah(*arguments):
    return subprocess.check_output(["buildah", *arguments], text=True).strip()


@pytest.fixture(scope="module")
def container():
    name = buildah("from", IMAGE)
    yield name
    buildah("rm", name)


def descendants(pid):
    tasks = Path(f"/proc/{pid}/task").glob("*/children")
    children = [int(child) for task in tasks for child in task.read_text().split()]
    return [each for child in children for each in (child, *descendants(child))]


def test_it_has_the_grpc_extra_and_nothing_to_write_to(container):
    buildah("run", container, "python", "-c", "import grpc, grpc_reflection")
    writable = ["find", "/opt", "/etc", "/usr", "-writable", "!", "-type", "l", "-readable"]
    found = subprocess.run(["buildah", "run", container, *writable], capture_output=True, text=True)
    assert found.stdout == ""


def test_it_mirrors_as_a_plain_user_writes_no_file_and_stops_on_sigterm(
    container, cluster, eureka, owner, tmp_path
):
    cluster.service("web")
    pod = cluster.pod("web-1", app="web")
    account = tmp_path / "serviceaccount"
    account.mkdir()
    (account / "token").write_text(cluster.account("mirror", READER).token)
    (account / "ca.crt").write_bytes(Path(cluster.control_plane.ca_file).read_bytes())
    buildah("copy", container, account, "/run/secrets/kubernetes.io/serviceaccount")
    server = [
        "KUBERNETES_SERVICE_HOST=127.0.0.1",
        f"KUBERNETES_SERVICE_PORT={cluster.control_plane.port}",
    ]
    buildah("config", *(f"--env={variable}" for variable in server), container)
    root = Path(buildah("mount", container))
    config = json.loads(buildah("inspect", IMAGE))["OCIv1"]["config"]
    options = ["--listen=127.0.0.1:0", "--to-eureka", eureka.url]
    options += ["--owner", owner, "--namespace", cluster.namespace]

    daemon = Daemon(
        ["buildah", "run", container, *config["Entrypoint"], *options], tmp_path / "log"
    )
    daemon.wait_ready()
    eventually_equal(lambda: eureka.addresses(owner=owner), [pod.ip])
    process = descendants(daemon.pid)[-1]
    assert Path(f"/proc/{process}").stat().st_uid == 65532
    assert subprocess.check_output(["find", root, "-user", "65532"]) == b""
    os.kill(process, signal.SIGTERM)
    assert daemon.wait() == 0
    assert daemon.wait_for("stopped")["status"] == 0
    assert eureka.addresses(owner=owner) == [pod.ip]
