"""Works out what the daemon would do, without writing: for `plan`, `explain` and `status`.

Flow builders come in. Each flow's source and target are read once, and given to the daemon's own
WorkQueue and Planner. A DryRun goes out to the command, which prints it.
"""

import contextlib
import dataclasses
import logging
import math
import threading
import time
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import tenacity

from actors.app.flows import assembly
from actors.app.flows.catalog import flow_builders
from actors.app.flows.names import holder_memories
from actors.app.flows.wiring import FlowBuilder
from actors.app.settings import ClusterSettings, ReplicaSettings, Settings
from actors.cli.output import say
from actors.context import Flow
from actors.messages import Records
from actors.reconcile.planner import Planner
from actors.reconcile.work_queue import WorkQueue
from adapters.core import backoff
from adapters.core.errors import Unavailable
from adapters.core.informer import Informer
from adapters.core.interfaces import Registry
from adapters.core.model import Desired, ObjectRef
from adapters.core.name_memory import HolderMemory
from adapters.core.neighbours import Origin
from adapters.core.write_fence import WriteFence
from adapters.kube.client import KubeClient
from adapters.kube.election.lease import recall_from
from adapters.kube.resource import Watches
from adapters.registries.descriptor import exporting_registries

_RETRY_FOR = 3.0
_DECISION_TIMEOUT = 40.0  # Long enough for a reflection to try each of its routes.
_POLL = 0.05
_NEVER_CONTACTED = "http://registry.invalid"


class Session(NamedTuple):
    """A command's flows, and the cluster's client unless manifests are read in its place."""

    flows: Sequence[Flow]
    kube: KubeClient | None
    us: Origin


class DryRun(NamedTuple):
    """What one flow's target holds, what its source wants, and what the planner made of both."""

    stored: Records
    desired: dict[ObjectRef, Desired]
    planner: Planner
    unread: list[str]  # Why each optional source, or node of the target, could not be read.
    compared: bool  # False if the target was not read, and `stored` says nothing.


@contextlib.contextmanager
def session(
    builders: Sequence[FlowBuilder],
    settings: Settings,
    fence: WriteFence,
    manifests: Watches | None = None,
) -> Iterator[Session]:
    """Builds the flows, and closes them at the end. With `manifests`, no cluster is contacted."""
    logging.disable()  # The command prints every error that matters by itself.
    owner = ""
    if manifests is not None:
        kube, flows = None, assembly.offline_flows(builders, settings, fence, manifests)
    else:
        kube = assembly.connect(builders, settings, fence)
        owner = assembly.find_owner(settings, kube)
        flows = assembly.cluster_flows(builders, settings, fence, kube, owner)
    try:
        if kube and settings[ReplicaSettings].leader_elect:
            _recall_holders(settings, kube, flows)
        yield Session(flows, kube, Origin(owner, settings[ClusterSettings].installation))
    finally:
        assembly.close_flows(flows)


def _recall_holders(settings: Settings, kube: KubeClient, flows: Sequence[Flow]) -> None:
    namespace = settings[ReplicaSettings].lease_namespace or kube.namespace
    try:
        if memories := holder_memories(flows):
            recall_from(kube, namespace, settings.lease_name, memories)
    except Unavailable as error:
        say(
            f"warning: the Lease cannot be read, so a held name may look contested: {error}",
            err=True,
        )


def read_shared_names(flows: Sequence[Flow], *, compares: bool) -> None:
    """Flows are run one by one, but those into one registry must see each other's claims."""
    seen: list[HolderMemory] = []
    for flow in flows:
        memories = holder_memories([flow])
        if any(memory in seen for memory in memories):
            with contextlib.suppress(Unavailable):  # Its own run reports that.
                dry_run(flow, compares=compares)
        seen += memories


def example_export(settings: Settings, fence: WriteFence) -> list[FlowBuilder]:
    """For a command line that names no flow: an export to the first registry, never contacted."""
    registry = exporting_registries()[0]
    example = registry(**{f"to_{registry.name}": _NEVER_CONTACTED})
    return flow_builders(settings.replacing(example), fence)


def read_target(flow: Flow) -> Records:
    flow.target.open(lambda: None)
    if flow.in_cluster:  # Its records come from watches, which may take long to list.
        wait_for_listings(flow.source.informers, flow.source.informers)
    retrying = tenacity.Retrying(
        retry=tenacity.retry_if_exception_type(Unavailable),
        wait=backoff.policy(1.0),
        stop=tenacity.stop_after_delay(_RETRY_FOR) & tenacity.stop_after_attempt(6),
        reraise=True,
    )
    return {record.id: record for record in retrying(flow.target.records)}


def dry_run(
    flow: Flow, *, compares: bool, only: Iterable[ObjectRef] = (), also: Iterable[ObjectRef] = ()
) -> DryRun:
    """`only` names the objects that are worth waiting for; by default all are.

    Those and `also` get an answer even if the source does not have them.
    """
    woken = threading.Event()
    unread = wait_for_listings(assembly.eager_informers(flow), flow.source.informers)
    stored = read_target(flow) if compares else {}
    missed = [f"a node was left out: {error}" for error in flow.target.flush()]
    queue = WorkQueue(dataclasses.replace(flow.source, debounce=None), flow.covers, woken.set)
    planner = Planner(math.inf, source_has_guard=bool(queue.guards))
    asked = list(only)
    queue.read(time.monotonic())
    queue.observe(stored)
    queue.requeue([*planner.observe(stored, 0.0, flow.covers, adopt=False), *asked, *also])
    desired: dict[ObjectRef, Desired] = {}
    deadline = time.monotonic() + _DECISION_TIMEOUT

    def reconcile() -> float:
        queue.read(now := time.monotonic())
        while update := queue.next_update(now):
            desired[update.ref] = update.desired
            queue.requeue(each.ref for each in planner.reconcile(update, now).unblocked)
        return now

    while True:
        woken.clear()
        now = reconcile()
        answers = [desired[ref] for ref in asked or desired]
        if now > deadline or unread or not any(a.waiting and not a.problems for a in answers):
            break
        woken.wait(1.0)
    if compares and isinstance(flow.target, Registry):  # Only now are the names known.
        missed += flow.target.neighbours.catch_up(asked)
        now = reconcile()
    planner.apply_guard(now)
    queue.close()
    return DryRun(stored, desired, planner, unread + missed, compares)


def dry_run_anyway(
    flow: Flow, *, compares: bool, only: Sequence[ObjectRef] = (), also: Sequence[ObjectRef] = ()
) -> DryRun:
    """If the target is down, says so in `unread` and still works out what the source wants."""
    try:
        return dry_run(flow, compares=compares, only=only, also=also)
    except Unavailable as error:
        found = dry_run(flow, compares=False, only=only, also=also)
        return found._replace(unread=[f"the target cannot be read: {error}"])


def wait_for_listings(
    informers: Sequence[Informer[Any]], required: Sequence[Informer[Any]] = ()
) -> list[str]:
    """Starts them. Returns why each failed one did, or raises Unavailable if it is required."""
    for informer in informers:
        informer.start()
    give_up_at = time.monotonic() + _RETRY_FOR
    unread = []
    for informer in informers:
        while informer.started and not informer.synced.wait(_POLL):
            if (error := informer.error) and time.monotonic() > give_up_at:
                if informer in required:
                    raise Unavailable(f"{informer.name} cannot be read: {error}")
                unread.append(f"{informer.name} cannot be read: {error}")
                break
    return unread
