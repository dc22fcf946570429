"""scripts/demo tells its story, on real servers or without them, and leaves nothing behind."""

import contextlib
import functools
import os
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.harness.servers.base import direct_session
from tests.harness.servers.eureka import built_apps
from tests.harness.servers.kubernetes import PROGRAMS
from tests.harness.servers.tools import ROOT, tool
from tests.harness.support.ports import LEDGER
from tests.harness.support.process import Process
from tests.harness.support.waiting import eventually

pytestmark = pytest.mark.server

WHOLE_DEMO = 500


@pytest.fixture
def scratch(tmp_path):
    """The demo's folder for temporary files."""
    (folder := tmp_path / "scratch").mkdir()
    (folder / LEDGER.name).symlink_to(LEDGER)  # So that it takes no port of another test's.
    return folder


@pytest.fixture
def demo(tmp_path, scratch):
    started = []

    def start(*args, env):
        env = {**env, "SVCMIRROR_PYTHON": sys.executable, "TMPDIR": str(scratch)}
        command = [ROOT / "scripts/demo", *args]
        started.append(Process(command, tmp_path / "output", env=env, cwd=tmp_path))
        return started[-1]

    yield start
    for process in started:
        process.stop()


def assert_story_was_told(output, eureka):
    assert re.search(rf"cart-v1-b \S+ is terminating\n +{eureka} +10.1.0.6 10.1.0.7\n", output)
    assert "10.1.0.6" in output.partition("$ svcmirror tree")[2].partition("terminating")[0]
    shares = re.findall(r"traffic: asked (\d+)%, reached ([\d.]+)%", output)
    assert [asked for asked, _ in shares] == ["0", "10", "25", "0", "100", "100"]
    assert [reached for _, reached in shares] == ["0", "10", "25", "0", "30.8", "100"]
    assert output.count(": Registered in eureka, so ledger-v1-") == 4
    imported = re.findall(r"ledger.imported \((.+)\) +(\d) VMs +(.+)", output)
    cluster_ip = imported[0][0]
    assert imported[0] == (cluster_ip, "9", "no Pod")
    assert imported[-1] == (cluster_ip, "0", "10.1.2.1 10.1.2.2 10.1.2.3 10.1.2.4")
    assert "svcmirror exited with status 0" in output


def assert_nothing_is_left(scratch):
    assert list(scratch.glob("svcmirror-*/")) == []
    # Every process that the demo starts has its working folder in `scratch`.
    folders = working_folders()
    assert [folder for folder in folders if folder.startswith(str(scratch))] == []


def working_folders():
    folders = []
    for process in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):  # It has ended, or is another user's.
            folders.append(str((process / "cwd").readlink()))
    return folders


def follow_tutorial(source):
    """Runs each command of the page, and waits for the lines that the page shows after it."""

    def check(command, expected):
        script = ["bash", "-c", f"{source}; {command}"]
        result = subprocess.run(script, capture_output=True, text=True)
        assert result.returncode == 0, result.stderr
        assert set(expected.splitlines()) <= set(result.stdout.splitlines()), result.stdout
        return True

    steps = re.findall(r"^\$ (.+)\n([^$`]*)", (ROOT / "docs/tutorial.md").read_text(), re.M)
    assert len(steps) > 10
    for step in steps:
        eventually(functools.partial(check, *step))


def test_on_real_servers_it_stays_up_until_interrupted(demo, scratch):
    built_apps()
    for program in (*PROGRAMS, "consul"):
        tool(program)

    running = demo("--keep", env=os.environ)
    eventually(lambda: "Ctrl-C" in running.log.read_text() or not running.running, WHOLE_DEMO)
    output = running.log.read_text()
    assert running.running, output
    assert Path(re.search(r"Kubeconfig: +(.+)", output)[1]).is_file()
    with direct_session() as session:
        assert "CART" in session.get(re.search(r"Eureka dashboard: +(.+)", output)[1]).text
        assert "<b>cart</b>" in session.get(re.search(r"Status page: +(.+)", output)[1]).text

    follow_tutorial(re.search(r"\$ (source .+)", output)[1])

    running.signal(signal.SIGTERM)
    assert running.wait() == 0
    output = running.log.read_text()
    assert "fake" not in output
    assert re.search(r"Consul \(DNS\) +10.1.0.6 10.1.0.7\n", output)
    assert_story_was_told(output, "Eureka")
    assert_nothing_is_left(scratch)


def test_with_no_server_to_be_had_it_says_so_and_runs_on_fakes(demo, scratch, tmp_path):
    (bare_path := tmp_path / "bin").mkdir()
    for program in ("bash", "dirname"):
        (bare_path / program).symlink_to(shutil.which(program))
    env = {name: value for name, value in os.environ.items() if name != "KUBEBUILDER_ASSETS"}
    env |= {"PATH": str(bare_path), "SVCMIRROR_TEST_CACHE": str(tmp_path / "cache")}

    running = demo(env=env)
    status, output = running.wait(WHOLE_DEMO), running.log.read_text()
    assert status == 0, output
    assert "Kubernetes is not available: etcd is not on PATH" in output
    assert "Kubernetes (fake): " in output
    assert "goes on without Consul" in output
    assert_story_was_told(output, r"Eureka \(fake\)")
    assert_nothing_is_left(scratch)
