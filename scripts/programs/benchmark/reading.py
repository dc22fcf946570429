"""What it costs to read a long log."""

import resource
import signal
import time
from collections.abc import Iterator

import orjson

from scripts.programs.benchmark.bench import Bench, fake_eureka, to_fake
from scripts.programs.benchmark.figures import Figure, ratios

_BYTES_FOR_AN_INSTANCE = 20_000
_MAX_SECONDS_A_BYTE = 13 / 3 / 200e6


def tree(bench: Bench) -> Iterator[Figure]:
    """`svcmirror tree` on 200 MB from a pipe: a real process's log, over and over."""
    one_life, size = _log_of_a_life(bench), bench.plan.instances * _BYTES_FOR_AN_INSTANCE
    log = one_life * max(1, round(size / len(one_life)))
    ours, loops = [], []
    for _ in range(bench.plan.repeats):
        before = _cpu_of_children()
        shown = bench.command("tree", input=log)
        ours.append(_cpu_of_children() - before)
        assert "eureka" in shown.stdout, shown.stderr
        lines, before = log.splitlines(), time.thread_time()
        for line in lines:
            orjson.loads(line)
        loops.append(time.thread_time() - before)
    goal = round(len(log) * _MAX_SECONDS_A_BYTE, 1)
    yield Figure(f"CPU for {len(log) / 1e6:.0f} MB, {len(lines):,} lines", ours, "s", at_most=goal)
    yield Figure("CPU to parse each line's JSON, and no more", loops, "s")
    yield Figure("times that", ratios(ours, loops), "x")


def _log_of_a_life(bench: Bench) -> str:
    """A start, a fill and a snapshot."""
    size = bench.plan.instances
    with fake_eureka() as server, bench.mirror(bench.slices(size), *to_fake(server)) as run:
        run.until_registered(size)
        run.daemon.signal(signal.SIGUSR1)
        run.daemon.wait_for("snapshot finished")
        return run.daemon.output.rpartition("\n")[0] + "\n"


def _cpu_of_children() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime
