"""Joins what each registry lists with what the flows want, name by name.

In: the states of state.py. Out: a Report. It is pure, and takes time in proportion to the number
of instances, so a daemon calls it on a thread of its own.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from actors.status.instances import count_healthy, instance_findings, instance_rows
from actors.status.pacing import paced
from actors.status.pods import ClusterPods
from actors.status.report import (
    Finding,
    ImportedObject,
    InstanceRow,
    MissingPod,
    NameRow,
    Place,
    Report,
    worst_first,
)
from actors.status.state import FlowState, ObjectState, RegistryState
from adapters.core.foreign import ForeignService
from adapters.core.model import ObjectRef, OwnerMark, Problem, Record, Severity
from adapters.core.neighbours import Origin
from adapters.core.traffic import FULL

_Key = tuple[str, str]  # An app and a name.
SEE_DAEMON = "check that svcmirror runs with these options, and read `svcmirror tree --unhealthy`"


class _Claim(NamedTuple):
    """An object of this cluster that has a name, wants it, or is imported from it."""

    flow: FlowState
    ref: ObjectRef

    @property
    def state(self) -> ObjectState:
        return self.flow.objects[self.ref]

    @property
    def problems(self) -> tuple[Problem, ...]:
        """With the notes, which the planner leaves out of its own list."""
        return *self.state.problems, *self.state.desired.problems

    @property
    def is_export(self) -> bool:
        return not self.flow.flow.in_cluster


def build_report(
    us: Origin,
    flows: Sequence[FlowState],
    registries: Sequence[RegistryState],
    pods: ClusterPods,
    unread: Iterable[str] = (),
) -> Report:
    rows, shown = [], set[tuple[str, ObjectRef]]()
    for registry in registries:
        if registry.services is None:  # A failed read is not an empty one.
            continue
        label = registry.label or registry.name
        own_flows = [each for each in flows if each.flow.name in registry.flows]
        for service, claims in paced(_claimed(us, registry, own_flows)):
            shown.update((each.flow.flow.name, each.ref) for each in claims)
            rows.append(_row(us, label, service, claims, pods))
    others = (
        Finding.of(ref, problem)
        for each in flows
        for ref in sorted(ref for ref in paced(each.objects) if (each.flow.name, ref) not in shown)
        for problem in each.objects[ref].problems
    )
    rows.sort(key=_trouble_first)
    return Report(tuple(rows), worst_first(others), tuple(unread))


def _claimed(
    us: Origin, registry: RegistryState, flows: Sequence[FlowState]
) -> Iterator[tuple[ForeignService, list[_Claim]]]:
    """Each name, with the objects that ask for it and, as a rename may be refused, that have it."""
    asking: dict[_Key, set[tuple[int, ObjectRef]]] = defaultdict(set)  # With their flows' numbers.
    for number, flow in enumerate(flows):
        for ref, state in paced(flow.objects.items()):
            for each in state.desired.names:
                if each.registry == registry.name:
                    asking[each.app, each.name].add((number, ref))

    def claims(found: Iterable[tuple[int, ObjectRef]]) -> list[_Claim]:
        return [_Claim(flows[number], ref) for number, ref in sorted(found)]

    marks = [OwnerMark(*us, flow.flow.name) for flow in flows]
    for service in registry.services or ():
        holding = {
            (number, source)
            for number, mark in enumerate(marks)
            for instance in service.instances
            if (source := mark.source_of(instance.metadata)) and source in flows[number].objects
        }
        yield service, claims(holding.union(asking.pop((service.app, service.name), ())))
    for (app, name), found in asking.items():
        yield ForeignService(name, (), app), claims(found)


def _row(
    us: Origin, registry: str, service: ForeignService, claims: list[_Claim], pods: ClusterPods
) -> NameRow:
    exports = [each for each in claims if each.is_export]
    instances = instance_rows(service.instances, us.owner, pods, [each.ref for each in exports])
    healthy = count_healthy(instances)
    problems = [
        *instance_findings(instances, is_wanted=any(c.state.wanted or c.is_export for c in claims)),
        *(Finding.of(each.ref, problem) for each in claims for problem in each.problems),
    ]
    if service.is_partial:
        cause, mend = "an ACL hides some of its instances", "let the token read all their nodes"
        problems.append(Finding("", "InstancesHidden", cause, mend))
    # Another cluster's Pod may have the same address as one of ours.
    here = {row.id for row in instances if row.place is not Place.OTHER_CLUSTER}
    addresses = {
        a for each in service.instances if each.id in here for a in (each.address, each.ip)
    }
    missing: list[MissingPod] = []
    for claim in exports:
        problems += _record_findings(us, claim, service, instances)
        missing += pods.missing(claim.ref, claim.state, addresses)
    imported = []
    for claim in (each for each in claims if not each.is_export):
        for record in claim.state.wanted.values():
            imported.append(_imported(claim, record))
            problems += _import_findings(us, imported[-1], claim.flow.holders.get(record.id))
    asked = [share.asked for each in exports if (share := each.state.desired.share)]
    return NameRow(
        registry=registry,
        app=service.app,
        name=service.name,
        healthy=healthy,
        share=round(100 * healthy.this_cluster / healthy.total, 1) if healthy.total else None,
        asked_share=min(sum(asked), FULL) if asked else None,
        sources=tuple(dict.fromkeys(str(each.ref) for each in exports)),
        problems=worst_first(problems),
        instances=tuple(instances),
        missing=tuple(missing),
        held=tuple(sorted(key for each in claims for key in each.state.held)),
        imported=tuple(imported),
    )


def _record_findings(
    us: Origin, claim: _Claim, service: ForeignService, rows: Sequence[InstanceRow]
) -> Iterator[Finding]:
    """Where the registry's records of one object differ from those that it should have."""
    source, state = str(claim.ref), claim.state
    see_daemon = SEE_DAEMON
    if lag := claim.flow.flow.target.listing_lag:
        see_daemon = f"if it lasts beyond the listing's lag of {lag:g} s, {SEE_DAEMON}"
    ips = {each.id: each.ip for each in service.instances}
    ours = [row for row in rows if (row.source, row.owner) == (source, us.owner)]
    listed = {text for row in ours for text in (row.address, ips[row.id])}
    wanted = {record.address for record in state.wanted.values()}
    if absent := wanted - listed - {""}:
        cause = f"the registry does not list {len(absent)} of its {len(wanted)} addresses"
        yield Finding(source, "NotRegistered", cause, see_daemon)
    if others := sorted({row.installation for row in ours} - {us.installation}):
        cause = f"installation {others[0]} has records of it, and this is {us.installation}"
        mend = f"give --installation {others[0]}, or purge that installation if it is gone"
        yield Finding(source, "OtherInstallation", cause, mend, Severity.NORMAL)
    if state.held:
        cause = f"the removal of {len(state.held)} of its records is held"
        mend = "send SIGUSR2 to the leader if they are really gone, or wait for --removal-hold"
        yield Finding(source, "RemovalHeld", cause, mend)
    kept = wanted | {record.address for record in state.held.values()}
    stale = [
        row
        for row in ours
        if row.healthy
        and row.installation == us.installation
        and kept.isdisjoint((row.address, ips[row.id]))
    ]
    if stale and "" not in kept:
        cause = f"{stale[0].socket} is still listed, though it should no longer be"
        yield Finding(source, "NotWithdrawn", cause, see_daemon)


