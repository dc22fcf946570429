"""What every row works with: one cluster, and svcmirror as a process seen from outside."""

import re
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from prometheus_client.parser import text_string_to_metric_families

from scripts.programs.benchmark.bare import OWNER
from scripts.programs.benchmark.cluster import Cluster, cpu_of
from scripts.programs.benchmark.fleet import REPLICAS, Slice
from tests.harness.fakes.eureka import FakeEureka
from tests.harness.servers.base import direct_session
from tests.harness.support.daemon import Daemon, Svcmirror
from tests.harness.support.ports import LOOPBACK, free_port
from tests.harness.support.process import tail
from tests.harness.support.waiting import TIMEOUT

ENVIRONMENT = {"MALLOC_ARENA_MAX": "2"}  # As in the image.

_MAX_WAIT = 300.0
_NAMESPACES = ("shop", "bank", "mall", "port", "city")
_WIDE, _TINY = "wide", "tiny"


@dataclass(frozen=True)
class Plan:
    """How large and how long. Every size follows from `instances`."""

    instances: int = 10_000
    repeats: int = 3
    window: float = 60.0  # One resync interval, so that each window holds a listing.

    @property
    def half(self) -> int:
        return self.instances // 2

    @property
    def tenth_of_full(self) -> int:
        return self.full // 10

    @property
    def large(self) -> int:
        return self.instances * 5

    @property
    def full(self) -> int:
        return self.instances * 15

    @property
    def heartbeat(self) -> float:
        return self.window / 2


class Run:
    """One svcmirror process."""

    def __init__(self, daemon: Daemon, port: int, began: float) -> None:
        self.daemon, self.began = daemon, began
        self._port = port

    def until(self, condition: Callable[[], bool], what: str) -> float:
        """Seconds from its start, to within a fiftieth: asking more often would slow it."""
        while not condition():
            waited = time.monotonic() - self.began
            assert self.daemon.running, f"it exited before {what}\n{tail(self.daemon.log, 10)}"
            assert waited < _MAX_WAIT, f"{waited:.0f} s without {what}\n{tail(self.daemon.log, 10)}"
            time.sleep(max(0.03, waited / 50))
        return time.monotonic() - self.began

    def until_stored(self, server: FakeEureka, count: int) -> float:
        """Seconds from its start to the fake's last write."""
        self.until(lambda: server.counts()["instances"] == count, f"{count} were stored")
        return server.writes(since=server.counts()["writes"] - 1)[0].at - self.began

    def until_registered(self, count: int) -> float:
        """Seconds from its start, by its own count: listing a real server would slow it."""
        return self.until(lambda: self.metric("records_registered") == count, f"{count} records")

    def metric(self, name: str, **labels: str) -> float:
        """The sum of these samples. Zero until it listens."""
        with suppress(OSError), direct_session() as session:
            text = session.get(f"http://{LOOPBACK}:{self._port}/metrics", timeout=TIMEOUT).text
            lines = "\n".join(re.findall(rf"^svcmirror_{name}\b.*", text, re.MULTILINE))
            samples = (s for f in text_string_to_metric_families(lines) for s in f.samples)
            return sum(each.value for each in samples if labels.items() <= each.labels.items())
        return 0

    def stop(self) -> float:
        began = time.monotonic()
        assert self.daemon.stop() == 0, tail(self.daemon.log, 10)
        return time.monotonic() - began

    @property
    def cpu(self) -> float:
        return cpu_of(self.daemon.pid)

    @property
    def peak_mib(self) -> float:
        return self._status("VmHWM") / 1024

    @property
    def threads(self) -> int:
        return self._status("Threads")

    def _status(self, field: str) -> int:
        status = Path(f"/proc/{self.daemon.pid}/status").read_text()
        return int(re.search(rf"^{field}:\s+(\d+)", status, re.MULTILINE)[1])


class Bench:
    """Gives rows their Pods, and runs svcmirror on them."""

    def __init__(self, cluster: Cluster, home: Path, plan: Plan) -> None:
        self.cluster, self.home, self.plan = cluster, home, plan

    def slices(self, instances: int) -> list[Slice]:
        """For one of the plan's sizes. Each adds a namespace to the size before it."""
        plan = self.plan
        sizes = (0, plan.half, plan.instances, plan.tenth_of_full, plan.large, plan.full)
        return [
            slice_
            for n, namespace in enumerate(_NAMESPACES[: sizes.index(instances)])
            for slice_ in self.cluster.slices(namespace, sizes[n + 1] - sizes[n])
        ]

    def wide_service(self) -> list[Slice]:
        return self.cluster.slices(_WIDE, self.plan.half, replicas=self.plan.half)

    def one_service(self) -> list[Slice]:
        return self.cluster.slices(_TINY, REPLICAS)

    @contextmanager
    def mirror(
        self, slices: Sequence[Slice], *options: object, user: str | None = None, **env: str
    ) -> Iterator[Run]:
        """With the default log level and, unless the plan's window is changed, intervals."""
        scope = [f"--namespace={name}" for name in dict.fromkeys(s.namespace for s in slices)]
        if len(scope) == len(_NAMESPACES):  # A full cluster is watched whole, as by default.
            scope = [f"--exclude-namespace={name}" for name in (_WIDE, _TINY)]
        port, kubeconfig = free_port(), self.cluster.kubeconfig(user)
        with tempfile.TemporaryDirectory(dir=self.home) as home:
            began = time.monotonic()
            daemon = Svcmirror(Path(home)).start(
                *scope,
                f"--kubeconfig={kubeconfig}",
                f"--owner={OWNER}",
                f"--listen={LOOPBACK}:{port}",
                f"--heartbeat-interval={self.plan.heartbeat:g}s",
                f"--resync-interval={self.plan.window:g}s",
                f"--eureka-cache-lag={self.plan.heartbeat:g}s",
                *options,
                env=ENVIRONMENT | env,
                listen=False,
            )
            try:
                yield Run(daemon, port, began)
            finally:
                daemon.kill()

    def command(self, *args: object, input: str = "") -> subprocess.CompletedProcess[str]:
        """Runs a command that ends by itself."""
        return Svcmirror(self.home).run(*args, env=ENVIRONMENT, input=input)


def fake_eureka(*, tls: bool = False) -> FakeEureka:
    return FakeEureka(tls=tls, log_renewals=False)


def to_fake(server: FakeEureka) -> list[str]:
    """The options that mirror into it."""
    trust = [f"--eureka-ca-file={server.ca_file}"] if server.ca_file else []
    return [f"--to-eureka={server.url}", *trust]
