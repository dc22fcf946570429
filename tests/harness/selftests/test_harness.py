"""The promises of the tests' own machinery, whose breach would let other tests pass unseen."""

import os
import select
import subprocess
import sys

import pytest

from tests.harness.servers import tools
from tests.harness.support.daemon import Daemon
from tests.harness.support.ports import free_port
from tests.harness.support.waiting import TIMEOUT

ORPHANING_PARENT = """
import os, pathlib, sys
from tests.harness.support.process import Process
child = Process(["sleep", "600"], pathlib.Path(sys.argv[1]))
os._exit(0)
"""

NEEDY_TEST = """
from tests.harness.servers.tools import tool
def test_needy():
    tool("no-such-program")
"""


def python(*args, **env):
    command, env = [sys.executable, *map(str, args)], os.environ | env
    return subprocess.run(command, cwd=tools.ROOT, env=env, capture_output=True, text=True)


def script(path, text):
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)


def test_a_server_ends_when_its_parent_dies_without_tidying_up(tmp_path):
    os.mkfifo(log := tmp_path / "log")
    with os.fdopen(os.open(log, os.O_RDONLY | os.O_NONBLOCK), "rb") as output:
        assert python("-c", ORPHANING_PARENT, log).returncode == 0
        # A pipe's end is seen only once its last writer has gone.
        assert select.select([output], [], [], TIMEOUT)[0]
        assert output.read() == b""


def test_a_port_is_not_given_to_another_process():
    port = free_port()
    code = (
        f"from tests.harness.support.ports import free_port; free_port(range({port}, {port + 1}))"
    )
    assert "no free port" in python("-c", code).stderr


def test_waiting_for_an_event_ends_with_the_process(tmp_path):
    lines = """echo 'plain text'; echo '{"msg": "hello", "n": 1}'; printf '{"msg": "cut'; exit 3"""
    daemon = Daemon(["/bin/sh", "-c", lines], tmp_path / "log")
    assert daemon.wait_for("hello", n=1) == {"msg": "hello", "n": 1}
    with pytest.raises(AssertionError, match="exited with status 3"):
        daemon.wait_for("hello", n=2)


@pytest.mark.server
@pytest.mark.parametrize(("ci", "outcome"), [("", "1 skipped"), ("true", "1 failed")])
def test_a_missing_program_skips_a_test_but_fails_it_in_ci(tmp_path, ci, outcome):
    (tmp_path / "test_needy.py").write_text(NEEDY_TEST)
    result = python("-m", "pytest", "-ra", "-p", "tests.conftest", tmp_path, CI=ci)
    assert outcome in result.stdout
    assert "no-such-program is not on PATH" in result.stdout


@pytest.fixture
def bare_machine(tmp_path, monkeypatch):
    """Its PATH is one empty folder."""
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("SVCMIRROR_TEST_CACHE", str(tmp_path / "cache"))
    monkeypatch.delenv("KUBEBUILDER_ASSETS", raising=False)
    monkeypatch.setattr(tools._create_environment.retry, "sleep", lambda _: None)
    return tmp_path


def test_a_program_is_found_among_the_kubebuilder_assets(bare_machine, monkeypatch):
    (assets := bare_machine / "assets").mkdir()
    script(assets / "etcd", "")
    monkeypatch.setenv("KUBEBUILDER_ASSETS", str(assets))
    assert tools.tool("etcd") == assets / "etcd"


def test_a_failing_installer_is_tried_again_and_then_quoted(bare_machine):
    script(bare_machine / "mamba", f"echo >> '{bare_machine}/calls'; echo 'disk full' >&2; exit 1")
    with pytest.raises(tools.Unavailable, match="installing etcd failed: disk full"):
        tools.tool("etcd")
    assert (bare_machine / "calls").read_text() == "\n" * 3
