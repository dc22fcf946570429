"""The large sizes: a full cluster in one process, removing every record, and shards."""

import time
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack
from typing import NamedTuple

from adapters.core.scope import shard_of
from scripts.programs.benchmark import bare
from scripts.programs.benchmark.bench import Bench, Run, fake_eureka, to_fake
from scripts.programs.benchmark.changing import change_for, delay_figures
from scripts.programs.benchmark.figures import Figure
from scripts.programs.benchmark.resting import Heartbeats, Shares, bare_heartbeats
from tests.harness.fakes.eureka import FakeEureka

_MAX_MIB = 1024
_SHARDS = 3


class _Fill(NamedTuple):
    """The seconds of one cold start. The CPU is that before the first write."""

    whole: float
    writing: float
    our_cpu: float
    servers_cpu: float


def full(bench: Bench) -> Iterator[Figure]:
    """One process fills 15 times the instances, holds them through changes, and is restarted."""
    plan, slices = bench.plan, bench.slices(bench.plan.full)
    name, max_gap = f"{plan.full:,}", 2 * plan.heartbeat
    tenths = [_fill_a_tenth(bench) for _ in range(plan.repeats)]
    yield from _fill_figures(f"{plan.tenth_of_full:,}", tenths)
    with fake_eureka() as server, bare_heartbeats(bench) as bare_call:
        with bench.mirror(slices, *to_fake(server), "--on-exit=keep") as run:
            fill = _fill(bench, run, server, plan.full)
            yield from _fill_figures(name, [fill])
            yield Figure("times as long", [fill.whole / t.whole for t in tenths], "x", at_most=12)
            yield Figure("from the first write on", [fill.writing / t.writing for t in tenths], "x")
            yield Figure("peak memory by then", [run.peak_mib], "MiB")
            # The changes share these windows, so a heartbeat is charged for them too.
            heartbeats, shares, rounds = Heartbeats(run, server, bare_call), Shares({name: run}), []
            for _ in range(plan.repeats):
                with heartbeats.window(), shares.window():
                    rounds.append(change_for(plan.window, bench, server, slices))
            yield from heartbeats.figures(name, at_most=1)
            yield from delay_figures(rounds, at_most=10)
            yield from shares.figures()
            yield Figure("peak memory before the restart", [run.peak_mib], "MiB", at_most=_MAX_MIB)
            yield Figure("longest unrenewed by then", [server.gaps().longest], "s", at_most=max_gap)
            stop = run.stop()
        yield from _restart(bench, server)
        yield Figure("the stop before it, which kept the records", [stop], "s")
        yield Figure("longest unrenewed of all", [server.gaps().longest], "s", at_most=max_gap)


def removal(bench: Bench) -> Iterator[Figure]:
    """`--on-exit deregister` and `purge`, of five times the instances."""
    size, slices = bench.plan.large, bench.slices(bench.plan.large)
    with fake_eureka() as server:
        with bench.mirror(slices, *to_fake(server), "--on-exit=deregister") as run:
            yield Figure(f"{size:,}: start to full", [run.until_stored(server, size)], "s")
            yield Figure("peak memory by then", [run.peak_mib], "MiB")
            yield Figure("stop", [run.stop()], "s")
        yield Figure("left by the stop", [server.counts()["instances"]], at_most=0)
        bare.send(server.port, bare.eureka_registrations(slices))
        began = time.monotonic()
        bench.command("purge", "--yes", f"--owner={bare.OWNER}", *to_fake(server))
        yield Figure("purge", [time.monotonic() - began], "s")
        yield Figure("left by the purge", [server.counts()["instances"]], at_most=0)


def shards(bench: Bench) -> Iterator[Figure]:
    """Three processes take over from one that held one and a half times the instances."""
    size, shares = bench.plan.tenth_of_full, Counter()
    slices = bench.slices(size)
    for slice_ in slices:
        shares[shard_of(f"{slice_.namespace}/{slice_.service}", _SHARDS)] += len(slice_.endpoints)
    with fake_eureka() as server, ExitStack() as stack:
        with bench.mirror(slices, *to_fake(server)) as run:
            run.until_stored(server, size)
        options = (*to_fake(server), f"--shards={_SHARDS}")
        runs = {
            shard: stack.enter_context(bench.mirror(slices, *options, f"--shard={shard}"))
            for shard in shares
        }
        seconds = max(run.until_registered(shares[shard]) for shard, run in runs.items())
        yield Figure(f"instances in a shard, of {size:,}", list(shares.values()))
        yield Figure("start to all adopted", [seconds], "s")
        yield Figure("peak memory of a shard", [run.peak_mib for run in runs.values()], "MiB")
        yield Figure("records rewritten or removed", [server.counts()["writes"] - size], at_most=0)


def _fill(bench: Bench, run: Run, server: FakeEureka, size: int) -> _Fill:
    servers_cpu = bench.cluster.cpu
    first = run.until(lambda: server.counts()["writes"] > 0, "a first write")
    servers_cpu, our_cpu = bench.cluster.cpu - servers_cpu, run.cpu
    whole = run.until_stored(server, size)
    return _Fill(whole, whole - first, our_cpu, servers_cpu)


def _fill_figures(name: str, fills: list[_Fill]) -> Iterator[Figure]:
    yield Figure(f"{name}: start to full", [each.whole for each in fills], "s")
    yield Figure("of that, from the first write on", [each.writing for each in fills], "s")
    yield Figure("our CPU before the first write", [each.our_cpu for each in fills], "s")
    yield Figure("the API server's and etcd's", [each.servers_cpu for each in fills], "s")


def _fill_a_tenth(bench: Bench) -> _Fill:
    size = bench.plan.tenth_of_full
    with fake_eureka() as server, bench.mirror(bench.slices(size), *to_fake(server)) as run:
        return _fill(bench, run, server, size)


def _restart(bench: Bench, server: FakeEureka) -> Iterator[Figure]:
    size, writes = bench.plan.full, server.counts()["writes"]
    with bench.mirror(bench.slices(size), *to_fake(server)) as run:
        renewed = run.until(lambda: server.gaps().all_renewed_since > run.began, "all renewals")
        yield Figure("restart to all renewed", [renewed], "s")
        run.until_registered(size)
        time.sleep(bench.plan.window)  # Its peak may come with a listing beside every actor.
        yield Figure("peak memory after the restart", [run.peak_mib], "MiB", at_most=_MAX_MIB)
    yield Figure("records rewritten or removed", [server.counts()["writes"] - writes], at_most=0)
