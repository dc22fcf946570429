"""From the start of the process to a full registry, against a bare loop."""

import time
from collections.abc import Iterator

from scripts.programs.benchmark import bare
from scripts.programs.benchmark.bench import Bench
from scripts.programs.benchmark.figures import Figure, ratios
from tests.harness.fakes.eureka import FakeEureka
from tests.harness.servers.consul import Consul
from tests.harness.servers.eureka import Eureka
from tests.harness.support.proxy import FaultProxy

# The tests' Eureka rebuilds its listing ten times a second. This one does so only when asked.
_LISTING_ON_DEMAND = {
    "eureka.server.use-read-only-response-cache": "false",
    "eureka.server.response-cache-auto-expiration-in-seconds": 180,
}


def fake(bench: Bench) -> Iterator[Figure]:
    """Start to full, on the fake for Eureka."""
    with FakeEureka() as server:
        yield from _fill_eureka(bench, server, at_most=4)


def eureka(bench: Bench) -> Iterator[Figure]:
    """Start to full, on real Eureka."""
    with Eureka(properties=_LISTING_ON_DEMAND) as server:
        yield from _fill_eureka(bench, server, at_most=2)


def slow(bench: Bench) -> Iterator[Figure]:
    """Start to full, and then three windows, on a real Eureka that takes 200 ms a call."""
    slices, count = bench.wide_service(), bench.plan.instances // 2
    with Eureka(properties=_LISTING_ON_DEMAND) as server, FaultProxy(server.port) as proxy:
        proxy.delay(0.2)
        with bench.mirror(slices, "--to-eureka", f"{proxy.url}/eureka") as run:
            seconds = run.until_registered(count)
            time.sleep(3 * bench.plan.window)
            evicted = run.daemon.metric("svcmirror_calls_total", verb="renew", outcome="unknown")
            limit = run.daemon.metric("svcmirror_concurrency_limit")
            missing = count - len(server.instances())
    yield Figure(f"svcmirror, {count:,} instances", [seconds], "s", at_most=60)
    yield Figure("evicted meanwhile, or missing at the end", [evicted + missing], at_most=0)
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
    yield Figure("times faster", ratios(loops, ours), "x", at_least=2)


def _fill_eureka(bench: Bench, server, at_most: float) -> Iterator[Figure]:
    count = bench.plan.instances
    slices = bench.slices(count)
    removals = bare.eureka_calls("DELETE", slices)  # They fail unless every instance is there.

    def loop() -> float:
        cost = bare.send(server.port, bare.eureka_registrations(slices))
        bare.send(server.port, removals)
        return cost.seconds

    loop()  # A cold JVM would flatter whichever came second.
    ours, loops = [], []
    for _ in range(bench.plan.repeats):
        loops.append(loop())
        with bench.mirror(slices, "--to-eureka", server.url) as run:
            ours.append(run.until_registered(count))
        bare.send(server.port, removals)
    yield Figure(f"svcmirror, {count:,} instances", ours, "s")
    yield Figure("bare loop", loops, "s")
    yield Figure("times the bare loop", ratios(ours, loops), "x", at_most=at_most)
