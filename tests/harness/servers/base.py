"""What every real server in the tests has in common."""

import shutil
import tempfile
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Self

import requests

from tests.harness.support.process import Process, tail
from tests.harness.support.waiting import eventually


def direct_session() -> requests.Session:
    """Ignores the proxies and certificate bundles that the environment names."""
    session = requests.Session()
    session.trust_env = False
    return session


class Server(ABC):
    """One process with a folder of its own. `with` starts it, and at the end removes both.

    A subclass takes its ports from `free_port` in `__init__`, so that a restart keeps them.
    """

    start_timeout = 180.0

    def __init__(self) -> None:
        self.label = type(self).__name__.lower()
        self.directory = Path(tempfile.mkdtemp(prefix=f"svcmirror-{self.label}-"))
        self.log = self.directory / "server.log"
        self.process: Process | None = None

    @abstractmethod
    def command(self) -> Sequence[object]: ...

    @abstractmethod
    def ready(self) -> bool:
        """A connection error means "not yet"."""

    def environment(self) -> Mapping[str, str] | None:
        """None inherits ours."""
        return None

    @property
    def running(self) -> bool:
        return self.process is not None and self.process.running

    def launch(self) -> Self:
        """Starts it without waiting, so that several servers can start side by side."""
        if not self.running:
            self.process = Process(
                self.command(), self.log, env=self.environment(), cwd=self.directory
            )
        return self

    def start(self) -> Self:
        """Returns once it is ready."""
        self.launch()
        try:
            eventually(
                lambda: not self.running or self.ready(), self.start_timeout, what="readiness"
            )
            assert self.running, f"it exited with status {self.process.status}"
        except AssertionError as error:
            raise RuntimeError(f"{self.label} did not start: {error}\n{tail(self.log)}") from None
        return self

    def stop(self) -> None:
        if self.process:
            self.process.stop(grace=10)

    def kill(self) -> None:
        if self.process:
            self.process.kill()

    def restart(self) -> None:
        """A crash and a start, on the same ports and with the same folder."""
        self.kill()
        self.start()

    def freeze(self) -> None:
        self.process.freeze()

    def thaw(self) -> None:
        self.process.thaw()

    def close(self) -> None:
        self.kill()
        shutil.rmtree(self.directory, ignore_errors=True)

    def __enter__(self) -> Self:
        try:
            return self.start()
        except BaseException:
            self.close()
            raise

    def __exit__(self, *_: object) -> None:
        self.close()
