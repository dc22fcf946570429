"""A network namespace in which every 10.x address is local, and from which nothing can leave."""

import os
import subprocess
from collections.abc import Sequence

from tests.harness.servers.tools import Unavailable, tool

_SETUP = '"$0" link set lo up && "$0" route add local 10.0.0.0/8 dev lo && exec "$@"'


def in_own_network(command: Sequence[object]) -> list[object]:
    """The command line that runs `command` there. The namespace ends with its last process."""
    as_root = ["--user", "--map-root-user"] if os.geteuid() else []
    prefix = [tool("unshare"), *as_root, "--net", "/bin/sh", "-c", _SETUP, tool("ip")]
    trial = subprocess.run([*prefix, "true"], capture_output=True, text=True)
    if trial.returncode:
        raise Unavailable(f"this machine refuses a network namespace: {trial.stderr.strip()}")
    return [*prefix, *command]
