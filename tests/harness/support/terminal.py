"""A terminal, for what a program shows only to a person."""

import contextlib
import fcntl
import os
import pty
import select
import shlex
import subprocess
import termios
from functools import partial

from tests.harness.servers.tools import ROOT
from tests.harness.support.daemon import FROM_CHECKOUT


class Terminal:
    """A program on a pseudo-terminal, with `svcmirror` on its PATH."""

    def __init__(self, command, home, stdout=None, term="xterm"):
        program = home / "svcmirror"
        program.write_text(f'#!/bin/sh\nexec {shlex.join(FROM_CHECKOUT)} "$@"\n')
        program.chmod(0o755)
        env = {"HOME": str(home), "PYTHONPATH": str(ROOT), "TERM": term, "LANG": "C.UTF-8"}
        env["PATH"] = f"{home}:{os.environ['PATH']}"
        env["LD_LIBRARY_PATH"] = os.environ.get("LD_LIBRARY_PATH", "")
        self._ours, its = pty.openpty()
        termios.tcsetwinsize(its, (24, 120))
        self._shown = b""
        self.process = subprocess.Popen(
            command,
            stdin=its,
            stdout=stdout or its,
            stderr=its,
            env=env,
            cwd=home,
            start_new_session=True,
            preexec_fn=partial(fcntl.ioctl, 0, termios.TIOCSCTTY),  # Or fish will not start.
        )
        os.close(its)

    def type(self, keys):
        os.write(self._ours, keys.encode())

    def shown(self):
        with contextlib.suppress(OSError):  # The program has ended.
            while select.select([self._ours], [], [], 0)[0] and (more := os.read(self._ours, 4096)):
                self._shown += more
        return self._shown.decode(errors="replace")

    def close(self):
        self.process.kill()
        self.process.communicate()
        os.close(self._ours)
