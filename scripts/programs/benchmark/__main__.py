"""The program behind `scripts/benchmark`."""

import os
import platform
import sys
import tempfile
import time
import traceback
from pathlib import Path

import click

from scripts.programs.benchmark import changing, filling, growing, resting
from scripts.programs.benchmark.bench import ENVIRONMENT, Bench, Plan
from tests.harness.servers.kubernetes import ControlPlane
from tests.harness.servers.tools import Unavailable

# The largest come last: their Pods would burden the API server during the others.
ROWS = {
    row.__name__: row
    for row in (
        filling.fake,
        filling.eureka,
        filling.slow,
        filling.consul,
        changing.overtaking,
        changing.changes,
        changing.wide,
        resting.rest,
        growing.scale,
        growing.leases,
        growing.shards,
    )
}
_SIZE_STEP = 200  # A tenth of it is one Service.


@click.command(epilog="\b\nRows:\n" + "\n".join(f"  {n:11} {r.__doc__}" for n, r in ROWS.items()))
@click.argument("rows", nargs=-1, type=click.Choice(list(ROWS)), metavar="[ROW]...")
@click.option(
    "--instances",
    type=click.IntRange(_SIZE_STEP),
    default=Plan.instances,
    show_default=True,
    help="The usual size. The smallest is a tenth of it, the largest five times it.",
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
    row that could not be measured fails the run. Needs Linux and a quiet machine.
    """
    if instances % _SIZE_STEP:
        raise click.BadParameter(f"use a multiple of {_SIZE_STEP}", param_hint="--instances")
    settings = " ".join(f"{name}={value}" for name, value in ENVIRONMENT.items())
    click.echo(f"{os.cpu_count()} cores, Python {platform.python_version()}, {settings}")
    try:
        with ControlPlane(controllers=()) as plane, tempfile.TemporaryDirectory() as home:
            bench = Bench(plane, Path(home), Plan(instances, repeats, window))
            measured = [_report(name, bench) for name in ROWS if name in rows or not rows]
    except Unavailable as missing:
        raise click.ClickException(str(missing)) from None
    sys.exit(0 if all(measured) else 1)


def _report(name: str, bench: Bench) -> bool:
    click.echo(f"\n{name}: {ROWS[name].__doc__}")
    began = time.monotonic()
    try:
        for figure in ROWS[name](bench):
            click.echo(figure)
    except (AssertionError, OSError, RuntimeError, Unavailable):
        traceback.print_exc()  # The other rows are still worth their time.
        return False
    click.echo(f"  (this row took {time.monotonic() - began:.0f} s)")
    return True


if __name__ == "__main__":
    main(prog_name="scripts/benchmark")
