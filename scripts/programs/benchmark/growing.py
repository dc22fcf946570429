"""How time and memory grow with the cluster, and how shards divide them."""

import time
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from contextlib import ExitStack

from adapters.core.scope import shard_of
from scripts.programs.benchmark import bare
from scripts.programs.benchmark.bench import Bench
from scripts.programs.benchmark.changing import withdrawal_delay
from scripts.programs.benchmark.figures import Figure
from tests.harness.fakes.eureka import FakeEureka, Write

_MEMORY_MIB = 700
_LINEAR = 1.5  # The most that an instance may cost above the middle size, against below it.
_SHARDS = 3
_WITHDRAWALS = 5
_GROWING = (("start to full", "s"), ("peak memory by then", "MiB"), ("stop", "s"))


def scale(bench: Bench) -> Iterator[Figure]:
    """A cold start and a stop that deregisters, at three sizes."""
    small, middle, large = sizes = bench.plan.sizes
    medians = defaultdict(dict)
    for size in sizes:
        times = 1 if size == large else bench.plan.repeats  # That one takes minutes.
        repeats = [_start_and_stop(bench, size) for _ in range(times)]
        *columns, left = zip(*repeats, strict=True)
        for (what, unit), samples in zip(_GROWING, columns, strict=True):
            yield (figure := Figure(f"{size:,}: {what}", samples, unit))
            medians[what][size] = figure.median
        yield Figure(f"{size:,}: left when the stop ran out of time", left, at_most=0)
    for what, at in medians.items():
        below = (at[middle] - at[small]) / (middle - small)
        above = (at[large] - at[middle]) / (large - middle)
        name = f"{what}: slope above {middle:,} to slope below"
        yield Figure(name, [above / below if below else 0], "x", at_most=_LINEAR)


def leases(bench: Bench) -> Iterator[Figure]:
    """One process holds the largest size for a while, and is then restarted."""
    plan, size = bench.plan, bench.plan.sizes[-1]
    slices, lease = bench.slices(size), 3 * plan.heartbeat
    with FakeEureka() as server:
        options = ("--to-eureka", server.url, "--on-exit=keep")
        with bench.mirror(slices, *options) as run:
            run.until_registered(size)
            cpu = run.cpu
            time.sleep(plan.window)
            percent = 100 * (run.cpu - cpu) / plan.window
            delays = [withdrawal_delay(bench, server, slices[n]) for n in range(_WITHDRAWALS)]
            peak, threads, held_until = run.peak_mib, run.threads, time.monotonic()
            stop = run.stop()
        with bench.mirror(slices, *options) as run:
            adoption = run.until_registered(size)
            adoption_peak = run.peak_mib
        ended, writes = time.monotonic(), server.writes()
    yield Figure(f"{size:,}: share of a core", [percent], "%")
    yield Figure("peak memory", [peak], "MiB", at_most=_MEMORY_MIB)
    yield Figure("threads", [threads])
    yield Figure("slice written to registry written", delays, "ms")
    yield Figure("longest time unrenewed", [_max_gap(writes, held_until)], "s", at_most=lease)
    yield Figure("stop that keeps the records", [stop], "s")
    yield Figure("restart to all adopted", [adoption], "s")
    yield Figure("peak memory by then", [adoption_peak], "MiB", at_most=_MEMORY_MIB)
    yield Figure("longest, with the restart", [_max_gap(writes, ended)], "s", at_most=lease)
    rewrites = _rewrites(writes, size + 2 * _WITHDRAWALS)
    yield Figure("writes that nothing called for", [rewrites], at_most=0)


def shards(bench: Bench) -> Iterator[Figure]:
    """Three processes take over a registry that holds the largest size."""
    size, shares = bench.plan.sizes[-1], Counter()
    slices = bench.slices(size)
    for slice_ in slices:
        shares[shard_of(f"{slice_.namespace}/{slice_.service}", _SHARDS)] += len(slice_.endpoints)
    with FakeEureka() as server, ExitStack() as stack:
        bare.send(server.port, bare.eureka_registrations(slices))
        options = ("--to-eureka", server.url, f"--shards={_SHARDS}")
        runs = {
            shard: stack.enter_context(bench.mirror(slices, *options, f"--shard={shard}"))
            for shard in shares
        }
        seconds = [run.until_registered(shares[shard]) for shard, run in runs.items()]
        peaks, writes = [run.peak_mib for run in runs.values()], server.writes()
    yield Figure(f"instances in a shard, of {size:,}", list(shares.values()))
    yield Figure("start to all adopted", seconds, "s")
    yield Figure("peak memory of a shard", peaks, "MiB")
    yield Figure("writes that nothing called for", [_rewrites(writes, size)], at_most=0)


def _start_and_stop(bench: Bench, size: int) -> tuple[float, float, float, int]:
    slices = bench.slices(size)
    with (
        FakeEureka() as server,
        bench.mirror(slices, "--to-eureka", server.url, "--on-exit=deregister") as run,
    ):
        start, peak = run.until_registered(size), run.peak_mib
        assert server.counts()["instances"] == size
        return start, peak, run.stop(), server.counts()["instances"]


def _max_gap(writes: Iterable[Write], until: float) -> float:
    longest, latest = 0.0, {}
    for write in writes:
        if write.at <= until:
            longest = max(longest, write.at - latest.get(write.id, write.at))
            latest[write.id] = write.at
    return max(longest, until - min(latest.values()))


def _rewrites(writes: Iterable[Write], expected: int) -> int:
    return sum(write.verb != "renew" for write in writes) - expected
