"""Copies what a running tree holds into a Snapshot, for the status page.

It runs on the page's thread, sends no message and makes no request. So it takes no turn from the
dispatcher, and still works when that is stuck.
"""

import math
import time
from collections.abc import Iterable, Iterator, Mapping

from msgspec.structs import replace

from actors import VERSION
from actors.app.registry_servers import RegistryServer, registry_servers
from actors.app.settings import ClusterSettings, ReplicaSettings, Settings
from actors.app.tree import Tree
from actors.context import Context
from actors.endpoint import EndpointActor
from actors.instance import InstanceActor
from actors.messages import Records
from actors.mirror import MirrorActor, State
from actors.page.snapshot import ActorNode, Hold, Replica, Snapshot
from actors.reconcile.planner import Planner
from actors.status.build import SEE_DAEMON, build_report
from actors.status.pacing import paced
from actors.status.pods import ClusterPods
from actors.status.report import NameRow, Report
from actors.status.state import FlowState, RegistryState, exported_services
from adapters.core.foreign import ForeignService
from adapters.core.interfaces import Registry
from adapters.core.model import OwnerMark
from adapters.core.neighbours import Origin

_SEE_TREE = "see its actors in the supervision tree"
_NO_REGISTRY = "No flow of this daemon has a registry."
_NO_IDENTITY = "the cluster's identity has not been read yet"


def take_snapshot(tree: Tree | None, settings: Settings) -> Snapshot:
    replica = _replica(tree, settings)
    if tree is None:
        return Snapshot(time.time(), replica, Report((), (), (_NO_IDENTITY,)))
    taken_at, now = time.time(), time.monotonic()
    mirrors = {m.name: m for m in tree.root.running_children() if isinstance(m, MirrorActor)}
    states = {
        each.flow.name: _flow_state(mirror, mirror.plans.planner, each)
        for each in tree.contexts
        if (mirror := mirrors.get(each.flow.name)) and mirror.plans
    }
    flows = [context.flow for context in tree.contexts]
    us = Origin(replica.owner, replica.installation)
    servers = list(registry_servers(settings, flows))
    registries = [
        RegistryState(each.registry.name, _services(each, states, us), each.flows, each.label)
        for each in servers
    ]
    unread = dict.fromkeys(_unread(tree))
    report = build_report(us, list(states.values()), registries, ClusterPods.of(flows), unread)
    notes = (
        _why_no_names(server, states, mirrors)
        for server, registry in zip(servers, registries, strict=True)
        if registry.services is None
    )
    return Snapshot(
        taken_at,
        replica,
        replace(report, names=tuple(map(_with_own_fixes, report.names))),
        holds=tuple(hold for mirror in mirrors.values() for hold in _holds(mirror, now)),
        notes=tuple(notes) if servers else (_NO_REGISTRY,),
        root=ActorNode.of(tree.root, now),
    )


def _replica(tree: Tree | None, settings: Settings) -> Replica:
    replicas = settings[ReplicaSettings]
    replica = Replica(
        version=VERSION,
        owner=tree.owner if tree else "",
        installation=settings[ClusterSettings].installation,
        shard=replicas.shard,
        shards=replicas.shards,
        leading=bool(tree and tree.contexts[0].fence.is_open),
    )
    if tree and tree.election:
        elector = tree.election.elector
        return replica._replace(
            lease=elector.lease_name, identity=elector.identity, leader=elector.holder
        )
    return replica


def _flow_state(mirror: MirrorActor, planner: Planner, context: Context) -> FlowState:
    """With what the target has refused, which only the endpoint actors know."""
    state = FlowState.of(context.flow, planner, _stored(mirror, context))
    refused = {
        each.key: found._replace(problems=(*found.problems, *each.refusals))
        for each in paced(mirror.running_children())
        if isinstance(each, EndpointActor) and each.refusals
        if (found := state.objects.get(each.key))
    }
    return state._replace(objects={**state.objects, **refused})


def _stored(mirror: MirrorActor, context: Context) -> Records | None:
    """What the instance actors know the target to hold: its last listing may be minutes old."""
    if mirror.state != State.ACTIVE or not context.stats.calls["list", "ok"]:
        return None
    return {
        record.id: record
        for endpoint in paced(mirror.running_children())
        for instance in endpoint.running_children()
        if isinstance(instance, InstanceActor) and (record := instance.stored_record)
    }


def _services(
    server: RegistryServer, states: Mapping[str, FlowState], us: Origin
) -> Iterable[ForeignService] | None:
    """An import lists every name. An export alone knows only those that it writes."""
    if server.listing and server.listing.synced.is_set():
        listed = server.listing.items().values()
        return [each for each in listed if isinstance(each, ForeignService)]
    name = server.registry.name
    if name in server.flows and name in states:
        return exported_services(states[name], OwnerMark(*us, name))
    return None


def _why_no_names(
    server: RegistryServer, states: Mapping[str, FlowState], mirrors: Mapping[str, MirrorActor]
) -> str:
    targets = [states[name].flow.target for name in server.flows if name in states]
    if server.listing is None and targets:
        if not any(isinstance(target, Registry) for target in targets):
            return f"The daemon holds no names of {server.label}: `svcmirror status` lists them."
        if mirrors[server.flows[0]].state == State.STANDBY:
            return f"Only the leader knows the names in {server.label}."
    return f"The names in {server.label} are not known yet."


def _unread(tree: Tree) -> Iterator[str]:
    if not tree.is_connected:
        yield _NO_IDENTITY
    if stuck := tree.why_not_live():
        yield stuck
    if tree.election and (error := tree.election.elector.error_log.error):
        yield f"the Lease cannot be reached: {error}"
    for context in tree.contexts:
        if error := context.stats.target_error:
            yield f"the target of {context.flow.name} cannot be reached: {error}"
        for informer in context.flow.informers:
            if error := informer.error:
                yield f"{informer.name} cannot be read: {error}"


def _holds(mirror: MirrorActor, now: float) -> Iterator[Hold]:
    for source, guard in mirror.plans.guards.items() if mirror.plans else ():
        if deadlines := guard.deadlines():
            yield Hold(source, len(deadlines), max(0, math.ceil(min(deadlines) - now)))


def _with_own_fixes(row: NameRow) -> NameRow:
    """The command's advice, to check that the daemon runs, is of no use on the daemon's page."""
    problems = (replace(p, mend=p.mend.replace(SEE_DAEMON, _SEE_TREE)) for p in row.problems)
    return replace(row, problems=tuple(problems)) if row.problems else row
