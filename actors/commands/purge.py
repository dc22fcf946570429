"""`svcmirror purge`: removes what an installation wrote."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import click

from actors.commands.output import say
from actors.commands.sectioned import SectionedCommand
from actors.commands.survey import read_target, session
from actors.flows.assembly import offline_flows
from actors.settings import ClusterSettings, Settings
from adapters.errors import MirrorError
from adapters.gate import Gate
from adapters.kube.manifests import ManifestWatches
from adapters.model import Record
from adapters.ports import Target

_MOST_SHOWN = 20


@click.command(cls=SectionedCommand)
@click.option("-y", "--yes", is_flag=True, help="Do not ask.")
def purge(settings: Settings, yes: bool) -> int:
    """Remove the records that this owner and installation wrote.

    Stop the daemon first, or it will write them again. Give it the daemon's options: only records
    in their scope are removed.
    """
    gate = Gate()
    no_cluster = None if _needs_cluster(settings, gate) else ManifestWatches(())
    with session(settings, gate, no_cluster) as (flows, _):
        doomed = [[r for r in read_target(f).values() if f.covers(r.source)] for f in flows]
        for flow, records in zip(flows, doomed, strict=True):
            say(f"{flow.name}: {len(records)} to remove")
            _show(sorted(f"- {record.id}  {record.source}" for record in records))
        if not any(doomed):
            return 0
        if not yes and not _confirmed(sum(map(len, doomed))):
            raise MirrorError("nothing was removed: answer yes, or pass --yes")
        failed = False
        for flow, records in zip(flows, doomed, strict=True):
            failures = _remove(flow.target, records)
            say(f"{flow.name}: {len(records) - len(failures)} removed")
            _show(failures)
            failed |= bool(failures)
    return int(failed)


def _needs_cluster(settings: Settings, gate: Gate) -> bool:
    """A registry must be cleaned even after its cluster is gone."""
    flows = offline_flows(settings, gate)
    return not (flows and settings[ClusterSettings].owner) or any(f.in_cluster for f in flows)


def _confirmed(count: int) -> bool:
    try:
        return click.confirm(f"Remove {count} in all?")
    except click.Abort:
        return False


def _remove(target: Target[Any], records: Sequence[Record[Any]]) -> list[str]:
    def remove(batch: Sequence[Record[Any]]) -> Sequence[MirrorError | None]:
        try:
            return target.deregister_all(batch)
        except MirrorError as error:
            return [error] * len(batch)

    size = target.batch_size
    batches = [records[start : start + size] for start in range(0, len(records), size)]
    with ThreadPoolExecutor(target.workers) as pool:
        errors = [error for results in pool.map(remove, batches) for error in results]
    return [f"! {r.id} is still there: {e}" for r, e in zip(records, errors, strict=True) if e]


def _show(lines: Sequence[str]) -> None:
    for line in lines[:_MOST_SHOWN]:
        say(f"  {line}")
    if len(lines) > _MOST_SHOWN:
        say(f"  and {len(lines) - _MOST_SHOWN} more")
