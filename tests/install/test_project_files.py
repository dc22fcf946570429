"""The files that say how the project is built and tested."""

import configparser
import re
import subprocess

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tests.harness.servers.tools import ROOT, tool


def test_every_dependency_is_pinned_to_a_version_that_setup_cfg_allows():
    lines = (ROOT / "constraints.txt").read_text().splitlines()[1:]
    assert [line for line in lines if not re.fullmatch(r"[\w.-]+==[\w.]+", line)] == []
    pins = {canonicalize_name(name): pin for name, pin in (line.split("==") for line in lines)}
    setup = configparser.ConfigParser()
    setup.read(ROOT / "setup.cfg")
    listed = [setup["options"]["install_requires"], *setup["options.extras_require"].values()]
    for requirement in map(Requirement, "".join(listed).split()):
        if requirement.name != "setuptools":
            assert pins[canonicalize_name(requirement.name)] in requirement.specifier


def test_actionlint_accepts_the_workflow(real_server):
    workflow = ROOT / ".github/workflows/ci.yaml"
    result = subprocess.run([tool("actionlint"), workflow], capture_output=True, text=True)
    assert (result.returncode, result.stdout) == (0, "")
