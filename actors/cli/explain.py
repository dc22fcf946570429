"""`svcmirror explain`: why one object is or is not mirrored."""

from collections.abc import Iterable
from typing import Any

import click

from actors.app.flows.catalog import flow_builders
from actors.app.flows.gates import unattended_gates
from actors.app.settings import Settings
from actors.cli.dry_run import DryRun, Session, dry_run, example_export, read_shared_names, session
from actors.cli.output import say
from actors.cli.sectioned import SectionedCommand
from actors.context import Flow
from adapters.core.errors import Unavailable
from adapters.core.model import Desired, ObjectRef, Problem, Record
from adapters.core.options import Parsed
from adapters.core.write_fence import WriteFence
from adapters.kube.events import read_events

_MAX_RECORDS_SHOWN = 20


def _parse_name(text: str) -> tuple[str, str]:
    namespace, _, name = text.partition("/")
    if not namespace or not name or "/" in name:
        raise ValueError(f"{text!r} is not NAMESPACE/NAME: write it like shop/cart")
    return namespace, name


@click.command(cls=SectionedCommand)
@click.argument("name", metavar="NAMESPACE/NAME", type=Parsed("name", _parse_name))
def explain(settings: Settings, name: tuple[str, str]) -> None:
    """Say why an object is or is not mirrored, and how to fix it.

    Give it the daemon's options: they decide the answer.

    \b
      svcmirror explain shop/cart --to-eureka http://eureka:8761/eureka
    """
    fence = WriteFence(read_only=True)
    named = flow_builders(settings, fence)
    with session(named or example_export(settings, fence), settings, fence) as opened:
        read_shared_names(opened.flows, compares=bool(named))
        for flow in opened.flows:
            refs = [ObjectRef(kind, *name) for kind in flow.source.kinds]
            found, compared = _dry_run(flow, refs, compares=bool(named))
            known = [ref for ref in refs if found.desired[ref].present]
            for ref in known or refs[:1]:
                _explain(flow, ref, found, opened, compared=compared)
                if opened.kube and found.desired[ref].dead:
                    _print_problems(unattended_gates(settings, flow, opened.kube, ref))
            for error in found.unread:
                say(f"  cause: {error}")
            for warning in flow.source.warnings():
                say(f"  warning: {warning}")


def _dry_run(flow: Flow, refs: list[ObjectRef], *, compares: bool) -> tuple[DryRun, bool]:
    """If the target is down, says so and still explains what the source wants."""
    try:
        return dry_run(flow, compares=compares, only=refs), compares
    except Unavailable as error:
        found = dry_run(flow, compares=False, only=refs)
        return found._replace(unread=[f"the target cannot be read: {error}"]), False


def _explain(flow: Flow, ref: ObjectRef, found: DryRun, opened: Session, *, compared: bool) -> None:
    desired, records = found.desired[ref], found.planner.objects.get(ref)
    wanted = records.wanted if records else {}
    stored = {key: record for key, record in found.stored.items() if record.source == ref}
    say(f"{flow.name}: {ref} {_summary(desired, len(wanted))}")
    if desired.share:
        say(f"  traffic: {desired.share}")
    problems = dict.fromkeys([*desired.problems, *(records.problems if records else ())])
    _print_problems(problems)

    statuses = {key: _status(flow, record, stored.get(key)) for key, record in wanted.items()}
    statuses |= {key: "stored, but no longer wanted" for key in stored if key not in wanted}
    rows = sorted(statuses.items(), key=lambda row: (row[1] == "registered", row))
    for key, status in rows[:_MAX_RECORDS_SHOWN]:
        say(f"  {key}: {status}" if compared else f"  {key}")
    if len(rows) > _MAX_RECORDS_SHOWN:
        say(f"  and {len(rows) - _MAX_RECORDS_SHOWN} more")

    if compared and any(statuses[key] != "registered" for key in wanted):
        refusals = [each for each in _reported(desired, opened) if each not in problems]
        _print_problems(refusals, "reported")
        if not refusals:
            say("  mend: check that svcmirror runs with these options, and read `svcmirror tree`")
            if lag := flow.target.listing_lag:
                say(f"  note: the target's listing may be up to {lag:g} s behind")


def _summary(desired: Desired, records: int) -> str:
    if records:
        return f"is mirrored as {records} record{'s' if records > 1 else ''}"
    if desired.waiting:
        return "cannot be decided yet"
    if desired.present or desired.problems:
        return "is not mirrored"
    return "is not mirrored: there is no such object in this flow's scope"


def _status(flow: Flow, record: Record[Any], stored: Record[Any] | None) -> str:
    if stored is None:
        return "not registered"
    is_current = stored is record or flow.target.matches(record, stored)
    return "registered" if is_current else "registered, but out of date"


def _reported(desired: Desired, opened: Session) -> list[Problem]:
    """Only the daemon, which writes, can know why the target refused a record."""
    if opened.kube is None or desired.subject is None:
        return []
    try:
        return read_events(opened.kube, desired.subject)
    except Unavailable as error:
        say(f"  note: its Events cannot be read: {error}")
        return []


def _print_problems(problems: Iterable[Problem], label: str = "cause") -> None:
    for problem in problems:
        say(f"  {label}: {problem.cause} ({problem.reason})")
        if problem.mend:
            say(f"  mend: {problem.mend}")
