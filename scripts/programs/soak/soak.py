"""One run: the servers, the workload, the replicas and the checker, put together."""

import contextlib
import random
import secrets
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from scripts.programs.soak import scenarios, trends
from scripts.programs.soak.checker import BREAKER, CRASH, GROWTH, REFILL, Checker
from scripts.programs.soak.faults import Fault, catalog
from scripts.programs.soak.history import History
from scripts.programs.soak.registries import InConsul, InEureka, InServiceComb
from scripts.programs.soak.replicas import Replicas
from scripts.programs.soak.workload import Churn, Rollouts, Tenants
from tests.harness.fakes.servicecomb import FakeServiceComb
from tests.harness.servers.consul import Consul
from tests.harness.servers.eureka import Eureka
from tests.harness.servers.kubernetes import ControlPlane
from tests.harness.support.cluster import Cluster
from tests.harness.support.istio import install_crds

REFILL_RATE = 40
_START_LIMIT = 240.0
_FAULT_SECONDS = (0.2, 1.6)
_TIMING = {
    "--heartbeat-interval": "2s",
    "--retry-interval": "1s",
    "--resync-interval": "4s",
    "--removal-hold": "3s",
    "--lease-duration": "3s",
    "--watch-timeout": "10s",
    "--eureka-timeout": "1s",
    "--eureka-cache-lag": "1s",
    "--import-interval": "500ms",
    "--import-debounce": "100ms",
    "--refill-rate": REFILL_RATE,
}
_STARVED_TIMING = {"--lease-duration": "6s", "--eureka-timeout": "10s"}


class Servers(NamedTuple):
    plane: ControlPlane
    eureka: Eureka
    consul: Consul
    servicecomb: FakeServiceComb


@contextlib.contextmanager
def servers() -> Iterator[Servers]:
    with contextlib.ExitStack() as running:
        parts = ControlPlane(), Eureka(), Consul(), FakeServiceComb()
        with ThreadPoolExecutor() as pool:
            started = Servers(*pool.map(running.enter_context, parts))
        install_crds(started.plane.api)
        yield started


class Soak(contextlib.ExitStack):
    """Use it in a `with`, and call `start`."""

    def __init__(self, servers: Servers, logs: Path, seed: int, limit: float) -> None:
        super().__init__()
        self.convergence: list[tuple[float, str]] = []
        self.bursts: dict[str, list[float]] = {}
        self.usage: list[trends.Usage] = []
        self.limit = limit
        self._servers, self._logs, self._seed = servers, logs, seed
        self._random = random.Random(seed)

    def start(self, *, bulk: int = 150, sabotage: str | None = None, starved: bool = False) -> None:
        """On a machine that may be `starved`, only what is older than both replicas is live."""
        plane, eureka, consul, servicecomb = self._servers
        self.cluster, self.history = Cluster(plane), History()
        owner, namespace = f"soak{secrets.token_hex(3)}", self.cluster.namespace
        registries = InEureka(eureka), InConsul(consul), InServiceComb(servicecomb)
        self.tenants = [Tenants(each, self.history, owner, namespace) for each in registries]
        self.checker = Checker(self.cluster, self.history, owner, self.tenants)
        self.rollouts = rollouts = Rollouts(self.cluster, self.history, self._seed, bulk)
        if starved:
            self.history.excuse_newcomers()

        options = {"--owner": owner, "--namespace": namespace, **_TIMING}
        options |= _STARVED_TIMING if starved else {}
        options |= {"--import-namespace": namespace, "--import-include": f"{owner}-*"}
        self.replicas = Replicas(self.cluster, self.checker, self._logs, options, sabotage)
        self.callback(self.replicas.close)
        self.faults = {each.name: each for each in (*catalog(self), *scenarios.catalog(self))}

        self._workload = [Churn(rollouts.step, 0.2), *(Churn(t.step, 1.0) for t in self.tenants)]
        self._threads = [*self._workload, Churn(self.checker.follow_imports, 0.05)]
        for thread in self._threads:
            self.callback(thread.close if thread in self._workload else thread.stop)
            thread.start()
        self.checker.converge(_START_LIMIT, "the start")

    def suffer(self, faults: Sequence[Fault]) -> None:
        """All of them at once, and then the wait for convergence."""
        name, emptied = " + ".join(fault.name for fault in faults), faults[0].empties
        self.checker.bulk_writes.clear()
        self.checker.renewed.clear()
        term = self._term()
        with contextlib.ExitStack() as broken:
            for fault in faults:
                broken.enter_context(fault.during())
            time.sleep(self._random.uniform(*_FAULT_SECONDS))
        self.convergence.append((self.checker.converge(self.limit, name), name))
        # A new leader's first writes are not refills, and are not paced.
        if emptied and self._term() == term:
            burst = trends.burst(self.checker.bulk_writes[emptied], REFILL_RATE)
            self.bursts.setdefault(emptied, []).append(burst)
        self._look_for_crashes()

    @contextlib.contextmanager
    def at_rest(self) -> Iterator[None]:
        """Holds the workload back, and begins once all that it did has converged."""
        with contextlib.ExitStack() as held:
            for thread in self._workload:
                held.enter_context(thread.stepping)
            self.checker.converge(self.limit, "the workload's pause")
            yield

    def measure(self) -> None:
        if self.replicas.veteran.daemon.running:
            self.usage.append(trends.Usage.of(self.replicas.veteran.daemon.pid))

    def stop_workload(self) -> None:
        for thread in self._workload:
            thread.stop()
        for thread in self._workload:
            thread.join()

    def finish(self) -> None:
        """With nothing on its way any more, the last comparison is exact."""
        self.stop_workload()
        self.checker.converge(self.limit, "the workload's end")
        self.checker.check_bystander()
        self._look_for_crashes()

    def judge_logs(self) -> None:
        """For what repairs itself, such as an actor that crashes and is restarted."""
        for error in self.replicas.logged("Traceback"):
            self.checker.report(CRASH, error)
        # Our heartbeats are so frequent that they close it again before convergence could tell.
        for line in self.replicas.logged('"target unavailable"', scenarios.REFUSAL):
            self.checker.report(BREAKER, line)

    def judge_trends(self) -> None:
        """Only for a machine that is not starved, which would bunch writes up."""
        for registry in (tenants.registry for tenants in self.tenants):
            burst = max(self.bursts.get(registry.name, [0]))
            if burst > registry.batch + REFILL_RATE:
                self.checker.report(REFILL, f"{registry.name}: {burst:.0f} ahead of the rate")
        if len(self.usage) >= trends.FEWEST_SAMPLES:
            for grown in trends.growth(self.usage):
                self.checker.report(GROWTH, grown)

    def _term(self) -> int:
        return self.replicas.lease().get("leaseTransitions", 0)

    def _look_for_crashes(self) -> None:
        for crash in self.replicas.crashes():
            self.checker.report(CRASH, crash)
        for thread in self._threads:
            if thread.error:
                raise RuntimeError("the soak's own workload failed") from thread.error
