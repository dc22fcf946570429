"""Finds the programs that the tests run, and installs those that conda-forge has."""

import contextlib
import fcntl
import os
import shutil
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

import tenacity

ROOT = Path(__file__).resolve().parents[3]

CONDA_PACKAGES = {
    "actionlint": "actionlint",
    "consul": "consul",
    "etcd": "etcd",
    "helm": "kubernetes-helm",
    "kube-apiserver": "kubernetes-server",
    "kube-controller-manager": "kubernetes-server",
    "kubectl": "kubernetes-client",
}
_INSTALLERS = ("micromamba", "mamba", "conda")


class Unavailable(Exception):
    """This machine lacks a program. A test that meets this is skipped, or fails under CI=true."""


def under_ci() -> bool:
    return os.environ.get("CI", "").lower() in ("true", "1")


def cache_dir() -> Path:
    path = Path(os.environ.get("SVCMIRROR_TEST_CACHE") or ROOT / ".cache").resolve()
    path.mkdir(parents=True, exist_ok=True)
    return path


@contextlib.contextmanager
def cache_lock(name: str) -> Iterator[Path]:
    """Yields the path `name` in the cache, which no other process is building meanwhile."""
    with (cache_dir() / f"{name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield cache_dir() / name


def tool(name: str) -> Path:
    """The program from PATH or KUBEBUILDER_ASSETS, else from conda-forge."""
    assets = os.environ.get("KUBEBUILDER_ASSETS")
    if found := shutil.which(name) or (assets and shutil.which(name, path=assets)):
        return Path(found).absolute()
    if name not in CONDA_PACKAGES:
        raise Unavailable(f"{name} is not on PATH")
    package = CONDA_PACKAGES[name]
    with cache_lock(f"conda-{package}") as prefix:
        complete = prefix / ".complete"
        if not complete.exists():
            _install(package, prefix, name)
            complete.touch()
    return prefix / "bin" / name


def _install(package: str, prefix: Path, name: str) -> None:
    installer = next(filter(None, map(shutil.which, _INSTALLERS)), None)
    if installer is None:
        raise Unavailable(
            f"{name} is not on PATH, and there is no micromamba, mamba or conda to install it with"
        )
    print(f"Installing conda-forge's {package} into {prefix}", file=sys.stderr)
    try:
        _create_environment(installer, package, prefix)
    except subprocess.CalledProcessError as error:
        reason = (error.stderr or error.stdout).strip()[-600:]
        raise Unavailable(
            f"{name} is not on PATH, and installing {package} failed: {reason}"
        ) from None


@tenacity.retry(
    retry=tenacity.retry_if_exception_type(subprocess.CalledProcessError),
    stop=tenacity.stop_after_attempt(3),
    wait=tenacity.wait_fixed(2),
    reraise=True,
)
def _create_environment(installer: str, package: str, prefix: Path) -> None:
    shutil.rmtree(prefix, ignore_errors=True)  # What an interrupted attempt left.
    options = ["--yes", "--quiet", "--override-channels", "--channel", "conda-forge"]
    subprocess.run(
        [installer, "create", *options, "--prefix", prefix, package],
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        check=True,
    )
