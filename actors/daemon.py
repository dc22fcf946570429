"""The process around the tree: its threads, its signals, and the order of starting and stopping."""

import contextlib
import gc
import logging
import queue
import secrets
import signal
import socket
import sys
import threading
import time
from functools import partial

import tenacity

from actors import VERSION
from actors.context import Context
from actors.flow import Flow
from actors.flows import assembly
from actors.messages import Lead, Shutdown, Signal, Sweep
from actors.metrics import Metrics
from actors.probes import Pages, ProbeServer
from actors.root import RootActor, TargetChanged
from actors.runtime.breaker import Breaker
from actors.runtime.call_queue import CallQueue
from actors.runtime.dispatcher import Dispatcher
from actors.runtime.journal import Journal, JournalHandler, json_line, text_line
from actors.runtime.pooled import tell
from actors.runtime.supervised import System
from actors.runtime.workers import Workers
from actors.settings import (
    ClusterSettings,
    OutputSettings,
    ReplicaSettings,
    Settings,
    TimingSettings,
)
from actors.stats import FlowStats
from adapters import backoff
from adapters.errors import Unavailable
from adapters.gate import Gate
from adapters.kube.events import EventWriter
from adapters.kube.lease import Elector

log = logging.getLogger(__name__)

_LONGEST_TURN = 60.0  # A dispatcher that is silent for longer is stuck.
_TREE_STOP_LIMIT = 22.0  # With those below, inside Kubernetes' default grace of 30 s.
_CALLS_STOP_LIMIT = 1.0
_CALLS_HANDOVER_LIMIT = 5.0  # Longer, since a call that outlasts it leaves the Lease to run out.
_LOG_STOP_LIMIT = 2.0
_SIGNAL_CHECK_INTERVAL = 0.2  # A signal that lands on another thread does not end our wait.


