"""Runs the actors of one owner, with the threads around them.

Flow builders come in from the daemon. Each flow gets its informers, a call queue and workers, and
goes to the root actor (actors/root.py). Leadership comes from election.py.
"""

import logging
import time
from collections.abc import Sequence
from functools import partial

from actors import VERSION
from actors.app.election import Election
from actors.app.flows import assembly
from actors.app.flows.gates import gate_workers
from actors.app.flows.names import holder_memories
from actors.app.flows.wiring import FlowBuilder
from actors.app.holder_file import HolderFile
from actors.app.settings import ClusterSettings, OutputSettings, ReplicaSettings, Settings
from actors.calls.call_queue import CallQueue
from actors.calls.circuit_breaker import CircuitBreaker
from actors.calls.concurrency import ConcurrencyLimit
from actors.calls.workers import CallLoop, ThreadPerCall, Workers
from actors.context import Context, Flow
from actors.messages import Lead
from actors.reconcile.timing import TimingSettings
from actors.root import RootActor, StandIn, TargetChanged
from actors.runtime.dispatcher import Dispatcher
from actors.runtime.pooled import tell
from actors.runtime.supervision import System
from actors.telemetry.log_writer import LogWriter
from actors.telemetry.stats import FlowStats
from adapters.core.interfaces import AsyncTarget
from adapters.core.threads import MonitoredThread
from adapters.core.write_fence import WriteFence
from adapters.http.multiplexer import CurlMultiplexer
from adapters.kube.client import KubeClient
from adapters.kube.events import EventWriter

log = logging.getLogger(__name__)

_MAX_TURN = 60.0  # A dispatcher that is silent for longer is stuck.
_CALLS_STOP_TIMEOUT = 1.0
# Longer, since the Lease is not released while a call is in flight: the successor has to wait.
_CALLS_HANDOVER_TIMEOUT = 5.0
_DRAIN_CHECK_INTERVAL = 0.02


