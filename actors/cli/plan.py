"""`svcmirror plan`: what the daemon would write and remove."""

from collections.abc import Iterable, Mapping
from typing import Any

import click

from actors.app.flows.catalog import flow_builders
from actors.app.flows.gates import unattended_gates
from actors.app.flows.namespaces import missing_namespaces
from actors.app.settings import ClusterSettings, Settings
from actors.cli.dry_run import DryRun, dry_run, example_export, read_shared_names, session
from actors.cli.output import say, say_json
from actors.cli.progress import progress
from actors.cli.sectioned import SectionedCommand
from actors.context import Flow
from adapters.core.contents import plain
from adapters.core.model import ObjectRef, Problem, Record, Severity, why_out_of_service
from adapters.core.traffic import TrafficShare
from adapters.core.write_fence import WriteFence
from adapters.kube.client import KubeClient
from adapters.kube.offline.manifests import ManifestWatches

Json = dict[str, Any]

_SIGNS = {"add": "+", "change": "~", "remove": "-", "hold": "?"}


@click.command(cls=SectionedCommand)
@click.option(
    "-f",
    "--filename",
    "files",
    multiple=True,
    metavar="FILE",
    help="Read these manifests, and neither a cluster nor the target; repeatable; - is stdin.",
)
@click.option(
    "-o", "--output", type=click.Choice(["text", "json"]), default="text", help="JSON has it all."
)
@click.option("--strict", is_flag=True, help="Exit with status 1 if any object has a warning.")
def plan(settings: Settings, files: tuple[str, ...], output: str, strict: bool) -> int:
    """Show what would be added, changed and removed; write nothing.

    \b
      svcmirror plan --to-eureka http://eureka:8761/eureka -n shop
      helm template ./shop | svcmirror plan -f - --strict
    """
    fence = WriteFence(read_only=True)
    builders = flow_builders(settings, fence)
    manifests, warnings = None, []
    if files:
        builders = builders or example_export(settings, fence)
        manifests = ManifestWatches(files, *settings[ClusterSettings].namespace[:1])
        warnings = manifests.warnings
    with session(builders, settings, fence, manifests) as (flows, kube, _):
        if kube:
            warnings = [str(each) for each in missing_namespaces(settings, kube)]
        _warn(warnings)
        with progress("Reading"):
            read_shared_names(flows, compares=not files)
            plans = []
            for flow in flows:
                found = dry_run(flow, compares=not files)
                gates = _gate_problems(settings, flow, kube, found) if kube else {}
                plans.append(_plan_for(flow, found, gates))
        _warn(of_flows := [warning for flow in flows for warning in flow.source.warnings()])
        warnings = [*warnings, *of_flows]
    if output == "json":
        say_json({"flows": plans})
    else:
        for each in plans:
            _print(each)
    severities = {problem["severity"] for each in plans for problem in each["problems"]}
    unread = any(each["unread"] for each in plans)
    return int(unread or (strict and (bool(warnings) or Severity.WARNING.value in severities)))


def _warn(warnings: Iterable[str]) -> None:
    for warning in warnings:
        say(f"warning: {warning}", err=True)


def _gate_problems(
    settings: Settings, flow: Flow, kube: KubeClient, found: DryRun
) -> dict[ObjectRef, list[Problem]]:
    with_unready = (ref for ref, desired in found.desired.items() if desired.dead)
    return unattended_gates(settings, flow, kube, with_unready)


def _plan_for(flow: Flow, found: DryRun, gates: Mapping[ObjectRef, list[Problem]]) -> Json:
    add, change, out_of_service, unchanged = [], [], [], 0
    for record in _in_order(found.planner.wanted_records()):
        stored = found.stored.get(record.id)
        if stored is None:
            add.append(_entry(record))
        elif stored is record or flow.target.matches(record, stored):
            unchanged += 1
        else:
            differences = plain(flow.target.differences(record, stored))
            change.append(
                {**_entry(record), "stored": plain(stored.content), "differences": differences}
            )
        if stored and stored.out_of_service:
            out_of_service.append({**_entry(record), "status": stored.out_of_service})
    objects = found.planner.objects
    leaving = (each.record for records in objects.values() for each in records.leaving.values())
    kept = (record for records in objects.values() for record in records.kept.values())
    return {
        "flow": flow.name,
        "add": add,
        "change": change,
        "remove": [_entry(record) for record in _in_order(leaving) if record.id in found.stored],
        "hold": [_entry(record) for record in _in_order(kept)],
        "unchanged": unchanged,
        "out_of_service": out_of_service,
        "objects": [str(ref) for ref in sorted(objects) if objects[ref].desired.present],
        "problems": [
            {"source": str(ref), **problem._asdict(), "severity": problem.severity.value}
            for ref in sorted(objects)
            for problem in (*objects[ref].problems, *gates.get(ref, ()))
        ],
        "traffic": [
            {"source": str(ref), **share._asdict(), "reached": share.reached}
            for ref in sorted(objects)
            if (share := objects[ref].desired.share)
        ],
        "unread": found.unread,
    }


def _print(planned: Json) -> None:
    counts = [f"{len(planned[action])} to {action}" for action in ("add", "change", "remove")]
    held = [f"{len(planned['hold'])} held"] if planned["hold"] else []
    summary = ", ".join([*counts, *held, f"{planned['unchanged']} unchanged"])
    if drained := planned["out_of_service"]:
        summary += f"; {len(drained)} out of service"
    say(f"{planned['flow']}: {summary} (objects: {len(planned['objects'])})")
    for action, sign in _SIGNS.items():
        for entry in planned[action]:
            fields = f"  ({', '.join(_differences(entry))})" if action == "change" else ""
            say(f"  {sign} {entry['id']}  {entry['source']}{fields}")
    for entry in drained:
        say(f"  x {entry['id']}  {entry['source']}  {why_out_of_service(entry['status'])}")
    for entry in planned["traffic"]:
        share = TrafficShare(*(entry[field] for field in TrafficShare._fields))
        say(f"  % {entry['source']}: traffic {share}")
    for problem in planned["problems"]:
        say(f"  ! {problem['source']}: {problem['cause']}")
        if problem["mend"]:
            say(f"    mend: {problem['mend']}")
    for error in planned["unread"]:
        say(f"  ! {error}")


def _differences(entry: Json) -> list[str]:
    wanted, stored = entry["content"], entry["stored"]
    if not (isinstance(wanted, dict) and isinstance(stored, dict)):
        return ["content"]
    return [field for field in wanted | stored if wanted.get(field) != stored.get(field)]


def _in_order(records: Iterable[Record[Any]]) -> list[Record[Any]]:
    return sorted(records, key=lambda record: (record.source, record.id))


def _entry(record: Record[Any]) -> Json:
    return {
        "id": record.id,
        "source": str(record.source),
        "address": record.address,
        "content": plain(record.content),
    }