def _imported(claim: _Claim, record: Record[Any]) -> ImportedObject:
    main = next(iter(record.content.values()))
    namespace, name = main["metadata"]["namespace"], main["metadata"]["name"]
    state = ""
    if claim.flow.stored is not None:
        stored = claim.flow.stored.get(record.id)
        is_current = stored and claim.flow.flow.target.matches(record, stored)
        state = "written" if is_current else "out of date" if stored else "missing"
    if holder := claim.flow.holders.get(record.id):
        state = f"written by installation {holder.installation}"
    host = next(iter(main["spec"].get("hosts", ())), f"{name}.{namespace}.svc")
    return ImportedObject(str(claim.ref), main["kind"], namespace, name, host, state)


def _import_findings(us: Origin, found: ImportedObject, holder: Origin | None) -> Iterator[Finding]:
    what = f"its {found.kind} {found.namespace}/{found.name}"
    if holder:
        cause = f"{what} is that of installation {holder.installation} (owner {holder.owner})"
        mend = f"give {holder.flags(us)}, or purge that installation if it is gone"
        yield Finding(found.source, "OtherInstallation", cause, mend, Severity.NORMAL)
    elif found.state == "missing":
        cause = f"installation {us.installation} has not written {what}"
        yield Finding(found.source, "NotWritten", cause, SEE_DAEMON)
    elif found.state == "out of date":
        yield Finding(found.source, "NotWritten", f"{what} is out of date", SEE_DAEMON)


def _trouble_first(row: NameRow) -> tuple[bool, bool, bool, str, str]:
    """Within each group, the names that this cluster has a part in come first."""
    is_ours = row.sources or row.healthy.this_cluster
    is_down = row.has_warning and not row.healthy.total
    return not is_down, not row.has_warning, not is_ours, row.title.lower(), row.registry
