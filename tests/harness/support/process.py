"""A child process with a log file, which cannot outlive its parent."""

import contextlib
import os
import signal
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path

from tests.harness.support.waiting import TIMEOUT

# `read` returns when the parent's end of the pipe closes, however the parent ended.
_GUARD = 'read _; kill -KILL "$0"'


class Process:
    def __init__(
        self,
        command: Sequence[object],
        log: Path,
        *,
        env: Mapping[str, str] | None = None,
        cwd: Path | None = None,
    ) -> None:
        self.log = log
        with log.open("ab") as output:
            # In a session of its own, so that Ctrl-C reaches only the parent, which then tidies up.
            self._child = subprocess.Popen(
                [str(word) for word in command],
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=subprocess.STDOUT,
                env=env,
                cwd=cwd,
                start_new_session=True,
            )
        self.pid = self._child.pid
        self._guard = subprocess.Popen(
            ["/bin/sh", "-c", _GUARD, str(self.pid)],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )

    @property
    def status(self) -> int | None:
        """The exit status, or None while it runs."""
        if self._child.poll() is not None:
            self._dismiss_guard()
        return self._child.returncode

    @property
    def running(self) -> bool:
        return self.status is None

    def signal(self, number: int) -> None:
        self._child.send_signal(number)

    def freeze(self) -> None:
        """Returns once it is stopped: connections are still accepted, and never answered."""
        self.signal(signal.SIGSTOP)
        os.waitid(os.P_PID, self.pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)

    def thaw(self) -> None:
        self.signal(signal.SIGCONT)

    def wait(self, timeout: float = TIMEOUT) -> int:
        status = self._child.wait(timeout)
        self._dismiss_guard()
        return status

    def stop(self, grace: float = TIMEOUT) -> int:
        """SIGTERM, then SIGKILL once the grace is over. Returns the exit status."""
        self.signal(signal.SIGTERM)
        self.thaw()
        with contextlib.suppress(subprocess.TimeoutExpired):
            return self.wait(grace)
        return self.kill()

    def kill(self) -> int:
        self.signal(signal.SIGKILL)
        return self.wait()

    def _dismiss_guard(self) -> None:
        """Before the child's id can be given to another process."""
        self._guard.kill()
        self._guard.wait()
        self._guard.stdin.close()


def tail(log: Path, lines: int = 40) -> str:
    text = log.read_text(errors="replace") if log.exists() else ""
    return "\n".join(line[:600] for line in text.splitlines()[-lines:])
