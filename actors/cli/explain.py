"""`svcmirror explain`: why one object is or is not mirrored."""

from collections.abc import Iterable, Sequence
from typing import Any

import click

from actors.app.flows.catalog import flow_builders
from actors.app.flows.gates import unattended_gates
from actors.app.settings import ClusterSettings, Settings
from actors.cli.dry_run import (
    DryRun,
    Session,
    dry_run_anyway,
    example_export,
    read_shared_names,
    session,
)
from actors.cli.output import say
from actors.cli.progress import progress
from actors.cli.sectioned import SectionedCommand
from actors.cli.standing import Standing, Verdict, mends, standing
from actors.context import Flow
from actors.messages import Records
from adapters.core.errors import BadSetting, Unavailable
from adapters.core.model import Desired, ObjectRef, Problem, Record
from adapters.core.neighbours import Origin
from adapters.core.options import TEXT
from adapters.core.write_fence import WriteFence
from adapters.kube.events import read_events

_MAX_RECORDS_SHOWN = 20


def _parse_name(text: str, namespaces: Sequence[str]) -> tuple[str, str]:
    """As with kubectl, -n may give the namespace."""
    parts = [part.strip() for part in text.lower().split("/")]
    if len(parts) == len(namespaces) == 1:
        parts.insert(0, namespaces[0])
    if len(parts) != 2 or not all(parts):
        raise BadSetting(f"{text!r} is not NAMESPACE/NAME: write it like shop/cart")
    return parts[0], parts[1]


@click.command(cls=SectionedCommand)
@click.argument("typed", metavar="NAMESPACE/NAME", type=TEXT)
def explain(settings: Settings, typed: str) -> None:
    """Say why an object is or is not mirrored, and how to fix it.

    Give it the daemon's options: they decide the answer.

    \b
      svcmirror explain shop/cart --to-eureka http://eureka:8761/eureka
      svcmirror explain cart -n shop
    """
    name = _parse_name(typed, settings[ClusterSettings].namespace)
    fence = WriteFence(read_only=True)
    named = flow_builders(settings, fence)
    with session(named or example_export(settings, fence), settings, fence) as opened:
        read_shared_names(opened.flows, compares=bool(named))
        unaware: list[tuple[Flow, list[ObjectRef], DryRun]] = []
        is_known = False
        for flow in opened.flows:
            refs = [ObjectRef(kind, *name) for kind in flow.source.kinds]
            with progress(f"Reading {flow.name}"):
                found = dry_run_anyway(flow, compares=bool(named), only=refs)
            known = _known(refs, found)
            is_known |= bool(known)
            if known or found.unread:
                _explain_flow(flow, known or refs[:1], found, settings, opened)
            else:
                unaware.append((flow, refs[:1], found))
        if not is_known:  # Beside an answer, "there is no such object" would only confuse.
            for each in unaware:
                _explain_flow(*each, settings, opened)


def _known(refs: list[ObjectRef], found: DryRun) -> list[ObjectRef]:
    """Those that exist or have records, or else the first that the flow has a word about."""
    stored = {record.source for record in found.stored.values()}
    real = [ref for ref in refs if found.desired[ref].present or ref in stored]
    noted = [ref for ref in refs if found.desired[ref].problems or found.desired[ref].waiting]
    return real or noted[:1]


def _explain_flow(
    flow: Flow, refs: list[ObjectRef], found: DryRun, settings: Settings, opened: Session
) -> None:
    for ref in refs:
        _explain(flow, ref, found, opened)
        if opened.kube and found.desired[ref].dead:
            _print_problems(unattended_gates(settings, flow, opened.kube, [ref])[ref])
    for error in found.unread:
        say(f"  cause: {error}")
    for warning in flow.source.warnings():
        say(f"  warning: {warning}")


def _explain(flow: Flow, ref: ObjectRef, found: DryRun, opened: Session) -> None:
    desired, records = found.desired[ref], found.planner.objects.get(ref)
    wanted = records.wanted if records else {}
    stored = {key: record for key, record in found.stored.items() if record.source == ref}
    is_blind = flow.in_cluster and found.compared and bool(found.unread)  # To a part of its source.
    say(f"{flow.name}: {ref} {_summary(desired, len(wanted), is_blind)}")
    if desired.share:
        say(f"  traffic: {desired.share}")
    standings = _standings(flow, wanted, stored, opened.us) if found.compared else []
    problems = list(dict.fromkeys([*desired.problems, *(records.problems if records else ())]))
    if any(each.holder for each in standings):  # The "other" instances are these very Pods.
        problems = [each for each in problems if each.reason != "NameJoined"]
    _print_problems(problems)

    if not found.compared:
        _print_some([f"  {key}"] for key in sorted(wanted))
        return
    _print_some(each.lines() for each in standings)
    for mend in mends(standings, opened.us):
        say(f"  mend: {mend}")
    if unwritten := [wanted[each.id] for each in standings if each.awaits_write]:
        _explain_unwritten(flow, unwritten, desired, opened)


def _standings(flow: Flow, wanted: Records, stored: Records, us: Origin) -> list[Standing]:
    found = [standing(flow.target, each, stored.get(key), us) for key, each in wanted.items()]
    found += (Standing(key, Verdict.UNWANTED) for key in stored if key not in wanted)
    return sorted(found, key=lambda each: each.rank)


def _explain_unwritten(
    flow: Flow, records: list[Record[Any]], desired: Desired, opened: Session
) -> None:
    """Only the daemon, which writes, can know why the target refused a record.

    An Event outlives its cause, so only those about these very records count.
    """
    refusals = []
    if opened.kube and desired.subject:
        try:
            fingerprints = set(map(flow.target.fingerprint, records))
            refusals = read_events(opened.kube, desired.subject, fingerprints)
        except Unavailable as error:
            say(f"  note: its Events cannot be read: {error}")
    _print_problems(refusals[-1:], "reported")
    if not refusals:
        say("  mend: check that svcmirror runs with these options, and read `svcmirror tree`")
        if lag := flow.target.listing_lag:
            say(f"  note: the target's listing may be up to {lag:g} s behind")


def _print_some(records: Iterable[list[str]]) -> None:
    """The lines of each of the first records."""
    records = list(records)
    for lines in records[:_MAX_RECORDS_SHOWN]:
        for line in lines:
            say(line)
    if len(records) > _MAX_RECORDS_SHOWN:
        say(f"  and {len(records) - _MAX_RECORDS_SHOWN} more")


def _summary(desired: Desired, records: int, is_blind: bool) -> str:
    if records:
        return f"is mirrored as {records} record{'s' if records > 1 else ''}"
    if desired.waiting or (is_blind and not desired.present):
        return "cannot be decided yet"
    if desired.present or desired.problems:
        return "is not mirrored"
    return "is not mirrored: there is no such object in this flow's scope"


def _print_problems(problems: Iterable[Problem], label: str = "cause") -> None:
    for problem in problems:
        say(f"  {label}: {problem.cause} ({problem.reason})")
        if problem.mend:
            say(f"  mend: {problem.mend}")
