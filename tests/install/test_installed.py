"""The project runs when installed away from its checkout, with only what it declares.

Nothing is downloaded: the dependencies are linked in from the environment of the tests.
"""

import configparser
import contextlib
import os
import shutil
import subprocess
import sys
import sysconfig
import venv
from importlib import metadata
from pathlib import Path

import pytest
from packaging.requirements import Requirement

from actors import VERSION
from tests.harness.fakes.kubernetes import FakeControlPlane
from tests.harness.servers.tools import ROOT, tool
from tests.harness.support.cluster import Cluster
from tests.harness.support.daemon import Svcmirror
from tests.harness.support.waiting import eventually_equal

pytestmark = pytest.mark.server

SETUP = configparser.ConfigParser()
SETUP.read(ROOT / "setup.cfg")


def run(*command, cwd):
    """Without the user's own settings for git and pip."""
    env = {"HOME": str(cwd), "PATH": os.environ["PATH"], "PIP_CONFIG_FILE": os.devnull}
    if libraries := os.environ.get("LD_LIBRARY_PATH"):
        env["LD_LIBRARY_PATH"] = libraries
    result = subprocess.run(command, cwd=cwd, env=env, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def link_with_dependencies(requirements, site, extras=("",)):
    for requirement in map(Requirement, requirements):
        marker = requirement.marker
        if marker and not any(marker.evaluate({"extra": extra}) for extra in extras):
            continue
        found = metadata.distribution(requirement.name)
        for file in found.files:
            if ".." not in file.parts and not (site / file).is_symlink():
                (site / file).parent.mkdir(parents=True, exist_ok=True)
                (site / file).symlink_to(file.locate())
        link_with_dependencies(found.requires or (), site, ("", *requirement.extras))


def site_of(prefix):
    return Path(sysconfig.get_path("purelib", "venv", {"base": prefix}))


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """The working tree, committed to a new repository."""
    folder, git = tmp_path_factory.mktemp("repository"), tool("git")
    run(git, "init", cwd=folder)
    run(git, f"--work-tree={ROOT}", "add", "--all", cwd=folder)
    author = ("-c", "user.name=tests", "-c", "user.email=tests@localhost")
    run(git, *author, "commit", "--message=The working tree", cwd=folder)
    run(git, "checkout", ".", cwd=folder)
    return folder


@pytest.fixture(scope="module", params=["wheel", "git"])
def prefix(request, repository, tmp_path_factory):
    """A virtual environment with svcmirror in it, and none of its extras."""
    work = tmp_path_factory.mktemp(request.param)
    prefix = work / "environment"
    requirements = SETUP["options"]["install_requires"].strip().splitlines()
    if request.param == "wheel":
        # By way of the source distribution, so that one is checked too.
        run(sys.executable, "-m", "build", "--no-isolation", "--outdir", work, repository, cwd=work)
        [source] = work.glob("svcmirror-*.whl")
    else:
        source = f"git+{repository.as_uri()}"
        requirements.append("setuptools")
    venv.create(prefix, symlinks=True)
    link_with_dependencies(requirements, site_of(prefix))
    pip = (sys.executable, "-m", "pip", "--python", prefix / "bin/python")
    run(*pip, "install", "--no-index", "--no-build-isolation", source, cwd=work)
    yield prefix
    shutil.rmtree(work)


@pytest.fixture
def installed(prefix, tmp_path):
    with contextlib.closing(Svcmirror(tmp_path, [prefix / "bin/svcmirror"])) as command:
        yield command


def test_every_file_of_the_packages_is_installed_and_no_test(prefix):
    def files(root):
        found = (path for name in ("actors", "adapters") for path in (root / name).rglob("*"))
        return {p.relative_to(root) for p in found if p.is_file() and "__pycache__" not in p.parts}

    assert files(site_of(prefix)) == files(ROOT)
    assert not (site_of(prefix) / "tests").exists()


def test_the_module_is_the_same_command_as_the_script(prefix, installed, tmp_path):
    version = run(prefix / "bin/python", "-m", "actors.main", "--version", cwd=tmp_path)
    assert VERSION in version
    assert installed.run("--version").stdout == version


def test_it_mirrors_a_service(installed, eureka_fake):
    with FakeControlPlane() as plane:
        cluster = Cluster(plane)
        cluster.service("web")
        pod = cluster.pod(app="web")
        daemon = installed.start("--kubeconfig", cluster.kubeconfig, "--to-eureka", eureka_fake.url)
        eventually_equal(lambda: eureka_fake.addresses("web"), [pod.ip])
        assert daemon.stop() == 0


def test_transcoding_without_its_extra_says_what_to_install(installed):
    with FakeControlPlane() as plane:
        result = installed.run("--kubeconfig", plane.kubeconfig(), "--transcode-grpc")
    assert result.returncode == 2, result.stderr
    assert "[grpc]" in result.stderr
    assert "Traceback" not in result.stderr
