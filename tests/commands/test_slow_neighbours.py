"""Clients that never finish a request, and an output that nobody reads."""

import contextlib
import os
import resource
import signal
import socket
import subprocess
from pathlib import Path

import pytest

from actors.telemetry.probes import MAX_CLIENTS
from tests.harness.servers.base import direct_session
from tests.harness.servers.tools import ROOT
from tests.harness.support.daemon import FROM_CHECKOUT
from tests.harness.support.ports import LOOPBACK, free_port
from tests.harness.support.waiting import TIMEOUT, eventually

pytestmark = pytest.mark.server


def without_servers():
    nowhere = f"http://{LOOPBACK}:{free_port()}"
    return "--to-eureka", nowhere, "--kube-server", nowhere


@pytest.mark.skipif(not Path("/proc/self").exists(), reason="counts threads in /proc")
def test_probes_answer_beside_1500_slow_clients(svcmirror):
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, 2048), hard))
    daemon = svcmirror.start(*without_servers())
    address = LOOPBACK, daemon.wait_for("listening")["port"]
    with contextlib.ExitStack() as clients:
        for number in range(1500):
            client = clients.enter_context(socket.create_connection(address, TIMEOUT))
            client.sendall(b"GET /healthz HTTP/1.1\r\nX-Slow: ")
            if number % 500 == 499:
                assert daemon.probe("/healthz") == 200
        assert daemon.metric("process_open_fds") < MAX_CLIENTS + 50
        assert len(list(Path(f"/proc/{daemon.pid}/task").iterdir())) < 50


def test_a_request_may_come_in_pieces_and_nonsense_harms_nobody(svcmirror):
    daemon = svcmirror.start(*without_servers())
    address = LOOPBACK, daemon.wait_for("listening")["port"]
    with socket.create_connection(address, TIMEOUT) as client:
        client.sendall(b"GET /heal")
        for nonsense in (b"\xff\x00\n\n", b"GET /" + b"x" * 100_000, b""):
            with socket.create_connection(address) as other, contextlib.suppress(ConnectionError):
                other.sendall(nonsense)
        assert daemon.probe("/nothing") == 404
        client.sendall(b"thz?verbose HTTP/1.1\r\n\r\n")
        assert client.makefile("rb").read().startswith(b"HTTP/1.0 200 OK\r\n")


@pytest.mark.parametrize("output", ["closed", "full"])
def test_an_output_that_takes_nothing_neither_stops_it_nor_spoils_its_exit(output, tmp_path):
    reading, writing = os.pipe()
    with os.fdopen(reading, "rb") as reader, os.fdopen(writing, "wb") as writer:
        if output == "closed":
            reader.close()
        else:
            os.set_blocking(writing, False)
            os.write(writing, bytes(1 << 22))
            os.set_blocking(writing, True)
        address = f"{LOOPBACK}:{free_port()}"
        libraries = os.environ.get("LD_LIBRARY_PATH", "")
        daemon = subprocess.Popen(
            [*FROM_CHECKOUT, *without_servers(), "--listen", address],
            env={"HOME": str(tmp_path), "LD_LIBRARY_PATH": libraries},
            cwd=ROOT,
            stdout=writer,
            stderr=subprocess.PIPE,
        )

        def is_live():
            with direct_session() as session, contextlib.suppress(OSError):
                return session.get(f"http://{address}/healthz", timeout=TIMEOUT).ok

        try:
            eventually(is_live)
            daemon.send_signal(signal.SIGTERM)
            assert (daemon.communicate(timeout=TIMEOUT)[1], daemon.returncode) == (b"", 0)
        finally:
            daemon.kill()
