import itertools
import math
import shutil
import signal
import statistics
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import click

from scripts.programs.soak import trends
from scripts.programs.soak.faults import schedule
from scripts.programs.soak.soak import REFILL_RATE, Soak, servers

_SABOTAGES = ["drop-live", "take-foreign", "keep-dead", "flood", "leak", "hoard"]


@click.command(context_settings={"show_default": True})
@click.option("--faults", "count", default=300, type=click.IntRange(1), help="How many rounds.")
@click.option("--minutes", default=math.inf, help="Begin no fault after this long.")
@click.option("--seed", default=1, help="Fixes the faults' order and lengths, and the rollouts.")
@click.option("--limit", default=20.0, help="Seconds from a fault's end to convergence.")
@click.option("--only", default="", metavar="TEXT", help="Only faults with this in their name.")
@click.option("--sabotage", type=click.Choice(_SABOTAGES), help="Run a mirror that breaks a rule.")
def main(
    count: int, minutes: float, seed: int, limit: float, only: str, sabotage: str | None
) -> None:
    """Run rollouts through two replicas while they, the servers and the network fail.

    Everything runs on loopback. Exits with 1 at the first violation, and then keeps the logs.
    """
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)
    logs, began = Path(tempfile.mkdtemp(prefix="svcmirror-soak-")), time.monotonic()
    click.echo(f"Starting the servers. The logs are in {logs}")
    with servers() as started, Soak(started, logs, seed, limit) as soak:
        soak.start(sabotage=sabotage)
        if not any(only in name for name in soak.faults):
            raise click.UsageError(f"--only matches none of: {', '.join(soak.faults)}")
        rounds = (each for each in schedule(soak.faults, seed) if only in each[0].name)
        for number, faults in enumerate(itertools.islice(rounds, count), 1):
            if soak.checker.violations or time.monotonic() - began > 60 * minutes:
                break
            struck = time.strftime("%X")
            soak.suffer(faults)
            soak.measure()
            seconds, name = soak.convergence[-1]
            slowest = f"  {soak.checker.last_difference}" if seconds > limit / 4 else ""
            click.echo(f"{struck} {number:4} {name:52} {seconds:5.1f} s{slowest}")
        soak.finish()
        soak.judge_logs()
        soak.judge_trends()
        click.echo(f"\nSeed {seed}, {time.monotonic() - began:.0f} s in all")
        click.echo("\n".join(_summary(soak)))
        violations = list(soak.checker.violations)
        for server in (started.plane.api_server, started.eureka, started.consul):
            shutil.copy(server.log, logs / f"{server.label}.log")
    for rule, detail in violations[:20]:
        click.echo(f"VIOLATION, {rule}: {detail}")
    if violations:
        sys.exit(f"{len(violations)} violations. The logs are kept in {logs}")
    shutil.rmtree(logs)
    click.echo("No violation")


def _summary(soak: Soak) -> Iterator[str]:
    overlapping = sum("+" in name for _, name in soak.convergence)
    yield f"Faults        {len(soak.convergence)}, and {overlapping} more during those"
    yield f"Workload      {soak.history.changes} changes"
    yield f"Takeovers     {soak.replicas.lease().get('leaseTransitions', 0)}"
    for verb in ("register", "deregister"):
        seen = sorted(soak.checker.seen.items())
        yield f"{verb.title():13} " + ", ".join(f"{t} {n}" for (t, v), n in seen if v == verb)
    if soak.convergence:
        median = statistics.median(seconds for seconds, _ in soak.convergence)
        worst, name = max(soak.convergence)
        yield f"Convergence   median {median:.1f} s, worst {worst:.1f} s ({name})"
    for name, bursts in sorted(soak.bursts.items()):
        ahead = f"at most {max(bursts):.0f} records ahead of {REFILL_RATE} a second"
        yield f"Refills       {name} {len(bursts)}, {ahead}"
    if len(soak.usage) < trends.FEWEST_SAMPLES:
        yield f"Resources     not judged in under {trends.FEWEST_SAMPLES} faults"
        return
    for name, early, late in zip(
        trends.Usage._fields, *trends.early_and_late(soak.usage), strict=True
    ):
        yield f"{name.title():13} {early:.1f} early, {late:.1f} late"
    parts = ", ".join(f"{each:.1f}" for each in trends.memory_by_part(soak.usage))
    yield f"Memory        {parts} MiB in each sixth of the run"
    if len(soak.usage) < trends.FEWEST_TO_LEVEL_OFF:
        yield f"Levelling off not judged in under {trends.FEWEST_TO_LEVEL_OFF} faults"
    else:
        grown, allowed = trends.late_growth(soak.usage), trends.ALLOWED_LATE_MEBIBYTES
        yield f"Levelling off {grown:+.1f} MiB over the last third, of {allowed} allowed"


if __name__ == "__main__":
    main(prog_name="scripts/soak")
