"""What every row works with: one cluster, and svcmirror as a process seen from outside."""

import re
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

import orjson

from scripts.programs.benchmark import fleet
from scripts.programs.benchmark.bare import OWNER
from tests.harness.support.daemon import Daemon, Svcmirror
from tests.harness.support.process import tail

ENVIRONMENT = {"MALLOC_ARENA_MAX": "2"}  # As in the image.

_MAX_SYNC = 600.0
_REGISTERED = b'"role":"instance","state":"registered"'


@dataclass(frozen=True)
class Plan:
    instances: int = 10_000  # The other sizes follow from it.
    repeats: int = 3
    window: float = 60.0  # One resync interval, so that each window holds a listing.

    @property
    def sizes(self) -> tuple[int, int, int]:
        return self.instances // 10, self.instances, self.instances * 5

    @property
    def heartbeat(self) -> float:
        return self.window / 2


class Run:
    """One svcmirror process."""

    def __init__(self, daemon: Daemon, began: float) -> None:
        self.daemon = daemon
        self._began = began

    def until_registered(self, count: int) -> float:
        """Seconds from its start, by its log: asking a server would slow both of them."""
        seen, unfinished = 0, b""
        with self.daemon.log.open("rb") as log:
            while self.daemon.running and time.time() < self._began + _MAX_SYNC:
                *lines, unfinished = (unfinished + log.read()).split(b"\n")
                for line in lines:
                    if _REGISTERED in line and (seen := seen + 1) == count:
                        ended = datetime.fromisoformat(orjson.loads(line)["ts"])
                        return ended.timestamp() - self._began
                time.sleep(0.1)
        raise AssertionError(f"it registered {seen} of {count}\n{tail(self.daemon.log)}")

    def stop(self) -> float:
        began = time.monotonic()
        assert self.daemon.stop() == 0, tail(self.daemon.log)
        return time.monotonic() - began

    @property
    def cpu(self) -> float:
        """Seconds so far, of all its threads, in the kernel too."""
        # Linux's id for the clock that clock_getcpuclockid(3) gives.
        return time.clock_gettime(~self.daemon.pid << 3 | 2)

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
    """Pods are made when a row first needs them, and serve all later rows."""

    def __init__(self, plane, home: Path, plan: Plan) -> None:
        self.plane, self.plan = plane, plan
        self._svcmirror = Svcmirror(home)
        self._kubeconfig = plane.kubeconfig()
        self._namespaces: dict[str, list[fleet.Slice]] = {}

    def slices(self, instances: int) -> list[fleet.Slice]:
        """For one of the plan's sizes. Each adds a namespace to the size before it."""
        steps = [size for size in self.plan.sizes if size <= instances]
        return [
            slice_
            for name, size, before in zip(("shop", "bank", "mall"), steps, [0, *steps])  # noqa: B905
            for slice_ in self._populated(name, size - before, fleet.REPLICAS)
        ]

    def wide_service(self) -> list[fleet.Slice]:
        return self._populated("wide", self.plan.instances // 2, self.plan.instances // 2)

    @contextmanager
    def mirror(self, slices: Sequence[fleet.Slice], *options: object) -> Iterator[Run]:
        """With the default log level and, unless the plan's window is changed, intervals."""
        namespaces = dict.fromkeys(slice_.namespace for slice_ in slices)
        began = time.time()
        daemon = self._svcmirror.start(
            *(f"--namespace={namespace}" for namespace in namespaces),
            f"--kubeconfig={self._kubeconfig}",
            f"--owner={OWNER}",
            f"--heartbeat-interval={self.plan.heartbeat:g}s",
            f"--resync-interval={self.plan.window:g}s",
            f"--eureka-cache-lag={self.plan.heartbeat:g}s",
            *options,
            env=ENVIRONMENT,
        )
        try:
            yield Run(daemon, began)
        finally:
            daemon.kill()
            daemon.log.unlink()

    def _populated(self, namespace: str, instances: int, replicas: int) -> list[fleet.Slice]:
        if namespace not in self._namespaces:
            self._namespaces[namespace] = fleet.populate(self.plane, namespace, instances, replicas)
        return self._namespaces[namespace]
