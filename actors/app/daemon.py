"""The process around the actor tree.

Settings and signals come in. It starts the log and the probes, finds the owner (owner.py), runs
that owner's Tree (tree.py), and returns an exit status to the command line.
"""

import contextlib
import logging
import queue
import signal
import sys
import time
from typing import Protocol

import tenacity

from actors import VERSION
from actors.app.flows import assembly
from actors.app.flows.catalog import flow_builders
from actors.app.flows.namespaces import missing_namespaces
from actors.app.garbage import FullPasses
from actors.app.owner import OwnerSearch
from actors.app.settings import OutputSettings, Settings
from actors.app.tree import Tree
from actors.messages import Shutdown, Signal
from actors.reconcile.timing import TimingSettings
from actors.telemetry.listen_address import ListenAddress
from actors.telemetry.log_writer import LogHandler, LogWriter, json_line, text_line
from actors.telemetry.metrics import Metrics, MonitoredFlow
from actors.telemetry.probes import Pages, ProbeServer
from adapters.core import backoff
from adapters.core.errors import Unavailable
from adapters.core.threads import MonitoredThread, dead_threads
from adapters.core.write_fence import WriteFence

log = logging.getLogger(__name__)

# With the timeouts of `Tree.close` and the log, this fits Kubernetes' 30 s grace period.
_TREE_STOP_TIMEOUT = 22.0
_LOG_STOP_TIMEOUT = 2.0
_TICK = 0.2  # A signal that lands on another thread does not end our wait.

# It does not repeat the command line, which may hold a password.
_HOW_TO_REMOVE = (
    "svcmirror: the records are kept for the next run. To remove them, "
    "run `svcmirror purge` with the same options."
)


class _Server(Protocol):
    def start(self) -> None: ...


