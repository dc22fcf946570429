"""Runs svcmirror as its users do: a process, seen through its log, its probes and its status."""

import json
import os
import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import requests
from prometheus_client.parser import text_string_to_metric_families

from tests.harness.servers.base import direct_session
from tests.harness.servers.tools import ROOT
from tests.harness.support.ports import LOOPBACK
from tests.harness.support.process import Process, tail
from tests.harness.support.waiting import TIMEOUT, eventually

Event = dict[str, Any]

FROM_CHECKOUT = (sys.executable, "-m", "actors.main")


class Daemon(Process):
    def __init__(self, command: Sequence[object], log: Path, **options: Any) -> None:
        super().__init__(command, log, **options)
        self._events: list[Event] = []
        self._parsed = 0

    @property
    def output(self) -> str:
        """Standard output and standard error so far."""
        return self.log.read_text(errors="replace")

    def events(self, msg: str | None = None, **fields: object) -> list[Event]:
        """The log's JSON lines so far that have this message and these fields."""
        self._parse_new_lines()
        wanted = fields if msg is None else {"msg": msg, **fields}
        return [e for e in self._events if all(e.get(k) == v for k, v in wanted.items())]

    def wait_for(self, msg: str | None = None, **fields: object) -> Event:
        """The first such event, past or future. Fails at once if the process ends without it."""
        __tracebackhide__ = True
        what = f"the log event {msg!r} {fields or ''}"
        eventually(lambda: not self.running or self.events(msg, **fields), what=what)
        found = self.events(msg, **fields)
        assert found, f"it exited with status {self.status} before {what}\n{tail(self.log)}"
        return found[0]

    @property
    def url(self) -> str:
        return f"http://{LOOPBACK}:{self.wait_for('listening')['port']}"

    @property
    def page_url(self) -> str:
        """With `--admin-listen 127.0.0.1:0`."""
        return f"http://{LOOPBACK}:{self.wait_for('serving the status page')['port']}"

    def get(self, path: str) -> requests.Response:
        with direct_session() as session:
            return session.get(self.url + path, timeout=TIMEOUT)

    def probe(self, path: str) -> int:
        """The status of /healthz or /readyz."""
        return self.get(path).status_code

    def wait_ready(self) -> None:
        __tracebackhide__ = True
        self.wait_for("listening")
        eventually(lambda: not self.running or self.probe("/readyz") == 200, what="/readyz")
        assert self.running, f"it exited with status {self.status}\n{tail(self.log)}"

    def metric(self, name: str, /, **labels: str) -> float:
        """The sum of the samples that have these labels. With none, a KeyError."""
        values = [
            sample.value
            for family in text_string_to_metric_families(self.get("/metrics").text)
            for sample in family.samples
            if sample.name == name and labels.items() <= sample.labels.items()
        ]
        if not values:
            raise KeyError(f"no sample of {name} {labels or ''}")
        return sum(values)

    def _parse_new_lines(self) -> None:
        with self.log.open("rb") as log:
            log.seek(self._parsed)
            for line in log:
                if not line.endswith(b"\n"):
                    return  # It is still being written.
                self._parsed += len(line)
                if line.startswith(b"{"):
                    self._events.append(json.loads(line))


class Svcmirror:
    """Runs the command in `home`, where it finds no kubeconfig, proxy or setting of the user's."""

    def __init__(self, home: Path, command: Sequence[object] = FROM_CHECKOUT) -> None:
        self.home = home
        self.daemons: list[Daemon] = []
        self._command = command
        self._environment = {"HOME": str(home), "LANG": "C.UTF-8", "PATH": os.environ["PATH"]}
        if command == FROM_CHECKOUT:
            self._environment["PYTHONPATH"] = str(ROOT)
        if libraries := os.environ.get("LD_LIBRARY_PATH"):  # Some builds of Python need it.
            self._environment["LD_LIBRARY_PATH"] = libraries

    def start(
        self, *args: object, env: Mapping[str, str] | None = None, listen: bool = True
    ) -> Daemon:
        """Returns at once. Unless `listen` is off, probes and metrics are on a free port."""
        listening = {"SVCMIRROR_LISTEN": f"{LOOPBACK}:0"} if listen else {}
        daemon = Daemon(
            [*self._command, *args],
            self.home / f"svcmirror-{len(self.daemons) + 1}.log",
            env={**self._environment, **listening, **(env or {})},
            cwd=self.home,
        )
        self.daemons.append(daemon)
        return daemon

    def run(
        self, *args: object, env: Mapping[str, str] | None = None, input: str = ""
    ) -> subprocess.CompletedProcess[str]:
        """Runs a command that ends by itself."""
        return subprocess.run(
            [str(word) for word in (*self._command, *args)],
            env={**self._environment, **(env or {})},
            cwd=self.home,
            input=input,
            capture_output=True,
            text=True,
            timeout=3 * TIMEOUT,
        )

    def close(self) -> None:
        for daemon in self.daemons:
            daemon.kill()
