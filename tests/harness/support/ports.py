"""Loopback ports that stay ours, even while the server that uses one is restarting."""

import fcntl
import functools
import os
import random
import socket
import tempfile
import threading
from pathlib import Path

LOOPBACK = "127.0.0.1"

# Below the ports that the kernel gives to outgoing connections and to `bind(0)`.
SERVER_PORTS = range(20000, 30000)
# The API server accepts these as a `nodePort`, and picks them itself only as a last resort.
NODE_PORTS = range(30000, 30086)

LEDGER = Path(tempfile.gettempdir(), f"svcmirror-test-ports-{os.getuid()}")

_claimed: set[int] = set()
_claiming = threading.Lock()


def free_port(among: range = SERVER_PORTS) -> int:
    """A port that no other test process is given for as long as this one lives."""
    with _claiming:
        # Not the shared generator, which a test may have seeded.
        for port in random.SystemRandom().sample(among, len(among)):
            if port not in _claimed and _claim(port) and _unused(port):
                return port
    raise OSError(f"no free port from {among.start} to {among.stop - 1}")


@functools.cache
def _ledger() -> int:
    return os.open(LEDGER, os.O_CREAT | os.O_RDWR, 0o600)


def _claim(port: int) -> bool:
    """Locks the port's byte of the ledger; the kernel unlocks it when the process ends."""
    try:
        fcntl.lockf(_ledger(), fcntl.LOCK_EX | fcntl.LOCK_NB, 1, port)
    except OSError:
        return False
    _claimed.add(port)
    return True


def _unused(port: int) -> bool:
    try:
        for kind in (socket.SOCK_STREAM, socket.SOCK_DGRAM):
            with socket.socket(type=kind) as probe:
                probe.bind((LOOPBACK, port))
    except OSError:
        return False
    return True