class Tree:
    """The root actor and all that it needs, for one owner.

    It starts in two steps, since the owner may be only a guess while the cluster is down.
    After `start` the write fence is closed and nothing is read from the cluster, so the tree can
    only renew what it finds under its mark. `connect` lets it do the rest.
    """

    def __init__(
        self,
        builders: Sequence[FlowBuilder],
        settings: Settings,
        fence: WriteFence,
        kube: KubeClient,
        log_writer: LogWriter,
        owner: str,
    ) -> None:
        self.owner = owner
        self.is_connected = False
        self._settings = settings
        self._fence = fence
        self._events = EventWriter(kube)
        self._system = System(Dispatcher(), log_writer)
        self._dispatching = MonitoredThread("dispatcher", self._system.dispatcher.run)
        self._flows = assembly.cluster_flows(builders, settings, fence, kube, owner)
        self._gates = gate_workers(settings, self._flows, kube, fence, self._events.publish)
        self._queues: list[CallQueue] = []
        self._workers: list[Workers] = []
        self.contexts = [self._context_for(flow) for flow in self._flows]
        self.root = RootActor(
            self.contexts,
            leading=False,
            snapshot_interval=settings[OutputSettings].snapshot_interval,
            stopped=self._system.dispatcher.halt,
        )
        self._standing_in: frozenset[str] = frozenset()
        self.election: Election | None = None
        self._holder_files: list[HolderFile] = []
        if settings[ReplicaSettings].leader_elect:
            self.election = Election(
                settings, kube, fence, self._flows, on_change=self._lead, drain=self._drain
            )
        else:
            process = f"{kube.server} {owner} {settings.lease_name}"
            self._holder_files = [HolderFile(m, process) for m in holder_memories(self._flows)]

    @property
    def is_running(self) -> bool:
        return self._dispatching.is_alive()

    @property
    def has_failed(self) -> bool:
        """Whether the root crashed or did not stop. Ask only after telling it to stop."""
        return bool(self.root.error) or self.root.actor_ref.is_alive()

    @property
    def registered_records(self) -> int:
        return sum(context.stats.registered for context in self.contexts)

    def tell(self, message: object) -> None:
        """Safe on any thread, and in a signal handler."""
        tell(self.root.actor_ref, message)

    def start(self) -> None:
        installation = self._settings[ClusterSettings].installation
        identity = {"version": VERSION, "owner": self.owner, "installation": installation}
        log.info("starting", extra={**identity, "flows": [flow.name for flow in self._flows]})
        self._fence.close()
        self.root.launch(self._system)
        self._open_targets(in_cluster=False)
        for workers in self._workers:
            workers.start()
        self._dispatching.start()

    def connect(self) -> None:
        """Call it once the owner is certain."""
        self.is_connected = True
        if self.election is None:
            self._fence.open_until(float("inf"))
            self._lead(True)
        self._open_targets(in_cluster=True)
        for flow in self._flows:
            for informer in assembly.eager_informers(flow):
                informer.start()
        self._events.start()
        for each in self._gates:
            each.start()
        if self.election:
            self.election.start()

    def stand_in(self) -> None:
        """Has this replica send heartbeats in each flow that may have no leader. Call it often."""
        flows = frozenset(flow.name for flow in self._flows if not flow.in_cluster)
        if self.election:
            flows = self.election.unattended(flows)
        elif self.is_connected:
            flows = frozenset()
        if flows != self._standing_in:
            if flows:
                log.warning("standing in", extra={"flows": sorted(flows)})
            else:
                log.info("no longer standing in")
            self._standing_in = flows
            self.tell(StandIn(flows))

    def save_holders(self) -> None:
        """Does without a Lease what its renewals do. Call it often."""
        for file in self._holder_files:
            file.save(time.monotonic())

    def wait(self, timeout: float) -> bool:
        """True once the actors have stopped."""
        self._dispatching.join(timeout)
        return not self.is_running

    def close(self) -> None:
        """Ends the threads, after the actors have stopped."""
        for each in self._gates:
            each.stop()
        limit = _CALLS_HANDOVER_TIMEOUT if self.election else _CALLS_STOP_TIMEOUT
        deadline = time.monotonic() + limit
        drained = [workers.stop(deadline) for workers in self._workers]
        self._events.stop()
        assembly.close_flows(self._flows)
        if self.election:
            # A write that is still in flight could undo a successor's, so then the Lease runs out.
            self.election.stop(release=all(drained))

    def why_not_live(self) -> str | None:
        silence = time.monotonic() - self._system.dispatcher.last_turn
        if self.is_running and silence > _MAX_TURN:
            return f"the dispatcher has been stuck for {silence:.0f} s"
        return None

    def why_not_ready(self) -> str | None:
        waiting = [context.flow.name for context in self.contexts if not context.stats.synced]
        return f"not synced yet: {', '.join(waiting)}" if waiting else None

    def _context_for(self, flow: Flow) -> Context:
        timing, stats = self._settings[TimingSettings], FlowStats()
        name, target, dispatcher = flow.name, flow.target, self._system.dispatcher
        calls = CallQueue(
            CircuitBreaker(name, timing.retry_interval),
            ConcurrencyLimit(target.workers, target.max_workers),
            stats,
            batch_size=target.batch_size,
            refill_rate=timing.refill_rate,
            renewal_batch_size=target.renewal_batch_size,
        )
        workers: Workers
        if isinstance(target, AsyncTarget):
            workers = CallLoop(name, target, calls, CurlMultiplexer(), dispatcher)
        else:
            workers = ThreadPerCall(name, target, calls, dispatcher.backlog)
        self._queues.append(calls)
        self._workers.append(workers)
        return Context(flow, timing, workers, stats, self._fence, self._events.publish)

    def _open_targets(self, *, in_cluster: bool) -> None:
        for flow in self._flows:
            if flow.in_cluster == in_cluster:
                flow.target.open(partial(self.tell, TargetChanged(flow.name)))

    def _lead(self, leading: bool) -> None:
        self.tell(Lead(leading))

    def _drain(self, timeout: float) -> None:
        """Waits for the calls that are in flight now. Later ones never end: renewals go on."""
        began = time.monotonic()
        while time.monotonic() < began + timeout and any(
            taken_at <= began
            for calls in self._queues
            for taken_at in calls.in_flight.copy().values()
        ):
            time.sleep(_DRAIN_CHECK_INTERVAL)