class Daemon:
    """The long-running svcmirror process. Making one checks the settings, and raises BadSetting."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._fence = WriteFence()
        self._builders = flow_builders(settings, self._fence)
        self._kube = assembly.connect(self._builders, settings, self._fence)
        self._log_writer = _log_writer(settings[OutputSettings])
        self._keeps = settings[TimingSettings].on_exit == "keep"
        self._stop_requests: queue.SimpleQueue[None] = queue.SimpleQueue()
        self._tree: Tree | None = None
        metrics = Metrics(self._monitored_flows, self._fence, VERSION)
        pages = Pages(self._why_not_live, self._why_not_ready, metrics.registry)
        output = settings[OutputSettings]
        self._servers: list[_Server] = [ProbeServer(address, pages) for address in output.listen]
        if output.admin_listen:
            self._servers.append(self._page_server(output.admin_listen))

    def run(self) -> int:
        """Returns the exit status."""
        _take_over_logging(self._log_writer)
        _tune_interpreter()
        self._log_writer.start()
        try:
            for server in self._servers:
                server.start()
            status = self._serve()
            log.log(logging.ERROR if status else logging.INFO, "stopped", extra={"status": status})
        finally:
            self._log_writer.close(_LOG_STOP_TIMEOUT)
        if self._keeps and self._tree and not status and sys.stderr and sys.stderr.isatty():
            print(_HOW_TO_REMOVE, file=sys.stderr, flush=True)
        return status

    def _serve(self) -> int:
        full_passes = FullPasses(time.monotonic())
        search = OwnerSearch(self._settings, self._kube)
        search.start()
        self._handle_signals()
        if search.guess and not search.found.done():
            self._start_tree(search.guess)
        while self._tree is None or self._tree.is_running:
            if search.found.done() and not (self._tree and self._tree.is_connected):
                self._connect(search.found.result())
            if self._tree:
                self._tree.stand_in()
                self._tree.save_holders()
                full_passes.tick(time.monotonic(), self._tree.registered_records)
            with contextlib.suppress(queue.Empty):
                self._stop_requests.get(timeout=_TICK)
                break
        if self._tree is None:
            return 0
        self._stop_tree(self._tree, Shutdown(deregister=not self._keeps))
        return int(self._tree.has_failed)

    def _handle_signals(self) -> None:
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, lambda *_: self._stop_requests.put(None))
        signal.signal(signal.SIGUSR1, lambda *_: self._tell_tree(Signal.WRITE_SNAPSHOT))
        signal.signal(signal.SIGUSR2, lambda *_: self._tell_tree(Signal.RELEASE_HOLDS))

    def _tell_tree(self, message: Signal) -> None:
        if self._tree:
            self._tree.tell(message)

    def _start_tree(self, owner: str) -> Tree:
        tree = Tree(
            self._builders, self._settings, self._fence, self._kube, self._log_writer, owner
        )
        tree.start()
        self._tree = tree
        return tree

    def _connect(self, owner: str) -> None:
        """Connects the tree to the cluster, after replacing one that guessed the owner wrongly."""
        tree = self._tree
        if tree and tree.owner != owner:
            log.warning("owner changed", extra={"owner": owner, "previous": tree.owner})
            self._stop_tree(tree, Shutdown(deregister=False))
            # The old tree has closed its clients, so the new one needs its own.
            self._builders = flow_builders(self._settings, self._fence)
            tree = None
        (tree or self._start_tree(owner)).connect()
        MonitoredThread("namespaces", self._check_namespaces, critical=False).start()

    def _stop_tree(self, tree: Tree, shutdown: Shutdown) -> None:
        deadline = time.monotonic() + _TREE_STOP_TIMEOUT
        tree.tell(shutdown)
        while not tree.wait(_TICK) and time.monotonic() < deadline:
            if not self._stop_requests.empty():
                tree.tell(shutdown)  # The second one ends the wait for withdrawals.
        tree.close()

    def _check_namespaces(self) -> None:
        """Only a warning: a namespace may be created later."""
        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception_type(Unavailable),
            wait=backoff.policy(self._settings[TimingSettings].retry_interval),
        )
        for missing in retrying(missing_namespaces, self._settings, self._kube):
            log.warning(
                "namespace not found", extra={"namespace": missing.name, "error": str(missing)}
            )

    def _page_server(self, address: ListenAddress) -> _Server:
        # Not at the top: a daemon without the page has no use for its templates.
        from actors.app.inspection import take_snapshot
        from actors.page.server import PageServer

        return PageServer(address, lambda: take_snapshot(self._tree, self._settings))

    def _monitored_flows(self) -> list[MonitoredFlow]:
        return [
            MonitoredFlow(each.flow.name, each.stats, each.flow.informers, each.flow.extra_metrics)
            for each in (self._tree.contexts if self._tree else ())
        ]

    def _why_not_live(self) -> str | None:
        """Only our own threads count: a restart cannot fix a server that is down."""
        if dead := dead_threads():
            return f"a thread has died: {', '.join(dead)}"
        return self._tree.why_not_live() if self._tree else None

    def _why_not_ready(self) -> str | None:
        if self._tree and self._tree.is_connected:
            return self._tree.why_not_ready()
        return "the cluster's identity has not been read yet"


def _log_writer(output: OutputSettings) -> LogWriter:
    as_text = output.log_format == "text" if output.log_format else sys.stdout.isatty()
    level = logging.getLevelNamesMapping()[output.log_level.upper()]
    return LogWriter(sys.stdout.buffer, level, text_line if as_text else json_line)


def _take_over_logging(log_writer: LogWriter) -> None:
    """Libraries stay at warning: their debug lines show headers and URLs."""
    logging.basicConfig(handlers=[LogHandler(log_writer)], level=logging.WARNING, force=True)
    logging.captureWarnings(capture=True)
    # A reply that is cut short makes urllib3 log a traceback. We report the call ourselves.
    logging.getLogger("urllib3").setLevel(logging.ERROR)
    for package in ("actors", "adapters"):
        logging.getLogger(package).setLevel(log_writer.level)


def _tune_interpreter() -> None:
    # A worker back from the network waits this long for a busy dispatcher; the default is 5 ms.
    sys.setswitchinterval(0.001)
    FullPasses.take_over()
