"""A service moves from VMs into the cluster, and no call fails. The steps are in `move.py`."""

import os
import sys
from pathlib import Path

import pytest

from tests.harness.servers.eureka import built_apps
from tests.harness.servers.kubernetes import PROGRAMS
from tests.harness.servers.tools import ROOT, tool
from tests.harness.support.process import Process
from tests.migration.network import in_own_network

WHOLE_MOVE = 550


@pytest.mark.server
def test_the_whole_move_in_a_network_of_its_own(tmp_path):
    built_apps()  # Nothing can be downloaded in there.
    for program in PROGRAMS:
        tool(program)
    command = in_own_network([sys.executable, "-m", "pytest", Path(__file__).with_name("move.py")])
    # In a user namespace we pass for root, but may not write root's temporary files.
    env = os.environ | {"TMPDIR": str(tmp_path), "PYTEST_ADDOPTS": "-rP -p no:cacheprovider"}

    move = Process(command, tmp_path / "output", env=env, cwd=ROOT)
    try:
        status = move.wait(WHOLE_MOVE)
    finally:
        move.kill()
        print(output := move.log.read_text())

    assert status == 0
    assert " 1 passed" in output
