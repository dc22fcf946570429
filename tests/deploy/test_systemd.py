"""The systemd unit, as systemd reads it."""

import re
import subprocess
import sys

import pytest

from tests.harness.servers.tools import ROOT, tool
from tests.harness.support.waiting import eventually

pytestmark = pytest.mark.server

UNIT = (ROOT / "deploy/svcmirror.service").read_text()


def test_systemd_has_nothing_to_say_about_the_unit(tmp_path):
    """It only warns of a key that it does not know, and wants the program to exist."""
    unit = tmp_path / "svcmirror.service"
    unit.write_text(UNIT.replace("/opt/svcmirror/bin/svcmirror", sys.executable))
    command = [tool("systemd-analyze"), "verify", "--recursive-errors=no", unit]
    result = subprocess.run(command, capture_output=True, text=True)
    assert (result.returncode, result.stdout + result.stderr) == (0, "")


def test_the_clusters_identity_is_kept_in_the_one_writable_directory(
    cluster, svcmirror, eureka_fake, tmp_path
):
    settings = dict(re.findall(r"^(\w+)=(.*)$", UNIT.replace("%S", str(tmp_path)), re.MULTILINE))
    env = dict(pair.split("=") for pair in settings["Environment"].split())
    state = tmp_path / settings["StateDirectory"]
    state.mkdir()
    options = ["--kubeconfig", cluster.kubeconfig, "-n", cluster.namespace]
    svcmirror.start(*options, "--to-eureka", eureka_fake.url, env=env)
    eventually(lambda: any(path.is_file() for path in state.iterdir()))