class Daemon:
    """Making one checks the settings, and raises BadSetting."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._gate = Gate()
        self._kube = assembly.connect(settings, self._gate)
        self._events = EventWriter(self._kube)
        self._system = System(Dispatcher(), _journal(settings[OutputSettings]))
        self._dispatching = threading.Thread(
            target=self._system.dispatcher.run, name="dispatcher", daemon=True
        )
        self._flows: list[Flow] = []
        self._contexts: list[Context] = []
        self._workers: list[Workers] = []
        self._elector: Elector | None = None
        metrics = Metrics(self._contexts, self._gate, VERSION)
        pages = Pages(self._why_not_live, self._why_not_ready, metrics.registry)
        self._servers = [ProbeServer(address, pages) for address in settings[OutputSettings].listen]

    def run(self) -> int:
        """Returns the exit status."""
        _take_over_logging(self._system.journal)
        _tune_interpreter()
        self._system.journal.start()
        try:
            for server in self._servers:
                server.start()
            return self._run_tree(self._wait_for_owner())
        finally:
            self._system.journal.close(_LOG_STOP_LIMIT)

    def _wait_for_owner(self) -> str:
        reported = set()

        def report(state: tenacity.RetryCallState) -> None:
            error = str(state.outcome and state.outcome.exception())
            if error not in reported:
                reported.add(error)
                log.warning("cluster unreachable", extra={"error": error})

        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception_type(Unavailable),
            wait=backoff.policy(self._settings[TimingSettings].retry_interval),
            before_sleep=report,
        )
        return retrying(assembly.find_owner, self._settings, self._kube)

    def _run_tree(self, owner: str) -> int:
        self._flows = assembly.cluster_flows(self._settings, self._gate, self._kube, owner)
        self._contexts += [self._context_for(flow) for flow in self._flows]
        installation = self._settings[ClusterSettings].installation
        flows = [flow.name for flow in self._flows]
        identity = {"version": VERSION, "owner": owner, "installation": installation}
        log.info("starting", extra={**identity, "flows": flows})

        stop_requests: queue.SimpleQueue[None] = queue.SimpleQueue()
        root = RootActor(
            self._contexts,
            leading=not self._settings[ReplicaSettings].leader_elect,
            snapshot_interval=self._settings[OutputSettings].snapshot_interval,
            stopped=self._system.dispatcher.halt,
        )
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, lambda *_: stop_requests.put(None))
        self._start(root)
        signal.signal(signal.SIGUSR1, lambda *_: tell(root.actor_ref, Signal.WRITE_SNAPSHOT))
        signal.signal(signal.SIGUSR2, lambda *_: tell(root.actor_ref, Signal.RELEASE_HOLDS))

        deadline = float("inf")
        while self._dispatching.is_alive() and time.monotonic() < deadline:
            with contextlib.suppress(queue.Empty):
                stop_requests.get(timeout=_SIGNAL_CHECK_INTERVAL)
                tell(root.actor_ref, Shutdown(self._sweep()))
                deadline = min(deadline, time.monotonic() + _TREE_STOP_LIMIT)
        self._stop()
        status = 1 if root.error or root.actor_ref.is_alive() else 0
        log.log(logging.ERROR if status else logging.INFO, "stopped", extra={"status": status})
        return status

    def _context_for(self, flow: Flow) -> Context:
        timing, stats = self._settings[TimingSettings], FlowStats()
        calls = CallQueue(
            Breaker(flow.name, timing.retry_interval),
            stats,
            batch_size=flow.target.batch_size,
            refill_rate=timing.refill_rate,
        )
        workers = Workers(flow.name, flow.target, calls, self._system.dispatcher.backlog)
        self._workers.append(workers)
        return Context(flow, timing, workers, stats, self._gate, self._events.publish)

    def _start(self, root: RootActor) -> None:
        if self._settings[ReplicaSettings].leader_elect:
            self._elector = self._new_elector(root)  # It closes the gate, so it comes first.
        root.launch(self._system)
        for flow, workers in zip(self._flows, self._workers, strict=True):
            flow.target.open(partial(tell, root.actor_ref, TargetChanged(flow.name)))
            for feed in assembly.eager_feeds(flow):
                feed.start()
            workers.start()
        self._events.start()
        self._dispatching.start()
        if self._elector:
            self._elector.start()

    def _stop(self) -> None:
        limit = _CALLS_HANDOVER_LIMIT if self._elector else _CALLS_STOP_LIMIT
        deadline = time.monotonic() + limit
        drained = [workers.stop(deadline) for workers in self._workers]
        self._events.stop()
        assembly.close_flows(self._flows)
        if self._elector:
            # A write that is still in flight could undo a successor's, so then the Lease runs out.
            self._elector.stop(release=all(drained))

    def _new_elector(self, root: RootActor) -> Elector:
        replicas = self._settings[ReplicaSettings]
        installation = self._settings[ClusterSettings].installation
        return Elector(
            self._kube,
            self._gate,
            namespace=replicas.lease_namespace or self._kube.namespace,
            name=replicas.lease_name or f"svcmirror-{installation}-{replicas.shard}",
            identity=replicas.lease_identity or f"{socket.gethostname()}_{secrets.token_hex(4)}",
            duration=replicas.lease_duration,
            on_change=lambda leading: tell(root.actor_ref, Lead(leading)),
        )

    def _sweep(self) -> Sweep:
        return Sweep.ALL if self._settings[TimingSettings].on_exit == "deregister" else Sweep.NONE

    def _why_not_live(self) -> str | None:
        """Only our own threads count: a restart cannot mend a server that is down."""
        silence = time.monotonic() - self._system.dispatcher.last_turn
        if self._dispatching.is_alive() and silence > _LONGEST_TURN:
            return f"the dispatcher has been stuck for {silence:.0f} s"
        dead = [feed.name for feed in assembly.all_feeds(self._flows) if feed.has_died]
        dead += ["a worker" for workers in self._workers if workers.has_died]
        dead += ["the elector"] if self._elector and self._elector.has_died else []
        return f"a thread has died: {', '.join(dead)}" if dead else None

    def _why_not_ready(self) -> str | None:
        if not self._contexts:
            return "the cluster's identity has not been read yet"
        waiting = [context.flow.name for context in self._contexts if not context.stats.synced]
        return f"not synced yet: {', '.join(waiting)}" if waiting else None


def _journal(output: OutputSettings) -> Journal:
    as_text = output.log_format == "text" if output.log_format else sys.stdout.isatty()
    level = logging.getLevelNamesMapping()[output.log_level.upper()]
    return Journal(sys.stdout.buffer, level, text_line if as_text else json_line)


def _take_over_logging(journal: Journal) -> None:
    """Libraries stay at warning: their debug lines show headers and URLs."""
    logging.basicConfig(handlers=[JournalHandler(journal)], level=logging.WARNING, force=True)
    logging.captureWarnings(capture=True)
    # A reply that is cut short makes urllib3 log a traceback. We report the call ourselves.
    logging.getLogger("urllib3").setLevel(logging.ERROR)
    for package in ("actors", "adapters"):
        logging.getLogger(package).setLevel(journal.level)


def _tune_interpreter() -> None:
    # A worker back from the network waits this long for a busy dispatcher; the default is 5 ms.
    sys.setswitchinterval(0.001)
    # The tree is large, long-lived and almost free of cycles, so collections find little.
    gc.freeze()
    gc.set_threshold(5000, 10, 10)
