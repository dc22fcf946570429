"""What it costs to keep a registry full while nothing changes."""

import time
from collections.abc import Iterator
from contextlib import ExitStack

from scripts.programs.benchmark import bare
from scripts.programs.benchmark.bench import Bench
from scripts.programs.benchmark.figures import Figure, ratios
from tests.harness.fakes.eureka import FakeEureka
from tests.harness.servers.consul import Consul
from tests.harness.support.istio import install_crds

_MEMORY_MIB, _THREADS = 200, 48
_IDLE_PERCENT = 2


def rest(bench: Bench) -> Iterator[Figure]:
    """CPU, memory and threads at rest: to Eureka, to Consul, and from Consul."""
    plan, slices = bench.plan, bench.slices(bench.plan.instances)
    services = len({slice_.service for slice_ in slices})
    renewals = bare.eureka_calls("PUT", slices)
    install_crds(bench.plane.api)
    with ExitStack() as stack:
        eureka, baseline, consul, foreign = (
            stack.enter_context(server()) for server in (FakeEureka, FakeEureka, Consul, Consul)
        )
        bare.send(baseline.port, bare.eureka_registrations(slices))
        for transaction in bare.consul_transactions(slices):
            foreign.put("txn", transaction)

        # They run side by side to save time. Each is charged its own CPU only.
        runs = {}
        for name, count, *options in (
            ("to Eureka", plan.instances, "--to-eureka", eureka.url),
            ("to Consul", plan.instances, "--to-consul", consul.url),
            ("from Consul", services, "--from-consul", foreign.url, "--import-namespace=default"),
        ):
            runs[name] = stack.enter_context(bench.mirror(slices, *options))
            runs[name].until_registered(count)
        time.sleep(plan.heartbeat)  # The first listings after the writes are not yet routine.

        percents = {name: [] for name in runs}
        heartbeats, bare_calls = [], []
        for _ in range(plan.repeats):
            written = eureka.counts()["writes"]
            before = {name: run.cpu for name, run in runs.items()}
            time.sleep(plan.window)
            spent = {name: run.cpu - before[name] for name, run in runs.items()}
            heartbeats.append(1e6 * spent["to Eureka"] / (eureka.counts()["writes"] - written))
            for name, seconds in spent.items():
                percents[name].append(100 * seconds / plan.window)
            bare_calls.append(1e6 * bare.send(baseline.port, renewals).cpu / len(renewals))

        yield Figure("CPU for a heartbeat, all included", heartbeats, "us")
        yield Figure("CPU for a bare call", bare_calls, "us")
        yield Figure("times a bare call", ratios(heartbeats, bare_calls), "x", at_most=5)
        yield Figure("to Eureka: share of a core", percents.pop("to Eureka"), "%")
        for name, samples in percents.items():
            yield Figure(f"{name}: share of a core", samples, "%", at_most=_IDLE_PERCENT)
        for name, run in runs.items():
            yield Figure(f"{name}: peak memory", [run.peak_mib], "MiB", at_most=_MEMORY_MIB)
            yield Figure(f"{name}: threads", [run.threads], at_most=_THREADS)
