"""From the start of the process to a full registry, against a bare loop."""

import math
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from scripts.programs.benchmark import bare
from scripts.programs.benchmark.bench import Bench, Run, fake_eureka, to_fake
from scripts.programs.benchmark.figures import Figure, ratios
from tests.harness.servers.consul import Consul
from tests.harness.servers.eureka import Eureka
from tests.harness.support.proxy import FaultProxy

# The tests' Eureka rebuilds its listing ten times a second. This one does so only when asked.
LISTING_ON_DEMAND = {
    "eureka.server.use-read-only-response-cache": "false",
    "eureka.server.response-cache-auto-expiration-in-seconds": 180,
}


def fake(bench: Bench) -> Iterator[Figure]:
    """Start to full, on the fake for Eureka."""
    yield from _fill_fake(bench, tls=False, at_most=2)


def tls(bench: Bench) -> Iterator[Figure]:
    """The same with TLS to the fake, for the bare loop too."""
    yield from _fill_fake(bench, tls=True, at_most=math.inf)


def eureka(bench: Bench) -> Iterator[Figure]:
    """Start to full, on real Eureka."""
    with Eureka(properties=LISTING_ON_DEMAND) as server:
        yield from _fill(bench, server.port, [f"--to-eureka={server.url}"], Run.until_registered)


def slow(bench: Bench) -> Iterator[Figure]:
    """Start to full, and then three windows, on a real Eureka that takes 200 ms a call."""
    slices, count = bench.slices(bench.plan.half), bench.plan.half
    with Eureka(properties=LISTING_ON_DEMAND) as server, FaultProxy(server.port) as proxy:
        proxy.delay(0.2)
        with bench.mirror(slices, "--to-eureka", f"{proxy.url}/eureka") as run:
            seconds = run.until_registered(count)
            time.sleep(3 * bench.plan.window)
            evicted = run.metric("calls_total", verb="renew", outcome="unknown")
            renewed = run.metric("calls_total", verb="renew", outcome="ok")
            limit = run.metric("concurrency_limit")
            missing = count - len(server.instances())
    yield Figure(f"svcmirror, {count:,} instances", [seconds], "s", at_most=60)
    yield Figure("evicted meanwhile, or missing at the end", [evicted + missing], at_most=0)
    yield Figure("heartbeats for each instance", [renewed / count], at_least=5)
    yield Figure("calls allowed at one time, at the end", [limit])


def consul(bench: Bench) -> Iterator[Figure]:
    """Start to full, on real Consul."""
    count = bench.plan.instances
    slices = bench.slices(count)
    ours, loops = [], []
    for _ in range(bench.plan.repeats):
        with Consul() as server:
            loops.append(bare.send(server.port, bare.consul_registrations(slices)).seconds)
        with Consul() as server, bench.mirror(slices, "--to-consul", server.url) as run:
            ours.append(run.until_registered(count))
            stored = server.get(f"catalog/node-services/svcmirror-{bare.OWNER}")["Services"]
            assert len(stored) == count
    yield Figure(f"svcmirror, {count:,} instances", ours, "s")
    yield Figure("one catalog call for each", loops, "s")
    yield Figure("times faster", ratios(loops, ours), "x")


def _fill_fake(bench: Bench, tls: bool, at_most: float) -> Iterator[Figure]:
    with fake_eureka(tls=tls) as server:

        def until_full(run: Run, count: int) -> float:
            return run.until_stored(server, count)

        yield from _fill(bench, server.port, to_fake(server), until_full, at_most, server.ca_file)


def _fill(
    bench: Bench,
    port: int,
    options: list[str],
    until_full: Callable[[Run, int], float],
    at_most: float = math.inf,
    ca_file: Path | None = None,
) -> Iterator[Figure]:
    count = bench.plan.instances
    slices = bench.slices(count)
    removals = bare.eureka_calls("DELETE", slices)  # They fail unless every instance is there.

    def loop() -> float:
        cost = bare.send(port, bare.eureka_registrations(slices), ca_file)
        bare.send(port, removals, ca_file)
        return cost.seconds

    loop()  # A cold server would flatter whichever came second.
    ours, cpu, loops = [], [], []
    for _ in range(bench.plan.repeats):
        loops.append(loop())
        with bench.mirror(slices, *options) as run:
            ours.append(until_full(run, count))
            cpu.append(run.cpu)
        bare.send(port, removals, ca_file)
    yield Figure(f"svcmirror, {count:,} instances", ours, "s")
    yield Figure("its CPU", cpu, "s")
    yield Figure("bare loop", loops, "s")
    yield Figure("times the bare loop", ratios(ours, loops), "x", at_most=at_most)
