"""The program behind `scripts/benchmark`."""

import itertools
import os
import platform
import signal
import sys
import tempfile
import time
import traceback
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import click

from scripts.programs.benchmark import changing, filling, growing, importing, reading, resting
from scripts.programs.benchmark.bench import ENVIRONMENT, Bench, Plan
from scripts.programs.benchmark.cluster import running_cluster
from tests.harness.servers.tools import Unavailable

# The rows of one stage mostly wait, and so run side by side.
USUAL_STAGES = (
    [filling.fake],
    [filling.tls],
    [filling.eureka],
    [filling.consul],
    [changing.overtaking],
    [changing.changes],
    [changing.wide],
    [resting.rest],
    [resting.unused, importing.imports, filling.slow],
    [reading.tree],
    [growing.shards],
)
LARGE_STAGES = ([growing.removal], [growing.full])
ROWS = {row.__name__: row for stage in (*USUAL_STAGES, *LARGE_STAGES) for row in stage}
_SIZE_STEP = 40  # Half of it is one Service.


@click.command(epilog="\b\nRows:\n" + "\n".join(f"  {n:11} {r.__doc__}" for n, r in ROWS.items()))
@click.argument("rows", nargs=-1, type=click.Choice(list(ROWS)), metavar="[ROW]...")
@click.option(
    "--instances",
    type=click.IntRange(_SIZE_STEP),
    default=Plan.instances,
    show_default=True,
    help="The usual size. The largest is 15 times it.",
)
@click.option("--repeats", type=click.IntRange(1), default=Plan.repeats, show_default=True)
@click.option(
    "--window",
    type=click.FloatRange(1),
    default=Plan.window,
    show_default=True,
    help="Seconds in one repeat of a steady state. svcmirror's intervals shrink with it.",
)
def main(rows: tuple[str, ...], instances: int, repeats: int, window: float) -> None:
    """Measures svcmirror against real servers on loopback: these rows, or all.

    Prints medians, with the least and the most in brackets. A missed goal is marked, and only a
    row that could not be measured fails the run. Needs Linux, a quiet machine and 16 GiB.
    """
    if instances % _SIZE_STEP:
        raise click.BadParameter(f"use a multiple of {_SIZE_STEP}", param_hint="--instances")
    settings = " ".join(f"{name}={value}" for name, value in ENVIRONMENT.items())
    click.echo(f"{os.cpu_count()} cores, Python {platform.python_version()}, {settings}")
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that etcd's files go too.
    plan, began, measured = Plan(instances, repeats, window), time.monotonic(), []
    try:
        # An API server with room for a full cluster is slow while it first touches that memory.
        for stages, pods in ((USUAL_STAGES, 2 * instances), (LARGE_STAGES, plan.full)):
            names = ([row.__name__ for row in stage] for stage in stages)
            chosen = ([name for name in stage if name in rows or not rows] for stage in names)
            measured += _run_on_one_cluster(list(filter(None, chosen)), plan, pods)
    except Unavailable as missing:
        raise click.ClickException(str(missing)) from None
    click.echo(f"\nIn all it took {time.monotonic() - began:.0f} s")
    sys.exit(0 if all(measured) else 1)


def _run_on_one_cluster(stages: list[list[str]], plan: Plan, pods: int) -> list[bool]:
    if not stages:
        return []
    with tempfile.TemporaryDirectory() as home, running_cluster(Path(home), pods) as cluster:
        click.echo(f"\nRoom for {pods:,} Pods, each {cluster.storage.pod_bytes:,} bytes of JSON")
        bench = Bench(cluster, Path(home), plan)
        return [measured for stage in stages for measured in _run_stage(stage, bench)]


def _run_stage(names: list[str], bench: Bench) -> list[bool]:
    """The first row prints as it goes, and the others after it."""
    held = {name: [] for name in names[1:]}
    with ThreadPoolExecutor() as threads:
        others = [threads.submit(_report, name, bench, held[name].append) for name in held]
        first = _report(names[0], bench, click.echo)
    for line in itertools.chain(*held.values()):
        click.echo(line)
    return [first, *(other.result() for other in others)]


def _report(name: str, bench: Bench, say: Callable[[object], None]) -> bool:
    say(f"\n{name}: {ROWS[name].__doc__}")
    began = time.monotonic()
    try:
        for figure in ROWS[name](bench):
            say(figure)
    except Exception:
        say(traceback.format_exc())  # The other rows are still worth their time.
        return False
    say(f"  (this row took {time.monotonic() - began:.0f} s)")
    return True


if __name__ == "__main__":
    main(prog_name="scripts/benchmark")
