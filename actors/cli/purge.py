"""`svcmirror purge`: removes what an installation wrote."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import click

from actors.app.flows.catalog import flow_builders
from actors.app.flows.wiring import FlowBuilder
from actors.app.settings import ClusterSettings, Settings
from actors.cli.bulk import deregister_all
from actors.cli.dry_run import read_target, session
from actors.cli.output import say
from actors.cli.progress import progress
from actors.cli.sectioned import SectionedCommand
from actors.context import Flow
from adapters.controllers.transcoding.target import EnvoyFilters
from adapters.controllers.transcoding.temporary import TemporaryObjects
from adapters.core.errors import MirrorError
from adapters.core.interfaces import Target
from adapters.core.model import Record
from adapters.core.write_fence import WriteFence
from adapters.kube.offline.manifests import ManifestWatches

_MAX_SHOWN = 20


class _Removal(NamedTuple):
    title: str
    items: Sequence[str]
    run: Callable[[], list[str]]  # Returns a line for each item that is still there.


@click.command(cls=SectionedCommand)
@click.option("-y", "--yes", is_flag=True, help="Do not ask.")
def purge(settings: Settings, yes: bool) -> int:
    """Remove the records that this owner and installation wrote.

    Stop the daemon first, or it will write them again. Give it the daemon's options: only records
    in their scope are removed.

    \b
      svcmirror purge --to-consul http://consul:8500 --installation prod
    """
    fence = WriteFence()
    fence.close()  # A target may delete leftovers by itself, which must wait for the user's yes.
    builders = flow_builders(settings, fence)
    no_cluster = None if _needs_cluster(builders, settings) else ManifestWatches(())
    with session(builders, settings, fence, no_cluster) as (flows, *_):
        removals = [removal for flow in flows for removal in _removals(flow)]
        for title, items, _ in removals:
            say(f"{title}: {len(items)} to remove")
            _show(sorted(f"- {item}" for item in items))
        if not (count := sum(len(removal.items) for removal in removals)):
            return int(_missed_a_node(flows))
        if not yes and not _confirmed(count):
            raise MirrorError("nothing was removed: answer yes, or pass --yes")
        fence.open_until(math.inf)
        failed = False
        for title, items, run in removals:
            failures = run()
            say(f"{title}: {len(items) - len(failures)} removed")
            _show(failures)
            failed |= bool(failures)
        failed |= _missed_a_node(flows)
    return int(failed)


def _missed_a_node(flows: Sequence[Flow]) -> bool:
    errors = [error for flow in flows for error in flow.target.flush()]
    _show([f"! a node may still have records: {error}" for error in errors])
    return bool(errors)


def _removals(flow: Flow) -> Iterator[_Removal]:
    with progress(f"Reading {flow.name}"):
        records = [each for each in read_target(flow).values() if flow.covers(each.source)]
    items = [f"{record.id}  {record.source}" for record in records]
    yield _Removal(flow.name, items, partial(_remove, flow.target, records))
    if isinstance(flow.target, EnvoyFilters) and (temporary := flow.target.temporary):
        paths, failure = temporary.orphans()
        if failure:
            say(f"warning: temporary objects cannot be listed: {failure}", err=True)
        if paths:
            title = f"{flow.name}'s temporary objects"
            yield _Removal(title, paths, partial(_remove_temporary, temporary, paths))


def _remove_temporary(temporary: TemporaryObjects, paths: Sequence[str]) -> list[str]:
    return [f"! {path} is still there" for path in paths if not temporary.remove(path)]


def _needs_cluster(builders: Sequence[FlowBuilder], settings: Settings) -> bool:
    """With --owner, a registry can be purged even after its cluster is gone."""
    has_owner = bool(settings[ClusterSettings].owner)
    return not (builders and has_owner) or any(builder.in_cluster for builder in builders)


def _confirmed(count: int) -> bool:
    try:
        return click.confirm(f"Remove {count} in all?")
    except click.Abort:
        return False


def _remove(target: Target[Any], records: Sequence[Record[Any]]) -> list[str]:
    failures = []
    with progress("Removing", len(records)) as advance:
        for record, error in deregister_all(target, records):
            advance(1)
            if error:
                failures.append(f"! {record.id} is still there: {error}")
    return failures


def _show(lines: Sequence[str]) -> None:
    for line in lines[:_MAX_SHOWN]:
        say(f"  {line}")
    if len(lines) > _MAX_SHOWN:
        say(f"  and {len(lines) - _MAX_SHOWN} more")
